//! What every kind of inbox has in common. Nothing after this stage knows which kind it was.

use std::ffi::OsString;

use bytes::Bytes;
use ranlake_base::verdict::Reason;
use ranlake_base::{Error, Result};
use ranlake_storage::Storage;
use ranlake_unpack::MappedFile;
use serde::{Deserialize, Serialize};

use super::cursor::TopicCursor;
use super::folder::InboxFile;

/// A folder, an object store, an SFTP server or a topic. It is only ever read.
pub trait InboxBackend: Send + Sync {
    /// Visits the files in no order. A topic visits only a portion, and returns where that ends.
    fn list(
        &self,
        request: &ListRequest,
        visit: &mut dyn FnMut(InboxEntry),
    ) -> Result<Option<Portion>>;

    /// The file at the relative `path`, if there is one.
    fn find(&self, path: &str) -> Result<Option<Delivery>>;

    fn open(&self, delivery: &Delivery) -> Result<OpenOutcome>;
}

pub struct ListRequest<'a> {
    /// The lake, which is left out of the listing if it lies inside the inbox.
    pub lake: Option<&'a Storage>,
    /// How far a topic has been read.
    pub cursor: &'a TopicCursor,
    /// A topic's portion ends once it holds this many bytes, or this many files.
    pub most_bytes: usize,
    pub most_files: usize,
    pub now: i64,
}

pub struct Portion {
    /// Where the portion ends.
    pub cursor: TopicCursor,
    /// How many records of the topic come after the portion.
    pub lag: u64,
}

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

/// One entry of a listing, before the spec's patterns are applied.
pub enum InboxEntry {
    File(Delivery),
    /// A file that cannot be opened because of its name, and why.
    OddName(String, &'static str),
    Unreadable(String),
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
