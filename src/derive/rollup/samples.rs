//! Two measurement jobs may leave two rows for one sample, each with counters of its own.

use arrow::compute::take;
use ranlake_base::Result;

use super::columns::Columns;
use super::fold::last_rows;
use super::reducer::Reduction;

const SAMPLE: [&str; 4] = ["station", "object", "ts", "period"];

/// Makes one row of each sample's rows, which must have `file_id`.
pub fn one_row_per_sample() -> Reduction {
    let keys = SAMPLE.map(String::from).into();
    Reduction { keys, prepare: Box::new(Ok), finish: Box::new(join), is_repeatable: false }
}

/// A sample is suspect if either job says so. A value that a lake of format 1 holds twice is that
/// of the file that was loaded last.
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
