//! Loading on a Ballista cluster: one plan node, which calls [`load`] for each row of its input.
//!
//! A task may run twice. Each attempt writes files of its own, and only those that come back are committed.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch};
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::load::{Context, Loader, Outcome, Source, Unit, load};
use crate::error::{Error, Result};
use crate::lake::query::pull;
use crate::lake::{Inbox, Lake, Options, Storage};
use crate::runtime::{block_on, go_on, stopped};
use crate::spec::{Folder, Spec};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Each task writes a file for each item, so smaller ones would litter the tables.
const TASK_BYTES: u64 = 96 << 20;

/// What every task of a unit shares. Credentials are not in it: each machine has its own.
#[derive(Serialize, Deserialize)]
struct Order {
    spec: Folder,
    inbox: String,
    lake: String,
    /// Without its sources.
    unit: Unit,
}

/// The place of the first source in the unit, and the sources.
type Task = (usize, Vec<Source>);
/// With the next block of ids that the executor knows to be free.
type Reply = Result<(Outcome, i64), String>;

pub struct Cluster {
    host: String,
    port: u16,
    next_id_block: AtomicI64,
}

impl Cluster {
    pub fn new(url: &str) -> Result<Self> {
        let parsed = url::Url::parse(url).ok().filter(|url| url.scheme() == "df");
        let address = parsed.and_then(|url| Some((url.host_str()?.to_string(), url.port()?)));
        let (host, port) = address
            .ok_or_else(|| Error::Usage(format!("{url} is no scheduler; write df://HOST:PORT")))?;
        Ok(Self { host, port, next_id_block: AtomicI64::new(0) })
    }

    /// What Ballista can only report as text.
    fn blame(&self, error: &dyn fmt::Display) -> Error {
        match error.to_string() {
            message if message.contains(MISMATCH) => Error::Failed(message),
            message => Error::TryAgain(format!(
                "the cluster at df://{}:{} did not finish: {message}",
                self.host, self.port
            )),
        }
    }
}

impl Loader for Cluster {
    fn load(&self, unit: &Unit, context: &Context) -> Result<Vec<Outcome>> {
        let shared = Unit {
            sources: Vec::new(),
            next_id_block: unit.next_id_block.max(self.next_id_block.load(Relaxed)),
            ..unit.clone()
        };
        let order = Order {
            spec: context.spec.folder.clone(),
            inbox: context.inbox.0.url.to_string(),
            lake: context.lake.storage.url.to_string(),
            unit: shared,
        };
        let tasks: Vec<_> =
            split(&unit.sources).iter().map(|task| Ok(vec![row(task)?])).collect::<Result<_>>()?;
        let input = MemorySourceConfig::try_new_exec(&tasks, row(&())?.schema(), None)?;
        let plan = Arc::new(LoadExec {
            input,
            version: VERSION.into(),
            order: pack(&order)?.into(),
            memory: 0,
        });
        let session = SessionConfig::new_with_ballista()
            .set_usize("ballista.scheduler.max_partitions_per_task", 1);
        let (url, id) =
            (format!("http://{}:{}", self.host, self.port), uuid::Uuid::new_v4().to_string());
        let replies = block_on(execute_physical_plan::<PhysicalPlanNode>(
            url,
            &session.ballista_config(),
            plan,
            &Codec::default(),
            id,
            session.clone(),
        ));
        let mut outcomes = Vec::new();
        for batch in pull(replies.map_err(|error| self.blame(&error))?) {
            for reply in batch
                .map_err(|error| self.blame(&error))?
                .column(0)
                .as_binary::<i32>()
                .iter()
                .flatten()
            {
                let (outcome, next_id_block) = unpack::<Reply>(reply)?
                    .map_err(|message| Error::Failed(format!("on an executor: {message}")))?;
                self.next_id_block.fetch_max(next_id_block, Relaxed);
                context
                    .progress
                    .inc(outcome.reads.keys().map(|&source| unit.sources[source].size()).sum());
                outcomes.push(outcome);
            }
        }
        Ok(outcomes)
    }
}

