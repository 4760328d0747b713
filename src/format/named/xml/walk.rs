//! Walks the elements of a document, and shows each to a dialect.

use std::borrow::Cow;
use std::io::BufRead;

use quick_xml::errors::SyntaxError;
use quick_xml::events::{BytesRef, BytesStart, Event};
use ranlake_base::verdict::{Fault, Reason};

use super::block::Block;
use super::element::{Element, bad_syntax};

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
    /// The offset of the current event.
    pub offset: usize,
    /// How many bytes [`XmlDialect::scan`] has taken.
    pub scanned: usize,
    may_scan: bool,
}

struct OpenElement<'a> {
    tag: BytesStart<'a>,
    name: &'a str,
    offset: usize,
    has_children: bool,
}

impl XmlWalker<'_> {
    pub fn new(text: &str) -> XmlWalker<'_> {
        // quick-xml would skip a further byte order mark without counting it.
        let rest = text.trim_start_matches('\u{FEFF}');
        let mut reader = quick_xml::Reader::from_str(text);
        reader.stream().consume(text.len() - rest.len());
        reader.config_mut().expand_empty_elements = true;
        XmlWalker { text, reader, open: Vec::new(), offset: 0, scanned: 0, may_scan: true }
    }
}

impl<'a> XmlWalker<'a> {
    #[cfg(test)]
    pub fn without_scanning(self) -> Self {
        Self { may_scan: false, ..self }
    }

    pub fn first_root(&mut self) -> Result<&'a str, Fault> {
        self.next_root()?.ok_or_else(|| bad_syntax("it has no XML element"))
    }

    /// Opens the next root element, and returns its name.
    pub fn next_root(&mut self) -> Result<Option<&'a str>, Fault> {
        loop {
            match self.next()? {
                Event::Start(root) => return Ok(Some(self.push(root))),
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
    }

    /// Reads to the end of the root that is open.
    pub fn document<D: XmlDialect>(&mut self, block: &mut Block) -> Result<(), Fault> {
        let deepest = block.rows.input.spec.settings.limits.xml_depth;
        let (mut dialect, mut text) = (D::default(), Cow::Borrowed(""));
        block.start_document();
        while !self.open.is_empty() {
            match self.next()? {
                Event::Start(_) if self.open.len() >= deepest => {
                    let detail =
                        format!("elements nest over {deepest} deep; raise limits.xml_depth");
                    return Err(Reason::Limit.because(detail));
                }
                Event::Start(tag) => {
                    self.push(tag);
                    dialect.open(&self.innermost(), block)?;
                    text = "".into();
                    // The end of `<a/>` is still to come, though its bytes have been read.
                    if self.open.len() < deepest && !self.text[..self.position()].ends_with("/>") {
                        self.scan(&mut dialect, block);
                    }
                }
                Event::End(_) => {
                    dialect.close(&self.innermost(), text.trim_ascii(), block)?;
                    self.open.pop();
                    text = "".into();
                    self.scan(&mut dialect, block);
                }
                Event::Text(more) => text += more.into_inner(),
                Event::CData(more) => text += more.into_inner(),
                Event::GeneralRef(reference) => push_reference(text.to_mut(), &reference)?,
                Event::Eof => {
                    let name = self.innermost().name;
                    return Err(bad_syntax(format!("it is cut short: it ends inside <{name}>")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn scan(&mut self, dialect: &mut impl XmlDialect, block: &mut Block) {
        let at = self.position();
        let Some(parent) = self.open.last_mut().filter(|_| self.may_scan) else { return };
        let length = dialect.scan(parent.name, at, block) - at;
        parent.has_children |= length > 0;
        self.reader.stream().consume(length);
        self.scanned += length;
    }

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
    fn push(&mut self, tag: BytesStart<'a>) -> &'a str {
        let name = &self.text[self.offset + "<".len()..][..tag.name().into_inner().len()];
        let colon = name.bytes().position(|byte| byte == b':');
        let name = colon.map_or(name, |colon| &name[colon + 1..]);
        if let Some(parent) = self.open.last_mut() {
            parent.has_children = true;
        }
        self.open.push(OpenElement { tag, name, offset: self.offset, has_children: false });
        name
    }

    fn innermost(&self) -> Element<'_> {
        let mut outwards = self.open.iter().rev();
        let (own, parent) = (&self.open[self.open.len() - 1], outwards.nth(1));
        Element {
            tag: &own.tag,
            name: own.name,
            parent: parent.map_or("", |parent| parent.name),
            section: self.open.get(1).map_or("", |section| section.name),
            span: own.offset..self.position(),
            parent_offset: parent.map_or(0, |parent| parent.offset),
            has_children: own.has_children,
        }
    }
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
