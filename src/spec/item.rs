//! What the rule tables declare: items and their fields.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{ByteOrder, Column, Kind, Layout, Scale, Type, Versions};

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

/// A size or a count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    Fixed(usize),
    /// The value of an earlier field.
    Field(String),
}

/// The raw value that means NULL.
#[derive(Clone, Debug, PartialEq)]
pub enum Missing {
    /// The stored bits, as in `0xFFFF`.
    Bits(u64),
    Number(f64),
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    pub byte_order: Option<ByteOrder>,
    pub size: Option<Extent>,
    pub count: Option<Extent>,
    /// Adjacent fields of one group repeat together: `a` and `b` with a count of 2 lie as
    /// `a b a b`.
    pub group: Option<String>,
    pub versions: Versions,
    pub missing: Option<Missing>,
    /// The validity flag: another field's name, and the bit in it that is 1 if this field has a
    /// value.
    pub valid: Option<(String, u32)>,
    pub scale: Scale,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub labels: BTreeMap<i128, String>,
    pub key: bool,
    pub over_time: RollUp,
    pub over_objects: RollUp,
    pub unit: Option<String>,
    pub source: Option<String>,
    pub description: Option<String>,
}

/// The rule that combines many values of a field into one. Every rule skips NULLs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum RollUp {
    #[default]
    Sum,
    Min,
    Max,
    Last,
    Avg,
    /// The average, weighted by the field of this name.
    AvgBy(String),
    /// The average of decibel values, taken over their linear powers.
    AvgDb,
}

impl Item {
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

impl Field {
    pub fn new(name: &str, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
            byte_order: None,
            size: None,
            count: None,
            group: None,
            versions: Versions::default(),
            missing: None,
            valid: None,
            scale: Scale::NONE,
            min: None,
            max: None,
            labels: BTreeMap::new(),
            key: false,
            over_time: RollUp::Sum,
            over_objects: RollUp::Sum,
            unit: None,
            source: None,
            description: None,
        }
    }

    pub fn kind(&self) -> Kind {
        match self.ty {
            _ if !self.ty.is_number() || !self.labels.is_empty() => Kind::String,
            ty if ty.is_integer() && self.scale.over == 1 => Kind::Long,
            _ => Kind::Double,
        }
    }

    pub fn column(&self) -> Column {
        Column {
            name: self.name.clone(),
            kind: self.kind(),
            array: self.count.is_some(),
            comment: self.description.clone(),
            unit: self.unit.clone(),
            source: self.source.clone(),
        }
    }
}
