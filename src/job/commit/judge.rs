//! Sorts out the tasks that get no verdict in this step.

use std::collections::BTreeMap;

use ranlake_base::Result;
use ranlake_base::verdict::Reason;
use ranlake_lake::Snapshot;
use ranlake_ledger::Summary;

use crate::load::{LoadTask, Reading, Unit, Verdict};
use crate::pending;
use crate::running::Job;

/// What a step did with a unit.
#[derive(Default)]
pub struct Step {
    pub summary: Summary,
    /// To be loaded in another step.
    pub undone: Vec<LoadTask>,
    /// Still arriving, or changed while they were read.
    pub postponed: Vec<LoadTask>,
    pub unreadable: Vec<LoadTask>,
    /// Each with why its inbox could not be reached.
    pub unreachable: Vec<(LoadTask, String)>,
}

impl Step {
    /// Those that are left to a later run.
    pub fn left(&self) -> impl Iterator<Item = &LoadTask> {
        self.postponed
            .iter()
            .chain(&self.unreadable)
            .chain(self.unreachable.iter().map(|(task, _)| task))
    }
}

/// A task that gets its verdict in this step.
pub type Judged<'a> = (&'a LoadTask, &'a Reading);

pub fn judge<'a>(
    job: &Job,
    snapshot: &Snapshot,
    unit: &'a Unit,
    readings: &BTreeMap<&usize, &'a Reading>,
) -> Result<(Vec<Judged<'a>>, Step)> {
    let new = unit.tasks.iter().filter(|task| !task.again).filter_map(LoadTask::delivery);
    let loaded_by_others = pending::recorded(snapshot, &new.collect::<Vec<_>>())?;
    let (mut judged, mut step) = (Vec::new(), Step::default());
    for (number, task) in unit.tasks.iter().enumerate() {
        let delivery = task.delivery();
        if delivery.is_some_and(|delivery| loaded_by_others.get(delivery).is_some()) {
            continue;
        }
        let Some(&reading) = readings.get(&number) else {
            step.undone.push(task.clone());
            continue;
        };
        let modified =
            delivery.filter(|delivery| delivery.may_grow()).map(|delivery| delivery.modified);
        let is_young = job.patient_since.is_some_and(|since| modified > Some(since));
        match &reading.verdict {
            Verdict::Unreadable(message) => {
                step.summary.unreadable.push(message.clone());
                step.unreadable.push(task.clone());
            }
            Verdict::Unreachable(cause) => step.unreachable.push((task.clone(), cause.clone())),
            _ if task.wanted.is_some() => judged.push((task, reading)),
            Verdict::Changed => step.postponed.push(task.clone()),
            Verdict::Damaged { reason: Reason::Truncated, .. } if is_young => {
                step.postponed.push(task.clone());
            }
            _ => judged.push((task, reading)),
        }
    }
    Ok((judged, step))
}
