//! A field of an item, as a row of `fields.csv` declares it.

use std::collections::BTreeMap;

use super::{ByteOrder, Column, Kind, Scale, Type, Versions};

/// A size or a count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    Fixed(usize),
    /// The value of an earlier field. If no field has the name `rest`, that is the rest of the record.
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
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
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

impl RollUp {
    pub fn is_mean(&self) -> bool {
        matches!(self, Self::Avg | Self::AvgBy(_) | Self::AvgDb)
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
