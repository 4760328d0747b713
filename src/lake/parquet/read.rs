//! Reads a stored file a row group at a time, whichever engine wrote it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{can_cast_types, cast};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use itertools::{Either, Itertools};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;
use ranlake_base::Result;
use ranlake_base::runtime::{block_on, stop_if_asked};
use ranlake_spec::Column;
use ranlake_storage::Storage;

use super::group::{FileSlice, RowGroup, range_of, stats_of};
use super::schema::FileSchema;
use super::stored::{FileAddress, StoredFile};
use crate::data_file::DataFile;
use crate::stats::{Filter, Stats};

pub struct ParquetReader {
    file: Arc<StoredFile>,
    metadata: ArrowReaderMetadata,
    /// The type that text is decoded as, except in the columns that stay `dictionaries`.
    text: DataType,
    dictionaries: Vec<String>,
}

impl ParquetReader {
    pub fn open(folder: &Storage, file: &DataFile) -> Result<Self> {
        Self::with_tail(folder, file, 256 << 10)
    }

    /// Fetches the whole file at once, for a caller that reads each row group many times.
    pub fn in_memory(folder: &Storage, file: &DataFile) -> Result<Self> {
        Self::with_tail(folder, file, file.size)
    }

    fn with_tail(folder: &Storage, file: &DataFile, prefetch: u64) -> Result<Self> {
        let address =
            FileAddress { folder: folder.clone(), path: file.path.clone(), size: file.size };
        let file = Arc::new(block_on(address.open(prefetch))?);
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = ArrowReaderMetadata::try_new(file.footer.clone(), options);
        Ok(Self {
            metadata: metadata.map_err(|error| file.damaged(error))?,
            file,
            text: DataType::Utf8,
            dictionaries: Vec::new(),
        })
    }

    /// Reads every byte, and returns whether the file has checksums. One without any is decoded,
    /// which finds only some damage.
    pub(crate) fn verify(&self, columns: &[Column]) -> Result<bool> {
        if block_on(self.file.around(0..4))?.part(0..4).is_none_or(|magic| magic != "PAR1") {
            return Err(self.file.damaged("it does not start as a Parquet file does"));
        }
        for group in 0..self.file.footer.num_row_groups() {
            if self.file.has_checksums() {
                self.fetch(self.chunks(group).iter())?;
            } else {
                // The `parquet` crate panics on some damaged pages.
                let decode = AssertUnwindSafe(|| self.visit_group(group, columns, |_| Ok(())));
                catch_unwind(decode).map_err(|_| self.file.damaged("it cannot be decoded"))??;
            }
        }
        Ok(self.file.has_checksums())
    }

    /// The row groups that `filter` cannot rule out.
    pub fn groups_for(&self, filter: &Filter) -> Vec<usize> {
        self.groups().iter().positions(|stats| filter.may_match(stats)).collect()
    }

    /// The statistics of each row group.
    pub fn groups(&self) -> Vec<Stats> {
        self.metadata
            .metadata()
            .row_groups()
            .iter()
            .map(|group| stats_of(group.columns()))
            .collect()
    }

    pub fn rows(&self, group: usize) -> usize {
        self.metadata.metadata().row_group(group).num_rows() as usize
    }

    /// Each column of a row group, with about the bytes that it takes once it is decoded.
    pub fn decoded_sizes(&self, group: usize) -> impl Iterator<Item = (&str, usize)> {
        // The bytes assumed for each text, since a dictionary's size does not tell the decoded
        // size.
        const TEXT: i64 = 128;
        self.chunks(group).iter().map(|chunk| {
            let bytes = match chunk.column_type() {
                Type::BYTE_ARRAY => chunk.uncompressed_size() + TEXT * chunk.num_values(),
                _ => 8 * chunk.num_values(),
            };
            (chunk.column_path().parts()[0].as_str(), bytes as usize)
        })
    }

