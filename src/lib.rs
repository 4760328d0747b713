//! ranlake turns a mobile network's base-station logs into Delta Lake tables.
//!
//! Its interfaces are the command line, the spec language and the lake. [`main`] is all of its Rust API.
//!
//! # From the inbox to a commit
//!
//! ```text
//! inbox/09.tar.gz
//!    │  unpack   map, inflate once, verify the CRC-32 and each member's sum in one SIMD pass
//!    ▼
//! chunk of members
//!    │  format   frame binary, XML or delimited files
//!    ▼
//! records (file, object, time, item, version, offset, length)
//!    │  rules    join them to the rule tables, reshape them to samples, evaluate fields and checks
//!    ▼
//! rows for each item, and rejections
//!    │  lake     write Parquet files that no table names yet
//!    ▼
//! outcome
//!    │  job      choose the newest copy of each file, retract the others, commit one step
//!    ▼
//! items/*, archives, files, quarantine, runs, changes
//!    │  derive   follow `changes`
//!    ▼
//! rollups/*, completeness, alerts
//! ```
//!
//! `spec` comes before them all. `author`, `simulate`, `serve` and `cli` come after. A stage
//! imports only those before it.

mod author;
mod cli;
mod derive;
mod error;
mod format;
mod inbox;
mod job;
mod lake;
mod memory;
mod query;
mod rules;
mod runtime;
mod serve;
mod settle;
mod simulate;
mod spec;
mod unpack;
mod verdict;

#[cfg(test)]
mod proofs;

pub use cli::main;

/// What the benches measure. It may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::lake::parquet::FileSchema;
    pub use crate::spec::{Column, Kind, Schema};
    pub use crate::unpack::{ByteSums, Kernel};
}
