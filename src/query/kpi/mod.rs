//! KPIs for any range and grouping. Each row has its coverage: the share of the expected data that
//! the row rests on.

mod cautions;
mod compare;
mod coverage;
mod joins;
mod print_sql;
mod worst;

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use coverage::Coverage;
use datafusion::prelude::{DataFrame, ident};
use itertools::Itertools;
use ranlake_base::{Error, RangeSet, Result};
use ranlake_derive::formulas::{Evaluator, Scope, Shift, quoted_columns};
use ranlake_derive::{LakeReader, reporting, stale_rollups, times, warnings};
use ranlake_formula::{CompiledSpec, Formula, Kpi, ResultType};
use ranlake_spec::{Every, Suspect};
pub use worst::Rank;

use crate::rows::in_zone;

pub struct KpiQuery {
    pub range: RangeInclusive<i64>,
    /// The names of the KPIs, which may have commas between them. Empty means all KPIs.
    pub kpis: Vec<String>,
    pub every: Every,
    pub scope: Scope,
    /// Keeps only so many of the worst rows of each period.
    pub worst: Option<NonZeroU32>,
    pub rank: Rank,
    /// The SQL expression whose highest value marks the busy hour. The default is a KPI's volume.
    pub traffic: Option<String>,
    /// How far back the period lies that each row is compared with.
    pub compare: Option<Shift>,
    /// With `compare`: the cells whose change is taken out of each row's change.
    pub control: Option<Scope>,
    /// Whether the measures and fields behind the KPIs are shown.
    pub inputs: bool,
    /// Overrides the spec's `quality.suspect`.
    pub suspect: Option<Suspect>,
    /// Whether `silent_sites` and `suspect_samples` are shown, where there are any.
    pub cautions: bool,
}

/// Formulas, each with the name of its column.
type Formulas = Vec<(String, Formula)>;

const TRAFFIC: &str = "_traffic";

impl KpiQuery {
    pub fn plan(&self, spec: &CompiledSpec, reader: &LakeReader) -> Result<DataFrame> {
        reader.state().check_owner(spec)?;
        let (zone, kpis) = (spec.zone(), self.kpis(spec, reader)?);
        let traffic =
            (self.every == Every::BusyHour).then(|| self.traffic(spec, &kpis)).transpose()?;
        let asked = RangeSet::from(self.range.clone());
        let times =
            &if self.every == Every::Quarter { asked } else { times::whole_hours(&asked, zone) };
        let shift = self.compare.unwrap_or_default();
        // A day that is half over is compared with the same half.
        let newest = self.compare.map(|_| reporting::newest_data(&reader.snapshot)).transpose()?;
        let so_far = newest
            .flatten()
            .map(|own| times.intersection(&(i64::MIN..=*times::hour(own.last_hour).end()).into()));
        let earlier = &shift.earlier(so_far.as_ref().unwrap_or(times), zone);
        let stale = &stale_rollups(spec, &reader.snapshot, &times.union(earlier))?;
        let (every, scope, suspect) =
            (self.every, &self.scope, self.suspect.unwrap_or(spec.settings.quality.suspect));
        let evaluator = Evaluator {
            spec,
            reader,
            times,
            every,
            scope,
            stale,
            suspect,
            shift: Shift::default(),
        };

        let extras = self.extra_columns(&kpis);
        let own = kpis.iter().map(|kpi| (kpi.name.clone(), kpi.formula.clone())).collect_vec();
        let inputs =
            own.iter().chain(&extras).flat_map(|(_, formula)| &formula.inputs).collect_vec();
        let rollups = evaluator.rollups(&inputs)?;
        let seconds = Coverage::new(evaluator, &rollups).own_seconds();
        let mut rows = compute(&evaluator, &[&own, &extras, &seconds], traffic.as_ref())?;
        if self.compare.is_some() {
            let before = Evaluator { times: earlier, shift, ..evaluator };
            let covered = |evaluator: Evaluator| {
                let coverage =
                    Coverage::out_of(evaluator.shift.earlier(times, zone), evaluator, &rollups);
                let seconds = coverage.own_seconds();
                coverage.add_to(compute(&evaluator, &[&own, &seconds], traffic.as_ref())?, false)
            };
            rows = compare::with_change(&before, &kpis, rows, covered(before)?)?;
            if let Some(scope) = &self.control {
                let [now, then] =
                    [evaluator, before].map(|all| covered(Evaluator { scope, ..all }));
                rows = compare::with_control(&before, &kpis, rows, now?, then?)?;
            }
        }
        if let Some(count) = self.worst {
            if self.rank == Rank::Impact {
                rows = worst::with_impact(&evaluator, &kpis, rows)?;
            }
            rows = reader.sql(&worst::query(self, &kpis, count)?, [("rows", rows)])?;
        }
        let adds_silent = self.worst.is_none() && traffic.is_none() && !scope.columns().is_empty();
        let rows = Coverage::new(evaluator, &rollups).add_to(rows, adds_silent)?;

        let (keys, values) = (scope.keys(), self.value_columns(&kpis, &extras));
        let (rows, cautions) = match self.cautions {
            true => cautions::add(evaluator, &rollups, rows, self.worst.is_some())?,
            false => (rows, Vec::new()),
        };
        let order = match self.worst {
            Some(_) if kpis.len() == 1 => format!("{}, {}", self.period(), worst::RANK),
            _ => "ts".into(),
        };
        let sorted = reader.sql(
            &format!("select * from rows order by {order}{}", quoted_columns(&keys)),
            [("rows", rows)],
        )?;
        let groups = keys.iter().map(|&key| ident(key).alias(key.trim_start_matches('@')));
        let values = values.iter().map(ident).chain(cautions.into_iter().map(ident));
        in_zone(sorted.select([ident("ts")].into_iter().chain(groups).chain(values))?, zone)
    }

