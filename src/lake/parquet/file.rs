//! Puts a Parquet file together from the bytes of its row groups and a footer. Large pieces are not
//! copied.

use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::properties::DEFAULT_CREATED_BY;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::SchemaDescPtr;
use ranlake_base::Result;

use super::checksums;
use super::group::{FileSlice, stats_of};
use crate::stats::Stats;

/// One column of a row group, and where its pages are.
pub type ColumnChunk<'a> = (&'a FileSlice, &'a ColumnChunkMetaData);

pub struct AssembledFile {
    /// The name that the file must have, since it holds a checksum.
    pub name: String,
    /// To be written one after another.
    pub pieces: Vec<Bytes>,
    pub stats: Stats,
}

pub struct FilePieces {
    schema: SchemaDescPtr,
    pieces: Vec<Bytes>,
    /// Short pieces, gathered so that each does not cost a write.
    small_pieces: Vec<u8>,
    length: i64,
    groups: Vec<RowGroupMetaData>,
    crcs: Vec<u32>,
}

impl FilePieces {
    pub fn new(schema: SchemaDescPtr) -> Self {
        let magic = b"PAR1".to_vec();
        Self {
            schema,
            pieces: Vec::new(),
            length: magic.len() as i64,
            small_pieces: magic,
            groups: Vec::new(),
            crcs: Vec::new(),
        }
    }

    /// `chunks` must have one chunk for each column, in the schema's order.
    pub fn add_group<'a>(
        &mut self,
        rows: usize,
        chunks: impl Iterator<Item = ColumnChunk<'a>>,
    ) -> Result<()> {
        let (start, mut columns) = (self.length, Vec::with_capacity(self.schema.num_columns()));
        // Chunks that lie next to each other stay one piece.
        let mut runs: Vec<(&FileSlice, Range<u64>)> = Vec::new();
        for (slice, chunk) in chunks {
            let (from, length) = chunk.byte_range();
            self.crcs.push(crc32fast::hash(&slice.get_bytes(from, length as usize)?));
            match runs.last_mut() {
                Some((last, run)) if std::ptr::eq(*last, slice) && run.end == from => {
                    run.end += length
                }
                _ => runs.push((slice, from..from + length)),
            }
            columns.push(moved(chunk, self.length - from as i64)?);
            self.length += length as i64;
        }
        for (slice, run) in runs {
            self.add_piece(slice.get_bytes(run.start, (run.end - run.start) as usize)?);
        }
        let group = RowGroupMetaData::builder(self.schema.clone())
            .set_total_byte_size(columns.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_column_metadata(columns)
            .set_num_rows(rows as i64)
            .set_file_offset(start);
        self.groups.push(group.build()?);
        Ok(())
    }

    fn add_piece(&mut self, piece: Bytes) {
        const SHORT: usize = 16 << 10;
        if piece.len() < SHORT {
            return self.small_pieces.extend_from_slice(&piece);
        }
        let gathered = Bytes::from(std::mem::take(&mut self.small_pieces));
        self.pieces.extend([gathered, piece].into_iter().filter(|piece| !piece.is_empty()));
    }

    pub fn finish(mut self) -> Result<AssembledFile> {
        let stats = self.groups.iter().map(|group| stats_of(group.columns())).reduce(Stats::merge);
        let rows = self.groups.iter().map(RowGroupMetaData::num_rows).sum();
        let (crcs, footer_start) = (vec![checksums::to_entry(&self.crcs)], self.small_pieces.len());
        let file = FileMetaData::new(
            1,
            rows,
            Some(DEFAULT_CREATED_BY.into()),
            Some(crcs),
            self.schema,
            None,
        );
        ParquetMetaDataWriter::new(
            &mut self.small_pieces,
            &ParquetMetaData::new(file, self.groups),
        )
        .finish()?;
        let name = checksums::new_name(&self.small_pieces[footer_start..]);
        self.pieces.push(self.small_pieces.into());
        Ok(AssembledFile { name, pieces: self.pieces, stats: stats.unwrap_or_default() })
    }
}

/// The metadata of `chunk` after it has moved by `distance` bytes. Its page indexes and bloom
/// filter lay elsewhere in the old file, so they are dropped.
fn moved(chunk: &ColumnChunkMetaData, distance: i64) -> Result<ColumnChunkMetaData> {
    let builder = (chunk.clone().into_builder())
        .set_data_page_offset(chunk.data_page_offset() + distance)
        .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|offset| offset + distance))
        .set_index_page_offset(None)
        .set_bloom_filter_offset(None)
        .set_bloom_filter_length(None)
        .set_column_index_offset(None)
        .set_column_index_length(None)
        .set_offset_index_offset(None)
        .set_offset_index_length(None);
    Ok(builder.build()?)
}
