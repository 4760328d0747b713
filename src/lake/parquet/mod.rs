//! Parquet, a row group at a time.
//!
//! The pages are built here because the library's writer has no shortcut for runs, and keeps a
//! megabyte for each open column. A finished row group is only bytes, so a file can be put
//! together from new ones and from those of another file, without decoding either.

mod bits;
mod column;
mod read;
#[cfg(test)]
mod tests;
mod values;

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use bytes::{Buf, Bytes};
use foldhash::HashMap;
use parquet::arrow::ArrowSchemaConverter;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
pub use read::{Reader, conform};

use super::stats::{Bound, Bounds, Stats};
use crate::error::Result;
use crate::spec::{Column, Encoding, Schema};

pub struct RowGroup {
    pub rows: usize,
    /// By column. Those that are absent are NULL.
    chunks: HashMap<String, (Window, ColumnChunkMetaData)>,
}

/// The columns that a table's files hold: all but the partition column.
pub struct Shape {
    columns: Vec<Column>,
    descriptor: SchemaDescriptor,
}

impl Shape {
    pub fn of(schema: &Schema) -> Result<Self> {
        let columns: Vec<_> =
            schema.columns.iter().filter(|column| column.name != "date").cloned().collect();
        let fields =
            arrow::datatypes::Schema::new(columns.iter().map(Column::field).collect::<Vec<_>>());
        Ok(Self { descriptor: ArrowSchemaConverter::new().convert(&fields)?, columns })
    }

    /// Encodes the columns that `rows` has, which must be of the table's types or runs of them.
    pub fn encode(&self, rows: &RecordBatch, encoding: Encoding) -> Result<RowGroup> {
        let arrays: HashMap<_, _> = rows
            .schema_ref()
            .fields()
            .iter()
            .map(|field| field.name())
            .zip(rows.columns())
            .collect();
        let columns = self.columns.iter().zip(self.descriptor.columns());
        let chunks = columns.filter_map(|(column, descriptor)| {
            let chunk = column::encode(column, descriptor, arrays.get(&column.name)?, encoding);
            Some(chunk.map(|chunk| (column.name.clone(), chunk)))
        });
        Ok(RowGroup { rows: rows.num_rows(), chunks: chunks.collect::<Result<_>>()? })
    }

    /// A whole file, and its statistics.
    pub fn assemble(&self, groups: Vec<RowGroup>) -> Result<(Bytes, Stats)> {
        let buffer = Vec::with_capacity(groups.iter().map(RowGroup::memory).sum());
        let mut file =
            SerializedFileWriter::new(buffer, self.descriptor.root_schema_ptr(), Arc::default())?;
        let mut stats = Vec::new();
        for mut group in groups {
            let mut writer = file.next_row_group()?;
            for (column, descriptor) in self.columns.iter().zip(self.descriptor.columns()) {
                let nulls = || {
                    column::encode(
                        column,
                        descriptor,
                        &new_null_array(column.field().data_type(), group.rows),
                        Encoding::Tuned,
                    )
                };
                let (window, metadata) =
                    group.chunks.remove(&column.name).map_or_else(nulls, Ok)?;
                let (bytes_written, rows_written) =
                    (metadata.compressed_size() as u64, group.rows as u64);
                let (bloom_filter, column_index, offset_index) = (None, None, None);
                let chunk = ColumnCloseResult {
                    bytes_written,
                    rows_written,
                    metadata,
                    bloom_filter,
                    column_index,
                    offset_index,
                };
                writer.append_column(&window, chunk)?;
            }
            stats.push(stats_of(writer.close()?.columns()));
        }
        Ok((file.into_inner()?.into(), stats.into_iter().reduce(Stats::merge).unwrap_or_default()))
    }
}

impl RowGroup {
    pub fn memory(&self) -> usize {
        const METADATA: usize = 600;
        self.chunks.values().map(|(window, _)| window.bytes.len() + METADATA).sum()
    }
}

fn stats_of(chunks: &[ColumnChunkMetaData]) -> Stats {
    let bounds = |chunk: &ColumnChunkMetaData| {
        let ([name], statistics) = (chunk.column_path().parts(), chunk.statistics()?) else {
            return None;
        };
        let text = |bytes: Option<&[u8]>| Some(Bound::Text(str::from_utf8(bytes?).ok()?.into()));
        let range = match statistics {
            Statistics::Int64(values) => values
                .min_opt()
                .zip(values.max_opt())
                .map(|(a, b)| (Bound::Number(*a), Bound::Number(*b))),
            Statistics::ByteArray(values) => {
                text(values.min_bytes_opt()).zip(text(values.max_bytes_opt()))
            }
            _ => return None,
        };
        let nulls = statistics.null_count_opt()?;
        (range.is_some() || nulls == chunk.num_values() as u64)
            .then(|| (name.clone(), Bounds { range, nulls }))
    };
    Stats(chunks.iter().filter_map(bounds).collect())
}

/// Some bytes of a file, addressed by their offsets in the whole.
#[derive(Clone)]
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start) as usize)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let start = start
            .checked_sub(self.start)
            .ok_or_else(|| ParquetError::EOF("a page lies outside its row group".into()))?;
        self.bytes.get_bytes(start, length)
    }
}
