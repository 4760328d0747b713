//! `[binary]`: how a binary file is framed.

use chrono::format::StrftimeItems;
use schemars::JsonSchema;
use serde::Deserialize;

use super::types::Literal;
use super::{ByteOrder, Scalar, Source, Type};

/// The names of the parts that together give a time, where no part is named `time`.
pub const CALENDAR: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];

/// How a binary file is framed: a header, records, and a trailer.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Binary {
    pub byte_order: ByteOrder,
    pub header: Vec<Part>,
    /// What comes before each payload.
    pub record: Vec<Part>,
    /// What comes after each payload, outside its length.
    pub record_trailer: Vec<Part>,
    pub trailer: Vec<Part>,
    /// Whether a record's `length` counts its own header.
    pub length_includes_header: bool,
    /// Each record is padded, outside its length, to a multiple of this.
    pub align: Option<std::num::NonZeroU16>,
    /// A byte that is passed over wherever a record would start.
    pub filler: Option<u8>,
    pub checksum: Option<Checksum>,
    pub record_checksum: Option<Checksum>,
}

/// One value of a header or trailer. Its name gives its role.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["type"]))]
pub struct Part {
    pub name: String,
    /// `u1` to `u64`, `i1` to `i64`, `bcd`, `text`, `utf16` or `skip`.
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub ty: Type,
    /// In bytes, for `bcd`, `text`, `utf16` and `skip`.
    size: Option<usize>,
    byte_order: Option<ByteOrder>,
    /// The only value that a sound file has here.
    pub equals: Option<Literal>,
    /// `unix_seconds`, `unix_millis`, or a strftime pattern for text or BCD digits.
    pub time: Option<String>,
    /// Multiplies the number, as for a length in words.
    pub scale: Option<i64>,
    /// Is added to the number, after `scale`.
    pub add: i64,
    /// Its place in its header or trailer.
    #[serde(skip)]
    pub scalar: Scalar,
}

/// How the part named `checksum` is computed.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Checksum {
    pub algorithm: Algorithm,
    /// Of a one's-complement sum: 16, the default, or 32.
    pub word_bits: Option<usize>,
    pub covers: Covers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    /// RFC 1071.
    #[default]
    OnesComplement,
    /// As in gzip, over all but the checksum itself.
    Crc32,
    /// Of the bytes, cut to the width of the part.
    Sum,
    /// Of the bytes.
    Xor,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Covers {
    #[default]
    All,
    /// What lies between the header and the trailer.
    Payload,
}

impl Part {
    pub fn find<'a>(parts: &'a [Self], name: &str) -> Option<&'a Self> {
        parts.iter().find(|part| part.name == name)
    }

    /// The bytes that a header or trailer takes.
    pub fn width(parts: &[Self]) -> usize {
        parts.last().map_or(0, |part| part.scalar.bytes().end)
    }

    fn place(&mut self, bit: usize, order: ByteOrder) -> Result<(), String> {
        let bits = self.ty.width(self.size)?;
        self.scalar = Scalar { ty: self.ty, order: self.byte_order.unwrap_or(order), bit, bits };
        let is_pattern =
            |time: &str| time.contains('%') && StrftimeItems::new(time).parse().is_ok();
        let message = match self.time.as_deref() {
            _ if !self.ty.is_number() && !bit.is_multiple_of(8) => {
                "this starts inside a byte; fill the byte with a bit field"
            }
            _ if matches!(self.ty, Type::F32 | Type::F64) => {
                "a part cannot be a float; use `skip` to pass over one"
            }
            _ if self.scale == Some(0) => "a scale of 0 leaves nothing; leave it out",
            _ if self.name == "checksum" && !self.ty.is_integer() => {
                "a checksum is a number; use a type such as u16"
            }
            None if self.name == "time" && (self.ty.is_text() || self.ty == Type::Bcd) => {
                "this time has no format; add one, such as time = \"%Y%m%d%H%M\""
            }
            None | Some("unix_seconds" | "unix_millis") => return Ok(()),
            Some(time) if is_pattern(time) => return Ok(()),
            Some(_) => "unknown time format; use unix_seconds, unix_millis or a strftime pattern",
        };
        Err(message.into())
    }
}

