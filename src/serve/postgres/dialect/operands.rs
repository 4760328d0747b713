//! Operators whose operands PostgreSQL gives other types than DataFusion would.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator::{Divide, Eq, Minus, NotEq, Plus};

use super::kernels::timestamp;

#[derive(Debug)]
pub struct Operands;

impl ExprPlanner for Operands {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let [left, right] =
            [&raw.left, &raw.right].map(|side| side.get_type(schema).unwrap_or(DataType::Null));
        let sides = [(&mut raw.left, [&left, &right]), (&mut raw.right, [&right, &left])];
        for (side, types) in sides {
            *side = match (&raw.op, &*side, types) {
                (
                    Eq | NotEq,
                    Expr::Literal(text @ ScalarValue::Utf8(_), _),
                    [_, DataType::Boolean],
                ) => lit(text.cast_to(&DataType::Boolean)?),
                (Plus | Minus, _, [DataType::Date32, DataType::Interval(_)]) => {
                    cast(side.clone(), timestamp(None))
                }
                (Divide, _, [DataType::Int64, _])
                    if side.exists(|part| Ok(sums_bigints(part)))? =>
                {
                    cast(side.clone(), DataType::Float64)
                }
                _ => continue,
            };
        }
        Ok(PlannerResult::Original(raw))
    }
}

/// Such a sum is a decimal. That of small constants, as in `sum(case … then 1 else 0 end)`, is not.
fn sums_bigints(expr: &Expr) -> bool {
    fn is_constant(value: &Expr) -> bool {
        match value {
            Expr::Case(case) => {
                let results = case.when_then_expr.iter().map(|(_, then)| then);
                results.chain(&case.else_expr).all(|result| is_constant(result))
            }
            Expr::Cast(own) => *own.field.data_type() != DataType::Int64,
            value => value.as_literal().is_some(),
        }
    }
    let (name, arguments) = match expr {
        Expr::AggregateFunction(call) => (call.func.name(), &call.params.args),
        Expr::WindowFunction(call) => (call.fun.name(), &call.params.args),
        _ => return false,
    };
    name == "sum" && !arguments.iter().all(is_constant)
}
