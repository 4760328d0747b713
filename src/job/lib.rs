//! The commands that write a lake: `run`, `watch`, `reprocess` and `maintain`.
//!
//! ```text
//! plan      intake, reprocess    which archives to read, from the inboxes and the ledger
//! execute   load, cluster        archives to new files that no table names yet
//! commit    commit               which of their rows show, and which stored ones give way
//! ```
//!
//! `steps` takes those three in turn, a bounded step at a time. `command` has the order in which
//! each command does things. Each module below imports only those before it.

pub mod trial;

mod load;

mod executor;

#[cfg(feature = "cluster")]
pub mod cluster;

mod retention;

mod running;

mod batches;
mod cursors;
mod pending;

mod commit;
mod steps;

mod dismiss;
mod intake;
mod maintain;
mod reprocess;

mod command;
mod watch;

pub use dismiss::dismiss;
pub use executor::{Executor, LocalExecutor};
pub use load::{LoadContext, Loaded, Unit};
pub use maintain::MaintenanceSummary;
pub use reprocess::ReprocessRequest;
pub use running::Job;
pub use watch::{PollResult, Watcher};

#[cfg(test)]
mod tests;
