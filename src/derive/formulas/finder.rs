//! Finds the rows of a list for millions of rows of data, in which the same stations come again and again.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use ranlake_base::runtime::lock;
use ranlake_spec::{Inventory, InventoryScope, Names};

/// Each station's row.
type StationCache = HashMap<Box<str>, Option<usize>>;

pub struct InventoryFinder {
    list: Arc<Inventory>,
    names: Names,
    /// Whether a station's name alone says which row is its own.
    goes_by_station: bool,
    /// One for each thread that has been here at one time.
    idle: Mutex<Vec<StationCache>>,
}

/// One thread's use of a [`InventoryFinder`].
pub struct FinderHandle<'a> {
    finder: &'a InventoryFinder,
    cache: StationCache,
}

impl InventoryFinder {
    pub fn new(list: Arc<Inventory>, names: Names) -> Self {
        let goes_by_station = !list.has_objects && list.change_times().next().is_none();
        Self { list, names, goes_by_station, idle: Mutex::default() }
    }

    pub fn handle(&self) -> FinderHandle<'_> {
        FinderHandle { finder: self, cache: lock(&self.idle).pop().unwrap_or_default() }
    }
}

impl FinderHandle<'_> {
    /// As [`Inventory::find`].
    pub fn row(&mut self, station: &str, of: InventoryScope, time: i64) -> Option<usize> {
        if let Some(&row) = self.cache.get(station) {
            return row;
        }
        let row = self.finder.list.find(station, of, time, &self.finder.names);
        if self.finder.goes_by_station {
            self.cache.insert(station.into(), row);
        }
        row
    }
}

impl Drop for FinderHandle<'_> {
    fn drop(&mut self) {
        lock(&self.finder.idle).push(std::mem::take(&mut self.cache));
    }
}
