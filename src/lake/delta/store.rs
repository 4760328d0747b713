//! A table's folder as deltalake gets to see it: each file of the log is verified when it is read,
//! and sealed when it is written.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result,
};
use ranlake_base::runtime::lock;
use ranlake_storage::{GatheredUpload, Storage};

use super::log::LogFile;

#[derive(Clone, Debug)]
pub struct VerifiedLog {
    table: Storage,
    /// The entries and checkpoints that were read, which never change. deltalake reads each entry
    /// several times, and a checkpoint in many small ranges.
    known: Arc<Mutex<BTreeMap<LogFile, (ObjectMeta, Bytes)>>>,
    /// The first damage that was found. deltalake passes some errors on only as text.
    damage: Arc<Mutex<Option<ranlake_base::Error>>>,
}

impl VerifiedLog {
    pub fn new(table: &Storage) -> Self {
        Self { table: table.clone(), known: Arc::default(), damage: Arc::default() }
    }

    pub fn damage(&self) -> Option<ranlake_base::Error> {
        lock(&self.damage).clone()
    }

    async fn read(&self, file: LogFile, path: &Path) -> Result<(ObjectMeta, Bytes)> {
        if let Some(known) = lock(&self.known).get(&file) {
            return Ok(known.clone());
        }
        let answer = self.table.store.get(path).await?;
        let read = (answer.meta.clone(), answer.bytes().await?);
        match (file.verify(&self.table, &read.1), file) {
            (Ok(_), LogFile::Hint) => Ok(read),
            (Ok(_), _) => Ok(lock(&self.known).entry(file).or_insert(read).clone()),
            (Err(damage), LogFile::Hint) => {
                Err(Error::NotFound { path: path.to_string(), source: damage.boxed() })
            }
            (Err(damage), _) => {
                let source = lock(&self.damage).insert(damage).clone().boxed();
                Err(Error::Generic { store: "VerifiedLog", source })
            }
        }
    }
}

impl std::fmt::Display for VerifiedLog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.table.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for VerifiedLog {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let payload = match LogFile::from_path(path.as_ref()) {
            Some(file) => file.sealed(&Bytes::from(payload)).into(),
            None => payload,
        };
        self.table.store.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(GatheredUpload::start(Arc::new(self.clone()), path))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let Some(file) = LogFile::from_path(path.as_ref()).filter(|_| !options.head) else {
            return self.table.store.get_opts(path, options).await;
        };
        let (meta, bytes) = self.read(file, path).await?;
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range =
            range.map_err(|error| Error::Generic { store: "VerifiedLog", source: error.into() })?;
        let bytes = bytes.slice(range.start as usize..range.end as usize);
        let payload = GetResultPayload::Stream(futures::stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.table.store.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.table.store.list(prefix)
    }

    /// deltalake takes this listing to be sorted, and a disk's is not.
    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let sorted = self.table.store.list_with_offset(prefix, offset).collect::<Vec<_>>().map(
            |mut files| {
                files.sort_by_cached_key(|file| {
                    file.as_ref().ok().map(|file| file.location.clone())
                });
                futures::stream::iter(files)
            },
        );
        sorted.flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.table.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.table.store.copy_opts(from, to, options).await
    }
}
