//! What every stage shares: errors, verdicts on bad input, the memory budget and the threads.
//!
//! This crate knows nothing of specs, files or tables, and must not depend on Arrow, DataFusion or
//! deltalake: every other crate waits for it to compile.

mod error;
mod memory;
mod range_set;
pub mod runtime;
mod server_url;
pub mod verdict;

pub use error::{Error, Result};
pub use memory::Memory;
pub use range_set::RangeSet;
pub use server_url::parse_server_url;
