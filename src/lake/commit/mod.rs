//! The only way to write to a lake: one step, which may change many tables.
//!
//! ```text
//! plan      Read a snapshot, which records what is read.
//! execute   Write and sync new files, which no table names yet. Describe the changes in a draft.
//! commit    1. If other writers have committed since, check that what was read is unchanged.
//!              If it has changed, plan again.
//!           2. Create `_steps/n`, where n is one more than the last finished step. This is the
//!              commit point, and the only lock: a writer that finds the file there goes to 1.
//!           3. Finish the step: add one log entry, with the marker n, to each changed table
//!              whose marker is below n. Any writer may do this for one that died.
//! ```
//!
//! A table's *marker* is the number of the last step that its Delta log has. It makes sure that no
//! step is applied to a table twice.

mod step;

mod entry;

mod finish;

mod head;
mod verify;

mod draft;

mod share;
mod write;

pub use draft::Draft;
pub use share::{DraftBase, DraftPart};
pub(crate) use step::{Change, HEAD, Rewrite, STEPS, Step, step_path};
pub(crate) use verify::out_of_step;
