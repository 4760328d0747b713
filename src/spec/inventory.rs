//! A list of stations or objects, under their full names or their short ones.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::time::EVER;
use super::{Names, ascii_digits};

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
        let rows = [Some(station), of_site].map(|name| self.by_station.get(&*ascii_digits(name?)));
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
        let fitting = self.fitting_rows(station, scope, names);
        let valid = fitting.filter(|&(index, _)| self.rows[index].times.contains(&time));
        valid.min_by_key(|&(_, distance)| distance).map(|(index, _)| index)
    }

    /// The index of each row that fits, whatever its times, with a number that is lower the more
    /// closely it does.
    pub fn fitting_rows<'a>(
        &'a self,
        station: &str,
        scope: InventoryScope<'a>,
        names: &'a Names,
    ) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        use InventoryScope::{Cell, Object, Station};
        let cell = ascii_digits(match scope {
            Object(object) => names.cell(object),
            Cell(cell) => cell,
            Station => "",
        });
        let distance = move |index: usize| match (self.rows[index].object.as_deref(), scope) {
            (None, _) => Some(usize::MAX),
            (Some(listed), Object(object)) if listed == ascii_digits(object) => Some(0),
            (Some(listed), Object(_) | Cell(_)) if listed == cell => Some(1),
            // Among the objects of one cell, the cell itself has the shortest full name.
            (Some(listed), Cell(_)) if names.cell(listed) == cell => Some(listed.len()),
            _ => None,
        };
        self.rows_of(station, names).filter_map(move |index| Some((index, distance(index)?)))
    }

    /// The times at which some row starts or stops applying.
    pub fn change_times(&self) -> impl Iterator<Item = i64> {
        let edges = self.rows.iter().flat_map(|row| [*row.times.start(), row.times.end() + 1]);
        edges.filter(|time| EVER.start() < time && time <= EVER.end())
    }
}
