//! Merges, for each row, all the other rows of its time. That is the selection without one group.
//!
//! A minimum or a last value cannot be taken out of a total again. So the rows are merged in pairs,
//! and the pairs in pairs. A row's others are then its partner, and the others of their pair.

use arrow::array::UInt32Array;
use arrow::compute::{concat, take};
use foldhash::HashMap;
use ranlake_base::Result;

use super::columns::{Columns, Groups};
use super::counter::Over;
use super::counters::{RollupCounters, to_strings};
use super::reducer::Reduction;

impl RollupCounters {
    /// Gives each group the values of all the others at its time. It takes the rows that
    /// [`Self::over_objects`] gives for `keys`, and further rows without values.
    pub fn over_other_groups(&self, keys: &[&str]) -> Reduction {
        let (this, keys) = (self.clone(), to_strings(&[&["ts"], keys].concat()));
        let finish = move |rows: Columns| {
            let groups = this.merge(&rows, Over::Objects, &keys)?;
            let others = this.others(&groups)?;
            let is_key = |name: &str| keys.iter().any(|key| key == name);
            groups
                .try_map(|name, own| if is_key(name) { Ok(own) } else { others.get(name) }.cloned())
        };
        let (keys, prepare) = (to_strings(&["ts"]), Box::new(Ok));
        Reduction { keys, prepare, finish: Box::new(finish), is_repeatable: false }
    }

    /// A row for each of `rows`, in their order. It has only the counters and their helpers.
    fn others(&self, rows: &Columns) -> Result<Columns> {
        let (count, mut waiting) = (rows.times()?.len(), HashMap::default());
        let (mut partners, mut pair_of_row, mut firsts) = (vec![None; count], vec![], vec![]);
        for (row, time) in rows.times()?.iter().enumerate() {
            if let Some(partner) = waiting.remove(time) {
                (partners[row], partners[partner]) = (Some(partner as u32), Some(row as u32));
                pair_of_row.push(pair_of_row[partner]);
            } else {
                waiting.insert(time, row);
                pair_of_row.push(firsts.len() as u32);
                firsts.push(row as u32);
            }
        }
        let partners = pick(rows, &partners.into())?;
        if firsts.len() == count {
            return Ok(partners);
        }
        let pairs = Groups { group_of_row: pair_of_row.clone(), representatives: firsts.into() };
        let merged = self.merge_groups(rows, &pairs, Over::Objects, &["ts"])?;
        let outside = pick(&self.others(&merged)?, &pair_of_row.into())?;

        let both = outside.try_map(|name, own| Ok(concat(&[own, partners.get(name)?])?))?;
        let each = 0..count as u32;
        let group_of_row = each.clone().chain(each.clone()).collect();
        let groups = Groups { group_of_row, representatives: each.collect() };
        self.merge_groups(&both, &groups, Over::Objects, &[] as &[&str])
    }
}

fn pick(rows: &Columns, places: &UInt32Array) -> Result<Columns> {
    rows.try_map(|_, column| Ok(take(column, places, None)?))
}
