//! The compiled expressions of one layout.

use std::fmt;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{self, BinaryExpr, lit};
use ranlake_base::Result;
use ranlake_format::Form;
use ranlake_formula::{Check, CompiledSpec};
use ranlake_spec::{Column, Field, Item, Kind, Layout, Schema, Shape, Type};

use super::extract::{Extract, FieldLocation};

pub type Expression = Arc<dyn PhysicalExpr>;

pub struct Program {
    pub item: String,
    pub schema: Arc<Schema>,
    pub payload: Payload,
    pub shape: Shape,
    pub interval: Option<u32>,
    /// One output for each column of `schema` after the keys.
    pub outputs: Vec<OutputColumn>,
    /// The item's checks. They read only the declared fields, which come first in `outputs`.
    pub checks: Vec<Check>,
}

/// How a record becomes samples.
pub enum Payload {
    Bytes(Layout),
    Counters(CounterSlots),
}

/// Which of a group's counters make the columns of its samples. Counters are given by their indexes
/// in the group.
pub struct CounterSlots {
    /// One slot for each of the program's outputs.
    pub slots: Vec<CounterSlot>,
    /// The counters without a column, because `fields.csv` lacks them or the table is full.
    pub refused: Vec<usize>,
}

pub enum CounterSlot {
    /// The column of an undeclared counter, which takes only its values of one form. There are
    /// several counters if files spell its name in different letter cases.
    Found { counters: Vec<usize>, form: Form },
    /// The column of a declared field, which takes values of any form. Several counters may match
    /// the field's name.
    Declared { counters: Vec<usize>, field: Box<Field> },
}

pub struct OutputColumn {
    pub name: String,
    /// Gives the column from a batch of samples. A value that does not fit its type is NULL.
    pub value: Expression,
    /// True for the samples with a value that does not fit. `None` if every value must fit.
    pub unfit: Option<Expression>,
    /// True for a value outside `min` and `max`. Its input is the result of `value` or, for an
    /// array, the elements of that result.
    pub outside: Option<Expression>,
    pub bounds: String,
}

impl Program {
    pub fn for_layout(
        spec: &CompiledSpec,
        item: &Item,
        layout: &Layout,
        schema: Arc<Schema>,
    ) -> Result<Self> {
        let output = |column: Column| match layout
            .stored()
            .find(|place| item.fields[place.field].name == column.name)
        {
            Some(place) => Ok(OutputColumn::new(
                spec,
                &item.fields[place.field],
                column.kind,
                FieldLocation::Bytes(*place),
            )),
            None => OutputColumn::null(&column),
        };
        Ok(Self {
            item: item.name.clone(),
            schema,
            payload: Payload::Bytes(layout.clone()),
            shape: item.shape,
            interval: item.interval,
            outputs: item.columns().into_iter().map(output).collect::<Result<_>>()?,
            checks: spec.checks_on(&item.name).to_vec(),
        })
    }
}

impl OutputColumn {
    pub fn new(spec: &CompiledSpec, field: &Field, kind: Kind, location: FieldLocation) -> Self {
        let extract = Extract::new(field, kind, location, spec.settings.character_set());
        let is_f32 = field.ty == Type::F32 && matches!(location, FieldLocation::Bytes(_));
        let beyond = |bound: Option<f64>, operator, round: fn(f64) -> f64| {
            let bound = match bound? {
                bound if kind == Kind::Long => lit(round(bound) as i64),
                // The f32 that stands for 99.9 is a little above it.
                bound if is_f32 => {
                    lit(field.scale.doubles()((field.scale.undo(bound) as f32).into()))
                }
                bound => lit(bound),
            };
            Some(Arc::new(BinaryExpr::new(
                Arc::new(expressions::Column::new("value", 0)),
                operator,
                bound,
            )) as Expression)
        };
        let sides = [
            beyond(field.min, Operator::Lt, f64::ceil),
            beyond(field.max, Operator::Gt, f64::floor),
        ];
        let bound = |bound: Option<f64>| bound.map(|bound| bound.to_string()).unwrap_or_default();
        Self {
            name: field.name.clone(),
            unfit: extract.unfit().map(|unfit| Arc::new(unfit) as Expression),
            value: Arc::new(extract),
            outside: sides
                .into_iter()
                .flatten()
                .reduce(|low, high| Arc::new(BinaryExpr::new(low, Operator::Or, high))),
            bounds: format!("{}..{}", bound(field.min), bound(field.max)),
        }
    }

    /// A column of NULLs, for a field that the layout's version lacks.
    fn null(column: &Column) -> Result<Self> {
        let value = lit(ScalarValue::try_from(column.field().data_type())?);
        Ok(Self {
            name: column.name.clone(),
            value,
            unfit: None,
            outside: None,
            bounds: String::new(),
        })
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.payload {
            Payload::Bytes(layout) => writeln!(
                f,
                "{} from version {}, {} bytes a sample",
                self.item,
                layout.versions.start(),
                layout.width
            )?,
            Payload::Counters(_) => writeln!(f, "{}", self.item)?,
        }
        for output in &self.outputs {
            let bounds = if output.outside.is_some() {
                format!(", within {}", output.bounds)
            } else {
                String::new()
            };
            writeln!(f, "  {} = {}{bounds}", output.name, output.value)?;
        }
        self.checks
            .iter()
            .try_for_each(|check| writeln!(f, "  {:?} where {}", check.action, check.fails))
    }
}
