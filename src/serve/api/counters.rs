//! Counters as they are stored: the catalog, those that one site has, and their values.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::functions_aggregate::count::count;
use datafusion::prelude::{DataFrame, col, ident, lit};
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_derive::engine::batches;
use ranlake_derive::{collect, short_names as short, times};
use ranlake_ledger::{FileRow, TableRow, item_table};
use ranlake_spec::{Column, Names, Schema, is_key_column, suggest};

use super::params::bad_param;
use super::request::{ApiRequest, string_columns};
use super::sites::Site;

#[derive(Clone, Copy)]
struct StoredCounter<'a> {
    item: &'a str,
    schema: &'a Schema,
    column: &'a Column,
}

fn stored_counters<'a>(
    request: &ApiRequest<'a>,
) -> impl Iterator<Item = StoredCounter<'a>> + use<'a> {
    request.reader.state().items().flat_map(|(item, table)| {
        let columns = table.schema.columns.iter().filter(|column| !is_key_column(&column.name));
        columns.map(move |column| StoredCounter { item, schema: &table.schema, column })
    })
}

/// The counters whose names or descriptions have all the words of `text`. An exact name comes
/// first, then names that contain `text`, and then the rest.
fn matching<'a>(
    counters: impl Iterator<Item = StoredCounter<'a>>,
    text: &str,
) -> Vec<StoredCounter<'a>> {
    let text = text.trim().to_lowercase();
    let rank = |StoredCounter { item, schema, column }: StoredCounter| {
        let names = [
            column.name.clone(),
            format!("{item}.{}", column.name),
            column.source.as_deref().unwrap_or_default().to_lowercase(),
        ];
        let about = [&column.unit, &column.comment, &schema.description, &schema.source]
            .into_iter()
            .flatten();
        let whole = names.iter().chain(about).join(" ").to_lowercase();
        let is_in_name = names.iter().any(|name| name.contains(&text));
        let length = if text.is_empty() { 0 } else { column.name.len() };
        text.split_whitespace()
            .all(|word| whole.contains(word))
            .then(|| (text.is_empty() || !names.contains(&text), !is_in_name, length))
    };
    let ranked = counters.filter_map(|counter| Some((rank(counter)?, counter)));
    ranked.sorted_by_key(|(rank, _)| *rank).map(|(_, counter)| counter).collect()
}

fn catalog_rows(request: &ApiRequest, counters: &[StoredCounter]) -> Result<DataFrame> {
    let rows = counters.iter().map(|StoredCounter { item, schema, column }| {
        (
            item,
            &column.name,
            column.type_name(),
            &column.unit,
            &column.comment,
            &column.source,
            &schema.description,
        )
    });
    request.rows(
        &string_columns([
            "item",
            "field",
            "type",
            "unit",
            "description",
            "source",
            "item_description",
        ]),
        &rows.collect_vec(),
    )
}

pub fn catalog(request: &ApiRequest) -> Result<DataFrame> {
    catalog_rows(
        request,
        &matching(stored_counters(request), request.params.text("search").unwrap_or_default()),
    )
}

/// The counters that `kpi` reads, or else those that match `text`. Only counters for which the site
/// sent a value in its last hour are given.
pub fn of_site(request: &ApiRequest) -> Result<DataFrame> {
    // Each item costs a query, so only the best matches are tried. `MAX_FIELDS` is per item.
    const MAX_RESULTS: usize = 24;
    const MAX_ITEMS: usize = 12;
    const MAX_FIELDS: usize = 200;
    let site = Site::required(request)?;
    let hour: RangeSet = site.last_seen.into_iter().map(times::hour).collect();
    let (items, numbers) = (
        reported_items(request, &site, &hour)?,
        stored_counters(request).filter(|own| own.column.is_counter()),
    );
    let numbers = numbers.filter(|own| items.as_ref().is_none_or(|items| items.contains(own.item)));
    let wanted = match request.params.text("kpi") {
        Some(kpi) => {
            let behind = kpi_fields(request, kpi)?;
            numbers.filter(|own| behind.contains(&(own.item, own.column.name.as_str()))).collect()
        }
        None => matching(numbers, request.params.text("text").unwrap_or_default()),
    };
    let mut present = BTreeSet::new();
    for item in wanted.iter().map(|own| own.item).unique().take(MAX_ITEMS) {
        let tried = wanted.iter().filter(|own| own.item == item).take(MAX_FIELDS).collect_vec();
        let keys = ["ts", "station"].iter().filter_map(|key| tried[0].schema.column(key));
        let columns = keys.chain(tried.iter().map(|own| own.column)).cloned().collect_vec();
        let rows = site.filter(request.reader.during(&item_table(item), &columns, &hour)?)?;
        for batch in
            batches(rows.aggregate(
                vec![],
                tried.iter().map(|own| count(ident(&own.column.name))).collect(),
            )?)?
        {
            let batch = batch?;
            let counted = tried.iter().zip(batch.columns()).filter(|(_, count)| {
                count.as_primitive::<Int64Type>().values().iter().any(|&count| count > 0)
            });
            present.extend(counted.map(|(own, _)| (item, &own.column.name)));
        }
        if present.len() >= MAX_RESULTS {
            break;
        }
    }
    let found =
        wanted.iter().copied().filter(|own| present.contains(&(own.item, &own.column.name)));
    catalog_rows(request, &found.take(MAX_RESULTS).collect_vec())
}

