//! The commands that read a lake: `status`, `sql` and `kpi`.

use std::time::Instant;

use bytesize::ByteSize;
use clap::Args;
use indicatif::HumanCount;

use super::args::{Globals, LakeArg, SpecArg, range};
use super::output::{Rows, note, say_json};
use super::report;
use crate::derive::LakeReader;
use crate::derive::formulas::{Every, Scope};
use crate::error::Result;
use crate::query::{self, Plan, kpi, sql};

/// Show the last run, the newest data, what is missing, and what waits in quarantine
#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    lake: LakeArg,
    /// Print it as one line of JSON, with times in microseconds since 1970
    #[arg(long)]
    json: bool,
}

impl Status {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let status = query::Status::read(&LakeReader::of(&self.lake.open(None, globals)?)?)?;
        if self.json {
            say_json(&status)?
        } else {
            report::status(&status)
        }
        Ok(())
    }
}

/// Query the tables, which go by their bare names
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
    pub rows: Rows,
    pub query: String,
}

impl Sql {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let started = Instant::now();
        let mut query = sql::plan(&self.lake, &self.query, globals.memory)?;
        let rows = self.rows.write(query.schema(), &mut query.batches()?)? as u64;
        let (seconds, scanned) = (started.elapsed().as_secs_f64(), query.bytes_scanned());
        let plural = if rows == 1 { "" } else { "s" };
        note(format!(
            "{} row{plural} in {seconds:.2} s; {scanned} bytes scanned ({})",
            HumanCount(rows),
            ByteSize(scanned)
        ));
        Ok(())
    }
}

/// Compute KPIs from the spec's kpis.csv
#[derive(Args)]
#[command(after_help = "\
Examples:
  ranlake kpi --from 2026-03-02 --to 2026-03-08 --every day --by region
  ranlake kpi --from 2026-03-02 --to 2026-03-02 --kpi lte_accessibility --every all --by object --worst 20
  ranlake kpi --from 2026-03-02T09 --to 2026-03-02T11 --every 15m --where \"station = '17'\"")]
pub struct Kpi {
    #[command(flatten)]
    spec: SpecArg,
    #[command(flatten)]
    lake: LakeArg,
    /// The first day or hour, such as 2026-03-02 or 2026-03-02T09, in the spec's time zone
    #[arg(long, value_name = "T")]
    from: String,
    /// The last day or hour
    #[arg(long, value_name = "T")]
    to: String,
    /// Only this KPI
    #[arg(long, value_name = "NAME")]
    kpi: Vec<String>,
    /// 15m, hour, day, busy_hour or all
    #[arg(long, default_value = "hour")]
    every: Every,
    /// network, station, object, or a column of stations.csv or objects.csv
    #[arg(long, default_value = "network")]
    by: String,
    /// A condition in SQL over station, object and those columns
    #[arg(long = "where", value_name = "SQL")]
    condition: Option<String>,
    /// Keep the N worst for each KPI and time, among those with its min_volume
    #[arg(long, value_name = "N")]
    worst: Option<std::num::NonZeroU32>,
    /// What makes an hour busy, over item.field; by default the first KPI's volume
    #[arg(long, value_name = "SQL")]
    traffic: Option<String>,
    #[command(flatten)]
    rows: Rows,
}

impl Kpi {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let spec = self.spec.open()?;
        let Self { kpi: kpis, every, by, condition, worst, traffic, .. } = self;
        let question = kpi::Question {
            range: range(&self.from, &self.to, spec.zone())?,
            kpis,
            every,
            scope: Scope::new(&spec, &by)?.narrowed(&spec, condition.as_deref())?,
            worst,
            traffic,
        };
        let reader = LakeReader::of(&self.lake.open(Some(&spec), globals)?)?;
        let mut query = Plan::of(question.query(&spec, &reader)?, globals.memory)?;
        self.rows.write(query.schema(), &mut query.batches()?).map(drop)
    }
}
