//! Runs a [`Reduction`] inside a DataFusion plan.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::{DataFrame, Expr};
use futures::{TryStreamExt, stream};
use itertools::Itertools;
use ranlake_base::{Error, Result};

use super::columns::Columns;
use super::reducer::{Reducer, Reduction};
use crate::engine::{PlanFuture, Scan, ScanRequest, as_table};
use crate::reader::LakeReader;

impl Reduction {
    pub fn apply_to(self, reader: &LakeReader, rows: DataFrame) -> Result<DataFrame> {
        let none = Columns::from_batch(&RecordBatch::new_empty(rows.schema().inner().clone()));
        let schema = (self.finish)((self.prepare)(none)?)?.into_batch()?.schema();
        let table = ReductionNode {
            reduction: Arc::new(self),
            schema,
            input: rows.into_unoptimized_plan(),
        };
        Ok(reader.session.read_table(as_table(Box::new(table)))?)
    }
}

/// A reduction with its input. `Plan` is a logical plan until the scan, and then a physical one.
#[derive(Debug)]
struct ReductionNode<Plan> {
    reduction: Arc<Reduction>,
    schema: SchemaRef,
    input: Plan,
}

impl std::fmt::Debug for Reduction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Reduction by {:?}", self.keys)
    }
}

impl Scan for ReductionNode<LogicalPlan> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// A filter on the keys goes before the reduction, so that a query for one station does not
    /// merge the whole network.
    fn applies(&self, filter: &Expr) -> TableProviderFilterPushDown {
        match filter.column_refs().iter().all(|column| self.reduction.keys.contains(&column.name)) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Unsupported,
        }
    }

    fn plan<'a>(&'a self, request: ScanRequest<'a>) -> PlanFuture<'a> {
        let ScanRequest { session, projection, filters, limit } = request;
        Box::pin(async move {
            let input = LogicalPlanBuilder::new(self.input.clone());
            let input =
                filters.iter().cloned().try_fold(input, LogicalPlanBuilder::filter)?.build()?;
            let input = session.create_physical_plan(&input).await?;
            let (reduction, schema) = (self.reduction.clone(), self.schema.clone());
            let node = Arc::new(ReductionNode { reduction, schema: schema.clone(), input });
            let plan =
                StreamingTableExec::try_new(schema, vec![node], projection, [], false, limit)?;
            Ok(Arc::new(plan) as _)
        })
    }
}

impl PartitionStream for ReductionNode<Arc<dyn ExecutionPlan>> {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (input, size) = (self.input.clone(), context.session_config().batch_size());
        let mut reducer = Reducer::new(self.reduction.clone(), context.memory_pool());
        let merged = async move {
            let mut batches = execute_stream(input, context)?;
            while let Some(batch) = batches.try_next().await? {
                reducer.push(Columns::from_batch(&batch)).map_err(Error::boxed)?;
            }
            let batches =
                reducer.finish().map_err(Error::boxed)?.map_ok(move |part| split_batch(part, size));
            let batches =
                batches.flatten_ok().map(|batch| Ok(batch.flatten().map_err(Error::boxed)?));
            Ok::<_, DataFusionError>(stream::iter(batches))
        };
        Box::pin(RecordBatchStreamAdapter::new(
            self.schema.clone(),
            stream::once(merged).try_flatten(),
        ))
    }
}

/// Cuts `rows` into batches of `size` rows. They are copies, since DataFusion would count each
/// slice as the size of the whole batch.
fn split_batch(rows: RecordBatch, size: usize) -> impl Iterator<Item = Result<RecordBatch>> {
    (0..rows.num_rows()).step_by(size).map(move |first| {
        let places = first as u32..rows.num_rows().min(first + size) as u32;
        Ok(take_record_batch(&rows, &UInt32Array::from_iter_values(places))?)
    })
}
