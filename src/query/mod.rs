//! Answers from the lake: SQL, status and metrics. This stage only reads.

pub mod export;
pub mod metrics;
pub mod sql;
mod status;

pub use status::Status;
