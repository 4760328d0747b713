//! Gathers one file's values into one record for each station, group, object and period.

use std::cell::Cell;

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use ranlake_base::verdict::{Fault, Reason};

use super::counters::{CounterColumn, Hasher};
use super::late::{Conflict, LateValues, ValueAddress};
use super::value::CounterValue;
use crate::{Framed, InputFile, NameId, Record, Reject};

/// The memory that a record takes apart from its values: itself, its key, and its row in the joins.
const RECORD_BYTES: usize = 200;

/// What identifies a row. A reader gives it before the row's values.
pub struct RecordKey<'a> {
    pub station: &'a str,
    pub group: GroupId,
    pub object: &'a str,
    pub time: i64,
    pub period: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GroupId {
    index: u32,
    generation: u32,
}

/// A counter's index, which is valid only within its own group.
#[derive(Clone, Copy)]
pub struct CounterId(u32);

/// A counter's id in the group that last had a value of it, which saves a search by name.
#[derive(Clone, Default)]
pub struct LastCounterId(Cell<Option<(GroupId, CounterId)>>);

impl LastCounterId {
    #[inline(always)]
    pub fn get_or(&self, group: GroupId, find: impl FnOnce() -> CounterId) -> CounterId {
        match self.0.get() {
            Some((known, id)) if known == group => id,
            _ => {
                let id = find();
                self.0.set(Some((group, id)));
                id
            }
        }
    }
}

pub struct RowBuilder<'a> {
    pub input: &'a InputFile<'a>,
    framed: &'a mut Framed,
    default_object: &'a str,
    /// The station and start in the file's header or name. They are used if the file has no rows.
    pub header: (Option<String>, Option<i64>),
    /// The stations that the file declares, whether or not they have rows.
    pub stations: IndexSet<String, Hasher>,
    records: IndexMap<(NameId, u32, NameId, i64, u32), Record, Hasher>,
    last_station: Option<NameId>,
    /// The group and row that values go to, and where in the file that row starts.
    current: (u32, u32, usize),
    late: LateValues,
    has_values: bool,
    rejects_before: usize,
    /// The limit on `framed.counters.bytes` while this file is read.
    most_bytes: usize,
    /// A reused buffer for the numbers of one value.
    numbers: Vec<f64>,
}

impl<'a> RowBuilder<'a> {
    pub fn new(input: &'a InputFile<'a>, framed: &'a mut Framed) -> Self {
        Self {
            input,
            default_object: input.default_object(),
            header: (None, None),
            stations: IndexSet::default(),
            // Most files are like those before them.
            records: IndexMap::with_capacity_and_hasher(
                framed.records.len() / framed.files.len().max(1),
                Hasher::default(),
            ),
            last_station: None,
            current: (0, 0, 0),
            late: LateValues::default(),
            has_values: false,
            rejects_before: framed.rejects.len(),
            most_bytes: framed.counters.bytes + input.memory.for_parsed_values(),
            numbers: Vec::new(),
            framed,
        }
    }

    pub fn group(&mut self, name: &str) -> GroupId {
        let counters = &mut self.framed.counters;
        GroupId { index: counters.group(name), generation: counters.generation }
    }

    pub fn counter(&mut self, group: GroupId, name: &str) -> CounterId {
        CounterId(self.framed.counters.counter(group.index, name))
    }

    pub fn unit(&mut self, group: GroupId, counter: CounterId, unit: &str) {
        self.column(group.index, counter).unit = Some(unit.into());
    }

    /// Starts a row, or returns to the row that has this key. The values that follow belong to it.
    pub fn row(&mut self, key: &RecordKey, suspect: bool, offset: usize) -> Result<(), Fault> {
        let Framed { names, counters, .. } = self.framed;
        let object = if key.object.is_empty() { self.default_object } else { key.object };
        let station = self.last_station.filter(|&last| names.get(last) == key.station);
        let station = *self.last_station.insert(station.unwrap_or_else(|| names.add(key.station)));
        let object = names.add(object);
        let entry = self.records.entry((station, key.group.index, object, key.time, key.period));
        let record = entry.or_insert_with(|| {
            counters.bytes += RECORD_BYTES + key.object.len();
            let rows = &mut counters.groups[key.group.index as usize].rows;
            *rows += 1;
            Record {
                file: self.input.number,
                station,
                object,
                item: key.group.index.into(),
                time: key.time,
                period: key.period,
                payload: *rows - 1..*rows,
                offset: offset as u32,
                ..Record::default()
            }
        });
        record.suspect |= suspect;
        self.current = (key.group.index, record.payload.start, offset);
        self.check_size()
    }

    /// Adds a value to the current row. A blank is no value at all, so it never conflicts with one.
    #[inline]
    pub fn value(&mut self, counter: CounterId, text: &str) -> Result<(), Fault> {
        let mut numbers = std::mem::take(&mut self.numbers);
        numbers.clear();
        if let Some(value) = CounterValue::parse(text, &mut numbers)? {
            self.parsed_value(counter, value, self.current.2)?;
        }
        self.numbers = numbers;
        Ok(())
    }

