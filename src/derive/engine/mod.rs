//! DataFusion sessions, and the lake's tables inside them.

mod data_files;
mod pool;
mod scan;
mod verified;

use std::sync::Arc;

use arrow::array::RecordBatch;
pub use data_files::DataFiles;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use futures::TryStreamExt;
pub(crate) use pool::QueryPool;
use ranlake_base::Result;
use ranlake_base::runtime::{block_on, stop_if_asked};
use ranlake_formula::functions;
pub use scan::{PlanFuture, Scan, ScanRequest, as_table};

/// A session whose operators share `pool` bytes, and spill to disk or fail if they need more.
pub fn session(pool: usize, threads: usize) -> Result<SessionContext> {
    let config = SessionConfig::new()
        .with_target_partitions(threads)
        .with_information_schema(true)
        // A repartition that spills can deadlock: its reader waits at the end of one open file while
        // the next batch lies in another. So each file is closed after its first batch.
        .set_usize("datafusion.execution.max_spill_file_size_bytes", 1)
        // This check refuses a valid plan when the logical and the physical planner merely disagree
        // on whether `x IS TRUE` can be NULL.
        .set_bool("datafusion.execution.skip_physical_aggregate_schema_check", true);
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(QueryPool::new(pool))).build_arc()?;
    let session = SessionContext::new_with_config_rt(config, runtime);
    functions().for_each(|function| session.register_udf(function));
    Ok(session)
}

/// Runs `query`, and gives its batches to a caller that is not async.
pub fn batches(query: DataFrame) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
    Ok(pull(block_on(query.execute_stream())?))
}

/// Turns a stream into a blocking iterator, which fails once the process is asked to stop.
pub fn pull(mut stream: SendableRecordBatchStream) -> impl Iterator<Item = Result<RecordBatch>> {
    std::iter::from_fn(move || {
        stop_if_asked().and_then(|()| Ok(block_on(stream.try_next())?)).transpose()
    })
}
