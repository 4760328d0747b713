//! The files of a Delta log that ranlake writes, and the checksum that it puts into each.

use std::collections::BTreeSet;

use bytes::Bytes;
use ranlake_base::{Error, Result};
use ranlake_storage::Storage;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::seal::{Seal, SealState};

pub const LOG: &str = "_delta_log";

/// The application id of the `txn` action in which each log entry records its step. That step
/// number is the table's *marker*.
pub const MARKER: &str = "ranlake";

/// A file of the log, with its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogFile {
    Entry(u64),
    Checkpoint(u64),
    /// `_last_checkpoint`, which only spares readers a listing.
    Hint,
}

impl LogFile {
    pub fn from_path(path: &str) -> Option<Self> {
        let name = path.rsplit_once(LOG)?.1.strip_prefix('/')?;
        match name.split_once('.') {
            Some((version, "json")) => version.parse().ok().map(Self::Entry),
            Some((version, "checkpoint.parquet")) => version.parse().ok().map(Self::Checkpoint),
            _ => (name == "_last_checkpoint").then_some(Self::Hint),
        }
    }

    /// The file's path in the table whose path is `table`.
    pub fn path(self, table: impl std::fmt::Display) -> String {
        match self {
            Self::Entry(version) => format!("{table}/{LOG}/{version:020}.json"),
            Self::Checkpoint(version) => format!("{table}/{LOG}/{version:020}.checkpoint.parquet"),
            Self::Hint => format!("{table}/{LOG}/_last_checkpoint"),
        }
    }

    /// The file's kind of seal, and where in `bytes` that goes.
    fn seal_and_place(self, bytes: &[u8]) -> (Seal, usize) {
        match self {
            Self::Entry(_) => (Seal::JSON, r#"{"commitInfo":{"#.len()),
            Self::Hint => (Seal::JSON, 1),
            Self::Checkpoint(_) => {
                let length =
                    |&[a, b, c, d, ..]: &[u8; 8]| u32::from_le_bytes([a, b, c, d]) as usize + 8;
                (Seal::GAP, bytes.len().saturating_sub(bytes.last_chunk().map_or(0, length)))
            }
        }
    }

    pub fn sealed(self, bytes: &[u8]) -> Bytes {
        let (seal, place) = self.seal_and_place(bytes);
        seal.insert(bytes, place).into()
    }

    /// Returns whether the file has a checksum. One without any must at least be whole.
    pub fn verify(self, table: &Storage, bytes: &[u8]) -> Result<bool> {
        let (seal, place) = self.seal_and_place(bytes);
        let is_parquet = matches!(self, Self::Checkpoint(_));
        let is_json = || {
            let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
            !bytes.is_empty() && values.all(|value| value.is_ok())
        };
        match seal.check(bytes, if is_parquet { seal.find(bytes, place) } else { place }) {
            SealState::Intact => Ok(true),
            SealState::Absent if if is_parquet { bytes.ends_with(b"PAR1") } else { is_json() } => {
                Ok(false)
            }
            SealState::Absent => Err(Error::damaged(self.path(table), "it is not whole")),
            SealState::Broken => Err(Error::damaged(self.path(table), "it fails its checksum")),
        }
    }
}

/// The step that wrote this log entry, if ranlake did.
pub fn step_in_entry(entry: &[u8]) -> Option<u64> {
    let lines = entry.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"{\"txn\""));
    let mut actions = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    actions.find(|action| action["txn"]["appId"] == MARKER)?["txn"]["version"].as_u64()
}

/// The first file that the log of `table` lacks, if it is to reach the version `last`.
pub fn missing_from_log(table: &Storage, last: u64) -> Result<Option<Error>> {
    let log = table.child(LOG)?;
    let names: BTreeSet<_> =
        log.list()?.into_iter().map(|file| file.location.to_string()).collect();
    // Another engine's checkpoints may have other endings.
    let versions = |kind: &'static str| {
        let of_kind = names
            .iter()
            .filter(move |name| name.get(20..).is_some_and(|rest| rest.starts_with(kind)));
        of_kind.filter_map(|name| name[..20].parse().ok()).collect::<BTreeSet<u64>>()
    };
    let (entries, checkpoints) = (versions(".json"), versions(".checkpoint"));
    let hint =
        log.get("_last_checkpoint")?.filter(|bytes| LogFile::Hint.verify(table, bytes).is_ok());
    let hinted =
        hint.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok()?["version"].as_u64());
    let first = checkpoints
        .last()
        .map_or(0, |&newest| entries.first().map_or(newest, |&first| first.min(newest)));
    let mut needed = first..=entries.last().map_or(last, |&newest| newest.max(last));
    let checkpoint =
        hinted.filter(|version| !checkpoints.contains(version)).map(LogFile::Checkpoint);
    let missing = checkpoint
        .or_else(|| needed.find(|version| !entries.contains(version)).map(LogFile::Entry));
    Ok(missing.map(|file| Error::missing(file.path(table))))
}
