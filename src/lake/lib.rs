//! Delta tables of Parquet files, and the commit that changes many of them as one step.
//!
//! Arrow batches, ledger rows and [`Edit`]s go in, and become data files and log entries. A
//! [`Snapshot`] gives them back as of one step. This crate only carries out changes. It must not
//! know why they are made: nothing of deliveries, file formats, which copy wins, or SQL.
//!
//! A reader starts from [`Lake::snapshot`]. A writer calls [`Lake::write`] with a function that
//! reads a snapshot and describes its changes in a [`Draft`]. `commit/mod.rs` has the protocol.
//!
//! Each module imports only those above it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `health` | How each inbox was when a run last looked at it |
//! | `ids` | Ids that are never given out twice |
//! | `seal` | The checksum in a log entry or a step |
//! | `stats` | The bounds of a file's columns, and the [`Filter`]s that skip files by them |
//! | `data_file` | [`DataFile`]: what a table's log records of one file |
//! | [`parquet`] | The encoder and reader of row groups, and their checksums |
//! | `writer` | [`DataFileWriter`], which gathers row groups and uploads them as files |
//! | `delta` | [`Table`]: one Delta table and its live files |
//! | `scratch` | The files that have been written for the next step |
//! | `snapshot` | [`Snapshot`], and its record of what was read |
//! | `handle` | [`Lake`] and its options |
//! | `merge` | Sorts small files into large ones |
//! | `pieces` | Splits the rows of a rewritten file by time |
//! | `rewrite` | Applies an [`Edit`] to a data file |
//! | `commit` | [`Draft`], the commit point, and finishing a step in each table |
//! | `file_list` | A table's files as of one step, and their copy in `_steps` |
//! | `listings` | The lists of files that a handle keeps, and saves for the next run |
//! | `damage` | Verifies every file, and makes a damaged lake readable again |
//! | `sweep` | Deletes what no reader can still need |

mod health;
mod ids;
mod seal;

mod stats;

mod data_file;

pub mod parquet;
mod writer;

mod delta;

mod rows;
mod scratch;
mod snapshot;

mod handle;

mod merge;
mod pieces;
mod rewrite;

mod commit;

mod file_list;
mod listings;

mod damage;
mod sweep;

#[cfg(test)]
mod tests;

pub use commit::{Draft, DraftBase, DraftPart};
pub use damage::Findings;
pub use data_file::DataFile;
pub use delta::{Table, scan};
pub use handle::{Lake, LakeOptions};
pub use health::Health;
pub use listings::SAVED_LISTINGS;
pub use merge::Merge;
pub use parquet::{ParquetReader, conform};
pub use rewrite::{Edit, StationsByFile};
pub use rows::RowWriter;
pub use snapshot::{Snapshot, from_batch};
pub use stats::{Bound, Filter, Stats};
pub use sweep::{Sweep, Swept};
pub use writer::{DataFileWriter, Written};
