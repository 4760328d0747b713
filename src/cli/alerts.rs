//! `alerts`.

use clap::Args;
use ranlake_base::Result;
use ranlake_derive::LakeReader;
use ranlake_derive::formulas::Scope;
use ranlake_query::QueryPlan;
use ranlake_query::alerts::AlertQuery;
use ranlake_spec::time::EVER;

use super::args::{Globals, LakeArg, RangeArgs, SpecArg};
use super::output::OutputArgs;

/// List the episodes of alerts: the open ones first, then the most severe, and then the newest
#[derive(Args)]
#[command(after_help = "\
Examples:
  ranlake alerts --open
  ranlake alerts --from yesterday --where \"region = 'north'\" --output night.xlsx")]
pub struct AlertsCommand {
    #[command(flatten)]
    spec: SpecArg,
    #[command(flatten)]
    lake: LakeArg,
    /// Only the episodes that have not ended. Without --from and --to, all of them
    #[arg(long)]
    open: bool,
    #[command(flatten)]
    range: RangeArgs,
    /// A condition in SQL, over site, cell, station, object, and the columns of stations.csv and
    /// objects.csv
    #[arg(long = "where", value_name = "SQL")]
    condition: Option<String>,
    #[command(flatten)]
    rows: OutputArgs,
}

impl AlertsCommand {
    pub fn execute(self, globals: &Globals) -> Result<()> {
        let spec = self.spec.open()?;
        let scope = Scope::new(&spec).filtered(self.condition.as_deref())?;
        let reader = LakeReader::new(&self.lake.open(Some(&spec), globals)?)?;
        let range = match self.open && !self.range.is_given() {
            true => EVER,
            false => self.range.read(&spec, &reader)?,
        };
        let rows = AlertQuery { range, only_open: self.open, scope }.plan(&spec, &reader)?;
        let mut query = QueryPlan::new(rows, globals.memory)?;
        self.rows.write(query.schema(), &mut query.batches()?).map(drop)
    }
}
