//! Why input is set aside. Bad input is never an error: it gets a verdict, and the job goes on.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How much of the input a fault rejects: a whole archive, a file, a record or one row.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Archive,
    File,
    Record,
    Row,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    GzipCrc,
    Truncated,
    #[default]
    BadArchive,
    Limit,
    Checksum,
    BadHeader,
    BadTime,
    BadFraming,
    BadSyntax,
    Unsupported,
    UnknownItem,
    UnknownVersion,
    BadLength,
    DuplicateRecord,
    OutOfRange,
    CheckFailed,
    BadValue,
    BadNotice,
    LostRecords,
    NoMatch,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What is wrong with a piece of input, and where.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}: {detail}")]
pub struct Fault {
    pub reason: Reason,
    pub detail: String,
    /// Bytes from the start of the file.
    pub offset: Option<u64>,
    /// The bytes of the record or row.
    pub bytes: Option<Vec<u8>>,
}

impl Reason {
    #[rustfmt::skip]
    pub const ALL: [Self; 20] = [
        Self::GzipCrc, Self::Truncated, Self::BadArchive, Self::Limit, Self::Checksum, Self::BadHeader, Self::BadTime,
        Self::BadFraming, Self::BadSyntax, Self::Unsupported, Self::UnknownItem, Self::UnknownVersion, Self::BadLength,
        Self::DuplicateRecord, Self::OutOfRange, Self::CheckFailed, Self::BadValue, Self::BadNotice, Self::LostRecords,
        Self::NoMatch,
    ];

    /// What an operator should do about input that was rejected for this reason.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::GzipCrc | Self::Truncated | Self::BadArchive => "have the archive sent again",
            Self::BadNotice => {
                "if its file is wanted, give --fetch-from and `reprocess --quarantined`; else `dismiss` it"
            }
            Self::LostRecords => "have those files sent again, then `dismiss` this",
            Self::NoMatch => "mend source.members and run again, or `dismiss` it",
            Self::Checksum => "have the file sent again, or mend [binary.checksum]",
            Self::BadHeader | Self::BadFraming | Self::BadSyntax => {
                "`ranlake inspect` shows where; mend the spec, or have it sent again"
            }
            Self::BadTime => "mend the station's clock or the spec, then `reprocess --quarantined`",
            Self::Limit => "raise [limits] or --memory, and run again",
            Self::Unsupported => "have it sent in a format that ranlake reads",
            Self::DuplicateRecord => "the first was loaded; ask the vendor why it came twice",
            Self::UnknownItem | Self::UnknownVersion | Self::BadLength => {
                "add or mend its layout, then `reprocess --quarantined`"
            }
            Self::OutOfRange | Self::CheckFailed | Self::BadValue => {
                "if the rule is wrong, mend it, then `reprocess --quarantined`"
            }
        }
    }

    /// Whether reading the same bytes again, with another spec or `--fetch-from`, may load them.
    pub fn is_mendable(self) -> bool {
        use Reason::*;
        !matches!(
            self,
            GzipCrc
                | Truncated
                | BadArchive
                | LostRecords
                | NoMatch
                | Limit
                | Unsupported
                | DuplicateRecord
        )
    }

    /// A fault with this reason. A long `detail` is cut short.
    pub fn because(self, detail: impl fmt::Display) -> Fault {
        const LONGEST_DETAIL: usize = 500;
        let mut detail = detail.to_string();
        detail.truncate(detail.floor_char_boundary(LONGEST_DETAIL));
        Fault { reason: self, detail, offset: None, bytes: None }
    }
}

impl Fault {
    pub fn at(self, offset: usize) -> Self {
        Self { offset: Some(offset as u64), ..self }
    }

    /// Keeps the start of `bytes` as evidence.
    pub fn with_evidence(self, bytes: &[u8]) -> Self {
        const MOST_BYTES: usize = 4096;
        Self { bytes: Some(bytes[..bytes.len().min(MOST_BYTES)].to_vec()), ..self }
    }
}

/// What became of a file's records and rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub records: u64,
    pub records_loaded: u64,
    pub records_rejected: u64,
    /// Records that were skipped on purpose: by `source.unknown`, or because only some items were
    /// asked for.
    pub records_ignored: u64,
    /// All rows in the records that were loaded.
    pub rows: u64,
    pub rows_loaded: u64,
    pub rows_rejected: u64,
    /// Rows that were loaded although they fail a check whose action is `warn`.
    pub rows_warned: u64,
    /// Values that were out of range, and were loaded as NULL.
    pub values_nulled: u64,
}

impl Tally {
    pub fn adds_up(&self) -> bool {
        self.records == self.records_loaded + self.records_rejected + self.records_ignored
            && self.rows == self.rows_loaded + self.rows_rejected
    }
}
