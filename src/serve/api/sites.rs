//! Finds sites and cells by their full or short names, and gives the sites' coordinates.

use std::collections::BTreeMap;

use datafusion::prelude::{DataFrame, col, lit, lower, strpos};
use itertools::Itertools;
use ranlake_base::{Error, RangeSet, Result};
use ranlake_derive::rollup::{Grain, Rollup};
use ranlake_derive::{Completeness, Report, collect, times};
use ranlake_formula::CompiledSpec;
use ranlake_ledger::TableRow;
use ranlake_spec::{Column, InventoryScope, Kind, suggest};

use super::params::bad_param;
use super::request::{ApiRequest, string_columns};

/// The stations that are expected or have reported, as of one hour.
pub struct StationDirectory {
    /// Each station, with the last hour in which it reported.
    pub stations: BTreeMap<String, Option<i64>>,
    hour: Option<i64>,
}

impl StationDirectory {
    /// The directory of the newest hour up to `time`. It includes the stations that reported in the
    /// week before that hour.
    pub fn at(request: &ApiRequest, time: i64) -> Result<Self> {
        let hours = times::extent(&request.reader.snapshot, Completeness::TABLE)?;
        let last =
            times::bounds(&hours.intersection(&(i64::MIN..=time).into())).or(times::bounds(&hours));
        let hour = last.map(|hours| request.spec.zone().hour(*hours.end()));
        let reports = Report::during(request.reader, &hour.into_iter().map(times::hour).collect())?;
        let stations: Vec<(String, Option<i64>)> =
            collect(reports.select_columns(&["station", "last_seen"])?)?;
        Ok(Self { stations: stations.into_iter().collect(), hour })
    }
}

/// The stations of one site, and the last hour in which any of them reported.
pub struct Site {
    pub name: String,
    pub stations: Vec<String>,
    pub last_seen: Option<i64>,
}

impl Site {
    /// The site that the parameter `site` names, by its own name or by that of one of its stations.
    pub fn from_request(request: &ApiRequest) -> Result<Option<Self>> {
        let Some(given) = request.params.text("site").map(str::trim) else { return Ok(None) };
        let (names, mut advice) = (&request.spec.settings.names, String::new());
        for time in [*request.range()?.end(), i64::MAX] {
            let StationDirectory { stations, .. } = StationDirectory::at(request, time)?;
            let name = if stations.contains_key(given) { names.site(given) } else { given };
            let own =
                stations.iter().filter(|(station, _)| names.site(station) == name).collect_vec();
            if !own.is_empty() {
                let (last_seen, stations) = (
                    own.iter().filter_map(|own| *own.1).max(),
                    own.iter().map(|own| own.0.clone()).collect(),
                );
                return Ok(Some(Self { name: name.into(), stations, last_seen }));
            }
            advice = suggest(given, stations.keys().map(|station| names.site(station)));
        }
        Err(Error::Usage(format!("No such station: `{given}`; {advice}")))
    }

    pub fn required(request: &ApiRequest) -> Result<Self> {
        Self::from_request(request)?.ok_or_else(|| bad_param("site", "it is missing"))
    }

    pub fn filter(&self, rows: DataFrame) -> Result<DataFrame> {
        Ok(rows.filter(col("station").in_list(self.stations.iter().map(lit).collect(), false))?)
    }
}

/// A row for each station of a site, with its attributes.
pub fn site(request: &ApiRequest) -> Result<DataFrame> {
    let (site, time, names) =
        (Site::required(request)?, *request.range()?.end(), &request.spec.settings.names);
    let about = |station: &str| {
        let list = request.spec.analysis.stations.as_ref()?;
        let values = list
            .attributes
            .iter()
            .zip(&list.rows[list.find(station, InventoryScope::Station, time, names)?].values);
        Some(
            values
                .filter_map(|(name, value)| Some(format!("{name} {}", value.as_ref()?)))
                .join(" · "),
        )
    };
    let rows = site
        .stations
        .iter()
        .map(|station| (&site.name, station, about(station), site.last_seen))
        .collect_vec();
    request.rows(
        &[
            &string_columns(["site", "station", "about"])[..],
            &[Column::new("last_seen", Kind::Timestamp)],
        ]
        .concat(),
        &rows,
    )
}

