//! The DataFusion expression that reads one field from every sample, and gives its column.
//!
//! Formats differ in where a value is: "u16 at byte 4", or "the counter in column 7". The steps
//! after that are shared: the missing value, the scale and the labels.

mod bytes;
mod convert;
mod counters;
mod raw;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, ListArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use encoding_rs::Encoding;
use ranlake_spec::{Column, Field, FieldPlace, Kind, Scale, Type};
use raw::Raw;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FieldLocation {
    Bytes(FieldPlace),
    /// The index of a named counter's column in the batch.
    Column(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Extract {
    field: Field,
    kind: Kind,
    location: FieldLocation,
    encoding: &'static Encoding,
    /// If set, the expression gives no values, but is true for each row with one that does not fit.
    finds_unfit: bool,
}

impl Extract {
    pub fn new(
        field: &Field,
        kind: Kind,
        location: FieldLocation,
        encoding: &'static Encoding,
    ) -> Self {
        let ty = match (location, field.ty) {
            (FieldLocation::Column(_), Type::F32) => Type::F64,
            (FieldLocation::Column(_), Type::Bcd) => Type::Unsigned(64),
            (_, ty) => ty,
        };
        Self { field: Field { ty, ..field.clone() }, kind, location, encoding, finds_unfit: false }
    }

    /// The expression that finds values that do not fit, if there can be any.
    pub fn unfit(&self) -> Option<Self> {
        let possible = match self.location {
            FieldLocation::Column(_) => self.field.ty.is_number(),
            FieldLocation::Bytes(_) => self.field.ty == Type::Bcd || self.field.ty.is_text(),
        };
        (possible || self.kind == Kind::Long && !convert::always_fits(&self.field))
            .then(|| Self { finds_unfit: true, ..self.clone() })
    }

    /// Whether `column` already holds the result: parsed doubles, with no missing value or scale to
    /// apply.
    fn takes_as_it_is(&self, column: &ArrayRef) -> bool {
        let Field { ty, missing, scale, .. } = &self.field;
        (*ty, *scale, self.kind) == (Type::F64, Scale::NONE, Kind::Double)
            && missing.is_none()
            && !self.finds_unfit
            && *column.data_type() != DataType::Utf8
    }

    fn column(&self) -> Column {
        Column { array: self.field.count.is_some(), ..Column::new("", self.kind) }
    }
}

impl PhysicalExpr for Extract {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let Raw { values, lists, mut unfit } = match self.location {
            FieldLocation::Bytes(place) => bytes::read(batch, place, self.encoding),
            FieldLocation::Column(place) if self.takes_as_it_is(batch.column(place)) => {
                return Ok(ColumnarValue::Array(batch.column(place).clone()));
            }
            FieldLocation::Column(place) => counters::read(batch.column(place), &self.field),
        };
        let values = convert::convert(values, &self.field, self.kind, &mut unfit)?;
        let column: ArrayRef = match lists {
            _ if self.finds_unfit => {
                let mut rows = vec![false; batch.num_rows()];
                let row_of = |place: usize| {
                    lists.as_ref().map_or(place, |(starts, _)| {
                        starts.partition_point(|&start| start as usize <= place) - 1
                    })
                };
                unfit.into_iter().for_each(|place| rows[row_of(place)] = true);
                Arc::new(BooleanArray::from(rows))
            }
            Some((starts, nulls)) => {
                Arc::new(ListArray::try_new(self.column().element(), starts, values, nulls)?)
            }
            None => values,
        };
        Ok(ColumnarValue::Array(column))
    }

    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(if self.finds_unfit {
            DataType::Boolean
        } else {
            self.column().field().data_type().clone()
        })
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(!self.finds_unfit)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(self)
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Eq for Extract {}

impl Hash for Extract {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.location, self.finds_unfit).hash(state);
    }
}

impl fmt::Display for Extract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.field.ty, if self.field.count.is_some() { "[]" } else { "" })?;
        match self.location {
            FieldLocation::Bytes(place) if place.scalar.bit % 8 == 0 => {
                write!(f, " at byte {}", place.scalar.bit / 8)?
            }
            FieldLocation::Bytes(place) => write!(f, " at bit {}", place.scalar.bit)?,
            FieldLocation::Column(_) => {
                write!(f, " in cell `{}`", self.field.source.as_ref().unwrap_or(&self.field.name))?
            }
        }
        match self.field.scale {
            Scale::NONE => Ok(()),
            Scale { times, plus, over } => write!(f, ", as (x * {times} + {plus}) / {over}"),
        }
    }
}
