//! Computes an hour again without losing what was rolled up from rows that have since expired.
//!
//! This is needed when items expire at different ages, and when a raised `keep` lets a few files
//! into an expired day. A stored value whose rows have expired gives way only to a new one that
//! covers as many seconds, and never while one of its items still cannot take rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, UInt32Array};
use arrow::compute::take;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_ledger::{Progress, State};
use ranlake_spec::Column;

use super::Rollup;
use super::columns::Columns;
use super::counter::owner_of;
use super::counters::{OBJECT_AND_TIME, to_strings};
use super::reducer::Reduction;

const IS_STORED: &str = "_is_stored";

/// One counter of a stored roll-up.
struct KeptCounter {
    /// Its own column, and then its helpers.
    columns: Vec<String>,
    /// Before this time, rows behind its values have expired.
    expired_before: Option<i64>,
    /// Before this time, one of its items takes no rows, so a new value may lack a part.
    closed_before: Option<i64>,
}

/// Marks `rows` as stored or as new, for [`Rollup::keeping_expired`].
pub fn marked(mut rows: Columns, is_stored: bool) -> Result<Columns> {
    let marks = BooleanArray::from(vec![is_stored; rows.times()?.len()]);
    rows.set(IS_STORED, Arc::new(marks));
    Ok(rows)
}

impl Rollup {
    /// A reduction that makes one row of each object's stored and new row. They have `columns`.
    pub(super) fn keeping_expired(
        &self,
        columns: &[Column],
        state: &State,
        progress: &Progress,
    ) -> Reduction {
        let closed: BTreeMap<_, _> = self.latest_by_measure(|item| state.first_kept_time(item));
        let is_key = |name: &&str| *name == "period" || OBJECT_AND_TIME.contains(name);
        let values = columns.iter().map(|column| column.name.as_str()).filter(|name| !is_key(name));
        let counter = |(name, mut columns): (&str, Vec<&str>)| {
            columns.sort_by_key(|column| *column != name);
            let expired_before = match self.item() {
                Some(_) => progress.expired_before,
                None => progress.measures_expired_before.get(name).copied(),
            };
            KeptCounter {
                columns: to_strings(&columns),
                expired_before,
                closed_before: closed.get(name).copied(),
            }
        };
        let counters =
            values.into_group_map_by(|name| owner_of(name)).into_iter().map(counter).collect_vec();
        Reduction {
            keys: vec!["station".into()],
            prepare: Box::new(Ok),
            finish: Box::new(move |rows| merge(&rows, &counters)),
            is_repeatable: false,
        }
    }
}

fn merge(rows: &Columns, counters: &[KeptCounter]) -> Result<Columns> {
    let (groups, times, seconds) =
        (rows.group_by(&OBJECT_AND_TIME)?, rows.times()?, rows.doubles("period")?);
    // For each object and hour, its new row and its stored one.
    let mut pairs = vec![[None::<usize>; 2]; groups.count()];
    for (row, is_stored) in rows.get(IS_STORED)?.as_boolean().values().iter().enumerate() {
        pairs[groups.group_of_row[row] as usize][usize::from(is_stored)] = Some(row);
    }
    let covers = |new: usize, stored: usize| seconds.value(new) >= seconds.value(stored);
    let mut merged = Columns::default();
    let mut copy = |name: &str, chosen: &[Option<usize>]| -> Result<()> {
        let chosen = UInt32Array::from_iter(chosen.iter().map(|row| row.map(|row| row as u32)));
        merged.set(name, take(rows.get(name)?, &chosen, None)?);
        Ok(())
    };

    // The keys and the seconds are those of the longest row that gives a value.
    let mut longest = pairs.iter().map(|&[new, _]| new).collect_vec();
    for KeptCounter { columns, expired_before, closed_before } in counters {
        let values = rows.get(&columns[0])?;
        let choose = |(&[new, stored], longest): (&[Option<usize>; 2], &mut Option<usize>)| {
            let kept =
                stored.filter(|&row| values.is_valid(row) && Some(times[row]) < *expired_before);
            let Some(kept) = kept else { return new };
            let is_open = Some(times[kept]) >= *closed_before;
            *longest = longest.filter(|&row| covers(row, kept)).or(Some(kept));
            new.filter(|&new| is_open && values.is_valid(new) && covers(new, kept)).or(Some(kept))
        };
        let chosen = pairs.iter().zip(&mut longest).map(choose).collect_vec();
        columns.iter().try_for_each(|name| copy(name, &chosen))?;
    }
    OBJECT_AND_TIME.into_iter().chain(["period"]).try_for_each(|key| copy(key, &longest))?;
    merged.filter(&longest.iter().map(Option::is_some).collect_vec().into())
}
