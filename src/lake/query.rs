//! The lake's tables in DataFusion.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use futures::TryStreamExt;

use super::{DataFile, State, Storage, Table};
use crate::error::Result;
use crate::runtime::{block_on, stop_if_asked};

/// A session whose operators spill to disk before they take `pool` bytes.
pub fn session(pool: usize, threads: usize) -> Result<SessionContext> {
    let config = SessionConfig::new()
        .with_target_partitions(threads)
        .with_information_schema(true)
        // It refuses a sound plan when only the planners disagree on whether `x IS TRUE` can be NULL.
        .set_bool("datafusion.execution.skip_physical_aggregate_schema_check", true)
        // With dictionary keys, as partition columns have, these two can panic.
        .set_usize("datafusion.optimizer.hash_join_inlist_pushdown_max_size", 0)
        .set_usize("datafusion.optimizer.hash_join_inlist_pushdown_max_distinct_values", 0);
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(FairSpillPool::new(pool)))
        .build_arc()?;
    Ok(SessionContext::new_with_config_rt(config, runtime))
}

impl Table {
    /// The whole table, or only some of its files.
    pub async fn provider(
        &self,
        session: &SessionContext,
        files: Option<&[DataFile]>,
    ) -> Result<Arc<dyn TableProvider>> {
        self.delta.update_datafusion_session(&session.state())?;
        let builder = self.delta.table_provider();
        let builder = match files {
            Some(files) => builder.with_file_paths(files.iter().map(|file| file.path.clone())),
            None => builder,
        };
        Ok(Arc::new(builder.build().await?))
    }
}

/// A query's result, for the calling thread.
pub fn batches(query: DataFrame) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
    Ok(pull(block_on(query.execute_stream())?))
}

pub fn pull(mut stream: SendableRecordBatchStream) -> impl Iterator<Item = Result<RecordBatch>> {
    std::iter::from_fn(move || {
        stop_if_asked().and_then(|()| Ok(block_on(stream.try_next())?)).transpose()
    })
}

/// Tables by their bare names, each opened when a query first needs it.
#[derive(Debug)]
pub struct Tables {
    lake: Storage,
    paths: BTreeMap<String, String>,
}

impl Tables {
    /// `items/x` is `x`, and `rollups/hour/x` is `x_hour` unless an item has that name.
    pub fn new(session: &SessionContext, lake: &Storage, state: &State) -> Arc<Self> {
        session.register_object_store(&lake.url, lake.root.clone());
        let mut paths = BTreeMap::new();
        for path in state.tables.keys() {
            match path.split('/').collect::<Vec<_>>()[..] {
                ["rollups", every, item] => {
                    _ = paths.entry(format!("{item}_{every}")).or_insert_with(|| path.clone())
                }
                ["rollups", name] => _ = paths.entry(name.into()).or_insert_with(|| path.clone()),
                [.., name] => _ = paths.insert(name.to_string(), path.clone()),
                [] => {}
            }
        }
        Arc::new(Self { lake: lake.clone(), paths })
    }
}

#[async_trait]
impl SchemaProvider for Tables {
    fn table_names(&self) -> Vec<String> {
        self.paths.keys().cloned().collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>, DataFusionError> {
        let Some(path) = self.paths.get(name) else { return Ok(None) };
        let table = Table::load(&self.lake, path)
            .await
            .map_err(|error| DataFusionError::External(error.into()))?;
        Ok(Some(Arc::new(table.delta.table_provider().build().await?)))
    }

    async fn table_type(
        &self,
        name: &str,
    ) -> Result<Option<datafusion::datasource::TableType>, DataFusionError> {
        Ok(self.table_exist(name).then_some(datafusion::datasource::TableType::Base))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.paths.contains_key(name)
    }
}
