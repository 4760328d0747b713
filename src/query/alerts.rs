//! The episodes of a range of time and a part of the network.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use datafusion::prelude::DataFrame;
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_derive::formulas::{ObjectNaming, Scope};
use ranlake_derive::reporting::Directory;
use ranlake_derive::{Episode, LakeReader, PeriodAlert, collect};
use ranlake_formula::CompiledSpec;
use ranlake_ledger::TableRow;
use ranlake_spec::{Column, Kind};

use crate::rows::{frame, in_zone};

/// The most severe first. Any other severity sorts after these.
const SEVERITIES: [&str; 4] = ["critical", "major", "minor", "warning"];

pub fn severity_rank(severity: &str) -> usize {
    SEVERITIES.iter().position(|own| *own == severity).unwrap_or(SEVERITIES.len())
}

pub struct AlertQuery {
    pub range: RangeInclusive<i64>,
    pub only_open: bool,
    pub scope: Scope,
}

impl AlertQuery {
    /// The episodes as rows: the open ones first, then the most severe, and then the newest.
    pub fn plan(&self, spec: &CompiledSpec, reader: &LakeReader) -> Result<DataFrame> {
        const SHOWN: &str =
            "alert severity station object started raised ended value usual muted detail alert_id";
        reader.state().check_owner(spec)?;
        let mut episodes = self.episodes(spec, reader)?;
        episodes.sort_by_cached_key(|own| {
            let place = (own.alert.clone(), own.station.clone(), own.object.clone());
            (!own.is_open(), severity_rank(&own.severity), -own.started, place)
        });
        let rows = frame(reader, &Episode::schema().columns, &episodes)?;
        in_zone(rows.select_columns(&SHOWN.split(' ').collect_vec())?, spec.zone())
    }

    /// The episodes that overlap the range, and whose subjects lie at least partly in the scope.
    pub fn episodes(&self, spec: &CompiledSpec, reader: &LakeReader) -> Result<Vec<Episode>> {
        let (first, last) = self.range.clone().into_inner();
        let since = if self.only_open { i64::MAX } else { first.saturating_add(1) };
        let mut episodes = Episode::since(&reader.snapshot, since, |own| own.started <= last)?;
        if self.scope.conditions().is_empty() {
            return Ok(episodes);
        }
        let mut alerts = PeriodAlert::declared(spec, reader.state());
        alerts.retain(PeriodAlert::is_of_groups);
        let of_sites =
            episodes.iter().filter(|own| alerts.iter().all(|alert| alert.name != own.alert));
        let mut wanted = self.of_sites(spec, reader, of_sites)?;
        for alert in &alerts {
            let own = episodes.iter().filter(|own| own.alert == alert.name);
            wanted.extend(self.of_groups(alert, reader, own)?);
        }
        episodes.retain(|episode| wanted.contains(&episode.alert_id));
        Ok(episodes)
    }

    /// The ids of those `episodes` whose groups, such as cities, had a cell in scope when they were
    /// raised.
    fn of_groups<'e>(
        &self,
        alert: &PeriodAlert,
        reader: &LakeReader,
        episodes: impl Iterator<Item = &'e Episode> + Clone,
    ) -> Result<Vec<String>> {
        let raised = episodes.clone().map(|own| own.raised.unwrap_or(own.started));
        let times: RangeSet = raised.map(|time| alert.period_around(time)).collect();
        let groups: BTreeSet<_> = alert.subjects_within(reader, &times, self.scope.clone())?;
        let wanted =
            episodes.filter(|own| groups.contains(&(own.station.clone(), own.object.clone())));
        Ok(wanted.map(|own| own.alert_id.clone()).collect())
    }

    /// The ids of those `episodes` that are in scope. One that names a site stands for each of its
    /// stations, and one without an object for each of its cells.
    fn of_sites<'e>(
        &self,
        spec: &CompiledSpec,
        reader: &LakeReader,
        episodes: impl Iterator<Item = &'e Episode>,
    ) -> Result<HashSet<String>> {
        let (names, list) = (&spec.settings.names, spec.analysis.objects.as_deref());
        let (directory, mut places) =
            (Directory::at(reader, names, *self.range.end())?, Vec::new());
        let is_whole = self.scope.needs_whole_objects();
        let known = self
            .scope
            .tells_objects_apart()
            .then(|| PeriodAlert::known_cells(reader, *self.range.end()));
        let known = known.transpose()?.into_iter().flatten().into_group_map();
        for Episode { alert_id, station, object, started, .. } in episodes {
            for station in directory.stations_of(station).chain([station]).unique() {
                let listed = list.into_iter().flat_map(|list| {
                    list.rows_of(station, names).map(|row| &list.rows[row].object)
                });
                let all = listed.chain(known.get(station).into_iter().flatten());
                for object in all.filter(|_| object.is_none()).chain([object]) {
                    let object =
                        object.as_deref().map(|own| if is_whole { own } else { names.cell(own) });
                    places.push((alert_id, *started.max(self.range.start()), station, object));
                }
            }
        }
        let mut columns =
            ["alert_id", "ts", "station", "object"].map(|own| Column::new(own, Kind::String));
        columns[1].kind = Kind::Timestamp;
        let naming = if is_whole { ObjectNaming::Whole } else { ObjectNaming::ShortNames };
        let rows = self.scope.apply(frame(reader, &columns, &places)?, naming)?;
        let ids: Vec<(String,)> = collect(rows.select_columns(&["alert_id"])?)?;
        Ok(ids.into_iter().map(|id| id.0).collect())
    }
}
