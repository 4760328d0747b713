//! XML, in whichever dialect its root element names. No DTD, schema or entity is ever loaded.

mod block;
mod mdc;
mod meas;
mod omes;
mod pm_file;

use std::borrow::Cow;

use quick_xml::XmlVersion;
use quick_xml::events::{BytesRef, BytesStart, Event};

use super::Rows;
use crate::format::Parts;
use crate::verdict::{Fault, Reason};

/// Sees each element twice, by its local name and its parent's.
trait Dialect {
    fn open(&mut self, element: &Element, rows: &mut Rows) -> Result<(), Fault>;
    /// `text` is what follows the element's last child, trimmed.
    fn close(&mut self, element: &Element, text: &str, rows: &mut Rows) -> Result<(), Fault>;
}

struct Element<'a> {
    tag: &'a BytesStart<'a>,
    name: &'a str,
    parent: &'a str,
    offset: usize,
}

impl Element<'_> {
    fn attribute(&self, name: &str) -> Result<Option<Cow<'_, str>>, Fault> {
        for attribute in self.tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(bad_syntax)?;
            if attribute.key.local_name().into_inner() == name {
                return attribute
                    .normalized_value(XmlVersion::Implicit1_0)
                    .map(Some)
                    .map_err(bad_syntax);
            }
        }
        Ok(None)
    }

    /// Empty if the attribute is absent.
    fn text(&self, name: &str) -> Result<String, Fault> {
        Ok(self.attribute(name)?.unwrap_or_default().trim().into())
    }

    /// An attribute that numbers a counter.
    fn position(&self, name: &str) -> Result<Option<u32>, Fault> {
        // Most of a file is `<r p="12">`, which is worth reading without the attribute parser.
        let usual = || {
            self.tag
                .attributes_raw()
                .strip_prefix(' ')?
                .strip_prefix(name)?
                .strip_prefix("=\"")?
                .strip_suffix('"')?
                .parse()
                .ok()
        };
        if let Some(position) = usual() {
            return Ok(Some(position));
        }
        let number = |text: Cow<str>| {
            text.trim().parse().map_err(|_| bad_syntax(format!("{name}=\"{text}\" is no position")))
        };
        self.attribute(name)?.map(number).transpose()
    }
}

fn bad_syntax(detail: impl std::fmt::Display) -> Fault {
    Reason::BadSyntax.because(detail)
}

/// The character set that a declaration names. One that reads as ASCII cannot be in UTF-16.
pub fn declared_encoding(bytes: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let Ok(Event::Decl(declaration)) =
        quick_xml::Reader::from_reader(bytes.trim_ascii_start()).read_event()
    else {
        return None;
    };
    declaration.encoder().map(encoding_rs::Encoding::output_encoding)
}

pub fn read(text: &str, parts: &Parts, rows: &mut Rows) -> Result<(), Fault> {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut walk = Walk { reader, open: Vec::new(), offset: 0 };
    let station = parts.station().unwrap_or_default();
    let mut documents = 0;
    let read = loop {
        let root = match walk.next_root() {
            Ok(Some(root)) => root,
            Ok(None) if documents == 0 => break Err(bad_syntax("it has no XML element")),
            other => break other.map(drop),
        };
        let read = match root.local_name().into_inner() {
            "measCollecFile" | "measDataFile" => {
                walk.document(root, meas::Meas::new(&station), rows)
            }
            "mdc" => walk.document(root, mdc::Mdc::new(&station), rows),
            "OMeS" => walk.document(root, omes::Omes::new(&station), rows),
            "PmFile" => walk.document(root, pm_file::PmFile::new(&station), rows),
            other => Err(Reason::Unsupported
                .because(format!("its root element <{other}> is of no known dialect"))),
        };
        if read.is_err() {
            break read;
        }
        documents += 1;
    };
    read.map_err(|fault| fault.at(walk.offset))
}

struct Walk<'a> {
    reader: quick_xml::Reader<&'a [u8]>,
    /// The elements that are open, with their offsets.
    open: Vec<(BytesStart<'a>, usize)>,
    /// Of the event at hand.
    offset: usize,
}

impl<'a> Walk<'a> {
    fn next(&mut self) -> Result<Event<'a>, Fault> {
        self.offset = self.reader.buffer_position() as usize;
        self.reader.read_event().map_err(bad_syntax)
    }

    fn next_root(&mut self) -> Result<Option<BytesStart<'a>>, Fault> {
        loop {
            match self.next()? {
                Event::Start(root) => return Ok(Some(root)),
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
    }

    fn document(
        &mut self,
        root: BytesStart<'a>,
        mut dialect: impl Dialect,
        rows: &mut Rows,
    ) -> Result<(), Fault> {
        let deepest = rows.input.spec.settings.limits.xml_depth;
        let mut text = String::new();
        self.open.push((root, self.offset));
        while !self.open.is_empty() {
            match self.next()? {
                Event::Start(_) if self.open.len() >= deepest => {
                    return Err(Reason::Limit.because(format!(
                        "elements nest over {deepest} deep; raise limits.xml_depth"
                    )));
                }
                Event::Start(tag) => {
                    self.open.push((tag, self.offset));
                    dialect.open(&self.innermost(), rows)?;
                    text.clear();
                }
                Event::End(_) => {
                    dialect.close(&self.innermost(), text.trim_ascii(), rows)?;
                    self.open.pop();
                    text.clear();
                }
                Event::Text(more) => text.push_str(&more),
                Event::CData(more) => text.push_str(&more),
                Event::GeneralRef(reference) => push_reference(&mut text, &reference)?,
                Event::Eof => {
                    return Err(bad_syntax(format!("it ends inside <{}>", self.innermost().name)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn innermost(&self) -> Element<'_> {
        let (outer, (tag, offset)) =
            (self.open.len().checked_sub(2), &self.open[self.open.len() - 1]);
        let parent = outer.map_or("", |outer| local_name(&self.open[outer].0));
        Element { tag, name: local_name(tag), parent, offset: *offset }
    }
}

fn local_name<'a>(tag: &'a BytesStart) -> &'a str {
    let name = tag.name().into_inner();
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

fn push_reference(text: &mut String, reference: &BytesRef) -> Result<(), Fault> {
    match (
        reference.resolve_char_ref().map_err(bad_syntax)?,
        quick_xml::escape::resolve_xml_entity(reference),
    ) {
        (Some(character), _) => text.push(character),
        (None, Some(entity)) => text.push_str(entity),
        (None, None) => {
            return Err(bad_syntax(format!("the entity &{}; is not expanded", &**reference)));
        }
    }
    Ok(())
}
