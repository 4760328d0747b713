//! Alerts that are evaluated on whole periods of rolled-up data: sleeping cells, and KPI alerts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, Expr, cast, coalesce, col, concat_ws, ident, lit};
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::{Better, CompiledSpec, KpiAlert, Sleeping, Threshold};
use ranlake_ledger::{State, item_table};
use ranlake_spec::{Every, HOUR, Kind, Zone};
use serde_json::{Value, json};

use crate::formulas::{Evaluator, Scope, Shift, covered_seconds};
use crate::reach::Reach;
use crate::reader::LakeReader;
use crate::rollup::{Grain, Rollup};
use crate::times;
use crate::times::DAY;

#[derive(Clone, Copy, serde::Serialize)]
enum PeriodRule<'a> {
    Sleeping(&'a Sleeping),
    Kpi(&'a KpiAlert),
}

pub struct PeriodAlert<'a> {
    spec: &'a CompiledSpec,
    rule: PeriodRule<'a>,
    pub name: &'a str,
    pub severity: &'a str,
    /// How many bad periods in a row start an episode.
    pub periods: u32,
    every: Every,
    pub reach: Reach,
    /// The roll-ups that its formulas read.
    pub rollups: Vec<Rollup>,
}

impl<'a> PeriodAlert<'a> {
    pub fn all(spec: &'a CompiledSpec, state: &State) -> Vec<Self> {
        let sleeping = spec.analysis.sleeping.iter().map(PeriodRule::Sleeping);
        let rules = sleeping.chain(spec.analysis.kpi_alerts.iter().map(PeriodRule::Kpi));
        rules.map(|rule| Self::new(spec, state, rule)).collect()
    }

    fn new(spec: &'a CompiledSpec, state: &State, rule: PeriodRule<'a>) -> Self {
        let (name, severity, periods) = match rule {
            PeriodRule::Sleeping(Sleeping { name, severity, periods, .. })
            | PeriodRule::Kpi(KpiAlert { name, severity, periods, .. }) => {
                (name, severity, *periods)
            }
        };
        let (every, days, formulas): (_, _, Vec<_>) = match rule {
            PeriodRule::Sleeping(own) => (Every::Hour, own.days, own.formulas().collect()),
            PeriodRule::Kpi(KpiAlert { every, bad, kpi, .. }) => (
                *every,
                if matches!(bad, Threshold::WorseBy(_)) { 7 } else { 0 },
                kpi.formulas().collect(),
            ),
        };
        // The bad periods that start an episode may have a night without a verdict between them.
        let longest = every.row_period().longest();
        let earlier =
            if periods > 1 { i64::from(periods - 1) * longest + longest.max(12 * HOUR) } else { 0 };
        let reach = Reach { days, earlier, ..Reach::within(every.row_period()) };
        let rollups = Rollup::for_inputs(spec, state, formulas.iter().flat_map(|own| &own.inputs));
        Self { spec, rule, name, severity, periods, every, reach, rollups }
    }

    /// The rule, and all else in the spec that decides which objects make up each of its groups.
    pub fn definition(&self) -> Value {
        let scope = self.scope().ok();
        let uses_lists =
            |scope: &&Scope| scope.keys().iter().any(|key| scope.list_of(key).is_some());
        let lists = scope.as_ref().filter(uses_lists).map(|_| self.spec.lists_hash());
        json!([self.rule, scope.as_ref().map(Scope::keys), lists, self.spec.settings.names.rules()])
    }

    fn reads_measures(&self) -> bool {
        self.rollups.iter().any(|rollup| rollup.item().is_none())
    }

    fn scope(&self) -> Result<Scope> {
        Scope::new(self.spec).grouped(match self.rule {
            PeriodRule::Sleeping(_) if self.reads_measures() => "cell",
            PeriodRule::Sleeping(_) => "object",
            PeriodRule::Kpi(rule) => &rule.by,
        })
    }

    /// The times at which it can be evaluated. Quarters, and measures by object, are in no roll-up,
    /// so those need the items' own rows.
    pub fn readable(&self, state: &State) -> RangeSet {
        let by_object = || self.scope().is_ok_and(|scope| scope.needs_whole_objects());
        let needs_rows = self.every == Every::Quarter || self.reads_measures() && by_object();
        let items = self.rollups.iter().flat_map(Rollup::items).filter(|_| needs_rows);
        times::since(items.filter_map(|item| state.first_kept_time(&item_table(item))).max())
    }

    /// A row for each subject and each period in `range` that has a verdict, with the columns
    /// `station`, `object`, `ts` and `matches`.
    pub fn verdicts(&self, reader: &LakeReader, range: RangeInclusive<i64>) -> Result<DataFrame> {
        let (zone, times) =
            (self.spec.zone(), self.reach.whole_periods(&range.into(), self.spec.zone()));
        let earlier = times::whole_hours(
            &times::on_other_days(&times, -i64::from(self.reach.days)..=-1, zone),
            zone,
        );
        let (now, earlier) = (self.values(reader, &times)?, || self.values(reader, &earlier));
        let (rows, matches) = match self.rule {
            PeriodRule::Sleeping(Sleeping { share, min_traffic: least, .. }) => (
                self.with_baseline(reader, now, earlier()?.filter(col("available"))?)?,
                // An hour whose usual traffic is too low has no verdict, so an episode lasts
                // through the night.
                format!(
                    "case when not available or value >= {share:?} * greatest(usual, {least:?}) then false
                          when available and days >= 2 and usual >= {least:?} then true end"
                ),
            ),
            PeriodRule::Kpi(KpiAlert { bad: Threshold::Above(limit), .. }) => (now, format!("value > {limit:?}")),
            PeriodRule::Kpi(KpiAlert { bad: Threshold::Below(limit), .. }) => (now, format!("value < {limit:?}")),
            PeriodRule::Kpi(KpiAlert { bad: Threshold::WorseBy(limit), kpi, .. }) => {
                let loss = if kpi.better == Some(Better::High) { "usual - value" } else { "value - usual" };
                (self.with_baseline(reader, now, earlier()?)?, format!("case when days >= 2 then {loss} > {limit:?} end"))
            }
        };
        let query = format!(
            "select * from (select station, object, ts, {matches} as matches from rows) where matches is not null"
        );
        reader.sql(&query, [("rows", rows)])
    }

