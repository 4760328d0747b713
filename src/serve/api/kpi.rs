//! KPIs, as the command `kpi` gives them.

use datafusion::prelude::DataFrame;
use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_query::kpi::Question;
use ranlake_spec::Every;

use super::asked::Asked;
use super::params::wrong;
use super::sites::Site;

pub fn kpi(asked: &Asked) -> Result<DataFrame> {
    let params = asked.params;
    let mut scope = asked
        .scope()?
        .grouped(params.text("by").unwrap_or("network"))
        .map_err(|error| wrong("by", error))?;
    if let Some(station) = params.text("station") {
        scope = scope.having("station", &[station])?;
    }
    if let Some(site) = Site::of(asked)? {
        scope = scope.having("station", &site.stations.iter().map(String::as_str).collect_vec())?;
    }
    if let Some(attribute) = params.text("attribute") {
        scope = scope
            .having(attribute, &[params.required("value")?])
            .map_err(|error| wrong("attribute", error))?;
    }
    let question = Question {
        range: asked.range()?,
        kpis: params.text("kpi").map(String::from).into_iter().collect(),
        every: params.parsed("every")?.unwrap_or(Every::Hour),
        scope,
        worst: params.parsed("worst")?,
        traffic: None,
        compare: params.parsed("compare")?,
        inputs: params.parsed("inputs")?.unwrap_or(false),
        suspect: None,
    };
    question.query(asked.spec, asked.reader).map_err(|error| {
        if let Error::Usage(problem) = error { wrong("kpi", problem) } else { error }
    })
}
