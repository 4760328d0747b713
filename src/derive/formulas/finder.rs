//! Finds the rows of a list for millions of rows of data, in which the same stations come again and again.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use ranlake_base::runtime::lock;
use ranlake_spec::{Inventory, Names, Of};

/// Each station's row.
type Memo = HashMap<Box<str>, Option<usize>>;

pub struct Finder {
    list: Arc<Inventory>,
    names: Names,
    /// Whether a station's name alone says which row is its own.
    goes_by_station: bool,
    /// One for each thread that has been here at one time.
    idle: Mutex<Vec<Memo>>,
}

/// One thread's use of a [`Finder`].
pub struct Finding<'a> {
    finder: &'a Finder,
    memo: Memo,
}

impl Finder {
    pub fn new(list: Arc<Inventory>, names: Names) -> Self {
        let goes_by_station = !list.has_objects && list.changes().next().is_none();
        Self { list, names, goes_by_station, idle: Mutex::default() }
    }

    pub fn start(&self) -> Finding<'_> {
        Finding { finder: self, memo: lock(&self.idle).pop().unwrap_or_default() }
    }
}

impl Finding<'_> {
    /// As [`Inventory::find`].
    pub fn row(&mut self, station: &str, of: Of, time: i64) -> Option<usize> {
        if let Some(&row) = self.memo.get(station) {
            return row;
        }
        let row = self.finder.list.find(station, of, time, &self.finder.names);
        if self.finder.goes_by_station {
            self.memo.insert(station.into(), row);
        }
        row
    }
}

impl Drop for Finding<'_> {
    fn drop(&mut self) {
        lock(&self.finder.idle).push(std::mem::take(&mut self.memo));
    }
}
