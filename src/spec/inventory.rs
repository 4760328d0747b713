//! A list of stations or objects, under their full names or their short ones.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::Names;
use super::time::EVER;

/// The rows of `stations.csv`, of `objects.csv`, or of a list that `kpi --cells` reads.
#[derive(Debug, Default)]
pub struct Inventory {
    pub attributes: Vec<String>,
    pub rows: Vec<InventoryRow>,
    /// Whether its rows name objects.
    pub has_objects: bool,
    by_station: HashMap<String, Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InventoryRow {
    pub station: String,
    /// `None` stands for all of the station's objects.
    pub object: Option<String>,
    pub times: RangeInclusive<i64>,
    /// One value for each of [`Inventory::attributes`].
    pub values: Vec<Option<String>>,
}

/// The part of a station that is looked up in an [`Inventory`].
#[derive(Clone, Copy)]
pub enum InventoryScope<'a> {
    Station,
    Object(&'a str),
    /// All the objects of one cell, by its short name.
    Cell(&'a str),
}

impl Inventory {
    pub(super) fn new(attributes: Vec<String>, has_objects: bool) -> Self {
        Self { attributes, has_objects, ..Self::default() }
    }

    /// Adds a row. Returns `false` instead if another row has the same station and object for some
    /// of the same time.
    pub(super) fn add(&mut self, new: InventoryRow) -> bool {
        let namesakes = self.by_station.entry(new.station.clone()).or_default();
        let clashes = |&other: &usize| {
            let InventoryRow { object, times, .. } = &self.rows[other];
            *object == new.object
                && times.start() <= new.times.end()
                && new.times.start() <= times.end()
        };
        if namesakes.iter().any(clashes) {
            return false;
        }
        namesakes.push(self.rows.len());
        self.rows.push(new);
        true
    }

    /// The indexes of a station's rows, whatever their times: first the rows under its full name,
    /// then those under its site's short name.
    pub fn rows_of<'a>(
        &'a self,
        station: &str,
        names: &Names,
    ) -> impl Iterator<Item = usize> + use<'a> {
        let of_site = Some(names.site(station)).filter(|site| *site != station);
        let rows = [Some(station), of_site].map(|name| self.by_station.get(name?));
        rows.into_iter().flatten().flatten().copied()
    }

    /// The index of the row that fits most closely at `time`. A row with the object's full name
    /// beats one with its cell's short name, which beats one for the whole station.
    pub fn find(
        &self,
        station: &str,
        scope: InventoryScope,
        time: i64,
        names: &Names,
    ) -> Option<usize> {
        use InventoryScope::{Cell, Object, Station};
        let cell = match scope {
            Object(object) => names.cell(object),
            Cell(cell) => cell,
            Station => "",
        };
        let distance = |index: usize| {
            let InventoryRow { object: listed, times, .. } = &self.rows[index];
            let distance = match (listed.as_deref(), scope) {
                _ if !times.contains(&time) => return None,
                (None, _) => usize::MAX,
                (Some(listed), Object(object)) if listed == object => 0,
                (Some(listed), Object(_) | Cell(_)) if listed == cell => 1,
                // Among the objects of one cell, the cell itself has the shortest full name.
                (Some(listed), Cell(_)) if names.cell(listed) == cell => listed.len(),
                _ => return None,
            };
            Some((distance, index))
        };
        self.rows_of(station, names)
            .filter_map(distance)
            .min_by_key(|found| found.0)
            .map(|found| found.1)
    }

    /// The times at which some row starts or stops applying.
    pub fn change_times(&self) -> impl Iterator<Item = i64> {
        let edges = self.rows.iter().flat_map(|row| [*row.times.start(), row.times.end() + 1]);
        edges.filter(|time| EVER.start() < time && time <= EVER.end())
    }
}
