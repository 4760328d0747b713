//! Gathers one file's values into one record for each station, group, object and period.

use indexmap::IndexMap;

use super::{Cell, Form, Hasher, is_blank};
use crate::format::{Framed, Input, Name, Record, Reject};
use crate::verdict::{Fault, Reason};

/// What a reader says of a row before it gives the values.
pub struct Key<'a> {
    pub station: &'a str,
    pub group: GroupId,
    pub object: &'a str,
    pub time: i64,
    pub period: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GroupId(u32);

/// Valid only for the group that gave it.
#[derive(Clone, Copy)]
pub struct CounterId(u32);

#[derive(Clone, Copy)]
pub struct RowId(u32);

pub struct Rows<'a> {
    pub input: &'a Input<'a>,
    framed: &'a mut Framed,
    /// The station and start that a file without rows goes by.
    pub header: (Option<String>, Option<i64>),
    rows: IndexMap<(Name, GroupId, Name, i64, u32), Record, Hasher>,
    /// Each with its row, and its offset in the file.
    values: Vec<(u32, u32, Cell)>,
    rejects_before: usize,
}

impl<'a> Rows<'a> {
    pub fn new(input: &'a Input<'a>, framed: &'a mut Framed) -> Self {
        let (rows, rejects_before) = (IndexMap::default(), framed.rejects.len());
        Self { input, framed, header: (None, None), rows, values: Vec::new(), rejects_before }
    }

    pub fn group(&mut self, name: &str) -> GroupId {
        let groups = &mut self.framed.counters.groups;
        GroupId(
            groups
                .get_index_of(name)
                .unwrap_or_else(|| groups.insert_full(name.into(), Default::default()).0)
                as u32,
        )
    }

    pub fn counter(&mut self, group: GroupId, name: &str) -> CounterId {
        let counters = &mut self.framed.counters.groups[group.0 as usize].counters;
        CounterId(
            counters.get_index_of(name).unwrap_or_else(|| counters.insert_full(name.into()).0)
                as u32,
        )
    }

    pub fn row(&mut self, key: &Key, suspect: bool, offset: usize) -> Result<RowId, Fault> {
        let (station, object) =
            (self.framed.names.add(key.station), self.framed.names.add(key.object));
        let entry = self.rows.entry((station, key.group, object, key.time, key.period));
        let row = RowId(entry.index() as u32);
        let (file, item, offset) = (self.input.number, key.group.0.into(), offset as u32);
        let record = Record {
            file,
            station,
            object,
            item,
            time: key.time,
            period: key.period,
            offset,
            ..Record::default()
        };
        entry.or_insert(record).suspect |= suspect;
        self.check_count().map(|()| row)
    }

    /// A blank is no value at all, so it never conflicts with one.
    pub fn value(&mut self, row: RowId, counter: CounterId, text: &str, offset: usize) {
        if !is_blank(text) {
            let all = &mut self.framed.counters.text;
            let start = all.len() as u32;
            all.push_str(text);
            let cell =
                Cell { counter: counter.0, form: Form::of(text), start, end: all.len() as u32 };
            self.values.push((row.0, offset as u32, cell));
        }
    }

    /// Sets aside something that costs less than the file.
    pub fn reject(&mut self, group: Option<GroupId>, fault: Fault) -> Result<(), Fault> {
        let item = group.map(|group| (group.0.into(), 0));
        self.framed.rejects.push(Reject { file: self.input.number, item, fault });
        self.check_count()
    }

    /// Each value takes memory of its own, so they count too, sixteen to a record.
    fn check_count(&self) -> Result<(), Fault> {
        let records = self.rows.len() + self.framed.rejects.len() - self.rejects_before;
        self.input.check_record_count(records.max(self.values.len() / 16))
    }

    /// The first station and the earliest start.
    pub fn identity(&self) -> (Option<String>, Option<i64>) {
        let station =
            self.rows.values().next().map(|record| self.framed.names.get(record.station).into());
        (
            station.or(self.header.0.clone()),
            self.rows.values().map(|record| record.time).min().or(self.header.1),
        )
    }

    pub fn finish(mut self) -> Result<(), Fault> {
        self.check_count()?;
        let (mut values, rows) = (std::mem::take(&mut self.values), std::mem::take(&mut self.rows));
        values.sort_by_key(|value| value.0);
        let mut rest = &values[..];
        // For each group of this file: how many counters it uses, and the last cell of each.
        let mut groups: IndexMap<u64, (usize, Vec<Option<u32>>), Hasher> = IndexMap::default();
        for (row, mut record) in (0..).zip(rows.into_values()) {
            let (used, last_cells) = groups.entry(record.item).or_default();
            last_cells
                .resize(self.framed.counters.groups[record.item as usize].counters.len(), None);
            let first = self.framed.counters.cells.len() as u32;
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|value| value.0 == row));
            for &(_, offset, cell) in own {
                match &mut last_cells[cell.counter as usize] {
                    Some(earlier) if *earlier >= first => {
                        self.repeated(&record, *earlier, cell, offset)?
                    }
                    last => {
                        *used += usize::from(
                            last.replace(self.framed.counters.cells.len() as u32).is_none(),
                        );
                        self.framed.counters.cells.push(cell);
                    }
                }
            }
            record.payload = first..self.framed.counters.cells.len() as u32;
            self.framed.records.push(record);
        }
        let limits = &self.input.spec.settings.limits;
        if groups.len() > limits.tables {
            Err(Reason::Limit
                .because(format!("it has over {} groups; raise limits.tables", limits.tables)))
        } else if groups.values().any(|group| group.0 > limits.columns) {
            Err(Reason::Limit.because(format!(
                "a group has over {} counters; raise limits.columns",
                limits.columns
            )))
        } else {
            Ok(())
        }
    }

    /// Two jobs may report one counter. Only a second, different value is a fault.
    fn repeated(
        &mut self,
        record: &Record,
        earlier: u32,
        cell: Cell,
        offset: u32,
    ) -> Result<(), Fault> {
        let counters = &self.framed.counters;
        let earlier = &counters.cells[earlier as usize];
        let (kept, again) = (counters.text_of(earlier), counters.text_of(&cell));
        if kept == again
            || (earlier.form, cell.form) == (Form::Number, Form::Number)
                && kept.parse::<f64>() == again.parse()
        {
            return Ok(());
        }
        let counter = &counters.groups[record.item as usize].counters[cell.counter as usize];
        let detail = format!(
            "{counter} of `{}` is {kept}, and then {again}",
            self.framed.names.get(record.object)
        );
        let fault =
            Reason::DuplicateRecord.because(detail).at(offset as usize).showing(again.as_bytes());
        self.reject(Some(GroupId(record.item as u32)), fault)
    }
}
