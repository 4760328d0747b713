//! Looks up the inventory row for each of millions of data rows. The same stations come again and
//! again, so the answers are cached.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use ranlake_base::runtime::lock;
use ranlake_spec::{Inventory, InventoryScope, Names};

/// The inventory row of each station that has been looked up.
type StationCache = HashMap<Box<str>, Option<usize>>;

pub struct InventoryFinder {
    list: Arc<Inventory>,
    names: Names,
    /// Whether the station's name alone decides the row, so that the answer can be cached.
    goes_by_station: bool,
    /// The caches that no thread is using. A thread takes one, and puts it back when it is done.
    idle: Mutex<Vec<StationCache>>,
}

/// One thread's access to an [`InventoryFinder`], with a cache that needs no lock.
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
