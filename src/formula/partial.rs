//! The SQL functions for counters that some stations lack: `sum_of` and `only_with`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Operator, ScalarUDF, Signature, SimpleScalarUDF, Volatility,
};
use datafusion::prelude::Expr;

const SUM_OF: &str = "sum_of";

pub fn functions() -> [ScalarUDF; 2] {
    let function = |name, signature, compute: fn(&[ArrayRef]) -> Result<ArrayRef>| {
        let call = move |arguments: &[ColumnarValue]| {
            compute(&ColumnarValue::values_to_arrays(arguments)?).map(ColumnarValue::Array)
        };
        SimpleScalarUDF::new_with_signature(name, signature, DataType::Float64, Arc::new(call))
            .into()
    };
    let (double, pure) = (DataType::Float64, Volatility::Immutable);
    [
        function(SUM_OF, Signature::variadic(vec![double.clone()], pure), sum_of),
        function("only_with", Signature::uniform(2, vec![double], pure), only_with),
    ]
}

/// A call of `sum_of`.
pub fn sum(parts: Vec<Expr>) -> Expr {
    let [sum_of, _] = functions();
    sum_of.call(parts)
}

/// The sum of the parts that are not NULL, or NULL if all are.
fn sum_of(parts: &[ArrayRef]) -> Result<ArrayRef> {
    let mut sums = vec![None; parts.first().map_or(0, |first| first.len())];
    for part in parts {
        for (sum, value) in sums.iter_mut().zip(part.as_primitive::<Float64Type>()) {
            *sum = value.map(|value| sum.unwrap_or(0.0) + value).or(*sum);
        }
    }
    Ok(Arc::new(Float64Array::from(sums)))
}

/// The first argument, where the second is not NULL.
fn only_with(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(nullif(&arguments[0], &is_null(&arguments[1])?)?)
}

/// Whether `expression` may be other than NULL, or as a condition may hold, if the columns for which
/// `has` is false are always NULL.
pub fn is_possible(expression: &Expr, has: &dyn Fn(&str) -> bool) -> bool {
    let possible = |part: &Expr| is_possible(part, has);
    match expression {
        Expr::Column(column) => has(&column.name),
        Expr::Literal(value, _) => !value.is_null(),
        Expr::ScalarFunction(call)
            if [SUM_OF, "coalesce", "nvl", "greatest", "least"].contains(&call.name()) =>
        {
            call.args.iter().any(possible)
        }
        Expr::ScalarFunction(call) => call.args.iter().all(possible),
        Expr::Case(case) => {
            case.when_then_expr.iter().any(|(when, then)| possible(when) && possible(then))
                || case.else_expr.as_deref().is_some_and(possible)
        }
        Expr::BinaryExpr(own) if own.op == Operator::Or => {
            possible(&own.left) || possible(&own.right)
        }
        Expr::BinaryExpr(own) => possible(&own.left) && possible(&own.right),
        Expr::Cast(own) => possible(&own.expr),
        Expr::IsNotNull(part) | Expr::Negative(part) => possible(part),
        _ => true,
    }
}
