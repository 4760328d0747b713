//! The inbox, which is only ever read.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object_store::GetOptions;
use serde::{Deserialize, Serialize};

use super::Storage;
use crate::error::{Error, Result};
use crate::runtime::{block_on, stop_if_asked};
use crate::spec::{SECOND, Source};
use crate::unpack::Map;

/// An archive as the inbox lists it. Another size or time makes another delivery.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Delivery {
    /// Its path below the inbox.
    pub name: String,
    pub size: u64,
    pub modified: i64,
    /// The path on a disk, which need not be text, or else the object's tag.
    handle: OsString,
}

#[derive(Default)]
pub struct Listing {
    /// The oldest first.
    pub deliveries: Vec<Delivery>,
    pub ignored: u64,
    /// What could not be listed, and why.
    pub unreadable: Vec<String>,
}

pub struct Inbox(pub Storage);

/// An archive's bytes.
pub struct Opened {
    pub map: Map,
    /// The file in the inbox, and how it looked when it was opened.
    original: Option<(File, Metadata)>,
}

impl Inbox {
    /// Leaves out `lake`, should it lie inside the inbox.
    pub fn list(&self, source: &Source, lake: &Storage) -> Result<Listing> {
        let mut listing = match self.0.local_path() {
            Some(root) => walk(&root, lake.local_path())?,
            None => {
                let delivery = |object: object_store::ObjectMeta| Delivery {
                    name: object.location.into(),
                    size: object.size,
                    modified: object.last_modified.timestamp_micros(),
                    handle: object.e_tag.unwrap_or_default().into(),
                };
                let in_lake =
                    |name: &str| format!("{}{name}", self.0.url).starts_with(lake.url.as_str());
                let deliveries = self
                    .0
                    .list()?
                    .into_iter()
                    .map(delivery)
                    .filter(|delivery| !in_lake(&delivery.name));
                Listing { deliveries: deliveries.collect(), ..Listing::default() }
            }
        };
        let listed = listing.deliveries.len();
        listing.deliveries.retain(|delivery| source.packaging(&delivery.name).is_some());
        listing.ignored = (listed - listing.deliveries.len()) as u64;
        listing.deliveries.sort_by(|a, b| (a.modified, &a.name).cmp(&(b.modified, &b.name)));
        Ok(listing)
    }

    /// `None` if the archive is no longer the one that was listed.
    pub fn open(&self, delivery: &Delivery) -> Result<Option<Opened>> {
        if self.0.local_path().is_none() {
            return self.download(delivery);
        }
        let open = || {
            let file = File::open(&delivery.handle)?;
            let metadata = file.metadata()?;
            let is_same =
                (metadata.len(), modified(&metadata)) == (delivery.size, delivery.modified);
            is_same
                .then(|| Ok(Opened { map: Map::new(&file)?, original: Some((file, metadata)) }))
                .transpose()
        };
        match open() {
            Err::<_, std::io::Error>(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Ok(None)
            }
            other => other.map_err(Error::at(&delivery.handle)),
        }
    }

    /// Spools an object to a nameless temporary file, so that its size costs no memory.
    fn download(&self, delivery: &Delivery) -> Result<Option<Opened>> {
        const PIECE: u64 = 16 << 20;
        let path = object_store::path::Path::parse(&delivery.name)?;
        let if_match = delivery.handle.to_str().filter(|tag| !tag.is_empty()).map(String::from);
        let mut spool = tempfile::tempfile().map_err(Error::at(std::env::temp_dir()))?;
        for start in (0..delivery.size).step_by(PIECE as usize) {
            stop_if_asked()?;
            let range = Some((start..delivery.size.min(start + PIECE)).into());
            let options = GetOptions { if_match: if_match.clone(), range, ..GetOptions::default() };
            match block_on(async { self.0.store.get_opts(&path, options).await?.bytes().await }) {
                Err(
                    object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. },
                ) => return Ok(None),
                piece => spool.write_all(&piece?).map_err(Error::at(std::env::temp_dir()))?,
            }
        }
        Ok(Some(Opened { map: Map::new(&spool)?, original: None }))
    }
}

impl Opened {
    /// Whether what was read can be trusted: nobody wrote to the file in the meantime.
    pub fn is_unchanged(&self) -> Result<bool> {
        let look = |metadata: &Metadata| {
            (metadata.len(), modified(metadata), metadata.ctime(), metadata.ctime_nsec())
        };
        match &self.original {
            Some((file, before)) if look(&file.metadata()?) != look(before) => Ok(false),
            _ if self.map.is_torn() => {
                Err(Error::Failed("the disk could not read all of it".into()))
            }
            _ => Ok(true),
        }
    }
}

/// The store's own listing would stop at one odd name or unreadable folder.
fn walk(root: &Path, lake: Option<PathBuf>) -> Result<Listing> {
    std::fs::read_dir(root).map_err(|error| {
        Error::TryAgain(format!("cannot read the inbox {}: {error}", root.display()))
    })?;
    let mut listing = Listing::default();
    let entries = walkdir::WalkDir::new(root).follow_links(true).into_iter();
    for entry in entries.filter_entry(|entry| Some(entry.path()) != lake.as_deref()) {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((metadata, path)) if metadata.is_file() => listing.deliveries.push(Delivery {
                name: path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into(),
                size: metadata.len(),
                modified: modified(&metadata),
                handle: path.into(),
            }),
            // A loop of links hides nothing, and neither does a file that has just been purged.
            Err(error)
                if error
                    .io_error()
                    .is_some_and(|error| error.kind() != std::io::ErrorKind::NotFound) =>
            {
                listing.unreadable.push(error.to_string());
            }
            _ => {}
        }
    }
    Ok(listing)
}

fn modified(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(SECOND).saturating_add(metadata.mtime_nsec() / 1000)
}
