//! What Superset and Grafana expect of PostgreSQL, and the libraries lack.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, Volatility, create_udf, lit};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::create_pg_table_is_visible;

/// Clients choose their queries by the server's version.
const VERSION: &str = concat!("PostgreSQL 16.6 (ranlake ", env!("CARGO_PKG_VERSION"), ")");
const VERSION_NUMBER: &str = "160006";

pub fn register(session: &SessionContext) -> Result<()> {
    let text = |text: &str| Ok(ColumnarValue::Scalar(text.into()));
    let setting = move |names: &[ColumnarValue]| match names {
        [ColumnarValue::Scalar(name)] if *name == ScalarValue::from("server_version_num") => {
            text(VERSION_NUMBER)
        }
        _ => exec_err!("the only setting is server_version_num"),
    };
    let version = move |_: &[ColumnarValue]| text(VERSION);
    session.register_udf(create_udf(
        "version",
        vec![],
        DataType::Utf8,
        Volatility::Stable,
        Arc::new(version),
    ));
    session.register_udf(create_udf(
        "current_setting",
        vec![DataType::Utf8],
        DataType::Utf8,
        Volatility::Stable,
        Arc::new(setting),
    ));
    session.register_udf(create_pg_table_is_visible().with_aliases(["pg_type_is_visible"]));
    session.clone().register_expr_planner(Arc::new(QuotedBooleans))?;
    session.clone().register_function_rewrite(Arc::new(TimePatterns))
}

/// Lets a boolean be compared with a text such as `'t'` or `'false'`.
#[derive(Debug)]
struct QuotedBooleans;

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

/// Lets `to_timestamp` and `to_date` take PostgreSQL's patterns, such as `YYYY-MM-DD`, as well as
/// strftime's.
#[derive(Debug)]
struct TimePatterns;

const PATTERNS: [(&str, &str); 7] = [
    ("YYYY", "%Y"),
    ("MM", "%m"),
    ("DD", "%d"),
    ("HH24", "%H"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("US", "%6f"),
];

impl FunctionRewrite for TimePatterns {
    fn name(&self) -> &str {
        "time_patterns"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        _: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        if let Expr::ScalarFunction(call) = &mut expr
            && ["to_timestamp", "to_date"].contains(&call.name())
            && let Some(Expr::Literal(ScalarValue::Utf8(Some(pattern)), _)) = call.args.get(1)
            && !pattern.contains('%')
        {
            call.args[1] = lit(PATTERNS
                .iter()
                .fold(pattern.clone(), |pattern, (theirs, ours)| pattern.replace(theirs, ours)));
            return Ok(Transformed::yes(expr));
        }
        Ok(Transformed::no(expr))
    }
}
