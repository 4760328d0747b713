//! Chooses where data files are read and written: in this process or on a cluster. Commits are
//! always made by this process.

use ranlake_base::Result;
use ranlake_derive::{Attempt, Tasks};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Draft, Merge};

use super::load::{LoadContext, Loaded, Unit, load};
use super::rows::{FileFates, Settled, TableWork, settle};

/// By default, each kind of work is done in this process.
pub trait Executor: Sync {
    /// Loads some or all of the unit's tasks. The results must hold at least one task, so that the
    /// run advances, and no task twice.
    fn load(&self, unit: &Unit, context: &LoadContext) -> Result<Vec<Loaded>> {
        Ok(vec![load(unit, context)?])
    }

    fn settle(
        &self,
        _: &CompiledSpec,
        draft: &mut Draft,
        fates: &FileFates,
        tables: &[TableWork],
    ) -> Result<Settled> {
        settle(draft, fates, tables)
    }

    fn derive(&self, draft: &mut Draft, tasks: Tasks) -> Result<Vec<Attempt>> {
        tasks.compute(draft)
    }

    /// Drafts `merges`, and returns how many new files they give.
    fn merge(&self, _: &CompiledSpec, draft: &mut Draft, merges: &[Merge]) -> Result<usize> {
        draft.merge(merges)
    }

    /// How many bytes one step merges: enough to keep all threads busy, but so few that little work
    /// is lost if the process is killed.
    fn bytes_to_merge(&self) -> u64 {
        (ranlake_base::runtime::cores() as u64) << 29
    }
}

pub struct LocalExecutor;

impl Executor for LocalExecutor {}
