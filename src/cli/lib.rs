//! The command line of ranlake.
//!
//! Arguments, environment variables and signals go in. Text on stdout, logs on stderr and an exit
//! code come out. This is the only crate that prints results. It must not know how files are
//! decoded or tables are written: a command opens what its arguments name, calls another crate,
//! and shows the result.
//!
//! | Module | Holds |
//! |---|---|
//! | `load`, `watch` | `run`, `reprocess`, `maintain`, `dismiss` and `watch`, which write a lake |
//! | `query`, `kpi`, `alerts`, `serve` | `status`, `sql`, `kpi`, `alerts` and `serve`, which read one |
//! | `init`, `spec` | `init`, `spec` and `inspect`, for the author of a spec |
//! | `demo`, `generate` | The commands that simulate a network |
//! | `cluster` | `scheduler` and `executor` |
//! | `args` | Arguments that several commands share |
//! | `output`, `report`, `exit` | Rows in each format, summaries as text, and exit codes |
//! | `clock`, `process` | The clock, signals and logs |
//!
//! The doc comments on the types that derive from `clap` are the text of `--help`.

mod alerts;
mod args;
mod clock;
#[cfg(feature = "cluster")]
mod cluster;
mod demo;
mod exit;
mod generate;
mod init;
mod kpi;
mod load;
mod output;
mod process;
mod query;
mod report;
mod serve;
mod spec;
mod watch;

use std::process::ExitCode;

use args::Globals;
use clap::{CommandFactory, Parser, Subcommand};
use ranlake_base::Result;
use ranlake_ledger::Outcome;

/// Turns a mobile network's base-station logs into Delta Lake tables.
#[derive(Parser)]
#[command(
    name = "ranlake",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  ranlake demo
  ranlake init spec --inbox /data/inbox
  ranlake run --spec spec --inbox /data/inbox --lake /data/lake
  ranlake sql --lake /data/lake 'select reason, sum(count) from quarantine group by 1'

Exit codes:
  0 done   1 failed   2 wrong usage   65 data was rejected   75 run it again   78 mend the spec"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Init(init::Init),
    Run(load::Run),
    Watch(watch::Watch),
    Reprocess(load::Reprocess),
    Maintain(load::Maintain),
    Verify(query::Verify),
    Repair(load::Repair),
    Dismiss(load::Dismiss),
    Status(query::StatusCommand),
    Sql(query::Sql),
    Kpi(kpi::KpiCommand),
    Alerts(alerts::AlertsCommand),
    Serve(serve::Serve),
    /// Check, compare, infer and export specs
    #[command(subcommand)]
    Spec(spec::SpecCommand),
    Inspect(spec::Inspect),
    Generate(generate::Generate),
    Scheduler(args::SchedulerCommand),
    Executor(args::ExecutorCommand),
    /// Print completions for a shell
    #[command(
        after_help = "Example:\n  ranlake completions bash > ~/.local/share/bash-completion/completions/ranlake"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let Cli { command, globals } = Cli::parse();
    process::choose_pages(globals.memory);
    let _span = process::start_logs(&globals);
    let ended = command.execute(&globals);
    if let Err(error) = &ended {
        process::log_error(&globals, error);
    }
    exit::exit_code(&ended).into()
}

impl Command {
    fn execute(self, globals: &Globals) -> Result<Outcome> {
        let done = |()| Outcome::Done;
        match self {
            Self::Demo(command) => command.execute(globals).map(done),
            Self::Init(command) => command.execute(globals).map(done),
            Self::Run(command) => command.execute(globals),
            Self::Watch(command) => command.execute(globals).map(done),
            Self::Reprocess(command) => command.execute(globals),
            Self::Maintain(command) => command.execute(globals),
            Self::Verify(command) => command.execute(globals),
            Self::Repair(command) => command.execute(globals),
            Self::Dismiss(command) => command.execute(globals).map(done),
            Self::Status(command) => command.execute(globals).map(done),
            Self::Sql(command) => command.execute(globals).map(done),
            Self::Kpi(command) => command.execute(globals).map(done),
            Self::Alerts(command) => command.execute(globals).map(done),
            Self::Serve(command) => command.execute(globals).map(done),
            Self::Spec(command) => command.execute(globals),
            Self::Inspect(command) => command.execute(globals).map(done),
            Self::Generate(command) => command.execute().map(done),
            Self::Scheduler(command) => cluster::schedule(&command).map(done),
            Self::Executor(command) => cluster::execute(&command, globals).map(done),
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "ranlake", &mut output::Stdout);
                Ok(Outcome::Done)
            }
        }
    }
}

#[cfg(not(feature = "cluster"))]
mod cluster {
    use ranlake_base::{Error, Result};

    use super::args::{ExecutorCommand, Globals, SchedulerCommand};

    fn absent<T>() -> Result<T> {
        Err(Error::Usage("this binary has no cluster support; build one with `cargo install --path . --features cluster`".into()))
    }

    pub fn executor(_: &str) -> Result<Box<dyn ranlake_job::Executor>> {
        absent()
    }

    pub fn schedule(_: &SchedulerCommand) -> Result<()> {
        absent()
    }

    pub fn execute(_: &ExecutorCommand, _: &Globals) -> Result<()> {
        absent()
    }
}
