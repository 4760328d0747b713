//! A field's values, before its missing value, scale and labels are applied.

use arrow::array::StringArray;
use arrow::buffer::{NullBuffer, OffsetBuffer};

/// A field's values as they are stored. The elements of all rows' arrays lie end to end.
pub struct Raw {
    pub values: Stored,
    /// For an array field: where each row's values start, and which rows have no array.
    pub lists: Option<(OffsetBuffer<i32>, Option<NullBuffer>)>,
    /// The indexes of the values that cannot be read.
    pub unfit: Vec<usize>,
}

pub enum Stored {
    Bits(Vec<u64>, Option<NullBuffer>),
    Text(StringArray),
}
