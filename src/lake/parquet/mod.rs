//! Reads and writes Parquet, a row group at a time.
//!
//! Pages are encoded here because the `parquet` crate's writer has no shortcut for runs of equal
//! values, and keeps a megabyte for each open column. A finished row group is only bytes, so a file
//! can be put together from new row groups and from those of another file, without decoding any of
//! them.

mod bits;
mod checksums;
mod column;
mod dictionary;
mod file;
mod group;
mod read;
mod schema;
mod stored;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use checksums::is_own_name;
pub use file::AssembledFile;
pub use group::{CHUNK_METADATA, RowGroup};
pub use read::{ParquetReader, conform, text_dictionary};
pub use schema::FileSchema;
pub use stored::{FileAddress, StoredFile};
