//! An inbox on a disk. object_store's own listing would stop at one odd name or unreadable folder.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use ranlake_base::{Error, Result};
use ranlake_storage::Storage;
use ranlake_unpack::MappedFile;

use super::backend::{InboxBackend, InboxEntry, ListRequest, Portion};
use super::delivery::{Delivery, DeliveryBytes, Handle, InboxFile, OpenOutcome, modified};

pub struct LocalFolder(pub PathBuf);

impl LocalFolder {
    fn delivery(&self, path: PathBuf, metadata: &Metadata) -> Delivery {
        let name = path.strip_prefix(&self.0).unwrap_or(&path).to_string_lossy().into();
        Delivery::new(name, metadata.len(), modified(metadata), Handle::Path(path.into()))
    }

    fn check_it_is_there(&self) -> Result<()> {
        std::fs::read_dir(&self.0).map(drop).map_err(|error| {
            let message = format!("cannot read the inbox {}: {error}", self.0.display());
            match error.kind() {
                ErrorKind::PermissionDenied => Error::Failed(message),
                // A missing folder may be a mount that comes back.
                _ => Error::TryAgain(message),
            }
        })
    }
}

impl InboxBackend for LocalFolder {
    fn list(
        &self,
        request: &ListRequest,
        visit: &mut dyn FnMut(InboxEntry),
    ) -> Result<Option<Portion>> {
        self.check_it_is_there()?;
        let lake = request.lake.and_then(Storage::local_path);
        let entries = walkdir::WalkDir::new(&self.0).follow_links(true).into_iter();
        for entry in entries.filter_entry(|entry| Some(entry.path()) != lake.as_deref()) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok((metadata, path)) if metadata.is_file() => {
                    visit(InboxEntry::File(self.delivery(path, &metadata)))
                }
                Err(error) if hides_files(&error) => {
                    visit(InboxEntry::Unreadable(error.to_string()))
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn find(&self, path: &str) -> Result<Option<Delivery>> {
        let path = self.0.join(path);
        match path.metadata().ok().filter(Metadata::is_file) {
            Some(metadata) => Ok(Some(self.delivery(path, &metadata))),
            None => self.check_it_is_there().map(|()| None),
        }
    }

    fn open(&self, delivery: &Delivery) -> Result<OpenOutcome> {
        let Handle::Path(path) = &delivery.handle else { return Err(delivery.wrong_backend()) };
        let open = || -> io::Result<_> {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            if (metadata.len(), modified(&metadata)) != (delivery.size, delivery.modified) {
                return Ok(OpenOutcome::Changed);
            }
            Ok(OpenOutcome::Open(DeliveryBytes::Mapped(
                MappedFile::new(&file)?,
                Some(InboxFile(file, metadata)),
            )))
        };
        match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(OpenOutcome::Changed),
            opened => opened.map_err(Error::at(path)),
        }
    }
}

/// Whether files may be missing from the listing because of `error`. A loop of links hides none,
/// and neither does a file that has just been purged.
fn hides_files(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|error| error.kind() != ErrorKind::NotFound)
}
