//! Which copy of a file wins, and which value.
//!
//! These are plain functions of ledger rows and keys. They know no storage and no clock, and the
//! order in which files arrived cannot matter to them.
//!
//! ```text
//! order      ranks files; those of equal content are one
//! copies     a newer copy replaces an older one, whole or station by station
//! damaged    a sound copy ends a damaged one's wait in quarantine
//! overlaps   from the ledger alone: where the files that are left may give a value twice
//! values     there, the newest value of each counter shows, and the others are hidden
//! names      two loads may have given one name to different counters
//! ```

mod order;

pub mod copies;
pub mod damaged;
pub mod names;
pub mod overlaps;
pub mod values;

pub use order::{CandidateFile, CopyRule, ranks};
