//! Tools for the author of a spec.
//!
//! Specs and sample files go in. A new spec comes out, or a report for a person to read. The tools
//! decode files with the same code as a run, so what they show is what a run would load. They must
//! not open a lake or know the command line.
//!
//! | Function | Command | Does |
//! |---|---|---|
//! | [`InitRequest::first_spec`] | `init` | Proposes a spec for the files in an inbox |
//! | [`infer()`] | `spec infer` | Writes rule tables for the counters in sample files |
//! | [`try_sample`] | `spec check --sample` | Counts what a run would load and reject |
//! | [`inspect()`] | `inspect` | Shows a file's rows; `dump` adds the bytes of a binary file |
//! | [`diff()`] | `spec diff` | Says what a change of spec means for a lake |

mod diff;
mod dump;
mod infer;
mod init;
mod inspect;
mod sample;

pub use diff::{ChangeEffect, diff};
pub use infer::infer;
pub use init::{ColumnFlags, FirstSpec, InitRequest};
pub use inspect::{InspectFilter, inspect};
pub use sample::try_sample;

#[cfg(test)]
mod tests;
