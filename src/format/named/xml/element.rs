//! An element, as a dialect sees it.

use std::borrow::Cow;
use std::ops::Range;

use quick_xml::XmlVersion;
use quick_xml::events::attributes::Attributes;
use ranlake_base::verdict::{Fault, Reason};

use super::plain::PlainAttribute;

/// An element and where it lies. All names are without their namespace prefix.
pub struct Element<'a> {
    /// The whole file.
    pub text: &'a str,
    /// The length of its name with any prefix.
    pub name_length: usize,
    /// `None` unless the tag is plain.
    pub plain_attributes: Option<&'a [PlainAttribute<'a>]>,
    pub name: &'a str,
    pub parent: &'a str,
    /// The child of the root that contains this element, or is this element.
    pub section: &'a str,
    /// The element's bytes in the file, as far as it has been read.
    pub span: Range<usize>,
    /// The bytes between its tags, once it has closed.
    pub content: Range<usize>,
    pub parent_offset: usize,
    pub has_children: bool,
}

impl Element<'_> {
    fn attributes(&self) -> Attributes<'_> {
        let tag = &self.text[self.span.start + "<".len()..self.content.start - ">".len()];
        let mut attributes =
            Attributes::new(tag.strip_suffix('/').unwrap_or(tag), self.name_length);
        attributes.with_checks(false);
        attributes
    }

    #[inline(always)]
    fn attribute(&self, name: &str) -> Result<Option<Cow<'_, str>>, Fault> {
        // XML replaces references, tabs and line breaks in a value.
        let changes = |value: &str| {
            value.bytes().fold(false, |any, byte| any | (byte < b' ') | (byte == b'&'))
        };
        match self.plain_attributes.map(|all| all.iter().find(|own| own.0 == name)) {
            Some(None) => Ok(None),
            Some(Some(&(_, value))) if !changes(value) => Ok(Some(value.into())),
            _ => self.any_attribute(name),
        }
    }

    fn any_attribute(&self, name: &str) -> Result<Option<Cow<'_, str>>, Fault> {
        for attribute in self.attributes() {
            let attribute = attribute.map_err(bad_syntax)?;
            if attribute.key.local_name().into_inner() == name {
                let value = attribute.normalized_value(XmlVersion::Implicit1_0);
                return value.map(Some).map_err(bad_syntax);
            }
        }
        Ok(None)
    }

    /// The trimmed value of an attribute, or an empty string if it is absent.
    #[inline(always)]
    pub fn text(&self, name: &str) -> Result<Cow<'_, str>, Fault> {
        Ok(match self.attribute(name)?.unwrap_or_default() {
            Cow::Borrowed(value) => value.trim().into(),
            Cow::Owned(value) => value.trim().to_string().into(),
        })
    }

    /// The value of an attribute that numbers a counter, such as `p` in `<r p="7">`.
    pub fn position(&self, name: &str) -> Result<Option<u32>, Fault> {
        let number = |text: Cow<str>| {
            text.trim().parse().map_err(|_| bad_syntax(format!("{name}=\"{text}\" is no position")))
        };
        self.attribute(name)?.map(number).transpose()
    }

    /// Whether `holds` is true for the value of any attribute.
    pub fn has_attribute(&self, holds: impl Fn(&str) -> bool) -> bool {
        self.attributes().flatten().any(|attribute| holds(&attribute.value))
    }
}

pub fn bad_syntax(detail: impl std::fmt::Display) -> Fault {
    Reason::BadSyntax.because(detail)
}
