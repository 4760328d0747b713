//! What goes into settling rows and what comes out. Both can be sent to another machine.

use std::collections::BTreeMap;

use foldhash::HashMap;
use ranlake_base::RangeSet;
use ranlake_lake::{DataFile, StationsByFile};
use ranlake_settle::overlaps::Overlap;
use ranlake_settle::values::RowLocation;
use serde::{Deserialize, Serialize};

/// What becomes of the rows of each file, by its id.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FileFates {
    /// Every fresh file. Of those, `recorded` get a row in the ledger, and the rows of `loaded` load.
    pub read: RangeSet,
    pub recorded: RangeSet,
    pub loaded: RangeSet,
    /// For each fresh file, the stations whose rows a newer copy replaces.
    pub fresh_stations_replaced: StationsByFile,

    /// Stored files that lose all their rows, because they are superseded or were read again.
    pub retracted: RangeSet,
    /// For each stored file that stays, the stations whose rows a newer copy replaces.
    pub stations_replaced: StationsByFile,
    /// Stored files that were read again.
    pub read_again: RangeSet,

    /// In an overlap, the values of the file with the highest rank win.
    pub ranks: HashMap<i64, usize>,
}

impl FileFates {
    /// Whether the rows of this file and station survive the step, or else give way to a newer
    /// copy.
    pub fn keeps(&self, place: RowLocation, file_id: i64, station: &str) -> bool {
        let (stays, replaced) = match place {
            RowLocation::Fresh => (self.loaded.contains(file_id), &self.fresh_stations_replaced),
            _ => (!self.retracted.contains(file_id), &self.stations_replaced),
        };
        stays && replaced.get(&file_id).is_none_or(|stations| !stations.contains(station))
    }
}

/// What a step has for one item table, or for `raw`.
#[derive(Default, Serialize, Deserialize)]
pub struct TableWork {
    pub table: String,
    pub fresh: Vec<DataFile>,
    /// Whether the table may have stored rows of files that lose any.
    pub loses_rows: bool,
    /// Where several files may have values for the same samples.
    pub overlap: Option<Overlap>,
}

impl TableWork {
    pub fn item(&self) -> Option<&str> {
        self.table.strip_prefix("items/")
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Settled {
    /// How many fresh rows went to an item table, were of an expired day, or were superseded.
    pub shown: u64,
    pub expired: u64,
    pub superseded: u64,
    /// How many stored rows of item tables lost all their values.
    pub emptied: u64,
    /// For each table, the times at which stored rows changed.
    pub times: BTreeMap<String, RangeSet>,
}

impl Settled {
    pub fn add(&mut self, other: Self) {
        self.shown += other.shown;
        self.expired += other.expired;
        self.superseded += other.superseded;
        self.emptied += other.emptied;
        for (table, times) in other.times {
            let known = self.times.entry(table).or_default();
            *known = known.union(&times);
        }
    }
}
