//! Chooses where data files are read and written: in this process or on a cluster. Commits are
//! always made by this process.

use ranlake_base::Result;
use ranlake_derive::Remote;
use ranlake_formula::CompiledSpec;
use ranlake_lake::{DataFile, Lake, Merge};

use super::load::{LoadContext, Loaded, Unit, load};

pub trait Executor: Sync {
    /// Loads some or all of the unit's tasks. The results must hold at least one task, so that the
    /// run advances, and no task twice.
    fn load(&self, unit: &Unit, context: &LoadContext) -> Result<Vec<Loaded>>;

    /// Performs `merges`, and returns the new files of each.
    fn merge(
        &self,
        spec: &CompiledSpec,
        lake: &Lake,
        merges: &[&Merge],
    ) -> Result<Vec<Vec<DataFile>>>;

    /// How many bytes one step merges: enough to keep all threads busy, but so few that little work
    /// is lost if the process is killed.
    fn bytes_to_merge(&self) -> u64;

    /// Where roll-ups and alerts are computed. `None` means in this process.
    fn remote(&self) -> Option<&dyn Remote>;
}

pub struct LocalExecutor;

impl Executor for LocalExecutor {
    fn load(&self, unit: &Unit, context: &LoadContext) -> Result<Vec<Loaded>> {
        Ok(vec![load(unit, context)?])
    }

    fn merge(
        &self,
        _: &CompiledSpec,
        lake: &Lake,
        merges: &[&Merge],
    ) -> Result<Vec<Vec<DataFile>>> {
        lake.write_merged(merges)
    }

    fn bytes_to_merge(&self) -> u64 {
        (ranlake_base::runtime::cores() as u64) << 29
    }

    fn remote(&self) -> Option<&dyn Remote> {
        None
    }
}
