//! Joins the rows of one sample. Two measurement jobs may each leave a row, with different
//! counters.

use arrow::compute::take;
use ranlake_base::Result;

use super::columns::Columns;
use super::fold::last_rows;
use super::reducer::Reduction;

const SAMPLE: [&str; 4] = ["station", "object", "ts", "period"];

/// A reduction that makes one row of each sample's rows. The rows must have `file_id`.
pub fn one_row_per_sample() -> Reduction {
    let keys = SAMPLE.map(String::from).into();
    Reduction { keys, prepare: Box::new(Ok), finish: Box::new(join), is_repeatable: false }
}

/// The joined sample is suspect if any of its rows is. A lake of format 1 may hold a counter in two
/// rows, and then the file that was loaded last wins.
pub(super) fn join(rows: Columns) -> Result<Columns> {
    let samples = rows.group_by(&SAMPLE)?;
    if samples.count() == samples.group_of_row.len() {
        return Ok(rows);
    }
    rows.try_map(|name, values| {
        let order = if name == "suspect" { values } else { rows.get("file_id")? };
        Ok(take(values, &last_rows(values, order, &samples)?, None)?)
    })
}
