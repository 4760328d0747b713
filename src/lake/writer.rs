//! Gathers encoded row groups for many tables within one memory limit, and uploads them as data
//! files.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use chrono::NaiveDate;
use object_store::{ObjectStoreExt, PutPayload};
use ranlake_base::runtime::{block_on, lock};
use ranlake_base::{Error, Result, runtime};
use ranlake_spec::{Encoding, Schema};
use ranlake_storage::Storage;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::data_file::DataFile;
use super::parquet::{AssembledFile, FileSchema, RowGroup};

/// New files, and the columns that they need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Written {
    pub schema: Schema,
    pub files: Vec<DataFile>,
}

pub struct DataFileWriter {
    lake: Storage,
    encoding: Encoding,
    file_size: usize,
    memory_limit: usize,
    buffers: Mutex<WriterBuffers>,
    /// A permit for each KiB on its way to storage.
    in_flight: Arc<Semaphore>,
}

#[derive(Default)]
struct WriterBuffers {
    tables: BTreeMap<String, TableBuffers>,
    held: usize,
    uploads: Vec<JoinHandle<object_store::Result<object_store::PutResult>>>,
}

struct TableBuffers {
    /// The schema last seen, which most batches share.
    latest: (Arc<Schema>, Arc<FileSchema>),
    written: Written,
    /// For each day, the bytes that its row groups take in memory, and the row groups.
    days: BTreeMap<Option<NaiveDate>, (usize, Vec<RowGroup>)>,
}

struct FullFile {
    table: String,
    schema: Schema,
    date: Option<NaiveDate>,
    groups: Vec<RowGroup>,
}

impl DataFileWriter {
    /// The writer buffers at most about `memory_limit` bytes, and has at most half as many more on
    /// their way to storage.
    pub fn new(lake: &Storage, encoding: Encoding, file_size: usize, memory_limit: usize) -> Self {
        let in_flight = Arc::new(Semaphore::new(memory_limit / 2048));
        Self {
            lake: lake.clone(),
            encoding,
            file_size,
            memory_limit,
            buffers: Mutex::default(),
            in_flight,
        }
    }

    /// Adds `rows` as one row group. `date` is `None` for a table without partitions.
    pub fn write(
        &self,
        table: &str,
        schema: &Arc<Schema>,
        date: Option<NaiveDate>,
        rows: &RecordBatch,
    ) -> Result<()> {
        let group = self.file_schema(table, schema)?.encode(rows, self.encoding)?;
        self.push(table, date, group)
    }

    /// Adds any new columns of `schema` to the table's, and returns the encoder for rows of
    /// `schema`.
    pub(crate) fn file_schema(&self, table: &str, schema: &Arc<Schema>) -> Result<Arc<FileSchema>> {
        if let Some(known) = lock(&self.buffers)
            .tables
            .get(table)
            .filter(|known| Arc::ptr_eq(&known.latest.0, schema))
        {
            return Ok(known.latest.1.clone());
        }
        let latest = (schema.clone(), Arc::new(FileSchema::new(schema)?));
        let mut buffers = lock(&self.buffers);
        let new = || TableBuffers {
            latest: latest.clone(),
            written: Written::default(),
            days: BTreeMap::new(),
        };
        let table = buffers.tables.entry(table.into()).or_insert_with(new);
        table.written.schema.widen(schema);
        table.latest = latest;
        Ok(table.latest.1.clone())
    }

    /// Adds an encoded row group. [`Self::file_schema`] must have been called for `table` first.
    pub(crate) fn push(&self, table: &str, date: Option<NaiveDate>, group: RowGroup) -> Result<()> {
        let mut buffers = lock(&self.buffers);
        let memory = group.memory();
        let Some(day) =
            buffers.tables.get_mut(table).map(|table| table.days.entry(date).or_default())
        else {
            let message =
                format!("rows of {table} came before its schema, which is a bug in ranlake");
            return Err(Error::Failed(message));
        };
        day.0 += memory;
        day.1.push(group);
        let is_full = day.0 >= self.file_size;
        buffers.held += memory;
        let full =
            if is_full || buffers.held > self.memory_limit { buffers.take_largest() } else { None };
        drop(buffers);
        full.map_or(Ok(()), |full| self.upload(full))
    }

