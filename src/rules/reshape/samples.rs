//! A batch of samples, which the expressions of a layout are evaluated over.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use ranlake_base::Result;
use ranlake_format::Record;

/// A batch stops growing at this many values, which bounds the memory for evaluating it. One record
/// may not hold more than this either.
pub const MOST_VALUES: usize = 4 << 20;
pub const MOST_ROWS: usize = 256 << 10;

pub struct Samples<'a> {
    /// The records in the batch, each with the number of samples that it gave.
    pub records: Vec<(&'a Record, usize)>,
    pub batch: RecordBatch,
}

pub fn batch_of(columns: Vec<(&str, ArrayRef)>, rows: usize) -> Result<RecordBatch> {
    let fields: Vec<_> = columns
        .iter()
        .map(|(name, column)| Field::new(*name, column.data_type().clone(), true))
        .collect();
    let (columns, options) = (
        columns.into_iter().map(|column| column.1).collect(),
        RecordBatchOptions::new().with_row_count(Some(rows)),
    );
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
}
