//! Shortens a whole column of stations to sites, or of objects to cells.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewBuilder};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use ranlake_spec::Names;

/// [`Names::site`] or [`Names::cell`].
pub type Shorten = for<'a> fn(&Names, &'a str) -> &'a str;

/// Applies `shorten` to a column. Equal names mostly follow each other, so each run of them is
/// shortened once.
pub fn shorten_column(
    full_names: &ArrayRef,
    shorten: impl Fn(&str) -> &str,
) -> Result<ArrayRef, ArrowError> {
    let full_names = cast(full_names, &DataType::Utf8View)?;
    let (mut short, mut last) = (StringViewBuilder::with_capacity(full_names.len()), (None, None));
    for full_name in full_names.as_string_view() {
        if full_name != last.0 {
            last = (full_name, full_name.map(&shorten));
        }
        short.append_option(last.1);
    }
    Ok(Arc::new(short.finish()))
}

/// [`shorten_column`] as an SQL function.
pub fn udf(name: &str, names: &Names, shorten: Shorten) -> ScalarUDF {
    let names = names.clone();
    let call = move |arguments: &[ColumnarValue]| {
        let full_names = ColumnarValue::values_to_arrays(arguments)?.swap_remove(0);
        Ok(ColumnarValue::Array(shorten_column(&full_names, |full_name| {
            shorten(&names, full_name)
        })?))
    };
    create_udf(
        name,
        vec![DataType::Utf8View],
        DataType::Utf8View,
        Volatility::Immutable,
        Arc::new(call),
    )
}
