//! Reads the tags that are written in the plainest way, as nearly all are: a name without a prefix, and
//! attributes in double quotes.

use super::tags::starts_with;

#[derive(Clone, Copy, PartialEq)]
pub enum TagKind {
    Start,
    /// Such as `<a/>`.
    Empty,
    End,
}

/// An attribute's name, and its value as it is written.
pub type PlainAttribute<'a> = (&'a str, &'a str);

/// The kind of the plain tag that `text` starts with, and the lengths of its name and of the whole tag.
/// An end tag must have the name `open`. A start tag's attributes are appended to `attributes`.
/// After `None`, the caller must drop what was appended.
#[inline(always)]
pub fn plain_tag<'a>(
    text: &'a str,
    open: &str,
    attributes: &mut Vec<PlainAttribute<'a>>,
) -> Option<(TagKind, usize, usize)> {
    let bytes = text.as_bytes();
    if bytes.starts_with(b"</") {
        let ends_it =
            starts_with(&bytes[2..], open.as_bytes()) && bytes.get(2 + open.len()) == Some(&b'>');
        return ends_it.then_some((TagKind::End, open.len(), open.len() + 3));
    }
    let name = name_end(bytes, 1).filter(|_| bytes[0] == b'<')?;
    let mut at = name;
    loop {
        let space = bytes[at..].iter().take_while(|byte| b" \n\r\t".contains(byte)).count();
        at += space;
        match bytes[at..] {
            [b'>', ..] => return Some((TagKind::Start, name - 1, at + 1)),
            [b'/', b'>', ..] => return Some((TagKind::Empty, name - 1, at + 2)),
            _ if space == 0 => return None,
            _ => {}
        }
        let key = name_end(bytes, at).filter(|&end| bytes[end..].starts_with(b"=\""))?;
        let end = key + 2 + memchr::memchr(b'"', &bytes[key + 2..])?;
        attributes.push((&text[at..key], &text[key + 2..end]));
        at = end + 1;
    }
}

/// The offset of the byte after the name that starts at `start`.
#[inline(always)]
fn name_end(bytes: &[u8], start: usize) -> Option<usize> {
    const IS_IN_NAME: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
            byte += 1;
        }
        table
    };
    let length = bytes.get(start..)?.iter().position(|&byte| !IS_IN_NAME[usize::from(byte)])?;
    (length > 0).then_some(start + length)
}
