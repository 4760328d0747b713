//! A measure is one quantity under one name, however each vendor counts it.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::DataFusionError;
use datafusion::prelude::{Expr, cast, coalesce, ident, lit, make_array, when};
use globset::GlobMatcher;
use ranlake_spec::{Column, Kind, RollUp};

use crate::Formula;

#[derive(Clone, Debug)]
pub struct Measure {
    /// The measure's column, which always holds doubles or arrays of them.
    pub column: Column,
    /// A sample's value comes from the first definition that does not give NULL.
    pub definitions: Vec<MeasureDefinition>,
    pub over_time: RollUp,
    pub over_objects: RollUp,
}

/// One row of `measures.csv`.
#[derive(Clone, Debug)]
pub struct MeasureDefinition {
    pub items: GlobMatcher,
    pub formula: Formula,
    /// Whether the formula is NULL for a sample that has none of its fields. If so, an item without
    /// those fields need not be read.
    pub needs_fields: bool,
    pub pack: Option<&'static str>,
}

/// The columns of one item.
pub struct ItemColumns<'a> {
    pub item: &'a str,
    columns: BTreeMap<&'a str, &'a Column>,
}

impl MeasureDefinition {
    pub fn fields(&self) -> impl Iterator<Item = &Column> {
        let columns = self.formula.inputs.iter().map(|input| &input.column);
        columns.filter(|column| !["period", "object"].contains(&column.name.as_str()))
    }

    pub fn applies_to(&self, columns: &ItemColumns) -> bool {
        self.items.is_match(columns.item)
            && (!self.needs_fields || self.fields().any(|field| columns.has(field)))
    }

    /// Whether the item matches `items`, and has every field that the formula reads.
    pub fn is_complete_in(&self, columns: &ItemColumns) -> bool {
        self.items.is_match(columns.item) && self.fields().all(|field| columns.has(field))
    }

    fn expression(&self, columns: &ItemColumns) -> Result<Expr, DataFusionError> {
        let bind = |part: Expr| {
            let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
            match self.formula.inputs.iter().find(|input| input.column.name == column.name) {
                Some(input) => columns.value(&input.column).map(Transformed::yes),
                None => Ok(Transformed::no(part)),
            }
        };
        Ok(self.formula.expression.clone().transform_up(bind)?.data)
    }
}

impl Measure {
    pub fn name(&self) -> &str {
        &self.column.name
    }

    /// The expression that gives the measure for a sample of the item. `None` if no definition
    /// applies to the item.
    pub fn expression(&self, columns: &ItemColumns) -> Result<Option<Expr>, DataFusionError> {
        let applying = self.definitions.iter().filter(|definition| definition.applies_to(columns));
        Ok(first_not_null(
            applying.map(|definition| definition.expression(columns)).collect::<Result<_, _>>()?,
        ))
    }

    pub fn can_come_from(&self, items: &[ItemColumns]) -> bool {
        self.definitions
            .iter()
            .any(|definition| items.iter().any(|item| definition.is_complete_in(item)))
    }
}

impl<'a> ItemColumns<'a> {
    pub fn new(item: &'a str, columns: &'a [Column]) -> Self {
        Self {
            item,
            columns: columns.iter().map(|column| (column.name.as_str(), column)).collect(),
        }
    }

    pub fn has(&self, wanted: &Column) -> bool {
        !self.sources(wanted).is_empty()
    }

    /// The item's columns that can supply `wanted`, as choices in order of preference. The first
    /// choice that is not NULL gives the value, and the columns within one choice are added up.
    ///
    /// A column of the same name always comes first. Then `x_list` falls back to `x`, where a list
    /// of one number is stored. `x_all` falls back to a 3GPP counter's `x_sum`, then to the bare
    /// `x`, and then to its sub-counters, such as `x_1 + x_2`.
    pub fn sources(&self, wanted: &Column) -> Vec<Vec<&'a Column>> {
        let fits = |column: &&Column| {
            let is_text = |column: &Column| column.kind == Kind::String;
            is_text(column) == is_text(wanted) && (wanted.array || !column.array)
        };
        let one = |name: &str| Vec::from_iter(self.columns.get(name).copied().filter(fits));
        let mut choices = vec![one(&wanted.name)];
        if let Some(stem) = wanted.name.strip_suffix("_list") {
            choices.push(one(stem));
        } else if let Some(stem) = wanted.name.strip_suffix("_all") {
            let (sum, prefix) = (format!("{stem}_sum"), format!("{stem}_"));
            let later = self.columns.range::<&str, _>(stem..).map(|(_, column)| *column);
            let family = later.take_while(|column| column.name.starts_with(stem));
            let parts =
                family.filter(|column| column.name.starts_with(&prefix) && column.name != sum);
            choices.extend([one(&sum), one(stem), parts.filter(fits).collect()]);
        }
        choices.retain(|columns| !columns.is_empty());
        choices
    }

    fn value(&self, wanted: &Column) -> Result<Expr, DataFusionError> {
        let data_type = wanted.field().data_type().clone();
        let read = |column: &Column| {
            let value = ident(&column.name);
            if column.array == wanted.array {
                return Ok(cast(value, data_type.clone()));
            }
            let list = make_array(vec![cast(value.clone(), DataType::Float64)]);
            when(value.is_not_null(), cast(list, data_type.clone())).end()
        };
        let choice = |columns: Vec<&Column>| {
            sum_of_present(columns.into_iter().map(read).collect::<Result<_, _>>()?)
        };
        let choices = self.sources(wanted).into_iter().map(choice).collect::<Result<_, _>>()?;
        first_not_null(choices).map_or_else(|| ScalarValue::try_from(&data_type).map(lit), Ok)
    }
}

fn first_not_null(mut values: Vec<Expr>) -> Option<Expr> {
    if values.len() > 1 { Some(coalesce(values)) } else { values.pop() }
}

/// The sum of those `values` that are not NULL, or NULL if all are. Adding them by halves keeps the
/// expression tree shallow.
fn sum_of_present(mut values: Vec<Expr>) -> Result<Expr, DataFusionError> {
    fn sum(values: &[Expr]) -> Expr {
        match values {
            [one] => coalesce(vec![one.clone(), lit(0.0)]),
            _ => sum(&values[..values.len() / 2]) + sum(&values[values.len() / 2..]),
        }
    }
    match values.len() {
        1 => Ok(values.swap_remove(0)),
        _ => when(coalesce(values.clone()).is_not_null(), sum(&values)).end(),
    }
}
