//! Rewrites a data file without some of its rows. A row group that keeps all its rows is copied as
//! bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayAccessor, AsArray, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int32Type, Int64Type, TimestampMicrosecondType};
use itertools::Itertools;
use ranlake_base::runtime::stop_if_asked;
use ranlake_base::{RangeSet, Result};
use ranlake_spec::Schema;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::data_file::DataFile;
use super::handle::Lake;
use super::parquet::ParquetReader;
use super::pieces::{SplitWriter, rows_of};
use super::scratch::Rewritten;
use super::stats::{Filter, Stats};

/// For each `file_id`, some of that file's stations.
pub type StationsByFile = BTreeMap<i64, BTreeSet<String>>;

/// Receives the rows that an edit removes by their station, with the table and the data file that
/// they were in.
pub type TakenRowsSink<'a> = &'a (dyn Fn(&str, &DataFile, RecordBatch) -> Result<()> + Sync);

/// A change to the rows that a table already has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// Removes the rows whose `column`, a long or a timestamp, has one of `ids`. For an id that is
    /// only in `stations`, it removes only the rows of the stations listed there.
    Retract {
        column: String,
        ids: RangeSet,
        #[serde(default)]
        stations: StationsByFile,
    },
    /// Casts every file to the table's new types.
    Recast,
    /// Removes every row.
    Clear,
    /// Moves the same rows to other files, which the caller has written.
    Merge,
}

impl Edit {
    pub fn retract(column: &str, ids: RangeSet) -> Self {
        Self::Retract { column: column.into(), ids, stations: StationsByFile::new() }
    }

    pub fn retract_files(ids: RangeSet, stations: StationsByFile) -> Self {
        Self::Retract { column: "file_id".into(), ids, stations }
    }

    pub(super) fn changes_nothing(&self) -> bool {
        matches!(self, Self::Retract { ids, stations, .. } if ids.is_empty() && stations.is_empty())
    }

    /// Whether the edit hands rows to a [`TakenRowsSink`].
    pub(super) fn takes_stations(&self) -> bool {
        matches!(self, Self::Retract { stations, .. } if !stations.is_empty())
    }
}

/// An edit of one table, ready to be applied to each of its files.
pub(super) struct Editor<'a> {
    lake: &'a Lake,
    pub table: &'a str,
    pub schema: Arc<Schema>,
    pub edit: &'a Edit,
    /// Every id that may lose some or all of its rows.
    affected_ids: RangeSet,
    cuts: &'a [i64],
}

/// What an edit must do with one row group.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    Keep,
    Decode,
    Drop,
}

/// For each row of a batch, whether it is removed because of its id, or because of its station.
struct Matches {
    by_id: BooleanBuffer,
    by_station: BooleanBuffer,
}

impl<'a> Editor<'a> {
    pub fn new(lake: &'a Lake, table: &'a str, schema: &Schema, edit: &'a Edit) -> Self {
        let affected_ids = match edit {
            Edit::Retract { ids, stations, .. } => ids.union(&stations.keys().copied().collect()),
            _ => RangeSet::default(),
        };
        Self { lake, table, schema: Arc::new(schema.clone()), edit, affected_ids, cuts: &[] }
    }

    /// Splits the rows that stay at these times, so that those before a cut and those from it on go
    /// to different files.
    pub fn with_cuts(self, cuts: &'a [i64]) -> Self {
        Self { cuts, ..self }
    }

