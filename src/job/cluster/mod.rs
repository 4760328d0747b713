//! Runs loads, merges and roll-ups on a Ballista cluster. The work is split into parts, each of
//! which is one input row of a single plan node, `WorkExec`.
//!
//! Ballista may run a part twice. Each attempt writes its own files, and only the files that a
//! reply names are committed.

mod message;
mod node;
mod perform;
mod processes;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use message::{ClusterWork, MISMATCH, Reply, SCHEMA, WorkOrder, pack, row, rows, unpack};
use node::{Codec, WorkExec};
use perform::{LoadPart, LoadReply};
pub use processes::{execute, schedule};
use ranlake_base::runtime::block_on;
use ranlake_base::{Error, Result};
use ranlake_derive::engine::pull;
use ranlake_derive::{Remote, RemoteResults, RemoteTask, RoundContext};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{DataFile, Lake, Merge};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::executor::Executor;
use super::load::{LoadContext, LoadTask, Loaded, Unit};

/// The most bytes in one plan: half of the largest message that Ballista takes.
const PLAN_BYTES: usize = 8 << 20;
/// Enough tasks of the analysis to keep an executor's threads busy.
const TARGETS_IN_A_PART: usize = 8;
/// Each part of a load writes a file for each item, so smaller parts would leave many tiny files.
const PART_BYTES: u64 = 96 << 20;

pub struct Cluster {
    host: String,
    port: u16,
    next_id_block: AtomicI64,
}

impl Cluster {
    pub fn new(url: &str) -> Result<Self> {
        let parsed = ranlake_base::parse_server_url(url, "the scheduler's URL", &["df"])?;
        let address = parsed.host_str().map(String::from).zip(parsed.port());
        let (host, port) = address
            .ok_or_else(|| Error::Usage(format!("{url} is no scheduler; write df://HOST:PORT")))?;
        Ok(Self { host, port, next_id_block: AtomicI64::new(0) })
    }

    /// Classifies an error from Ballista, which reports errors only as text. A mismatch of versions
    /// needs a person. Anything else is worth another try.
    fn to_error(&self, error: &dyn fmt::Display) -> Error {
        match error.to_string() {
            message if message.contains(MISMATCH) => Error::Failed(message),
            message => Error::TryAgain(format!(
                "the cluster at df://{}:{} did not finish: {message}",
                self.host, self.port
            )),
        }
    }

    /// Runs `parts` on the cluster, and returns their replies in the same order.
    fn run<R: DeserializeOwned>(
        &self,
        spec: &CompiledSpec,
        lake: &Lake,
        work: ClusterWork,
        parts: &[impl Serialize],
    ) -> Result<Vec<R>> {
        let order =
            WorkOrder { spec: spec.folder.clone(), lake: lake.storage.url.to_string(), work };
        let order: Arc<[u8]> = pack(&order)?.into();
        let (mut replies, mut plan, mut bytes) = (BTreeMap::new(), Vec::new(), order.len());
        for (number, part) in (0..).zip(parts) {
            let part = pack(part)?;
            if bytes + part.len() > PLAN_BYTES && !plan.is_empty() {
                replies.extend(self.run_plan(&order, &std::mem::take(&mut plan))?);
                bytes = order.len();
            }
            // The extra bytes allow for the schema and framing that each row has in the plan.
            bytes += part.len() + 1024;
            plan.push(vec![row(number, &part)?]);
        }
        replies.extend(self.run_plan(&order, &plan)?);
        if replies.len() != parts.len() {
            return Err(self.to_error(&"some replies are missing"));
        }
        let failure = |message| Error::Failed(format!("on an executor: {message}"));
        replies.values().map(|reply| unpack::<Reply<R>>(reply)?.map_err(failure)).collect()
    }

