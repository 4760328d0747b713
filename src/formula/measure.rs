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
    /// Always of doubles.
    pub column: Column,
    /// For a sample, the first that is not NULL counts.
    pub definitions: Vec<MeasureDefinition>,
    pub over_time: RollUp,
    pub over_objects: RollUp,
}

/// One row of `measures.csv`.
#[derive(Clone, Debug)]
pub struct MeasureDefinition {
    pub items: GlobMatcher,
    pub formula: Formula,
    /// Whether it is NULL for a sample without any of its fields, so that other items need not be read.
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

    /// Whether the item has all that it reads.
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

    /// Its value for a sample of the item, if any of its ways applies.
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

    /// What gives `wanted` its value: the first of these that has one. The columns of one are added.
    ///
    /// `x_list` is also `x`, where a list of one number lands. `x_all` is a 3GPP counter's `.sum`,
    /// or else the bare counter, or else its sub-counters.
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

/// Their sum without the NULLs, or NULL if all are. Halving keeps the expression shallow.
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