/// Into an even number of tasks of about one size.
fn split(sources: &[Source]) -> Vec<Task> {
    let total = sources.iter().map(Source::size).sum::<u64>().max(1);
    let share = total.div_ceil(total.div_ceil(TASK_BYTES).next_multiple_of(2));
    let (mut tasks, mut bytes) = (Vec::<Task>::new(), 0);
    for (place, source) in sources.iter().enumerate() {
        let is_full = bytes >= share * tasks.len() as u64;
        match tasks.last_mut().filter(|_| !is_full) {
            Some(task) => task.1.push(source.clone()),
            None => tasks.push((place, vec![source.clone()])),
        }
        bytes += source.size();
    }
    tasks
}

fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(zstd::encode_all(&serde_json::to_vec(value)?[..], 1)?)
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(&zstd::decode_all(bytes)?)?)
}

fn row(value: &impl Serialize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([(
        "message",
        Arc::new(BinaryArray::from_vec(vec![&pack(value)?])) as ArrayRef,
    )])?)
}

const MISMATCH: &str = "install one version of ranlake on every machine";

fn check_version(role: &str, of_client: &str) -> Result<()> {
    match of_client {
        VERSION => Ok(()),
        _ => Err(Error::Failed(format!(
            "the client is ranlake {of_client}, and the {role} is ranlake {VERSION}; {MISMATCH}"
        ))),
    }
}

/// Gives a [`Reply`] for each [`Task`] of its input, in the same partition. It buffers nothing.
#[derive(Clone, Debug)]
struct LoadExec {
    input: Arc<dyn ExecutionPlan>,
    version: String,
    /// Only an executor of the same version unpacks it.
    order: Arc<[u8]>,
    /// The executor's own.
    memory: usize,
}

impl LoadExec {
    fn perform(&self, task: &[u8]) -> Result<(Outcome, i64)> {
        check_version("executor", &self.version)?;
        let (order, (first, sources)): (Order, Task) = (unpack(&self.order)?, unpack(task)?);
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
        let mut outcome = load(&Unit { sources, ..order.unit }, &context, lake.options.threads())?;
        outcome.reads =
            outcome.reads.into_iter().map(|(place, read)| (first + place, read)).collect();
        Ok((outcome, lake.ids.next_block()))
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
struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    /// Set on an executor.
    memory: Option<usize>,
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

/// Executors ask for work, so that each needs only one port.
const POLICY: TaskSchedulingPolicy = TaskSchedulingPolicy::PullStaged;

pub fn schedule(address: SocketAddr) -> Result<()> {
    let config = SchedulerConfig {
        bind_host: address.ip().to_string(),
        bind_port: address.port(),
        scheduling_policy: POLICY,
        executor_timeout_seconds: 30,
        expire_dead_executor_interval_seconds: 5,
        override_physical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    };
    let serve = async {
        ballista_scheduler::scheduler_process::start_server(
            BallistaCluster::new_from_config(&config).await?,
            address,
            Arc::new(config.clone()),
        )
        .await
    };
    match block_on(futures::future::select(Box::pin(serve), Box::pin(stopped()))) {
        futures::future::Either::Left((Err(error), _)) => {
            Err(Error::Failed(format!("cannot serve on {address}: {error}")))
        }
        _ => Ok(()),
    }
}

/// It takes one task at a time, since a task uses every core and all of `memory`.
pub fn execute(
    scheduler: &str,
    address: SocketAddr,
    advertised: Option<String>,
    memory: usize,
) -> Result<()> {
    let (cluster, work_dir) = (Cluster::new(scheduler)?, tempfile::tempdir()?);
    let config = ExecutorProcessConfig {
        bind_host: address.ip().to_string(),
        external_host: advertised
            .or_else(|| (!address.ip().is_unspecified()).then(|| address.ip().to_string())),
        port: address.port(),
        scheduler_host: cluster.host.clone(),
        scheduler_port: cluster.port,
        scheduler_connect_timeout_seconds: 10,
        task_scheduling_policy: POLICY,
        vcores: 1,
        executor_heartbeat_interval_seconds: 5,
        work_dir: Some(work_dir.path().display().to_string()),
        override_physical_codec: Some(Arc::new(Codec { memory: Some(memory), ..Codec::default() })),
        ..ExecutorProcessConfig::default()
    };
    block_on(start_executor_process(Arc::new(config)))
        .or_else(|error| if go_on().is_ok() { Err(cluster.blame(&error)) } else { Ok(()) })
}
