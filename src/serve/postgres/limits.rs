//! Runs each query under the same limits as the page's queries. The limits sit in the planner, so
//! they hold for simple and prepared queries alike.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::error::DataFusionError;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use futures::{TryStreamExt, stream};
use ranlake_base::Error;
use ranlake_derive::engine::PlanFuture;

use crate::state::ServerState;

#[derive(Debug)]
pub struct LimitedPlanner(pub Arc<ServerState>);

impl fmt::Debug for ServerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.lake.storage)
    }
}

// Without `#[async_trait]`, which would cost seconds to compile: see `ranlake_derive::engine::Scan`.
impl QueryPlanner for LimitedPlanner {
    fn create_physical_plan<'a: 'f, 'b: 'f, 'c: 'f, 'f>(
        &'a self,
        plan: &'b LogicalPlan,
        session: &'c dyn Session,
    ) -> PlanFuture<'f> {
        self.plan(plan, session)
    }
}

impl LimitedPlanner {
    fn plan<'a>(&'a self, plan: &'a LogicalPlan, session: &'a dyn Session) -> PlanFuture<'a> {
        Box::pin(async move {
            let plan =
                DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await?;
            let (schema, server) = (plan.schema(), self.0.clone());
            let limited = Arc::new(LimitedQuery { server, schema: schema.clone(), plan });
            let plan = StreamingTableExec::try_new(schema, vec![limited], None, [], false, None)?;
            Ok(Arc::new(plan) as _)
        })
    }
}

/// Collects the whole result before it sends a row, so that a slow client holds no permit.
#[derive(Debug)]
struct LimitedQuery {
    server: Arc<ServerState>,
    schema: SchemaRef,
    plan: Arc<dyn ExecutionPlan>,
}

impl PartitionStream for LimitedQuery {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (server, plan) = (self.server.clone(), self.plan.clone());
        let collected = async move {
            let _permit = server.acquire_permit().await?;
            Ok(stream::iter(
                server.collect(execute_stream(plan, context)?).await?.into_iter().map(Ok),
            ))
        };
        let batches = stream::once(collected)
            .map_err(|error: Error| DataFusionError::Execution(error.to_string()));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.try_flatten()))
    }
}
