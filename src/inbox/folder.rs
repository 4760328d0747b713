//! An inbox on a disk. object_store's own listing would stop at one odd name or unreadable folder.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Delivery, Found, Opened};
use crate::error::{Error, Result};
use crate::spec::SECOND;
use crate::unpack::Map;

/// A file in the inbox, and how it looked when it was opened.
pub struct Original(File, Metadata);

impl Original {
    pub fn has_changed(&self) -> io::Result<bool> {
        let look = |metadata: &Metadata| {
            (metadata.len(), modified(metadata), metadata.ctime(), metadata.ctime_nsec())
        };
        Ok(look(&self.0.metadata()?) != look(&self.1))
    }
}

pub fn list(root: &Path, lake: Option<&Path>, visit: &mut dyn FnMut(Found)) -> Result<()> {
    std::fs::read_dir(root).map_err(|error| {
        let message = format!("cannot read the inbox {}: {error}", root.display());
        match error.kind() {
            ErrorKind::PermissionDenied => Error::Failed(message),
            // A missing folder may be a mount that comes back.
            _ => Error::TryAgain(message),
        }
    })?;
    let entries = walkdir::WalkDir::new(root).follow_links(true).into_iter();
    for entry in entries.filter_entry(|entry| Some(entry.path()) != lake) {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((metadata, path)) if metadata.is_file() => visit(Found::File(Delivery {
                name: path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into(),
                size: metadata.len(),
                modified: modified(&metadata),
                handle: path.into(),
            })),
            Err(error) if hides_files(&error) => visit(Found::Unreadable(error.to_string())),
            _ => {}
        }
    }
    Ok(())
}

/// A loop of links hides nothing, and neither does a file that has just been purged.
fn hides_files(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|error| error.kind() != ErrorKind::NotFound)
}

pub fn open(delivery: &Delivery) -> Result<Option<Opened>> {
    let open = || -> io::Result<_> {
        let file = File::open(&delivery.handle)?;
        let metadata = file.metadata()?;
        if (metadata.len(), modified(&metadata)) != (delivery.size, delivery.modified) {
            return Ok(None);
        }
        Ok(Some(Opened { map: Map::new(&file)?, original: Some(Original(file, metadata)) }))
    };
    match open() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map_err(Error::at(&delivery.handle)),
    }
}

fn modified(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(SECOND).saturating_add(metadata.mtime_nsec() / 1000)
}
