//! Finds sites and cells by words of their full or short names.

use datafusion::prelude::{DataFrame, Expr, col, lit, lower, strpos};
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_derive::rollup::{Grain, Rollup};
use ranlake_derive::{collect, times};
use ranlake_ledger::item_table;

use super::request::{ApiRequest, string_columns};

const MAX_RESULTS: usize = 12;

/// The sites and cells whose names have all the words of `text`, the closest match first. `more` says
/// that there are others.
pub fn search(request: &ApiRequest) -> Result<DataFrame> {
    let (text, names) =
        (request.params.required("text")?.trim().to_lowercase(), &request.spec.settings.names);
    // The page writes a cell as `site / cell`.
    let words = text.split_whitespace().filter(|word| *word != "/").collect_vec();
    let directory = request.directory_at(i64::MAX)?;
    let stations = directory.sites.values().flat_map(|own| own.keys()).filter(|station| {
        let name = station.to_lowercase();
        words.iter().all(|word| name.contains(word))
    });
    let cells = directory.hour.map(|hour| cells_with(request, &words, hour)).transpose()?;
    let cells = cells.into_iter().flatten().map(|(station, cell)| (station, Some(cell)));
    let closeness = |(station, cell): &(String, Option<String>)| {
        let name = cell.as_deref().unwrap_or(names.site(station)).to_lowercase();
        (
            !words.contains(&name.as_str()),
            !name.contains(&text),
            cell.is_some(),
            name.len(),
            name,
            station.clone(),
        )
    };
    let found = stations
        .map(|own| (own.clone(), None))
        .chain(cells)
        .unique()
        .sorted_by_cached_key(closeness);
    let has_more = found.len() > MAX_RESULTS;
    let rows = found.take(MAX_RESULTS).map(|(station, cell)| {
        (names.site(&station).to_string(), cell, station.clone(), directory.tag(&station, names))
    });
    let rows =
        request.rows(&string_columns(["site", "cell", "station", "tag"]), &rows.collect_vec())?;
    Ok(rows.with_column("more", lit(has_more))?)
}

/// The station and short name of the cells that match. They come from the day's roll-ups that the KPIs
/// read or, if there are no KPIs, from the items' own rows of `hour`.
fn cells_with(request: &ApiRequest, words: &[&str], hour: i64) -> Result<Vec<(String, String)>> {
    let ApiRequest { spec, reader, .. } = *request;
    let (kpis, day) = (
        spec.analysis.kpis_for(&reader.fields()),
        times::whole_days(&(hour..=hour).into(), spec.zone()),
    );
    let rollups =
        Rollup::for_inputs(spec, reader.state(), kpis.iter().flat_map(|kpi| &kpi.formula.inputs));
    let items = reader.state().items().filter(|_| rollups.is_empty()).map(|(item, table)| {
        reader.during(&item_table(item), &table.schema.columns, &times::hour(hour).into())
    });
    let has = |column: &str, word: &str| strpos(lower(col(column)), lit(word)).gt(lit(0));
    // Measures have only short names. In a full name, the short one follows the last `=`.
    let in_cell = |word: &&str| {
        has("object", word.rsplit('=').next().filter(|end| !end.is_empty()).unwrap_or(word))
    };
    let each = words.iter().map(|word| in_cell(word).or(has("station", word)));
    let matches = each.fold(words.iter().map(in_cell).fold(lit(false), Expr::or), Expr::and);

    let mut cells = indexmap::IndexSet::new();
    for rows in rollups.iter().map(|own| own.stored(reader, Grain::Day, &day)).chain(items) {
        let query = "select * from (select distinct station, object from found) order by length(object), object limit 200";
        let found: Vec<(String, String)> =
            collect(reader.sql(query, [("found", rows?.filter(matches.clone())?)])?)?;
        cells.extend(
            found
                .into_iter()
                .map(|(station, own)| (station, spec.settings.names.cell(&own).to_string())),
        );
        if cells.len() > MAX_RESULTS {
            break;
        }
    }
    Ok(cells.into_iter().collect())
}
