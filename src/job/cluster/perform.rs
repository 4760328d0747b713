//! What an executor does with one part.

use itertools::Itertools;
use ranlake_base::{Error, Memory, Result};
use ranlake_derive::compute_tasks;
use ranlake_formula::CompiledSpec;
use ranlake_inbox::Inboxes;
use ranlake_lake::{Draft, DraftBase, Lake, LakeOptions};
use ranlake_storage::Storage;

use super::message::{ClusterWork, Reply, WorkOrder, pack, unpack};
use crate::load::{LoadContext, LoadTask, Unit, load};
use crate::rows::settle;

/// The index in the unit of the part's first task, and the part's tasks.
pub type LoadPart = (usize, Vec<LoadTask>);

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
            success(loaded)
        }
        ClusterWork::Settle(base, fates) => {
            on_draft(&lake, base, |draft| settle(draft, &fates, &unpack::<Vec<_>>(part)?))
        }
        ClusterWork::Derive(base) => {
            on_draft(&lake, base, |draft| compute_tasks(&spec, draft, unpack(part)?))
        }
        ClusterWork::Merge(base) => {
            on_draft(&lake, base, |draft| draft.merge(&unpack::<Vec<_>>(part)?))
        }
    }
}

fn on_draft<T: serde::Serialize>(
    lake: &Lake,
    base: DraftBase,
    work: impl FnOnce(&mut Draft) -> Result<T>,
) -> Result<Vec<u8>> {
    check_shared(&lake.storage.url)?;
    success(base.extend(lake, work)?)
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