    fn run_plan(
        &self,
        order: &Arc<[u8]>,
        parts: &[Vec<RecordBatch>],
    ) -> Result<BTreeMap<u64, Vec<u8>>> {
        let input = MemorySourceConfig::try_new_exec(parts, SCHEMA.clone(), None)?;
        let session = SessionConfig::new_with_ballista()
            .set_usize("ballista.scheduler.max_partitions_per_task", 1);
        let batches = block_on(execute_physical_plan::<PhysicalPlanNode>(
            format!("http://{}:{}", self.host, self.port),
            &session.ballista_config(),
            Arc::new(WorkExec::new(input, order.clone())),
            &Codec::default(),
            uuid::Uuid::new_v4().to_string(),
            session.clone(),
        ));
        let mut replies = BTreeMap::<_, Vec<u8>>::new();
        for batch in pull(batches.map_err(|error| self.to_error(&error))?) {
            for (part, bytes) in rows(&batch.map_err(|error| self.to_error(&error))?) {
                replies.entry(part).or_default().extend(bytes);
            }
        }
        Ok(replies)
    }
}

impl Executor for Cluster {
    fn load(&self, unit: &Unit, context: &LoadContext) -> Result<Vec<Loaded>> {
        let next_id_block = unit.next_id_block.max(self.next_id_block.load(Relaxed));
        let shared = Unit { tasks: Vec::new(), next_id_block, ..unit.clone() };
        let work = ClusterWork::Load { inboxes: context.inboxes.locations.clone(), unit: shared };
        let part = |tasks: &[LoadTask], first| (first, tasks.to_vec());
        let parts: Vec<LoadPart> = split(&unit.tasks, weight, part);
        let mut all_loaded = Vec::new();
        for reply in self.run(context.spec, context.lake, work, &parts)? {
            let (loaded, next_id_block): LoadReply = reply;
            self.next_id_block.fetch_max(next_id_block, Relaxed);
            context.progress.inc(loaded.readings.keys().map(|&task| unit.tasks[task].size()).sum());
            all_loaded.push(loaded);
        }
        Ok(all_loaded)
    }

    fn merge(
        &self,
        spec: &CompiledSpec,
        lake: &Lake,
        merges: &[&Merge],
    ) -> Result<Vec<Vec<DataFile>>> {
        let parts = split(merges, |merge| merge.size(), |merges, _| merges);
        Ok(self
            .run::<Vec<_>>(spec, lake, ClusterWork::Merge, &parts)?
            .into_iter()
            .flatten()
            .collect())
    }

    fn bytes_to_merge(&self) -> u64 {
        256 * PART_BYTES
    }

    fn remote(&self) -> Option<&dyn Remote> {
        Some(self)
    }
}

impl Remote for Cluster {
    fn compute(
        &self,
        spec: &CompiledSpec,
        lake: &Lake,
        round: RoundContext,
        tasks: Vec<RemoteTask>,
    ) -> Result<Vec<RemoteResults>> {
        let parts = Vec::from_iter(tasks.chunks(TARGETS_IN_A_PART));
        self.run(spec, lake, ClusterWork::Derive(round), &parts)
    }
}

/// The size of a task, for splitting. Each loose file, and each file that is read again, counts as
/// at least 8 KiB. Otherwise a part could name so many tiny files that it would not fit a plan.
fn weight(task: &LoadTask) -> u64 {
    const LEAST_BYTES: u64 = 8 << 10;
    task.size().max(LEAST_BYTES * task.wanted.as_ref().map_or(1, |files| files.len() as u64))
}

/// Splits `tasks` into parts of about equal size, aiming at an even number of parts. `part` builds
/// each from its tasks and the index of the first.
fn split<'t, T, P>(
    tasks: &'t [T],
    size: impl Fn(&T) -> u64,
    part: impl Fn(&'t [T], usize) -> P,
) -> Vec<P> {
    let total = tasks.iter().map(&size).sum::<u64>().max(1);
    let share = total.div_ceil(total.div_ceil(PART_BYTES).next_multiple_of(2));
    let (mut parts, mut first, mut bytes) = (Vec::new(), 0, 0);
    for (place, task) in tasks.iter().enumerate() {
        bytes += size(task);
        if bytes >= share * (parts.len() as u64 + 1) || place + 1 == tasks.len() {
            parts.push(part(&tasks[first..=place], first));
            first = place + 1;
        }
    }
    parts
}
