//! Row groups that are sorted together. They stay encoded in memory, and are decoded a few columns
//! at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat;
use foldhash::HashMap;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_spec::Column;
use rayon::prelude::*;

use crate::parquet::{CHUNK_METADATA, ParquetReader};

#[derive(Default)]
pub struct MergePart {
    pub groups: Vec<(Arc<ParquetReader>, usize)>,
    pub rows: usize,
    /// The bytes of each column, once it is decoded.
    sizes: HashMap<String, usize>,
    widest: usize,
    chunks: usize,
}

impl MergePart {
    /// Adds a row group. The columns `keys` do not count towards the memory, since they are never
    /// decoded whole.
    pub fn add(&mut self, reader: Arc<ParquetReader>, group: usize, keys: &[&str]) {
        for (name, bytes) in reader.decoded_sizes(group).filter(|(name, _)| !keys.contains(name)) {
            let size = self.sizes.entry(name.into()).or_default();
            *size += bytes;
            (self.widest, self.chunks) = (self.widest.max(*size), self.chunks + 1);
        }
        self.rows += reader.rows(group);
        self.groups.push((reader, group));
    }

    /// The bytes that sorting the part takes: an index and a time for each row, the widest column
    /// twice (in batches and joined), and the metadata of the column chunks.
    pub fn memory(&self) -> usize {
        12 * self.rows + 2 * self.widest + self.chunks * CHUNK_METADATA
    }

    /// How many rows each sorted row group gets. The groups are small enough that one station's
    /// query reads a small share of a day, even in a small network.
    pub fn rows_in_a_group(&self) -> usize {
        const MOST_BYTES: usize = 32 << 20;
        let row_bytes = self.sizes.values().sum::<usize>() / self.rows.max(1);
        (self.rows / 200).clamp(8192, 128 << 10).min(1 + MOST_BYTES / row_bytes.max(1))
    }

    /// Splits `columns` into bands that are decoded together. A band is large enough to be worth
    /// opening each row group for, and small enough to hold in memory.
    pub fn bands<'c>(&self, columns: &'c [Column]) -> Vec<&'c [Column]> {
        const BAND_BYTES: usize = 8 << 20;
        let size =
            |column: &Column| self.sizes.get(&column.name).map_or(8 * self.rows, |size| *size);
        let mut bytes = 0;
        let fits = |before: &Column, next: &Column| {
            bytes += size(before);
            let fits = bytes + size(next) <= BAND_BYTES;
            bytes = if fits { bytes } else { 0 };
            fits
        };
        columns.chunk_by(fits).collect()
    }

    /// An array for each of `columns`, with all its rows.
    pub fn decode(&self, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        let decode = |(reader, group): &(Arc<ParquetReader>, usize)| {
            reader.decode(*group, columns)?.collect()
        };
        let batches: Vec<Vec<RecordBatch>> =
            self.groups.par_iter().map(decode).collect::<Result<_>>()?;
        let whole = |place: usize| {
            let pieces = batches.iter().flatten().map(|batch| batch.column(place).as_ref());
            Ok(concat(&pieces.collect_vec())?)
        };
        (0..columns.len()).map(whole).collect()
    }
}
