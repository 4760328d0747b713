//! Everything that the page can ask.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::prelude::{DataFrame, cast, col, ident, lit};
use serde_json::{Value, json};

use super::params::{Params, wrong};
use crate::derive::formulas::Scope;
use crate::derive::{Completeness, Episode, LakeReader, Report, timestamp};
use crate::error::Result;
use crate::lake::ledger::{Entry, RunRow};
use crate::lake::{Filter, Lake, RangeSet, Row, item_table};
use crate::query::Status;
use crate::query::kpi::Question;
use crate::spec::{Column, Every, Kpi, Spec, Zone, is_key_column, suggest};
use crate::verdict::Reason;

pub struct Route {
    pub name: &'static str,
    pub params: &'static [&'static str],
    pub plan: fn(&Spec, &LakeReader, &Params) -> Result<DataFrame>,
}

pub const ALL: &[Route] = &[
    Route { name: "completeness", params: &["from", "to"], plan: completeness },
    Route { name: "missing", params: &["from", "to", "limit"], plan: missing },
    Route { name: "runs", params: &["limit"], plan: runs },
    Route { name: "alerts", params: &["from", "to", "station", "limit"], plan: alerts },
    Route {
        name: "kpi",
        params: &["from", "to", "kpi", "every", "by", "station", "attribute", "value", "worst"],
        plan: kpi,
    },
    Route { name: "counter", params: &["from", "to", "station", "item", "field"], plan: counter },
    Route { name: "quarantine", params: &["reason", "archive", "limit"], plan: quarantine },
    Route { name: "catalog", params: &[], plan: catalog },
];

/// The lake's status, and what the page must know of the spec.
pub fn status(spec: &Spec, lake: &Lake, reader: &LakeReader) -> Result<Value> {
    let kpi = |kpi: &Kpi| json!({ "name": kpi.name, "title": kpi.title, "unit": kpi.unit, "better": kpi.better, "description": kpi.description });
    let mut attributes: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for inventory in spec.analysis.stations.iter().chain(&spec.analysis.objects) {
        for (index, name) in inventory.attributes.iter().enumerate() {
            attributes.insert(
                name,
                inventory.rows.iter().filter_map(|row| row.values[index].as_deref()).collect(),
            );
        }
    }
    let rules =
        spec.analysis.alerts.iter().map(|alert| (&alert.name, Some(&alert.item), &alert.condition));
    let sleeping = spec.analysis.sleeping.iter().map(|rule| (&rule.name, None, &rule.traffic));
    let counters = rules.chain(sleeping).filter_map(|(name, item, formula)| {
        let input = formula.inputs.iter().rfind(|input| input.column.is_counter())?;
        Some((name, json!({ "item": item.or(input.item.as_ref()), "field": input.column.name })))
    });
    Ok(json!({
        "lake": lake.storage.to_string(),
        "spec": spec.folder.name,
        "timezone": spec.settings.timezone,
        "step": reader.state().step,
        "status": Status::read(reader)?,
        "kpis": spec.analysis.kpis_for(&reader.fields()).into_iter().map(kpi).collect::<Vec<_>>(),
        "attributes": attributes,
        "alert_counters": counters.collect::<BTreeMap<_, _>>(),
        "remedies": Reason::ALL.iter().map(|reason| (reason, reason.remedy())).collect::<BTreeMap<_, _>>(),
    }))
}

pub fn in_zone(rows: DataFrame, zone: Zone) -> Result<DataFrame> {
    let local = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.0.name().into()));
    let columns =
        rows.schema().iter().map(|(table, field)| match (col((table, field)), field.data_type()) {
            (column, DataType::Timestamp(..)) => cast(column, local.clone()).alias(field.name()),
            (column, _) => column,
        });
    Ok(rows.clone().select(columns.collect::<Vec<_>>())?)
}

fn whole<T: Row>(reader: &LakeReader, filter: &Filter) -> Result<DataFrame> {
    reader.table(T::TABLE, &T::schema().columns, filter)
}

/// Keeps the rows whose column `name` is what the parameter of that name says, if there is one.
fn having(rows: DataFrame, params: &Params, name: &str) -> Result<DataFrame> {
    Ok(params
        .text(name)
        .into_iter()
        .try_fold(rows, |rows, value| rows.filter(col(name).eq(lit(value))))?)
}

fn limit(params: &Params) -> Result<Option<usize>> {
    Ok(params.parsed::<std::num::NonZeroU32>("limit")?.map(|limit| limit.get() as usize))
}

fn completeness(_: &Spec, reader: &LakeReader, params: &Params) -> Result<DataFrame> {
    Ok(reader
        .during(Completeness::TABLE, &Completeness::schema().columns, &params.range()?.into())?
        .sort_by(vec![col("ts")])?)
}

fn missing(_: &Spec, reader: &LakeReader, params: &Params) -> Result<DataFrame> {
    let query = "select station, count(*) as hours, min(ts) as first, max(ts) as last from missing group by station order by last desc, hours desc, station";
    Ok(reader
        .sql(query, [("missing", Report::missing(reader, &params.range()?.into())?)])?
        .limit(0, limit(params)?)?)
}

