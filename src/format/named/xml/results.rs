//! The results of one object, parsed as they come, and the scanner that takes those in known tags.
//!
//! They wait here until the object ends, since only then is it known whether they line up with
//! its counters.

use std::ops::Range;

use itertools::Itertools;
use ranlake_base::verdict::Fault;

use super::lists::CounterList;
use super::tags::{KnownTags, Label, starts_with};
use crate::named::value::{CounterValue, MOST_NUMBERS, plain_prefix, too_many_numbers};

#[derive(Default)]
pub struct Results {
    pub all: Vec<ParsedResult>,
    /// Whether any result has no position, so that only the order tells its counter.
    pub matched_by_order: bool,
    numbers: Vec<f64>,
    /// The text of the values that are not plain.
    text: String,
}

pub struct ParsedResult {
    pub counter: ResultCounter,
    /// The result's offset in the file.
    pub offset: u32,
    value: ResultValue,
}

pub enum ResultCounter {
    /// An index into the block's list of counters.
    Listed(u32),
    /// An index into the names that [`KnownTags`] has.
    Named(u32),
    /// No counter has the result's position.
    Unlisted,
}

enum ResultValue {
    Blank,
    Plain(Range<u32>),
    Spelled(Range<u32>),
}

impl Results {
    pub fn clear(&mut self) {
        self.all.clear();
        self.numbers.clear();
        self.text.clear();
        self.matched_by_order = false;
    }

    #[inline]
    pub fn value(&self, result: &ParsedResult) -> Option<CounterValue<'_>> {
        match &result.value {
            ResultValue::Blank => None,
            ResultValue::Plain(at) => {
                Some(CounterValue::Plain(&self.numbers[at.start as usize..at.end as usize]))
            }
            ResultValue::Spelled(at) => {
                Some(CounterValue::Spelled(&self.text[at.start as usize..at.end as usize]))
            }
        }
    }

    pub fn push(
        &mut self,
        list: &CounterList,
        label: Label,
        text: &str,
        offset: usize,
    ) -> Result<(), Fault> {
        let (value, counter) = (self.parse(text)?, self.counter_for(list, label));
        self.add(counter, value, offset)
    }

    /// Adds one result from the numbers of a list that has white space between them. Returns how
    /// many they are.
    pub fn push_bins(
        &mut self,
        list: &CounterList,
        text: &str,
        offset: usize,
    ) -> Result<usize, Fault> {
        let start = self.numbers.len();
        if let Some((value, _)) = self.plain::<b' '>(text.as_bytes(), <[u8]>::is_empty) {
            let counter = self.counter_for(list, Label::None);
            return self.add(counter, value, offset).map(|()| self.numbers.len() - start);
        }
        self.push(list, Label::None, &text.split_ascii_whitespace().join(","), offset)?;
        Ok(text.split_ascii_whitespace().count())
    }

    /// Adds results that have white space between them, each for the next counter.
    pub fn push_words(
        &mut self,
        list: &CounterList,
        text: &str,
        offset: usize,
    ) -> Result<(), Fault> {
        let mut rest = text.trim_ascii_start();
        while !rest.is_empty() {
            let ends_word = |after: &[u8]| after.first().is_none_or(u8::is_ascii_whitespace);
            let (value, length) = match self.plain::<b','>(rest.as_bytes(), ends_word) {
                Some(plain) => plain,
                None => {
                    let word = rest.split_ascii_whitespace().next().unwrap_or(rest);
                    (self.parse(word)?, word.len())
                }
            };
            let counter = self.counter_for(list, Label::None);
            self.add(counter, value, offset)?;
            rest = rest[length..].trim_ascii_start();
        }
        Ok(())
    }

    /// Takes results in known tags, from offset `at` on. Returns the offset after the last.
    pub fn scan(
        &mut self,
        list: &CounterList,
        tags: &mut KnownTags,
        text: &str,
        mut at: usize,
    ) -> usize {
        let mut before = None;
        while self.all.len() < MOST_NUMBERS {
            let Some(opening) = tags.find(&text.as_bytes()[at..], before) else { break };
            let ends_element = |after: &[u8]| starts_with(after, opening.closing);
            let content = at + opening.length;
            let Some((value, length)) = self.content(text, content, ends_element) else { break };
            let counter = self.counter_for(list, opening.label);
            self.all.push(ParsedResult { counter, offset: (at + opening.indent) as u32, value });
            (at, before) = (content + length + opening.closing.len(), Some(opening.tag));
        }
        at
    }

    /// The value at offset `at` and its length, if it holds no markup and its end tag follows.
    #[inline(always)]
    fn content(
        &mut self,
        text: &str,
        at: usize,
        ends_element: impl Fn(&[u8]) -> bool,
    ) -> Option<(ResultValue, usize)> {
        let rest = &text.as_bytes()[at..];
        if let Some(plain) = self.plain::<b','>(rest, &ends_element) {
            return Some(plain);
        }
        let length = memchr::memchr2(b'<', b'&', rest).filter(|&end| ends_element(&rest[end..]))?;
        Some((self.parse(text[at..at + length].trim_ascii()).ok()?, length))
    }

    /// The plain value that `bytes` start with and its length, if `is_end` accepts the bytes after
    /// it.
    #[inline(always)]
    fn plain<const SEPARATOR: u8>(
        &mut self,
        bytes: &[u8],
        is_end: impl Fn(&[u8]) -> bool,
    ) -> Option<(ResultValue, usize)> {
        let start = self.numbers.len();
        match plain_prefix::<SEPARATOR>(bytes, &mut self.numbers) {
            Some(length) if is_end(&bytes[length..]) => {
                Some((ResultValue::Plain(start as u32..self.numbers.len() as u32), length))
            }
            _ => {
                self.numbers.truncate(start);
                None
            }
        }
    }

    fn parse(&mut self, text: &str) -> Result<ResultValue, Fault> {
        let start = self.numbers.len() as u32;
        Ok(match CounterValue::parse(text, &mut self.numbers)? {
            None => ResultValue::Blank,
            Some(CounterValue::Plain(numbers)) => {
                ResultValue::Plain(start..start + numbers.len() as u32)
            }
            Some(CounterValue::Spelled(_)) => {
                self.text.push_str(text);
                ResultValue::Spelled((self.text.len() - text.len()) as u32..self.text.len() as u32)
            }
        })
    }

    #[inline(always)]
    fn counter_for(&mut self, list: &CounterList, label: Label) -> ResultCounter {
        match label {
            Label::Position(position) => {
                list.find(position).map_or(ResultCounter::Unlisted, ResultCounter::Listed)
            }
            Label::Name(name) => ResultCounter::Named(name),
            Label::None => {
                self.matched_by_order = true;
                ResultCounter::Listed(self.all.len() as u32)
            }
        }
    }

    #[inline]
    fn add(
        &mut self,
        counter: ResultCounter,
        value: ResultValue,
        offset: usize,
    ) -> Result<(), Fault> {
        if self.all.len() == MOST_NUMBERS {
            return Err(too_many_numbers());
        }
        self.all.push(ParsedResult { counter, offset: offset as u32, value });
        Ok(())
    }
}
