//! Named columns of rows, and the grouping of those rows by key.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array, RecordBatch, UInt32Array};
use arrow::compute::{FilterBuilder, cast, partition, take_arrays};
use arrow::datatypes::{DataType, Field, Float64Type, Schema, TimestampMicrosecondType};
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use indexmap::IndexMap;
use ranlake_base::{Error, Result};

/// Columns in a hash map. A `RecordBatch` finds a column by comparing every name, which is too slow
/// for thousands of counters.
#[derive(Default)]
pub struct Columns(IndexMap<String, ArrayRef, foldhash::fast::RandomState>);

impl Columns {
    pub fn from_batch(batch: &RecordBatch) -> Self {
        let names = batch.schema_ref().fields().iter().map(|field| field.name().clone());
        Self::with_names(batch, names)
    }

    /// The columns of `batch`, in order, under other names.
    pub fn with_names(batch: &RecordBatch, names: impl Iterator<Item = String>) -> Self {
        Self(names.zip(batch.columns().iter().cloned()).collect())
    }

    /// String views are copied to plain strings, since a view keeps its whole page in memory.
    pub fn into_batch(self) -> Result<RecordBatch> {
        let owned = self.try_map(|_, array| match array.data_type() {
            DataType::Utf8View => Ok(cast(array, &DataType::Utf8)?),
            _ => Ok(array.clone()),
        })?;
        let nullable = owned.0.into_iter().map(|(name, array)| (name, array, true));
        Ok(RecordBatch::try_from_iter_with_nullable(nullable)?)
    }

    pub fn get(&self, name: &str) -> Result<&ArrayRef> {
        self.0.get(name).ok_or_else(|| Error::Failed(format!("`{name}` is not rolled up")))
    }

    pub fn doubles(&self, name: &str) -> Result<Float64Array> {
        Ok(cast(self.get(name)?, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
    }

    pub fn times(&self) -> Result<&[i64]> {
        Ok(self.get("ts")?.as_primitive::<TimestampMicrosecondType>().values())
    }

    pub fn set(&mut self, name: &str, array: ArrayRef) {
        self.0.insert(name.into(), array);
    }

    /// Only the columns `names`, in that order.
    pub fn select(&self, names: &[String]) -> Result<Self> {
        let selected = names.iter().map(|name| Ok((name.clone(), self.get(name)?.clone())));
        selected.collect::<Result<_>>().map(Self)
    }

    pub fn try_map(&self, map: impl Fn(&str, &ArrayRef) -> Result<ArrayRef>) -> Result<Self> {
        let mapped = self.0.iter().map(|(name, array)| Ok((name.clone(), map(name, array)?)));
        mapped.collect::<Result<_>>().map(Self)
    }

    pub fn filter(self, kept: &BooleanArray) -> Result<Self> {
        if kept.false_count() == 0 {
            return Ok(self);
        }
        let filter = FilterBuilder::new(kept).optimize().build();
        self.try_map(|_, array| Ok(filter.filter(array)?))
    }

    pub fn group_by(&self, keys: &[impl AsRef<str>]) -> Result<Groups> {
        let keys = keys.iter().map(|key| self.get(key.as_ref()).cloned());
        Groups::from_keys(&keys.collect::<Result<Vec<_>>>()?)
    }
}

/// The groups of rows that have equal keys. Groups are numbered from 0.
pub struct Groups {
    pub group_of_row: Vec<u32>,
    /// The index of one row in each group.
    pub representatives: UInt32Array,
}

impl Groups {
    pub fn from_keys(keys: &[ArrayRef]) -> Result<Self> {
        // An object's samples mostly follow each other, and comparing neighbours is cheaper than
        // hashing. So only the first row of each run is hashed.
        let runs = partition(keys)?.ranges();
        let starts = UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32));
        let fields = keys.iter().map(|key| Field::new("", key.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let (mut known, mut of_run) = (new_group_values(schema, &GroupOrdering::None)?, Vec::new());
        known.intern(&take_arrays(keys, &starts, None)?, &mut of_run)?;

        let (mut group_of_row, mut representatives) = (Vec::new(), vec![0; known.len()]);
        for (run, group) in runs.into_iter().zip(of_run) {
            group_of_row.resize(run.end, group as u32);
            representatives[group] = run.start as u32;
        }
        Ok(Self { group_of_row, representatives: representatives.into() })
    }

    pub fn count(&self) -> usize {
        self.representatives.len()
    }
}
