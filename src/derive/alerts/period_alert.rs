//! Alerts that are evaluated on whole periods of rolled-up data: sleeping cells, and KPI alerts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, Expr, cast, coalesce, col, concat_ws, ident, lit};
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::{Better, CompiledSpec, Formula, KpiAlert, Sleeping, Threshold};
use ranlake_ledger::State;
use ranlake_spec::{Every, HOUR, Kind, Zone};

use crate::formulas::{Evaluator, Scope, Shift, covered_seconds};
use crate::reader::LakeReader;
use crate::rollup::{Grain, Rollup};
use crate::times;
use crate::times::DAY;

#[derive(Clone, Copy)]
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
    /// How many earlier days make up the baseline.
    days: u32,
    /// The roll-ups that its formulas read.
    pub rollups: Vec<Rollup>,
}

impl<'a> PeriodAlert<'a> {
    pub fn all(spec: &'a CompiledSpec, state: &State) -> Vec<Self> {
        let rules = spec.analysis.sleeping.iter().map(PeriodRule::Sleeping);
        let alert = |rule| {
            let (name, severity, periods, every, days, formulas): (_, _, _, _, _, Vec<_>) =
                match rule {
                    PeriodRule::Sleeping(own) => (
                        &own.name,
                        &own.severity,
                        own.periods,
                        Every::Hour,
                        own.days,
                        own.formulas().collect(),
                    ),
                    PeriodRule::Kpi(own) => {
                        let days = if matches!(own.bad, Threshold::WorseBy(_)) { 7 } else { 0 };
                        (
                            &own.name,
                            &own.severity,
                            own.periods,
                            own.every,
                            days,
                            own.kpi.formulas().collect(),
                        )
                    }
                };
            let rollups =
                Rollup::for_inputs(spec, state, formulas.iter().flat_map(|own| &own.inputs));
            Self { spec, rule, name, severity, periods, every, days, rollups }
        };
        rules.chain(spec.analysis.kpi_alerts.iter().map(PeriodRule::Kpi)).map(alert).collect()
    }

    /// A text that changes whenever the alert's episodes must be computed again. Lakes store its
    /// hash, so the wording must stay as it is.
    pub fn definition(&self, state: &State) -> String {
        let (spec, severity) = (self.spec, self.severity);
        let of_rollup = |item: Option<&str>| {
            let rollup = item.map_or_else(
                || Rollup::for_measures(spec, state),
                |item| Rollup::for_item(spec, state, item),
            );
            rollup.definition(state, Grain::Hour)
        };
        let read = |formulas: &[&Formula]| {
            let items = formulas
                .iter()
                .flat_map(|formula| &formula.inputs)
                .map(|input| input.item.as_deref());
            items.unique().map(of_rollup).join(" ")
        };
        // A formula may name a KPI, whose definition can change while the formula's text stays.
        let meaning = |formula: &&Formula| match formula
            .inputs
            .iter()
            .all(|input| formula.sql.to_lowercase().contains(&input.column.name))
        {
            true => formula.sql.clone(),
            false => formula.expression.to_string(),
        };
        let periods =
            if self.periods > 1 { format!(" for {}", self.periods) } else { String::new() };
        match self.rule {
            PeriodRule::Sleeping(rule @ Sleeping { share, days, min_traffic, .. }) => {
                let formulas = rule.formulas().collect_vec();
                let texts = formulas.iter().map(meaning).join(" ");
                format!(
                    "{texts} {share} {days} {min_traffic} {severity} {}{periods}",
                    read(&formulas)
                )
            }
            PeriodRule::Kpi(KpiAlert { kpi, by, every, bad, min_volume, .. }) => {
                let formulas = kpi.formulas().collect_vec();
                let uses_lists = spec
                    .analysis
                    .attributes()
                    .any(|name| by.split(',').any(|own| own.trim() == name));
                let lists = ["stations", "objects"]
                    .map(|table| spec.folder.table_hash(table).filter(|_| uses_lists));
                format!(
                    "{} {:?} {by} {every:?} {bad:?} {min_volume:?} {severity} {lists:?} {}{}{periods}",
                    formulas.iter().map(|formula| &formula.expression).format(" "),
                    kpi.better,
                    read(&formulas),
                    spec.settings.names.rules()
                )
            }
        }
    }

    /// The longest time from the first to the last of the bad periods that start an episode. It
    /// allows for a night of periods without a verdict between them.
    pub fn reach(&self) -> i64 {
        let period = self.every.row_period().longest();
        if self.periods > 1 {
            i64::from(self.periods - 1) * period + period.max(12 * HOUR)
        } else {
            0
        }
    }

    /// How many times each hour is read: once for itself, and once for each day of the baseline.
    pub fn reads_per_hour(&self) -> u64 {
        u64::from(self.days) + 1
    }

    pub fn whole_periods(&self, times: &RangeSet) -> RangeSet {
        let around = |time: &i64| self.every.row_period().period_around(*time, self.spec.zone());
        times
            .ranges()
            .map(|range| *around(range.start()).start()..=*around(range.end()).end())
            .collect()
    }

    /// The periods whose verdict may change when `hours` change: their own, later ones whose
    /// baseline they are in, and earlier ones whose run of bad periods they may complete. `extent`
    /// is the times for which the alert has input.
    pub fn affected(&self, hours: &RangeSet, extent: &RangeSet) -> RangeSet {
        let zone = self.spec.zone();
        let later =
            times::whole_hours(&times::on_other_days(hours, 1..=self.days.into(), zone), zone);
        let periods = self.whole_periods(&hours.union(&later.intersection(extent)));
        let earlier: RangeSet =
            periods.ranges().map(|range| range.start() - self.reach()..=*range.end()).collect();
        periods.union(&self.whole_periods(&earlier.intersection(&self.whole_periods(extent))))
    }

    /// A row for each subject and each period in `range` that has a verdict, with the columns
    /// `station`, `object`, `ts` and `matches`.
    pub fn verdicts(&self, reader: &LakeReader, range: RangeInclusive<i64>) -> Result<DataFrame> {
        let (zone, times) = (self.spec.zone(), self.whole_periods(&range.into()));
        let earlier = times::whole_hours(
            &times::on_other_days(&times, -i64::from(self.days)..=-1, zone),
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
        let (spec, every) = (self.spec, self.every);
        let seconds;
        let (by, formulas) = match self.rule {
            PeriodRule::Sleeping(Sleeping { traffic, available, .. }) => {
                seconds =
                    covered_seconds(traffic.inputs.first().and_then(|input| input.item.as_deref()));
                let reads_measures = self.rollups.iter().any(|own| own.item().is_none());
                let mut formulas = vec![("value".into(), traffic), ("seconds".into(), &seconds)];
                formulas.extend(available.iter().map(|formula| ("available".into(), formula)));
                (if reads_measures { "cell" } else { "object" }, formulas)
            }
            PeriodRule::Kpi(KpiAlert { by, kpi, .. }) => {
                let mut formulas = vec![("value".into(), &kpi.formula)];
                formulas.extend(kpi.volume.iter().map(|formula| ("volume".into(), formula)));
                (by.as_str(), formulas)
            }
        };
        // The alert becomes due only once the hours that it reads are rolled up, so none is stale.
        let stale: BTreeMap<_, _> =
            self.rollups.iter().map(|own| (own.table(Grain::Hour), RangeSet::default())).collect();
        let (scope, suspect) = (&Scope::new(spec).grouped(by)?, spec.settings.quality.suspect);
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
        let reach = i64::from(self.days) * DAY;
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
