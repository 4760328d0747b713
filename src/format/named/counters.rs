//! The values of some files, by group and counter: a column for each, filled as they are parsed.

use std::ops::Range;

use indexmap::IndexMap;
use itertools::Itertools;

use super::sparse::{Ragged, Sparse};
use super::value;
use super::value::{CounterValue, Form};

pub type Hasher = foldhash::fast::RandomState;

#[derive(Default)]
pub struct ParsedCounters {
    /// The groups by name. A record's `item` is an index into this map.
    pub groups: IndexMap<String, ParsedGroup, Hasher>,
    /// Roughly the memory that the values and their names take.
    pub bytes: usize,
    /// Rises whenever groups and counters are dropped, since others then get their indexes.
    pub(super) generation: u32,
    /// The groups of the set before this one. A new column takes over the memory of its namesake, so
    /// that it need not grow, nor the kernel clear new pages for it.
    spare: IndexMap<String, ParsedGroup, Hasher>,
    /// The number of the current file.
    file: u32,
    /// How many groups there were before the current file.
    groups_before: usize,
    /// The size that each group of the current file had before that file, so that a faulty file can
    /// be undone.
    pub(super) sizes_before: IndexMap<u32, GroupSize, Hasher>,
}

#[derive(Default)]
pub struct ParsedGroup {
    /// How many rows the group has. A record's `payload` is one of these rows.
    pub rows: u32,
    pub counters: IndexMap<String, CounterColumn, Hasher>,
    /// Whether a file has it beside a group whose name differs only in letter case.
    pub is_case_sensitive: bool,
}

#[derive(Clone, Copy)]
pub(super) struct GroupSize {
    pub rows: u32,
    counters: usize,
}

/// One counter's values. A row has its value in one of `numbers`, `lists` and `texts`. An integer
/// that a double cannot hold exactly is in `texts` too, with all its digits.
#[derive(Default)]
pub struct CounterColumn {
    /// The row after the last one that has a value.
    pub(super) next_row: u32,
    pub numbers: Sparse<f64>,
    /// A blank element is NaN.
    pub lists: Ragged<f64>,
    pub texts: Ragged<u8>,
    /// The original text of the numbers and lists that are not plain, such as `007`. A field that
    /// is declared as text needs it.
    pub spellings: Ragged<u8>,
    pub unit: Option<String>,
    /// Whether a file has it beside a counter whose name differs only in letter case.
    pub is_case_sensitive: bool,
    /// The file that named it first, perhaps without giving it a value.
    pub(super) first_file: u32,
}

impl ParsedCounters {
    /// An empty set, to take the place of this one.
    pub fn successor(&self) -> Self {
        Self { generation: self.generation + 1, ..Self::default() }
    }

    pub fn reuse_memory_of(&mut self, used: Self) {
        self.spare = used.groups;
    }

    pub fn start_file(&mut self, number: u32) {
        (self.file, self.groups_before) = (number, self.groups.len());
        self.sizes_before.clear();
    }

    /// The index of a group of the current file. A new name adds a group.
    pub(super) fn group(&mut self, name: &str) -> u32 {
        let place = self.groups.get_index_of(name).unwrap_or_else(|| {
            self.bytes += size_of::<(String, ParsedGroup, GroupSize)>() + name.len();
            self.groups.insert_full(name.into(), ParsedGroup::default()).0
        });
        let ParsedGroup { rows, counters, .. } = &self.groups[place];
        self.sizes_before
            .entry(place as u32)
            .or_insert(GroupSize { rows: *rows, counters: counters.len() });
        place as u32
    }

