//! What the page and PostgreSQL's protocol share: the lake, the spec, and the limits on queries.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use ranlake_base::{Error, Result};
use ranlake_derive::LakeReader;
use ranlake_derive::engine::session;
use ranlake_formula::CompiledSpec;
use ranlake_lake::Lake;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::live_spec::LiveSpec;

const MAX_RUNNING: usize = 4;
/// How many queries may be running or waiting. Further ones are refused.
const MAX_ADMITTED: usize = 64;
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_ROWS: usize = 200_000;

pub struct ServerState {
    pub lake: Lake,
    pub token: Option<String>,
    pub spec: LiveSpec,
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
}

/// The right to run one query. Dropping it lets the next query start.
pub struct QueryPermit {
    _permits: [OwnedSemaphorePermit; 2],
}

impl ServerState {
    pub fn new(spec: CompiledSpec, lake: Lake, token: Option<String>) -> Self {
        let [admitted, running] =
            [MAX_ADMITTED, MAX_RUNNING].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { lake, token, spec: LiveSpec::new(spec), admitted, running }
    }

    pub fn session(&self) -> Result<SessionContext> {
        let memory = self.lake.options.memory;
        session(memory.for_query(MAX_RUNNING), memory.threads())
    }

    /// Reads the lake as it is now. A lake that does not exist yet has no tables.
    pub fn reader(&self) -> Result<LakeReader> {
        Ok(LakeReader { snapshot: self.lake.snapshot_or_empty()?, session: self.session()? })
    }

    pub async fn acquire_permit(&self) -> Result<QueryPermit> {
        let busy = || Error::TryAgain("too many queries are waiting; try again".into());
        let admitted = self.admitted.clone().try_acquire_owned().map_err(|_| busy())?;
        let running = tokio::time::timeout(TIME_LIMIT, self.running.clone().acquire_owned()).await;
        Ok(QueryPermit {
            _permits: [admitted, running.ok().and_then(Result::ok).ok_or_else(busy)?],
        })
    }

    /// Collects a query's whole result. Fails if the query passes the limit on rows, memory or
    /// time.
    pub async fn collect(&self, mut stream: SendableRecordBatchStream) -> Result<Vec<RecordBatch>> {
        let max_bytes = self.lake.options.memory.for_query(MAX_RUNNING);
        let collected = async {
            let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
            while let Some(batch) = stream.try_next().await? {
                let batch = compact(&batch)?;
                (rows, bytes) =
                    (rows + batch.num_rows(), bytes + get_record_batch_memory_size(&batch));
                if rows > MAX_ROWS || bytes > max_bytes {
                    return Err(Error::Usage(format!(
                        "there are over {MAX_ROWS} rows, or more than fit in memory; bring `from` and `to` closer, or ask for less"
                    )));
                }
                batches.push(batch);
            }
            Ok(batches)
        };
        let too_slow = |_| {
            Error::TryAgain(format!(
                "the query took over {} s; choose a shorter range",
                TIME_LIMIT.as_secs()
            ))
        };
        tokio::time::timeout(TIME_LIMIT, collected).await.map_err(too_slow)?
    }
}

/// Copies a batch so that it holds only its own rows. A slice or a string view would keep its whole
/// buffer alive, and count that against the memory limit.
fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let all = UInt32Array::from_iter_values(0..batch.num_rows() as u32);
    let copy = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(strings) => Ok(Arc::new(strings.gc()) as ArrayRef),
        None => arrow::compute::take(column, &all, None),
    };
    let columns = batch.columns().iter().map(copy).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &options)?)
}
