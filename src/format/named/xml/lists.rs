//! Lists of counters. Stations of one kind send the same ones in every file, so a list that
//! equals a known one, byte for byte, is recognised by one comparison.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use ranlake_base::verdict::{Fault, Reason};

use super::element::bad_syntax;
use crate::named::rows::{CounterId, GroupId, LastCounterId, RowBuilder};

#[derive(Clone, Default)]
pub struct CounterList {
    names: String,
    counters: Vec<ListedCounter>,
    /// The index for each position, but only for counters that are not numbered 1, 2, 3 in order.
    positions: HashMap<u32, u32>,
}

#[derive(Clone)]
struct ListedCounter {
    name: Range<u32>,
    position: u32,
    id: LastCounterId,
}

impl CounterList {
    const LONGEST: usize = 1_000_000;

    pub fn len(&self) -> usize {
        self.counters.len()
    }

    /// Adds a counter. Without a position it gets the next one. Listing the same name at the same
    /// position again changes nothing.
    pub fn push(&mut self, position: Option<u32>, name: &str) -> Result<(), Fault> {
        let place = self.len() as u32;
        let position = position.unwrap_or(place + 1);
        match self.find(position) {
            Some(earlier) if self.name(earlier) == name => return Ok(()),
            Some(earlier) => {
                let earlier = self.name(earlier);
                let detail = format!("both {earlier} and {name} have the position {position}");
                return Err(bad_syntax(detail));
            }
            None if self.len() == Self::LONGEST => {
                let detail = format!("it lists over {} counters at once", Self::LONGEST);
                return Err(Reason::Limit.because(detail));
            }
            None if position != place + 1 => _ = self.positions.insert(position, place),
            None => {}
        }
        let start = self.names.len() as u32;
        self.names.push_str(name);
        let name = start..self.names.len() as u32;
        self.counters.push(ListedCounter { name, position, id: LastCounterId::default() });
        Ok(())
    }

    /// The index of the counter that has this position.
    #[inline]
    pub fn find(&self, position: u32) -> Option<u32> {
        let usual = position.wrapping_sub(1);
        match self.counters.get(usual as usize) {
            Some(counter) if counter.position == position => Some(usual),
            _ => self.positions.get(&position).copied(),
        }
    }

    #[inline]
    pub fn id(&self, place: u32, group: GroupId, rows: &mut RowBuilder) -> Option<CounterId> {
        let id = &self.counters.get(place as usize)?.id;
        Some(id.get_or(group, || rows.counter(group, self.name(place))))
    }

    fn name(&self, place: u32) -> &str {
        let name = &self.counters[place as usize].name;
        &self.names[name.start as usize..name.end as usize]
    }
}

/// The lists that earlier blocks had.
#[derive(Default)]
pub struct KnownLists {
    /// The lists, by their text up to the end of the first counter's name.
    lists: HashMap<Box<[u8]>, Vec<KnownList>>,
    counters: usize,
}

struct KnownList {
    /// The element that held the list, which decides what the list's own elements mean.
    parent: String,
    text: Box<[u8]>,
    list: Rc<CounterList>,
}

impl KnownLists {
    /// These limits keep the time and memory small for files whose lists all differ.
    const MOST_ALIKE: usize = 16;
    const MOST_COUNTERS: usize = 100_000;

    pub fn is_full(&self) -> bool {
        self.counters >= Self::MOST_COUNTERS
    }

    /// The longest known list that `text` starts with, and the length of its text.
    pub fn find(&self, parent: &str, text: &[u8]) -> Option<(Rc<CounterList>, usize)> {
        let alike = self.lists.get(key(text))?.iter();
        let found = alike.filter(|known| known.parent == parent && text.starts_with(&known.text));
        let longest = found.max_by_key(|known| known.text.len())?;
        Some((longest.list.clone(), longest.text.len()))
    }

    /// `text` must be whole elements that give just this list.
    pub fn add(&mut self, parent: &str, text: &[u8], list: &Rc<CounterList>) {
        if self.is_full() || list.len() > Self::MOST_COUNTERS {
            return;
        }
        let alike = self.lists.entry(key(text).into()).or_default();
        if alike.len() < Self::MOST_ALIKE {
            self.counters += list.len().max(text.len() / 128);
            alike.push(KnownList { parent: parent.into(), text: text.into(), list: list.clone() });
        }
    }
}

fn key(text: &[u8]) -> &[u8] {
    let start = &text[..text.len().min(128)];
    memchr::memchr_iter(b'<', start).nth(1).map_or(start, |end| &start[..end])
}
