//! Ids that are never given out twice in a lake.

use std::ops::Range;
use std::sync::Mutex;

use ranlake_base::Result;
use ranlake_base::runtime::lock;
use ranlake_storage::Storage;

const BLOCK: i64 = 1 << 24;

/// Gives out rising ids from blocks that it claims in storage, so that writers need not agree on
/// anything before they write rows.
pub struct Ids {
    storage: Storage,
    free: Mutex<Range<i64>>,
}

impl Ids {
    /// The blocks below `next_block` are known to be taken.
    pub fn new(storage: &Storage, next_block: i64) -> Self {
        Self { storage: storage.clone(), free: Mutex::new(next_block * BLOCK..next_block * BLOCK) }
    }

    /// Takes `count` consecutive ids. `count` must not exceed the size of a block.
    pub fn take(&self, count: usize) -> Result<Range<i64>> {
        let mut free = lock(&self.free);
        while free.end - free.start < count as i64 {
            let claimed = self.storage.create(
                &format!("_steps/ids/{}", free.end / BLOCK),
                uuid::Uuid::new_v4().to_string().into(),
            )?;
            *free = if claimed { free.end.max(1) } else { free.end + BLOCK }..free.end + BLOCK;
        }
        free.start += count as i64;
        Ok(free.start - count as i64..free.start)
    }

    pub fn next_block(&self) -> i64 {
        lock(&self.free).end / BLOCK
    }

    pub fn skip_to(&self, next_block: i64) {
        let mut free = lock(&self.free);
        if free.is_empty() && free.end < next_block * BLOCK {
            *free = next_block * BLOCK..next_block * BLOCK;
        }
    }
}
