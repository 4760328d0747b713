//! What each follower has yet to compute.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Follower;
use crate::derive::{LakeReader, reporting, times};
use crate::error::Result;
use crate::lake::ledger::ChangeRow;
use crate::lake::{Filter, RangeSet, State};
use crate::runtime::{cores, map_in_parallel};
use crate::spec::Spec;

const NOTE: &str = "backlog";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Backlog {
    /// The last step whose changes are in `tasks`.
    cursor: u64,
    /// By the follower's name.
    tasks: BTreeMap<String, Task>,
    pub reporting: reporting::Progress,
    /// The last hour in which a missing station counts as silent.
    pub overdue: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Task {
    definition: String,
    pending: RangeSet,
}

impl Backlog {
    pub fn read(state: &State) -> Result<Self> {
        state.note(NOTE)
    }

    pub fn write(&self, state: &mut State) -> Result<()> {
        state.set_note(NOTE, self)
    }

    pub fn pending(&self, follower: &Follower) -> &RangeSet {
        static NOTHING: std::sync::LazyLock<RangeSet> = std::sync::LazyLock::new(RangeSet::default);
        self.tasks.get(&follower.name()).map_or(&NOTHING, |task| &task.pending)
    }

    pub fn pending_mut(&mut self, follower: &Follower) -> &mut RangeSet {
        &mut self.tasks.entry(follower.name()).or_default().pending
    }

    pub fn add(&mut self, follower: &Follower, times: &RangeSet) {
        *self.pending_mut(follower) = self.pending(follower).union(times);
    }

    /// Returns the names of those that it dropped.
    pub fn drop_all_but(&mut self, followers: &[Follower]) -> Vec<String> {
        let names: Vec<_> = followers.iter().map(Follower::name).collect();
        self.tasks.extract_if(.., |name, _| !names.contains(name)).map(|(name, _)| name).collect()
    }

    /// Adds what has changed since the cursor, and all the work of a follower that is new or redefined.
    pub fn take_changes(
        &mut self,
        spec: &Spec,
        source: &LakeReader,
        followers: &[Follower],
    ) -> Result<()> {
        let changes = self.changes(source)?;
        let found = map_in_parallel(cores(), followers.iter().collect(), |follower| {
            let (definition, mut hours) =
                (follower.definition(spec, &source.state), changed_hours(&changes, follower));
            if self.tasks.get(&follower.name()).is_none_or(|task| task.definition != definition) {
                hours = hours.union(&follower.extent(source)?);
            }
            Ok((follower, definition, follower.affected(source, &hours)?))
        })?;
        for (follower, definition, times) in found {
            self.add(follower, &times);
            self.tasks.entry(follower.name()).or_default().definition = definition;
        }
        self.cursor = source.state.note(ChangeRow::LAST_STEP)?;
        Ok(())
    }

    /// The hours of each item that have changed since the cursor.
    fn changes(&self, source: &LakeReader) -> Result<Vec<(String, RangeSet)>> {
        let steps =
            RangeSet::from(self.cursor as i64 + 1..=source.state.note(ChangeRow::LAST_STEP)?);
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        let changes = source.rows(&Filter::Numbers("step", &steps), |change: &ChangeRow| {
            steps.contains(change.step as i64)
        })?;
        let by_item = changes
            .into_iter()
            .map(|change| (change.item, times::hour(change.ts)))
            .into_group_map();
        Ok(by_item.into_iter().map(|(item, hours)| (item, hours.into_iter().collect())).collect())
    }
}

fn changed_hours(changes: &[(String, RangeSet)], follower: &Follower) -> RangeSet {
    changes
        .iter()
        .filter(|(item, _)| follower.follows(item))
        .flat_map(|(_, hours)| hours.ranges())
        .collect()
}

/// By roll-up table, the times at which a reader must use the item's own rows instead.
pub fn stale(spec: &Spec, source: &LakeReader) -> Result<BTreeMap<String, RangeSet>> {
    let (backlog, followers) = (Backlog::read(&source.state)?, Follower::all(spec, &source.state));
    let changes = backlog.changes(source)?;
    let behind = |follower: &Follower| {
        let task = backlog
            .tasks
            .get(&follower.name())
            .filter(|task| task.definition == follower.definition(spec, &source.state));
        let behind = task.map(|task| task.pending.union(&changed_hours(&changes, follower)));
        let unexpired = follower.unexpired(source);
        (
            follower.name(),
            behind.map_or(unexpired.clone(), |behind| behind.intersection(&unexpired)),
        )
    };
    Ok(followers
        .iter()
        .filter(|follower| matches!(follower, Follower::Rollup(..)))
        .map(behind)
        .collect())
}
