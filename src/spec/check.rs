//! Plans the SQL of a check, once.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{BinaryExpr, ExprSchemable, Operator, binary_expr, cast};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::prelude::{Expr, SessionContext, lit, nullif};

use super::Column;

/// An expression over `columns` that is true where `sql` is false. NULL passes.
pub fn plan_failure(sql: &str, columns: &[Column]) -> Result<Arc<dyn PhysicalExpr>, String> {
    static SESSION: LazyLock<SessionContext> = LazyLock::new(SessionContext::new);
    // The planner recurses over operators, and must not run out of stack.
    const LONGEST: usize = 2000;
    if sql.len() > LONGEST {
        return Err(format!("the expression is over {LONGEST} bytes long; split it into several checks"));
    }
    let plan = || {
        let schema = DFSchema::try_from(Schema::new(columns.iter().map(Column::field).collect::<Vec<_>>()))?;
        let holds = SESSION.parse_sql_expr(sql, &schema)?.transform_up(safe_arithmetic)?.data;
        match holds.get_type(&schema)? {
            DataType::Boolean => SESSION.create_physical_expr(holds.is_false(), &schema),
            other => Err(DataFusionError::Plan(format!("it gives {other}, not true or false"))),
        }
    };
    plan().map_err(|error| match error.find_root() {
        DataFusionError::SchemaError(cause, _) if let SchemaError::FieldNotFound { field, .. } = &**cause => {
            let advice = super::suggest(&field.name, columns.iter().map(|column| column.name.as_str()));
            format!("the item has no field `{}`; {advice}", field.name)
        }
        other => format!("the expression does not plan: {}; write a condition in SQL", other.message()),
    })
}

/// Integer products wrap silently, `7 / 2` is 3, and one zero divisor fails a whole batch.
fn safe_arithmetic(expression: Expr) -> Result<Transformed<Expr>, DataFusionError> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &expression else {
        return Ok(Transformed::no(expression));
    };
    let (left, right) = (left.as_ref().clone(), right.as_ref().clone());
    let double = |operand| cast(operand, DataType::Float64);
    Ok(match op {
        Operator::Multiply => Transformed::yes(double(left) * double(right)),
        Operator::Divide => Transformed::yes(double(left) / nullif(double(right), lit(0.0))),
        Operator::Modulo => Transformed::yes(binary_expr(left, *op, nullif(right, lit(0i64)))),
        _ => Transformed::no(expression),
    })
}
