//! Computes the measures of one item's samples from their fields.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::Schema;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_formula::{ItemColumns, Measure, compile};
use ranlake_spec::Column;

use super::columns::Columns;
use super::counters::OBJECT_AND_TIME;

/// The expression of each measure, in the order of [`ItemMeasures::measures`].
type CompiledMeasures = Vec<Option<Arc<dyn PhysicalExpr>>>;

/// The measures that one item gives, each with only the definitions that apply to the item.
pub struct ItemMeasures {
    item: String,
    /// The item's columns that the measures read.
    pub columns: Vec<Column>,
    pub measures: Vec<Measure>,
    /// Compiled on first use.
    compiled: OnceLock<Result<CompiledMeasures, String>>,
}

impl ItemMeasures {
    /// `None` if the item gives none of `measures`.
    pub fn new<'m>(
        item: &str,
        columns: &[Column],
        measures: impl Iterator<Item = &'m Measure>,
    ) -> Option<Self> {
        let fields = ItemColumns::new(item, columns);
        let own = |measure: &Measure| {
            let definitions = measure
                .definitions
                .iter()
                .filter(|definition| definition.applies_to(&fields))
                .cloned()
                .collect_vec();
            let (column, over_time, over_objects) =
                (measure.column.clone(), measure.over_time.clone(), measure.over_objects.clone());
            (!definitions.is_empty()).then_some(Measure {
                column,
                definitions,
                over_time,
                over_objects,
            })
        };
        let measures = measures.filter_map(own).collect_vec();
        let inputs = measures
            .iter()
            .flat_map(|measure| &measure.definitions)
            .flat_map(|definition| &definition.formula.inputs);
        let read = inputs.flat_map(|input| fields.sources(&input.column)).flatten();
        let columns = read.unique_by(|column| &column.name).cloned().collect();
        (!measures.is_empty()).then(|| Self {
            item: item.into(),
            columns,
            measures,
            compiled: OnceLock::new(),
        })
    }

    fn compile(&self) -> Result<CompiledMeasures, String> {
        let fields = ItemColumns::new(&self.item, &self.columns);
        let compile = |measure: &Measure| {
            let compiled = measure
                .expression(&fields)
                .and_then(|value| value.map(|value| compile(value, &self.columns)).transpose());
            compiled.map_err(|error| {
                format!("the measure `{}` does not fit `{}`: {error}", measure.name(), self.item)
            })
        };
        self.measures.iter().map(compile).collect()
    }

    /// Computes the `wanted` measures, and returns them with the samples' keys. A sample in which
    /// they are all NULL is dropped.
    pub fn apply<'c>(
        &self,
        samples: &Columns,
        wanted: impl Iterator<Item = &'c Column>,
    ) -> Result<Columns> {
        let compiled =
            self.compiled.get_or_init(|| self.compile()).clone().map_err(Error::Failed)?;
        let (count, fields) =
            (samples.times()?.len(), self.columns.iter().map(Column::field).collect_vec());
        let arrays =
            fields.iter().map(|field| Ok(cast(samples.get(field.name())?, field.data_type())?));
        let (arrays, options) =
            (arrays.collect::<Result<_>>()?, RecordBatchOptions::new().with_row_count(Some(count)));
        let batch =
            RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?;

        let (mut measured, mut has_any) = (Columns::default(), BooleanBuffer::new_unset(count));
        for key in OBJECT_AND_TIME.into_iter().chain(["period"]) {
            measured.set(key, samples.get(key)?.clone());
        }
        for column in wanted {
            let place = self.measures.iter().position(|measure| measure.name() == column.name);
            let values = match place.and_then(|place| compiled[place].as_ref()) {
                Some(expression) => expression.evaluate(&batch)?.into_array(count)?,
                None => new_null_array(column.field().data_type(), count),
            };
            has_any = values
                .logical_nulls()
                .map_or(BooleanBuffer::new_set(count), |valid| &has_any | valid.inner());
            measured.set(&column.name, values);
        }
        measured.filter(&BooleanArray::from(has_any))
    }
}
