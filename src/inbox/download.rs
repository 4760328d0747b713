//! The bytes of a file on a server, as they arrive.

use std::fs::File;
use std::io::Write;

use ranlake_base::{Error, Result};
use ranlake_unpack::Map;

use super::place::{Opened, Opening};

/// A larger file goes to a nameless temporary one, so that its size costs no memory.
pub const HELD_BYTES: u64 = 1 << 20;

pub enum Download {
    Held(Vec<u8>),
    Spooled(File),
}

impl Download {
    pub fn of_size(size: u64) -> Result<Self> {
        if size <= HELD_BYTES {
            return Ok(Self::Held(Vec::with_capacity(size as usize)));
        }
        tempfile::tempfile().map(Self::Spooled).map_err(Error::at(std::env::temp_dir()))
    }

    pub fn add(&mut self, piece: &[u8]) -> Result<()> {
        let written = match self {
            Self::Held(bytes) => bytes.write_all(piece),
            Self::Spooled(file) => file.write_all(piece),
        };
        written.map_err(Error::at(std::env::temp_dir()))
    }

    pub fn finish(self) -> Result<Opening> {
        Ok(Opening::Open(match self {
            Self::Held(bytes) => Opened::Held(bytes.into()),
            Self::Spooled(file) => Opened::Mapped(Map::new(&file)?, None),
        }))
    }
}
