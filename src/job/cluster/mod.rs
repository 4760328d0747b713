//! Runs loading, settling, roll-ups and merges on a Ballista cluster. The work is split into parts, each of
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

use arrow::array::RecordBatch;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use message::{ClusterWork, MISMATCH, Reply, SCHEMA, WorkOrder, pack, row, rows, unpack};
use node::{Codec, WorkExec};
use perform::LoadPart;
pub use processes::{execute, schedule};
use ranlake_base::runtime::block_on;
use ranlake_base::{Error, Result};
use ranlake_derive::engine::pull;
use ranlake_derive::{Attempt, Tasks};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Draft, DraftBase, DraftPart, Lake, Merge};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::executor::Executor;
use super::load::{LoadContext, LoadTask, Loaded, Unit};
use super::rows::{FileFates, Settled, TableWork, settle};

/// The most bytes in one plan: half of the largest message that Ballista takes.
const PLAN_BYTES: usize = 8 << 20;
/// Enough tasks of the analysis to keep an executor's threads busy.
const TASKS_IN_A_PART: usize = 8;
/// Each part of a load writes a file for each item, so smaller parts would leave many tiny files.
const PART_BYTES: u64 = 96 << 20;

pub struct Cluster {
    host: String,
    port: u16,
}

impl Cluster {
    pub fn new(url: &str) -> Result<Self> {
        let parsed = ranlake_base::parse_server_url(url, "the scheduler's URL", &["df"])?;
        let address = parsed.host_str().map(String::from).zip(parsed.port());
        let (host, port) = address
            .ok_or_else(|| Error::Usage(format!("{url} is no scheduler; write df://HOST:PORT")))?;
        Ok(Self { host, port })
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

    /// As [`Self::run`], for work whose replies also hold parts of `draft`.
    fn run_on_draft<R: DeserializeOwned>(
        &self,
        spec: &CompiledSpec,
        draft: &mut Draft,
        work: impl FnOnce(DraftBase) -> ClusterWork,
        parts: &[impl Serialize],
    ) -> Result<Vec<R>> {
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        let replies: Vec<(R, DraftPart)> = self.run(spec, draft.lake, work(draft.base()), parts)?;
        replies.into_iter().map(|(result, part)| draft.add_part(part).map(|()| result)).collect()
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
        let shared = Unit { tasks: Vec::new(), ..unit.clone() };
        let work = ClusterWork::Load { inboxes: context.inboxes.locations.clone(), unit: shared };
        let parts: Vec<LoadPart> =
            split(&unit.tasks, weight, |tasks, first| (first, tasks.to_vec()));
        let loaded: Vec<Loaded> = self.run(context.spec, context.lake, work, &parts)?;
        let read = loaded.iter().flat_map(|loaded| loaded.readings.keys());
        context.progress.inc(read.map(|&task| unit.tasks[task].size()).sum());
        Ok(loaded)
    }

    fn settle(
        &self,
        spec: &CompiledSpec,
        draft: &mut Draft,
        fates: &FileFates,
        tables: &[TableWork],
    ) -> Result<Settled> {
        let replaces_rows = !fates.retracted.is_empty() || !fates.stations_replaced.is_empty();
        // Only adding the new files to their tables is not worth a journey.
        if !replaces_rows && tables.iter().all(|work| work.overlap.is_none()) {
            return settle(draft, fates, tables);
        }
        let size = |work: &TableWork| work.fresh.iter().map(|file| file.size).sum::<u64>().max(1);
        let (work, mut all) = (|base| ClusterWork::Settle(base, fates.clone()), Settled::default());
        let replies =
            self.run_on_draft(spec, draft, work, &split(tables, size, |tables, _| tables))?;
        replies.into_iter().for_each(|settled| all.add(settled));
        Ok(all)
    }

    fn derive(&self, draft: &mut Draft, mut tasks: Tasks) -> Result<Vec<Attempt>> {
        let large = Vec::from_iter(tasks.list.extract_if(.., |task| task.is_large));
        let parts = Vec::from_iter(large.chunks(TASKS_IN_A_PART));
        let replies: Vec<Vec<_>> =
            self.run_on_draft(tasks.spec, draft, ClusterWork::Derive, &parts)?;
        Ok(replies.into_iter().flatten().chain(tasks.compute(draft)?).collect())
    }

    fn merge(&self, spec: &CompiledSpec, draft: &mut Draft, merges: &[Merge]) -> Result<usize> {
        let parts = split(merges, Merge::size, |merges, _| merges);
        Ok(self.run_on_draft::<usize>(spec, draft, ClusterWork::Merge, &parts)?.into_iter().sum())
    }

    fn bytes_to_merge(&self) -> u64 {
        256 * PART_BYTES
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
