//! Parquet, a row group at a time.
//!
//! The pages are built here because the library's writer has no shortcut for runs, and keeps a
//! megabyte for each open column. A finished row group is only bytes, so a file can be put
//! together from new ones and from those of another file, without decoding either.

mod bits;
mod column;
mod dictionary;
mod file;
mod group;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod values;

pub use group::{CHUNK_METADATA, RowGroup};
pub use read::{ParquetReader, conform, text_dictionary};
pub use schema::FileSchema;
