//! What the whole process shares: the tokio runtime for storage, and the request to stop.
//!
//! Jobs are plain synchronous code on rayon threads. They wait for tokio, which never waits for
//! them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;
use tokio::runtime::Runtime;

use crate::{Error, Result};

static STOP: AtomicBool = AtomicBool::new(false);

/// The stack size of every thread. It is large because query planners recurse over users'
/// expressions.
const STACK: usize = 16 << 20;

pub fn tokio() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .enable_all()
            .thread_stack_size(STACK)
            .build()
            .expect("the system gives threads at start-up")
    });
    &RUNTIME
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio().handle().block_on(future)
}

pub fn cores() -> usize {
    // Asking reads the process's control groups from files.
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));
    *CORES
}

pub fn pool(threads: usize) -> Result<rayon::ThreadPool> {
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads.max(1)).stack_size(STACK).build()?)
}

/// Maps `items` on at most `threads` threads. Items are started in order, and the results keep that
/// order.
pub fn map_in_parallel<T: Send, R: Send>(
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if threads.min(items.len()) <= 1 {
        return items.into_iter().map(work).collect();
    }
    map_in_pool(threads.min(items.len()), items, work)
}

/// As [`map_in_parallel`], for work that uses rayon itself. All `threads` are started even for few
/// items, and those without an item help the others.
pub fn map_in_pool<T: Send, R: Send>(
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let mut results: Vec<_> = pool(threads)?.install(|| {
        let numbered = items.into_iter().enumerate().par_bridge();
        numbered.map(|(place, item)| Ok((place, work(item)?))).collect::<Result<_>>()
    })?;
    results.sort_unstable_by_key(|result| result.0);
    Ok(results.into_iter().map(|result| result.1).collect())
}

pub fn request_stop() {
    STOP.store(true, Ordering::Relaxed);
}

/// Fails once a signal has asked the process to stop.
pub fn stop_if_asked() -> Result<()> {
    if STOP.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
}

/// Locks `mutex` even if it is poisoned, since the panic that poisoned it ends the job anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends once a signal has asked the process to stop.
pub async fn stopped() {
    while stop_if_asked().is_ok() {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parallel_results_keep_their_order_and_one_failure_fails_the_map() {
        let numbers = || Vec::from_iter(0..100);
        assert_eq!(map_in_parallel(4, numbers(), Ok).unwrap(), numbers());
        let fail_once = |number| if number == 57 { Err(Error::interrupted()) } else { Ok(number) };
        assert!(matches!(map_in_parallel(4, numbers(), fail_once), Err(Error::TryAgain(_))));
    }
}
