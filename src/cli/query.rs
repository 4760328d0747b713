//! `status`, `verify` and `sql`.

use std::time::Instant;

use bytesize::ByteSize;
use clap::Args;
use indicatif::HumanCount;
use ranlake_base::{Result, counted};
use ranlake_derive::LakeReader;
use ranlake_ledger::Outcome;
use ranlake_query::sql;

use super::args::{Globals, LakeArg};
use super::output::{OutputArgs, note, say_json};
use super::report;

/// Show the last run, the newest data, what is missing, and what waits in quarantine
#[derive(Args)]
pub struct StatusCommand {
    #[command(flatten)]
    lake: LakeArg,
    /// Print the status as one line of JSON, with times in microseconds since 1970
    #[arg(long)]
    json: bool,
}

impl StatusCommand {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let status =
            ranlake_query::LakeStatus::read(&LakeReader::new(&self.lake.open(None, globals)?)?)?;
        if self.json {
            say_json(&status)?
        } else {
            report::status(&status)
        }
        Ok(())
    }
}

/// Read the whole lake, and name each file that is missing or damaged
#[derive(Args)]
#[command(after_help = "It writes nothing, and exits with 1 if it finds a fault.")]
pub struct Verify {
    #[command(flatten)]
    lake: LakeArg,
    /// Print the findings as one line of JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn execute(self, globals: &Globals) -> Result<Outcome> {
        let findings = self.lake.open(None, globals)?.verify_all()?;
        if self.json {
            say_json(&findings)?
        } else {
            report::findings(&findings)
        }
        Ok(if findings.faults.is_empty() { Outcome::Done } else { Outcome::Failed })
    }
}

/// Query the lake's tables in SQL, by their names without a folder
#[derive(Args)]
#[command(after_help = "\
`rollups/hour/x` and `rollups/day/x` are `x_hour` and `x_day`.

Examples:
  ranlake sql --lake lake 'show tables'
  ranlake sql --lake lake -o paging.parquet \"select * from lte_paging where date = '2026-03-02'\"
  ranlake sql --lake a=lake-a --lake b=s3://pm/lake-b 'select * from a.files join b.files using (station)'")]
pub struct Sql {
    /// A lake's path or URL; with NAME= before it, its tables are NAME.table
    #[arg(long, env = "RANLAKE_LAKE", value_name = "[NAME=]URL", required = true)]
    pub lake: Vec<String>,
    #[command(flatten)]
    pub rows: OutputArgs,
    pub query: String,
}

impl Sql {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let started = Instant::now();
        let mut query = sql::plan(&self.lake, &self.query, globals.memory)?;
        let rows = self.rows.write(query.schema(), &mut query.batches()?)? as u64;
        let (seconds, scanned) = (started.elapsed().as_secs_f64(), query.bytes_scanned());
        note(format!(
            "{} in {seconds:.2} s; {scanned} bytes scanned ({})",
            counted(HumanCount(rows), "row"),
            ByteSize(scanned)
        ));
        Ok(())
    }
}