    fn upload(&self, FullFile { table, schema, date, groups }: FullFile) -> Result<()> {
        let rows = groups.iter().map(|group| group.rows as u64).sum();
        let kibibytes = (groups.iter().map(RowGroup::memory).sum::<usize>() / 1024)
            .clamp(self.memory_limit >> 16, self.memory_limit / 2048);
        let permits = block_on(self.in_flight.clone().acquire_many_owned(kibibytes as u32));
        let AssembledFile { name, pieces, stats } = FileSchema::new(&schema)?.assemble(groups)?;
        let path = date.map(|date| format!("date={date}/")).unwrap_or_default() + &name;
        let (location, store) =
            (object_store::path::Path::parse(format!("{table}/{path}"))?, self.lake.store.clone());
        let bytes = PutPayload::from_iter(pieces);
        let file = DataFile { path, date, size: bytes.content_length() as u64, rows, stats };
        let upload = runtime::tokio().spawn(async move {
            let _permits = permits;
            store.put(&location, bytes).await
        });
        let mut buffers = lock(&self.buffers);
        buffers
            .tables
            .get_mut(&table)
            .into_iter()
            .for_each(|table| table.written.files.push(file.clone()));
        buffers.uploads.push(upload);
        // A full disk should end the job now, and not after the last archive.
        let finished: Vec<_> =
            buffers.uploads.extract_if(.., |upload| upload.is_finished()).collect();
        drop(buffers);
        finished.into_iter().try_for_each(|upload| Ok(block_on(upload)?.map(drop)?))
    }

    /// Writes what is left on `threads` threads. Every file is durable when this returns.
    pub fn finish(self, threads: usize) -> Result<BTreeMap<String, Written>> {
        let rest = std::iter::from_fn(|| lock(&self.buffers).take_largest()).collect();
        let uploaded = runtime::map_in_parallel(threads, rest, |full| self.upload(full));
        let uploads = std::mem::take(&mut lock(&self.buffers).uploads);
        for upload in block_on(futures::future::join_all(uploads)) {
            upload??;
        }
        uploaded?;
        let tables = std::mem::take(&mut lock(&self.buffers).tables);
        Ok(tables.into_iter().map(|(name, table)| (name, table.written)).collect())
    }

    /// As [`Self::finish`], for a writer of one table.
    pub fn into_files(self) -> Result<Vec<DataFile>> {
        Ok(self.finish(1)?.into_values().flat_map(|written| written.files).collect())
    }
}

/// A writer that is dropped before it finishes deletes its files, or they would keep a full disk
/// full.
impl Drop for DataFileWriter {
    fn drop(&mut self) {
        let WriterBuffers { tables, uploads, .. } = std::mem::take(&mut *lock(&self.buffers));
        if !uploads.is_empty() {
            block_on(futures::future::join_all(uploads));
        }
        let mut paths = tables.iter().flat_map(|(name, table)| {
            table.written.files.iter().map(move |file| file.path_in_lake(name))
        });
        // `maintain` later deletes any file that cannot be deleted now.
        _ = paths.try_for_each(|path| self.lake.delete(&path));
    }
}

impl WriterBuffers {
    fn take_largest(&mut self) -> Option<FullFile> {
        let days = self.tables.iter().flat_map(|(name, table)| {
            table.days.iter().map(move |(date, day)| (day.0, name, *date))
        });
        let (memory, name, date) =
            days.max().map(|(memory, name, date)| (memory, name.clone(), date))?;
        let table = self.tables.get_mut(&name)?;
        self.held -= memory;
        Some(FullFile {
            groups: table.days.remove(&date)?.1,
            schema: table.written.schema.clone(),
            table: name,
            date,
        })
    }
}
