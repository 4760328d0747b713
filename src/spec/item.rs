//! An item, as a row of `items.csv` declares it.

use itertools::Itertools;

use super::{Column, Field, Kind, Layout, Type};

#[derive(Clone, Debug, Default)]
pub struct Item {
    pub name: String,
    /// The item's number in binary files.
    pub id: u64,
    pub sub_id: Option<u64>,
    /// The name of the item's group in XML or delimited files.
    pub source: Option<String>,
    pub shape: Shape,
    /// The seconds between the samples of a series. Without an interval, a period has one sample.
    pub interval: Option<u32>,
    /// Overrides `lake.keep`.
    pub keep: Option<std::time::Duration>,
    pub description: Option<String>,
    /// The fields in payload order. A name may appear again, for other versions.
    pub fields: Vec<Field>,
    /// One layout for each range of versions. Only a binary item has any.
    pub layouts: Vec<Layout>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Series,
    /// A series that may stop early, as after a restart.
    Partial,
    List,
}

impl Item {
    /// Whether a binary record with these numbers belongs to the item.
    pub fn has_ids(&self, id: u64, sub_id: u64) -> bool {
        self.id == id && self.sub_id.is_none_or(|own| own == sub_id)
    }

    pub fn layout(&self, version: u64) -> Option<&Layout> {
        self.layouts.iter().find(|layout| layout.versions.contains(&version))
    }

    /// One column for each field name. A field that is a long in one version and a double in
    /// another gets a column of doubles.
    pub fn columns(&self) -> Vec<Column> {
        let stored = || self.fields.iter().filter(|field| field.ty != Type::Skip);
        let doubles: foldhash::HashSet<_> = stored()
            .filter(|field| field.kind() == Kind::Double)
            .map(|field| &field.name)
            .collect();
        let column = |field: &Field| Column {
            kind: if doubles.contains(&field.name) { Kind::Double } else { field.kind() },
            ..field.column()
        };
        stored().unique_by(|field| &field.name).map(column).collect()
    }
}
