//! Plain or compressed bytes as one stream, with both checksums advanced as each block comes out.

use std::io::{self, Read};

use ranlake_base::verdict::{Fault, Reason};

use super::checksum::{ByteSums, Kernel};
use super::compressor::Compressor;
use super::decompressor::Decompressor;
use super::stray::is_stray_after;

/// Small enough to be still in the second-level cache when the checksums read it.
const BLOCK: usize = 256 << 10;

/// Reads fail with a [`Fault`] inside the error, and then go on failing with the same one.
pub struct Stream<'a> {
    input: &'a [u8],
    state: StreamState,
    room: usize,
    /// The CRC-32 and the length of what the current decompressor has written.
    crc: u32,
    length: u64,
    sums: ByteSums,
}

enum StreamState {
    Plain,
    /// At the start of a compressed stream. A file may be several of them in a row.
    Before(Compressor),
    Decoding(Decompressor, Container),
    Ended {
        with_stray_bytes: bool,
    },
    Failed(Fault),
}

/// What holds the compressed data, which decides how its end is verified.
#[derive(Clone, Copy)]
enum Container {
    File(Compressor),
    Zip { crc: u32 },
}

impl<'a> Stream<'a> {
    pub fn plain(input: &'a [u8]) -> Self {
        Self::new(input, StreamState::Plain)
    }

    /// Decompresses `input`, if it starts as a compressed file does. Up to `room` bytes may be held,
    /// to do that faster.
    pub fn unpacking(input: &'a [u8], room: usize) -> Self {
        let state = Compressor::detect(input).map_or(StreamState::Plain, StreamState::Before);
        let mut stream = Self::new(input, state);
        stream.room = room;
        stream
    }

    /// The data of a zip's member, whose directory promises `crc`.
    pub fn zipped(input: &'a [u8], decompressor: Decompressor, crc: u32) -> Self {
        Self::new(input, StreamState::Decoding(decompressor, Container::Zip { crc }))
    }

    fn new(input: &'a [u8], state: StreamState) -> Self {
        Self { input, state, room: 0, crc: 0, length: 0, sums: ByteSums::default() }
    }

    /// Input bytes not yet consumed.
    pub fn remaining(&self) -> usize {
        self.input.len()
    }

    /// Whether the compressed data has marked its own end, and no stray bytes followed.
    pub fn ended_cleanly(&self) -> bool {
        matches!(self.state, StreamState::Ended { with_stray_bytes: false })
    }

    /// The sums of what was read since the last call.
    pub fn take_sums(&mut self) -> ByteSums {
        std::mem::take(&mut self.sums)
    }

    fn fill(&mut self, block: &mut [u8]) -> Result<usize, Fault> {
        loop {
            let (step, container) = match &mut self.state {
                StreamState::Failed(fault) => return Err(fault.clone()),
                StreamState::Ended { .. } => return Ok(0),
                StreamState::Plain => {
                    let filled = self.input.read(block).unwrap_or(0);
                    self.sums.append(ByteSums::from_bytes(&block[..filled]));
                    return Ok(filled);
                }
                &mut StreamState::Before(compressor) => {
                    let decompressor = compressor.start(&mut self.input, self.room)?;
                    self.state = StreamState::Decoding(decompressor, Container::File(compressor));
                    (self.crc, self.length) = (0, 0);
                    continue;
                }
                StreamState::Decoding(decompressor, container) => {
                    (decompressor.decompress(self.input, block)?, *container)
                }
            };
            self.input = &self.input[step.read..];
            self.length += step.written as u64;
            Kernel::best().advance(&mut self.crc, &mut self.sums, &block[..step.written]);
            if step.ended {
                let next = self.close(container)?;
                if let StreamState::Decoding(decompressor, _) =
                    std::mem::replace(&mut self.state, next)
                {
                    decompressor.recycle();
                }
            } else if step.read == 0 && step.written == 0 {
                return Err(Reason::Truncated.because("the compressed data is cut short"));
            }
            if step.written > 0 {
                return Ok(step.written);
            }
        }
    }

    /// Verifies the output of a decompressor that has ended, and returns the next state.
    fn close(&mut self, container: Container) -> Result<StreamState, Fault> {
        let compressor = match container {
            Container::Zip { crc } if crc == self.crc => {
                return Ok(StreamState::Ended { with_stray_bytes: false });
            }
            Container::Zip { crc } => {
                let detail = format!("zip promises CRC-32 {crc:08x}, and holds {:08x}", self.crc);
                return Err(Reason::Checksum.because(detail));
            }
            Container::File(compressor) => compressor,
        };
        // The other decompressors verify their own trailers.
        if compressor == Compressor::Gzip {
            self.check_gzip_trailer()?;
        }
        let rest = std::mem::take(&mut self.input);
        let Some(padding) = rest.iter().position(|&byte| byte != 0) else {
            return Ok(StreamState::Ended { with_stray_bytes: false });
        };
        if let Some(next) = Compressor::detect(&rest[padding..]) {
            self.input = &rest[padding..];
            Ok(StreamState::Before(next))
        } else if is_stray_after(compressor, rest) {
            Ok(StreamState::Ended { with_stray_bytes: true })
        } else {
            Err(Reason::BadArchive.because(format!(
                "{} bytes follow the compressed data, and look like more whose start is damaged",
                rest.len()
            )))
        }
    }

    fn check_gzip_trailer(&mut self) -> Result<(), Fault> {
        let (trailer, rest) = (self.input.split_first_chunk())
            .ok_or_else(|| Reason::Truncated.because("it ends before its gzip CRC-32"))?;
        let trailer = u64::from_le_bytes(*trailer);
        let stored = (trailer as u32, (trailer >> 32) as u32);
        let found = (self.crc, self.length as u32);
        if stored != found {
            return Err(Reason::GzipCrc.because(format!(
                "gzip promises {} bytes with CRC-32 {:08x}, and holds {} with {:08x}",
                stored.1, stored.0, found.1, found.0
            )));
        }
        self.input = rest;
        Ok(())
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(BLOCK);
        if length == 0 {
            return Ok(0);
        }
        self.fill(&mut buffer[..length]).map_err(|fault| {
            self.state = StreamState::Failed(fault.clone());
            io::Error::other(fault)
        })
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        if let StreamState::Decoding(decompressor, _) =
            std::mem::replace(&mut self.state, StreamState::Plain)
        {
            decompressor.recycle();
        }
    }
}

/// The fault inside a read error. Errors of the tar reader mean a bad archive.
pub fn fault_in(error: io::Error) -> Fault {
    error.downcast().unwrap_or_else(|error| Reason::BadArchive.because(error))
}
