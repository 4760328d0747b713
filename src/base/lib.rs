//! What every stage shares: errors, verdicts on bad input, the memory budget and the threads.
//!
//! No data flows through this crate. It must not read a spec, a file or a table, and must
//! not depend on Arrow, DataFusion or deltalake, because every other crate waits for it to compile.
//!
//! | Module | Holds |
//! |---|---|
//! | `error` | [`Error`]: a failure of the job itself, by what the operator should do |
//! | [`verdict`] | Why bad input is set aside. That is never an error, and the job goes on |
//! | `memory` | [`Memory`]: how `--memory` is divided |
//! | [`runtime`] | The tokio runtime, thread pools, and the request to stop |
//! | `range_set` | [`RangeSet`]: a set of ids or times |
//! | `plural` | [`counted`]: `1 file`, `2 files` |
//! | `server_url` | [`parse_server_url`], whose errors show no secret |

mod error;
mod memory;
mod plural;
mod range_set;
pub mod runtime;
mod server_url;
pub mod verdict;

pub use error::{Error, Result};
pub use memory::Memory;
pub use plural::counted;
pub use range_set::RangeSet;
pub use server_url::parse_server_url;
