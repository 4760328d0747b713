//! The order of a part's rows: samples by station, object and time, and other tables by
//! `LEDGER_KEYS`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, RecordBatch, RunArray, StringArray, UInt32Array,
    new_null_array,
};
use arrow::compute::{SortColumn, cast, lexsort_to_indices};
use arrow::datatypes::{Int32Type, TimestampMicrosecondType};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_spec::{Column, Kind, Schema};

use super::part::MergePart;
use crate::parquet::text_dictionary;

/// The names of the two columns that identify a row's object, such as `station` and `cell`.
pub type ObjectKeyColumns = [&'static str; 2];

const LEDGER_KEYS: [&str; 8] =
    ["level", "archive_id", "step", "ts", "started", "station", "file_id", "entry_id"];

pub struct RowOrder {
    /// The indices of the part's rows, in sorted order.
    pub rows: UInt32Array,
    pub objects: Option<SortedObjects>,
    /// The column `ts`, if it has been decoded.
    pub times: Option<ArrayRef>,
}

/// The distinct objects of a part, in sorted order.
pub struct SortedObjects {
    pub keys: ObjectKeyColumns,
    names: [DistinctNames; 2],
    /// For each object: the indices in `names` of its station and of itself, and the end of its
    /// range among the sorted rows.
    ends: Vec<([u32; 2], usize)>,
}

impl RowOrder {
    /// The columns that identify a row's object. `None` if the table does not hold samples.
    pub fn keys(schema: &Schema) -> Option<ObjectKeyColumns> {
        let has =
            |name, kind| schema.column(name).is_some_and(|own| own.kind == kind && !own.array);
        let fits = |keys: &ObjectKeyColumns| keys.iter().all(|name| has(*name, Kind::String));
        let keys = [["station", "object"], ["station", "cell"]].into_iter().find(fits);
        keys.filter(|_| has("ts", Kind::Timestamp))
    }

    pub fn new(part: &MergePart, schema: &Schema) -> Result<Self> {
        if let Some(keys) = Self::keys(schema) {
            return Self::by_object(part, keys);
        }
        let keys = LEDGER_KEYS.iter().filter_map(|name| schema.column(name).cloned()).collect_vec();
        let keys =
            part.decode(&keys)?.into_iter().map(|values| SortColumn { values, options: None });
        let rows = match keys.collect_vec() {
            keys if keys.is_empty() => UInt32Array::from_iter_values(0..part.rows as u32),
            keys => lexsort_to_indices(&keys, None)?,
        };
        Ok(Self { rows, objects: None, times: None })
    }

    /// A counting sort by object, which compares no rows. Each object's rows are then sorted by
    /// time, which is cheap because they mostly are in that order already.
    fn by_object(part: &MergePart, keys: ObjectKeyColumns) -> Result<Self> {
        let (mut counted, columns) =
            (ObjectCounts::default(), keys.map(|name| Column::new(name, Kind::String)));
        for (reader, group) in &part.groups {
            reader
                .as_stored(*group, &columns)?
                .try_for_each(|batch| counted.count(&batch?, keys))?;
        }
        let ObjectCounts { names, objects, counts, runs } = counted;
        let name_of =
            |object: usize| [0, 1].map(|key| &names[key].0[objects[object][key] as usize]);
        let (mut next_row, mut ends, mut end) = (vec![0; objects.len()], Vec::new(), 0);
        for object in (0..objects.len()).sorted_unstable_by_key(|&object| name_of(object)) {
            (next_row[object], end) = (end, end + counts[object]);
            ends.push((objects[object], end));
        }

        let (mut rows, mut first) = (vec![0; part.rows], 0);
        for (object, length) in runs {
            let next = &mut next_row[object as usize];
            let places = &mut rows[*next..*next + length as usize];
            places.iter_mut().zip(first..).for_each(|(place, row)| *place = row);
            (*next, first) = (*next + length as usize, first + length);
        }

        let times = part.decode(&[Column::new("ts", Kind::Timestamp)])?.swap_remove(0);
        let (time_of, mut start) = (times.as_primitive::<TimestampMicrosecondType>().values(), 0);
        for &(_, end) in &ends {
            rows[start..end].sort_by_key(|&row| time_of[row as usize]);
            start = end;
        }
        Ok(Self {
            rows: rows.into(),
            objects: Some(SortedObjects { keys, names, ends }),
            times: Some(times),
        })
    }
}

impl SortedObjects {
    /// The two key columns for this range of the sorted rows, as run-end encoded arrays.
    pub fn columns(&self, rows: Range<usize>) -> Result<Vec<(String, ArrayRef)>> {
        let first = self.ends.partition_point(|(_, end)| *end <= rows.start);
        let last = self.ends.partition_point(|(_, end)| *end < rows.end);
        let column = |key: usize| {
            let runs = self.ends[first..=last].chunk_by(|a, b| a.0[key] == b.0[key]);
            let runs = runs.filter_map(<[_]>::last).collect_vec();
            let ends = runs.iter().map(|(_, end)| (rows.end.min(*end) - rows.start) as i32);
            let names = runs.iter().map(|(names, _)| &self.names[key].0[names[key] as usize]);
            let runs = RunArray::try_new(
                &Int32Array::from_iter_values(ends),
                &StringArray::from_iter(names),
            )?;
            Ok((self.keys[key].to_string(), Arc::new(runs) as ArrayRef))
        };
        (0..self.keys.len()).map(column).collect()
    }
}

/// Numbers the objects in the order in which they first appear, and counts their rows.
#[derive(Default)]
struct ObjectCounts {
    names: [DistinctNames; 2],
    objects: IndexSet<[u32; 2], RandomState>,
    counts: Vec<usize>,
    /// Each run of consecutive rows of one object: the object's number, and the run's length.
    runs: Vec<(u32, u32)>,
}

impl ObjectCounts {
    fn count(&mut self, batch: &RecordBatch, keys: ObjectKeyColumns) -> Result<()> {
        let stations = self.names[0].number(batch, keys[0])?;
        let objects = self.names[1].number(batch, keys[1])?;
        let rows = stations.into_iter().zip(objects).map(<[u32; 2]>::from);
        for (length, names) in rows.dedup_with_count() {
            // Each hour tends to bring its objects in the same order, which spares hashing them.
            let guess = self.runs.last().map_or(0, |(before, _)| *before as usize + 1);
            let is_right = self.objects.get_index(guess) == Some(&names);
            let object = if is_right { guess } else { self.objects.insert_full(names).0 };
            self.counts.resize(self.objects.len(), 0);
            self.counts[object] += length;
            self.runs.push((object as u32, length as u32));
        }
        Ok(())
    }
}

/// The distinct texts of a column.
#[derive(Default)]
struct DistinctNames(IndexSet<Option<String>, RandomState>);

impl DistinctNames {
    /// For each row, the index of its text in this set. New texts are added to the set.
    fn number(&mut self, batch: &RecordBatch, column: &str) -> Result<Vec<u32>> {
        let absent = || Ok(new_null_array(&text_dictionary(), batch.num_rows()));
        let texts = batch
            .column_by_name(column)
            .map_or_else(absent, |own| cast(own, &text_dictionary()))?;
        let texts = texts.as_dictionary::<Int32Type>();
        let mut number = |text: Option<&str>| self.0.insert_full(text.map(String::from)).0 as u32;
        let (null, distinct) = (number(None), texts.values().as_string::<i32>().iter());
        let numbers = distinct.map(number).collect_vec();
        let of_key = |key: i32| numbers.get(key as usize).copied().unwrap_or(null);
        Ok(match texts.null_count() {
            0 => texts.keys().values().iter().copied().map(of_key).collect(),
            _ => texts.keys().iter().map(|key| key.map_or(null, of_key)).collect(),
        })
    }
}
