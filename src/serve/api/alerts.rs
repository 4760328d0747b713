//! The episodes in a range and scope: counted, or filtered, sorted and paged.

use std::cmp::Reverse;

use datafusion::prelude::DataFrame;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_derive::Episode;
use ranlake_ledger::TableRow;
use ranlake_spec::{Column, InventoryScope, Kind};

use super::request::{ApiRequest, AttributeFilter, string_columns};
use super::sites::StationDirectory;

/// The most severe first. Any other severity sorts after these.
const SEVERITIES: [&str; 4] = ["critical", "major", "minor", "warning"];

fn severity_rank(severity: &str) -> usize {
    SEVERITIES.iter().position(|own| *own == severity).unwrap_or(SEVERITIES.len())
}

/// The episodes that overlap the range and pass the request's filters of place.
fn in_scope(request: &ApiRequest) -> Result<Vec<Episode>> {
    let (ApiRequest { spec, reader, params }, (first, last)) =
        (*request, request.range()?.into_inner());
    let (names, filters) = (&spec.settings.names, request.attribute_filters()?);
    let is_wanted = |Episode { station, started, ended, .. }: &Episode| {
        *started <= last
            && *ended != Some(first)
            && params.text("station").is_none_or(|own| own == station)
            && params.text("site").is_none_or(|site| site == station || site == names.site(station))
    };
    let mut episodes = Episode::since(&reader.snapshot, first, is_wanted)?;
    if filters.is_empty() {
        return Ok(episodes);
    }
    // An episode of a KPI alert names a site or a group, but the lists may name stations. So each
    // site's stations are looked up too.
    let stations = StationDirectory::at(request, last)?
        .stations
        .into_keys()
        .into_group_map_by(|own| names.site(own).to_string());
    let has = |episode: &Episode, own: &AttributeFilter| {
        let of = episode.object.as_deref().map(|object| InventoryScope::Cell(names.cell(object)));
        let time = episode.started.max(first);
        let is_listed = |station: &String| match of.filter(|_| own.list.has_objects) {
            None if own.list.has_objects => {
                own.list.rows_of(station, names).any(|row| own.matches(row))
            }
            of => own
                .list
                .find(station, of.unwrap_or(InventoryScope::Station), time, names)
                .is_some_and(|row| own.matches(row)),
        };
        [&episode.station]
            .into_iter()
            .chain(stations.get(&episode.station).into_iter().flatten())
            .any(is_listed)
            || episode.object.is_none() && episode.station.split(", ").contains(own.value)
    };
    episodes.retain(|episode| filters.iter().all(|own| has(episode, own)));
    Ok(episodes)
}

/// One page of episodes. Open episodes come first, whatever `sort` says.
pub fn episodes(request: &ApiRequest) -> Result<DataFrame> {
    let (params, names) = (request.params, &request.spec.settings.names);
    let (state, sort) = (
        params.choice("state", &["open", "ended"])?,
        params.choice("sort", &["started", "severity", "alert", "site"])?,
    );
    let mut episodes = in_scope(request)?;
    episodes.retain(|episode| {
        params.text("alert").is_none_or(|alert| alert == episode.alert)
            && params.text("severity").is_none_or(|severity| severity == episode.severity)
            && state.is_none_or(|state| (state == "open") == episode.is_open())
    });
    episodes.sort_by_cached_key(|own| {
        let key = match sort {
            Some("severity") => (severity_rank(&own.severity), ""),
            Some("alert") => (0, own.alert.as_str()),
            Some("site") => (0, names.site(&own.station)),
            _ => (0, ""),
        };
        (
            !own.is_open(),
            key.0,
            key.1.to_string(),
            Reverse(own.started),
            own.station.clone(),
            own.object.clone(),
            own.alert.clone(),
        )
    });
    let page = episodes
        .iter()
        .skip(params.parsed("offset")?.unwrap_or(0))
        .take(params.limit()?.unwrap_or(usize::MAX));
    let rows =
        page.map(|Episode { alert_id, alert, severity, station, object, started, ended }| {
            let cell = object.as_deref().map(|object| names.cell(object));
            (alert_id, alert, severity, station, object, started, ended, names.site(station), cell)
        });
    request.rows(
        &[Episode::schema().columns, string_columns(["site", "cell"]).into()].concat(),
        &rows.collect_vec(),
    )
}

/// The numbers of open and ended episodes of each alert, the most severe first.
pub fn counts(request: &ApiRequest) -> Result<DataFrame> {
    let by_alert = in_scope(request)?.into_iter().into_group_map_by(|own| {
        (severity_rank(&own.severity), own.severity.clone(), own.alert.clone())
    });
    let rows = by_alert.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).map(
        |((_, severity, alert), episodes)| {
            let open = episodes.iter().filter(|episode| episode.is_open()).count();
            (alert, severity, open as i64, (episodes.len() - open) as i64)
        },
    );
    let counts = ["open", "ended"].map(|name| Column::new(name, Kind::Long));
    request.rows(&[string_columns(["alert", "severity"]), counts].concat(), &rows.collect_vec())
}
