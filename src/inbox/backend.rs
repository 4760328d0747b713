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
    /// Visits its files in no order. A topic visits only a portion, and says where that ends.
    fn list(
        &self,
        request: &ListRequest,
        visit: &mut dyn FnMut(InboxEntry),
    ) -> Result<Option<Portion>>;

    /// The file at `path` below it, if one is there.
    fn find(&self, path: &str) -> Result<Option<Delivery>>;

    fn open(&self, delivery: &Delivery) -> Result<OpenOutcome>;
}

pub struct ListRequest<'a> {
    /// To be left out, should it lie inside.
    pub lake: Option<&'a Storage>,
    /// How far a topic has been read.
    pub cursor: &'a TopicCursor,
    /// What a topic's portion may hold.
    pub most_bytes: usize,
    pub most_files: usize,
    pub now: i64,
}

pub struct Portion {
    /// Where it ends.
    pub cursor: TopicCursor,
    /// The records beyond it.
    pub lag: u64,
}

/// An archive as an inbox lists it. Another size or time makes another delivery.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Delivery {
    /// Its path below the inbox, after the inbox's name if that has one.
    pub name: String,
    pub size: u64,
    pub modified: i64,
    /// The place of its inbox among all.
    pub(super) inbox: usize,
    pub(super) handle: Handle,
}

/// How a delivery is opened.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Handle {
    /// On a disk, where it need not be text.
    Path(OsString),
    /// On a server, with its tag if the server gives one.
    Remote {
        path: String,
        tag: Option<String>,
    },
    Record {
        partition: i32,
        offset: i64,
    },
    /// A file that a notice named, in one of the places that files are fetched from.
    Announced {
        place: usize,
        url: String,
        file: Box<Handle>,
    },
    /// It stands for what could not be had, so that this gets into `quarantine`.
    Fault(Reason, String),
}

impl Delivery {
    pub(super) fn new(name: String, size: u64, modified: i64, handle: Handle) -> Self {
        Self { name, size, modified, inbox: 0, handle }
    }

    /// Whether a topic brought it. It then comes only once, and is whole when it does.
    pub fn is_from_a_topic(&self) -> bool {
        !matches!(self.handle, Handle::Path(_) | Handle::Remote { .. })
    }

    /// Whether more of it may be on its way.
    pub fn may_grow(&self) -> bool {
        !matches!(self.handle, Handle::Record { .. } | Handle::Fault(..))
    }

    pub(super) fn wrong_backend(&self) -> Error {
        Error::Failed(format!("{} is of another kind of inbox", self.name))
    }
}

/// One result of a listing, before the spec has its say.
pub enum InboxEntry {
    File(Delivery),
    /// A file whose name no request can give, and why.
    OddName(String, &'static str),
    Unreadable(String),
}

pub enum OpenOutcome {
    Open(DeliveryBytes),
    /// It is no longer the one that was listed.
    Changed,
    Faulty(Reason, String),
}

/// An archive's bytes.
pub enum DeliveryBytes {
    /// Someone else may write to an original, but not to a download.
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

    /// Gives back the memory of what has been read, where that can be read again.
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