/// The sites and cells whose full or short name contains `text`, the closest match first.
pub fn search(request: &ApiRequest) -> Result<DataFrame> {
    const MAX_RESULTS: usize = 12;
    let (text, names) =
        (request.params.required("text")?.trim().to_lowercase(), &request.spec.settings.names);
    let directory = StationDirectory::at(request, i64::MAX)?;
    let has_text = |station: &&String| station.to_lowercase().contains(&text);
    let stations =
        directory.stations.keys().filter(has_text).map(|station| (station.clone(), None));
    let day = times::whole_days(&directory.hour.into_iter().collect(), request.spec.zone());
    let cells =
        cells_with(request, &text, &day)?.into_iter().map(|(station, cell)| (station, Some(cell)));
    let closeness = |(station, cell): &(String, Option<String>)| {
        let name = cell.as_deref().unwrap_or(names.site(station)).to_lowercase();
        (name != text, !name.contains(&text), cell.is_some(), name.len(), name)
    };
    let found = stations.chain(cells).sorted_by_cached_key(closeness);
    let found = found.map(|(station, cell)| (names.site(&station).to_string(), cell, station));
    request.rows(
        &string_columns(["site", "cell", "station"]),
        &found.unique_by(|own| (own.0.clone(), own.1.clone())).take(MAX_RESULTS).collect_vec(),
    )
}

/// The station and name of the cells that match `text`, from the roll-ups that the KPIs read.
fn cells_with(request: &ApiRequest, text: &str, day: &RangeSet) -> Result<Vec<(String, String)>> {
    const ROLLUPS: usize = 3;
    let (ApiRequest { spec, reader, .. }, mut cells) = (*request, Vec::new());
    let kpis = spec.analysis.kpis_for(&reader.fields());
    let inputs = kpis.iter().flat_map(|kpi| &kpi.formula.inputs);
    for rollup in Rollup::for_inputs(spec, reader.state(), inputs).iter().take(ROLLUPS) {
        // Measures have only short names. In a full name, the short one follows the last `=`.
        let text = if rollup.item().is_none() {
            text.rsplit('=').next().filter(|end| !end.is_empty()).unwrap_or(text)
        } else {
            text
        };
        let rows = rollup
            .stored(reader, Grain::Day, day)?
            .filter(strpos(lower(col("object")), lit(text)).gt(lit(0)))?;
        let query = "select station, object from found order by length(object), object limit 50";
        cells.extend(collect::<(String, String)>(reader.sql(query, [("found", rows)])?)?);
    }
    Ok(cells
        .into_iter()
        .map(|(station, object)| (station, spec.settings.names.cell(&object).into()))
        .collect())
}

/// The indices of `latitude` and `longitude` among the attributes of the list of stations.
pub fn coordinates(spec: &CompiledSpec) -> Option<[usize; 2]> {
    let attributes = &spec.analysis.stations.as_ref()?.attributes;
    let place = |names: &[&str]| attributes.iter().position(|own| names.contains(&own.as_str()));
    Some([place(&["latitude", "lat"])?, place(&["longitude", "lon", "long", "lng"])?])
}

/// The sites in scope that have coordinates.
pub fn places(request: &ApiRequest) -> Result<DataFrame> {
    let (time, filters, mut rows) =
        (*request.range()?.end(), request.attribute_filters()?, Vec::new());
    if let Some((list, places)) =
        request.spec.analysis.stations.as_ref().zip(coordinates(request.spec))
    {
        for (number, row) in
            list.rows.iter().enumerate().filter(|(_, row)| row.times.contains(&time))
        {
            let [latitude, longitude] =
                places.map(|place| row.values[place].as_ref()?.parse::<f64>().ok());
            let is_in_scope = filters.iter().all(|own| own.list.has_objects || own.matches(number));
            let angles = latitude
                .zip(longitude)
                .filter(|(north, east)| is_in_scope && north.abs() <= 90.0 && east.abs() <= 360.0);
            rows.extend(angles.map(|(north, east)| {
                (request.spec.settings.names.site(&row.station), north, east)
            }));
        }
    }
    let angles = ["latitude", "longitude"].map(|name| Column::new(name, Kind::Double));
    request.rows(&[&string_columns(["site"])[..], &angles].concat(), &rows)
}
