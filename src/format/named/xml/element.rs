//! An element, as a dialect sees it.

use std::borrow::Cow;
use std::ops::Range;

use quick_xml::XmlVersion;
use quick_xml::events::BytesStart;
use ranlake_base::verdict::{Fault, Reason};

/// An element and where it lies. All names are without their namespace prefix.
pub struct Element<'a> {
    pub tag: &'a BytesStart<'a>,
    pub name: &'a str,
    pub parent: &'a str,
    /// The child of the root that contains this element, or is this element.
    pub section: &'a str,
    /// The element's bytes in the file, as far as it has been read.
    pub span: Range<usize>,
    pub parent_offset: usize,
    pub has_children: bool,
}

impl Element<'_> {
    fn attribute(&self, name: &str) -> Result<Option<Cow<'_, str>>, Fault> {
        for attribute in self.tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(bad_syntax)?;
            if attribute.key.local_name().into_inner() == name {
                let value = attribute.normalized_value(XmlVersion::Implicit1_0);
                return value.map(Some).map_err(bad_syntax);
            }
        }
        Ok(None)
    }

    /// The trimmed value of an attribute, or an empty string if it is absent.
    pub fn text(&self, name: &str) -> Result<String, Fault> {
        Ok(self.attribute(name)?.unwrap_or_default().trim().into())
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
        self.tag.attributes().with_checks(false).flatten().any(|attribute| holds(&attribute.value))
    }
}

pub fn bad_syntax(detail: impl std::fmt::Display) -> Fault {
    Reason::BadSyntax.because(detail)
}
