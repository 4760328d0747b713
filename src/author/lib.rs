//! Tools for a spec's author. They decode files as a run would, and need no lake.

mod diff;
mod dump;
mod first_spec;
mod infer;
mod inspect;
mod sample;

pub use diff::{ChangeEffect, diff};
pub use first_spec::{FirstSpec, first_spec};
pub use infer::infer;
pub use inspect::{InspectFilter, inspect};
pub use sample::try_sample;

#[cfg(test)]
mod tests;
