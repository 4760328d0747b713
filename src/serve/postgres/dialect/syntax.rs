//! Other spellings of the same query, where DataFusion would refuse or misread PostgreSQL's.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, BinaryOperator, DataType, DateTimeField, Expr, Function, FunctionArg,
    FunctionArgumentList, FunctionArguments, Ident, ObjectName, SelectItem, SetExpr, Statement,
    UnaryOperator, Value, visit_expressions_mut,
};
use datafusion_pg_catalog::sql::rules::{
    CurrentUserVariableToSessionUserFunctionCall, FixVersionColumnName,
    PrependUnqualifiedPgTableName, SqlStatementRewriteRule, StripCallableQualifier,
};

use crate::postgres::parameters::elements;

pub fn respell(mut statement: Statement) -> Statement {
    _ = visit_expressions_mut(&mut statement, |expr| {
        if let Some(respelled) = respelled(expr) {
            *expr = respelled;
        }
        ControlFlow::<()>::Continue(())
    });
    if let Statement::Query(query) = &mut statement
        && let SetExpr::Select(select) = &mut *query.body
    {
        name_repeated_columns(&mut select.projection);
    }
    let names: [&dyn SqlStatementRewriteRule; 4] = [
        &PrependUnqualifiedPgTableName,
        &StripCallableQualifier,
        &CurrentUserVariableToSessionUserFunctionCall,
        &FixVersionColumnName,
    ];
    names.into_iter().fold(statement, |statement, rule| rule.rewrite(statement))
}

/// DataFusion needs a different name for each column, and names a cast after its operand.
fn name_repeated_columns(columns: &mut [SelectItem]) {
    fn operand(expr: &Expr) -> &Expr {
        if let Expr::Cast { expr, .. } | Expr::Nested(expr) = expr { operand(expr) } else { expr }
    }
    let mut names = HashSet::new();
    for (column, number) in columns.iter_mut().zip(1..) {
        if let SelectItem::UnnamedExpr(expr) = column
            && !names.insert(operand(expr).to_string())
        {
            *column = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: Ident::new(format!("column{number}")),
            };
        }
    }
}

fn respelled(expr: &Expr) -> Option<Expr> {
    let is_in = |left: &Expr, right, negated| {
        Some(match listed(right)? {
            list if list.is_empty() => Expr::value(Value::Boolean(negated)),
            list => Expr::InList { expr: left.clone().into(), list, negated },
        })
    };
    match expr {
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
            is_in(left, right, false)
        }
        Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => is_in(left, right, true),
        // DataFusion takes this for a cast that keeps the instant.
        Expr::AtTimeZone { timestamp, time_zone } => Some(call("timezone", [time_zone, timestamp])),
        // DataFusion drops the fraction of a second.
        Expr::Extract { field: DateTimeField::Second, syntax, expr } => {
            let micros = Expr::Extract {
                field: DateTimeField::Microsecond,
                syntax: syntax.clone(),
                expr: expr.clone(),
            };
            let million = Expr::value(Value::Number("1e6".into(), false));
            Some(Expr::Nested(
                Expr::BinaryOp {
                    left: micros.into(),
                    op: BinaryOperator::Divide,
                    right: million.into(),
                }
                .into(),
            ))
        }
        // The sign binds more tightly than the power.
        Expr::UnaryOp { op, expr } if *op != UnaryOperator::Not => {
            let Expr::BinaryOp { left, op: BinaryOperator::PGExp, right } = &**expr else {
                return None;
            };
            Some(call("power", [&Expr::UnaryOp { op: *op, expr: left.clone() }, right]))
        }
        _ => None,
    }
}

/// The elements of an array that the query spells out. A parameter that has no value yet counts as one.
fn listed(array: &Expr) -> Option<Vec<Expr>> {
    match array {
        Expr::Array(array) if !array.elem.iter().any(|own| matches!(own, Expr::Array(_))) => {
            Some(array.elem.clone())
        }
        Expr::Nested(inner) => listed(inner),
        Expr::Cast {
            expr,
            data_type: DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)),
            kind,
            format,
            array,
        } => {
            let cast = |expr: Expr| Expr::Cast {
                expr: expr.into(),
                data_type: (**element).clone(),
                kind: kind.clone(),
                format: format.clone(),
                array: *array,
            };
            Some(listed(expr)?.into_iter().map(cast).collect())
        }
        Expr::Value(value) => match &value.value {
            Value::Placeholder(_) => Some(vec![array.clone()]),
            Value::SingleQuotedString(text) => {
                let literal = |element: Option<String>| {
                    Expr::value(element.map_or(Value::Null, Value::SingleQuotedString))
                };
                Some(elements(text)?.into_iter().map(literal).collect())
            }
            _ => None,
        },
        _ => None,
    }
}

fn call(name: &str, arguments: [&Expr; 2]) -> Expr {
    let args = arguments.map(|argument| FunctionArg::Unnamed(argument.clone().into())).into();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
