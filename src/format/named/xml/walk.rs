//! Walks the elements of a document, and shows each to a dialect.

use std::borrow::Cow;
use std::io::BufRead;
use std::ops::Range;

use quick_xml::errors::{IllFormedError, SyntaxError};
use quick_xml::events::{BytesRef, Event};
use ranlake_base::verdict::{Fault, Reason};

use super::block::Block;
use super::element::{Element, bad_syntax};
use super::plain::{PlainAttribute, TagKind, plain_tag};

/// One schema of XML. It sees each element when that opens and when it closes, unless `scan` has
/// taken the element. It sees the root only when that closes.
pub trait XmlDialect: Default {
    fn open(&mut self, element: &Element, block: &mut Block) -> Result<(), Fault>;

    /// `text` is what follows the element's last child, trimmed.
    fn close(&mut self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault>;

    /// Takes whole children of `parent` from the offset `at` on, and returns the offset after the
    /// last. It must do just what `open` and `close` would, and take only what it is sure of.
    fn scan(&mut self, parent: &str, at: usize, block: &mut Block) -> usize;
}

pub struct XmlWalker<'a> {
    text: &'a str,
    reader: quick_xml::Reader<&'a [u8]>,
    open: Vec<OpenElement<'a>>,
    /// Those of the open elements whose tags are plain.
    attributes: Vec<PlainAttribute<'a>>,
    /// The offset of the current event.
    pub offset: usize,
    /// How many bytes quick-xml has not had to read.
    pub scanned: usize,
    may_scan: bool,
}

struct OpenElement<'a> {
    full_name: &'a str,
    name: &'a str,
    /// Where its start tag lies.
    span: Range<usize>,
    /// Where its attributes start in [`XmlWalker::attributes`], if its tag is plain.
    attributes: Option<usize>,
    has_children: bool,
}

impl XmlWalker<'_> {
    pub fn new(text: &str) -> XmlWalker<'_> {
        // quick-xml would skip a further byte order mark without counting it.
        let rest = text.trim_start_matches('\u{FEFF}');
        let mut reader = quick_xml::Reader::from_str(text);
        reader.stream().consume(text.len() - rest.len());
        // It does not see every tag, so the walker matches their names.
        let config = reader.config_mut();
        (config.check_end_names, config.allow_unmatched_ends) = (false, true);
        let (open, attributes) = Default::default();
        XmlWalker { text, reader, open, attributes, offset: 0, scanned: 0, may_scan: true }
    }
}

impl<'a> XmlWalker<'a> {
    #[cfg(test)]
    pub fn without_scanning(mut self) -> Self {
        *self.reader.config_mut() = Default::default();
        Self { may_scan: false, ..self }
    }

