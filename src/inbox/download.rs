//! The bytes of a file on a server, as they arrive.

use std::fs::File;
use std::io::Write;

use ranlake_base::{Error, Result};
use ranlake_unpack::MappedFile;

use super::delivery::{DeliveryBytes, OpenOutcome};

/// A larger download goes to a nameless temporary file, so that its size costs no memory.
pub const LARGEST_IN_MEMORY: u64 = 1 << 20;

pub enum Download {
    InMemory(Vec<u8>),
    Spooled(File),
}

impl Download {
    pub fn with_size(size: u64) -> Result<Self> {
        if size <= LARGEST_IN_MEMORY {
            return Ok(Self::InMemory(Vec::with_capacity(size as usize)));
        }
        tempfile::tempfile().map(Self::Spooled).map_err(Error::at(std::env::temp_dir()))
    }

    pub fn add(&mut self, piece: &[u8]) -> Result<()> {
        let written = match self {
            Self::InMemory(bytes) => bytes.write_all(piece),
            Self::Spooled(file) => file.write_all(piece),
        };
        written.map_err(Error::at(std::env::temp_dir()))
    }

    pub fn finish(self) -> Result<OpenOutcome> {
        Ok(OpenOutcome::Open(match self {
            Self::InMemory(bytes) => DeliveryBytes::InMemory(bytes.into()),
            Self::Spooled(file) => DeliveryBytes::Mapped(MappedFile::new(&file)?, None),
        }))
    }
}
