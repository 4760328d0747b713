//! `kpi`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ranlake_base::{Error, Result};
use ranlake_derive::formulas::{Scope, Shift};
use ranlake_derive::{LakeReader, reporting, warnings};
use ranlake_query::QueryPlan;
use ranlake_query::kpi::KpiQuery;
use ranlake_spec::{Every, Suspect, time};

use super::args::{Globals, LakeArg, SpecArg};
use super::clock::now;
use super::output::{OutputArgs, say};

/// Compute KPIs, from the spec's packs and its kpis.csv
#[derive(Args)]
#[command(after_help = "\
Examples:
  ranlake kpi --from yesterday --by cell --kpi lte_drop_rate --worst 10 --inputs
  ranlake kpi --from yesterday --by region,vendor --compare 7d --output morning.xlsx
  ranlake kpi --from 2026-03-02 --to 2026-03-08 --cells stadium.csv --every busy_hour
  ranlake kpi --from 2026-03-02T09 --to 2026-03-02T11 --every 15m --where \"site = 'E01'\"")]
pub struct KpiCommand {
    #[command(flatten)]
    spec: SpecArg,
    #[command(flatten)]
    lake: LakeArg,
    /// The first day or hour in the spec's time zone: 2026-03-02, 2026-03-02T09, today, yesterday
    /// or -7d
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    from: Option<String>,
    /// The last day or hour. Both --from and --to default to the newest day with data
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    to: Option<String>,
    /// Only this KPI
    #[arg(long, value_name = "NAME")]
    kpi: Vec<String>,
    /// The time that each row covers: 15m, hour, day, week, month, busy_hour or all
    #[arg(long, default_value = "hour")]
    every: Every,
    /// What to group by: network, site, cell, station, object, or a column of stations.csv or
    /// objects.csv; separate several with commas
    #[arg(long, default_value = "network")]
    by: String,
    /// A condition in SQL, over the names that --by takes
    #[arg(long = "where", value_name = "SQL")]
    condition: Option<String>,
    /// Only the cells listed in this file, whose columns are site, cell and optionally group
    #[arg(long, value_name = "FILE")]
    cells: Option<PathBuf>,
    /// Also show each KPI for the range that is this much earlier, such as 7d, and the change since
    #[arg(long, value_name = "SPAN")]
    compare: Option<Shift>,
    /// Add the measures and fields behind the KPIs
    #[arg(long)]
    inputs: bool,
    /// Keep the N worst rows for each KPI and time, among those that reach the KPI's min_volume
    #[arg(long, value_name = "N")]
    worst: Option<NonZeroU32>,
    /// The traffic by which the busy hour is chosen; by default the first KPI's volume
    #[arg(long, value_name = "SQL")]
    traffic: Option<String>,
    /// What to do with samples that are flagged as suspect; by default what quality.suspect says
    #[arg(long, value_parser = suspect_parser())]
    suspect: Option<Suspect>,
    /// Print a query that gives these KPIs in `sql`, or over PostgreSQL's protocol
    #[arg(long)]
    print_sql: bool,
    #[command(flatten)]
    rows: OutputArgs,
}

impl KpiCommand {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let spec = self.spec.open()?;
        let cells = self.cells.as_ref().map(|path| spec.read_cells(path)).transpose()?;
        let cells = cells.map(Arc::new);
        let scope = cells.iter().cloned().fold(Scope::new(&spec), Scope::within_cells);
        let scope = scope.grouped(&self.by)?.filtered(self.condition.as_deref())?;
        let reader = LakeReader::new(&self.lake.open(Some(&spec), globals)?)?;

        let Self { kpi: kpis, from, to, every, worst, traffic, compare, inputs, suspect, .. } =
            self;
        let newest = if from.is_some() && to.is_some() {
            None
        } else {
            reporting::newest_data(&reader.snapshot)?.map(|newest| newest.start)
        };
        let (from, to) = (("--from", from.as_deref()), ("--to", to.as_deref()));
        let range = time::between(from, to, spec.zone(), now(), newest.unwrap_or(now()))
            .map_err(Error::Usage)?;
        if let Some(cells) = &cells {
            let unmatched =
                warnings::unmatched_cells(&spec, &reader, cells, &range.clone().into())?;
            unmatched.into_iter().for_each(|warning| tracing::warn!("--cells: {warning}"));
        }
        let question = KpiQuery {
            range,
            kpis,
            every,
            scope,
            worst,
            traffic,
            compare,
            inputs,
            suspect,
            cautions: true,
        };
        if self.print_sql {
            return question.to_sql(&spec, &reader).map(say);
        }
        let mut query = QueryPlan::new(question.plan(&spec, &reader)?, globals.memory)?;
        self.rows.write(query.schema(), &mut query.batches()?).map(drop)
    }
}

fn suspect_parser() -> impl TypedValueParser<Value = Suspect> {
    PossibleValuesParser::new(["include", "exclude"])
        .map(|word| if word == "include" { Suspect::Include } else { Suspect::Exclude })
}
