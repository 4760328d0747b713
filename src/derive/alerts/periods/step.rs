//! One step of an alert's walk: how far it goes, and what it changes in the lake.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{Edit, Lake, RowWriter};
use ranlake_ledger::{Progress, TableRow};
use ranlake_spec::{Every, HOUR};

use super::PeriodAlert;
use super::memory::{Memory, stored_memories};
use super::walk::Walk;
use crate::alerts::{Episode, EpisodeChanges};
use crate::reader::LakeReader;
use crate::replacement::Replacement;
use crate::rollup::Grain;
use crate::times::{self, DAY};

/// What a step may work on.
pub struct Due<'a> {
    /// The pending times whose input is ready.
    pub times: &'a RangeSet,
    /// All the times that have input.
    pub inputs: &'a RangeSet,
    /// The times whose episodes may be replaced. Those of expired days stay as they are.
    pub computable: &'a dyn Fn(&RangeSet) -> Result<RangeSet>,
    pub now: i64,
}

impl PeriodAlert<'_> {
    /// Walks as far as one step may, and notes in `progress` what is left.
    pub fn step(
        &self,
        reader: &LakeReader,
        lake: &Lake,
        due: &Due,
        progress: &mut Progress,
    ) -> Result<(EpisodeChanges, Option<Replacement>)> {
        lake.start_clock();
        let (snapshot, table) = (&reader.snapshot, Self::table_of(self.name));
        let unreadable = due.times.difference(&self.readable(reader.state()));
        progress.finish(&unreadable);
        let Some(range) = self.next_range(reader, lake, due, progress)? else {
            return Ok(Default::default());
        };
        let (first, last, times) = (*range.start(), *range.end(), RangeSet::from(range.clone()));
        // After an edit of the alert, all that is stored is of the old rule.
        let is_first = progress.walked_until.is_none();
        let stored_at =
            |time| if is_first { Ok(Vec::new()) } else { stored_memories(snapshot, &table, time) };

        let reach_back = first.saturating_sub((self.days + 1) * DAY);
        let stored = Episode::since(snapshot, reach_back, |own| own.alert == self.name)?;
        let (earlier, stored): (Vec<_>, Vec<_>) =
            stored.iter().partition(|own| own.ended.is_some_and(|ended| ended < first));
        let mut memories = stored_at(first - 1)?;
        if memories.is_empty() {
            memories.extend(
                stored.iter().filter(|own| own.started < first).map(|own| Memory::of_open(own)),
            );
        }

        let mut walk = Walk::new(self, memories);
        let periods = self.read(reader, &times, &mut walk.subjects)?;
        walk.meet_subjects();
        if !is_first {
            walk.recall(snapshot, &periods.keys().copied().collect_vec(), &earlier, first)?;
        }
        let (mut writer, mut last_rows) =
            (RowWriter::<Memory, _>::new(lake, &table, self.spec.zone()), Vec::new());
        for (&start, period) in &periods {
            writer.extend(std::mem::replace(&mut last_rows, walk.advance(start, period)))?;
        }

        let later = due.inputs.intersection(&(last + 1..=i64::MAX).into());
        let is_settled = later.is_empty()
            || self.days == 0
                && !last_rows.is_empty()
                && last_rows == stored_at(last)?
                && progress.walked_until > Some(last);
        writer.extend(last_rows)?;
        progress.finish(&times);
        if !is_settled {
            progress.add(&later);
        }
        let walked = periods.keys().next_back().map_or(first, |&start| start.min(due.now));
        progress.walked_until = progress.walked_until.max(Some(walked));

        let mut found = std::mem::take(&mut walk.ended);
        // An episode belongs to the step in which it ends.
        let owned = if later.is_empty() { first..=i64::MAX } else { first..=last };
        found.extend(walk.open_episodes().filter(|_| later.is_empty()));
        let owned = (due.computable)(&owned.into())?;
        let is_provisional = progress.pending.touches(i64::MIN..=first);
        let edit = if is_first { Edit::Clear } else { Edit::retract(Memory::KEY, times) };
        let (files, schema) = (writer.finish()?, Memory::schema());
        let rows = Replacement { table, schema, edit, files };
        Ok((replacing(stored, found, &owned, is_provisional), Some(rows)))
    }

    /// The whole periods to walk next. If not all that is pending fits one step, the periods that have
    /// never been walked go first, since someone may be waiting for them.
    fn next_range(
        &self,
        reader: &LakeReader,
        lake: &Lake,
        due: &Due,
        progress: &Progress,
    ) -> Result<Option<RangeInclusive<i64>>> {
        let pending = due.times.intersection(&progress.pending);
        let Some(bounds) = times::bounds(&pending) else { return Ok(None) };
        let all = pending.union(&due.inputs.intersection(&times::since(Some(*bounds.start()))));
        let most = self.hours_in_a_step(reader, lake)?.saturating_mul(HOUR);
        let mut first = *bounds.start();
        if times::length(&all) > most {
            // A station's clock may be ahead, and the newest verdict needs the days before it.
            let newest = times::bounds(&all.intersection(&(i64::MIN..=due.now).into()));
            let recent = newest.map(|all| all.end() + 1 - most.max((self.days + 1) * DAY));
            let unwalked = progress.walked_until.map(|last| self.period_around(last).end() + 1);
            let new =
                pending.intersection(&(unwalked.max(recent).unwrap_or(first)..=due.now).into());
            first = times::bounds(&new).map_or(first, |new| *new.start());
        }
        let (mut left, mut last) = (most, first);
        for range in all.intersection(&times::since(Some(first))).ranges() {
            last = (*range.end()).min(range.start().saturating_add(left - 1));
            left -= last + 1 - range.start();
            if left == 0 {
                break;
            }
        }
        Ok(Some(*self.period_around(first).start()..=*self.period_around(last).end()))
    }

    /// How many hours have as many readings as one step may hold.
    fn hours_in_a_step(&self, reader: &LakeReader, lake: &Lake) -> Result<i64> {
        let mut rows_in_an_hour = 1;
        for table in self.rollups.iter().map(|rollup| rollup.table(Grain::Hour)) {
            let rows: u64 = reader.snapshot.listing(&table)?.iter().map(|file| file.rows).sum();
            let hours = times::length(&times::extent(&reader.snapshot, &table)?) / HOUR;
            rows_in_an_hour = rows_in_an_hour.max(rows as i64 / hours.max(1));
        }
        let periods = lake.options.memory.readings_in_a_step() as i64 / rows_in_an_hour;
        Ok(match self.period() {
            Every::Quarter => periods / 4,
            Every::Hour => periods,
            _ => periods * 6,
        }
        .max(1))
    }
}

