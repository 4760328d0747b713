//! Why input is set aside. Bad input is never an error: it gets a verdict, and the job goes on.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How much a fault costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Archive,
    File,
    Record,
    Row,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    GzipCrc,
    Truncated,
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

/// What is wrong with something, and where.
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
    pub fn showing(self, bytes: &[u8]) -> Self {
        const MOST_BYTES: usize = 4096;
        Self { bytes: Some(bytes[..bytes.len().min(MOST_BYTES)].to_vec()), ..self }
    }
}
