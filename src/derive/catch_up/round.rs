//! One step of catching up, which computes a bounded part of each derived table of one stage.

use std::collections::BTreeMap;

use ranlake_base::{Error, RangeSet, Result};
use ranlake_lake::{Draft, Edit, Snapshot};
use ranlake_ledger::{Backlog, Progress, TableRow};
use ranlake_spec::Zone;

use super::compute::{Attempt, Task, Tasks};
use super::{CatchUp, stale};
use crate::alerts::{Episode, EpisodeChanges, Mutes, PeriodAlert};
use crate::derived::{ALERT, Derived, Method, Stage};
use crate::replacement;
use crate::reporting::Completeness;

/// The error of each failing table, by the table's name.
pub type Failures = BTreeMap<String, Error>;

pub struct Round<'a> {
    pub catch_up: &'a CatchUp<'a>,
    /// The round runs the first stage after this one that has work due.
    pub after: Option<Stage>,
    /// The tables that have failed earlier in this command. They are not tried again.
    pub failures: &'a Failures,
}

#[derive(Default)]
pub struct RoundOutcome {
    /// The stage that ran, or `None` if nothing was due.
    pub stage: Option<Stage>,
    /// If no stage ran, whether work is due in one that the pass has left behind.
    pub has_earlier_work: bool,
    pub has_news: bool,
    pub failures: Failures,
}

impl Round<'_> {
    pub fn run(&self, draft: &mut Draft) -> Result<RoundOutcome> {
        let (spec, snapshot) = (self.catch_up.spec, &draft.snapshot.clone());
        let mut outcome = RoundOutcome::default();
        if snapshot.state.owner.is_none() {
            return Ok(outcome);
        }
        snapshot.state.check_fit(spec)?;
        let tables = &Derived::all(spec, &snapshot.state);
        let (mut backlog, mut episodes) =
            (stale::backlog(snapshot, tables)?, withdrawals(snapshot, tables)?);
        let (stage, list) = match episodes.is_empty() {
            true => self.plan(&backlog, tables, self.after),
            false => (Some(Stage::Withdrawals), Vec::new()),
        };
        outcome.stage = stage;
        outcome.has_earlier_work = stage.is_none() && self.plan(&backlog, tables, None).0.is_some();

        let mut replacements = Vec::new();
        for Attempt { table, progress, update } in
            (self.catch_up.execute)(draft, Tasks { spec, tables, list })?
        {
            outcome
                .failures
                .extend(update.as_ref().err().map(|error| (table.clone(), error.clone())));
            let update = update.unwrap_or_default();
            for reader in tables.iter().filter(|other| other.reads(&table)) {
                let affected = reader.reach.affected(&update.changed, spec.zone());
                backlog.tables.entry(reader.name.clone()).or_default().add(&affected);
            }
            backlog.tables.insert(table, progress);
            backlog.horizon = update.horizon.unwrap_or(backlog.horizon);
            outcome.has_news |= !update.episodes.is_empty();
            episodes.extend(update.episodes);
            replacements.extend(update.replacements);
        }
        let mutes = Mutes::new(spec, backlog.horizon.last_hour);
        episodes.added.iter_mut().for_each(|episode| episode.muted = mutes.reason(episode));
        draft.edit(forgotten_baselines(snapshot, tables))?;
        // A step may edit each table only once, and all alerts share one table.
        episodes.store(draft)?;
        replacement::apply(replacements, draft)?;
        draft.declare(Completeness::TABLE, &Completeness::schema());
        draft.state.notes.backlog = backlog;
        Ok(outcome)
    }

    /// The first stage after `after` that has work due, and its tasks.
    fn plan(
        &self,
        backlog: &Backlog,
        tables: &[Derived],
        after: Option<Stage>,
    ) -> (Option<Stage>, Vec<Task>) {
        let mut due_tables = Vec::new();
        for table in tables {
            if Some(table.stage) > after && !self.failures.contains_key(&table.name) {
                due_tables.push((table, due(backlog, table, self.catch_up.spec.zone())));
            }
        }
        due_tables.retain(|(_, due)| !due.is_empty());
        let stage = due_tables.iter().map(|(table, _)| table.stage).min();
        let task = |(table, due): (&Derived, _)| Task {
            table: table.name.clone(),
            due,
            progress: backlog.tables[&table.name].clone(),
            now: self.catch_up.now,
            is_large: !table.items.is_empty(),
        };
        let tasks =
            due_tables.into_iter().filter(|(table, _)| Some(table.stage) == stage).map(task);
        (stage, tasks.collect())
    }
}

/// The pending times that `table` computes next. Their input must be up to date. Times that have
/// failed before are tried only when nothing else is ready, so that one bad hour does not hold back
/// the others.
fn due(backlog: &Backlog, table: &Derived, zone: Zone) -> RangeSet {
    let Progress { pending, failed, .. } = &backlog.tables[&table.name];
    let mut ready = pending.clone();
    for input in table.inputs.iter().filter_map(|(input, _)| backlog.tables.get(input)) {
        ready = ready.difference(&table.reach.affected(&input.pending, zone));
    }
    let untried = ready.difference(failed);
    if untried.is_empty() { ready } else { untried }
}

/// Removes the episodes that nothing would ever end or correct: the open ones of an alert that the
/// spec no longer has, and those of an edited alert that run on from an expired day.
fn withdrawals(snapshot: &Snapshot, tables: &[Derived]) -> Result<EpisodeChanges> {
    let known = &snapshot.state.notes.backlog.tables;
    let dropped = known.keys().filter(|name| tables.iter().all(|table| table.name != **name));
    let is_edited = |table: &&Derived| {
        let differs = |hash: &String| *hash != table.definition;
        known.get(&table.name).is_none_or(|own| own.definition_hash.as_ref().is_some_and(differs))
    };
    let edited = tables.iter().filter(is_edited);
    let edited =
        edited.filter_map(|table| Some((&table.name, table.first_kept_time(&snapshot.state)?)));
    let mut removed = Vec::new();
    for (name, time) in dropped.map(|name| (name, i64::MAX)).chain(edited) {
        if let Some(alert) = name.strip_prefix(ALERT) {
            removed.extend(Episode::since(snapshot, time, |own| {
                own.alert == alert && own.started < time
            })?);
        }
    }
    Ok(EpisodeChanges { removed, added: Vec::new() })
}

/// Empties the baselines of the alerts that no longer have any.
fn forgotten_baselines(snapshot: &Snapshot, tables: &[Derived]) -> Vec<(String, Edit)> {
    let walks = |name: &String| {
        tables.iter().any(|own| own.name == *name && matches!(own.method, Method::PeriodAlert(_)))
    };
    let known = snapshot.state.notes.backlog.tables.iter();
    let gone = known.filter(|(name, progress)| progress.walked_until.is_some() && !walks(name));
    let alerts = gone.filter_map(|(name, _)| name.strip_prefix(ALERT));
    alerts.map(|alert| (PeriodAlert::table_of(alert), Edit::Clear)).collect()
}
