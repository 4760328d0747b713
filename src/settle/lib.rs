//! Decides which copy of a file wins, and which value shows when several files give one.
//!
//! Rows of the ledger and the keys of samples go in. Decisions come out: which files are
//! superseded, and which rows move between an item's table and its hidden table. The caller
//! carries them out. This crate must not know of storage or the clock, and its decisions must not
//! depend on the order in which files were loaded.
//!
//! | Module | Answers |
//! |---|---|
//! | `order` | Which of two files is newer? Files of equal content rank as one |
//! | `parts` | What is replaced as a whole, and when does one such part replace another? |
//! | [`copies`] | Which files does a newer copy replace, whole or station by station? |
//! | [`damaged`] | Which new file was sent to replace a damaged one in quarantine? |
//! | [`overlaps`] | Where may the remaining files give a value twice, going by the ledger alone? |
//! | [`values`] | In such a place, which row's value of each counter shows, and which is hidden? |
//! | [`names`] | Have two loads given one name to different counters? |

mod order;
mod parts;

pub mod copies;
pub mod damaged;
pub mod names;
pub mod overlaps;
pub mod values;

pub use order::{CandidateFile, FileCounters, ranks};
