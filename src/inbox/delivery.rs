//! A delivery as it is listed, and its bytes once it is opened.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use bytes::Bytes;
use ranlake_base::verdict::Reason;
use ranlake_base::{Error, Result};
use ranlake_ledger::{AwaitedFile, TopicCursor};
use ranlake_spec::SECOND;
use ranlake_unpack::MappedFile;
use serde::{Deserialize, Serialize};

/// An archive or loose file as an inbox lists it. The same name with another size or time is
/// another delivery.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Delivery {
    /// The path below the inbox, after the inbox's name if that has one.
    pub name: String,
    pub size: u64,
    pub modified: i64,
    /// The index of the inbox that listed it.
    pub(super) inbox: usize,
    pub(super) handle: Handle,
}

/// How a delivery is opened.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Handle {
    /// A file on a disk, whose path need not be UTF-8.
    Path(OsString),
    /// A file on a server, with its ETag if the server gives one.
    Remote {
        path: String,
        tag: Option<String>,
    },
    Record {
        partition: i32,
        offset: i64,
    },
    /// A file that a notice named. `place` is the index of the `--fetch-from` URL that it lies
    /// below.
    Announced {
        place: usize,
        url: String,
        file: Box<Handle>,
    },
    /// Stands for something that could not be read, such as expired records, so that it gets a row
    /// in `quarantine`.
    Fault(Reason, String),
}

impl Delivery {
    /// Makes the next listing from `cursor` show this delivery again. This is for one that the
    /// cursor has passed, but that was neither loaded nor quarantined.
    pub fn rewind(&self, cursor: &mut TopicCursor, now: i64) {
        match &self.handle {
            Handle::Announced { url, .. } => {
                cursor.waiting.insert(url.clone(), AwaitedFile { since: now, size: None });
            }
            Handle::Record { partition, offset } => {
                cursor.offsets.entry(*partition).and_modify(|next| *next = (*next).min(*offset));
            }
            _ => {}
        }
    }

    pub(super) fn new(name: String, size: u64, modified: i64, handle: Handle) -> Self {
        Self { name, size, modified, inbox: 0, handle }
    }

    /// Whether a topic brought the delivery. If so, later listings do not show it again.
    pub fn is_from_a_topic(&self) -> bool {
        !matches!(self.handle, Handle::Path(_) | Handle::Remote { .. })
    }

    /// Whether the file may still be being written.
    pub fn may_grow(&self) -> bool {
        !matches!(self.handle, Handle::Record { .. } | Handle::Fault(..))
    }

    pub(super) fn wrong_backend(&self) -> Error {
        Error::Failed(format!("{} is of another kind of inbox", self.name))
    }
}

pub enum OpenOutcome {
    Open(DeliveryBytes),
    /// The file has changed or gone since it was listed.
    Changed,
    Faulty(Reason, String),
}

/// The bytes of an opened delivery.
pub enum DeliveryBytes {
    /// A mapped file. It comes with an [`InboxFile`] if it is the inbox's own, which someone else
    /// may write to, and without one if it is a download.
    Mapped(MappedFile, Option<InboxFile>),
    InMemory(Bytes),
}

impl DeliveryBytes {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(map, _) => map.bytes(),
            Self::InMemory(bytes) => bytes,
        }
    }

    /// Gives back the memory of the mapped pages that have been read.
    pub fn release(&self) {
        if let Self::Mapped(map, _) = self {
            map.release();
        }
    }

    /// Whether what was read can be trusted: nobody wrote to the file in the meantime.
    pub fn is_unchanged(&self) -> Result<bool> {
        match self {
            Self::Mapped(_, Some(original)) if original.has_changed()? => Ok(false),
            Self::Mapped(map, _) if map.is_torn() => {
                Err(Error::Failed("the disk could not read all of it".into()))
            }
            _ => Ok(true),
        }
    }
}

/// A file in the inbox, and how it looked when it was opened.
pub struct InboxFile(pub(super) File, pub(super) Metadata);

impl InboxFile {
    pub fn has_changed(&self) -> io::Result<bool> {
        let look = |metadata: &Metadata| {
            (metadata.len(), modified(metadata), metadata.ctime(), metadata.ctime_nsec())
        };
        Ok(look(&self.0.metadata()?) != look(&self.1))
    }
}

pub(super) fn modified(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(SECOND).saturating_add(metadata.mtime_nsec() / 1000)
}
