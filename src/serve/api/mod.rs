//! The fixed set of queries that the page can ask. A request's parameters reach a query only as
//! values, never as SQL.

mod alerts;
mod counters;
mod intake;
mod kpi;
mod params;
mod request;
mod sites;
mod status;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::prelude::{DataFrame, cast, col};
pub use params::Params;
use ranlake_base::Result;
use ranlake_spec::Zone;
pub use request::ApiRequest;
pub use status::status;

pub struct ApiRoute {
    pub name: &'static str,
    /// The names of the route's parameters, separated by spaces. `in.` stands for every
    /// `in.<attribute>`, such as `in.region`.
    pub params: &'static str,
    pub plan: fn(&ApiRequest) -> Result<DataFrame>,
}

pub const ROUTES: &[ApiRoute] = &[
    ApiRoute { name: "range", params: "from to in.", plan: intake::range },
    ApiRoute { name: "completeness", params: "from to in.", plan: intake::completeness },
    ApiRoute { name: "missing", params: "from to in. limit", plan: intake::missing },
    ApiRoute { name: "runs", params: "limit", plan: intake::runs },
    ApiRoute { name: "quarantine", params: "reason archive limit", plan: intake::quarantine },
    ApiRoute {
        name: "alerts",
        params: "from to in. station site alert severity state sort offset limit",
        plan: alerts::episodes,
    },
    ApiRoute { name: "alert_counts", params: "from to in. station site", plan: alerts::counts },
    ApiRoute {
        name: "kpi",
        params: "from to in. kpi every by station site worst compare inputs",
        plan: kpi::kpi,
    },
    ApiRoute { name: "search", params: "text", plan: sites::search },
    ApiRoute { name: "site", params: "from to site", plan: sites::site },
    ApiRoute { name: "places", params: "from to in.", plan: sites::places },
    ApiRoute {
        name: "counter",
        params: "from to station site cell item field",
        plan: counters::values,
    },
    ApiRoute { name: "counters", params: "from to site text kpi", plan: counters::of_site },
    ApiRoute { name: "catalog", params: "search", plan: counters::catalog },
];

/// Casts every timestamp column to `zone`, so that times are written with its offset.
pub fn in_zone(rows: DataFrame, zone: Zone) -> Result<DataFrame> {
    let local = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.0.name().into()));
    let columns =
        rows.schema().iter().map(|(table, field)| match (col((table, field)), field.data_type()) {
            (column, DataType::Timestamp(..)) => cast(column, local.clone()).alias(field.name()),
            (column, _) => column,
        });
    Ok(rows.clone().select(columns.collect::<Vec<_>>())?)
}
