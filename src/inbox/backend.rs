//! What every kind of inbox has in common. Nothing after this stage knows which kind it was.

use ranlake_base::{Error, Result};
use ranlake_ledger::TopicCursor;
use ranlake_storage::Storage;

use super::delivery::{Delivery, OpenOutcome};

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
    /// Why some of the files that notices name could not be looked for. They stay awaited.
    pub outage: Option<Error>,
}

/// One entry of a listing, before the spec's patterns are applied.
pub enum InboxEntry {
    File(Delivery),
    /// A file that can never be opened as it is, and why. It matters only if the spec wants it.
    Unusable(String, &'static str),
    Unreadable(String),
}
