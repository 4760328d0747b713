//! The local disk as an object store, with puts that outlast a power cut.
//!
//! `LocalFileSystem` never syncs, and syncing after its put is too late: an empty log entry could
//! be left under its final name. So a put here writes a staged file, syncs it, links or renames it
//! to its final name, and syncs the folder.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path as FilePath, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use ranlake_base::runtime::lock;

use crate::GatheredUpload;

/// Syncs an open file or folder. Tests supply their own function, to learn what a power cut would
/// drop.
pub type Syncer = Arc<dyn Fn(&FilePath, &File) -> io::Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct DurableDisk {
    local: LocalFileSystem,
    sync: Syncer,
    /// Folders whose entries in their parent folders are known to be synced.
    synced_folders: Arc<Mutex<HashSet<PathBuf>>>,
}

impl Default for DurableDisk {
    fn default() -> Self {
        Self::new(Arc::new(|_, file| file.sync_all()))
    }
}

impl DurableDisk {
    pub fn new(sync: Syncer) -> Self {
        Self { local: LocalFileSystem::new(), sync, synced_folders: Arc::default() }
    }

    fn write(&self, path: &FilePath, payload: &PutPayload, mode: &PutMode) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        // Listings skip a name that ends in `#` and digits.
        let staged = PathBuf::from(format!("{}#{}", path.display(), fastrand::u64(..)));
        let written = File::create_new(&staged).and_then(|mut file| {
            payload.iter().try_for_each(|bytes| file.write_all(bytes))?;
            (self.sync)(&staged, &file)?;
            if *mode == PutMode::Create {
                fs::hard_link(&staged, path)
            } else {
                fs::rename(&staged, path)
            }
        });
        // After a rename the staged file is gone already. `maintain` removes any that is left
        // behind.
        fs::remove_file(&staged).ok();
        written.and_then(|()| self.sync_folder(folder))
    }

    /// Syncs `folder`. The first time, it also syncs the folders above, since the process that made
    /// them may have died before it synced them.
    pub fn sync_folder(&self, folder: &FilePath) -> io::Result<()> {
        (self.sync)(folder, &File::open(folder)?)?;
        let Some(parent) = folder.parent().filter(|_| !lock(&self.synced_folders).contains(folder))
        else {
            return Ok(());
        };
        match self.sync_folder(parent) {
            // Far above the lake lie folders that are not ours, and that need no sync.
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(libc::EACCES | libc::EINVAL | libc::EROFS)
                ) => {}
            other => other?,
        }
        lock(&self.synced_folders).insert(folder.into());
        Ok(())
    }
}

#[async_trait]
impl ObjectStore for DurableDisk {
    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let (path, disk) = (self.local.path_to_filesystem(location)?, self.clone());
        let write = move || match disk.write(&path, &payload, &options.mode) {
            Ok(()) => Ok(PutResult { e_tag: None, version: None }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => {
                Err(Error::AlreadyExists { path: path.display().to_string(), source: error.into() })
            }
            Err(error) => Err(Error::Generic {
                store: "LocalFileSystem",
                source: format!("cannot write {}: {error}", path.display()).into(),
            }),
        };
        tokio::task::spawn_blocking(write).await?
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(GatheredUpload::start(Arc::new(self.clone()), location))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.local.get_opts(location, options).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.local.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.local.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.local.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.local.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.local.copy_opts(from, to, options).await
    }
}

impl fmt::Debug for DurableDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Durable")
    }
}

impl fmt::Display for DurableDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
