//! The bytes of an archive that lay inside another. A large one waits in a nameless temporary file,
//! so that its size costs no memory.

use std::io::{self, Read, Write};

use ranlake_base::verdict::Fault;
use tempfile::{SpooledData, SpooledTempFile};

use super::MappedFile;
use super::chunk::too_large;
use super::stream::fault_in;

const LARGEST_IN_MEMORY: usize = 2 << 20;

pub enum Spool {
    InMemory(Vec<u8>),
    Mapped(MappedFile),
}

impl Spool {
    /// Reads `reader` to its end. A [`Fault`] means bad or too large input, and an I/O error that
    /// the temporary file failed.
    pub fn from_reader(mut reader: impl Read, limit: usize) -> io::Result<Result<Self, Fault>> {
        let (mut spool, mut length) = (SpooledTempFile::new(LARGEST_IN_MEMORY), 0);
        let mut block = [0; 32 << 10];
        loop {
            match reader.read(&mut block) {
                Err(error) => return Ok(Err(fault_in(error))),
                Ok(0) => break,
                Ok(read) if length + read > limit => return Ok(Err(too_large(limit))),
                Ok(read) => {
                    spool.write_all(&block[..read]).map_err(in_temporary_folder)?;
                    length += read;
                }
            }
        }
        Ok(Ok(match spool.into_inner() {
            SpooledData::InMemory(bytes) => Self::InMemory(bytes.into_inner()),
            SpooledData::OnDisk(file) => Self::Mapped(MappedFile::new(&file)?),
        }))
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::InMemory(bytes) => bytes,
            Self::Mapped(map) => map.bytes(),
        }
    }

    /// Gives back the pages read so far.
    pub fn release(&self) {
        if let Self::Mapped(map) = self {
            map.release();
        }
    }
}

fn in_temporary_folder(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let message = format!("cannot keep an inner archive in {}: {error}", folder.display());
    io::Error::new(error.kind(), message)
}
