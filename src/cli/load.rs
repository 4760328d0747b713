//! The commands that write to a lake and then exit: `run`, `reprocess`, `maintain`, `repair` and `dismiss`.

use std::path::PathBuf;
use std::sync::Mutex;

use clap::Args;
use ranlake_base::runtime::lock;
use ranlake_base::{Error, Result};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::Inboxes;
use ranlake_job::{Executor, Job, LocalExecutor, ReprocessRequest};
use ranlake_lake::Lake;
use ranlake_ledger::{Outcome, Summary};
use ranlake_query::{LakeStatus, metrics};

use super::args::{Globals, LakeArg, LoadLocations, ReceiverArgs, SpecArg};
use super::clock::now;
use super::exit::{TRY_AGAIN, exit_code};
use super::output::{note, replace_file, say, say_json};
use super::process::{progress_bar, stop_on_signal};
use super::{args, cluster, report};

const DRY_RUN: &str = "This is a dry run: nothing is written.";

/// Load whatever is new or changed in the inbox
#[derive(Args)]
#[command(after_help = "\
It compares the inbox with the lake's ledger, so a missed or doubled run does no harm.

Examples:
  ranlake run --spec 3gpp --inbox /data/inbox --lake /data/lake
  ranlake run --spec vendor/ --inbox s3://pm/inbox --lake s3://pm/lake --json")]
pub struct Run {
    #[command(flatten)]
    loading: LoadArgs,
    #[command(flatten)]
    receivers: ReceiverArgs,
}

/// Apply today's spec to files that were read before
#[derive(Args)]
#[command(after_help = "\
It works beside the hourly run, and goes on where it stopped if it is run again.

Examples:
  ranlake reprocess --from 2026-03-01 --to 2026-03-07 --item lte_paging --dry-run
  ranlake reprocess --quarantined")]
pub struct Reprocess {
    #[command(flatten)]
    loading: LoadArgs,
    /// The first day or hour, such as 2026-03-02 or 2026-03-02T09, in the spec's time zone
    #[arg(long, value_name = "T", requires = "to", required_unless_present_any = ["quarantined", "retype"])]
    from: Option<String>,
    /// The last day or hour
    #[arg(long, value_name = "T", requires = "from")]
    to: Option<String>,
    /// Only this item
    #[arg(long, value_name = "NAME")]
    item: Vec<String>,
    /// Only files and archives that have something in quarantine
    #[arg(long)]
    quarantined: bool,
    /// Rewrite the tables in which the spec changes a column's type
    #[arg(long)]
    retype: bool,
    /// Say what would be read, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// Expire old days, merge small files, and delete what history no longer needs
#[derive(Args)]
#[command(after_help = "Example, once a day:\n  ranlake maintain --spec vendor/ --lake /data/lake")]
pub struct Maintain {
    #[command(flatten)]
    spec: SpecArg,
    #[command(flatten)]
    lake: LakeArg,
    #[command(flatten)]
    cluster: ClusterArg,
    /// Say what would be done, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reporting: ReportArgs,
}

/// Make a damaged lake usable again, and read again what it has lost
#[derive(Args)]
#[command(after_help = "\
It keeps all that is sound, and then loads what is new, as `run` does. It exits with 65 if something
cannot be brought back.

Example:
  ranlake repair --spec vendor/ --inbox /data/inbox --lake /data/lake")]
pub struct Repair {
    #[command(flatten)]
    run: Run,
}

/// Take archives out of quarantine, when no sound copy will come under their paths
#[derive(Args)]
#[command(after_help = "Example:\n  ranlake dismiss --lake /data/lake 2026-03-02/09.tar.gz")]
pub struct Dismiss {
    #[command(flatten)]
    lake: LakeArg,
    /// The archive's path below the inbox, as the table quarantine shows it
    #[arg(value_name = "ARCHIVE", required_unless_present = "stale")]
    archives: Vec<String>,
    /// Accept the rows of the files that `reprocess` could not read again as they are
    #[arg(long)]
    stale: bool,
}

#[derive(Args)]
struct LoadArgs {
    #[command(flatten)]
    locations: LoadLocations,
    #[command(flatten)]
    cluster: ClusterArg,
    /// Print the plan, with its joins and their row counts
    #[arg(long, conflicts_with = "cluster")]
    explain: bool,
    #[command(flatten)]
    reporting: ReportArgs,
}

#[derive(Args)]
struct ClusterArg {
    /// Work on this Ballista cluster, such as df://127.0.0.1:50050
    #[arg(long, env = "RANLAKE_CLUSTER", value_name = "URL")]
    cluster: Option<String>,
}

impl ClusterArg {
    fn open(&self) -> Result<Box<dyn Executor>> {
        self.cluster.as_deref().map_or(Ok(Box::new(LocalExecutor)), cluster::executor)
    }
}

#[derive(Args)]
pub struct ReportArgs {
    /// Print the summary as one line of JSON
    #[arg(long)]
    json: bool,
    /// Write metrics for node_exporter's textfile collector
    #[arg(long, env = "RANLAKE_METRICS_FILE", value_name = "FILE")]
    metrics_file: Option<PathBuf>,
}

impl Run {
    pub fn execute(self, globals: &Globals) -> Result<Outcome> {
        let mut receivers = self.receivers.open()?;
        self.loading.execute("run", globals, |job, inboxes| job.run(inboxes, &mut receivers))
    }
}

impl Repair {
    pub fn execute(self, globals: &Globals) -> Result<Outcome> {
        let mut receivers = self.run.receivers.open()?;
        self.run
            .loading
            .execute("repair", globals, |job, inboxes| job.repair(inboxes, &mut receivers))
    }
}

impl Reprocess {
    pub fn execute(self, globals: &Globals) -> Result<Outcome> {
        self.loading.execute("reprocess", globals, |job, inbox| {
            let range = self.from.as_ref().zip(self.to.as_ref());
            let request = ReprocessRequest {
                range: range
                    .map(|(from, to)| args::range(from, to, job.spec.zone()))
                    .transpose()?,
                items: (!self.item.is_empty()).then(|| self.item.iter().cloned().collect()),
                quarantined: self.quarantined,
                retype: self.retype,
                dry_run: self.dry_run,
            };
            job.reprocess(inbox, &request)?;
            if self.dry_run {
                note(DRY_RUN);
            }
            Ok(())
        })
    }
}

impl Dismiss {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let archives = self.archives.into_iter().collect();
        ranlake_job::dismiss(&self.lake.open(None, globals)?, &archives, self.stale)?;
        if self.stale {
            say("dismissed  the stale files");
        }
        archives.iter().for_each(|archive| say(format!("dismissed  {archive}")));
        Ok(())
    }
}

