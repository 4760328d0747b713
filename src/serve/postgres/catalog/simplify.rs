//! Simplifies a query of the catalog that DataFusion cannot plan, by what is known of a lake: no
//! table has a key, an index, a default, a collation or a parent.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, JoinOperator, Query, Select, SelectItem, SetExpr, Statement, TableFactor,
    Value, VisitMut, VisitorMut, visit_expressions, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

const EMPTY_TABLES: &str =
    "pg_attrdef pg_constraint pg_enum pg_index pg_inherits pg_policy pg_sequence pg_trigger";
const AGGREGATES: &str = "array_agg avg bool_and bool_or count json_agg max min string_agg sum";

pub fn simplify(mut statement: Statement) -> Statement {
    _ = statement.visit(&mut Simplifier);
    statement
}

struct Simplifier;

impl VisitorMut for Simplifier {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let Some(empty) = without_rows(query) {
            *query = empty;
        }
        ControlFlow::Continue(())
    }

    /// A subquery within a `CASE` looks up a detail that only some kinds of object have.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if !matches!(expr, Expr::Case { .. }) {
            return ControlFlow::Continue(());
        }
        visit_expressions_mut(expr, |part| {
            if matches!(part, Expr::Subquery(_)) {
                *part = Expr::value(Value::Null);
            }
            ControlFlow::Continue(())
        })
    }
}

/// A plain query with the same columns, if `query` can have no rows.
fn without_rows(query: &Query) -> Option<Query> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let column = |(place, item): (usize, &SelectItem)| match item {
        SelectItem::ExprWithAlias { alias: name, .. }
        | SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some(name.to_string()),
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(names)) => Some(names.last()?.to_string()),
        SelectItem::UnnamedExpr(_) => Some(format!("column{place}")),
        _ => None,
    };
    let names: Vec<_> = select
        .projection
        .iter()
        .enumerate()
        .map(column)
        .collect::<Option<_>>()
        .filter(|_| is_empty(select))?;
    let text = format!(
        "select {} where false",
        names.iter().map(|name| format!("null as {name}")).join(", ")
    );
    Some(*Parser::new(&PostgreSqlDialect {}).try_with_sql(&text).ok()?.parse_query().ok()?)
}

/// Whether each row would need a row of an empty table.
fn is_empty(select: &Select) -> bool {
    let is_among = |names: &str, name: String| {
        names.split(' ').any(|own| name.to_lowercase().rsplit('.').next() == Some(own))
    };
    let aggregates = visit_expressions(&select.projection, |expr| match expr {
        Expr::Function(call) if is_among(AGGREGATES, call.name.to_string()) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    let has_groups =
        !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let is_empty_table = |table: &TableFactor| match table {
        TableFactor::Table { name, .. } => is_among(EMPTY_TABLES, name.to_string()),
        TableFactor::Derived { subquery, .. } => {
            matches!(&*subquery.body, SetExpr::Select(inner) if is_empty(inner))
        }
        _ => false,
    };
    let needs_an_empty_table = select.from.iter().any(|from| {
        let is_inner =
            |join: &JoinOperator| matches!(join, JoinOperator::Join(_) | JoinOperator::Inner(_));
        let is_left = |join: &JoinOperator| {
            matches!(join, JoinOperator::Left(_) | JoinOperator::LeftOuter(_))
        };
        let needed = from
            .joins
            .iter()
            .filter(|join| is_inner(&join.join_operator))
            .map(|join| &join.relation);
        from.joins.iter().all(|join| is_inner(&join.join_operator) || is_left(&join.join_operator))
            && needed.chain([&from.relation]).any(is_empty_table)
    });
    needs_an_empty_table && (has_groups || aggregates.is_continue())
}
