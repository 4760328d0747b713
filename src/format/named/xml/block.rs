//! What all dialects come down to: a list of counters, and for each object their results.

use std::ops::Range;

use foldhash::HashMap;

use super::bad_syntax;
use crate::format::named::rows::{CounterId, GroupId, Key, Rows};
use crate::spec::{SECOND, time};
use crate::verdict::{Fault, Reason};

#[derive(Default)]
pub struct Block {
    pub station: String,
    /// Empty if the block has no name.
    pub group: String,
    /// The start, and the seconds covered.
    pub period: Option<(i64, u32)>,
    pub object: String,
    pub suspect: bool,
    /// Of the counters' names, and then of the object's results.
    text: String,
    counters: Vec<Counter>,
    /// Only of counters that are not numbered 1, 2, 3.
    positions: HashMap<u32, usize>,
    results: Vec<(Option<usize>, Range<usize>, usize)>,
}

struct Counter {
    name: Range<usize>,
    position: u32,
    known: Option<(GroupId, CounterId)>,
}

impl Block {
    /// Forgets the counters, but not the station and period.
    pub fn start(&mut self, group: String) {
        self.group = group;
        self.text.clear();
        self.counters.clear();
        self.positions.clear();
    }

    pub fn start_object(&mut self, object: String) {
        (self.object, self.suspect) = (object, false);
        self.results.clear();
    }

    pub fn ends_at(&mut self, end: &str, seconds: &str, rows: &Rows) -> Result<(), Fault> {
        let period = time::seconds(seconds).map_err(|detail| Reason::BadTime.because(detail))?;
        self.period = Some((parse_time(end, 0, rows)? - i64::from(period) * SECOND, period));
        Ok(())
    }

    /// Without a position, it is the next.
    pub fn counter(&mut self, position: Option<u32>, name: &str) -> Result<(), Fault> {
        let next = self.counters.len() as u32 + 1;
        let position = position.unwrap_or(next);
        if self.find(position).is_some() {
            return Err(bad_syntax(format!("two counters have the position {position}")));
        }
        if position != next {
            self.positions.insert(position, self.counters.len());
        }
        self.push_counter(position, name);
        Ok(())
    }

    /// Without a position, it belongs to the next counter.
    pub fn result(&mut self, position: Option<u32>, text: &str, offset: usize) {
        let next = Some(self.results.len()).filter(|&next| next < self.counters.len());
        let (counter, text) =
            (position.map_or(next, |position| self.find(position)), self.keep(text));
        self.results.push((counter, text, offset));
    }

    /// A result that comes with its counter's name.
    pub fn named_result(&mut self, name: &str, text: &str, offset: usize) {
        let (counter, text) = (self.push_counter(0, name), self.keep(text));
        self.results.push((Some(counter), text, offset));
    }

    pub fn finish_object(&mut self, offset: usize, rows: &mut Rows) -> Result<(), Fault> {
        let (time, period) =
            self.period.ok_or_else(|| Reason::BadTime.because("these results have no period"))?;
        if self.station.is_empty() {
            return Err(Reason::BadHeader
                .because("it names no station; source.name_pattern can take one from its name"));
        }
        let group =
            rows.group(if self.group.is_empty() { class_of(&self.object) } else { &self.group });
        let key = Key { station: &self.station, group, object: &self.object, time, period };
        let row = rows.row(&key, self.suspect, offset)?;
        for (counter, text, offset) in self.results.drain(..) {
            let text = &self.text[text];
            let Some(counter) = counter.map(|index| &mut self.counters[index]) else {
                let detail = format!("a result of `{}` belongs to no counter", self.object);
                rows.reject(
                    Some(group),
                    Reason::BadLength.because(detail).at(offset).showing(text.as_bytes()),
                )?;
                continue;
            };
            let id = match counter.known {
                Some((known, id)) if known == group => id,
                _ => rows.counter(group, &self.text[counter.name.clone()]),
            };
            counter.known = Some((group, id));
            rows.value(row, id, text, offset);
        }
        self.text.truncate(self.counters.last().map_or(0, |counter| counter.name.end));
        Ok(())
    }

    fn find(&self, position: u32) -> Option<usize> {
        let usual = (position as usize).checked_sub(1);
        let usual = usual.filter(|&index| {
            self.counters.get(index).is_some_and(|counter| counter.position == position)
        });
        usual.or_else(|| self.positions.get(&position).copied())
    }

    fn push_counter(&mut self, position: u32, name: &str) -> usize {
        let name = self.keep(name);
        self.counters.push(Counter { name, position, known: None });
        self.counters.len() - 1
    }

    fn keep(&mut self, text: &str) -> Range<usize> {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
    }
}

/// A time that the file was written at least `period` seconds after.
pub fn parse_time(text: &str, period: u32, rows: &Rows) -> Result<i64, Fault> {
    let input = rows.input;
    time::parse(text, input.spec.zone(), input.latest_start(period))
        .map_err(|detail| Reason::BadTime.because(detail))
}

/// The first of `names` that is not empty.
pub fn first_of<'a>(names: &[&'a str]) -> &'a str {
    names.iter().find(|name| !name.is_empty()).unwrap_or(&"")
}

pub fn is_true(text: &str) -> bool {
    text == "1" || text.eq_ignore_ascii_case("true")
}

/// `UtranCell` for `RncFunction=1,UtranCell=7`. An object without a class is the station itself.
fn class_of(object: &str) -> &str {
    let class =
        object.rsplit(',').find_map(|part| part.split_once('=')).map(|(class, _)| class.trim());
    class.filter(|class| !class.is_empty()).unwrap_or("ManagedElement")
}
