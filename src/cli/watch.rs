//! `watch`: a run whenever something has landed.

use std::time::Duration;

use clap::Args;
use ranlake_base::runtime::{block_on, stop_if_asked, stopped};
use ranlake_base::{Error, Result};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::Inboxes;
use ranlake_job::{PollResult, Watcher};
use ranlake_lake::Lake;
use ranlake_ledger::Outcome;
use ranlake_spec::SpecFolder;

use super::args::{Globals, LoadLocations, ReceiverArgs};
use super::load;
use super::load::ReportArgs;
use super::process::stop_on_signal;

/// Load archives as they land, until it is stopped
#[derive(Args)]
#[command(
    after_help = "Example:\n  ranlake watch --spec 3gpp --inbox /data/inbox --lake /data/lake --alertmanager http://localhost:9093"
)]
pub struct Watch {
    #[command(flatten)]
    locations: LoadLocations,
    /// The time between polls of the inbox; an archive loads once two polls find it unchanged
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    poll: Duration,
    #[command(flatten)]
    receivers: ReceiverArgs,
    #[command(flatten)]
    reporting: ReportArgs,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number from 0.01 to 86400")
}

const LONGEST_PAUSE: Duration = Duration::from_secs(15);

impl Watch {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        stop_on_signal(0)?;
        let (mut spec, inbox) = (self.locations.spec.open()?, self.locations.inbox.open()?);
        let mut lake = self.locations.lake.open(Some(&spec), globals)?;
        let (mut watcher, mut pause) = (Watcher::new(self.receivers.open()?), self.poll);
        while stop_if_asked().is_ok() {
            let ended = match self.edited_spec(&spec) {
                Ok(Some(edited)) => {
                    tracing::info!("the spec has changed, and applies from now on");
                    (lake, spec) = (self.locations.lake.open(Some(&edited), globals)?, edited);
                    None
                }
                Ok(None) => self.poll_once(&mut watcher, &spec, &lake, &inbox).transpose(),
                // Someone may be in the middle of editing the spec, so try again.
                Err(error) => Some(Err(error)),
            };
            ended.iter().for_each(|ended| {
                self.reporting.write_metrics(&self.locations.lake, globals, ended)
            });
            pause = match ended {
                Some(Err(error)) if self.is_fatal(&error, &spec) => return Err(error),
                Some(Err(error)) if stop_if_asked().is_ok() => {
                    tracing::warn!("{error}");
                    (pause * 2).min(LONGEST_PAUSE).max(self.poll)
                }
                // Each poll tries the unreadable files again, so poll less often.
                Some(Ok(Outcome::Failed)) if inbox.iter().count() == 1 => {
                    LONGEST_PAUSE.max(self.poll)
                }
                _ => self.poll,
            };
            _ = block_on(async { tokio::time::timeout(pause, stopped()).await });
        }
        Ok(())
    }

    /// Returns the new spec, if the spec's folder has changed since `current` was read.
    fn edited_spec(&self, current: &CompiledSpec) -> Result<Option<CompiledSpec>> {
        let folder = SpecFolder::open(&self.locations.spec.spec)?;
        (folder.hash() != current.hash).then(|| CompiledSpec::check(&folder)).transpose()
    }

    /// Whether `watch` must exit. It must for an error in the spec or the usage, which waiting
    /// cannot mend, unless the spec is being edited.
    fn is_fatal(&self, error: &Error, spec: &CompiledSpec) -> bool {
        matches!(error, Error::Spec(_) | Error::Usage(_))
            && matches!(self.edited_spec(spec), Ok(None))
    }

    /// Returns `None` if there was nothing to do.
    fn poll_once(
        &self,
        watcher: &mut Watcher,
        spec: &CompiledSpec,
        lake: &Lake,
        inbox: &Inboxes,
    ) -> Result<Option<Outcome>> {
        let mut job = load::new_job("watch", spec, lake);
        match watcher.poll(&mut job, inbox) {
            Ok(PollResult::Idle) => Ok(None),
            Ok(PollResult::CaughtUp) => Ok(Some(Outcome::Done)),
            Ok(PollResult::Loaded) => {
                self.reporting.print_summary(&job.summary).map(|()| Some(job.summary.outcome))
            }
            // Another writer has brought a newer spec. A restart would not help while this
            // process's spec folder still holds the older one.
            Err(Error::TryAgain(message))
                if lake.read_state().is_ok_and(|state| lake.has_newer_spec(&state)) =>
            {
                Err(Error::Spec(message))
            }
            Err(error) => Err(error),
        }
    }
}
