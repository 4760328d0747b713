//! Retraction: a copy of a file without some rows. Row groups that keep all theirs are copied as bytes.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use serde::{Deserialize, Serialize};

use super::parquet::Reader;
use super::{DataFile, Filter, Lake, RangeSet, Stats};
use crate::error::Result;
use crate::runtime::stop_if_asked;
use crate::spec::{Column, Kind, Schema};

/// A change to the rows that a table already has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// Takes out the rows that have one of `ids` in `column`, a long or a time.
    Retract {
        column: String,
        ids: RangeSet,
    },
    /// Casts every file to the table's new types.
    Recast,
    Clear,
    /// The same rows in other files, which the caller has written.
    Merge,
}

/// What takes the place of one file.
#[derive(Clone, Debug, Default)]
pub struct Rewritten {
    pub files: Vec<DataFile>,
    /// Of the rows that went or changed.
    pub times: RangeSet,
}

impl Edit {
    pub fn retract(column: &str, ids: RangeSet) -> Self {
        Self::Retract { column: column.into(), ids }
    }

    pub(super) fn filter(&self) -> Filter<'_> {
        match self {
            Self::Retract { column, ids } => Filter::Numbers(column, ids),
            Self::Recast | Self::Clear | Self::Merge => Filter::All,
        }
    }

    /// `None` if the file is not affected.
    pub(super) fn apply(
        &self,
        lake: &Lake,
        table: &str,
        schema: &Arc<Schema>,
        file: &DataFile,
    ) -> Result<Option<Rewritten>> {
        let times_in = |stats: &Stats| stats.numbers("ts").into_iter().collect::<RangeSet>();
        let drops_all = |stats: &Stats| match self {
            Self::Retract { column, ids } => stats.within(column, ids),
            other => *other == Self::Clear,
        };
        if drops_all(&file.stats) {
            return Ok(Some(Rewritten { files: Vec::new(), times: times_in(&file.stats) }));
        }
        let folder = lake.storage.child(table)?;
        let reader = Reader::open(&folder, file)?;
        let mut times = RangeSet::default();
        let mut fates = Vec::new();
        for (group, stats) in reader.groups().iter().enumerate() {
            let (fate, gone) = match self {
                _ if !self.filter().may_match(stats) => (Fate::Keep, RangeSet::default()),
                _ if drops_all(stats) => (Fate::Drop, times_in(stats)),
                Self::Retract { column, ids } => find(&reader, group, schema, column, ids)?,
                _ => (Fate::Decode, times_in(stats)),
            };
            times = times.union(&gone);
            fates.push(fate);
        }
        if fates.iter().all(|fate| *fate == Fate::Keep) {
            return Ok(None);
        }

        let writer = lake.file_writer();
        let shape = writer.shape(table, schema)?;
        let columns: Vec<_> =
            schema.columns.iter().filter(|column| column.name != "date").cloned().collect();
        for (group, fate) in fates.into_iter().enumerate().filter(|(_, fate)| *fate != Fate::Drop) {
            stop_if_asked()?;
            if let Some(copy) = if fate == Fate::Keep { reader.copy(group, &shape)? } else { None }
            {
                writer.push(table, file.date, copy)?;
                continue;
            }
            for batch in reader.decode(group, &columns)? {
                let mut batch = batch?;
                if let Self::Retract { column, ids } = self {
                    batch = filter_record_batch(&batch, &not(&matching(&batch, column, ids))?)?;
                }
                if batch.num_rows() > 0 {
                    writer.write(table, schema, file.date, &batch)?;
                }
            }
        }
        Ok(Some(Rewritten {
            files: writer.finish(1)?.remove(table).unwrap_or_default().files,
            times,
        }))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Keep,
    Decode,
    Drop,
}

/// Looks into a row group whose statistics leave it open, and returns the times of the rows found.
fn find(
    reader: &Reader,
    group: usize,
    schema: &Schema,
    column: &str,
    ids: &RangeSet,
) -> Result<(Fate, RangeSet)> {
    let key = schema.column(column).cloned().unwrap_or_else(|| Column::new(column, Kind::Long));
    let (mut fate, mut times) = (Fate::Keep, Vec::new());
    for batch in reader.decode(group, &[key])? {
        if matching(&batch?, column, ids).true_count() > 0 {
            fate = Fate::Decode;
        }
    }
    if fate == Fate::Decode {
        let columns: Vec<_> = schema
            .columns
            .iter()
            .filter(|own| own.name == "ts" || own.name == column)
            .cloned()
            .collect();
        for batch in reader.decode(group, &columns)? {
            let batch = batch?;
            let gone = filter_record_batch(&batch, &matching(&batch, column, ids))?;
            times.extend(
                gone.column_by_name("ts")
                    .into_iter()
                    .flat_map(|times| times.as_primitive::<TimestampMicrosecondType>())
                    .flatten(),
            );
        }
    }
    Ok((fate, times.into_iter().collect()))
}

fn matching(batch: &RecordBatch, column: &str, ids: &RangeSet) -> BooleanArray {
    let Some(keys) = batch.column_by_name(column) else {
        return vec![false; batch.num_rows()].into();
    };
    let times = || keys.as_primitive::<TimestampMicrosecondType>().reinterpret_cast::<Int64Type>();
    let keys = keys.as_primitive_opt::<Int64Type>().cloned().unwrap_or_else(times);
    // Keys come in long runs, so the last answer is nearly always the next.
    let mut last = (None, false);
    let answer = |key: Option<i64>| {
        if key != last.0 {
            last = (key, key.is_some_and(|key| ids.contains(key)));
        }
        last.1
    };
    arrow::buffer::BooleanBuffer::from_iter(keys.iter().map(answer)).into()
}
