//! A folder on a disk, in S3 or in Azure, behind one synchronous interface: [`Storage`].
//!
//! Paths and bytes go in and come out. This crate must not know what the bytes mean.
//!
//! The lake's commit rests on two promises. A write is durable when it returns, and if several
//! writers [create](Storage::create) the same path, only one of them succeeds.
//!
//! | Module | Holds |
//! |---|---|
//! | `cloud` | Clients for S3 and Azure, set up from environment variables |
//! | `durable` | [`DurableDisk`]: the local disk, with writes that outlast a power cut |
//! | `odd_keys` | Listings that survive a key such as `a//b`, which object_store rejects |
//! | `patience` | Gives up on a server that stalls, and repeats a put that met another |
//! | `profile` | Reads `~/.aws` |
//! | `upload` | [`GatheredUpload`], which turns an upload in parts into one put |

mod cloud;
mod durable;
mod odd_keys;
mod patience;
mod profile;
mod upload;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
pub use durable::DurableDisk;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
pub use odd_keys::odd_key_behind;
use ranlake_base::runtime::block_on;
use ranlake_base::{Error, Result};
pub use upload::GatheredUpload;
use url::Url;

/// How many requests to storage are worth running at once.
pub const REQUESTS: usize = 16;

/// A folder. The paths that its methods take are relative to it.
#[derive(Clone, Debug)]
pub struct Storage {
    /// The folder's URL, which ends with a slash.
    pub url: Url,
    /// A store of the whole disk or bucket.
    pub root: Arc<dyn ObjectStore>,
    /// A store of only what lies below `url`.
    pub store: Arc<dyn ObjectStore>,
    disk: Option<DurableDisk>,
}

impl Storage {
    /// `location` is a path, or a `file`, `s3` or `az` URL. Opening makes no request, so the folder
    /// need not exist.
    pub fn open(location: &str) -> Result<Self> {
        let usage =
            |error: &dyn std::fmt::Display| Error::Usage(format!("cannot use {location}: {error}"));
        let url = match location.split_once("://") {
            Some(_) => Url::parse(&format!("{}/", location.trim_end_matches('/')))
                .map_err(|error| usage(&error))?,
            None => {
                let path = std::path::absolute(location).map_err(|error| usage(&error))?;
                // Parsing resolves any `..`, which a store refuses.
                Url::parse(
                    Url::from_directory_path(path)
                        .map_err(|()| usage(&"it is not a path"))?
                        .as_str(),
                )?
            }
        };
        let variables = cloud::Variables::from_env();
        let root: Arc<dyn ObjectStore> = match url.scheme() {
            "file" => return Self::on_disk(url, DurableDisk::default()),
            "s3" | "s3a" => {
                let builder = cloud::s3(&url, &variables).map_err(|error| usage(&error))?;
                Arc::new(builder.build().map_err(|error| usage(&error))?)
            }
            "az" | "abfs" | "abfss" => {
                let builder = cloud::azure(&url, &variables).map_err(|error| usage(&error))?;
                Arc::new(builder.build().map_err(|error| usage(&error))?)
            }
            _ => return Err(usage(&"give a path, or a file://, s3:// or az:// URL")),
        };
        Self::new(url, root, None)
    }

    pub fn on_disk(url: Url, disk: DurableDisk) -> Result<Self> {
        url.to_file_path()
            .map_err(|()| Error::Usage(format!("{url} names a host; write file:///path")))?;
        Self::new(url, Arc::new(disk.clone()), Some(disk))
    }

    pub fn new(url: Url, root: Arc<dyn ObjectStore>, disk: Option<DurableDisk>) -> Result<Self> {
        let store = Arc::new(PrefixStore::new(root.clone(), Path::from_url_path(url.path())?));
        Ok(Self { url, root, store, disk })
    }

    /// A folder below this one. `name` must have no character that a URL would escape.
    pub fn child(&self, name: &str) -> Result<Self> {
        Self::new(self.url.join(&format!("{name}/"))?, self.root.clone(), self.disk.clone())
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        self.disk.as_ref().and_then(|_| self.url.to_file_path().ok())
    }

