//! What an executor does with one part.

use itertools::Itertools;
use ranlake_base::{Error, Memory, Result};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::Inboxes;
use ranlake_lake::{Lake, LakeOptions, Merge};
use ranlake_storage::Storage;

use super::message::{ClusterWork, Reply, WorkOrder, pack, unpack};
use crate::load::{LoadContext, LoadTask, Loaded, Unit, load};

/// The index in the unit of the part's first task, and the part's tasks.
pub type LoadPart = (usize, Vec<LoadTask>);
/// What was loaded, and the next block of ids that the executor knows to be free.
pub type LoadReply = (Loaded, i64);

/// Does one part of `order`, and returns the packed reply.
pub fn perform(order: WorkOrder, part: &[u8], memory: Memory) -> Result<Vec<u8>> {
    let spec = CompiledSpec::check(&order.spec)?;
    let lake = Lake::new(Storage::open(&order.lake)?, LakeOptions::new(Some(&spec), memory));
    match order.work {
        ClusterWork::Load { inboxes, unit } => {
            let (inboxes, (first, tasks)): (_, LoadPart) = (Inboxes::new(inboxes)?, unpack(part)?);
            let used = tasks
                .iter()
                .filter_map(LoadTask::delivery)
                .map(|own| &inboxes.for_delivery(own).url);
            used.dedup().try_for_each(check_shared)?;
            let progress = &indicatif::ProgressBar::hidden();
            let context = LoadContext {
                spec: &spec,
                lake: &lake,
                inboxes: &inboxes,
                progress,
                explain: None,
            };
            let mut loaded = load(&Unit { tasks, ..unit }, &context)?;
            loaded.readings =
                loaded.readings.into_iter().map(|(place, read)| (first + place, read)).collect();
            success::<LoadReply>((loaded, lake.ids.next_block()))
        }
        ClusterWork::Merge => {
            check_shared(&lake.storage.url)?;
            let merges: Vec<Merge> = unpack(part)?;
            success(lake.write_merged(&Vec::from_iter(&merges))?)
        }
        ClusterWork::Derive(round) => {
            check_shared(&lake.storage.url)?;
            success(round.run_tasks(&spec, &lake, unpack(part)?)?)
        }
    }
}

fn success<T: serde::Serialize>(value: T) -> Result<Vec<u8>> {
    pack(&Reply::Ok(value))
}

fn check_shared(url: &url::Url) -> Result<()> {
    match url.to_file_path().ok().filter(|path| url.scheme() == "file" && !path.exists()) {
        Some(path) => Err(Error::Failed(format!(
            "{} is not on this machine; use storage that all share",
            path.display()
        ))),
        None => Ok(()),
    }
}
