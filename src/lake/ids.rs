//! Ids that are never given out twice in a lake.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};

use ranlake_base::Result;
use ranlake_base::runtime::lock;
use ranlake_storage::Storage;

/// The folder that has a file for each block of ids that was claimed lately, and for the last one.
pub(super) const CLAIMS: &str = "_steps/ids";
const BLOCK: i64 = 1 << 24;

/// Gives out rising ids from blocks that it claims in storage, so that writers need not agree on
/// anything before they write rows.
pub struct Ids {
    storage: Storage,
    free: Mutex<Range<i64>>,
    /// The greatest id that is known to be taken. It keeps a lost claim from being made again.
    greatest: AtomicI64,
}

impl Ids {
    pub fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone(), free: Mutex::default(), greatest: AtomicI64::default() }
    }

    pub fn stay_above(&self, taken: i64) {
        self.greatest.fetch_max(taken, Ordering::Relaxed);
    }

    pub(super) fn greatest(&self) -> i64 {
        self.greatest.load(Ordering::Relaxed)
    }

    /// Takes `count` consecutive ids. `count` must not exceed the size of a block.
    pub fn take(&self, count: usize) -> Result<Range<i64>> {
        let mut free = lock(&self.free);
        while free.end - free.start < count as i64 {
            let claims = self.storage.child(CLAIMS)?;
            let block = claims.list_numbered()?.last_key_value().map_or(0, |last| last.0 + 1);
            let block =
                block.max(if self.greatest() > 0 { self.greatest() / BLOCK + 1 } else { 0 } as u64);
            if claims.create(&block.to_string(), uuid::Uuid::new_v4().to_string().into())? {
                *free = (block as i64 * BLOCK).max(1)..(block as i64 + 1) * BLOCK;
            }
        }
        free.start += count as i64;
        self.stay_above(free.start - 1);
        Ok(free.start - count as i64..free.start)
    }
}
