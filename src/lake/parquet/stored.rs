//! Fetches the footer and the column chunks of a data file, and verifies them. Every read of a data
//! file comes through here, and so names the file if it is missing or damaged.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{GetOptions, ObjectStoreExt, coalesce_ranges};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use ranlake_base::{Error, Result};
use ranlake_storage::{Storage, absent_as_none};

use super::checksums;
use super::group::FileSlice;

/// Where a data file is, and the size that its table's log gives.
#[derive(Clone)]
pub struct FileAddress {
    pub folder: Storage,
    pub path: String,
    pub size: u64,
}

pub struct StoredFile {
    address: FileAddress,
    pub footer: Arc<ParquetMetaData>,
    /// The last bytes of the file, which were fetched with the footer. For a small file they are
    /// all of it.
    tail: FileSlice,
    /// Each chunk's offset and CRC, if the file has checksums.
    crcs: Option<Vec<(u64, u32)>>,
}

impl std::fmt::Display for FileAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.folder, self.path)
    }
}

impl FileAddress {
    async fn fetch(&self, range: Range<u64>) -> Result<FileSlice> {
        let (store, path, start) = (&self.folder.store, Path::parse(&self.path)?, range.start);
        let error = match store.get_opts(&path, GetOptions::new().with_range(Some(range))).await {
            Ok(answer) => {
                self.check_size(answer.meta.size)?;
                return Ok(FileSlice { start, bytes: answer.bytes().await? });
            }
            Err(error) => Error::from(error),
        };
        // A range beyond the end of a file that was cut short fails like any refused request.
        if matches!(error, Error::Failed(_)) {
            let found = absent_as_none(store.head(&path).await)?;
            self.check_size(found.ok_or_else(|| Error::missing(self))?.size)?;
        }
        Err(error)
    }

    fn check_size(&self, size: u64) -> Result<()> {
        let differs =
            || Error::damaged(self, format!("it has {size} bytes instead of {}", self.size));
        (size == self.size).then_some(()).ok_or_else(differs)
    }

    async fn fetch_last(&self, length: u64) -> Result<FileSlice> {
        self.fetch(self.size.saturating_sub(length)..self.size).await
    }

    /// Reads the footer, with at least the last `prefetch` bytes of the file.
    pub async fn open(self, prefetch: u64) -> Result<StoredFile> {
        let mut tail = self.fetch_last(prefetch).await?;
        let length = tail.bytes.last_chunk().and_then(|end| FooterTail::try_new(end).ok());
        let length = length
            .map(|end| end.metadata_length() + FOOTER_SIZE)
            .filter(|&length| length as u64 <= self.size);
        let length =
            length.ok_or_else(|| Error::damaged(&self, "it does not end with a footer"))?;
        if length > tail.bytes.len() {
            tail = self.fetch_last(length as u64).await?;
        }
        let (bytes, crc) =
            (&tail.bytes[tail.bytes.len() - length..], checksums::in_name(&self.path));
        if crc.is_some_and(|crc| crc != crc32fast::hash(bytes)) {
            return Err(Error::damaged(&self, "its footer fails its checksum"));
        }
        let footer = ParquetMetaDataReader::decode_metadata(&bytes[..length - FOOTER_SIZE]);
        let footer = Arc::new(footer.map_err(|error| Error::damaged(&self, error))?);
        let crcs = crc.and_then(|_| checksums::in_footer(&footer));
        Ok(StoredFile { address: self, footer, tail, crcs })
    }
}

impl StoredFile {
    pub fn has_checksums(&self) -> bool {
        self.crcs.is_some()
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::damaged(&self.address, cause)
    }

    /// Bytes that include `range`. They are not verified.
    pub(super) async fn around(&self, range: Range<u64>) -> Result<FileSlice> {
        match range.start < self.tail.start && !range.is_empty() {
            true => self.address.fetch(range).await,
            false => Ok(self.tail.clone()),
        }
    }

    /// Fails unless `bytes` are those of the chunk at `start`.
    pub(super) fn verify(&self, start: u64, bytes: &[u8]) -> Result<()> {
        match &self.crcs {
            Some(crcs) if crcs.binary_search(&(start, crc32fast::hash(bytes))).is_err() => {
                Err(self.damaged(format!("the column at byte {start} fails its checksum")))
            }
            _ => Ok(()),
        }
    }

    /// The bytes of whole column chunks. Those that lie close together take one request.
    pub async fn chunks(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let fetch = |range: Range<u64>| async move {
            let slice = self.around(range.clone()).await?;
            slice.part(range).ok_or_else(|| self.damaged("a column lies outside it"))
        };
        let gap = if self.address.folder.local_path().is_some() { 16 << 10 } else { 1 << 20 };
        let chunks = coalesce_ranges(ranges, fetch, gap).await?;
        ranges
            .iter()
            .zip(&chunks)
            .try_for_each(|(range, bytes)| self.verify(range.start, bytes))?;
        Ok(chunks)
    }
}
