//! The results of one object, parsed as they come, and the scanner for their usual forms.
//!
//! They wait here until the object ends, since only then is it known whether they line up with
//! its counters.

use std::ops::Range;

use ranlake_base::verdict::Fault;

use super::lists::CounterList;
use crate::named::value::{
    CounterValue, MOST_NUMBERS, integer_prefix, plain_prefix, too_many_numbers,
};

#[derive(Default)]
pub struct Results {
    pub all: Vec<ParsedResult>,
    /// Whether any result has no position, so that only the order tells its counter.
    pub matched_by_order: bool,
    numbers: Vec<f64>,
    /// The text of the values that are not plain, and the names of named results.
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
    Named(Range<u32>),
    /// No counter has the result's position.
    Unlisted,
}

enum ResultValue {
    Blank,
    Plain(Range<u32>),
    Spelled(Range<u32>),
}

/// How a dialect writes a result, such as `<r p="7">123</r>` or `<r>123</r>`.
pub struct ResultTags {
    pub numbered: &'static str,
    pub bare: &'static str,
    pub end: &'static str,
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
            ResultValue::Spelled(at) => Some(CounterValue::Spelled(self.text(at))),
        }
    }

    pub fn text(&self, at: &Range<u32>) -> &str {
        &self.text[at.start as usize..at.end as usize]
    }

    /// Adds a result. Without a position, it belongs to the next counter.
    pub fn push(
        &mut self,
        list: &CounterList,
        position: Option<u32>,
        text: &str,
        offset: usize,
    ) -> Result<(), Fault> {
        let value = self.parse(text)?;
        let counter = self.counter_for(list, position);
        self.add(counter, value, offset)
    }

    pub fn push_named(&mut self, name: &str, text: &str, offset: usize) -> Result<(), Fault> {
        let (value, name) = (self.parse(text)?, self.keep(name));
        self.add(ResultCounter::Named(name), value, offset)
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
            let (value, length) = match self.plain(rest.as_bytes(), ends_word) {
                Some(plain) => plain,
                None => {
                    let word = rest.split_ascii_whitespace().next().unwrap_or(rest);
                    (self.parse(word)?, word.len())
                }
            };
            let counter = self.counter_for(list, None);
            self.add(counter, value, offset)?;
            rest = rest[length..].trim_ascii_start();
        }
        Ok(())
    }

    /// Takes results that are written exactly as `tags` say, from offset `at` on. Returns the
    /// offset after the last.
    #[inline(always)]
    pub fn scan(
        &mut self,
        list: &CounterList,
        tags: ResultTags,
        text: &str,
        mut at: usize,
    ) -> usize {
        let offset_of = |rest: &[u8]| text.len() - rest.len();
        while self.all.len() < MOST_NUMBERS {
            let element = skip_indent(&text.as_bytes()[at..]);
            let Some((position, content)) = start_tag(element, &tags) else { break };
            let ends_element = |after: &[u8]| after.starts_with(tags.end.as_bytes());
            let content = offset_of(content);
            let Some((value, length)) = self.content(text, content, ends_element) else { break };
            let counter = self.counter_for(list, position);
            self.all.push(ParsedResult { counter, offset: offset_of(element) as u32, value });
            at = content + length + tags.end.len();
        }
        at
    }

    /// Takes results such as `<name>123</name>`, from offset `at` on. Returns the offset after the
    /// last.
    pub fn scan_named(&mut self, text: &str, mut at: usize) -> usize {
        while self.all.len() < MOST_NUMBERS {
            let offset = text.len() - skip_indent(&text.as_bytes()[at..]).len();
            let Some(name) = bare_name(&text[offset..]) else { break };
            let ends_element = |after: &[u8]| {
                let after_name =
                    after.strip_prefix(b"</").and_then(|after| after.strip_prefix(name.as_bytes()));
                after_name.is_some_and(|after| after.starts_with(b">"))
            };
            let content = offset + name.len() + "<>".len();
            let Some((value, length)) = self.content(text, content, ends_element) else { break };
            let counter = ResultCounter::Named(self.keep(name));
            self.all.push(ParsedResult { counter, offset: offset as u32, value });
            at = content + length + name.len() + "</>".len();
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
        self.plain(rest, &ends_element).or_else(|| {
            let length =
                memchr::memchr2(b'<', b'&', rest).filter(|&end| ends_element(&rest[end..]))?;
            Some((self.parse(text[at..at + length].trim_ascii()).ok()?, length))
        })
    }

    /// The plain value that `bytes` start with and its length, if `is_end` accepts the bytes after
    /// it.
    #[inline(always)]
    fn plain(
        &mut self,
        bytes: &[u8],
        is_end: impl Fn(&[u8]) -> bool,
    ) -> Option<(ResultValue, usize)> {
        let start = self.numbers.len();
        match plain_prefix(bytes, &mut self.numbers) {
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
            Some(CounterValue::Spelled(_)) => ResultValue::Spelled(self.keep(text)),
        })
    }

    #[inline(always)]
    fn counter_for(&mut self, list: &CounterList, position: Option<u32>) -> ResultCounter {
        self.matched_by_order |= position.is_none();
        match position {
            Some(position) => {
                list.find(position).map_or(ResultCounter::Unlisted, ResultCounter::Listed)
            }
            None => ResultCounter::Listed(self.all.len() as u32),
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

    fn keep(&mut self, text: &str) -> Range<u32> {
        self.text.push_str(text);
        (self.text.len() - text.len()) as u32..self.text.len() as u32
    }
}

/// Skips white space. It is usually a line end and some spaces, which are skipped eight at a time.
#[inline(always)]
pub fn skip_indent(bytes: &[u8]) -> &[u8] {
    let mut rest = bytes.strip_prefix(b"\n").unwrap_or(bytes);
    while let Some(after) = rest.strip_prefix(b"        ") {
        rest = after;
    }
    rest.trim_ascii_start()
}

/// The position that a result's start tag gives, and what follows the tag.
#[inline(always)]
fn start_tag<'a>(bytes: &'a [u8], tags: &ResultTags) -> Option<(Option<u32>, &'a [u8])> {
    let Some(rest) = bytes.strip_prefix(tags.numbered.as_bytes()) else {
        return Some((None, bytes.strip_prefix(tags.bare.as_bytes())?));
    };
    let (position, digits) = integer_prefix(rest)?;
    Some((Some(position.try_into().ok()?), rest[digits..].strip_prefix(b"\">")?))
}

/// The name in a start tag that has no prefix and no attribute.
fn bare_name(text: &str) -> Option<&str> {
    static IN_A_NAME: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
            byte += 1;
        }
        table
    };
    let rest = text.strip_prefix('<')?;
    let length = rest.bytes().position(|byte| !IN_A_NAME[usize::from(byte)])?;
    (length > 0 && rest.as_bytes()[length] == b'>').then(|| &rest[..length])
}
