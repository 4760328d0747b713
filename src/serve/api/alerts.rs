//! The episodes in a range and scope: counted, or filtered, sorted and paged.

use std::cmp::Reverse;

use datafusion::prelude::DataFrame;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_derive::formulas::Scope;
use ranlake_derive::{Episode, PeriodAlert};
use ranlake_ledger::TableRow;
use ranlake_query::alerts::{AlertQuery, severity_rank};
use ranlake_spec::{Column, Kind, suggest};

use super::params::bad_param;
use super::request::{ApiRequest, string_columns};

/// The episodes that overlap the range and pass the request's filters of place.
pub fn in_scope(request: &ApiRequest) -> Result<Vec<Episode>> {
    let (ApiRequest { spec, reader, params }, names) = (*request, &request.spec.settings.names);
    let query = AlertQuery { range: request.range()?, only_open: false, scope: request.scope()? };
    let (mut episodes, is_muted) = (query.episodes(spec, reader)?, params.parsed("muted")?);
    episodes.retain(|Episode { station, muted, .. }| {
        let is_at = |site: &str| {
            site == names.site(station) || [site, names.site(site)].contains(&station.as_str())
        };
        params.text("station").is_none_or(|own| own == station)
            && params.text("site").is_none_or(is_at)
            && is_muted.is_none_or(|is_muted: bool| is_muted == muted.is_some())
    });
    Ok(episodes)
}

/// The rows of `episodes`, with the short names of their places.
pub fn rows(request: &ApiRequest, episodes: &[Episode]) -> Result<DataFrame> {
    #[derive(serde::Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        episode: &'a Episode,
        site: &'a str,
        cell: Option<&'a str>,
        tag: Option<String>,
    }
    let (names, directory) =
        (&request.spec.settings.names, request.directory_at(*request.range()?.end())?);
    let rows = episodes.iter().map(|episode| Row {
        episode,
        site: names.site(&episode.station),
        cell: episode.object.as_deref().map(|object| names.cell(object)),
        tag: directory.tag(&episode.station, names),
    });
    let columns = [Episode::schema().columns, string_columns(["site", "cell", "tag"]).into()];
    request.rows(&columns.concat(), &rows.collect_vec())
}

/// One page of episodes. Open episodes come first, whatever `sort` says.
pub fn episodes(request: &ApiRequest) -> Result<DataFrame> {
    let (params, names) = (request.params, &request.spec.settings.names);
    let state = params.choice("state", &["open", "ended"])?;
    let sort = params.choice("sort", &["started", "severity", "alert", "site"])?;
    let mut episodes = in_scope(request)?;
    episodes.retain(|episode| {
        params.text("alert").is_none_or(|alert| alert == episode.alert)
            && params.text("severity").is_none_or(|severity| severity == episode.severity)
            && state.is_none_or(|state| (state == "open") == episode.is_open())
    });
    episodes.sort_by_cached_key(|own| {
        let key = match sort {
            Some("severity") => (severity_rank(&own.severity), String::new()),
            Some("alert") => (0, own.alert.clone()),
            Some("site") => (0, names.site(&own.station).into()),
            _ => Default::default(),
        };
        let subject = (own.station.clone(), own.object.clone(), own.alert.clone());
        (!own.is_open(), key, Reverse(own.started), subject)
    });
    let page = episodes.into_iter().skip(params.parsed("offset")?.unwrap_or(0));
    rows(request, &page.take(params.limit()?.unwrap_or(usize::MAX)).collect_vec())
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

/// The values that an alert judged for one subject, and what it took for usual.
pub fn usual(request: &ApiRequest) -> Result<DataFrame> {
    let ApiRequest { spec, reader, params } = *request;
    let (name, station) = (params.required("alert")?, params.required("station")?);
    let alerts = PeriodAlert::declared(spec, reader.state());
    let alert = alerts
        .iter()
        .find(|own| own.name == name)
        .ok_or_else(|| bad_param("alert", suggest(name, alerts.iter().map(|own| own.name))))?;
    let (range, mut scope) = (request.range()?, Scope::new(spec));
    if !alert.is_of_groups() {
        let directory = request.directory_at(*range.end())?;
        let stations = directory.stations_of(station).map(String::as_str).chain([station]);
        scope = scope.having("station", &stations.collect_vec())?;
    }
    let subject = (station.into(), params.text("object").map(Into::into));
    alert.course(reader, &range.into(), scope, subject)
}
