//! Simulated networks, for demos, tests and benchmarks.
//!
//! A [`Scenario`] goes in: a number of stations, a range of time and a seed. Archives are written
//! to an inbox, and their totals come back. The same scenario always gives the same values.
//!
//! This crate must not know the lake, the job or the clock.
//!
//! | Module | What it holds |
//! |---|---|
//! | `binary` | [`generate`]: files that fit any binary spec, with planted faults if wanted |
//! | [`named`] | XML and delimited files with made-up counters, and the demo's two vendors |
//! | `scenario` | What both share: the scenario, seeded random numbers and `.tar.gz` archives |

mod binary;
pub mod named;
mod scenario;
#[cfg(test)]
mod tests;

pub use binary::{Generated, generate};
pub use scenario::Scenario;
