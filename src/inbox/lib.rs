//! Lists and opens what has come to a folder, a bucket, an SFTP server or a Kafka topic.
//!
//! **In:** the [`Locations`] of the command line. **Out:** a [`Delivery`] for each file that the
//! spec wants, from [`Inbox::list`], and later its bytes, from [`Inboxes::open`]. An inbox may hold
//! years of files, so a listing is a stream.
//!
//! This crate must not know what a delivery holds, or whether it was loaded before. It never writes
//! to an inbox, and the caller stores the [`TopicCursor`].
//!
//! | Module | Does |
//! |---|---|
//! | `location` | Parses URLs, and picks a backend for each |
//! | `delivery` | Has a listed delivery, and its bytes |
//! | `backend` | Has the trait that every kind of inbox implements |
//! | `breaker` | Leaves a server alone after it has failed |
//! | `folder`, `bucket` | Read a local folder, and S3 or Azure |
//! | `sftp`, `ssh`, `known_hosts` | Read an SFTP server, over one shared connection |
//! | `topic` | Reads a topic a portion at a time |
//! | `notice`, `fetch_from` | Parse file-ready notices, and find the files that they name |
//! | `download`, `prefetch` | Hold a remote file's bytes, and fetch small files early |

mod backend;
mod breaker;
mod bucket;
mod delivery;
mod download;
mod fetch_from;
mod folder;
mod known_hosts;
mod location;
mod notice;
mod prefetch;
mod sftp;
mod ssh;
#[cfg(test)]
mod tests;
mod topic;

use std::sync::{Arc, Mutex};

use backend::{InboxBackend, InboxEntry};
pub use backend::{ListRequest, Portion};
use breaker::Breaker;
use delivery::Handle;
pub use delivery::{Delivery, DeliveryBytes, OpenOutcome};
pub use location::Locations;
use prefetch::Prefetcher;
use ranlake_base::runtime::{block_on, lock};
use ranlake_base::verdict::Reason;
use ranlake_base::{Result, runtime};
use ranlake_ledger::TopicCursor;
use ranlake_spec::{Ignored, Source};

pub struct Inboxes {
    pub locations: Locations,
    all: Vec<Arc<Inbox>>,
    prefetcher: Mutex<Prefetcher>,
}

pub struct Inbox {
    /// The prefix of its deliveries' names, as `north` in `north/09.tar.gz`. It may be empty.
    pub name: String,
    pub url: url::Url,
    number: usize,
    backend: Arc<dyn InboxBackend>,
    breaker: Breaker,
}

/// The entries of a listing that did not become deliveries.
#[derive(Default)]
pub struct PassedOver {
    pub ignored: Ignored,
    /// What could not be listed or can never be opened, and why.
    pub unreadable: Vec<String>,
}

impl Inboxes {
    /// Connects to nothing yet.
    pub fn new(locations: Locations) -> Result<Self> {
        let backends = locations.backends()?.into_iter().enumerate();
        let inbox = |(number, (name, url, backend))| {
            Arc::new(Inbox { name, url, number, backend, breaker: Breaker::default() })
        };
        Ok(Self { all: backends.map(inbox).collect(), locations, prefetcher: Mutex::default() })
    }

    /// A single inbox without a name.
    pub fn at(location: &str) -> Result<Self> {
        Self::new(Locations::parse(&[location.into()], &[])?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Inbox> {
        self.all.iter().map(Arc::as_ref)
    }

    pub fn for_delivery(&self, delivery: &Delivery) -> &Inbox {
        &self.all[delivery.inbox]
    }

    /// Announces that these deliveries will be opened next, in about this order, so that small
    /// remote ones can be fetched early.
    pub fn prefetch<'a>(&self, deliveries: impl Iterator<Item = &'a Delivery>) {
        *lock(&self.prefetcher) = Prefetcher::new(deliveries);
    }

    pub fn open(&self, delivery: &Delivery) -> Result<OpenOutcome> {
        let start = |next: Delivery| {
            let inbox = self.all[next.inbox].clone();
            runtime::tokio().spawn_blocking(move || inbox.open(&next))
        };
        let started = lock(&self.prefetcher).take(delivery, start);
        started.map_or_else(|| self.for_delivery(delivery).open(delivery), |fetch| block_on(fetch)?)
    }
}

impl Inbox {
    /// Visits the files that `source` wants, in no order. A topic visits only one portion, and
    /// returns where that ends.
    pub fn list(
        &self,
        source: &Source,
        request: &ListRequest,
        passed_over: &mut PassedOver,
        visit: &mut dyn FnMut(Delivery),
    ) -> Result<Option<Portion>> {
        let mut sort = |entry| match entry {
            InboxEntry::File(fault @ Delivery { handle: Handle::Fault(..), .. }) => {
                visit(self.claim(fault))
            }
            // A record comes only once, and its key is often a station and no file's name.
            InboxEntry::File(mut record @ Delivery { handle: Handle::Record { .. }, .. }) => {
                if source.packaging(&record.name).is_none() && !source.member_patterns().is_empty()
                {
                    record.handle = Handle::Fault(
                        Reason::NoMatch,
                        "its key matches no pattern of source.members".into(),
                    );
                }
                visit(self.claim(record))
            }
            InboxEntry::File(Delivery { name, .. }) | InboxEntry::Unusable(name, _)
                if source.packaging(&name).is_none() =>
            {
                passed_over.ignored.add(&name);
            }
            InboxEntry::File(delivery) => visit(self.claim(delivery)),
            InboxEntry::Unusable(name, cause) => {
                passed_over.unreadable.push(format!("{name}: {cause}"))
            }
            InboxEntry::Unreadable(cause) => passed_over.unreadable.push(cause),
        };
        self.breaker.guard(|| self.backend.list(request, &mut sort))
    }

    /// As [`Self::list`], but reads a topic from its start, portion by portion. It stops after a
    /// portion in which `visit` returned `false`.
    pub fn list_all(
        &self,
        source: &Source,
        request: &ListRequest,
        visit: &mut dyn FnMut(Delivery) -> bool,
    ) -> Result<()> {
        let (mut cursor, mut goes_on) = (TopicCursor::default(), true);
        while goes_on {
            let request = ListRequest { cursor: &cursor, ..*request };
            let portion =
                self.list(source, &request, &mut PassedOver::default(), &mut |delivery| {
                    goes_on &= visit(delivery)
                })?;
            let Some(portion) = portion.filter(|portion| portion.lag > 0) else { break };
            // The files that old notices still wait for have been purged, so stop looking for them.
            cursor = TopicCursor { waiting: Default::default(), ..portion.cursor };
        }
        Ok(())
    }

    fn claim(&self, delivery: Delivery) -> Delivery {
        let name = if self.name.is_empty() {
            delivery.name
        } else {
            format!("{}/{}", self.name, delivery.name)
        };
        Delivery { name, inbox: self.number, ..delivery }
    }

    /// The delivery's name without the inbox's prefix. A spec's patterns match this path.
    pub fn path_of<'a>(&self, delivery: &'a Delivery) -> &'a str {
        &delivery.name[self.name.len() + usize::from(!self.name.is_empty())..]
    }

    fn open(&self, delivery: &Delivery) -> Result<OpenOutcome> {
        match delivery.handle {
            // Its server has a breaker of its own.
            Handle::Announced { .. } => self.backend.open(delivery),
            _ => self.breaker.guard(|| self.backend.open(delivery)),
        }
    }
}
