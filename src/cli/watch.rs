//! `watch`: a run whenever something has landed.

use std::collections::HashSet;
use std::time::Duration;

use clap::Args;

use super::args::{Globals, InboxArg, LakeArg, Receivers, SpecArg};
use super::load::{self, Reporting};
use super::process::{now, stop_on_signal};
use crate::derive::Receiver;
use crate::error::{Error, Result};
use crate::job::{Job, Outcome};
use crate::lake::{Delivery, Inbox};
use crate::runtime::{block_on, stop_if_asked, stopped};
use crate::spec::SECOND;

/// Load archives as they land, until it is stopped
#[derive(Args)]
#[command(
    after_help = "Example:\n  ranlake watch --spec 3gpp --inbox /data/inbox --lake /data/lake --alertmanager http://localhost:9093"
)]
pub struct Watch {
    #[command(flatten)]
    spec: SpecArg,
    #[command(flatten)]
    inbox: InboxArg,
    #[command(flatten)]
    lake: LakeArg,
    /// Between looks at the inbox; an archive loads once two looks find it the same
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    poll: Duration,
    #[command(flatten)]
    receivers: Receivers,
    #[command(flatten)]
    reporting: Reporting,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number from 0.01 to 86400")
}

/// An archive that is cut short is taken for a stalled upload until it is this old.
const PATIENCE: i64 = 600 * SECOND;
/// How often an idle watch looks for work that others have left, and renews its metrics.
const IDLE_ROUND: i64 = 15 * SECOND;
const LOADS_BETWEEN_TIDYING: u64 = 16;

#[derive(Default)]
struct Watcher {
    receivers: Vec<Receiver>,
    /// What the last look found.
    seen: HashSet<Delivery>,
    /// These are not opened again until they change, or patience ends.
    stalled: HashSet<Delivery>,
    loads: u64,
    last_round: i64,
}

impl Watch {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        stop_on_signal(0)?;
        let (spec, inbox) = (self.spec.open()?, self.inbox.open()?);
        let lake = self.lake.open(Some(&spec), globals)?;
        let mut watcher = Watcher { receivers: self.receivers.open(), ..Watcher::default() };
        let mut pause = self.poll;
        while stop_if_asked().is_ok() {
            let mut job = load::start("watch", &spec, &lake);
            let ended = watcher.look(&mut job, &inbox, &self.reporting).transpose();
            ended.iter().for_each(|ended| self.reporting.metrics(&self.lake, globals, ended));
            pause = match ended {
                Some(Err(error @ (Error::Spec(_) | Error::Usage(_)))) => return Err(error),
                Some(Err(error)) if stop_if_asked().is_ok() => {
                    tracing::warn!("{error}");
                    (pause * 2).min(Duration::from_secs(15)).max(self.poll)
                }
                // What cannot be read is tried again at each look, so look less often.
                Some(Ok(Outcome::Failed)) => Duration::from_secs(15).max(self.poll),
                _ => self.poll,
            };
            _ = block_on(async { tokio::time::timeout(pause, stopped()).await });
        }
        Ok(())
    }
}

impl Watcher {
    /// `None` if there was nothing to do.
    fn look(
        &mut self,
        job: &mut Job,
        inbox: &Inbox,
        reporting: &Reporting,
    ) -> Result<Option<Outcome>> {
        let (patient_since, mut listed) = (now() - PATIENCE, HashSet::new());
        job.patient_since = Some(patient_since);
        self.stalled.retain(|delivery| delivery.modified > patient_since);
        let loaded = job.run(inbox, &mut |delivery| {
            listed.insert(delivery.clone());
            self.seen.contains(delivery) && !self.stalled.contains(delivery)
        });
        self.seen = listed;
        self.stalled.extend(job.postponed.drain(..));
        if matches!(loaded, Ok(false)) {
            if now() - self.last_round < IDLE_ROUND {
                return Ok(None);
            }
            self.last_round = now();
            return load::follow(job, &mut self.receivers).map(|()| Some(Outcome::Done));
        }
        load::conclude(job, loaded.map(drop), &mut self.receivers)?;
        reporting.summary(&job.summary)?;
        self.loads += 1;
        if self.loads.is_multiple_of(LOADS_BETWEEN_TIDYING) {
            job.tidy()?;
        }
        Ok(Some(job.summary.outcome))
    }
}
