//! What a lake records about itself, as plain values: the rows of its own tables, the state that
//! each step leaves, and the summary of a run.
//!
//! This crate must not know how they are stored, so that `settle` can use it without deltalake.

mod row;
mod state;
mod summary;
mod tables;

pub use row::TableRow;
pub use state::{FORMAT_VERSION, Owner, SpecInUse, State, TableState, hidden_table, item_table};
pub use summary::{Counts, Outcome, Summary, must_equal};
pub use tables::{
    ArchiveRow, ChangeRow, FileRow, LoadStatus, QuarantineRow, RawRow, RunRow, StationStretch,
    is_ledger,
};