    #[inline(always)]
    pub fn parsed_value(
        &mut self,
        counter: CounterId,
        value: CounterValue,
        offset: usize,
    ) -> Result<(), Fault> {
        let (group, row, _) = self.current;
        let column = self.column(group, counter);
        let bytes = if row >= column.next_row {
            column.push(row, value)
        } else {
            self.late.push(ValueAddress { group, counter: counter.0, row }, value, offset)
        };
        self.framed.counters.bytes += bytes;
        self.has_values = true;
        if self.framed.counters.bytes > self.most_bytes { self.check_size() } else { Ok(()) }
    }

    #[inline]
    fn column(&mut self, group: u32, counter: CounterId) -> &mut CounterColumn {
        &mut self.framed.counters.groups[group as usize].counters[counter.0 as usize]
    }

    /// Rejects a line, an object or a value. The rest of the file still loads.
    pub fn reject(&mut self, group: Option<GroupId>, fault: Fault) -> Result<(), Fault> {
        self.framed.counters.bytes += bytes_of(&fault);
        let item = group.map(|group| (group.index.into(), 0));
        self.framed.rejects.push(Reject { file: self.input.number, item, fault });
        self.check_size()
    }

    pub fn has_values(&self) -> bool {
        self.has_values
    }

    pub fn check_size(&self) -> Result<(), Fault> {
        if self.framed.counters.bytes > self.most_bytes {
            return Err(too_large());
        }
        let rejects = self.framed.rejects.len() - self.rejects_before;
        self.input.check_record_count(self.stations.len().max(self.records.len() + rejects))
    }

    /// The first station and the earliest start.
    pub fn station_and_start(&self) -> (Option<String>, Option<i64>) {
        let first = self.records.values().next();
        let station = first.map(|record| self.framed.names.get(record.station).into());
        let start = self.records.values().map(|record| record.time).min();
        (station.or(self.header.0.clone()), start.or(self.header.1))
    }

    pub fn silent_stations(&self) -> Vec<String> {
        let with_rows = self.records.values().map(|record| record.station).dedup();
        let with_rows: HashSet<_> = with_rows.map(|name| self.framed.names.get(name)).collect();
        let is_silent = |name: &&String| !name.is_empty() && !with_rows.contains(name.as_str());
        self.stations.iter().filter(is_silent).cloned().collect()
    }

    /// Forgets all that the file has given.
    pub fn reset(&mut self) {
        self.framed.counters.drop_file();
        self.framed.rejects.truncate(self.rejects_before);
        self.most_bytes = self.framed.counters.bytes + self.input.memory.for_parsed_values();
        (self.header, self.stations, self.records, self.late, self.has_values) = Default::default();
    }

    pub fn finish(mut self) -> Result<(), Fault> {
        // If everything in a file was rejected, the file as a whole is faulty.
        if let Some(first) = self.framed.rejects.get(self.rejects_before)
            && !self.has_values
        {
            return Err(first.fault.clone());
        }
        self.check_width()?;
        self.apply_late_values()?;
        self.framed.records.extend(self.records.into_values());
        Ok(())
    }

    fn check_width(&self) -> Result<(), Fault> {
        let (limits, counters) = (&self.input.spec.settings.limits, &self.framed.counters);
        let mut groups = 0;
        for (&group, before) in &counters.sizes_before {
            let group = &counters.groups[group as usize];
            groups += usize::from(group.rows > before.rows);
            let used = group.counters.values().filter(|counter| counter.next_row > before.rows);
            if group.counters.len() > limits.columns && used.count() > limits.columns {
                let most = limits.columns;
                let detail = format!("a group has over {most} counters; raise limits.columns");
                return Err(Reason::Limit.because(detail));
            }
        }
        if groups > limits.tables {
            let detail = format!("it has over {} groups; raise limits.tables", limits.tables);
            return Err(Reason::Limit.because(detail));
        }
        Ok(())
    }

    /// Two measurement jobs may report one counter. The second value is rejected only if it
    /// differs.
    fn apply_late_values(&mut self) -> Result<(), Fault> {
        let Framed { counters, names, rejects, .. } = self.framed;
        let mut room = self.most_bytes.saturating_sub(counters.bytes);
        let mut objects: Option<HashMap<_, _>> = None;
        let by_row = |record: &Record| ((record.item as u32, record.payload.start), record.object);
        std::mem::take(&mut self.late).apply(counters, |conflict| {
            let Conflict { address, offset, counter, kept, second } = conflict;
            let objects =
                objects.get_or_insert_with(|| self.records.values().map(by_row).collect());
            let object = names.get(objects[&(address.group, address.row)]);
            let detail = format!("{counter} of `{object}` is {kept}, and then {second}");
            let fault =
                Reason::DuplicateRecord.because(detail).at(offset).with_evidence(second.as_bytes());
            room = room.checked_sub(bytes_of(&fault)).ok_or_else(too_large)?;
            let item = Some((address.group.into(), 0));
            rejects.push(Reject { file: self.input.number, item, fault });
            Ok(())
        })?;
        self.check_size()
    }
}

fn bytes_of(fault: &Fault) -> usize {
    2 * size_of::<Reject>() + fault.detail.capacity() + fault.bytes.as_ref().map_or(0, Vec::len)
}

fn too_large() -> Fault {
    Reason::Limit.because("its values take more than their share of --memory; raise that")
}
