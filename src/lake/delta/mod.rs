//! One Delta table: the files of its log, and what they say.

mod log;

mod columns;
mod store;

mod table;

pub(crate) use columns::field;
pub(crate) use log::{LOG, LogFile, MARKER, missing_from_log, step_in_entry};
pub use table::{Table, scan};
