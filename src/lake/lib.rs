//! Storage: Parquet files, Delta tables, the ledger, and the commit that spans them.
//!
//! Readers and writers both start from a [`Snapshot`]. Every writer then goes through
//! [`Lake::write`]. This stage carries out changes; what is to change is decided above it.
//!
//! Each module below imports only those before it.

mod health;
mod ids;

mod stats;

mod data_file;

pub mod parquet;
mod writer;

mod delta;

mod scratch;
mod snapshot;

mod handle;

mod merge;
mod pieces;
mod rewrite;

mod commit;
mod sweep;

#[cfg(test)]
mod tests;

pub use commit::Draft;
pub use data_file::DataFile;
pub use delta::{Table, scan};
pub use handle::{Lake, LakeOptions};
pub use health::Health;
pub use merge::Merge;
pub use parquet::{ParquetReader, conform};
pub use rewrite::{Edit, StationsByFile};
pub use snapshot::{Reads, Snapshot, from_batch};
pub use stats::{Bound, Filter, Stats};
pub use sweep::Swept;
pub use writer::{DataFileWriter, Written};