impl Binary {
    /// Works out where each part lies, and reports each mistake with its path in `spec.toml`.
    pub(super) fn check(&mut self, source: &Source, wrong: &dyn Fn(&str, &str)) {
        let sections = [
            ("header", &mut self.header),
            ("record", &mut self.record),
            ("record_trailer", &mut self.record_trailer),
            ("trailer", &mut self.trailer),
        ];
        for (section, parts) in sections {
            let mut bit = 0;
            for index in 0..parts.len() {
                let (path, name) = (format!("binary.{section}.{index}"), &parts[index].name);
                if parts[index].ty != Type::Skip
                    && !name.is_empty()
                    && Part::find(&parts[..index], name).is_some()
                {
                    wrong(&path, &format!("the part `{name}` comes twice; rename one"));
                }
                parts[index]
                    .place(bit, self.byte_order)
                    .unwrap_or_else(|message| wrong(&path, &message));
                bit += parts[index].scalar.bits;
            }
            if bit % 8 != 0 {
                wrong(
                    &format!("binary.{section}"),
                    &format!("it ends inside a byte; add a part of type u{}", 8 - bit % 8),
                );
            }
        }
        self.check_roles(source, wrong);
        self.check_sums(wrong);
    }

    fn check_roles(&self, source: &Source, wrong: &dyn Fn(&str, &str)) {
        let in_file = |name: &str| {
            self.file_part(name).is_some() || source.name_groups().any(|group| group == name)
        };
        if !in_file("station") {
            wrong(
                "binary.header",
                "files have no `station`; give a part, or a group of source.name_pattern, that name",
            );
        }
        let in_record = |name: &str| Part::find(&self.record, name).is_some();
        let has_time =
            |has: &dyn Fn(&str) -> bool| has("time") || CALENDAR[..3].iter().copied().all(has);
        if !has_time(&in_file) && !has_time(&in_record) {
            wrong(
                "binary.header",
                "neither files nor records have a `time`; give a part that name, or add `year`, `month` and `day`",
            );
        }
        if source.period.is_none() && !in_file("period") {
            wrong("source", "files have no period; give `period`, the seconds that a file covers");
        }
        let has_version = in_file("version") || in_record("version");
        if source.versions != Default::default() && !has_version {
            wrong("source.versions", "files have no `version`; give a part that name");
        }
    }

    fn check_sums(&self, wrong: &dyn Fn(&str, &str)) {
        let in_record =
            Part::find(&self.record, "checksum").or(Part::find(&self.record_trailer, "checksum"));
        for (path, checksum, part) in [
            ("binary.checksum", self.checksum, self.file_part("checksum")),
            ("binary.record_checksum", self.record_checksum, in_record),
        ] {
            let bits = checksum.and_then(|checksum| checksum.word_bits).unwrap_or(16);
            let message = match (
                checksum.map(|checksum| checksum.algorithm),
                part.map(|part| part.scalar),
            ) {
                (None, None) | (Some(Algorithm::None), _) => continue,
                (None, Some(_)) => format!(
                    "a `checksum` part has no algorithm; add [{path}], with algorithm = \"none\" to pass over it"
                ),
                (Some(_), None) => {
                    "there is no checksum to compare with; name a part `checksum`".into()
                }
                _ if bits != 16 && bits != 32 => {
                    "unknown word size; use word_bits = 16 or 32".into()
                }
                (_, Some(part)) if part.bit % 8 != 0 || part.bits % 8 != 0 => {
                    "the checksum is not whole bytes; mend its part".into()
                }
                (Some(Algorithm::OnesComplement), Some(part)) if part.bits < bits => {
                    format!(
                        "the `checksum` part has {} bits, and words have {bits}; make them agree",
                        part.bits
                    )
                }
                _ => continue,
            };
            wrong(path, &message);
        }
    }

    pub fn file_part(&self, name: &str) -> Option<&Part> {
        Part::find(&self.header, name).or(Part::find(&self.trailer, name))
    }
}
