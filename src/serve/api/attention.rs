//! The morning's list: the cells that need a person, and the counter that moved at each.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use datafusion::prelude::{DataFrame, cast, col, ident};
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_derive::{Episode, collect, times};
use ranlake_query::alerts::severity_rank;
use ranlake_spec::{Column, HOUR, Kind, RollUp};

use super::alerts;
use super::counters::{StoredCounter, behind};
use super::request::{ApiRequest, string_columns};
use super::sites::Site;

/// The open episodes that are not muted, those of one cell together, and the worst cell first.
/// `limit` counts cells.
pub fn cells(request: &ApiRequest) -> Result<DataFrame> {
    let (names, mut episodes) = (&request.spec.settings.names, alerts::in_scope(request)?);
    episodes.retain(|own| own.is_open() && own.muted.is_none());
    episodes.sort_by_cached_key(|own| (urgency(own), own.station.clone(), own.object.clone()));
    let mut cells = indexmap::IndexMap::<_, Vec<_>>::new();
    for episode in &episodes {
        let cell = episode.object.as_deref().map(|object| names.cell(object));
        cells.entry((names.site(&episode.station), cell)).or_default().push(episode.clone());
    }
    let cells = cells.into_values().take(request.params.limit()?.unwrap_or(usize::MAX));
    alerts::rows(request, &cells.flatten().collect_vec())
}

/// Sorts the most severe first, then the furthest from its usual value, and then the oldest.
fn urgency(episode: &Episode) -> impl Ord + use<> {
    let distance = episode.value.zip(episode.usual).map(|(value, usual)| distance(value, usual));
    (severity_rank(&episode.severity), Reverse(distance.map(f64::to_bits)), episode.started)
}

/// From 0 for equal values to 1 where either is nothing.
fn distance(one: f64, other: f64) -> f64 {
    (one - other).abs() / one.abs().max(other.abs()).max(f64::MIN_POSITIVE)
}

/// The counters behind `alert`, the one that moved most first. `value` is a counter's value in the
/// hour of `to`. `usual` is its median at that hour on the week's days before `from`, where the
/// episode started, or else in the hours before `from`.
pub fn moved(request: &ApiRequest) -> Result<DataFrame> {
    let (site, zone, (started, last)) =
        (Site::required(request)?, request.spec.zone(), request.range()?.into_inner());
    let hour = zone.hour(last);
    let days = (1..).map(|days| zone.add_days(hour, -days)).filter(|&own| own < started).take(7);
    let (days, hours) =
        (days.collect_vec(), (1..=3).map(|hours| zone.hour(started) - hours * HOUR).collect_vec());
    let read: RangeSet =
        days.iter().chain(&hours).chain([&hour]).map(|&own| times::hour(own)).collect();
    let mut rows = Vec::new();
    for counter in behind(request)?.into_iter().flatten().filter(|own| !own.column.array) {
        let values_by_hour = hourly_values(request, &site, counter, &read)?;
        let median = |hours: &[i64]| {
            let values = hours
                .iter()
                .filter_map(|own| values_by_hour.get(own).copied())
                .sorted_by(f64::total_cmp);
            values.as_slice().get(values.len() / 2).copied()
        };
        if let Some((&value, usual)) =
            values_by_hour.get(&hour).zip(median(&days).or(median(&hours)))
        {
            let StoredCounter { item, column: Column { name, source, .. }, .. } = counter;
            rows.push((item, name, source, value, usual));
        }
    }
    // One event against none says less than a hundred against ten.
    let change =
        |value: f64, usual: f64| (value - usual).abs() / (value.abs().max(usual.abs()) + 10.0);
    rows.sort_by(|a, b| change(b.3, b.4).total_cmp(&change(a.3, a.4)));
    let numbers = ["value", "usual"].map(|name| Column::new(name, Kind::Double));
    request.rows(&[&string_columns(["item", "field", "source"])[..], &numbers].concat(), &rows)
}

/// A counter's value for each hour at `times`. Sums are scaled to a whole hour, since periods of
/// files may differ from day to day.
fn hourly_values(
    request: &ApiRequest,
    site: &Site,
    counter: StoredCounter,
    times: &RangeSet,
) -> Result<BTreeMap<i64, f64>> {
    let value = cast(ident(&counter.column.name), DataType::Float64);
    let rows = counter.read(request, site, times)?.filter(value.clone().is_not_null())?;
    let samples: Vec<(i64, Option<i64>, f64)> =
        collect(rows.select([col("ts"), col("period"), value])?)?;
    let is_sum = request
        .spec
        .item(counter.item)
        .into_iter()
        .flat_map(|item| &item.fields)
        .all(|field| field.name != counter.column.name || field.over_time == RollUp::Sum);
    let by_hour = samples.into_iter().into_group_map_by(|own| request.spec.zone().hour(own.0));
    let mean = |samples: Vec<(i64, Option<i64>, f64)>| {
        let total: f64 = samples.iter().map(|own| own.2).sum();
        let seconds: i64 = samples.iter().unique_by(|own| own.0).filter_map(|own| own.1).sum();
        match is_sum {
            true if seconds > 0 => total * 3600.0 / seconds as f64,
            true => total,
            false => total / samples.len() as f64,
        }
    };
    Ok(by_hour.into_iter().map(|(hour, samples)| (hour, mean(samples))).collect())
}