    pub fn filter(&self) -> Filter<'_> {
        match self.edit {
            Edit::Retract { column, .. } => Filter::Numbers(column, &self.affected_ids),
            Edit::Recast | Edit::Clear | Edit::Merge => Filter::All,
        }
    }

    /// `None` if the file is not affected.
    pub fn apply(&self, file: &DataFile, sink: TakenRowsSink) -> Result<Option<Rewritten>> {
        if self.drops_all(&file.stats) {
            return Ok(Some(Rewritten { files: Vec::new(), times: times_in(&file.stats) }));
        }
        let folder = self.lake.storage.child(self.table)?;
        let reader =
            ParquetReader::open(&folder, file)?.with_dictionaries(&["station", "object"])?;
        let groups = reader.groups();
        let groups = || groups.par_iter().enumerate();
        let treatments: Vec<_> = groups()
            .map(|(group, stats)| self.treatment(&reader, group, stats))
            .collect::<Result<_>>()?;
        if treatments.iter().all(|treatment| *treatment == Treatment::Keep) {
            return Ok(None);
        }

        let writer = SplitWriter::new(self.lake, self.table, &self.schema, file, self.cuts)?;
        let rewrite_group = |(group, stats): (usize, &Stats)| {
            stop_if_asked()?;
            if treatments[group] == Treatment::Drop {
                return Ok(times_in(stats));
            }
            // A later batch would have to write a group that spans a cut once more.
            if treatments[group] == Treatment::Keep
                && !writer.splits(stats)
                && let Some(copy) = reader.copy(group, &writer.file_schema)?
            {
                return writer.push(copy, stats).map(|()| RangeSet::default());
            }
            let times = self.filter_group(&reader, group, file, &writer, sink)?;
            Ok(if *self.edit == Edit::Recast { times_in(stats) } else { times })
        };
        let times: Vec<_> = groups().map(rewrite_group).collect::<Result<_>>()?;
        let files = writer.finish()?;
        Ok(Some(Rewritten { files, times: times.iter().flat_map(RangeSet::ranges).collect() }))
    }

    /// Writes the rows that stay, and returns the times of the others.
    fn filter_group(
        &self,
        reader: &ParquetReader,
        group: usize,
        file: &DataFile,
        writer: &SplitWriter,
        sink: TakenRowsSink,
    ) -> Result<RangeSet> {
        let mut times = RangeSet::default();
        for batch in reader.decode(group, &self.schema.stored_columns())? {
            let batch = batch?;
            let Matches { by_id, by_station } = self.matches(&batch);
            let gone = &by_id | &by_station;
            times = times.union(&times_of(&batch, &gone));
            if let Some(taken) = rows_of(&batch, by_station)? {
                sink(self.table, file, taken)?;
            }
            writer.write(&batch, !&gone)?;
        }
        Ok(times)
    }

    fn drops_all(&self, stats: &Stats) -> bool {
        match self.edit {
            Edit::Retract { column, ids, .. } => {
                stats.within(column, ids) && self.tells_times(stats)
            }
            other => *other == Edit::Clear,
        }
    }

    /// Whether rows can be dropped unread, and their times still be known. Spark's timestamps have
    /// no statistics in Parquet.
    fn tells_times(&self, stats: &Stats) -> bool {
        stats.0.contains_key("ts") || self.schema.column("ts").is_none()
    }

    /// Decides from the statistics if it can, and otherwise decodes only the key columns.
    fn treatment(&self, reader: &ParquetReader, group: usize, stats: &Stats) -> Result<Treatment> {
        let column = match self.edit {
            _ if !self.filter().may_match(stats) => return Ok(Treatment::Keep),
            _ if self.drops_all(stats) => return Ok(Treatment::Drop),
            Edit::Retract { column, .. } => column,
            _ => return Ok(Treatment::Decode),
        };
        let names =
            [column.as_str()].into_iter().chain(self.edit.takes_stations().then_some("station"));
        let keys = names.filter_map(|name| self.schema.column(name).cloned()).collect_vec();
        let (mut by_id, mut by_station) = (0, 0);
        for batch in reader.decode(group, &keys)? {
            let matches = self.matches(&batch?);
            by_id += matches.by_id.count_set_bits();
            by_station += matches.by_station.count_set_bits();
        }
        Ok(match by_id + by_station {
            0 => Treatment::Keep,
            _ if by_id == reader.rows(group) && self.tells_times(stats) => Treatment::Drop,
            _ => Treatment::Decode,
        })
    }

    fn matches(&self, batch: &RecordBatch) -> Matches {
        let none = || BooleanBuffer::new_unset(batch.num_rows());
        let Edit::Retract { column, ids, stations } = self.edit else {
            return Matches { by_id: none(), by_station: none() };
        };
        let Some(keys) = batch.column_by_name(column) else {
            return Matches { by_id: none(), by_station: none() };
        };
        let times = || keys.as_primitive::<TimestampMicrosecondType>().reinterpret_cast();
        let keys = keys.as_primitive_opt::<Int64Type>().cloned().unwrap_or_else(times);
        let names = batch.column_by_name("station").filter(|_| !stations.is_empty());
        let names = names
            .and_then(|names| names.as_dictionary::<Int32Type>().downcast_dict::<StringArray>());

        let builder = || arrow::array::BooleanBufferBuilder::new(batch.num_rows());
        let (mut by_id, mut by_station) = (builder(), builder());
        // Keys come in long runs, so each is looked up once.
        for run in keys.values().chunk_by(|a, b| a == b) {
            let (rows, goes) = (by_id.len()..by_id.len() + run.len(), ids.contains(run[0]));
            by_id.append_n(run.len(), goes);
            match names.zip(stations.get(&run[0])).filter(|_| !goes) {
                Some((names, own)) => {
                    rows.for_each(|row| by_station.append(own.contains(names.value(row))))
                }
                None => by_station.append_n(run.len(), false),
            }
        }
        let by_id = match arrow::array::Array::nulls(&keys) {
            Some(valid) => &by_id.finish() & valid.inner(),
            None => by_id.finish(),
        };
        Matches { by_id, by_station: by_station.finish() }
    }
}

fn times_in(stats: &Stats) -> RangeSet {
    stats.numbers("ts").into_iter().collect()
}

fn times_of(batch: &RecordBatch, chosen: &BooleanBuffer) -> RangeSet {
    let Some(times) = batch.column_by_name("ts") else { return RangeSet::default() };
    let times = times.as_primitive::<TimestampMicrosecondType>();
    chosen.set_indices().map(|row| times.value(row)).dedup().collect()
}
