//! The gzip CRC-32 and the RFC 1071 sum, advanced together in one pass.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod fused;
mod sums;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

use std::sync::LazyLock;

pub use sums::ByteSums;

/// One implementation of both checksums. A `Kernel` exists only if this processor can run it.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub name: &'static str,
    pass: fn(u32, &[u8]) -> (u32, ByteSums),
}

impl Kernel {
    /// Two passes, for any processor.
    const PORTABLE: Self = Self { name: "crc32fast, then a sum", pass: two_passes };

    /// Every kernel that runs here, the fastest first.
    pub fn available() -> Vec<Self> {
        let mut kernels = Vec::new();
        #[cfg(target_arch = "x86_64")]
        kernels.extend(x86::kernels());
        kernels.push(Self::PORTABLE);
        kernels
    }

    pub fn best() -> Self {
        static BEST: LazyLock<Kernel> = LazyLock::new(|| {
            let kernel = Kernel::available()[0];
            tracing::debug!(kernel = kernel.name, "chose a checksum kernel");
            kernel
        });
        *BEST
    }

    /// Advances `crc` and `sums` over the next `bytes` of a stream.
    pub fn advance(self, crc: &mut u32, sums: &mut ByteSums, bytes: &[u8]) {
        let (next_crc, more) = (self.pass)(*crc, bytes);
        *crc = next_crc;
        sums.append(more);
    }
}

fn two_passes(crc: u32, bytes: &[u8]) -> (u32, ByteSums) {
    (crc32(crc, bytes), ByteSums::from_bytes(bytes))
}

fn crc32(initial: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(initial);
    hasher.update(bytes);
    hasher.finalize()
}
