//! The columns that say why a row may mislead: `silent_sites` and `suspect_samples`. Each appears
//! only if some row has more than 0.

use arrow::datatypes::DataType;
use datafusion::prelude::{DataFrame, cast, col, ident, lit};
use ranlake_base::Result;
use ranlake_derive::engine::batches;
use ranlake_derive::formulas::{Evaluator, ObjectNaming, quoted_columns};
use ranlake_derive::rollup::Rollup;
use ranlake_ledger::item_table;
use ranlake_spec::key_columns;

use super::coverage::Coverage;
use super::joins::same_group;

/// Adds the columns to `rows`, and returns their names. With `is_small`, `rows` are a few of all
/// groups, and are computed at once to see which columns they need.
pub fn add(
    evaluator: Evaluator,
    rollups: &[Rollup],
    mut rows: DataFrame,
    is_small: bool,
) -> Result<(DataFrame, Vec<&'static str>)> {
    let (reader, mut added) = (evaluator.reader, Vec::new());
    let all = [
        ("silent_sites", silent_sites(evaluator, rollups)?),
        ("suspect_samples", suspect_samples(evaluator, rollups)?),
    ];
    for (name, counts) in all {
        let is_free = !rows.schema().has_column_with_unqualified_name(name);
        let Some(counts) = counts.filter(|_| is_free) else { continue };
        if is_small && has_rows(&rows)? {
            let computed: Vec<_> = batches(rows)?.collect::<Result<_>>()?;
            rows = reader.session.read_batches(computed)?;
        }
        let query = format!(
            "select a.*, coalesce(b.count, 0) as {name} from a left join b on a.ts = b.ts{}",
            same_group(&evaluator.scope.keys())
        );
        let joined = reader.sql(&query, [("a", rows.clone()), ("b", counts.clone())])?;
        if has_rows(&if is_small {
            joined.clone().filter(ident(name).gt(lit(0)))?
        } else {
            counts
        })? {
            rows = joined;
            added.push(name);
        }
    }
    Ok((rows, added))
}

fn has_rows(rows: &DataFrame) -> Result<bool> {
    batches(rows.clone().limit(0, Some(1))?)?
        .try_fold(false, |any, batch| Ok(any || batch?.num_rows() > 0))
}

/// For each time and group: `count`, the distinct values of the columns `counted` among `rows`.
fn count_by_group(
    evaluator: Evaluator,
    rows: DataFrame,
    counted: &str,
) -> Result<Option<DataFrame>> {
    let keys = quoted_columns(&evaluator.scope.keys());
    let query = format!(
        "select ts{keys}, count(*) as count from (select distinct slot(ts) as ts{keys}, {counted} from counted) group by ts{keys}"
    );
    evaluator.reader.sql(&query, [("counted", rows)]).map(Some)
}

fn silent_sites(evaluator: Evaluator, rollups: &[Rollup]) -> Result<Option<DataFrame>> {
    let coverage = Coverage::new(evaluator, rollups);
    let silent = coverage.silent_reports()?;
    if !has_rows(&silent)? {
        return Ok(None);
    }
    let silent = silent.with_column("_site", evaluator.scope.site())?;
    count_by_group(evaluator, coverage.in_scope(silent)?, r#""_site""#)
}

/// Roll-ups do not keep the flag, so it is counted in the items' own rows while they last.
fn suspect_samples(evaluator: Evaluator, rollups: &[Rollup]) -> Result<Option<DataFrame>> {
    let Evaluator { reader, scope, times, .. } = evaluator;
    let items: std::collections::BTreeSet<_> = rollups.iter().flat_map(Rollup::items).collect();
    let mut all: Option<DataFrame> = None;
    for table in items.into_iter().map(item_table) {
        let flag = reader.state().tables.get(&table).and_then(|own| own.schema.column("suspect"));
        let Some(flag) = flag.filter(|flag| !flag.array) else { continue };
        // The flag alone is far quicker to read than the names are.
        let mut columns = vec![key_columns(false).swap_remove(1), flag.clone()];
        let is_suspect = cast(col("suspect"), DataType::Float64).not_eq(lit(0.0));
        if has_rows(&reader.during(&table, &columns, times)?.filter(is_suspect.clone())?)? {
            columns.extend(key_columns(false).drain(3..5));
            let rows = reader.during(&table, &columns, times)?.filter(is_suspect)?;
            let rows = rows.select_columns(&["ts", "station", "object"])?;
            all = Some(all.into_iter().try_fold(rows, DataFrame::union)?);
        }
    }
    let Some(rows) = all else { return Ok(None) };
    let sample = r#"ts as "_start", station as "_station", object as "_object""#;
    count_by_group(evaluator, scope.apply(rows, ObjectNaming::Whole)?, sample)
}
