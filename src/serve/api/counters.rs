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
pub struct StoredCounter<'a> {
    pub item: &'a str,
    schema: &'a Schema,
    pub column: &'a Column,
}

impl StoredCounter<'_> {
    /// The item's rows of `site` at `times`. The request's `cell` narrows them.
    pub fn read(&self, request: &ApiRequest, site: &Site, times: &RangeSet) -> Result<DataFrame> {
        let rows = request.reader.during(&item_table(self.item), &self.schema.columns, times)?;
        of_cell(request, site.filter(rows)?)
    }
}

fn of_cell(request: &ApiRequest, rows: DataFrame) -> Result<DataFrame> {
    let Some(cell) = request.params.text("cell") else { return Ok(rows) };
    let cell_of = short::udf("cell", &request.spec.settings.names, Names::cell);
    Ok(rows.filter(cell_of.call(vec![col("object")]).eq(lit(cell)))?)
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

/// The counters that `kpi` or `alert` reads, or else those that match `text`. Only counters for which
/// the site has a value in the range, or in its last hour, are given. `more` says that there may be
/// others.
pub fn of_site(request: &ApiRequest) -> Result<DataFrame> {
    // Each item costs a query, so only the best matches are tried. `MAX_FIELDS` is per item.
    const MAX_RESULTS: usize = 24;
    const MAX_ITEMS: usize = 12;
    const MAX_FIELDS: usize = 200;
    let site = Site::required(request)?;
    let times = site.last_seen.into_iter().map(times::hour).chain([request.range()?]).collect();
    let (items, text) = (reported_items(request, &site, &times)?, request.params.text("text"));
    let numbers = || stored_counters(request).filter(|own| own.column.is_counter());
    let mut wanted =
        behind(request)?.unwrap_or_else(|| matching(numbers(), text.unwrap_or_default()));
    wanted.retain(|own| items.as_ref().is_none_or(|items| items.contains(own.item)));

    let (mut present, mut untried) = (BTreeSet::new(), wanted.len());
    for item in wanted.iter().map(|own| own.item).unique().take(MAX_ITEMS) {
        let tried = wanted.iter().filter(|own| own.item == item).take(MAX_FIELDS).collect_vec();
        let counts = tried.iter().map(|own| count(ident(&own.column.name))).collect();
        for batch in batches(tried[0].read(request, &site, &times)?.aggregate(vec![], counts)?)? {
            let batch = batch?;
            let counted = tried.iter().zip(batch.columns()).filter(|(_, count)| {
                count.as_primitive::<Int64Type>().values().iter().any(|&count| count > 0)
            });
            present.extend(counted.map(|(own, _)| (item, &own.column.name)));
        }
        untried -= tried.len();
        if present.len() >= MAX_RESULTS {
            break;
        }
    }
    wanted.retain(|own| present.contains(&(own.item, &own.column.name)));
    let rows = catalog_rows(request, &wanted[..wanted.len().min(MAX_RESULTS)])?;
    Ok(rows.with_column("more", lit(untried > 0 || wanted.len() > MAX_RESULTS))?)
}

/// The items in the site's files at `times`, or `None` if the ledger does not record them.
fn reported_items(
    request: &ApiRequest,
    site: &Site,
    times: &RangeSet,
) -> Result<Option<BTreeSet<String>>> {
    let files = request.reader.during(FileRow::TABLE, &FileRow::schema().columns, times)?;
    let stretches = request.reader.sql(
        "select unnest(stations) as station, unnest(items) as items from files",
        [("files", files)],
    )?;
    let lists: Vec<(Option<String>,)> =
        collect(site.filter(stretches)?.select_columns(&["items"])?.distinct()?)?;
    let lists: Option<Vec<String>> = lists.into_iter().map(|list| list.0).collect();
    Ok(lists
        .filter(|lists| !lists.is_empty())
        .map(|lists| lists.iter().flat_map(|list| list.split(' ')).map(String::from).collect()))
}

/// The counters that the request's `alert` or `kpi` reads, itself or through its measures. `None` if it
/// names neither.
pub fn behind<'a>(request: &ApiRequest<'a>) -> Result<Option<Vec<StoredCounter<'a>>>> {
    let (analysis, items) = (&request.spec.analysis, request.reader.fields());
    let (item, formula) = match (request.params.text("alert"), request.params.text("kpi")) {
        (Some(alert), _) => analysis
            .alert_formula(alert)
            .ok_or_else(|| bad_param("alert", suggest(alert, analysis.alert_names())))?,
        (_, Some(kpi)) => {
            (None, &analysis.kpi(kpi).map_err(|problem| bad_param("kpi", problem))?.formula)
        }
        _ => return Ok(None),
    };
    let mut fields = BTreeSet::new();
    for input in &formula.inputs {
        let item = input.item.as_deref().or(item);
        fields.extend(item.map(|item| (item, input.column.name.as_str())));
        let measure = analysis.measure(&input.name()).filter(|_| item.is_none());
        let ways = measure.into_iter().flat_map(|measure| &measure.definitions);
        for (way, own) in
            itertools::iproduct!(ways, &items).filter(|(way, own)| way.applies_to(own))
        {
            let columns = way.fields().flat_map(|field| own.sources(field)).flatten();
            fields.extend(columns.map(|column| (own.item, column.name.as_str())));
        }
    }
    let is_read = |own: &StoredCounter| {
        own.column.is_counter() && fields.contains(&(own.item, own.column.name.as_str()))
    };
    Ok(Some(stored_counters(request).filter(is_read).collect()))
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
    let (rows, is_shared) = match Site::from_request(request)? {
        Some(site) => (site.filter(rows)?, site.stations.len() > 1),
        None => (
            params.required("station").and_then(|_| request.filter_by_param(rows, "station"))?,
            false,
        ),
    };
    let columns = names.chain(is_shared.then_some("station")).unique().map(ident);
    Ok(of_cell(request, rows)?.select(columns)?.sort_by(vec![col("ts"), col("object")])?)
}