    /// For each of `columns`, whether all rows of a row group have a value in it (`Some(true)`) or
    /// none has, if the footer tells. Other engines count the NULLs of lists in other ways.
    pub fn is_filled(&self, group: usize, columns: &[Column]) -> Vec<Option<bool>> {
        let chunks =
            self.chunks(group).iter().map(|chunk| (&chunk.column_path().parts()[0], chunk));
        let chunks: foldhash::HashMap<_, _> = chunks.collect();
        let is_filled = |column: &Column| {
            let Some(chunk) = chunks.get(&column.name) else { return Some(false) };
            match chunk.statistics().filter(|_| self.file.has_checksums())?.null_count_opt()? {
                0 => Some(true),
                nulls => (!column.array && nulls == self.rows(group) as u64).then_some(false),
            }
        };
        columns.iter().map(is_filled).collect()
    }

    /// Gives these columns as dictionaries, so that text is not copied for each row.
    pub fn with_dictionaries(mut self, names: &[&str]) -> Result<Self> {
        self.dictionaries = names.iter().map(ToString::to_string).collect();
        self.with_text_as(&text_dictionary(), |name| names.contains(&name))
    }

    /// Makes [`Self::decode`] give text as string views, so that text is not copied for each row.
    pub fn with_views(self) -> Result<Self> {
        Self { text: DataType::Utf8View, ..self }.with_text_as(&DataType::Utf8View, |_| true)
    }

    fn with_text_as(mut self, text: &DataType, is_chosen: impl Fn(&str) -> bool) -> Result<Self> {
        let field = |field: &FieldRef| match field.data_type() {
            DataType::Utf8 if is_chosen(field.name()) => {
                Arc::new(Field::clone(field).with_data_type(text.clone()))
            }
            _ => field.clone(),
        };
        let schema = Schema::new(Vec::from_iter(self.metadata.schema().fields().iter().map(field)));
        let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
        self.metadata = ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)?;
        Ok(self)
    }

    fn chunks(&self, group: usize) -> &[ColumnChunkMetaData] {
        self.metadata.metadata().row_group(group).columns()
    }

    /// Bytes that include `chunks`, which are verified.
    fn fetch<'c>(
        &self,
        chunks: impl Iterator<Item = &'c ColumnChunkMetaData>,
    ) -> Result<FileSlice> {
        let ranges = chunks.map(range_of).collect_vec();
        let whole = ranges.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let slice = block_on(self.file.around(whole.unwrap_or_default()))?;
        for range in ranges {
            let bytes = slice
                .part(range.clone())
                .ok_or_else(|| self.file.damaged("a column lies outside it"))?;
            self.file.verify(range.start, &bytes)?;
        }
        Ok(slice)
    }

    /// The row group's bytes, without decoding them. `None` if any of its columns is stored
    /// otherwise than `file_schema` would store it.
    pub fn copy(&self, group: usize, file_schema: &FileSchema) -> Result<Option<RowGroup>> {
        let chunks = self.chunks(group);
        let ours: foldhash::HashMap<_, _> =
            file_schema.descriptor.columns().iter().map(|ours| (ours.path(), &**ours)).collect();
        if !chunks.iter().all(|chunk| ours.get(chunk.column_path()) == Some(&chunk.column_descr()))
        {
            return Ok(None);
        }
        let rows = self.rows(group);
        Ok(Some(RowGroup { rows, bands: vec![(self.fetch(chunks.iter())?, chunks.to_vec())] }))
    }

    /// Decodes `columns` of one row group, cast to their types. A column that the file lacks, or
    /// that cannot be cast, is NULL.
    pub fn decode(
        &self,
        group: usize,
        columns: &[Column],
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let field = |column: &Column| match column.field() {
            other if *other.data_type() != DataType::Utf8 => other,
            text if self.dictionaries.contains(&column.name) => {
                text.with_data_type(text_dictionary())
            }
            text => text.with_data_type(self.text.clone()),
        };
        let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field))));
        Ok(self.as_stored(group, columns)?.map(move |batch| conform_to(&batch?, schema.clone())))
    }

    /// Gives `visit` each batch that [`Self::decode`] makes of one row group. Fails instead if a
    /// signal has asked the process to stop.
    pub(crate) fn visit_group(
        &self,
        group: usize,
        columns: &[Column],
        mut visit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        stop_if_asked()?;
        self.decode(group, columns)?.try_for_each(|batch| visit(batch?))
    }

    /// Decodes those of `columns` that the file has, in the types in which they are stored.
    pub fn as_stored(
        &self,
        group: usize,
        columns: &[Column],
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        const BATCH_VALUES: i64 = 4 << 20;
        let names: foldhash::HashSet<_> = columns.iter().map(|column| &column.name).collect();
        let wanted: Vec<_> = self
            .chunks(group)
            .iter()
            .enumerate()
            .filter(|(_, chunk)| names.contains(&chunk.column_path().parts()[0]))
            .collect();
        let slice = self.fetch(wanted.iter().map(|(_, chunk)| *chunk))?;
        let rows = self.metadata.metadata().row_group(group).num_rows().max(1);
        // A text such as a path decodes to far more bytes than a number does.
        let weight = |chunk: &ColumnChunkMetaData| {
            let is_key = ranlake_spec::is_key_column(&chunk.column_path().parts()[0]);
            let is_text = chunk.column_type() == parquet::basic::Type::BYTE_ARRAY;
            chunk.num_values() * if is_text && !is_key { 128 } else { 1 }
        };
        let batches = 1 + wanted.iter().map(|(_, chunk)| weight(chunk)).sum::<i64>() / BATCH_VALUES;
        let open = |wanted: &[(usize, _)]| {
            let leaves = wanted.iter().map(|(leaf, _)| *leaf);
            ParquetRecordBatchReaderBuilder::new_with_metadata(slice.clone(), self.metadata.clone())
                .with_row_groups(vec![group])
                .with_projection(ProjectionMask::leaves(self.metadata.parquet_schema(), leaves))
                .with_batch_size((rows / batches + 1) as usize)
                .build()
        };
        // The reader of each column has a zstd context and buffers of its own. Decoding a few
        // columns at a time keeps those in the cache.
        const BAND: usize = 32;
        let file = self.file.clone();
        let batches = if batches == 1 && wanted.len() > BAND {
            let band = |band| open(band)?.next().transpose();
            let bands: Result<Option<Vec<_>>, _> = wanted.chunks(BAND).map(band).collect();
            Either::Left(bands.transpose().into_iter().map(|bands| side_by_side(&bands?)))
        } else {
            Either::Right(open(&wanted).map_err(|error| file.damaged(error))?)
        };
        Ok(batches.map(move |batch| batch.map_err(|error| file.damaged(error))))
    }
}

