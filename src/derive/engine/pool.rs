//! How the operators of one query share its memory.
//!
//! DataFusion's `FairSpillPool` gives an equal share to every operator that can spill. A KPI's plan
//! has dozens of those, most of which hold next to nothing, so its one large roll-up would spill
//! beside an empty pool. That pool also never checks the total: an operator that registers late
//! gets its share on top of what the others already hold.

use std::fmt;
use std::sync::Mutex;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation, human_readable_size,
};
use foldhash::HashMap;
use ranlake_base::runtime::lock;

/// A memory pool that grants no request beyond its limit.
///
/// The first half of the pool is first come, first served. Beyond that half, an operator that can
/// spill may grow only to a size that all the other such operators could still reach. For example,
/// in a pool of 100 bytes with three operators, the first may take 50, which leaves 25 for each of
/// the others. An operator that cannot spill may take whatever is free.
#[derive(Debug)]
pub struct QueryPool {
    limit: usize,
    usage: Mutex<Usage>,
}

#[derive(Debug, Default)]
struct Usage {
    /// The bytes that all operators hold together.
    total: usize,
    /// The bytes that each operator that can spill holds, by its consumer's id.
    spillable: HashMap<usize, usize>,
}

impl Usage {
    fn update(&mut self, reservation: &MemoryReservation, change: impl Fn(usize) -> usize) {
        self.total = change(self.total);
        if let Some(held) = self.spillable.get_mut(&reservation.consumer().id()) {
            *held = change(*held);
        }
    }

    /// What the other operators that can spill would need to reach `size` each.
    fn needed_by_others(&self, consumer: &MemoryConsumer, size: usize) -> usize {
        let others = self.spillable.iter().filter(|(id, _)| **id != consumer.id());
        others.map(|(_, held)| size.saturating_sub(*held)).fold(0, usize::saturating_add)
    }
}

impl QueryPool {
    pub fn new(limit: usize) -> Self {
        Self { limit, usage: Mutex::default() }
    }
}

impl MemoryPool for QueryPool {
    fn name(&self) -> &str {
        "query"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        if consumer.can_spill() {
            lock(&self.usage).spillable.insert(consumer.id(), 0);
        }
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        lock(&self.usage).spillable.remove(&consumer.id());
    }

    /// DataFusion calls this for memory that it already holds, so it cannot be refused.
    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        lock(&self.usage).update(reservation, |held| held.saturating_add(bytes));
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        lock(&self.usage).update(reservation, |held| held.saturating_sub(bytes));
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let (mut usage, consumer) = (lock(&self.usage), reservation.consumer());
        let mut needed = usage.total.saturating_add(bytes);
        // An operator that holds nothing has nothing to spill, and would fail.
        if consumer.can_spill() && reservation.size() > 0 && needed > self.limit / 2 {
            let size = reservation.size().saturating_add(bytes);
            needed = needed.saturating_add(usage.needed_by_others(consumer, size));
        }
        if needed > self.limit {
            let [more, used] = [bytes, usage.total].map(human_readable_size);
            return Err(DataFusionError::ResourcesExhausted(format!(
                "{} needs {more} more, with {used} of {self} in use",
                consumer.name()
            )));
        }
        usage.update(reservation, |held| held.saturating_add(bytes));
        Ok(())
    }

    fn reserved(&self) -> usize {
        lock(&self.usage).total
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for QueryPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the query's {}", human_readable_size(self.limit))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// The pool of a real session, with 100 bytes.
    fn pool() -> Arc<dyn MemoryPool> {
        crate::engine::session(100, 1).unwrap().runtime_env().memory_pool.clone()
    }

    fn spillable(pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
        MemoryConsumer::new("sort").with_can_spill(true).register(pool)
    }

    #[test]
    fn one_operator_among_many_idle_ones_gets_half() {
        let pool = pool();
        let operators: [_; 20] = std::array::from_fn(|_| spillable(&pool));
        assert!(operators[0].try_grow(50).is_ok());
        assert!(operators[0].try_grow(1).is_err());
    }

    #[test]
    fn the_others_share_what_a_large_operator_leaves() {
        let pool = pool();
        let [large, second, third] = std::array::from_fn(|_| spillable(&pool));
        large.try_grow(50).unwrap();
        second.try_grow(1).unwrap();
        assert!(second.try_grow(25).is_err());
        assert!(second.try_grow(24).is_ok() && third.try_grow(25).is_ok());
        assert_eq!(pool.reserved(), 100);
    }

    #[test]
    fn an_operator_that_comes_late_cannot_overdraw_the_pool() {
        let pool = pool();
        let first = spillable(&pool);
        first.try_grow(90).unwrap();
        let (late, join) = (spillable(&pool), MemoryConsumer::new("join").register(&pool));
        assert!(late.try_grow(11).is_err() && join.try_grow(11).is_err());
        drop(first);
        assert!(late.try_grow(100).is_ok());
    }
}