fn runs(_: &Spec, reader: &LakeReader, params: &Params) -> Result<DataFrame> {
    // Each run is a file until `maintain` merges them, so only the last few are opened.
    let (limit, files) = (limit(params)?, reader.snapshot.listing(RunRow::TABLE)?);
    let firsts = itertools::sorted(
        files.iter().filter_map(|file| Some(*file.stats.numbers("step")?.start())),
    );
    let steps =
        RangeSet::from(limit.and_then(|limit| firsts.rev().nth(limit)).unwrap_or(0)..=i64::MAX);
    let runs = whole::<RunRow>(reader, &Filter::Numbers("step", &steps))?
        .drop_columns(&["summary", "versions"])?;
    Ok(runs.sort(vec![col("step").sort(false, false)])?.limit(0, limit)?)
}

/// Those that overlap the range, open ones first.
fn alerts(_: &Spec, reader: &LakeReader, params: &Params) -> Result<DataFrame> {
    let (first, last) = params.range()?.into_inner();
    let overlaps = col("started")
        .lt_eq(timestamp(last))
        .and(col("ended").is_null().or(col("ended").gt(timestamp(first))));
    let episodes = having(
        Episode::filter_since(first, |filter| whole::<Episode>(reader, filter))?
            .filter(overlaps)?,
        params,
        "station",
    )?;
    let query =
        "select * from episodes order by ended is not null, started desc, station, object, alert";
    Ok(reader.sql(query, [("episodes", episodes)])?.limit(0, limit(params)?)?)
}

fn kpi(spec: &Spec, reader: &LakeReader, params: &Params) -> Result<DataFrame> {
    let mut scope = Scope::new(spec)
        .grouped(params.text("by").unwrap_or("network"))
        .map_err(|error| wrong("by", error))?;
    if let Some(station) = params.text("station") {
        scope = scope.having("station", &[station])?;
    }
    if let Some(attribute) = params.text("attribute") {
        scope = scope
            .having(attribute, &[params.required("value")?])
            .map_err(|error| wrong("attribute", error))?;
    }
    let kpis = params
        .text("kpi")
        .into_iter()
        .flat_map(|names| names.split(','))
        .map(String::from)
        .collect();
    let (every, worst) = (params.parsed("every")?.unwrap_or(Every::Hour), params.parsed("worst")?);
    let question = Question {
        range: params.range()?,
        kpis,
        every,
        scope,
        worst,
        traffic: None,
        compare: None,
        inputs: false,
        suspect: None,
    };
    question.query(spec, reader).map_err(|error| {
        if let crate::error::Error::Usage(problem) = error { wrong("kpi", problem) } else { error }
    })
}

/// One field of one station, as it is stored. The rows of a list come with their keys.
fn counter(spec: &Spec, reader: &LakeReader, params: &Params) -> Result<DataFrame> {
    let (item, field) = (params.required("item")?, params.required("field")?);
    let unknown = || {
        wrong(
            "item",
            format!(
                "there is no item `{item}`; {}",
                suggest(item, reader.state().items().map(|item| item.0))
            ),
        )
    };
    let columns = &reader.state().tables.get(&item_table(item)).ok_or_else(unknown)?.schema.columns;
    let field = Column::find(&columns[1..], field).map_err(|problem| wrong("field", problem))?;
    let keys = spec
        .item(item)
        .into_iter()
        .flat_map(|item| &item.fields)
        .filter(|field| field.key)
        .map(|field| field.name.as_str());
    let names: indexmap::IndexSet<_> =
        ["ts", "period", "object"].into_iter().chain(keys).chain([field.name.as_str()]).collect();
    params.required("station")?;
    let rows = having(
        reader.during(&item_table(item), columns, &params.range()?.into())?,
        params,
        "station",
    )?;
    Ok(rows.select(names.into_iter().map(ident))?.sort_by(vec![col("ts"), col("object")])?)
}

fn quarantine(_: &Spec, reader: &LakeReader, params: &Params) -> Result<DataFrame> {
    let reasons = Reason::ALL.map(|reason| reason.to_string());
    if let Some(reason) =
        params.text("reason").filter(|reason| reasons.iter().all(|known| known != reason))
    {
        return Err(wrong("reason", suggest(reason, reasons.iter().map(String::as_str))));
    }
    let entries = having(
        having(whole::<Entry>(reader, &Filter::All)?, params, "reason")?,
        params,
        "archive",
    )?;
    let query = r#"select level, reason, count, ts, archive, member, station, item, "offset", detail, encode(bytes, 'hex') as bytes from entries order by entry_id desc"#;
    Ok(reader.sql(query, [("entries", entries)])?.limit(0, limit(params)?)?)
}

fn catalog(_: &Spec, reader: &LakeReader, _: &Params) -> Result<DataFrame> {
    let fields = reader.state().items().flat_map(|(item, table)| {
        table.schema.columns.iter().filter(|column| !is_key_column(&column.name)).map(
            move |column| {
                let Column { name, unit, comment, source, .. } = column.clone();
                [
                    Some(item.into()),
                    Some(name),
                    Some(column.type_name()),
                    unit,
                    comment,
                    source,
                    table.schema.description.clone(),
                ]
            },
        )
    });
    let fields: Vec<[Option<String>; 7]> = fields.collect();
    let column = |index: usize| {
        std::sync::Arc::new(StringArray::from_iter(
            fields.iter().map(|field| field[index].as_deref()),
        )) as ArrayRef
    };
    let names = ["item", "field", "type", "unit", "description", "source", "item_description"];
    Ok(reader.session.read_batch(RecordBatch::try_from_iter(
        names.into_iter().enumerate().map(|(index, name)| (name, column(index))),
    )?)?)
}
