//! A field's values, before its missing value, scale and labels are applied.

use arrow::array::StringArray;
use arrow::buffer::{NullBuffer, OffsetBuffer};

/// A field's values as they are stored. Those of arrays lie end to end.
pub struct Raw {
    pub values: Stored,
    /// Of an array field: where each row's values start, and the rows that have no array.
    pub lists: Option<(OffsetBuffer<i32>, Option<NullBuffer>)>,
    /// The places of values that cannot be read.
    pub unfit: Vec<usize>,
}

pub enum Stored {
    Bits(Vec<u64>, Option<NullBuffer>),
    Text(StringArray),
}
