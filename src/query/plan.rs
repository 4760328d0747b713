//! Runs a query within a bound on memory.
//!
//! DataFusion counts its batches in rows, however wide they are, and its hash join cannot spill.
//! So batches shrink as rows widen, and a query that runs out of memory before its first row
//! starts again with joins that sort, and then with batches that fit even very long texts.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use ranlake_base::runtime::block_on;
use ranlake_base::{Error, Memory, Result, runtime};
use ranlake_derive::engine::{pull, session};

pub struct QueryPlan {
    logical: LogicalPlan,
    memory: Memory,
    physical: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
}

/// The most rows in a batch, for each try. All but the first join by sorting.
const TRIES: [usize; 3] = [8192, 1024, 64];

impl QueryPlan {
    pub fn new(query: DataFrame, memory: Memory) -> Result<Self, DataFusionError> {
        Self::with_batches(TRIES[0], query.into_unoptimized_plan(), memory)
    }

    fn with_batches(
        most_rows: usize,
        logical: LogicalPlan,
        memory: Memory,
    ) -> Result<Self, DataFusionError> {
        let sorts = most_rows < TRIES[0];
        // DataFusion plans a sort-merge join only if there are several partitions.
        let partitions = memory.threads().max(if sorts { 2 } else { 1 });
        let session = session(memory.for_query(1), partitions);
        let mut state = session.map_err(Error::boxed)?.state();
        let plan = async move {
            let optimized = state.optimize(&logical)?;
            let options = state.config_mut().options_mut();
            options.optimizer.prefer_hash_join = !sorts;
            let rows = rows_in_a_batch(&optimized)?.min(most_rows);
            if sorts {
                // The join's sorts share the whole pool, so there is no room for a spill reserve.
                options.execution.sort_spill_reservation_bytes = 0;
            }
            options.set("datafusion.execution.batch_size", &rows.to_string())?;
            let physical = state.query_planner().create_physical_plan(&optimized, &state).await?;
            Ok(Self { logical, memory, physical, context: state.task_ctx() })
        };
        // The planner recurses over the query, and tokio's threads have the stack for that.
        block_on(runtime::tokio().spawn(plan))
            .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
    }

    pub fn schema(&self) -> SchemaRef {
        self.physical.schema()
    }

    pub fn batches(&mut self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let mut started = self.start();
        for &most_rows in &TRIES[1..] {
            if started.as_ref().is_err_and(|error| {
                matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
            }) {
                *self = Self::with_batches(most_rows, self.logical.clone(), self.memory)?;
                started = self.start();
            }
        }
        let (first, rest) = started?;
        let rest = first.is_some().then(|| pull(rest));
        Ok(first.map(Ok).into_iter().chain(rest.into_iter().flatten()))
    }

    /// Runs the query up to its first batch. Returns that batch and the stream of the others.
    fn start(&self) -> Result<(Option<RecordBatch>, SendableRecordBatchStream), DataFusionError> {
        block_on(async {
            let mut batches = execute_stream(self.physical.clone(), self.context.clone())?;
            Ok((batches.try_next().await?, batches))
        })
    }

    /// The bytes of Parquet that the query has read so far.
    pub fn bytes_scanned(&self) -> u64 {
        fn scanned(plan: &Arc<dyn ExecutionPlan>) -> usize {
            let own = plan.metrics().and_then(|metrics| metrics.sum_by_name("bytes_scanned"));
            let own = own.map_or(0, |bytes| bytes.as_usize());
            own + plan.children().into_iter().map(scanned).sum::<usize>()
        }
        scanned(&self.physical) as u64
    }
}

/// The batch size at which the plan's widest rows take about 2 MiB.
fn rows_in_a_batch(plan: &LogicalPlan) -> Result<usize, DataFusionError> {
    let bytes = |data_type: &DataType| match data_type {
        // A histogram's length is not known before it is read.
        DataType::List(_) => 256,
        other => other.primitive_width().unwrap_or(16),
    };
    let mut widest = 1;
    plan.apply_with_subqueries(|part| {
        widest =
            widest.max(part.schema().fields().iter().map(|field| bytes(field.data_type())).sum());
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(((2 << 20) / widest).max(32))
}
