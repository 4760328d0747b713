//! What a lake records about itself, as plain values: the rows of its own tables, the state that
//! each step leaves, and the summary of a run.
//!
//! A job fills these values in, `lake` stores them, and later jobs and queries read them back. This
//! crate must not know how they are stored, so that `settle` can use it without deltalake.
//!
//! The names of fields and variants are stored in lakes. Renaming one makes old lakes unreadable.
//!
//! | Module | Holds |
//! |---|---|
//! | `row` | [`TableRow`], and [`table!`], which declares a struct and its table together |
//! | `tables` | The rows of `archives`, `files`, `quarantine`, `runs`, `changes` and `raw` |
//! | `cursor`, `backlog` | How far a topic has been read, and what the derived tables have yet to do |
//! | `notes` | [`Notes`]: those, and the other small values that commit with a step |
//! | `state` | [`State`]: the lake's owner, tables and notes, as of one step |
//! | `summary` | [`Summary`]: a run's counts and its [`Outcome`] |

mod backlog;
mod cursor;
mod loss;
mod notes;
mod row;
mod state;
mod summary;
mod tables;

pub use backlog::{Backlog, DayCheckpoint, Horizon, Progress};
pub use cursor::{AwaitedFile, RecordMark, TopicCursor};
pub use loss::Loss;
pub use notes::{Notes, ReprocessProgress};
pub use row::TableRow;
pub use state::{FORMAT_VERSION, Owner, SpecInUse, State, TableState, hidden_table, item_table};
pub use summary::{Counts, Outcome, Summary, must_equal};
pub use tables::{
    ArchiveRow, ChangeRow, FileRow, LoadStatus, QuarantineRow, RawRow, RunRow, StationStretch,
    is_ledger,
};
