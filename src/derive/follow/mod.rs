//! Keeps roll-ups, completeness and alerts in line with the item tables, by following `changes`.
//!
//! The hours that each follower has yet to compute are a note in the lake, committed in the same
//! step as its rows. So a kill loses nothing, and any later run goes on from there.

mod backlog;
mod follower;
mod rollups;

use std::sync::Arc;

pub use backlog::stale;

use super::alerts::{Detector, Revision};
use super::{Completeness, Episode, LakeReader, Listings, Receiver, inventory, reporting, times};
use crate::error::Result;
use crate::lake::query::session;
use crate::lake::{Draft, Lake, RangeSet, Row};
use crate::runtime::map_in_parallel;
use crate::spec::{HOUR, Spec};
use backlog::Backlog;
use follower::Follower;

pub fn catch_up(spec: &Spec, lake: &Lake, receivers: &mut [Receiver], now: i64) -> Result<()> {
    let listings = Arc::<Listings>::default();
    // Later changes are left to their own writer, or a long `reprocess` would keep this one going.
    let mut takes_changes = true;
    loop {
        let stepped =
            lake.transact(|draft| Step { spec, listings: &listings, draft }.take(takes_changes))?;
        takes_changes = false;
        if !receivers.is_empty() && (stepped.changed_alerts || stepped.is_last) {
            let source = LakeReader::new(
                lake,
                Arc::new(lake.head()?),
                listings.clone(),
                session(lake.options.memory.for_query(1), 1)?,
            )?;
            receivers
                .iter_mut()
                .try_for_each(|receiver| receiver.announce(&source, &lake.storage, now))?;
        }
        if stepped.is_last {
            return Ok(());
        }
    }
}

struct Step<'a, 'b> {
    spec: &'a Spec,
    listings: &'a Arc<Listings>,
    draft: &'a mut Draft<'b>,
}

struct Stepped {
    changed_alerts: bool,
    is_last: bool,
}

enum Work {
    Rows(rollups::Computed),
    Episodes(Revision),
}

impl Step<'_, '_> {
    /// Works off a bounded part of the first stage that has anything pending.
    fn take(mut self, takes_changes: bool) -> Result<Stepped> {
        let (spec, lake, state) =
            (self.spec, self.draft.lake, Arc::new(self.draft.before().clone()));
        if state.owner.is_none() {
            return Ok(Stepped { changed_alerts: false, is_last: true });
        }
        state.check_fit(spec)?;
        let (threads, listings) = (lake.options.memory.threads(), self.listings);
        let new_source = || {
            LakeReader::new(
                lake,
                state.clone(),
                listings.clone(),
                session(lake.options.memory.for_writing_query(threads), 1)?,
            )
        };
        let (source, followers) = (new_source()?, Follower::all(spec, &state));
        let mut backlog = Backlog::read(&state)?;
        let mut revision = self.withdraw_dropped(&source, &backlog.drop_all_but(&followers))?;
        if takes_changes {
            backlog.take_changes(spec, &source, &followers)?;
        }
        let stage = followers
            .iter()
            .filter(|follower| !backlog.pending(follower).is_empty())
            .map(Follower::stage)
            .min();
        let mut due: Vec<_> = followers
            .iter()
            .filter(|follower| {
                Some(follower.stage()) == stage && !backlog.pending(follower).is_empty()
            })
            .collect();
        // A step edits a table once, so one whose types change has this step for that alone.
        let retyped: Vec<_> =
            due.extract_if(.., |follower| rollups::has_other_types(follower, &state)).collect();
        rollups::retype(&retyped, self.draft)?;
        for follower in &due {
            self.do_in_place(follower, &source, &mut backlog)?;
        }

        let most_rows = lake.options.memory.rows_in_a_step();
        let works = map_in_parallel(threads, due, |follower| {
            let (source, pending) = (new_source()?, backlog.pending(follower));
            let done = follower.window(&source, pending, most_rows)?;
            let live = done.intersection(&follower.unexpired(&source));
            let work = match (follower, follower.detector(spec, backlog.overdue)) {
                (Follower::Rollup(rollup, grain), _) => {
                    Work::Rows(rollups::compute(rollup, *grain, &source, lake, live)?)
                }
                (_, Some(detector)) => Work::Episodes(Revision::of(&detector, &source, &live)?),
                _ => return Ok(None),
            };
            Ok(Some((follower, done, work)))
        })?;
        let mut computed = Vec::new();
        for (follower, done, work) in works.into_iter().flatten() {
            *backlog.pending_mut(follower) = backlog.pending(follower).difference(&done);
            match work {
                Work::Rows(rows) => computed.push(rows),
                Work::Episodes(episodes) => revision.extend(episodes),
            }
        }
        rollups::store(computed, self.draft)?;
        let changed_alerts = !revision.is_empty();
        revision.apply(&source, self.draft)?;
        self.draft.declare(Completeness::TABLE, &Completeness::schema());
        backlog.write(&mut self.draft.state)?;
        Ok(Stepped {
            changed_alerts,
            is_last: followers.iter().all(|follower| backlog.pending(follower).is_empty()),
        })
    }

    /// What is small enough to need no thread of its own.
    fn do_in_place(
        &mut self,
        follower: &Follower,
        source: &LakeReader,
        backlog: &mut Backlog,
    ) -> Result<()> {
        match follower {
            Follower::Inventory => {
                inventory::store(self.spec, self.draft)?;
                *backlog.pending_mut(follower) = RangeSet::default();
            }
            Follower::Reporting => {
                let (mut pending, most_rows) = (
                    backlog.pending(follower).clone(),
                    self.draft.lake.options.memory.reports_in_a_step(),
                );
                let changed = reporting::update(
                    source,
                    self.draft,
                    self.spec.analysis.stations.as_ref(),
                    &mut backlog.reporting,
                    &mut pending,
                    most_rows,
                )?;
                *backlog.pending_mut(follower) = pending;
                backlog.add(&Follower::Silent, &changed);
            }
            Follower::Silent => {
                let watermark = backlog
                    .reporting
                    .newest
                    .map(|newest| Completeness::watermark(source, newest))
                    .transpose()?
                    .flatten();
                let overdue = watermark
                    .map(|hour| hour.saturating_sub(self.spec.settings.alerts.lateness.micros()));
                let before = std::mem::replace(&mut backlog.overdue, overdue);
                let between = before.min(overdue).map_or(i64::MIN, |first| first + 1)
                    ..=before.max(overdue).map_or(i64::MIN, |last| last + HOUR - 1);
                if before != overdue {
                    let reported = source.extent(&Detector::Silent { overdue }.table(source))?;
                    backlog.add(
                        follower,
                        &times::whole_hours(&reported.intersection(&between.into()), source.zone()),
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Nothing would ever end the open episodes of an alert that the spec has dropped.
    fn withdraw_dropped(&self, source: &LakeReader, dropped: &[String]) -> Result<Revision> {
        let alerts: Vec<_> =
            dropped.iter().filter_map(|name| name.strip_prefix(follower::ALERT)).collect();
        let removed = if alerts.is_empty() {
            Vec::new()
        } else {
            Episode::since(source, i64::MAX, |episode| alerts.contains(&episode.alert.as_str()))?
        };
        Ok(Revision { removed, added: Vec::new() })
    }
}
