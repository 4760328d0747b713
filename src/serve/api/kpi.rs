//! KPIs, as the command `kpi` gives them.

use datafusion::prelude::DataFrame;
use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_query::kpi::KpiQuery;
use ranlake_spec::Every;

use super::params::bad_param;
use super::request::ApiRequest;
use super::sites::Site;

pub fn kpi(request: &ApiRequest) -> Result<DataFrame> {
    let params = request.params;
    let mut scope = request
        .scope()?
        .grouped(params.text("by").unwrap_or("network"))
        .map_err(|error| bad_param("by", error))?;
    if let Some(station) = params.text("station") {
        scope = scope.having("station", &[station])?;
    }
    if let Some(site) = Site::from_request(request)? {
        scope = scope.having("station", &site.stations.iter().map(String::as_str).collect_vec())?;
    }
    let query = KpiQuery {
        cautions: false,
        range: request.range()?,
        kpis: params.text("kpi").map(String::from).into_iter().collect(),
        every: params.parsed("every")?.unwrap_or(Every::Hour),
        scope,
        worst: params.parsed("worst")?,
        rank: params.parsed("rank")?.unwrap_or_default(),
        control: None,
        traffic: None,
        compare: params.parsed("compare")?,
        inputs: params.parsed("inputs")?.unwrap_or(false),
        suspect: None,
    };
    query.plan(request.spec, request.reader).map_err(|error| {
        if let Error::Usage(problem) = error { bad_param("kpi", problem) } else { error }
    })
}
