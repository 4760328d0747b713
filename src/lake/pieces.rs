//! Writes the rows that an edit keeps of a data file, split into one piece for each stretch of time
//! between cuts.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use chrono::NaiveDate;
use ranlake_base::Result;
use ranlake_spec::{Encoding, Schema};

use super::data_file::DataFile;
use super::handle::Lake;
use super::parquet::{FileSchema, RowGroup};
use super::stats::Stats;
use super::writer::DataFileWriter;

pub struct SplitWriter<'a> {
    table: &'a str,
    schema: &'a Arc<Schema>,
    date: Option<NaiveDate>,
    encoding: Encoding,
    pub file_schema: Arc<FileSchema>,
    /// The cuts that fall within the file's times.
    cuts: Vec<i64>,
    /// One writer for the rows before each cut, and one for the rows after the last.
    writers: Vec<DataFileWriter>,
}

impl<'a> SplitWriter<'a> {
    pub fn new(
        lake: &Lake,
        table: &'a str,
        schema: &'a Arc<Schema>,
        file: &DataFile,
        cuts: &[i64],
    ) -> Result<Self> {
        let times = file.stats.numbers("ts");
        let is_within = |cut: &i64| {
            times.as_ref().is_some_and(|times| times.start() < cut && cut <= times.end())
        };
        let cuts: Vec<_> = cuts.iter().copied().filter(is_within).collect();
        let writers: Vec<_> = (0..=cuts.len()).map(|_| lake.file_writer()).collect();
        let file_schema = writers[0].file_schema(table, schema)?;
        let (date, encoding) = (file.date, lake.options.encoding);
        Ok(Self { table, schema, date, encoding, file_schema, cuts, writers })
    }

    fn piece_at(&self, time: i64) -> usize {
        self.cuts.partition_point(|&cut| cut <= time)
    }

    fn add(&self, piece: usize, group: RowGroup) -> Result<()> {
        self.writers[piece].file_schema(self.table, self.schema)?;
        self.writers[piece].push(self.table, self.date, group)
    }

    /// Whether the rows of a row group belong to more than one piece.
    pub fn splits(&self, stats: &Stats) -> bool {
        let times = stats.numbers("ts");
        times.is_some_and(|times| self.piece_at(*times.start()) != self.piece_at(*times.end()))
    }

    /// Adds a row group that belongs to one piece.
    pub fn push(&self, group: RowGroup, stats: &Stats) -> Result<()> {
        self.add(stats.numbers("ts").map_or(0, |times| self.piece_at(*times.start())), group)
    }

    pub fn write(&self, batch: &RecordBatch, kept: BooleanBuffer) -> Result<()> {
        let times = batch.column_by_name("ts").filter(|_| !self.cuts.is_empty());
        let times = times.and_then(|times| times.as_primitive_opt::<TimestampMicrosecondType>());
        let Some(times) = times else { return self.write_piece(0, batch, kept) };
        let pieces: Vec<_> =
            times.values().iter().map(|&time| self.piece_at(time) as u32).collect();
        (0..self.writers.len()).try_for_each(|piece| {
            let own = BooleanBuffer::collect_bool(pieces.len(), |row| pieces[row] == piece as u32);
            self.write_piece(piece, batch, &own & &kept)
        })
    }

    fn write_piece(&self, piece: usize, batch: &RecordBatch, chosen: BooleanBuffer) -> Result<()> {
        let Some(rows) = rows_of(batch, chosen)? else { return Ok(()) };
        self.add(piece, self.file_schema.encode(&rows, self.encoding)?)
    }

    pub fn finish(self) -> Result<Vec<DataFile>> {
        let mut files = Vec::new();
        for writer in self.writers {
            files.extend(writer.into_files()?);
        }
        Ok(files)
    }
}

/// The `chosen` rows of `batch`, or `None` if no row is chosen.
pub fn rows_of(batch: &RecordBatch, chosen: BooleanBuffer) -> Result<Option<RecordBatch>> {
    let any = chosen.count_set_bits() > 0;
    Ok(any.then(|| filter_record_batch(batch, &BooleanArray::from(chosen))).transpose()?)
}
