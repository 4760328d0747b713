//! Users' SQL expressions, planned once.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, SchemaError, TableReference};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, ExprSchemable, Operator, ScalarUDF, binary_expr, cast};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::prelude::{Expr, SessionContext, ident, lit, nullif};
use itertools::Itertools;
use ranlake_spec::{Column, Kind};

use crate::bins::{self, bins_type};

static SESSION: LazyLock<SessionState> = LazyLock::new(|| {
    let session = SessionContext::new();
    functions().for_each(|function| session.register_udf(function));
    session.state()
});

/// The SQL functions that ranlake adds to DataFusion's.
pub fn functions() -> impl Iterator<Item = ScalarUDF> {
    bins::functions().into_iter().chain(crate::partial::functions())
}

#[derive(Clone, Debug)]
pub struct Formula {
    pub sql: String,
    /// The planned expression. Its columns are named by [`FormulaInput::name`].
    pub expression: Expr,
    pub inputs: Vec<FormulaInput>,
}

/// A column that a formula reads.
#[derive(Clone, Debug, PartialEq)]
pub struct FormulaInput {
    /// The `item` of `item.field`. `None` for a bare name.
    pub item: Option<String>,
    pub column: Column,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResultType {
    Boolean,
    Number,
    NumberOrBins,
}

type FindColumn<'a> = dyn Fn(Option<&str>, &str) -> Result<Column, String> + 'a;

/// A formula is serialised by what it computes, so an edit of a KPI that it names changes it too.
/// Each part is written out, since DataFusion prints `a / (b * c)` as it prints `a / b * c`.
impl serde::Serialize for Formula {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(subexpressions(&self.expression).into_iter().map(Expr::to_string))
    }
}

impl FormulaInput {
    pub fn name(&self) -> String {
        self.item
            .as_ref()
            .map_or(self.column.name.clone(), |item| format!("{item}.{}", self.column.name))
    }

    /// The input that stands for `pairs(item.field)`. A compressed vector must be expanded before
    /// it is rolled up, so the call becomes a measure of its own, whose `source` is `item.field`.
    pub(super) fn expanded(&self) -> Option<Self> {
        let name = format!("{}_{}_pairs", self.item.as_ref()?, self.column.name);
        let column =
            Column { array: true, source: Some(self.name()), ..Column::new(&name, Kind::Double) };
        Some(Self { item: None, column })
    }
}

impl Formula {
    /// Plans `sql`. `find` must give the column for each `item.name` or bare `name` in it.
    pub fn plan(sql: &str, result: ResultType, find: &FindColumn) -> Result<Self, String> {
        // The planner recurses over operators, and must not run out of stack.
        const LONGEST: usize = 2000;
        if sql.len() > LONGEST {
            return Err(format!(
                "the expression is over {LONGEST} bytes long; split it into several"
            ));
        }
        let mut inputs = Vec::new();
        loop {
            let error = match plan_over(sql, result, &inputs) {
                Ok(expression) => return Ok(Self { sql: sql.into(), expression, inputs }),
                Err(error) => error,
            };
            let DataFusionError::SchemaError(cause, _) = error.find_root() else {
                return Err(planning_message(&error));
            };
            let SchemaError::FieldNotFound { field, .. } = &**cause else {
                return Err(planning_message(&error));
            };
            let item = field.relation.as_ref().map(ToString::to_string);
            let input = FormulaInput { column: find(item.as_deref(), &field.name)?, item };
            if inputs.contains(&input) {
                return Err(planning_message(&error));
            }
            inputs.push(input);
        }
    }

    /// Plans a condition over `columns`, such as an item's fields. Its names may have no prefix.
    pub fn condition(sql: &str, columns: &[Column]) -> Result<Self, String> {
        Self::plan(sql, ResultType::Boolean, &|item, name| match item {
            Some(item) => Err(format!("`{item}.{name}` has a prefix; write `{name}` alone")),
            None => Column::find(columns, name),
        })
    }

    /// Compiles the opposite of a condition: true for the rows that fail it. A row for which the
    /// condition is NULL passes.
    pub(super) fn compile_failure(
        &self,
        columns: &[Column],
    ) -> Result<Arc<dyn PhysicalExpr>, String> {
        compile(self.expression.clone().is_false(), columns)
            .map_err(|error| planning_message(&error))
    }

    /// The formula that only reads `input`.
    pub fn from_input(input: FormulaInput) -> Self {
        Self { sql: input.name(), expression: ident(input.name()), inputs: vec![input] }
    }

    /// Whether it divides by one of its inputs.
    pub fn is_ratio(&self) -> bool {
        let divides = |part: &Expr| matches!(part, Expr::BinaryExpr(own) if own.op == Operator::Divide && own.right.any_column_refs());
        self.expression.exists(|part| Ok(divides(part))).unwrap_or(false)
    }

