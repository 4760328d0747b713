//! A row group that has been encoded, and is only bytes.

use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;

use crate::stats::{Bound, Bounds, Stats};

#[derive(Default)]
pub struct RowGroup {
    pub rows: usize,
    /// Each band has the metadata of some columns, and the bytes that their offsets point into. A
    /// column that is in no band is NULL.
    pub(super) bands: Vec<(FileSlice, Vec<ColumnChunkMetaData>)>,
}

/// About how many bytes the metadata of one column chunk takes in memory.
pub const CHUNK_METADATA: usize = 600;

impl RowGroup {
    pub fn memory(&self) -> usize {
        let chunks = self.bands.iter().flat_map(|(_, chunks)| chunks);
        chunks.map(|chunk| chunk.compressed_size() as usize + CHUNK_METADATA).sum()
    }

    /// Adds further columns of the same rows.
    pub fn widen(&mut self, more: Self) {
        self.rows = more.rows;
        self.bands.extend(more.bands);
    }
}

pub fn stats_of(chunks: &[ColumnChunkMetaData]) -> Stats {
    let bounds = |chunk: &ColumnChunkMetaData| {
        let ([name], statistics) = (chunk.column_path().parts(), chunk.statistics()?) else {
            return None;
        };
        let text = |bytes: Option<&[u8]>| Some(Bound::Text(str::from_utf8(bytes?).ok()?.into()));
        let range = match statistics {
            Statistics::Int64(values) => {
                let number = |value: Option<&i64>| Some(Bound::Number(in_micros(*value?, chunk)));
                number(values.min_opt()).zip(number(values.max_opt()))
            }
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

/// Another engine may store times in another unit. Any other number stays as it is.
fn in_micros(value: i64, chunk: &ColumnChunkMetaData) -> i64 {
    let column = chunk.column_descr();
    match column.logical_type_ref() {
        Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS => value / 1000,
        _ if column.converted_type() == ConvertedType::TIMESTAMP_MILLIS => {
            value.saturating_mul(1000)
        }
        _ => value,
    }
}

/// Some bytes of a file, addressed by their offsets in the whole.
#[derive(Clone)]
pub struct FileSlice {
    pub start: u64,
    pub bytes: Bytes,
}

impl FileSlice {
    /// `None` if `range` is not within the slice.
    pub fn part(&self, range: Range<u64>) -> Option<Bytes> {
        self.get_bytes(range.start, range.end.checked_sub(range.start)? as usize).ok()
    }
}

/// Where a column chunk lies in its file.
pub fn range_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
    start..start.saturating_add(chunk.compressed_size() as u64)
}

impl Length for FileSlice {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for FileSlice {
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
