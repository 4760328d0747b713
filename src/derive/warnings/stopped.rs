//! Warns of a counter that stops arriving, as when an upgrade renames it or a measurement job is
//! switched off.

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::{CompiledSpec, FormulaInput};
use ranlake_spec::{HOUR, SECOND};

use crate::reader::{LakeReader, collect};
use crate::reporting::Report;
use crate::rollup::{Grain, Rollup};
use crate::{stale_rollups, times};

/// A warning for each input of a KPI that some stations used to send, and have since reported
/// without. Only the last day of `loaded` and the hour before it are examined.
pub fn stopped_counters(
    spec: &CompiledSpec,
    reader: &LakeReader,
    loaded: &RangeSet,
) -> Result<Vec<String>> {
    let Some((first, last)) = times::bounds(loaded).map(|hours| hours.into_inner()) else {
        return Ok(Vec::new());
    };
    let hours = RangeSet::from(first.max(last + 1 - times::DAY) - HOUR..=last);
    let (kpis, stale) =
        (spec.analysis.kpis_for(&reader.fields()), stale_rollups(spec, &reader.snapshot, &hours)?);
    let inputs =
        kpis.iter().flat_map(|kpi| &kpi.formula.inputs).filter(|input| input.column.is_counter());
    let (inputs, mut warnings) = (inputs.unique_by(|input| input.name()).collect_vec(), Vec::new());
    for rollup in Rollup::for_inputs(spec, reader.state(), inputs.iter().copied()) {
        if !stale.get(&rollup.table(Grain::Hour)).is_some_and(RangeSet::is_empty) {
            continue;
        }
        let own = inputs
            .iter()
            .copied()
            .filter(|input| input.item.as_deref() == rollup.item())
            .collect_vec();
        let stops = stopped_inputs(reader, &rollup, &own, &hours)?
            .into_iter()
            .into_group_map_by(|stop| stop.0);
        for (place, stations) in stops.into_iter().sorted_by_key(|(place, _)| *place) {
            let (input, (_, station, had)) = (own[place], &stations[0]);
            let needing =
                kpis.iter().filter(|kpi| kpi.formula.inputs.contains(input)).map(|kpi| &kpi.name);
            warnings.push(format!(
                "`{}`{} has stopped arriving from {} station(s) that had it, such as `{station}` after the hour of {}. It is needed by {}",
                input.name(),
                source_counters(spec, reader, input),
                stations.len(),
                spec.zone().show(*had),
                needing.format(", ")
            ));
        }
    }
    Ok(warnings)
}

/// For each input that a station has stopped sending: the input's index, the station, and the last
/// hour in which the station sent it.
///
/// An hourly measurement job may lag behind one that reports by the quarter. So an input counts as
/// stopped only once a later hour is covered for a whole period, or in full if the period is
/// longer.
fn stopped_inputs(
    reader: &LakeReader,
    rollup: &Rollup,
    inputs: &[&FormulaInput],
    hours: &RangeSet,
) -> Result<Vec<(usize, String, i64)>> {
    let each = |line: &dyn Fn(usize, &str) -> String| {
        inputs.iter().enumerate().map(|(place, input)| line(place, &input.column.name)).join(", ")
    };
    let lasts = each(&|place, name| {
        format!(r#"max(case when "{name}" is not null then cast(ts as bigint) end) as had_{place}"#)
    });
    let query = format!(
        "select l.station, l.period, l.lasts, cast(r.ts as bigint), r.seconds
         from (select station, period, make_array({}) as lasts, least({}) as earliest
               from (select station, max(period) as period, {lasts} from hours group by station)) l
         join reports r on l.station = r.station and cast(r.ts as bigint) > l.earliest and r.seconds > 0 order by 1",
        each(&|place, _| format!("had_{place}")),
        each(&|place, _| format!("had_{place}")),
    );
    let views = [
        ("hours", rollup.stored(reader, Grain::Hour, hours)?),
        ("reports", Report::during(reader, hours)?),
    ];
    let mut stops = Vec::new();
    for (station, period, lasts, hour, seconds) in
        collect::<(String, f64, Vec<Option<i64>>, i64, i64)>(reader.sql(&query, views)?)?
    {
        let is_over = |had: &i64| {
            hour > *had
                && hour >= had + period as i64 * SECOND
                && seconds >= (period as i64).min(3600)
        };
        let stopped = lasts
            .into_iter()
            .enumerate()
            .filter_map(|(place, had)| Some((place, had.filter(is_over)?)));
        stops.extend(stopped.map(|(place, had)| (place, station.clone(), had)));
    }
    Ok(stops.into_iter().unique().collect())
}

fn source_counters(spec: &CompiledSpec, reader: &LakeReader, input: &FormulaInput) -> String {
    let Some(measure) = spec.analysis.measure(&input.name()) else { return String::new() };
    let items = reader.fields();
    let definitions = measure
        .definitions
        .iter()
        .filter(|definition| items.iter().any(|fields| definition.is_possible_in(fields)));
    let mut fields = definitions
        .flat_map(|definition| definition.fields())
        .filter(|field| items.iter().any(|fields| fields.has(field)))
        .map(|field| &field.name)
        .unique()
        .peekable();
    if fields.peek().is_some() { format!(" (from {})", fields.format(", ")) } else { String::new() }
}
