//! Casts, rounding and division as PostgreSQL does them.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::datetime::to_timestamp;
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, cast, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::kernels::{Kernel, timestamp};

/// Runs after DataFusion has put in its own casts, and changes no expression's type.
#[derive(Debug)]
pub struct Coercions;

impl AnalyzerRule for Coercions {
    fn name(&self) -> &str {
        "postgresql_coercions"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|node| {
            let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr
                    .transform_up(|part| Ok(mend(part, &schema)))?
                    .update_data(|expr| name.restore(expr)))
            })
        })?;
        Ok(rewritten.data)
    }
}

fn mend(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    use DataType::{Date32, Float64, Timestamp};
    let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    // A literal such as 2.5 is a decimal in PostgreSQL, and those round away from zero.
    let is_double = |expr: &Expr| type_of(expr) == Float64 && !matches!(expr, Expr::Literal(..));
    match &mut expr {
        Expr::Cast(own) => {
            let value = Expr::clone(&own.expr);
            *own.expr = match (type_of(&value), own.field.data_type()) {
                (Timestamp(_, Some(_)), Timestamp(_, None)) => Kernel::WallClock.call(value),
                (DataType::Utf8, Timestamp(..)) => with_seconds(value),
                (Date32, Timestamp(_, Some(_))) => cast(value, timestamp(None)),
                (Float64 | Timestamp(..), to) if to.is_string() => Kernel::Text.call(value),
                (_, to) if to.is_integer() && is_double(&value) => {
                    Kernel::RoundHalfToEven.call(value)
                }
                (from, to) if to.is_integer() && from.is_numeric() && !from.is_integer() => {
                    round(vec![value])
                }
                _ => return Transformed::no(expr),
            };
        }
        Expr::BinaryExpr(own) if own.op == Operator::Divide && type_of(&own.right) == Float64 => {
            *own.right = Kernel::Divisor.call(Expr::clone(&own.right));
        }
        Expr::ScalarFunction(call)
            if call.name() == "round" && matches!(&call.args[..], [value] if is_double(value)) =>
        {
            expr = Kernel::RoundHalfToEven.call(call.args.remove(0));
        }
        // DataFusion would take the seconds since 1970 for a time on the session's clock.
        Expr::ScalarFunction(call)
            if call.name() == "to_timestamp"
                && matches!(&call.args[..], [value] if type_of(value).is_numeric()) =>
        {
            let without_zone = to_timestamp(&ConfigOptions::default()).call(call.args.clone());
            expr = cast(cast(without_zone, timestamp(Some("UTC"))), type_of(&expr));
        }
        _ => return Transformed::no(expr),
    }
    Transformed::yes(expr)
}

/// Arrow cannot read a time such as `2026-03-02 10:00`.
fn with_seconds(time: Expr) -> Expr {
    match time.as_literal().and_then(|value| value.try_as_str()??.split_at_checked(16)) {
        Some((minute, rest)) if minute.as_bytes()[13] == b':' && !rest.starts_with(':') => {
            lit(format!("{minute}:00{rest}"))
        }
        _ => time,
    }
}

/// Lets a boolean be compared with a text such as `'t'` or `'false'`.
#[derive(Debug)]
pub struct QuotedBooleans;

impl ExprPlanner for QuotedBooleans {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let compare = match raw.op {
            BinaryOperator::Eq => Expr::eq,
            BinaryOperator::NotEq => Expr::not_eq,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        match (&raw.left, &raw.right) {
            (Expr::Literal(text @ ScalarValue::Utf8(_), _), other)
            | (other, Expr::Literal(text @ ScalarValue::Utf8(_), _))
                if other.get_type(schema).is_ok_and(|kind| kind == DataType::Boolean) =>
            {
                let meant = lit(text.cast_to(&DataType::Boolean)?);
                Ok(PlannerResult::Planned(compare(other.clone(), meant)))
            }
            _ => Ok(PlannerResult::Original(raw)),
        }
    }
}
