//! Storage: Parquet files, Delta tables, the ledger, and the commit that spans them.
//!
//! Readers and writers both start from a [`Snapshot`]. Every writer then goes through
//! [`Lake::write`]. This stage carries out changes; what is to change is decided above it.
//!
//! Each module below imports only those before it.

mod storage;

mod ids;

mod stats;

mod state;

pub mod parquet;
mod writer;

mod delta;
mod rows;

pub mod ledger;
mod scratch;
mod snapshot;

mod handle;
pub mod query;

mod merge;
mod pieces;
mod rewrite;
mod tables;

mod commit;
mod sweep;

pub use commit::Draft;
#[cfg(test)]
pub use delta::Table;
pub use delta::scan;
pub use handle::{Lake, Options};
pub use ids::RangeSet;
pub use merge::Merge;
pub use parquet::{Reader, conform};
pub use rewrite::{Edit, Stations};
pub(crate) use rows::table;
pub use rows::{Row, from_batch};
pub use snapshot::{Reads, Snapshot};
pub use state::{FORMAT_VERSION, Owner, State, hidden_table, item_table};
pub use stats::{Filter, Stats};
#[cfg(test)]
pub use storage::Durable;
pub use storage::{REQUESTS, Storage, odd_key_behind};
pub use sweep::Swept;
pub use tables::Tables;
pub use writer::{DataFile, Writer, Written};
