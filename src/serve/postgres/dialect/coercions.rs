//! Casts, rounding and division as PostgreSQL does them.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::datetime::to_timestamp;
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, cast, lit};
use datafusion::optimizer::AnalyzerRule;

use super::kernels::{Kernel, timestamp};
use super::refusals::check_expression;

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
                    .transform_up(|part| {
                        check_expression(&part, &schema).map(|()| mend(part, &schema))
                    })?
                    .update_data(|expr| name.restore(expr)))
            })
        })?;
        Ok(rewritten.data)
    }
}

fn mend(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    use DataType::{Date32, Duration, Float64, Interval, Timestamp, Utf8};
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, Minus, Multiply, NotEq, Plus};
    let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    // A literal such as 2.5 is a decimal in PostgreSQL, and those round away from zero.
    let is_double = |expr: &Expr| type_of(expr) == Float64 && !matches!(expr, Expr::Literal(..));
    let is_interval = |expr: &Expr| matches!(type_of(expr), Interval(_));
    let in_days = |expr: &mut Expr| *expr = Kernel::InDays.call(expr.clone());
    match &mut expr {
        Expr::Cast(own) => {
            let value = Expr::clone(&own.expr);
            *own.expr = match (type_of(&value), own.field.data_type()) {
                (Timestamp(_, Some(_)), Timestamp(_, None)) => Kernel::WallClock.call(value),
                (Utf8, Timestamp(_, Some(_))) => with_seconds(value),
                (Utf8, Timestamp(_, None) | Date32) => with_seconds(without_offset(value)),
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
        Expr::BinaryExpr(own)
            if matches!(own.op, Plus | Minus | Multiply)
                && type_of(&own.left).is_integer()
                && type_of(&own.left) == type_of(&own.right) =>
        {
            expr = Kernel::Checked(own.op)
                .function()
                .call(vec![*own.left.clone(), *own.right.clone()]);
        }
        Expr::BinaryExpr(own)
            if matches!(own.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) && is_interval(&own.left) =>
        {
            [&mut *own.left, &mut own.right].into_iter().for_each(in_days);
        }
        Expr::Between(own) if is_interval(&own.expr) => {
            [&mut *own.expr, &mut own.low, &mut own.high].into_iter().for_each(in_days);
        }
        // The hours of a difference of times are those beyond its days.
        Expr::ScalarFunction(call)
            if call.name() == "date_part"
                && matches!(&call.args[..], [_, value] if matches!(type_of(value), Duration(_))) =>
        {
            in_days(&mut call.args[1]);
        }
        // DataFusion would read the origin in UTC.
        Expr::ScalarFunction(call) if call.name() == "date_bin" && call.args.len() == 3 => {
            let origin = call.args[2].clone().transform_up(|part| {
                Ok(match part.as_literal().and_then(|value| value.try_as_str()) {
                    Some(_) => Transformed::yes(cast(with_seconds(part), type_of(&call.args[1]))),
                    None => Transformed::no(part),
                })
            });
            origin.into_iter().for_each(|origin| call.args[2] = origin.data);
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

/// A date, or a time without a zone, is read as it stands, whatever offset follows it.
fn without_offset(time: Expr) -> Expr {
    match time.as_literal().and_then(|value| value.try_as_str()??.split_at_checked(16)) {
        Some((minute, rest)) if minute.as_bytes()[13] == b':' => {
            lit(minute.to_string() + rest.split(['+', '-', 'Z', ' ']).next().unwrap_or_default())
        }
        _ => time,
    }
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