/// Replaces the `stored` episodes that end at the `owned` times by those that were `found` there. An
/// open episode ends at the end of time.
///
/// A walk `is_provisional` if older periods have yet to be walked. Its baselines may lack days, so it
/// only adds and ends episodes. It withdraws none, which receivers would then be told of twice.
fn replacing(
    stored: Vec<&Episode>,
    mut found: Vec<Episode>,
    owned: &RangeSet,
    is_provisional: bool,
) -> EpisodeChanges {
    let end = |episode: &Episode| episode.ended.unwrap_or(i64::MAX);
    found.retain(|episode| owned.contains(end(episode)));
    let ids: HashSet<_> = found.iter().map(|episode| episode.alert_id.clone()).collect();
    let (replaced, kept): (Vec<_>, Vec<_>) = stored.into_iter().partition(|own| {
        ids.contains(&own.alert_id) || !is_provisional && owned.contains(end(own))
    });
    if is_provisional {
        let kept = kept.into_iter().into_group_map_by(|own| (&own.station, &own.object));
        let known: BTreeSet<_> = replaced.iter().map(|own| &own.alert_id).collect();
        found.retain(|new| {
            let mut others = kept.get(&(&new.station, &new.object)).into_iter().flatten();
            known.contains(&new.alert_id)
                || others.all(|old| end(old) <= new.started || end(new) <= old.started)
        });
    }
    EpisodeChanges::between(replaced.into_iter().cloned(), found)
}
