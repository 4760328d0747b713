//! Finds what is missing or damaged, and makes the tables readable again without it.
//!
//! `survey` only reads. `salvage` commits one step that drops the unsound files, brings each
//! table's log and `_steps` to the same moment, and notes what each table may lack. Bringing those
//! rows back is an ordinary load.

mod survey;

mod salvage;

pub use survey::Findings;