/// The items in the site's files of that hour, or `None` if the ledger does not record them.
fn reported_items(
    request: &ApiRequest,
    site: &Site,
    hour: &RangeSet,
) -> Result<Option<BTreeSet<String>>> {
    let files = request.reader.during(FileRow::TABLE, &FileRow::schema().columns, hour)?;
    let stretches = request.reader.sql(
        "select unnest(stations) as station, unnest(items) as items from files",
        [("files", files)],
    )?;
    let lists: Vec<(Option<String>,)> =
        collect(site.filter(stretches)?.select_columns(&["items"])?)?;
    let lists: Option<Vec<String>> = lists.into_iter().map(|list| list.0).collect();
    Ok(lists
        .filter(|lists| !lists.is_empty())
        .map(|lists| lists.iter().flat_map(|list| list.split(' ')).map(String::from).collect()))
}

/// The items and fields that a KPI reads, itself or through its measures.
fn kpi_fields<'a>(request: &ApiRequest<'a>, kpi: &str) -> Result<BTreeSet<(&'a str, &'a str)>> {
    let (analysis, items, mut behind) =
        (&request.spec.analysis, request.reader.fields(), BTreeSet::new());
    for input in &analysis.kpi(kpi).map_err(|problem| bad_param("kpi", problem))?.formula.inputs {
        behind.extend(input.item.as_deref().map(|item| (item, input.column.name.as_str())));
        let ways =
            analysis.measure(&input.name()).into_iter().flat_map(|measure| &measure.definitions);
        for (way, fields) in
            itertools::iproduct!(ways, &items).filter(|(way, fields)| way.applies_to(fields))
        {
            let columns = way.fields().flat_map(|field| fields.sources(field)).flatten();
            behind.extend(columns.map(|column| (fields.item, column.name.as_str())));
        }
    }
    Ok(behind)
}

/// One field of one station or site, as it is stored. The rows of a list come with their keys.
pub fn values(request: &ApiRequest) -> Result<DataFrame> {
    let ApiRequest { spec, reader, params } = *request;
    let (item, field) = (params.required("item")?, params.required("field")?);
    let unknown = || {
        bad_param(
            "item",
            format!(
                "there is no item `{item}`; {}",
                suggest(item, reader.state().items().map(|item| item.0))
            ),
        )
    };
    let columns = &reader.state().tables.get(&item_table(item)).ok_or_else(unknown)?.schema.columns;
    let field =
        Column::find(&columns[1..], field).map_err(|problem| bad_param("field", problem))?;
    let keys = spec.item(item).into_iter().flat_map(|item| &item.fields).filter(|field| field.key);
    let names = ["ts", "period", "object"]
        .into_iter()
        .chain(keys.map(|field| field.name.as_str()))
        .chain([field.name.as_str()]);
    let rows = reader.during(&item_table(item), columns, &request.range()?.into())?;
    let mut rows = match Site::from_request(request)? {
        Some(site) => site.filter(rows)?,
        None => {
            params.required("station").and_then(|_| request.filter_by_param(rows, "station"))?
        }
    };
    if let Some(cell) = params.text("cell") {
        let cell_of = short::udf("cell", &spec.settings.names, Names::cell);
        rows = rows.filter(cell_of.call(vec![col("object")]).eq(lit(cell)))?;
    }
    Ok(rows.select(names.unique().map(ident))?.sort_by(vec![col("ts"), col("object")])?)
}
