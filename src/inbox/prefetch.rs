//! Fetches small files before they are needed, so that their round trips to a distant server
//! overlap.

use std::collections::{HashMap, VecDeque};

use ranlake_base::Result;
use tokio::task::JoinHandle;

use super::delivery::{Delivery, Handle, OpenOutcome};
use super::download::LARGEST_IN_MEMORY;

/// How many files are fetched at once. They are held in memory, so this bounds the memory too.
const AT_ONCE: usize = 32;

pub type Fetch = JoinHandle<Result<OpenOutcome>>;

#[derive(Default)]
pub struct Prefetcher {
    coming: VecDeque<Delivery>,
    started: HashMap<Delivery, Fetch>,
}

impl Prefetcher {
    /// `deliveries` will be opened in about this order. Only the small remote ones are fetched
    /// early.
    pub fn new<'a>(deliveries: impl Iterator<Item = &'a Delivery>) -> Self {
        let is_remote = |handle: &Handle| matches!(handle, Handle::Remote { .. });
        let repays = |delivery: &&Delivery| match &delivery.handle {
            _ if delivery.size > LARGEST_IN_MEMORY => false,
            Handle::Announced { file, .. } => is_remote(file),
            handle => is_remote(handle),
        };
        Self { coming: deliveries.filter(repays).cloned().collect(), started: HashMap::new() }
    }

    /// Starts to fetch the next deliveries, and returns the fetch of `wanted` if that has started.
    pub fn take(&mut self, wanted: &Delivery, start: impl Fn(Delivery) -> Fetch) -> Option<Fetch> {
        while self.started.len() < AT_ONCE
            && let Some(next) = self.coming.pop_front()
        {
            self.started.insert(next.clone(), start(next));
        }
        self.started.remove(wanted)
    }
}
