//! One poll of the inboxes by `watch`, and what it remembers for the next poll.

use std::collections::HashSet;
use std::time::Duration;

use ranlake_base::Result;
use ranlake_derive::Receiver;
use ranlake_inbox::{Delivery, Inboxes};
use ranlake_spec::SECOND;

use super::intake::TopicExtent;
use super::running::Job;

/// An archive that is cut short counts as a stalled upload until it is this old. Then it is
/// rejected.
const UPLOAD_TIMEOUT: i64 = 600 * SECOND;
/// How often an idle `watch` checks whether roll-ups and alerts are behind.
const IDLE_CATCH_UP_INTERVAL: i64 = 15 * SECOND;
/// The longest that a new archive waits for the analysis of older hours.
const OLDER_WORK: Duration = Duration::from_secs(10);
const LOADS_BETWEEN_MERGES: u64 = 16;

#[derive(Default)]
pub struct Watcher {
    receivers: Vec<Receiver>,
    /// The deliveries that the last poll listed.
    seen: HashSet<Delivery>,
    /// Stalled uploads. They are not opened again until they change or `UPLOAD_TIMEOUT` has passed.
    stalled: HashSet<Delivery>,
    /// The names of the inboxes that the last poll could not reach.
    down: Vec<String>,
    loads: u64,
    last_catch_up: i64,
}

/// What a poll did.
#[derive(PartialEq)]
pub enum PollResult {
    Idle,
    /// The poll only brought roll-ups and alerts up to date.
    CaughtUp,
    /// The poll recorded a run, which the job's summary describes.
    Loaded,
}

impl Watcher {
    pub fn new(receivers: Vec<Receiver>) -> Self {
        Self { receivers, ..Self::default() }
    }

    pub fn poll(&mut self, job: &mut Job, inboxes: &Inboxes) -> Result<PollResult> {
        let (still_arriving_after, mut listed) = (job.started - UPLOAD_TIMEOUT, HashSet::new());
        job.still_arriving_after = Some(still_arriving_after);
        job.time_for_older_work = job.time_for_older_work.min(OLDER_WORK);
        self.stalled.retain(|delivery| delivery.modified > still_arriving_after);
        let loaded = job.load_new(inboxes, TopicExtent::OnePortion, &mut |delivery| {
            listed.insert(delivery.clone());
            self.seen.contains(delivery) && !self.stalled.contains(delivery)
        });
        self.seen = listed;
        self.stalled.extend(job.postponed.drain(..));
        let down = Vec::from_iter(job.outages.keys().cloned());
        let (are_all_down, outages_changed) = (
            down.len() == inboxes.iter().count(),
            down != std::mem::replace(&mut self.down, down.clone()),
        );
        if matches!(loaded, Ok(false)) && !outages_changed {
            let is_due = job.started - self.last_catch_up >= IDLE_CATCH_UP_INTERVAL;
            if is_due {
                self.last_catch_up = job.started;
                job.catch_up(&mut self.receivers, job.time_for_older_work)?;
                job.store_inbox_health()?;
            }
            if are_all_down {
                job.check_outages()?;
            }
            return Ok(if is_due { PollResult::CaughtUp } else { PollResult::Idle });
        }
        job.finish_run(loaded.map(drop), &mut self.receivers)?;
        match job.check_outages() {
            Err(outage) if are_all_down => return Err(outage),
            Err(outage) if outages_changed => tracing::warn!("{outage}"),
            _ => {}
        }
        self.loads += 1;
        if self.loads.is_multiple_of(LOADS_BETWEEN_MERGES) {
            job.merge_tiny_files()?;
        }
        Ok(PollResult::Loaded)
    }
}
