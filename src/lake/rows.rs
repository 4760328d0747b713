//! Writes Rust values to new data files, which are not yet part of their table.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::sync::Arc;

use itertools::Itertools;
use ranlake_base::Result;
use ranlake_ledger::TableRow;
use ranlake_spec::{Schema, Zone};

use super::data_file::DataFile;
use super::handle::Lake;
use super::writer::DataFileWriter;

/// `Row` is a `T`, or a reference to one.
pub struct RowWriter<'a, T, Row> {
    lake: &'a Lake,
    table: &'a str,
    zone: Zone,
    schema: Arc<Schema>,
    writer: DataFileWriter,
    waiting: Vec<Row>,
    row: PhantomData<T>,
}

impl<'a, T: TableRow, Row: Borrow<T>> RowWriter<'a, T, Row> {
    pub fn new(lake: &'a Lake, table: &'a str, zone: Zone) -> Self {
        let (schema, writer) = (Arc::new(T::schema()), lake.file_writer());
        Self { lake, table, zone, schema, writer, waiting: Vec::new(), row: PhantomData }
    }

    pub fn extend(&mut self, rows: impl IntoIterator<Item = Row>) -> Result<()> {
        const GROUP_ROWS: usize = 16_384;
        rows.into_iter().try_for_each(|row| {
            self.waiting.push(row);
            if self.waiting.len() < GROUP_ROWS { Ok(()) } else { self.flush() }
        })
    }

    fn flush(&mut self) -> Result<()> {
        let columns = self.schema.stored_columns();
        let fields = columns.iter().map(|column| column.field().into()).collect_vec();
        let mut days = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (time, rows) in &self.waiting.iter().map(Row::borrow).chunk_by(|row| row.time()) {
            days.entry(time.map(|time| self.zone.date(time))).or_default().extend(rows);
        }
        for (date, rows) in days {
            let batch = serde_arrow::to_record_batch(&fields, &rows)?;
            self.writer.write(self.table, &self.schema, date, &batch)?;
        }
        self.waiting.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        self.flush()?;
        self.writer.into_files().inspect(|files| self.lake.track_new_files(self.table, files))
    }
}
