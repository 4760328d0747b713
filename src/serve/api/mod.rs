//! The fixed set of queries that the page can ask. A request's parameters reach a query only as
//! values, never as SQL.

mod alerts;
mod attention;
mod completeness;
mod counters;
mod intake;
mod kpi;
mod params;
mod request;
mod search;
mod sites;
mod status;

use datafusion::prelude::DataFrame;
pub use params::Params;
use ranlake_base::Result;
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
    ApiRoute { name: "range", params: "from to in.", plan: completeness::range },
    ApiRoute { name: "completeness", params: "from to in.", plan: completeness::by_hour },
    ApiRoute { name: "missing", params: "from to in. partly limit", plan: completeness::missing },
    ApiRoute { name: "runs", params: "limit", plan: intake::runs },
    ApiRoute { name: "quarantine", params: "level reason archive limit", plan: intake::quarantine },
    ApiRoute {
        name: "alerts",
        params: "from to in. station site alert severity state muted sort offset limit",
        plan: alerts::episodes,
    },
    ApiRoute {
        name: "alert_counts",
        params: "from to in. station site muted",
        plan: alerts::counts,
    },
    ApiRoute { name: "usual", params: "from to alert station object", plan: alerts::usual },
    ApiRoute { name: "attention", params: "from to in. limit", plan: attention::cells },
    ApiRoute { name: "moved", params: "from to site cell alert", plan: attention::moved },
    ApiRoute {
        name: "kpi",
        params: "from to in. kpi every by station site worst rank compare inputs",
        plan: kpi::kpi,
    },
    ApiRoute { name: "search", params: "text", plan: search::search },
    ApiRoute { name: "site", params: "from to site", plan: sites::site },
    ApiRoute { name: "places", params: "from to in.", plan: sites::places },
    ApiRoute {
        name: "counter",
        params: "from to station site cell item field",
        plan: counters::values,
    },
    ApiRoute { name: "counters", params: "from to site text kpi alert", plan: counters::of_site },
    ApiRoute { name: "catalog", params: "search", plan: counters::catalog },
];
