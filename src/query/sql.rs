//! A user's own query, over one lake or several. It can only read.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::{SQLOptions, SessionContext};

use crate::error::{Error, Result};
use crate::lake::query::{Tables, pull, session};
use crate::lake::{Lake, Options, Storage};
use crate::memory::Memory;
use crate::runtime::{self, block_on};
use crate::spec::{safe_name, suggest};

pub struct Query {
    session: SessionContext,
    plan: Arc<dyn ExecutionPlan>,
}

impl Query {
    /// Each of `lakes` is `URL` or `NAME=URL`.
    pub fn plan(lakes: &[String], sql: &str, memory: Memory) -> Result<Self> {
        let options = Options::new(None, memory);
        let session = session(memory.for_query(1), memory.threads())?;
        let catalog = session
            .catalog("datafusion")
            .ok_or_else(|| Error::Failed("DataFusion has no default catalog".into()))?;
        let (mut names, mut tables) = (Vec::new(), Vec::new());
        for lake in lakes {
            let named = lake
                .split_once('=')
                .filter(|(name, _)| !name.is_empty() && safe_name(name) == name.to_lowercase());
            let (name, url) = named
                .map_or(("public".into(), lake.as_str()), |(name, url)| (name.to_lowercase(), url));
            if names.contains(&name) {
                return Err(Error::Usage(
                    "two lakes have one name; give each its own, as in --lake a=URL --lake b=URL"
                        .into(),
                ));
            }
            let lake = Lake::new(Storage::open(url)?, options);
            let schema = Tables::new(&session, &lake.storage, &lake.existing()?);
            let prefix = named.map(|_| format!("{name}.")).unwrap_or_default();
            tables.extend(
                datafusion::catalog::SchemaProvider::table_names(&*schema)
                    .iter()
                    .map(|table| format!("{prefix}{table}")),
            );
            catalog.register_schema(&name, schema)?;
            names.push(name);
        }
        let read_only = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        let (planner, sql) = (session.clone(), sql.to_string());
        // The planner recurses over the query, and tokio's threads have the stack for that.
        let plan = runtime::tokio().spawn(async move {
            planner.sql_with_options(&sql, read_only).await?.create_physical_plan().await
        });
        Ok(Self { session, plan: block_on(plan)?.map_err(|error| explain(error, &tables))? })
    }

    pub fn schema(&self) -> SchemaRef {
        self.plan.schema()
    }

    pub fn batches(&self) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        Ok(pull(block_on(async { execute_stream(self.plan.clone(), self.session.task_ctx()) })?))
    }

    /// Of Parquet, so far.
    pub fn bytes_scanned(&self) -> u64 {
        fn scanned(plan: &Arc<dyn ExecutionPlan>) -> usize {
            let own = plan
                .metrics()
                .and_then(|metrics| metrics.sum_by_name("bytes_scanned"))
                .map_or(0, |bytes| bytes.as_usize());
            own + plan.children().into_iter().map(scanned).sum::<usize>()
        }
        scanned(&self.plan) as u64
    }
}

/// A query that does not plan is the user's to mend, unless storage failed under it.
fn explain(error: DataFusionError, tables: &[String]) -> Error {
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
