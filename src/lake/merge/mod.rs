//! Merges small data files into large ones, sorted so that a query for one station reads few row
//! groups.
//!
//! Nothing spills to disk. As many row groups as fit in memory make a [`MergePart`], and each part
//! is sorted by itself: the key columns give the new order of the rows, and then a few columns at a
//! time are decoded, put in that order and encoded.

mod order;
mod part;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::take;
use order::RowOrder;
use part::MergePart;
use ranlake_base::Result;
use ranlake_base::runtime::{map_in_pool, stop_if_asked};
use ranlake_spec::{Column, Encoding, Schema};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::data_file::DataFile;
use super::handle::Lake;
use super::parquet::{FileSchema, ParquetReader, RowGroup};
use super::writer::DataFileWriter;

/// The files of one table and day that are to be merged. It can be sent to another machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merge {
    pub table: String,
    pub schema: Arc<Schema>,
    /// The input files, the earliest first.
    pub files: Vec<DataFile>,
    /// The target size of the merged files.
    pub file_size: usize,
}

impl Lake {
    /// Writes the merged files, and returns those of each merge.
    pub(super) fn write_merged(&self, merges: &[&Merge]) -> Result<Vec<Vec<DataFile>>> {
        let largest = merges.iter().map(|merge| merge.size()).max().unwrap_or(0);
        let (memory, mut written) = (self.options.memory, Vec::new());
        let at_once = memory.mergers(largest as usize);
        // A rayon thread that waits for another starts a further merge meanwhile. So the size of
        // the pool does not bound the memory, and the merges must be fed in chunks.
        for merges in merges.chunks(if at_once < memory.threads() { at_once } else { usize::MAX }) {
            let write = |merge: &Merge| {
                merge.write(self).inspect(|files| self.track_new_files(&merge.table, files))
            };
            written.extend(map_in_pool(memory.threads(), merges.to_vec(), write)?);
        }
        Ok(written)
    }
}

impl Merge {
    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    fn write(&self, lake: &Lake) -> Result<Vec<DataFile>> {
        let (folder, options) = (lake.storage.child(&self.table)?, lake.options);
        let writer =
            DataFileWriter::new(&lake.storage, options.encoding, self.file_size, self.file_size);
        let file_schema = writer.file_schema(&self.table, &self.schema)?;
        let keys = &RowOrder::keys(&self.schema).map(Vec::from).unwrap_or_default();
        let write_part = |part: MergePart| {
            let groups = self.sorted(&part, &file_schema, options.encoding)?;
            drop(part);
            groups
                .into_iter()
                .try_for_each(|group| writer.push(&self.table, self.files[0].date, group))
        };
        let mut part = MergePart::default();
        for file in &self.files {
            let reader =
                Arc::new(ParquetReader::in_memory(&folder, file)?.with_dictionaries(keys)?);
            for group in 0..reader.groups().len() {
                if part.memory() >= options.memory.for_sorting() {
                    write_part(std::mem::take(&mut part))?;
                }
                part.add(reader.clone(), group, keys);
            }
        }
        write_part(part)?;
        writer.into_files()
    }

    fn sorted(
        &self,
        part: &MergePart,
        file: &FileSchema,
        encoding: Encoding,
    ) -> Result<Vec<RowGroup>> {
        if part.rows == 0 {
            return Ok(Vec::new());
        }
        let (order, size) = (RowOrder::new(part, &self.schema)?, part.rows_in_a_group());
        let rows_of = |group: usize| group * size..part.rows.min((group + 1) * size);
        let mut groups = Vec::from_iter((0..part.rows.div_ceil(size)).map(|_| RowGroup::default()));
        let mut add = |arrays: &(dyn Fn(usize) -> Result<Vec<(String, ArrayRef)>> + Sync)| {
            groups.par_iter_mut().enumerate().try_for_each(|(number, group)| {
                stop_if_asked()?;
                let rows = RecordBatch::try_from_iter(arrays(number)?)?;
                file.encode(&rows, encoding).map(|band| group.widen(band))
            })
        };

        let mut columns = self.schema.stored_columns();
        if let Some(objects) = &order.objects {
            add(&|group| objects.columns(rows_of(group)))?;
            columns.retain(|column| !objects.keys.contains(&column.name.as_str()));
        }
        for band in part.bands(&columns) {
            let arrays = match &order.times {
                Some(times) if band[0].name == "ts" && band.len() == 1 => vec![times.clone()],
                _ => part.decode(band)?,
            };
            add(&|group| {
                let rows = order.rows.slice(rows_of(group).start, rows_of(group).len());
                let in_order = |(column, array): (&Column, _)| {
                    Ok((column.name.clone(), take(array, &rows, None)?))
                };
                band.iter().zip(arrays.iter().map(AsRef::as_ref)).map(in_order).collect()
            })?;
        }
        Ok(groups)
    }
}
