//! Reads the rows of one item where files overlap, and works out which rows must move.
//!
//! It reads only the key columns at first. It reads values only for samples that have several rows,
//! or a hidden one, and remembers only which counters have a value.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{AsArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use foldhash::HashMap;
use indexmap::IndexSet;
use itertools::{Itertools, izip};
use ranlake_base::runtime::{map_in_pool, stop_if_asked};
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{DataFile, Draft, Filter, ParquetReader, StationsByFile};
use ranlake_ledger::{hidden_table, item_table};
use ranlake_settle::overlaps::Overlap;
use ranlake_settle::values::{CounterSet, RowDestination, RowLocation, SampleRow, decide};
use ranlake_spec::{Column, Schema, is_key_column};
use ranlake_storage::Storage;
use rayon::prelude::*;

use super::fates::FileFates;

/// The rows of one item that must move between its table and its hidden table, or lose values.
#[derive(Default)]
pub struct Moves {
    /// For each row that moves, an index into `destinations`. Millions of rows may, and share a few.
    rows: HashMap<RowDigest, u32>,
    destinations: IndexSet<RowDestination>,
    /// For each location, the files and stations that those rows belong to.
    pub stations: BTreeMap<RowLocation, StationsByFile>,
    /// How many stored rows of the item table lose all their values.
    pub emptied: u64,
}

/// A digest of a station, object, start and period.
pub type SampleDigest = u128;

/// 96 bits of a digest of a sample, a file and a location.
type RowDigest = [u32; 3];

fn row_digest(sample: SampleDigest, file_id: i64, place: RowLocation) -> RowDigest {
    let digest = sample ^ ((file_id as u128) << 2 | place as u128);
    [0, 32, 64].map(|shift| (digest >> shift) as u32)
}

impl Moves {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn destination(
        &self,
        sample: SampleDigest,
        file_id: i64,
        place: RowLocation,
    ) -> Option<&RowDestination> {
        self.destinations.get_index(*self.rows.get(&row_digest(sample, file_id, place))? as usize)
    }
}

/// The key columns of some rows.
pub struct KeyColumns<'a> {
    pub file_ids: &'a Int64Array,
    pub stations: &'a StringArray,
    pub times: &'a TimestampMicrosecondArray,
    objects: &'a StringArray,
    periods: &'a Int64Array,
}

impl<'a> KeyColumns<'a> {
    pub fn new(batch: &'a RecordBatch) -> Self {
        Self {
            file_ids: batch["file_id"].as_primitive(),
            stations: batch["station"].as_string(),
            times: batch["ts"].as_primitive(),
            objects: batch["object"].as_string(),
            periods: batch["period"].as_primitive(),
        }
    }

    /// The digest of the sample in `row`. `buffer` is scratch space, which saves an allocation.
    pub fn sample(&self, row: usize, buffer: &mut Vec<u8>) -> SampleDigest {
        let (station, object) = (self.stations.value(row), self.objects.value(row));
        buffer.clear();
        for number in [self.times.value(row), self.periods.value(row), station.len() as i64] {
            buffer.extend_from_slice(&number.to_le_bytes());
        }
        buffer.extend_from_slice(station.as_bytes());
        buffer.extend_from_slice(object.as_bytes());
        twox_hash::XxHash3_128::oneshot(buffer)
    }
}

/// An item's value columns, and the index of each one's counter. A counter that came as a number, a
/// list and text has three columns, which share one index.
pub fn value_columns(schema: &Schema) -> (Vec<Column>, Vec<usize>) {
    let mut counters = IndexSet::new();
    let columns = schema.columns.iter().filter(|column| !is_key_column(&column.name));
    let numbered = columns.map(|column| {
        let counter = column.source.as_ref().ok_or(&column.name);
        (column.clone(), counters.insert_full(counter).0)
    });
    numbered.unzip()
}

/// A data file that may hold rows of the overlap.
struct OverlapFile {
    place: RowLocation,
    folder: Storage,
    file: DataFile,
}

/// A row of the overlap.
struct OverlapRow<'a> {
    sample: SampleDigest,
    file_id: i64,
    station: &'a str,
    file_index: u32,
    group: u32,
    row: u32,
}

struct OverlapSearch<'a> {
    overlap: &'a Overlap,
    fates: &'a FileFates,
    /// The stations that are searched, and a filter that lets their rows through.
    stations: &'a BTreeSet<String>,
    filter: Filter<'a>,
    keys: &'a [Column],
    values: &'a [Column],
    counters: &'a [usize],
}

