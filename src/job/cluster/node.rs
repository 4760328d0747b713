//! The one plan node, and how it travels.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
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

use super::message::{Order, Part, VERSION, check_version, pack, row, unpack};
use crate::error::{Error, Result};
use crate::inbox::Inbox;
use crate::job::load::{Context, Loaded, Unit, load};
use crate::lake::{Lake, Options, Storage};
use crate::memory::Memory;
use crate::spec::Spec;

/// Gives a reply for each [`Part`] of its input, in the same partition. It buffers nothing.
#[derive(Clone, Debug)]
pub struct LoadExec {
    input: Arc<dyn ExecutionPlan>,
    version: String,
    /// Only an executor of the same version unpacks it.
    order: Arc<[u8]>,
    /// The executor's own.
    memory: Memory,
}

impl LoadExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, order: &Order) -> Result<Self> {
        Ok(Self {
            input,
            version: VERSION.into(),
            order: pack(order)?.into(),
            memory: Memory::default(),
        })
    }

    fn perform(&self, task: &[u8]) -> Result<(Loaded, i64)> {
        check_version("executor", &self.version)?;
        let (order, (first, tasks)): (Order, Part) = (unpack(&self.order)?, unpack(task)?);
        let (spec, inbox) = (Spec::check(&order.spec)?, Inbox(Storage::open(&order.inbox)?));
        if let Some(path) = inbox.0.local_path().filter(|path| !path.exists()) {
            return Err(Error::Failed(format!(
                "{} is not on this machine; use storage that all share",
                path.display()
            )));
        }
        let lake = Lake::new(Storage::open(&order.lake)?, Options::new(Some(&spec), self.memory));
        let context = Context {
            spec: &spec,
            lake: &lake,
            inbox: &inbox,
            progress: &indicatif::ProgressBar::hidden(),
            explain: None,
        };
        let mut loaded = load(&Unit { tasks, ..order.unit }, &context)?;
        loaded.readings =
            loaded.readings.into_iter().map(|(place, read)| (first + place, read)).collect();
        Ok((loaded, lake.ids.next_block()))
    }

    fn reply(&self, task: &RecordBatch) -> Result<RecordBatch, DataFusionError> {
        match self.perform(task.column(0).as_binary::<i32>().value(0)) {
            // Ballista tries a task again only after this kind of error.
            Err(Error::TryAgain(message)) => Err(std::io::Error::other(message).into()),
            performed => row(&performed.map_err(|error| error.to_string()))
                .map_err(|error| DataFusionError::External(error.into())),
        }
    }
}

impl DisplayAs for LoadExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for LoadExec {
    fn name(&self) -> &str {
        "LoadExec"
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
                    .map_err(|error| DataFusionError::External(error.into()))?
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), replies)))
    }
}

/// Writes a [`LoadExec`] as a mark, the version, a newline and the order. Ballista's own nodes pass through.
#[derive(Debug, Default)]
pub struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    /// Set on an executor.
    memory: Option<Memory>,
}

impl Codec {
    pub fn of_executor(memory: Memory) -> Self {
        Self { memory: Some(memory), ..Self::default() }
    }
}

/// No protobuf message starts with a zero.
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
        Ok(Arc::new(LoadExec {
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
        let Some(LoadExec { version, order, .. }) = node.downcast_ref() else {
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
        let input = Arc::new(EmptyExec::new(row(&()).unwrap().schema()));
        let node = LoadExec {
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
        let received = receive(Codec::of_executor(Memory(1 << 30))).unwrap();
        let performed = received.downcast_ref::<LoadExec>().unwrap().perform(&[]);
        assert!(performed.unwrap_err().to_string().contains(&refusal("executor")));
    }
}
