//! What an executor does with one part.

use super::message::{Order, Reply, Work, pack, unpack};
use crate::error::{Error, Result};
use crate::inbox::Inbox;
use crate::job::load::{Context, LoadTask, Loaded, Unit, load};
use crate::lake::{Lake, Merge, Options, Storage};
use crate::memory::Memory;
use crate::spec::Spec;

/// The place of the first task in the unit, and the tasks that one executor takes.
pub type LoadPart = (usize, Vec<LoadTask>);
/// With the next block of ids that the executor knows to be free.
pub type LoadReply = (Loaded, i64);

/// Returns the packed reply.
pub fn perform(order: Order, part: &[u8], memory: Memory) -> Result<Vec<u8>> {
    let spec = Spec::check(&order.spec)?;
    let lake = Lake::new(Storage::open(&order.lake)?, Options::new(Some(&spec), memory));
    match order.work {
        Work::Load { inbox, unit } => {
            let inbox = Inbox(Storage::open(&inbox)?);
            check_shared(&inbox.0)?;
            let (first, tasks): LoadPart = unpack(part)?;
            let progress = &indicatif::ProgressBar::hidden();
            let context =
                Context { spec: &spec, lake: &lake, inbox: &inbox, progress, explain: None };
            let mut loaded = load(&Unit { tasks, ..unit }, &context)?;
            loaded.readings =
                loaded.readings.into_iter().map(|(place, read)| (first + place, read)).collect();
            success::<LoadReply>((loaded, lake.ids.next_block()))
        }
        Work::Merge => {
            check_shared(&lake.storage)?;
            let merges: Vec<Merge> = unpack(part)?;
            success(lake.write_merged(&Vec::from_iter(&merges))?)
        }
        Work::Derive(briefing) => {
            check_shared(&lake.storage)?;
            success(briefing.carry_out(&spec, &lake, unpack(part)?)?)
        }
    }
}

fn success<T: serde::Serialize>(value: T) -> Result<Vec<u8>> {
    pack(&Reply::Ok(value))
}

fn check_shared(storage: &Storage) -> Result<()> {
    match storage.local_path().filter(|path| !path.exists()) {
        Some(path) => Err(Error::Failed(format!(
            "{} is not on this machine; use storage that all share",
            path.display()
        ))),
        None => Ok(()),
    }
}