    pub fn returns_bins(&self) -> bool {
        matches!(&self.expression, Expr::Cast(outer) if *outer.field.data_type() == bins_type())
    }

    /// Replaces each subexpression for which `replace` returns a formula, and updates the inputs.
    pub(super) fn rewritten(self, replace: impl Fn(&Expr) -> Option<Self>) -> Result<Self, String> {
        // If each KPI uses the one before it twice, the expression doubles in size with each.
        const MOST_PARTS: usize = 2000;
        let mut inputs = self.inputs;
        let rewritten = self.expression.transform_down(|part| {
            let Some(other) = replace(&part) else { return Ok(Transformed::no(part)) };
            inputs.extend(other.inputs);
            Ok(Transformed::new(other.expression, true, TreeNodeRecursion::Jump))
        });
        let expression = rewritten.map_err(|error| planning_message(&error))?.data;
        if subexpressions(&expression).len() > MOST_PARTS {
            return Err(
                "the expression is too long with the KPIs that it uses; make some measures".into(),
            );
        }
        let used = expression.column_refs();
        let is_used = |input: &FormulaInput| used.iter().any(|column| column.name == input.name());
        let inputs = inputs.into_iter().filter(is_used).unique_by(FormulaInput::name).collect();
        Ok(Self { sql: self.sql, expression, inputs })
    }
}

/// `expression`, and all that it is made of.
pub fn subexpressions(expression: &Expr) -> Vec<&Expr> {
    let mut parts = Vec::new();
    // The visitor cannot fail.
    _ = expression.apply(|part| {
        parts.push(part);
        Ok(TreeNodeRecursion::Continue)
    });
    parts
}

/// Compiles `expression` for batches that have exactly `columns`, in that order.
pub fn compile(
    expression: Expr,
    columns: &[Column],
) -> Result<Arc<dyn PhysicalExpr>, DataFusionError> {
    let fields = columns.iter().map(Column::field).collect::<Vec<_>>();
    let schema = Arc::new(DFSchema::try_from(Schema::new(fields))?);
    // Some functions, such as `coalesce`, cannot run until the simplifier has rewritten them.
    let simplifier =
        ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
    SESSION.create_physical_expr(
        simplifier.simplify(simplifier.coerce(expression, &schema)?)?,
        &schema,
    )
}

fn plan_over(
    sql: &str,
    result: ResultType,
    inputs: &[FormulaInput],
) -> Result<Expr, DataFusionError> {
    let field = |input: &FormulaInput| {
        (input.item.clone().map(TableReference::bare), Arc::new(input.column.field()))
    };
    let schema =
        DFSchema::new_with_metadata(inputs.iter().map(field).collect(), Default::default())?;
    let expression = SESSION.create_logical_expr(sql, &schema)?.unalias();
    expression.apply(refuse_aggregate)?;
    let expression = expression.transform_up(safe_arithmetic)?.data;
    let expression = match (result, expression.get_type(&schema)?) {
        (ResultType::Boolean, DataType::Boolean) => expression,
        (ResultType::Number | ResultType::NumberOrBins, found) if found.is_numeric() => {
            cast(expression, DataType::Float64)
        }
        (ResultType::NumberOrBins, DataType::List(bin)) if bin.data_type().is_numeric() => {
            cast(expression, bins_type())
        }
        (ResultType::Boolean, found) => {
            return Err(DataFusionError::Plan(format!("it gives {found}, not true or false")));
        }
        (_, found) => {
            return Err(DataFusionError::Plan(format!("it gives {found}, not a number")));
        }
    };
    // Other things that one row cannot give, such as a subquery, fail only when they are compiled.
    SESSION.create_physical_expr(expression.clone(), &schema)?;
    let flatten = |part| match part {
        Expr::Column(column) => Ok(Transformed::yes(ident(column.flat_name()))),
        other => Ok(Transformed::no(other)),
    };
    Ok(expression.transform_up(flatten)?.data)
}

fn refuse_aggregate(part: &Expr) -> Result<TreeNodeRecursion, DataFusionError> {
    let cause = match part {
        Expr::AggregateFunction(call) => format!("`{}` is an aggregate", call.func.name()),
        Expr::WindowFunction(call) => format!("`{}` is a window function", call.fun.name()),
        _ => return Ok(TreeNodeRecursion::Continue),
    };
    Err(DataFusionError::Plan(format!("{cause}, but it sees one row at a time")))
}

fn planning_message(error: &DataFusionError) -> String {
    let cause = error.find_root().message();
    format!(
        "the expression does not plan: {}; write it in SQL, without aggregates",
        cause.lines().next().unwrap_or_default()
    )
}

/// Multiplies and divides in doubles, and gives NULL for a zero divisor. Otherwise integer products
/// would wrap silently, `7 / 2` would be 3, and one zero divisor would fail a whole batch.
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
