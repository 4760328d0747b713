//! The plan node that does the work on an executor, and its encoding for Ballista.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::TryStreamExt;
use ranlake_base::{Error, Memory, Result};

use super::message::{Reply, VERSION, check_version, pack, row, rows, unpack};
use super::perform::perform;

/// Performs each part in its input, and yields the reply in the same partition. It buffers nothing.
#[derive(Clone, Debug)]
pub struct WorkExec {
    input: Arc<dyn ExecutionPlan>,
    version: String,
    /// The packed `WorkOrder`. Only an executor of the same version of ranlake unpacks it.
    order: Arc<[u8]>,
    /// The executor's own `--memory`, which is not sent.
    memory: Memory,
}

impl WorkExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, order: Arc<[u8]>) -> Self {
        Self { input, version: VERSION.into(), order, memory: Memory::default() }
    }

    fn perform(&self, part: &[u8]) -> Result<Vec<u8>> {
        check_version("executor", &self.version)?;
        perform(unpack(&self.order)?, part, self.memory)
    }

    /// Performs `parts`. A large reply takes several rows, since each row must fit one of
    /// Ballista's messages.
    fn reply(&self, parts: &RecordBatch) -> Result<Vec<RecordBatch>, DataFusionError> {
        const ROW_BYTES: usize = 1 << 20;
        let mut replies = Vec::new();
        for (number, part) in rows(parts) {
            let reply = match self.perform(part) {
                // Ballista retries a task only after an I/O error.
                Err(Error::TryAgain(message)) => return Err(std::io::Error::other(message).into()),
                Err(error) => pack(&Reply::<()>::Err(error.to_string())).map_err(Error::boxed)?,
                Ok(reply) => reply,
            };
            for bytes in reply.chunks(ROW_BYTES) {
                replies.push(row(number, bytes).map_err(Error::boxed)?);
            }
        }
        Ok(replies)
    }
}

impl DisplayAs for WorkExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for WorkExec {
    fn name(&self) -> &str {
        "WorkExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion, DataFusionError>,
    ) -> Result<TreeNodeRecursion, DataFusionError> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        Ok(Arc::new(Self {
            input: children.pop().unwrap_or_else(|| self.input.clone()),
            ..Self::clone(&self)
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream, DataFusionError> {
        let node = self.clone();
        let replies = self.input.execute(partition, context)?.and_then(move |task| {
            let node = node.clone();
            async move {
                tokio::task::spawn_blocking(move || node.reply(&task))
                    .await
                    .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
            }
        });
        let rows = replies.map_ok(|rows| futures::stream::iter(rows.into_iter().map(Ok)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.try_flatten())))
    }
}

/// Encodes a [`WorkExec`] as `MARK`, the version, a newline and the packed order. All other nodes
/// are left to Ballista's codec.
#[derive(Debug, Default)]
pub struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    /// Set only on an executor.
    memory: Option<Memory>,
}

impl Codec {
    pub fn for_executor(memory: Memory) -> Self {
        Self { memory: Some(memory), ..Self::default() }
    }
}

/// No protobuf message starts with a zero byte, so this tells our node from Ballista's.
const MARK: &[u8] = b"\0ranlake ";

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let ours = bytes
            .strip_prefix(MARK)
            .and_then(|rest| rest.split_at_checked(memchr::memchr(b'\n', rest)?));
        let (Some((version, order)), [input]) = (ours, inputs) else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        let version = String::from_utf8_lossy(version).into_owned();
        if self.memory.is_none() {
            check_version("scheduler", &version)
                .map_err(|error| DataFusionError::Plan(error.to_string()))?;
        }
        Ok(Arc::new(WorkExec {
            input: input.clone(),
            version,
            order: order[1..].into(),
            memory: self.memory.unwrap_or_default(),
        }))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<(), DataFusionError> {
        let Some(WorkExec { version, order, .. }) = node.downcast_ref() else {
            return self.ballista.try_encode(node, bytes, converter);
        };
        bytes.extend([MARK, version.as_bytes(), b"\n", order].concat());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::empty::EmptyExec;
    use datafusion_proto::physical_plan::AsExecutionPlan;
    use datafusion_proto::protobuf::PhysicalPlanNode;

    use super::*;

    #[test]
    fn another_version_is_refused_by_name() {
        let input = Arc::new(EmptyExec::new(super::super::message::SCHEMA.clone()));
        let node = WorkExec {
            input,
            version: "0.0.1".into(),
            order: Arc::default(),
            memory: Memory::default(),
        };
        let sent =
            PhysicalPlanNode::try_from_physical_plan(Arc::new(node), &Codec::default()).unwrap();
        let receive = |codec| sent.try_into_physical_plan(&TaskContext::default(), &codec);
        let refusal =
            |role| format!("the client is ranlake 0.0.1, and the {role} is ranlake {VERSION}");
        assert!(receive(Codec::default()).unwrap_err().to_string().contains(&refusal("scheduler")));
        let received = receive(Codec::for_executor(Memory(1 << 30))).unwrap();
        let performed = received.downcast_ref::<WorkExec>().unwrap().perform(&[]);
        assert!(performed.unwrap_err().to_string().contains(&refusal("executor")));
    }
}
