//! Values for a row that their counter's column has already passed. They arise when a file reports
//! an object twice, as it may for two measurement jobs: the second report repeats a value, or fills
//! a gap.
//!
//! Columns only grow at their ends, so these values wait until the whole file has been read.

use std::fmt::Write;
use std::ops::Range;

use itertools::Itertools;
use ranlake_base::verdict::Fault;

use super::counters::{CounterColumn, ParsedCounters};
use super::value;
use super::value::CounterValue;

#[derive(Default)]
pub struct LateValues {
    values: Vec<LateValue>,
    text: String,
}

/// Where a value belongs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ValueAddress {
    pub group: u32,
    pub counter: u32,
    pub row: u32,
}

struct LateValue {
    address: ValueAddress,
    /// The value's offset in the file.
    offset: u32,
    text: Range<u32>,
}

/// A second value for one row and counter, which differs from the first. The first is kept.
pub struct Conflict<'a> {
    pub address: ValueAddress,
    pub offset: usize,
    pub counter: &'a str,
    pub kept: &'a str,
    pub second: &'a str,
}

impl LateValues {
    /// Returns the memory that the value takes, including what [`Self::apply`] will need for it.
    #[cold]
    pub fn push(&mut self, address: ValueAddress, value: CounterValue, offset: usize) -> usize {
        let start = self.text.len();
        _ = write!(self.text, "{value}");
        let text = start as u32..self.text.len() as u32;
        self.values.push(LateValue { address, offset: offset as u32, text });
        3 * size_of::<LateValue>() + 5 * (self.text.len() - start)
    }

    /// Puts each value into its row if that has none. Otherwise drops it, and reports a conflict if
    /// the two differ.
    pub fn apply(
        mut self,
        counters: &mut ParsedCounters,
        mut report: impl FnMut(Conflict) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.values.sort_by_key(|late| late.address);
        let column = |late: &LateValue| (late.address.group, late.address.counter);
        for values in self.values.chunk_by(|a, b| column(a) == column(b)) {
            let (group, counter) = column(&values[0]);
            let counters = &mut counters.groups[group as usize].counters;
            let Some((name, counter)) = counters.get_index_mut(counter as usize) else { continue };
            let mut gaps = Vec::new();
            for values in values.chunk_by(|a, b| a.address == b.address) {
                let (address, first) = (values[0].address, self.text_of(&values[0]));
                let stored = counter.value(address.row).map(|value| value.to_string());
                gaps.extend(stored.is_none().then_some((address.row, first)));
                let kept = stored.as_deref().unwrap_or(first);
                for late in values.iter().filter(|late| differ(kept, self.text_of(late))) {
                    let (offset, second) = (late.offset as usize, self.text_of(late));
                    report(Conflict { address, offset, counter: name, kept, second })?;
                }
            }
            fill(counter, &gaps)?;
        }
        Ok(())
    }

    fn text_of(&self, late: &LateValue) -> &str {
        &self.text[late.text.start as usize..late.text.end as usize]
    }
}

fn differ(a: &str, b: &str) -> bool {
    let exact = |text| value::number(text).filter(|_| !value::loses_digits(text));
    a != b && exact(a).is_none_or(|number| exact(b) != Some(number))
}

/// Writes the column again from its first gap on.
fn fill(counter: &mut CounterColumn, gaps: &[(u32, &str)]) -> Result<(), Fault> {
    let Some(&(first, _)) = gaps.first() else { return Ok(()) };
    let later = counter.values(first..u32::MAX).map(|(row, value)| (row, value.to_string()));
    let later = later.collect_vec();
    counter.truncate(first);
    let mut numbers = Vec::new();
    for (row, text) in later.iter().map(|(row, text)| (*row, text.as_str())).merge(gaps.to_vec()) {
        numbers.clear();
        if let Some(value) = CounterValue::parse(text, &mut numbers)? {
            counter.push(row, value);
        }
    }
    Ok(())
}