/// Plans the moves for the rows of `item` in `overlap`. `fresh` are the item's new data files.
pub fn plan_moves(
    draft: &Draft,
    item: &str,
    fresh: &[DataFile],
    overlap: &Overlap,
    fates: &FileFates,
) -> Result<Moves> {
    let Some(table) = draft.state.tables.get(&item_table(item)) else {
        return Ok(Moves::default());
    };
    let times: RangeSet = overlap.times_by_station.values().flat_map(RangeSet::ranges).collect();
    let stations: BTreeSet<_> = overlap.times_by_station.keys().cloned().collect();
    let [by_file, by_time] = [("file_id", &overlap.files), ("ts", &times)]
        .map(|(column, numbers)| Filter::Numbers(column, numbers));
    let filters = [by_file, by_time, Filter::Texts("station", &stations)];
    let filter = Filter::AllOf(&filters);
    let mut keys = table.schema.stored_columns();
    keys.retain(|column| is_key_column(&column.name));
    let (values, counters) = value_columns(&table.schema);

    let mut parts = Vec::new();
    for place in [RowLocation::Hidden, RowLocation::Shown, RowLocation::Fresh] {
        let name = if place == RowLocation::Hidden { hidden_table(item) } else { item_table(item) };
        let mut files = match place {
            RowLocation::Fresh => fresh.to_vec(),
            _ => draft.snapshot.files_uncached(&name, &filter)?,
        };
        files.retain(|file| filter.may_match(&file.stats) && file.date >= table.first_day);
        let folder = draft.lake.storage.child(&name)?;
        parts.extend(files.into_iter().map(|file| OverlapFile {
            place,
            folder: folder.clone(),
            file,
        }));
    }
    // One archive may have more rows than a step should, so search some stations at a time.
    let (memory, mut moves) = (draft.lake.options.memory, Moves::default());
    let passes = 1 + parts.iter().map(|part| part.file.rows as usize).sum::<usize>()
        / memory.named_rows_in_a_step();
    for stations in &stations.iter().cloned().chunks(stations.len().div_ceil(passes).max(1)) {
        let (stations, keys, values, counters) = (&stations.collect(), &keys, &values, &counters);
        let filters = [by_file, by_time, Filter::Texts("station", stations)];
        let search = OverlapSearch {
            overlap,
            fates,
            stations,
            filter: Filter::AllOf(&filters),
            keys,
            values,
            counters,
        };
        search.run(&parts, memory.threads(), &mut moves)?;
    }
    Ok(moves)
}

impl<'a> OverlapSearch<'a> {
    fn run(&self, parts: &[OverlapFile], threads: usize, moves: &mut Moves) -> Result<()> {
        let numbered = (0..).zip(parts).collect();
        let found = map_in_pool(threads, numbered, |(number, part)| self.find_rows(number, part))?;
        let mut rows = found.into_iter().flatten().flatten().collect_vec();
        let place = |row: &OverlapRow| parts[row.file_index as usize].place;
        let rank = |row: &OverlapRow| (self.fates.ranks.get(&row.file_id), row.file_id);
        rows.par_sort_unstable_by(|a, b| {
            let order = |row: &OverlapRow| (Reverse(rank(row)), place(row));
            a.sample.cmp(&b.sample).then_with(|| order(a).cmp(&order(b)))
        });
        let contested = || {
            let samples = rows.chunk_by(|a, b| a.sample == b.sample);
            samples.filter(|rows| rows.len() > 1 || place(&rows[0]) == RowLocation::Hidden)
        };

        let mut groups = vec![BTreeSet::new(); parts.len()];
        contested().flatten().for_each(|row| _ = groups[row.file_index as usize].insert(row.group));
        let counters =
            map_in_pool(threads, parts.iter().zip(groups).collect(), |(part, groups)| {
                self.find_counters(part, groups)
            })?;

        let mut stations = foldhash::HashSet::default();
        for rows in contested() {
            let describe = |row: &OverlapRow| SampleRow {
                file_id: row.file_id,
                location: place(row),
                counters: &counters[row.file_index as usize][&row.group][row.row as usize],
            };
            let decision = decide(&rows.iter().map(describe).collect_vec());
            moves.emptied +=
                decision.emptied.iter().filter(|&&at| at == RowLocation::Shown).count() as u64;
            for (position, destination) in decision.moves {
                let row = &rows[position];
                let (destination, _) = moves.destinations.insert_full(destination);
                moves
                    .rows
                    .insert(row_digest(row.sample, row.file_id, place(row)), destination as u32);
                stations.insert((place(row), row.file_id, row.station));
            }
        }
        for (place, file_id, station) in stations {
            moves
                .stations
                .entry(place)
                .or_default()
                .entry(file_id)
                .or_default()
                .insert(station.into());
        }
        Ok(())
    }

