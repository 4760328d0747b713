//! Loading on a Ballista cluster: one plan node, which calls `load` for each row of its input.
//!
//! A task may run twice. Each attempt writes files of its own, and only those that come back are committed.

mod message;
mod node;
mod processes;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use arrow::array::AsArray;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;

pub use processes::{execute, schedule};

use super::load::{Context, LoadTask, Loaded, Loader, Unit};
use crate::error::{Error, Result};
use crate::lake::query::pull;
use crate::runtime::block_on;
use message::{MISMATCH, Order, Part, Reply, row, unpack};
use node::{Codec, LoadExec};

/// Each part of a unit writes a file for each item, so smaller ones would litter the tables.
const PART_BYTES: u64 = 96 << 20;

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
    fn load(&self, unit: &Unit, context: &Context) -> Result<Vec<Loaded>> {
        let shared = Unit {
            tasks: Vec::new(),
            next_id_block: unit.next_id_block.max(self.next_id_block.load(Relaxed)),
            ..unit.clone()
        };
        let order = Order {
            spec: context.spec.folder.clone(),
            inbox: context.inbox.0.url.to_string(),
            lake: context.lake.storage.url.to_string(),
            unit: shared,
        };
        let parts: Vec<_> =
            split(&unit.tasks).iter().map(|part| Ok(vec![row(part)?])).collect::<Result<_>>()?;
        let input = MemorySourceConfig::try_new_exec(&parts, row(&())?.schema(), None)?;
        let plan = Arc::new(LoadExec::new(input, &order)?);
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
        let mut all_loaded = Vec::new();
        for batch in pull(replies.map_err(|error| self.blame(&error))?) {
            for reply in batch
                .map_err(|error| self.blame(&error))?
                .column(0)
                .as_binary::<i32>()
                .iter()
                .flatten()
            {
                let (loaded, next_id_block) = unpack::<Reply>(reply)?
                    .map_err(|message| Error::Failed(format!("on an executor: {message}")))?;
                self.next_id_block.fetch_max(next_id_block, Relaxed);
                context
                    .progress
                    .inc(loaded.readings.keys().map(|&task| unit.tasks[task].size()).sum());
                all_loaded.push(loaded);
            }
        }
        Ok(all_loaded)
    }
}

/// Into an even number of parts of about one size.
fn split(tasks: &[LoadTask]) -> Vec<Part> {
    let total = tasks.iter().map(LoadTask::size).sum::<u64>().max(1);
    let share = total.div_ceil(total.div_ceil(PART_BYTES).next_multiple_of(2));
    let (mut parts, mut bytes) = (Vec::<Part>::new(), 0);
    for (place, task) in tasks.iter().enumerate() {
        let is_full = bytes >= share * parts.len() as u64;
        match parts.last_mut().filter(|_| !is_full) {
            Some(part) => part.1.push(task.clone()),
            None => parts.push((place, vec![task.clone()])),
        }
        bytes += task.size();
    }
    parts
}
