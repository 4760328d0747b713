//! The decompressors of several crates, behind one call.

use std::cell::Cell;

use flate2::{Decompress, FlushDecompress};
use liblzma::stream as lzma;
use ranlake_base::verdict::{Fault, Reason};
use zstd::stream::raw::Operation;

use super::inflated::Inflated;

/// The memory that an xz or LZMA decompressor may use. `xz -9` needs half of it, and zstd has the
/// same bound by default.
const LARGEST_WINDOW: u64 = 129 << 20;

thread_local! {
    /// Kept from one file to the next, since a new one costs as much as inflating a small file.
    static SPARE_INFLATER: Cell<Option<Decompress>> = const { Cell::new(None) };
}

pub enum Decompressor {
    /// Copies all of its input.
    Store,
    /// Raw deflate, without gzip's framing, so that flate2 does not compute the CRC a second time.
    Deflate(Decompress),
    /// A deflate stream that is inflated already, and how many of its bytes have been handed out.
    Inflated(Inflated, usize),
    Deflate64(Box<deflate64::InflaterManaged>),
    Bzip2(bzip2::Decompress),
    Lzma(lzma::Stream),
    Zstd(zstd::stream::raw::Decoder<'static>),
}

/// What one call of [`Decompressor::decompress`] did.
pub struct Decompressed {
    pub read: usize,
    pub written: usize,
    pub ended: bool,
}

impl Decompressor {
    pub fn deflate() -> Self {
        Self::Deflate(SPARE_INFLATER.take().unwrap_or_else(|| Decompress::new(false)))
    }

    pub fn deflate64() -> Self {
        Self::Deflate64(Box::new(deflate64::InflaterManaged::new()))
    }

    pub fn bzip2() -> Self {
        Self::Bzip2(bzip2::Decompress::new(false))
    }

    pub fn xz() -> Result<Self, Fault> {
        lzma::Stream::new_stream_decoder(LARGEST_WINDOW, 0).map(Self::Lzma).map_err(lzma_fault)
    }

    /// A decompressor for LZMA data without a header. Without a `length`, the data must mark its
    /// own end.
    pub fn lzma(properties: &[u8], length: Option<u64>) -> Result<Self, Fault> {
        let header = [properties, &length.unwrap_or(u64::MAX).to_le_bytes()].concat();
        let mut stream = lzma::Stream::new_lzma_decoder(LARGEST_WINDOW).map_err(lzma_fault)?;
        stream.process(&header, &mut [0], lzma::Action::Run).map_err(lzma_fault)?;
        Ok(Self::Lzma(stream))
    }

    pub fn zstd() -> Result<Self, Fault> {
        zstd::stream::raw::Decoder::new().map(Self::Zstd).map_err(damaged)
    }

    pub fn decompress(&mut self, input: &[u8], output: &mut [u8]) -> Result<Decompressed, Fault> {
        let between = |before: (u64, u64), after: (u64, u64), ended| Decompressed {
            read: (after.0 - before.0) as usize,
            written: (after.1 - before.1) as usize,
            ended,
        };
        Ok(match self {
            Self::Store => {
                let length = input.len().min(output.len());
                output[..length].copy_from_slice(&input[..length]);
                Decompressed { read: length, written: length, ended: length == input.len() }
            }
            Self::Deflate(state) => {
                let before = (state.total_in(), state.total_out());
                let status = state.decompress(input, output, FlushDecompress::None);
                let ended = status.map_err(damaged)? == flate2::Status::StreamEnd;
                between(before, (state.total_in(), state.total_out()), ended)
            }
            Self::Inflated(whole, done) => {
                let step = Self::Store.decompress(&whole.bytes[*done..], output)?;
                *done += step.written;
                Decompressed { read: if step.ended { whole.packed_length } else { 0 }, ..step }
            }
            Self::Deflate64(state) => {
                let result = state.inflate(input, output);
                if result.data_error {
                    return Err(damaged("it is not Deflate64"));
                }
                let (read, written) = (result.bytes_consumed, result.bytes_written);
                Decompressed { read, written, ended: state.finished() }
            }
            Self::Bzip2(state) => {
                let before = (state.total_in(), state.total_out());
                let status = state.decompress(input, output);
                let ended = status.map_err(damaged)? == bzip2::Status::StreamEnd;
                between(before, (state.total_in(), state.total_out()), ended)
            }
            Self::Lzma(state) => {
                let before = (state.total_in(), state.total_out());
                let status = state.process(input, output, lzma::Action::Run);
                let ended = status.map_err(lzma_fault)? == lzma::Status::StreamEnd;
                between(before, (state.total_in(), state.total_out()), ended)
            }
            Self::Zstd(state) => {
                let status = state.run_on_buffers(input, output).map_err(damaged)?;
                let (read, written) = (status.bytes_read, status.bytes_written);
                Decompressed { read, written, ended: status.remaining == 0 }
            }
        })
    }

    /// Keeps an inflater for this thread's next file.
    pub fn recycle(self) {
        if let Self::Deflate(mut state) = self {
            state.reset(false);
            SPARE_INFLATER.set(Some(state));
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Fault {
    Reason::BadArchive.because(format!("the compressed data is damaged: {cause}"))
}

fn lzma_fault(error: lzma::Error) -> Fault {
    match error {
        lzma::Error::MemLimit => Reason::Unsupported.because("its dictionary is over 128 MiB"),
        error => damaged(error),
    }
}