    /// The index of a counter in its group. A new name adds a counter.
    pub(super) fn counter(&mut self, group: u32, name: &str) -> u32 {
        let group = group as usize;
        let place = self.groups[group].counters.get_index_of(name).unwrap_or_else(|| {
            self.bytes += 2 * size_of::<(String, CounterColumn)>() + name.len();
            let spare = self.groups.get_index(group).and_then(|(own, _)| self.spare.get_mut(own));
            let CounterColumn { mut numbers, mut lists, .. } =
                spare.and_then(|own| own.counters.swap_remove(name)).unwrap_or_default();
            numbers.recycle();
            lists.recycle();
            let column =
                CounterColumn { first_file: self.file, numbers, lists, ..CounterColumn::default() };
            self.groups[group].counters.insert_full(name.into(), column).0
        });
        place as u32
    }

    /// Forgets all that came since [`Self::start_file`].
    pub fn drop_file(&mut self) {
        for (group, before) in self.sizes_before.drain(..) {
            let ParsedGroup { rows, counters, .. } = &mut self.groups[group as usize];
            *rows = before.rows;
            counters.truncate(before.counters);
            counters.values_mut().for_each(|counter| counter.truncate(before.rows));
        }
        self.groups.truncate(self.groups_before);
        self.generation += 1;
    }
}

impl CounterColumn {
    pub fn has(&self, form: Form) -> bool {
        match form {
            Form::Number => !self.numbers.is_empty(),
            Form::List => !self.lists.is_empty(),
            Form::Text => !self.texts.is_empty(),
        }
    }

    /// The values of `rows`, in the order of their rows.
    pub fn values(&self, rows: Range<u32>) -> impl Iterator<Item = (u32, CounterValue<'_>)> {
        fn spelled((row, text): (u32, &[u8])) -> (u32, CounterValue<'_>) {
            (row, CounterValue::Spelled(str::from_utf8(text).unwrap_or_default()))
        }
        let by_row = |a: &(u32, CounterValue), b: &(u32, CounterValue)| a.0 <= b.0;
        let (with_numbers, numbers) = self.numbers.within(rows.clone());
        let numbers = with_numbers.zip(numbers.chunks(1).map(CounterValue::Plain));
        let lists =
            self.lists.within(rows.clone()).map(|(row, list)| (row, CounterValue::Plain(list)));
        let texts = self.texts.within(rows.clone()).map(spelled);
        // A row with a spelling also has numbers. The spelling is merged in first, so `dedup_by`
        // keeps it.
        (self.spellings.within(rows).map(spelled))
            .merge_by(numbers.merge_by(lists, by_row).merge_by(texts, by_row), by_row)
            .dedup_by(|a, b| a.0 == b.0)
    }

    pub fn value(&self, row: u32) -> Option<CounterValue<'_>> {
        self.values(row..row + 1).next().map(|(_, value)| value)
    }

    /// `row` must not be before `next_row`. Returns the bytes that the value takes.
    #[inline(always)]
    pub(super) fn push(&mut self, row: u32, value: CounterValue) -> usize {
        self.next_row = row + 1;
        match value {
            CounterValue::Plain(&[number]) => self.numbers.push(row, number),
            CounterValue::Plain(list) => self.lists.push(row, list),
            CounterValue::Spelled(text) => self.push_spelled(row, text),
        }
    }

    #[cold]
    fn push_spelled(&mut self, row: u32, text: &str) -> usize {
        let parsed = (value::number(text).map(|number| self.numbers.push(row, number)))
            .or_else(|| value::list(text).map(|list| self.lists.push(row, &list)));
        let spelled = parsed.map(|bytes| bytes + self.spellings.push(row, text.as_bytes()));
        match spelled {
            Some(bytes) if !value::loses_digits(text) => bytes,
            _ => spelled.unwrap_or(0) + self.texts.push(row, text.as_bytes()),
        }
    }

    /// Drops `row`, and all after it.
    pub(super) fn truncate(&mut self, row: u32) {
        self.next_row = self.next_row.min(row);
        self.numbers.truncate(row);
        self.lists.truncate(row);
        self.texts.truncate(row);
        self.spellings.truncate(row);
    }
}