impl Maintain {
    pub fn execute(self, globals: &Globals) -> Result<Outcome> {
        stop_on_signal(TRY_AGAIN)?;
        let ended = self.maintain(globals);
        self.reporting.write_metrics(&self.lake, globals, &ended);
        ended
    }

    fn maintain(&self, globals: &Globals) -> Result<Outcome> {
        let spec = self.spec.open()?;
        let lake = self.lake.open(Some(&spec), globals)?;
        let (executor, mut job) = (self.cluster.open()?, new_job("maintain", &spec, &lake));
        job.executor = &*executor;
        let summary = job.maintain(self.dry_run)?;
        if self.dry_run {
            note(DRY_RUN);
        }
        if self.reporting.json {
            say_json(&summary)?
        } else {
            report::maintenance(&summary)
        }
        Ok(Outcome::Done)
    }
}

impl LoadArgs {
    fn execute(
        &self,
        command: &'static str,
        globals: &Globals,
        work: impl FnOnce(&mut Job, &Inboxes) -> Result<()>,
    ) -> Result<Outcome> {
        stop_on_signal(TRY_AGAIN)?;
        let ended = self.locations.spec.open().and_then(|spec| {
            let lake = self.locations.lake.open(Some(&spec), globals)?;
            let executor = self.cluster.open()?;
            let mut job = new_job(command, &spec, &lake);
            (job.executor, job.progress, job.explain) =
                (&*executor, progress_bar(globals), self.explain.then(Mutex::default));
            let worked = work(&mut job, &self.locations.inbox.open()?);
            job.progress.finish_and_clear();
            if worked.is_err() && job.summary.outcome == Outcome::Failed && job.summary.bytes > 0 {
                // One inbox was down, but the others have loaded, so show the summary too.
                self.reporting.print_summary(&job.summary)?;
            }
            worked?;
            if let Some(explain) = &job.explain {
                // With `--json`, stdout must hold nothing but the JSON.
                if self.reporting.json { note(lock(explain)) } else { say(lock(explain)) }
            }
            self.reporting.print_summary(&job.summary).map(|()| job.summary.outcome)
        });
        self.reporting.write_metrics(&self.locations.lake, globals, &ended);
        ended
    }
}

pub fn new_job<'a>(command: &'static str, spec: &'a CompiledSpec, lake: &'a Lake) -> Job<'a> {
    let job = Job::new(command, spec, lake, now);
    tracing::Span::current().record("run_id", &job.summary.run_id);
    job
}

impl ReportArgs {
    pub fn print_summary(&self, summary: &Summary) -> Result<()> {
        let (files, rows) = (summary.files.loaded, summary.rows.loaded);
        tracing::info!(outcome = %summary.outcome, seconds = summary.seconds, files, rows, "the run has ended");
        if self.json {
            say_json(summary)?
        } else {
            report::summary(summary)
        }
        Ok(())
    }

    /// A failure to write the metrics does not fail the run. Monitoring notices that they are old.
    pub fn write_metrics(&self, lake: &LakeArg, globals: &Globals, ended: &Result<Outcome>) {
        let Some(path) = &self.metrics_file else { return };
        let lake =
            lake.open(None, globals).ok().filter(|_| !matches!(ended, Err(Error::TryAgain(_))));
        let status = lake
            .and_then(|lake| LakeStatus::read(&ranlake_derive::LakeReader::new(&lake).ok()?).ok());
        let text = metrics::render_textfile(
            status.as_ref(),
            &std::fs::read_to_string(path).unwrap_or_default(),
            exit_code(ended),
            now(),
        );
        if let Err(error) =
            replace_file(path, |file| Ok(std::io::Write::write_all(file, text.as_bytes())?))
        {
            tracing::warn!("cannot write the metrics: {error}");
        }
    }
}
