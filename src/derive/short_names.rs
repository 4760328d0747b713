//! Short names, for whole columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewBuilder};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use ranlake_spec::Names;

pub type Shorten = for<'a> fn(&Names, &'a str) -> &'a str;

/// Names come in runs, so each run is shortened once.
pub fn shorten_column(
    texts: &ArrayRef,
    shorten: impl Fn(&str) -> &str,
) -> Result<ArrayRef, ArrowError> {
    let texts = cast(texts, &DataType::Utf8View)?;
    let (mut short, mut last) = (StringViewBuilder::with_capacity(texts.len()), (None, None));
    for text in texts.as_string_view() {
        if text != last.0 {
            last = (text, text.map(&shorten));
        }
        short.append_option(last.1);
    }
    Ok(Arc::new(short.finish()))
}

/// The same, for SQL.
pub fn udf(name: &str, names: &Names, shorten: Shorten) -> ScalarUDF {
    let names = names.clone();
    let call = move |arguments: &[ColumnarValue]| {
        let texts = ColumnarValue::values_to_arrays(arguments)?.swap_remove(0);
        Ok(ColumnarValue::Array(shorten_column(&texts, |text| shorten(&names, text))?))
    };
    create_udf(
        name,
        vec![DataType::Utf8View],
        DataType::Utf8View,
        Volatility::Immutable,
        Arc::new(call),
    )
}
