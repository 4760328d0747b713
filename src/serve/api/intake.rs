//! What the runs did, and what they set aside.

use datafusion::prelude::{DataFrame, Expr, col};
use itertools::Itertools;
use ranlake_base::verdict::Reason;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::Filter;
use ranlake_ledger::{QuarantineRow, RunRow, Summary, TableRow};

use super::request::ApiRequest;

/// The runs, newest first, each with a note of its problems and warnings.
pub fn runs(request: &ApiRequest) -> Result<DataFrame> {
    // Each run has a Parquet file of its own until `maintain` merges them, so only the newest few
    // files are opened.
    let (limit, snapshot) = (request.params.limit()?, &request.reader.snapshot);
    let files = snapshot.listing(RunRow::TABLE)?;
    let firsts =
        files.iter().filter_map(|file| Some(*file.stats.numbers("step")?.start())).sorted();
    let steps =
        RangeSet::from(limit.and_then(|limit| firsts.rev().nth(limit)).unwrap_or(0)..=i64::MAX);
    let runs = snapshot.rows(&Filter::Numbers("step", &steps), |_: &RunRow| true)?.into_iter();
    let runs = runs.sorted_by_key(|run| run.step).rev().take(limit.unwrap_or(usize::MAX));
    let runs = runs.map(|run| RunRow { summary: note(&run), ..run }).collect_vec();
    let rows = request.rows(&RunRow::schema().columns, &runs)?.drop_columns(&["versions"])?;
    let others =
        rows.schema().columns().into_iter().filter(|own| own.name != "summary").map(Expr::Column);
    Ok(rows.clone().select(others.chain([col("summary").alias("note")]))?)
}

fn note(run: &RunRow) -> String {
    let Summary { problems, warnings, archives, ignored_patterns, .. } =
        serde_json::from_str(&run.summary).unwrap_or_default();
    let is_idle =
        run.command == "run" && archives.loaded + archives.rejected == 0 && problems.is_empty();
    let idle = is_idle.then(|| match (archives.ignored, serde_json::to_value(ignored_patterns).unwrap_or_default()) {
        (0, _) => "it found no new file".into(),
        (count, patterns) => {
            let patterns = patterns.as_object().into_iter().flat_map(|patterns| patterns.keys()).join(", ");
            format!("it found no new file that the spec matches, and passed over {count}: {patterns}")
        }
    });
    problems.into_iter().chain(idle).chain(warnings).join("; ")
}

pub fn quarantine(request: &ApiRequest) -> Result<DataFrame> {
    let reasons = Reason::ALL.map(|reason| reason.to_string());
    request.params.choice("reason", &reasons.each_ref().map(String::as_str))?;
    let entries = request.table::<QuarantineRow>(&Filter::All)?;
    let mut filters = ["level", "reason", "archive"].into_iter();
    let entries = filters.try_fold(entries, |rows, name| request.filter_by_param(rows, name))?;
    let query = r#"select level, reason, count, ts, archive, member, station, item, "offset", detail, encode(bytes, 'hex') as bytes
                   from entries order by entry_id desc"#;
    Ok(request.reader.sql(query, [("entries", entries)])?.limit(0, request.params.limit()?)?)
}
