//! Plans a user's read-only SQL over one lake or several.

use datafusion::catalog::SchemaProvider;
use datafusion::error::DataFusionError;
use datafusion::prelude::{SQLOptions, SessionContext};
use ranlake_base::runtime::block_on;
use ranlake_base::{Error, Memory, Result, runtime};
use ranlake_derive::engine::session;
use ranlake_lake::{Lake, LakeOptions};
use ranlake_spec::{safe_name, suggest};
use ranlake_storage::Storage;

use super::plan::QueryPlan;
use crate::SqlTables;

/// Each of `lakes` is `URL` or `NAME=URL`. The tables of a named lake are `NAME.table` in SQL.
pub fn plan(lakes: &[String], sql: &str, memory: Memory) -> Result<QueryPlan> {
    let session = session(memory.for_query(1), memory.threads())?;
    let tables = register(&session, lakes, memory)?;
    let sql = sql.to_string();
    // The planner recurses over the query, and tokio's threads have the stack for that.
    let query = async move { session.sql_with_options(&sql, read_only()).await };
    let query = block_on(runtime::tokio().spawn(query))?;
    query
        .and_then(|query| QueryPlan::new(query, memory))
        .map_err(|error| planning_error(error, &tables))
}

pub fn read_only() -> SQLOptions {
    SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false)
}

/// Registers each lake as a schema of `session`, and returns the names of all their tables.
fn register(session: &SessionContext, lakes: &[String], memory: Memory) -> Result<Vec<String>> {
    let catalog = session
        .catalog("datafusion")
        .ok_or_else(|| Error::Failed("DataFusion has no default catalog".into()))?;
    let (mut names, mut all_tables) = (Vec::new(), Vec::new());
    for lake in lakes {
        let is_name = |name: &str| !name.is_empty() && safe_name(name) == name.to_lowercase();
        let (name, prefix, url) = match lake.split_once('=') {
            Some((name, url)) if is_name(name) => (safe_name(name), safe_name(name) + ".", url),
            _ => ("public".into(), String::new(), lake.as_str()),
        };
        if names.contains(&name) {
            return Err(Error::Usage(
                "two lakes have one name; give each its own, as in --lake a=URL --lake b=URL"
                    .into(),
            ));
        }
        let lake = Lake::new(Storage::open(url)?, LakeOptions::new(None, memory));
        let tables = SqlTables::new(lake.snapshot()?);
        all_tables.extend(tables.table_names().iter().map(|table| format!("{prefix}{table}")));
        catalog.register_schema(&name, std::sync::Arc::new(tables))?;
        names.push(name);
    }
    Ok(all_tables)
}

/// Reports a query that cannot be planned as a usage error, unless the cause is in storage.
fn planning_error(error: DataFusionError, tables: &[String]) -> Error {
    if matches!(
        error.find_root(),
        DataFusionError::External(_)
            | DataFusionError::ObjectStore(_)
            | DataFusionError::IoError(_)
    ) {
        return error.into();
    }
    let message = error.find_root().message();
    let missing = message
        .strip_prefix("table 'datafusion.")
        .and_then(|rest| rest.strip_suffix("' not found"));
    Error::Usage(match missing.map(|table| table.trim_start_matches("public.")) {
        Some(table) => format!(
            "there is no table `{table}`; {}",
            suggest(table, tables.iter().map(String::as_str))
        ),
        None if message.contains(" not supported: ") => format!("`sql` only reads: {message}"),
        None => error.find_root().strip_backtrace(),
    })
}
