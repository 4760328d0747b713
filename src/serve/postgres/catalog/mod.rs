//! Answers the queries with which clients learn about tables and types. They use much of PostgreSQL
//! that DataFusion lacks, so they, and only they, are rewritten.

mod simplify;
mod tables;

use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion::sql::sqlparser::ast::{ObjectName, Statement, visit_relations};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion_pg_catalog::sql::PostgresCompatibilityParser;
pub use simplify::simplify;
pub use tables::register;

/// Stands for asyncpg's recursive query about the types in `$1`. Here the only types that have
/// parts are arrays, and asyncpg knows their elements.
const ASYNCPG_TYPES: &str = "
    select oid, 'pg_catalog' as ns, typname as name, typtype as kind, null::int as basetype, typelem as elemtype,
        typdelim as elemdelim, null::int as range_subtype, null::text as attrtypoids, null::text as attrnames,
        0 as depth, null::text as basetype_name, ltrim(typname, '_') as elemtype_name, null::text as range_subtype_name
    from pg_catalog.pg_type where oid = any($1::oid[])";

/// Stands for psycopg's query about the type that `$1` names.
const PSYCOPG_TYPE: &str = "
    select typname as name, oid, typarray as array_oid, typname as regtype, typdelim as delimiter
    from pg_catalog.pg_type where typname = $1::text";

/// The query that answers a client's own, where no rewriting would do.
pub fn substitute(text: &str) -> &str {
    let known = [
        ("WITH RECURSIVE typeinfo_tree(", ASYNCPG_TYPES),
        ("FROM pg_type t\nWHERE t.oid = to_regtype($1)", PSYCOPG_TYPE),
    ];
    known
        .iter()
        .find(|(sign, _)| text.contains(sign) && text.contains("pg_type"))
        .map_or(text, |own| own.1)
}

/// Whether the statement reads the catalog, and none of the tables for which `is_users` holds.
pub fn is_read_alone(statement: &Statement, is_users: impl Fn(&str) -> bool) -> bool {
    let mut reads_catalog = false;
    let reads_users = visit_relations(statement, |relation: &ObjectName| {
        let name = relation.to_string().to_lowercase().replace('"', "");
        let is_users = is_users(name.rsplit_once("public.").map_or(&name, |own| own.1));
        reads_catalog |= name.starts_with("pg_") || name.starts_with("information_schema.");
        if is_users { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    reads_catalog && reads_users.is_continue()
}

pub fn rewrite(text: &str) -> Result<Vec<Statement>, ParserError> {
    static PARSER: LazyLock<PostgresCompatibilityParser> =
        LazyLock::new(PostgresCompatibilityParser::new);
    PARSER.parse(text)
}
