//! Tools for a spec's author. They decode files as a run would, and need no lake.

mod diff;
mod dump;
mod infer;
mod inspect;
mod sample;
mod start;

pub use diff::{Effect, diff};
pub use infer::infer;
pub use inspect::{Selection, inspect};
pub use sample::try_sample;
pub use start::{Start, start};
