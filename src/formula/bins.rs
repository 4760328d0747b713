//! The SQL functions over histograms: `pairs`, `bin`, `total` and `percentile`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Float64Builder, ListBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use ranlake_spec::{Column, Kind};

pub const PAIRS: &str = "pairs";
/// A vector with an index this high is taken for garbage, so that it cannot use up memory.
const MOST_BINS: f64 = 4096.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum BinsOperation {
    Pairs,
    Bin,
    Total,
    Percentile,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct BinsFunction {
    name: &'static str,
    operation: BinsOperation,
    signature: Signature,
}

pub fn functions() -> [ScalarUDF; 4] {
    let all = [
        (PAIRS, BinsOperation::Pairs, 1),
        ("bin", BinsOperation::Bin, 2),
        ("total", BinsOperation::Total, 1),
        ("percentile", BinsOperation::Percentile, 2),
    ];
    all.map(|(name, operation, arguments)| {
        BinsFunction {
            name,
            operation,
            signature: Signature::any(arguments, Volatility::Immutable),
        }
        .into()
    })
}

pub fn bins_type() -> DataType {
    DataType::List(Column::new("", Kind::Double).element())
}

impl ScalarUDFImpl for BinsFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match arguments.first() {
            Some(DataType::List(_)) if self.operation == BinsOperation::Pairs => Ok(bins_type()),
            Some(DataType::List(_)) => Ok(DataType::Float64),
            _ => plan_err!(
                "`{}` takes an array, such as a counter whose name ends in _list",
                self.name
            ),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = ColumnarValue::values_to_arrays(&call.args)?;
        let arrays = cast(&arguments[0], &bins_type())?;
        let arrays = arrays.as_list::<i32>();
        let elements = arrays.values().as_primitive::<Float64Type>();
        let numbers: Vec<f64> = elements.iter().map(Option::unwrap_or_default).collect();
        let ends = arrays.offsets().windows(2).enumerate();
        let rows = ends.map(|(row, ends)| {
            arrays.is_valid(row).then(|| &numbers[ends[0] as usize..ends[1] as usize])
        });
        let with_second = |of_row: fn(&[f64], f64) -> Option<f64>| -> Result<Float64Array> {
            let seconds = cast(&arguments[1], &DataType::Float64)?;
            let rows = rows.clone().zip(seconds.as_primitive::<Float64Type>());
            Ok(rows.map(|(bins, second)| of_row(bins?, second?)).collect())
        };
        let result: ArrayRef = match self.operation {
            BinsOperation::Bin => Arc::new(with_second(bin)?),
            BinsOperation::Percentile => Arc::new(with_second(percentile)?),
            BinsOperation::Total => {
                Arc::new(Float64Array::from_iter(rows.map(|bins| bins.map(total))))
            }
            BinsOperation::Pairs => {
                let element = Column::new("", Kind::Double).element();
                let mut plain = ListBuilder::new(Float64Builder::new()).with_field(element);
                plain.extend(rows.map(|vector| Some(expand_pairs(vector?)?.into_iter().map(Some))));
                Arc::new(plain.finish())
            }
        };
        Ok(ColumnarValue::Array(result))
    }
}

/// Expands a compressed vector, `n,index,value,…`, to plain bins: `2,1,5,3,70` gives `0,5,0,70`.
/// `None` unless the vector has exactly `n` pairs, with rising indexes.
pub fn expand_pairs(vector: &[f64]) -> Option<Vec<f64>> {
    let ((pairs, []), count) = (vector.get(1..)?.as_chunks(), vector[0]) else { return None };
    let mut bins = Vec::new();
    for &[index, value] in pairs {
        (index.fract() == 0.0 && (bins.len() as f64..MOST_BINS).contains(&index)).then_some(())?;
        bins.resize(index as usize, 0.0);
        bins.push(value);
    }
    (pairs.len() as f64 == count).then_some(bins)
}

fn bin(bins: &[f64], index: f64) -> Option<f64> {
    (index >= 0.0 && index.fract() == 0.0).then(|| bins.get(index as usize).copied().unwrap_or(0.0))
}

fn total(bins: &[f64]) -> f64 {
    bins.iter().fold(0.0, |total, count| total + count)
}

fn percentile(bins: &[f64], share: f64) -> Option<f64> {
    let (all, mut running) = (total(bins), 0.0);
    (all > 0.0 && (0.0..=1.0).contains(&share)).then_some(())?;
    // A quotient is exact where a product is not: 7 / 100 is 0.07, but 0.07 * 100 is above 7.
    let reaches = |count: &f64| {
        running += count;
        running / all >= share
    };
    bins.iter().position(reaches).map(|index| index as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_vector_is_expanded() {
        assert_eq!(expand_pairs(&[2.0, 1.0, 5.0, 3.0, 70.0]), Some(vec![0.0, 5.0, 0.0, 70.0]));
        assert_eq!(expand_pairs(&[0.0]), Some(vec![]));
        let wrong: [&[f64]; 5] =
            [&[], &[2.0, 1.0, 5.0], &[1.0, 1.0], &[2.0, 3.0, 1.0, 3.0, 1.0], &[1.0, 1e12, 1.0]];
        assert!(wrong.iter().all(|vector| expand_pairs(vector).is_none()));
    }

    #[test]
    fn a_percentile_is_the_first_bin_that_reaches_its_share() {
        assert_eq!(
            [0.07, 0.08, 1.0].map(|share| percentile(&[7.0, 0.0, 93.0], share)),
            [0.0, 2.0, 2.0].map(Some)
        );
        assert_eq!((percentile(&[0.0, 0.0], 0.5), percentile(&[1.0], 50.0)), (None, None));
    }
}
