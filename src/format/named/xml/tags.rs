//! The tags that quick-xml has read around a result, such as `<r p="7">` and `</r>`.
//!
//! The same bytes in the same place mean the same again, so the scanner need not know any syntax.
//! Stations write their results in the same order each time, and so the tag that followed last time
//! is tried first.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::element::Element;
use crate::named::counters::Hasher;
use crate::named::rows::{CounterId, GroupId, LastCounterId, RowBuilder};

/// How a result tells its counter.
#[derive(Clone, Copy)]
pub enum Label {
    /// It belongs to the next counter of the list.
    None,
    Position(u32),
    /// An index into [`KnownTags::names`].
    Name(u32),
}

/// The tags of one dialect's results.
#[derive(Default)]
pub struct KnownTags {
    tags: Vec<Tag>,
    /// The bytes of all tags, in the order in which they were met.
    markup: Vec<u8>,
    by_opening: HashMap<Box<[u8]>, u32>,
    /// The counters that results have named themselves.
    names: IndexMap<String, LastCounterId, Hasher>,
}

#[derive(Clone, Copy)]
struct Tag {
    /// Where in `markup` its indent, its start tag and its end tag lie, one after another.
    start: u32,
    indent: u8,
    opening: u8,
    closing: u8,
    label: Label,
    /// The tag that came after it last time.
    next: u32,
}

/// A known start tag, at the start of some text.
pub struct Opening<'a> {
    pub tag: u32,
    pub label: Label,
    pub indent: usize,
    /// The length of the indent and the start tag.
    pub length: usize,
    pub closing: &'a [u8],
}

impl KnownTags {
    /// Keeps the memory small for files whose tags all differ.
    pub fn is_full(&self) -> bool {
        self.tags.len().max(self.names.len()) >= 100_000
    }

    pub fn label_of(&mut self, name: &str) -> Label {
        let known = self.names.get_index_of(name);
        let add = || self.names.insert_full(name.into(), LastCounterId::default()).0;
        Label::Name(known.unwrap_or_else(add) as u32)
    }

    #[inline(always)]
    pub fn id(&self, name: u32, group: GroupId, rows: &mut RowBuilder) -> Option<CounterId> {
        let (name, id) = self.names.get_index(name as usize)?;
        Some(id.get_or(group, || rows.counter(group, name)))
    }

    /// Notes the tags of `element`, which is a result in `text`.
    pub fn learn(&mut self, text: &[u8], element: &Element, label: Label) {
        let Element { span, content, .. } = element;
        let indent = span.start - text[..span.start].trim_ascii_end().len();
        let (opening, closing) =
            (&text[span.start - indent..content.start], &text[content.end..span.end]);
        // `<r/>` has no end tag.
        let (Ok(length), Ok(end @ 1..)) = (opening.len().try_into(), closing.len().try_into())
        else {
            return;
        };
        if !self.is_full() && !self.by_opening.contains_key(opening) {
            let (next, start) = (self.tags.len() as u32, self.markup.len() as u32);
            let indent = indent as u8;
            self.tags.push(Tag { start, indent, opening: length, closing: end, label, next });
            self.markup.extend([opening, closing].concat());
            self.by_opening.insert(opening.into(), next);
        }
    }

    /// The known tag that `text` starts with. `before` is the tag of the result before it.
    #[inline(always)]
    pub fn find(&mut self, text: &[u8], before: Option<u32>) -> Option<Opening<'_>> {
        let expected = before.map(|before| self.tags[before as usize].next);
        let tag = match expected.filter(|&tag| starts_with(text, self.markup_of(tag).0)) {
            Some(tag) => tag,
            None => self.look_up(text, before)?,
        };
        let (Tag { label, indent, .. }, (opening, closing)) =
            (self.tags[tag as usize], self.markup_of(tag));
        Some(Opening { tag, label, indent: indent.into(), length: opening.len(), closing })
    }

    fn look_up(&mut self, text: &[u8], before: Option<u32>) -> Option<u32> {
        let end = memchr::memchr(b'>', &text[..text.len().min(u8::MAX.into())])?;
        let tag = *self.by_opening.get(&text[..=end])?;
        if let Some(before) = before {
            self.tags[before as usize].next = tag;
        }
        Some(tag)
    }

    #[inline(always)]
    fn markup_of(&self, tag: u32) -> (&[u8], &[u8]) {
        let Tag { start, opening, closing, .. } = self.tags[tag as usize];
        let (opening, rest) = self.markup[start as usize..].split_at(opening.into());
        (opening, &rest[..closing.into()])
    }
}

/// As the slice's own method, which calls `memcmp`. For a few bytes that call takes longer than
/// comparing a word at each end.
#[inline(always)]
pub fn starts_with(text: &[u8], markup: &[u8]) -> bool {
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    let Some(text) = text.get(..markup.len()) else { return false };
    match markup.len() {
        4..8 => same_ends::<4>(text, markup),
        8..16 => same_ends::<8>(text, markup),
        16..=32 => same_ends::<16>(text, markup),
        _ => text == markup,
    }
}
