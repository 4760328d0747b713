//! Which stations reported in each hour, and which should have.
//!
//! An hour's rows follow from the ledger and from the previous hour's rows. So a change is carried
//! forward hour by hour, until an hour comes out the same as it is stored.

mod directory;
mod hour;
mod ledger;
mod tables;
mod update;

pub use directory::Directory;
pub use ledger::{NewestData, newest_data, read_coverage};
pub use tables::{Completeness, Report, WEEK};
pub(crate) use update::NewReports;