fn side_by_side(batches: &[RecordBatch]) -> Result<RecordBatch, ArrowError> {
    let fields = batches.iter().flat_map(|batch| batch.schema_ref().fields()).cloned();
    let arrays = batches.iter().flat_map(RecordBatch::columns).cloned();
    RecordBatch::try_new(Arc::new(Schema::new(fields.collect_vec())), arrays.collect())
}

pub fn text_dictionary() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

/// Gives `batch` exactly these columns, cast to their types. A column that it lacks, or that cannot
/// be cast, is NULL.
pub fn conform(batch: &RecordBatch, columns: &[Column]) -> Result<RecordBatch> {
    conform_to(batch, Arc::new(Schema::new(Vec::from_iter(columns.iter().map(Column::field)))))
}

fn conform_to(batch: &RecordBatch, schema: SchemaRef) -> Result<RecordBatch> {
    let arrays: foldhash::HashMap<_, _> =
        batch.schema_ref().fields().iter().map(|field| field.name()).zip(batch.columns()).collect();
    let array = |field: &FieldRef| -> Result<ArrayRef> {
        match arrays
            .get(field.name())
            .filter(|array| can_cast_types(array.data_type(), field.data_type()))
        {
            Some(array) => Ok(cast(array, field.data_type())?),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        }
    };
    let arrays = schema.fields().iter().map(array).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
}
