//! Simulated networks, for demos, tests and benchmarks.

mod binary;
pub mod named;
mod scenario;
#[cfg(test)]
mod tests;

pub use binary::{Generated, generate};
pub use scenario::Scenario;
