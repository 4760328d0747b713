//! A measure is one quantity under one name, however each vendor counts it.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::DataFusionError;
use datafusion::prelude::{Expr, cast, coalesce, ident, lit, make_array, when};
use globset::GlobMatcher;
use itertools::Itertools;
use ranlake_spec::{Column, Kind, RollUp, suggest};

use crate::partial::{is_possible, sum};
use crate::{Formula, compile};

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
        (!self.needs_fields || self.fields().any(|field| columns.has(field)))
            && self.items.is_match(columns.item)
    }

    /// Whether the item matches `items`, and has the fields without which the formula is NULL.
    pub fn is_possible_in(&self, columns: &ItemColumns) -> bool {
        let has = |name: &str| self.fields().all(|own| own.name != name || columns.has(own));
        self.applies_to(columns) && is_possible(&self.formula.expression, &has)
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
            .any(|definition| items.iter().any(|item| definition.is_possible_in(item)))
    }

    /// The item's counters that the measure reads.
    pub fn columns_in<'a>(&self, item: &ItemColumns<'a>) -> Vec<&'a Column> {
        let fields = self
            .definitions
            .iter()
            .filter(|own| own.applies_to(item))
            .flat_map(MeasureDefinition::fields);
        fields.flat_map(|field| item.sources(field)).flatten().unique_by(|own| &own.name).collect()
    }

    /// The measure for some `rows` of the item, whose values `column` gives. It is compiled anew each
    /// time, so this is for a look at a few rows.
    pub fn evaluate(
        &self,
        item: &ItemColumns,
        column: &dyn Fn(&str) -> Option<ArrayRef>,
        rows: usize,
    ) -> Result<ArrayRef, DataFusionError> {
        let keys = ["period", "object"].iter().filter_map(|key| item.columns.get(key).copied());
        let columns = keys.chain(self.columns_in(item)).cloned().collect_vec();
        let mut arrays = Vec::new();
        for field in columns.iter().map(Column::field) {
            let array =
                column(field.name()).unwrap_or_else(|| new_null_array(field.data_type(), rows));
            arrays.push((
                field.name().clone(),
                arrow::compute::cast(&array, field.data_type())?,
                true,
            ));
        }
        let batch = RecordBatch::try_from_iter_with_nullable(arrays)?;
        let expression = self.expression(item)?.unwrap_or(lit(ScalarValue::Float64(None)));
        compile(expression, &columns)?.evaluate(&batch)?.into_array(rows)
    }

    /// Says which counters are lacking, if none of `items` gives the measure.
    pub fn unseen_in(&self, items: &[ItemColumns]) -> Option<String> {
        let is_given = |definition: &MeasureDefinition| match definition.pack {
            Some(_) => items.iter().any(|fields| definition.is_possible_in(fields)),
            None => items.iter().any(|fields| definition.applies_to(fields)),
        };
        let describe = |definition: &MeasureDefinition| {
            let fields = definition.fields().map(|field| &field.name).format(" and ");
            format!("{fields} in {}", definition.items.glob())
        };
        (!self.definitions.iter().any(is_given)).then(|| {
            let counters = self.definitions.iter().map(describe).unique().format(", or ");
            format!("no file has had the counters of `{}`: {counters}", self.name())
        })
    }

    /// Names each counter that a row of the spec's own reads, and that its items lack although they
    /// have others of the row. Such a name is probably misspelt.
    fn unknown_counters(&self, items: &[ItemColumns]) -> Vec<String> {
        let mut unknown = Vec::new();
        for definition in self.definitions.iter().filter(|own| own.pack.is_none()) {
            let own = items.iter().filter(|item| definition.applies_to(item)).collect_vec();
            let is_unknown =
                |field: &&Column| !own.is_empty() && own.iter().all(|item| !item.has(field));
            unknown.extend(definition.fields().filter(is_unknown).map(
                |Column { name, .. }| {
                    let advice =
                        suggest(name, own.iter().flat_map(|item| item.columns.keys().copied()));
                    format!("no file has had `{name}`; {advice}")
                },
            ));
        }
        unknown
    }

    /// What looks wrong with the spec's own rows for this measure, given the items that files had.
    pub fn warnings(&self, items: &[ItemColumns]) -> Vec<String> {
        let has_own_rows = self.definitions.iter().any(|own| own.pack.is_none());
        let unseen = self.unseen_in(items).filter(|_| has_own_rows);
        let all = unseen.into_iter().chain(self.unknown_counters(items));
        all.map(|warning| format!("the measure `{}`: {warning}", self.name())).collect()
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
        // Each definition is tried on each item, and most are of other vendors.
        let name = wanted.name.as_str();
        let stem = name.strip_suffix("_list").or(name.strip_suffix("_all")).unwrap_or(name);
        let next = self.columns.range::<&str, _>(stem..).next();
        next.is_some_and(|(name, _)| name.starts_with(stem)) && !self.sources(wanted).is_empty()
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
            let mut parts: Vec<_> = columns.into_iter().map(read).try_collect()?;
            Ok::<_, DataFusionError>(if parts.len() == 1 { parts.remove(0) } else { sum(parts) })
        };
        let choices = self.sources(wanted).into_iter().map(choice).collect::<Result<_, _>>()?;
        first_not_null(choices).map_or_else(|| ScalarValue::try_from(&data_type).map(lit), Ok)
    }
}

fn first_not_null(mut values: Vec<Expr>) -> Option<Expr> {
    if values.len() > 1 { Some(coalesce(values)) } else { values.pop() }
}