    /// The SQL for the period within which rows are ranked. Each group has a busy hour of its own,
    /// so busy hours are ranked within their day.
    fn period(&self) -> &'static str {
        if self.every == Every::BusyHour { "day_of(ts)" } else { "ts" }
    }

    /// The columns that follow the KPIs: their volumes with `worst`, and their inputs with
    /// `inputs`.
    fn extra_columns(&self, kpis: &[&Kpi]) -> Formulas {
        let volumes = kpis.iter().filter(|_| self.worst.is_some());
        let volumes =
            volumes.filter_map(|kpi| Some((worst::volume_column(kpi), kpi.volume.clone()?)));
        let inputs = kpis.iter().filter(|_| self.inputs).flat_map(|kpi| &kpi.formula.inputs);
        let all =
            volumes.chain(inputs.map(|input| (input.name(), Formula::from_input(input.clone()))));
        let is_taken = |name: &str| {
            kpis.iter().any(|kpi| kpi.name == name)
                || self.scope.keys().contains(&&*format!("@{name}"))
        };
        all.filter(|(name, _)| !is_taken(name)).unique_by(|(name, _)| name.clone()).collect()
    }

    /// The names of the result's columns that follow `ts` and the group's keys.
    fn value_columns(&self, kpis: &[&Kpi], extras: &Formulas) -> Vec<String> {
        let mut endings = vec![""];
        if self.compare.is_some() {
            endings.extend(["_before", "_change"]);
            endings.extend(self.control.iter().flat_map(|_| ["_control_change", "_effect"]));
        }
        let own = |kpi: &&Kpi| {
            let impact = self.worst.is_some() && self.rank == Rank::Impact && kpi.better.is_some();
            let endings = endings.iter().chain(impact.then_some(&"_impact"));
            endings.map(|ending| format!("{}{ending}", kpi.name)).collect_vec()
        };
        let coverage = ["coverage"].into_iter().chain(self.compare.map(|_| "coverage_before"));
        let coverage = coverage.chain(self.control.as_ref().map(|_| "coverage_control"));
        let others = extras.iter().map(|(name, _)| name.as_str()).chain(coverage);
        kpis.iter().flat_map(own).chain(others.map(String::from)).collect()
    }

    fn kpis<'a>(&self, spec: &'a CompiledSpec, reader: &LakeReader) -> Result<Vec<&'a Kpi>> {
        let items = reader.fields();
        let named = self
            .kpis
            .iter()
            .flat_map(|names| names.split(','))
            .map(|name| spec.analysis.kpi(name.trim()));
        let named: Vec<_> = named.try_collect().map_err(Error::Usage)?;
        let kpis = if named.is_empty() { spec.analysis.kpis_for(&items) } else { named };
        for kpi in &kpis {
            match warnings::unseen_input(spec, reader, &items, &kpi.formula) {
                Some(problem) if self.kpis.is_empty() => {
                    tracing::warn!("{} is empty: {problem}", kpi.name)
                }
                Some(problem) => return Err(Error::Usage(format!("{}: {problem}", kpi.name))),
                None => {}
            }
        }
        match (kpis.is_empty(), spec.analysis.kpis.is_empty()) {
            (true, true) => Err(Error::Usage("the spec has no KPIs; add them to its kpis.csv, or give it `packs`".into())),
            (true, false) => Err(Error::Usage(
                "the spec has no KPIs for this lake, which lacks the counters of its packs; add measures.csv or kpis.csv".into(),
            )),
            _ => Ok(kpis.into_iter().unique_by(|kpi| &kpi.name).collect()),
        }
    }

    fn traffic(&self, spec: &CompiledSpec, kpis: &[&Kpi]) -> Result<Formula> {
        let volume =
            || kpis.iter().copied().chain(&spec.analysis.kpis).find_map(|kpi| kpi.volume.clone());
        match &self.traffic {
            Some(sql) => spec
                .formula(sql, ResultType::Number)
                .map_err(|message| Error::Usage(format!("--traffic: {message}"))),
            None => volume().ok_or_else(|| {
                Error::Usage(
                    "no KPI has a volume that says which hour is busy; give --traffic item.field"
                        .into(),
                )
            }),
        }
    }
}

/// Computes `formulas` for each time and group. With `traffic`, only the busy hours are kept.
fn compute(
    evaluator: &Evaluator,
    formulas: &[&Formulas],
    traffic: Option<&Formula>,
) -> Result<DataFrame> {
    let named = formulas.iter().copied().flatten().map(|(name, formula)| (name.clone(), formula));
    let rows = evaluator
        .compute(&named.chain(traffic.map(|traffic| (TRAFFIC.into(), traffic))).collect_vec())?;
    if traffic.is_some() { evaluator.busiest(rows, TRAFFIC) } else { Ok(rows) }
}
