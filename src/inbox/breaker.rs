//! Leaves a server alone for a while after it has failed, so that its time-outs are not waited for
//! once for each file, and do not slow the other inboxes.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use ranlake_base::runtime::{lock, stop_if_asked};
use ranlake_base::{Error, Result};

/// Until when the server is left alone, and why.
#[derive(Default)]
pub struct Breaker(Mutex<Option<(Instant, Error)>>);

impl Breaker {
    pub fn check(&self) -> Result<()> {
        let failure = lock(&self.0).clone().filter(|(until, _)| Instant::now() < *until);
        failure.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// The pause is four times as long as the failed request took.
    pub fn trip(&self, asked: Instant, error: &Error) {
        let pause = (4 * asked.elapsed()).clamp(Duration::from_secs(1), Duration::from_secs(60));
        *lock(&self.0) = Some((Instant::now() + pause, error.clone()));
    }

    /// Only an outage trips it. Any other error may be that of a single file.
    pub fn guard<T>(&self, ask: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let (asked, answer) = (Instant::now(), ask());
        stop_if_asked()?;
        if let Err(outage @ Error::TryAgain(_)) = &answer {
            self.trip(asked, outage);
        }
        answer
    }
}
