//! What DataFusion would accept, and then answer otherwise than PostgreSQL does.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier, Visit, Visitor};

pub fn check_statement(statement: &ast::Statement) -> Result<()> {
    statement.visit(&mut Syntax).break_value().map_or(Ok(()), refuse)
}

fn refuse(what: &str) -> Result<()> {
    not_impl_err!("ranlake cannot give PostgreSQL's answer to {what}")
}

struct Syntax;

impl Visitor for Syntax {
    type Break = &'static str;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Self::Break> {
        fn counts_duplicates(body: &SetExpr) -> bool {
            let SetExpr::SetOperation { op, set_quantifier, left, right } = body else {
                return false;
            };
            *op != SetOperator::Union && *set_quantifier == SetQuantifier::All
                || counts_duplicates(left)
                || counts_duplicates(right)
        }
        stop_if(counts_duplicates(&query.body), "EXCEPT ALL and INTERSECT ALL")
    }

    fn pre_visit_table_factor(&mut self, table: &ast::TableFactor) -> ControlFlow<Self::Break> {
        stop_if(matches!(table, ast::TableFactor::Table { sample: Some(_), .. }), "TABLESAMPLE")
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Self::Break> {
        use ast::DataType::{Char, Character, CharacterVarying, Timestamp, Varchar};
        match expr {
            ast::Expr::SimilarTo { .. } => ControlFlow::Break("SIMILAR TO; use LIKE or ~"),
            ast::Expr::Cast { data_type, .. } => stop_if(
                matches!(
                    data_type,
                    Char(_)
                        | Character(_)
                        | Varchar(Some(_))
                        | CharacterVarying(Some(_))
                        | Timestamp(Some(..6), _)
                ),
                "a cast that cuts or rounds to a length; use left or date_trunc",
            ),
            ast::Expr::Function(call) => stop_if(
                call.name.to_string().eq_ignore_ascii_case("generate_series"),
                "generate_series outside FROM",
            ),
            _ => ControlFlow::Continue(()),
        }
    }
}

fn stop_if(holds: bool, what: &'static str) -> ControlFlow<&'static str> {
    if holds { ControlFlow::Break(what) } else { ControlFlow::Continue(()) }
}

pub fn check_expression(expr: &Expr, schema: &DFSchema) -> Result<()> {
    let is_length = |value: &Expr| {
        matches!(value.get_type(schema), Ok(DataType::Interval(_) | DataType::Duration(_)))
    };
    let has = |value: &Expr, marks: &[&str]| {
        let value = if let Expr::Cast(own) = value { &own.expr } else { value };
        let text = value.as_literal().and_then(|value| value.try_as_str()?);
        text.is_some_and(|text| marks.iter().any(|mark| text.contains(mark)))
    };
    match expr {
        Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
            ("to_char", [value, ..]) if is_length(value) => refuse("to_char of an interval"),
            ("regexp_replace", [_, _, with, ..]) if has(with, &["$", r"\&"]) => {
                refuse(r"$ or \& in a replacement")
            }
            _ => Ok(()),
        },
        Expr::Exists(exists) if !exists.subquery.outer_ref_columns.is_empty() => {
            let changes_the_count = |plan: &LogicalPlan| match plan {
                LogicalPlan::Aggregate(own) => Ok(own.group_expr.is_empty()),
                LogicalPlan::Limit(own) => Ok(own.skip.is_some()),
                _ => Ok(false),
            };
            match exists.subquery.subquery.exists(changes_the_count)? {
                true => refuse("EXISTS with an OFFSET, or with an aggregate and no GROUP BY"),
                false => Ok(()),
            }
        }
        _ => Ok(()),
    }
}
