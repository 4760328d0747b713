//! The checksums that cover every byte that a reader takes from a data file.
//!
//! The footer lists the CRC-32 of each column chunk, and the file's name ends with the CRC-32 of
//! the footer. So a reader checks exactly the bytes that it fetches, and other engines see an
//! ordinary file. Parquet's own checksums would leave out the footer and the pages' headers.

use itertools::Itertools;
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use ranlake_spec::base_name;
use uuid::Uuid;

const KEY: &str = "ranlake.crc32";

/// A name such as `0193a5….5d1c09be.parquet`.
pub fn new_name(footer: &[u8]) -> String {
    format!("{}.{:08x}.parquet", Uuid::now_v7(), crc32fast::hash(footer))
}

/// What follows the id in the name of one of ranlake's data files. `None` for any other file.
fn after_id(path: &str) -> Option<&str> {
    let (id, rest) = base_name(path).strip_suffix(".parquet")?.split_at_checked(36)?;
    (Uuid::try_parse(id).ok()?.get_version_num() == 7).then_some(rest)
}

/// The CRC of the file's footer. `None` for a file of another engine, or of lake format 1 or 2.
pub fn in_name(path: &str) -> Option<u32> {
    u32::from_str_radix(after_id(path)?.strip_prefix('.')?, 16).ok()
}

/// Whether `path` is named as ranlake names its data files, unlike a user's own export.
pub fn is_own_name(path: &str) -> bool {
    after_id(path) == Some("") || in_name(path).is_some()
}

/// The footer's entry for the CRCs of all chunks, in the order of the file.
pub fn to_entry(crcs: &[u32]) -> KeyValue {
    KeyValue::new(KEY.into(), format!("{:08x}", crcs.iter().format("")))
}

/// Each chunk's offset and CRC, in the order of the file.
pub fn in_footer(footer: &ParquetMetaData) -> Option<Vec<(u64, u32)>> {
    let entries = footer.file_metadata().key_value_metadata()?;
    let digits = entries.iter().find(|entry| entry.key == KEY)?.value.as_ref()?;
    let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
    let with_crc = |(place, start)| {
        Some((start, u32::from_str_radix(digits.get(8 * place..)?.get(..8)?, 16).ok()?))
    };
    chunks.map(|chunk| chunk.byte_range().0).enumerate().map(with_crc).collect()
}