    /// Finds the overlap's rows in one data file, as a list for each row group.
    fn find_rows(&self, number: u32, part: &OverlapFile) -> Result<Vec<Vec<OverlapRow<'a>>>> {
        let reader = ParquetReader::open(&part.folder, &part.file)?;
        let groups = reader.groups().into_par_iter().enumerate();
        let groups = groups.filter(|(_, stats)| self.filter.may_match(stats));
        let in_group = |(group, _): (usize, _)| {
            let (mut found, mut first, mut buffer) = (Vec::new(), 0, Vec::new());
            for batch in reader.decode(group, self.keys)? {
                let batch = batch?;
                let keys = KeyColumns::new(&batch);
                let owner = |&row: &usize| (keys.file_ids.value(row), keys.stations.value(row));
                for ((file_id, station), rows) in &(0..batch.num_rows()).chunk_by(owner) {
                    let Some((station, times)) = self.times_of(part.place, file_id, station) else {
                        continue;
                    };
                    for row in rows.filter(|&row| times.contains(keys.times.value(row))) {
                        let (sample, row) = (keys.sample(row, &mut buffer), (first + row) as u32);
                        let group = group as u32;
                        found.push(OverlapRow {
                            sample,
                            file_id,
                            station,
                            file_index: number,
                            group,
                            row,
                        });
                    }
                }
                first += batch.num_rows();
            }
            Ok(found)
        };
        groups.map(in_group).collect()
    }

    /// The station's name and its times in the overlap. `None` if the rows of this file and station
    /// are outside the overlap, or are removed anyway.
    fn times_of(
        &self,
        place: RowLocation,
        file_id: i64,
        station: &str,
    ) -> Option<(&'a String, &'a RangeSet)> {
        let stays =
            self.overlap.files.contains(file_id) && self.fates.keeps(place, file_id, station);
        self.overlap
            .times_by_station
            .get_key_value(station)
            .filter(|_| stays && self.stations.contains(station))
    }

    /// Finds which counters have a value, for each row of these row groups.
    fn find_counters(
        &self,
        part: &OverlapFile,
        groups: BTreeSet<u32>,
    ) -> Result<HashMap<u32, Vec<CounterSet>>> {
        if groups.is_empty() {
            return Ok(HashMap::default());
        }
        let reader = ParquetReader::open(&part.folder, &part.file)?;
        let in_group = |group: u32| {
            stop_if_asked()?;
            let (mut of_all, mut unknown) = (vec![0; self.counters.len().div_ceil(64)], Vec::new());
            let filled = reader.is_filled(group as usize, self.values);
            for (column, &counter, is_filled) in izip!(self.values, self.counters, filled) {
                match is_filled {
                    Some(is_filled) => {
                        of_all[counter / 64] |= u64::from(is_filled) << (counter % 64)
                    }
                    None => unknown.push((column.clone(), counter)),
                }
            }
            let (columns, counters): (Vec<_>, Vec<_>) = unknown.into_iter().unzip();
            let mut rows = Vec::new();
            for batch in reader.decode(group as usize, &columns)? {
                add_counters(&batch?, &counters, of_all.clone(), &mut rows);
            }
            Ok((group, rows))
        };
        groups.into_par_iter().map(in_group).collect()
    }
}

/// Appends the counters of each row of `batch`: those in `of_all`, and those of the batch's columns,
/// which are `counters`, in which the row has a value.
fn add_counters(
    batch: &RecordBatch,
    counters: &[usize],
    mut of_all: Vec<u64>,
    rows: &mut Vec<CounterSet>,
) {
    let mut of_some = Vec::new();
    for (column, &counter) in batch.columns().iter().zip(counters) {
        match column.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => of_all[counter / 64] |= 1 << (counter % 64),
            Some(nulls) if nulls.null_count() < nulls.len() => of_some.push((counter, nulls)),
            Some(_) => {}
        }
    }
    let mut words = of_all.clone();
    for row in 0..batch.num_rows() {
        words.copy_from_slice(&of_all);
        for (counter, nulls) in &of_some {
            words[counter / 64] |= u64::from(nulls.is_valid(row)) << (counter % 64);
        }
        // Most rows have the same counters as the one before, and share its set.
        let same = rows.last().filter(|last| last.words() == words).cloned();
        rows.push(same.unwrap_or_else(|| CounterSet::from_words(&words)));
    }
}
