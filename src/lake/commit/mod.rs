//! The one way to write, across many tables.
//!
//! ```text
//! plan      read a snapshot, which records what is read
//! execute   write and sync new files, which no table names yet, and describe the changes in a draft
//! commit    1. If others have committed since, check that what was read still stands; else plan again.
//!           2. Put `_steps/n` if it is absent, n being one more than the last finished step. This is
//!              the commit point, and the only lock: a writer that loses goes back to 1.
//!           3. Commit once to each table whose marker is below n, with marker n. Anyone may do this
//!              for a writer that died.
//! ```

mod step;

mod entry;

mod finish;

mod head;
mod verify;

mod draft;

mod write;

pub use draft::Draft;