    pub fn first_root(&mut self) -> Result<&'a str, Fault> {
        self.next_root()?.ok_or_else(|| bad_syntax("it has no XML element"))
    }

    /// Opens the next root element, and returns its name.
    pub fn next_root(&mut self) -> Result<Option<&'a str>, Fault> {
        loop {
            match self.next()? {
                Event::Start(root) | Event::Empty(root) => {
                    return Ok(Some(self.push(root.name().into_inner().len(), None)));
                }
                Event::End(tag) => {
                    return Err(ill_formed(IllFormedError::UnmatchedEndTag(tag.to_string())));
                }
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
    }

    /// Reads to the end of the root that is open.
    pub fn document<D: XmlDialect>(&mut self, block: &mut Block) -> Result<(), Fault> {
        let deepest = block.rows.input.spec.settings.limits.xml_depth;
        let (mut dialect, mut text) = (D::default(), Cow::Borrowed(""));
        block.start_document(self.open[0].name);
        if self.text[..self.position()].ends_with("/>") {
            return self.close(&mut dialect, "", block);
        }
        while let Some(&OpenElement { full_name: open, .. }) = self.open.last() {
            let first_attribute = self.attributes.len();
            let ((kind, name_length), attributes) = match self.next_plain_tag(open, &mut text) {
                Some(tag) => (tag, Some(first_attribute)),
                None => (self.next_tag(open, &mut text)?, None),
            };
            if kind == TagKind::End {
                self.close(&mut dialect, text.trim_ascii(), block)?;
            } else if self.open.len() >= deepest {
                let detail = format!("elements nest over {deepest} deep; raise limits.xml_depth");
                return Err(Reason::Limit.because(detail));
            } else {
                self.push(name_length, attributes);
                dialect.open(&self.innermost(), block)?;
                if kind == TagKind::Empty {
                    self.offset = self.position();
                    self.close(&mut dialect, "", block)?;
                } else if self.open.len() < deepest {
                    self.scan(&mut dialect, block);
                }
            }
            text = "".into();
        }
        Ok(())
    }

    #[inline(always)]
    fn close(
        &mut self,
        dialect: &mut impl XmlDialect,
        text: &str,
        block: &mut Block,
    ) -> Result<(), Fault> {
        dialect.close(&self.innermost(), text, block)?;
        if let Some(first) = self.open.pop().and_then(|closed| closed.attributes) {
            self.attributes.truncate(first);
        }
        self.scan(dialect, block);
        Ok(())
    }

    /// Reads up to the next tag, and returns its kind and the length of its name. `text` gets what
    /// lies before it, and `open` is the name that an end tag must have.
    fn next_tag(&mut self, open: &str, text: &mut Cow<'a, str>) -> Result<(TagKind, usize), Fault> {
        loop {
            match self.next()? {
                Event::Start(tag) => return Ok((TagKind::Start, tag.name().into_inner().len())),
                Event::Empty(tag) => return Ok((TagKind::Empty, tag.name().into_inner().len())),
                Event::End(tag) if &*tag == open => return Ok((TagKind::End, open.len())),
                Event::End(tag) => {
                    let (expected, found) = (open.into(), tag.to_string());
                    return Err(ill_formed(IllFormedError::MismatchedEndTag { expected, found }));
                }
                Event::Text(more) => *text += more.into_inner(),
                Event::CData(more) => *text += more.into_inner(),
                Event::GeneralRef(reference) => push_reference(text.to_mut(), &reference)?,
                Event::Eof => {
                    let name = self.innermost().name;
                    return Err(bad_syntax(format!("it is cut short: it ends inside <{name}>")));
                }
                _ => {}
            }
        }
    }

    /// As [`Self::next_tag`], if that tag is plain and only bare text lies before it.
    #[inline(always)]
    fn next_plain_tag(&mut self, open: &str, text: &mut Cow<'a, str>) -> Option<(TagKind, usize)> {
        let (at, attributes) = (self.position(), self.attributes.len());
        let rest = self.may_scan.then(|| &self.text[at..])?;
        let gap =
            if rest.starts_with('<') { 0 } else { memchr::memchr2(b'<', b'&', rest.as_bytes())? };
        let Some((kind, name_length, length)) = plain_tag(&rest[gap..], open, &mut self.attributes)
        else {
            self.attributes.truncate(attributes);
            return None;
        };
        (*text, self.offset) = (rest[..gap].into(), at + gap);
        self.skip(gap + length);
        Some((kind, name_length))
    }

    #[inline(always)]
    fn skip(&mut self, length: usize) {
        self.reader.stream().consume(length);
        self.scanned += length;
    }

    #[inline(always)]
    fn scan(&mut self, dialect: &mut impl XmlDialect, block: &mut Block) {
        let at = self.position();
        let Some(parent) = self.open.last_mut().filter(|_| self.may_scan) else { return };
        let length = dialect.scan(parent.name, at, block) - at;
        parent.has_children |= length > 0;
        self.skip(length);
    }

    #[inline(always)]
    fn position(&self) -> usize {
        self.reader.buffer_position() as usize
    }

    fn next(&mut self) -> Result<Event<'a>, Fault> {
        self.offset = self.position();
        self.reader.read_event().map_err(|error| self.explain(error))
    }

    fn explain(&self, error: quick_xml::Error) -> Fault {
        use SyntaxError::*;
        let place = match error {
            quick_xml::Error::Syntax(UnclosedComment) => "a comment",
            quick_xml::Error::Syntax(InvalidBangMarkup) if self.text.len() - self.offset > 2 => {
                return bad_syntax(error);
            }
            // All other errors of this kind mean that the text ended first.
            quick_xml::Error::Syntax(_) => "a tag",
            other => return bad_syntax(other),
        };
        bad_syntax(format!("it is cut short: it ends inside {place}"))
    }

    /// Opens an element, and returns its name without a prefix.
    #[inline(always)]
    fn push(&mut self, name_length: usize, attributes: Option<usize>) -> &'a str {
        let full_name = &self.text[self.offset + "<".len()..][..name_length];
        let prefixed = attributes.is_none().then(|| full_name.split_once(':')).flatten();
        let name = prefixed.map_or(full_name, |(_, name)| name);
        if let Some(parent) = self.open.last_mut() {
            parent.has_children = true;
        }
        let span = self.offset..self.position();
        self.open.push(OpenElement { full_name, name, span, attributes, has_children: false });
        name
    }

    #[inline(always)]
    fn innermost(&self) -> Element<'_> {
        let mut outwards = self.open.iter().rev();
        let (own, parent) = (&self.open[self.open.len() - 1], outwards.nth(1));
        Element {
            text: self.text,
            name_length: own.full_name.len(),
            plain_attributes: own.attributes.map(|first| &self.attributes[first..]),
            name: own.name,
            parent: parent.map_or("", |parent| parent.name),
            section: self.open.get(1).map_or("", |section| section.name),
            span: own.span.start..self.position(),
            content: own.span.end..self.offset,
            parent_offset: parent.map_or(0, |parent| parent.span.start),
            has_children: own.has_children,
        }
    }
}

fn ill_formed(error: IllFormedError) -> Fault {
    bad_syntax(quick_xml::Error::IllFormed(error))
}

fn push_reference(text: &mut String, reference: &BytesRef) -> Result<(), Fault> {
    let character = reference.resolve_char_ref().map_err(bad_syntax)?;
    match (character, quick_xml::escape::resolve_xml_entity(reference)) {
        (Some(character), _) => text.push(character),
        (None, Some(entity)) => text.push_str(entity),
        (None, None) => {
            return Err(bad_syntax(format!("the entity &{}; is not expanded", &**reference)));
        }
    }
    Ok(())
}
