//! Separates the tasks that this step finishes from those that must be tried again.

use std::collections::BTreeMap;

use ranlake_base::Result;
use ranlake_base::verdict::Reason;
use ranlake_lake::Snapshot;
use ranlake_ledger::Summary;

use crate::load::{ArchiveVerdict, LoadTask, TaskResult, Unit};
use crate::pending;
use crate::running::Job;

/// What a step did with a unit.
#[derive(Default)]
pub struct StepReport {
    pub summary: Summary,
    /// Tasks that are left to the next step of this run.
    pub unread: Vec<LoadTask>,
    /// Deliveries that are still arriving, or that changed while they were read.
    pub postponed: Vec<LoadTask>,
    pub unreadable: Vec<LoadTask>,
    /// Tasks whose inbox could not be reached, each with the cause.
    pub unreachable: Vec<(LoadTask, String)>,
}

impl StepReport {
    /// The tasks that are left to a later run.
    pub fn left_for_later(&self) -> impl Iterator<Item = &LoadTask> {
        self.postponed
            .iter()
            .chain(&self.unreadable)
            .chain(self.unreachable.iter().map(|(task, _)| task))
    }
}

/// A task whose result this step commits, with that result.
pub type FinishedTask<'a> = (&'a LoadTask, &'a TaskResult);

pub fn triage<'a>(
    job: &Job,
    snapshot: &Snapshot,
    unit: &'a Unit,
    readings: &BTreeMap<&usize, &'a TaskResult>,
) -> Result<(Vec<FinishedTask<'a>>, StepReport)> {
    let new = unit.tasks.iter().filter(|task| !task.again).filter_map(LoadTask::delivery);
    let loaded_by_others = pending::recorded(snapshot, &new.collect::<Vec<_>>())?;
    let (mut finished, mut step) = (Vec::new(), StepReport::default());
    for (number, task) in unit.tasks.iter().enumerate() {
        let delivery = task.delivery();
        if delivery.is_some_and(|delivery| loaded_by_others.get(delivery).is_some()) {
            continue;
        }
        let Some(&result) = readings.get(&number) else {
            step.unread.push(task.clone());
            continue;
        };
        let modified =
            delivery.filter(|delivery| delivery.may_grow()).map(|delivery| delivery.modified);
        let is_young = job.still_arriving_after.is_some_and(|since| modified > Some(since));
        match &result.verdict {
            ArchiveVerdict::Unreadable(message) => {
                step.summary.unreadable.push(message.clone());
                step.unreadable.push(task.clone());
            }
            ArchiveVerdict::Unreachable(cause) => {
                step.unreachable.push((task.clone(), cause.clone()))
            }
            _ if task.wanted.is_some() => finished.push((task, result)),
            ArchiveVerdict::Changed => step.postponed.push(task.clone()),
            ArchiveVerdict::Damaged { reason: Reason::Truncated, .. } if is_young => {
                step.postponed.push(task.clone());
            }
            _ => finished.push((task, result)),
        }
    }
    Ok((finished, step))
}
