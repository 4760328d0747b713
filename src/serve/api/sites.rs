//! A site's stations, their attributes and their coordinates.

use datafusion::prelude::{DataFrame, col, lit};
use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_formula::CompiledSpec;
use ranlake_spec::{Column, InventoryScope, Kind, suggest};

use super::params::bad_param;
use super::request::{ApiRequest, string_columns};

/// The stations of one site, and the last hour in which any of them reported.
pub struct Site {
    pub name: String,
    pub stations: Vec<String>,
    pub last_seen: Option<i64>,
}

impl Site {
    /// The site that the parameter `site` names. A station's full name stands for that station alone.
    pub fn from_request(request: &ApiRequest) -> Result<Option<Self>> {
        let Some(given) = request.params.text("site").map(str::trim) else { return Ok(None) };
        let mut advice = String::new();
        for time in [*request.range()?.end(), i64::MAX] {
            let sites = request.directory_at(time)?.sites;
            let name = if sites.contains_key(given) {
                given
            } else {
                request.spec.settings.names.site(given)
            };
            let own =
                sites.get(name).into_iter().flatten().filter(|own| name == given || own.0 == given);
            let (stations, times): (Vec<_>, Vec<_>) =
                own.map(|(own, seen)| (own.clone(), *seen)).unzip();
            if !stations.is_empty() {
                return Ok(Some(Self {
                    name: name.into(),
                    stations,
                    last_seen: times.into_iter().flatten().max(),
                }));
            }
            advice = suggest(given, sites.keys().map(String::as_str));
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
