//! Where the work that reads and writes data files is done. Commits always stay in this process.

use ranlake_base::Result;
use ranlake_derive::Remote;
use ranlake_formula::CompiledSpec;
use ranlake_lake::{DataFile, Lake, Merge};

use super::load::{LoadContext, Loaded, Unit, load};

pub trait Executor: Sync {
    /// The results together hold each of the unit's tasks at most once, and at least one.
    fn load(&self, unit: &Unit, context: &LoadContext) -> Result<Vec<Loaded>>;

    /// The new files of each merge.
    fn merge(
        &self,
        spec: &CompiledSpec,
        lake: &Lake,
        merges: &[&Merge],
    ) -> Result<Vec<Vec<DataFile>>>;

    /// How much one step merges: enough to keep all threads busy, and little enough to lose to a kill.
    fn bytes_to_merge(&self) -> u64;

    /// What computes roll-ups and alerts, unless this process does.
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