    /// `None` if the file does not exist.
    pub fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let path = Path::parse(path)?;
        absent_as_none(block_on(async { self.store.get(&path).await?.bytes().await }))
    }

    pub fn exists(&self, path: &str) -> Result<bool> {
        Ok(absent_as_none(block_on(self.store.head(&Path::parse(path)?)))?.is_some())
    }

    pub fn list(&self) -> Result<Vec<ObjectMeta>> {
        Ok(block_on(self.store.list(None).try_collect())?)
    }

    /// The files directly in this folder whose names are numbers, by their numbers.
    pub fn list_numbered(&self) -> Result<BTreeMap<u64, ObjectMeta>> {
        let numbered = |file: ObjectMeta| Some((file.location.as_ref().parse().ok()?, file));
        Ok(self.list()?.into_iter().filter_map(numbered).collect())
    }

    pub fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        block_on(self.store.put(&Path::parse(path)?, bytes.into()))?;
        Ok(())
    }

    /// Writes `bytes` only if `path` does not exist, and returns whether `path` now holds them.
    ///
    /// A put can take effect and still report an error, so after an error the stored bytes are
    /// compared with `bytes`. Two writers must therefore never pass the same bytes.
    pub fn create(&self, path: &str, bytes: Bytes) -> Result<bool> {
        match block_on(self.store.put_opts(
            &Path::parse(path)?,
            bytes.clone().into(),
            PutMode::Create.into(),
        )) {
            Ok(_) => Ok(true),
            Err(error) => {
                let there = self.get(path).ok().flatten().ok_or(error)?;
                self.sync_folder_of(path)?;
                Ok(there == bytes)
            }
        }
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        absent_as_none(block_on(self.store.delete(&Path::parse(path)?))).map(drop)
    }

    /// Makes sure that `path` outlasts a power cut, even if its writer died before it synced the
    /// folder. Does nothing in a bucket.
    pub fn sync_folder_of(&self, path: &str) -> Result<()> {
        let Some((disk, root)) = self.disk.as_ref().zip(self.local_path()) else { return Ok(()) };
        let path = root.join(path);
        disk.sync_folder(path.parent().unwrap_or(&root)).map_err(Error::at(&path))
    }
}

impl std::fmt::Display for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let location =
            self.local_path().map_or(self.url.to_string(), |path| path.display().to_string());
        f.write_str(location.trim_end_matches('/'))
    }
}

/// Turns a missing object into `None`. A missing bucket or container stays an error.
pub fn absent_as_none<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    let is_of_bucket = |cause: String| {
        ["<Code>NoSuchBucket<", "<Code>ContainerNotFound<"].iter().any(|code| cause.contains(code))
    };
    match result {
        Err(object_store::Error::NotFound { source, .. }) if !is_of_bucket(source.to_string()) => {
            Ok(None)
        }
        other => Ok(Some(other?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_disk() -> (tempfile::TempDir, Storage) {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage::open(folder.path().to_str().unwrap()).unwrap();
        (folder, storage)
    }

    #[test]
    fn only_the_first_writer_creates_a_file_and_it_may_repeat_its_request() {
        let (folder, storage) = on_disk();
        assert!(storage.create("steps/1", "first".into()).unwrap());
        assert!(!storage.create("steps/1", "second".into()).unwrap());
        assert!(storage.create("steps/1", "first".into()).unwrap());
        assert_eq!(storage.child("steps").unwrap().get("1").unwrap().unwrap(), "first");
        let names = std::fs::read_dir(folder.path().join("steps")).unwrap();
        assert_eq!(names.count(), 1, "no staged file stays");
    }

    #[test]
    fn a_put_overwrites_and_an_absent_file_is_no_error() {
        let (_folder, storage) = on_disk();
        storage.put("head", "old".into()).unwrap();
        storage.put("head", "newer".into()).unwrap();
        assert_eq!(storage.get("head").unwrap().unwrap(), "newer");
        storage.delete("head").unwrap();
        storage.delete("head").unwrap();
        assert_eq!(storage.get("head").unwrap(), None);
        assert!(!storage.exists("head").unwrap());
    }

    #[test]
    fn a_location_of_an_unknown_kind_is_a_usage_error() {
        assert!(matches!(Storage::open("ftp://host/lake"), Err(Error::Usage(_))));
    }
}
