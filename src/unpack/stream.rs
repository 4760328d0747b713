//! Plain or gzipped bytes as one stream, with both checksums advanced as each block comes out.

use std::io::{self, Read};

use flate2::{Decompress, FlushDecompress, Status};

use super::checksum::{ByteSums, Kernel};
use crate::verdict::{Fault, Reason};

/// Small enough to be still in the second-level cache when the checksums read it.
const BLOCK: usize = 256 << 10;

pub fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1F, 0x8B])
}

/// Reads fail with a [`Fault`] inside the error, and then go on failing with the same one.
pub struct Stream<'a> {
    input: &'a [u8],
    state: State,
    /// Of the current gzip member.
    crc: u32,
    sums: ByteSums,
}

enum State {
    Plain,
    BetweenMembers,
    /// Raw deflate, so that the decoder does not compute the CRC a second time.
    Inflating(Decompress),
    Failed(Fault),
}

impl<'a> Stream<'a> {
    pub fn new(input: &'a [u8], gzip: bool) -> Self {
        let state = if gzip { State::BetweenMembers } else { State::Plain };
        Self { input, state, crc: 0, sums: ByteSums::default() }
    }

    /// Input bytes not yet consumed.
    pub fn remaining(&self) -> usize {
        self.input.len()
    }

    /// The sums of what was read since the last call.
    pub fn take_sums(&mut self) -> ByteSums {
        std::mem::take(&mut self.sums)
    }

    fn fill(&mut self, block: &mut [u8]) -> Result<usize, Fault> {
        loop {
            let (filled, ended) = match &mut self.state {
                State::Failed(fault) => return Err(fault.clone()),
                State::Plain => {
                    let filled = self.input.read(block).unwrap_or(0);
                    self.sums.append(ByteSums::of(&block[..filled]));
                    return Ok(filled);
                }
                State::BetweenMembers if self.input.iter().all(|&byte| byte == 0) => {
                    self.input = &[];
                    return Ok(0);
                }
                State::BetweenMembers => {
                    self.start_member()?;
                    continue;
                }
                State::Inflating(decoder) => inflate(decoder, &mut self.input, block)?,
            };
            Kernel::best().advance(&mut self.crc, &mut self.sums, &block[..filled]);
            if let Some(length) = ended {
                self.end_member(length)?;
            }
            if filled > 0 {
                return Ok(filled);
            }
        }
    }

    fn start_member(&mut self) -> Result<(), Fault> {
        let parser = flate2::bufread::GzDecoder::new(self.input);
        let (parsed, magic) = (parser.header().is_some(), is_gzip(self.input));
        self.input = parser.into_inner();
        if !parsed {
            return Err(if magic && self.input.is_empty() {
                Reason::Truncated.because("it ends inside a gzip header")
            } else {
                Reason::BadArchive.because("what should be a gzip header is not one")
            });
        }
        (self.state, self.crc) = (State::Inflating(Decompress::new(false)), 0);
        Ok(())
    }

    fn end_member(&mut self, length: u64) -> Result<(), Fault> {
        let (trailer, rest) = (self.input.split_first_chunk())
            .ok_or_else(|| Reason::Truncated.because("it ends before its gzip CRC-32"))?;
        let trailer = u64::from_le_bytes(*trailer);
        let (stored, found) = ((trailer as u32, (trailer >> 32) as u32), (self.crc, length as u32));
        if stored != found {
            return Err(Reason::GzipCrc.because(format!(
                "gzip promises {} bytes with CRC-32 {:08x}, and holds {} with {:08x}",
                stored.1, stored.0, found.1, found.0
            )));
        }
        (self.state, self.input) = (State::BetweenMembers, rest);
        Ok(())
    }
}

/// Returns the bytes written, and the gzip member's whole length if it has ended.
fn inflate(
    decoder: &mut Decompress,
    input: &mut &[u8],
    block: &mut [u8],
) -> Result<(usize, Option<u64>), Fault> {
    let before = (decoder.total_in(), decoder.total_out());
    let status = (decoder.decompress(input, block, FlushDecompress::None)).map_err(|error| {
        Reason::BadArchive.because(format!("the gzip data is damaged: {error}"))
    })?;
    let (read, written) = (decoder.total_in() - before.0, decoder.total_out() - before.1);
    *input = &input[read as usize..];
    match status {
        Status::StreamEnd => Ok((written as usize, Some(decoder.total_out()))),
        _ if read == 0 && written == 0 => {
            Err(Reason::Truncated.because("the gzip data is cut short"))
        }
        _ => Ok((written as usize, None)),
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(BLOCK);
        if length == 0 {
            return Ok(0);
        }
        self.fill(&mut buffer[..length]).map_err(|fault| {
            self.state = State::Failed(fault.clone());
            io::Error::other(fault)
        })
    }
}

/// The fault inside a read error. Errors of the tar and zip readers mean a bad archive.
pub fn fault_in(error: io::Error) -> Fault {
    error.downcast().unwrap_or_else(|error| Reason::BadArchive.because(error))
}
