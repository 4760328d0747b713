//! `kpi`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ranlake_base::Result;
use ranlake_derive::formulas::{Scope, Shift};
use ranlake_derive::{LakeReader, warnings};
use ranlake_query::QueryPlan;
use ranlake_query::kpi::{KpiQuery, Rank};
use ranlake_spec::{Every, Suspect};

use super::args::{Globals, LakeArg, RangeArgs, SpecArg};
use super::output::{OutputArgs, say};

/// Compute KPIs, from the spec's packs and its kpis.csv
#[derive(Args)]
#[command(after_help = "\
Examples:
  ranlake kpi --from yesterday --by cell --kpi lte_drop_rate --worst 10 --inputs
  ranlake kpi --every day --by cell --kpi lte_drop_rate --worst 10 --rank impact
  ranlake kpi --every all --compare 7d --cells retilted.csv --control untouched.csv
  ranlake kpi --from yesterday --by region,vendor --compare 7d --output morning.xlsx
  ranlake kpi --from 2026-03-02 --to 2026-03-08 --cells stadium.csv --every busy_hour
  ranlake kpi --from 2026-03-02T09 --to 2026-03-02T11 --every 15m --where \"site = 'E01'\"")]
pub struct KpiCommand {
    #[command(flatten)]
    spec: SpecArg,
    #[command(flatten)]
    lake: LakeArg,
    #[command(flatten)]
    range: RangeArgs,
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
    /// With --compare: add the change of the cells in this file, and each row's change less that
    #[arg(long, value_name = "FILE", requires = "compare")]
    control: Option<PathBuf>,
    /// Add the measures and fields behind the KPIs
    #[arg(long)]
    inputs: bool,
    /// Keep the N worst rows for each KPI and time, among those that reach the KPI's min_volume
    #[arg(long, value_name = "N")]
    worst: Option<NonZeroU32>,
    /// What --worst goes by: value (or change, with --compare), or impact, which is how much better
    /// all rows together would be without that row
    #[arg(long, value_name = "BY", requires = "worst")]
    rank: Option<Rank>,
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
        let read =
            |path: &Option<PathBuf>| path.as_ref().map(|path| spec.read_cells(path).map(Arc::new));
        let (cells, control) = (read(&self.cells).transpose()?, read(&self.control).transpose()?);
        let scope = cells.iter().cloned().fold(Scope::new(&spec), Scope::within_cells);
        let scope = scope.grouped(&self.by)?.filtered(self.condition.as_deref())?;
        let reader = LakeReader::new(&self.lake.open(Some(&spec), globals)?)?;

        let range = self.range.read(&spec, &reader)?;
        for (flag, list) in [("--cells", &cells), ("--control", &control)] {
            let Some(list) = list else { continue };
            let unmatched = warnings::unmatched_cells(&spec, &reader, list, &range.clone().into())?;
            unmatched.into_iter().for_each(|warning| tracing::warn!("{flag}: {warning}"));
        }
        let Self { kpi: kpis, every, worst, traffic, compare, inputs, suspect, .. } = self;
        let question = KpiQuery {
            range,
            kpis,
            every,
            scope,
            worst,
            rank: self.rank.unwrap_or_default(),
            traffic,
            compare,
            control: control.map(|list| Scope::new(&spec).within_cells(list)),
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
