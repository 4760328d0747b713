//! The commands that write to a lake: `run`, `watch`, `reprocess`, `maintain`, `repair` and `dismiss`.
//!
//! A spec, a lake and its inboxes go in. Committed steps come out, and a summary of what the run
//! did. This crate calls the other stages in order. It must not know the command line: it prints
//! no results, chooses no exit code, and is given its clock.
//!
//! Start at [`Job`], and at `command.rs`, which has the order in which each command does things.
//! A load has three phases. `steps` repeats the last two until all that was planned is loaded:
//!
//! ```text
//! plan      intake, pending, cursors    what is new in the inboxes, compared with the ledger
//!           reprocess, batches          or else which stored files to read again
//! execute   load                        archives to data files that are in no table yet
//!           rows                        takes out the rows that give way to newer files
//!           executor, cluster           in this process, or on a Ballista cluster
//! commit    commit                      which files count, going by the ledger
//! ```
//!
//! | Other module | Does |
//! |---|---|
//! | `running` | Holds the state of a run, and records it in the table `runs` |
//! | `watch` | Polls the inboxes, and waits for uploads to finish |
//! | `maintain`, `retention` | Expire old days and merge small files |
//! | `repair` | Reads again what a damaged lake has lost |
//! | `dismiss` | Clears the faults that will not be mended |
//! | [`trial`] | Decodes a file as a run would, but without a lake |
//!
//! Each module below imports only those before it.

pub mod trial;

mod load;
mod rows;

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
mod maintain;
mod reprocess;

mod intake;

mod repair;

mod command;
mod watch;

pub use dismiss::dismiss;
pub use executor::{Executor, LocalExecutor};
pub use maintain::MaintenanceSummary;
pub use reprocess::ReprocessRequest;
pub use running::Job;
pub use watch::{PollResult, Watcher};

#[cfg(test)]
mod tests;