    /// A row for each subject and each period that has enough data, with the columns `station`,
    /// `object`, `ts`, `value` and `available`.
    fn values(&self, reader: &LakeReader, times: &RangeSet) -> Result<DataFrame> {
        /// An hour with fewer seconds of samples says too little about its traffic.
        const LEAST_SECONDS: u32 = 1800;
        let (spec, every, times) =
            (self.spec, self.every, &times.intersection(&self.readable(reader.state())));
        let seconds;
        let formulas = match self.rule {
            PeriodRule::Sleeping(Sleeping { traffic, available, .. }) => {
                seconds =
                    covered_seconds(traffic.inputs.first().and_then(|input| input.item.as_deref()));
                let mut formulas = vec![("value".into(), traffic), ("seconds".into(), &seconds)];
                formulas.extend(available.iter().map(|formula| ("available".into(), formula)));
                formulas
            }
            PeriodRule::Kpi(KpiAlert { kpi, .. }) => {
                let mut formulas = vec![("value".into(), &kpi.formula)];
                formulas.extend(kpi.volume.iter().map(|formula| ("volume".into(), formula)));
                formulas
            }
        };
        // The alert becomes due only once the hours that it reads are rolled up, so none is stale.
        let stale: BTreeMap<_, _> =
            self.rollups.iter().map(|own| (own.table(Grain::Hour), RangeSet::default())).collect();
        let (scope, suspect) = (&self.scope()?, spec.settings.quality.suspect);
        let evaluator = Evaluator {
            spec,
            reader,
            times,
            every,
            scope,
            stale: &stale,
            suspect,
            shift: Shift::default(),
        };
        let mut rows = evaluator.compute(&formulas)?;
        if every == Every::BusyHour {
            rows = evaluator.busiest(rows, "volume")?;
        }
        let (value, says_enough, available) = match self.rule {
            PeriodRule::Sleeping(rule) => (
                col("value") * lit(3600) / col("seconds"),
                col("seconds").gt_eq(lit(LEAST_SECONDS)),
                rule.available.as_ref().map_or(lit(true), |_| col("available")),
            ),
            PeriodRule::Kpi(rule) => (
                col("value"),
                rule.min_volume.map_or(lit(true), |least| col("volume").gt_eq(lit(least))),
                lit(true),
            ),
        };
        let [station, object] = subject_columns(scope);
        let columns = [
            station.alias("station"),
            object.alias("object"),
            col("ts"),
            value.alias("value"),
            available.alias("available"),
        ];
        Ok(rows.filter(says_enough.and(col("value").is_not_null()))?.select(columns)?)
    }

    /// Adds two columns to `now`: `usual`, the median at the same time of day in `earlier`, and
    /// `days`, the number of values behind that median.
    fn with_baseline(
        &self,
        reader: &LakeReader,
        now: DataFrame,
        earlier: DataFrame,
    ) -> Result<DataFrame> {
        let (zone, every): (Zone, _) = (self.spec.zone(), self.every.row_period());
        let on_the_clock = move |time| match zone.local(time).naive_local() {
            local if every == Every::Day => {
                chrono::NaiveDateTime::from(local.date()).and_utc().timestamp_micros()
            }
            local => local.and_utc().timestamp_micros(),
        };
        reader.session.register_udf(times::udf("clock", Kind::Long, on_the_clock));
        let reach = i64::from(self.reach.days) * DAY;
        let query = format!(
            "select n.station, n.object, n.ts, n.value, n.available, median(e.value) as usual, count(e.value) as days
             from now n left join earlier e
               on n.station = e.station and coalesce(n.object, '') = coalesce(e.object, '')
              and clock(n.ts) % {DAY} = clock(e.ts) % {DAY} and clock(n.ts) - clock(e.ts) between {DAY} and {reach}
             group by 1, 2, 3, 4, 5"
        );
        reader.sql(&query, [("now", now), ("earlier", earlier)])
    }
}

/// The `station` and `object` of an episode. An alert by cell has the site and the cell. An alert
/// by a larger group, such as a region, has the group's name and NULL.
fn subject_columns(scope: &Scope) -> [Expr; 2] {
    let text = |key: &str| cast(ident(key), arrow::datatypes::DataType::Utf8);
    let (objects, groups): (Vec<_>, Vec<_>) = scope
        .keys()
        .into_iter()
        .partition(|key| scope.is_by_object() && ["object", "@cell"].contains(key));
    let names = groups.into_iter().map(|key| coalesce(vec![text(key), lit("")])).collect_vec();
    let station = if names.is_empty() { lit("network") } else { concat_ws(lit(", "), names) };
    [station, objects.last().map_or(lit(ScalarValue::Utf8(None)), |key| text(key))]
}
