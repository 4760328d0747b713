//! The x86-64 registers that can run the fused loop.

use std::arch::x86_64::*;

use super::fused::Vector;
use super::{ByteSums, Kernel, fused};

/// Makes `fn $kernel() -> Option<Kernel>`, which is `None` where the features are missing.
macro_rules! kernel {
    ($kernel:ident, $name:literal, $vector:ty, [$($feature:tt),+], {
        load: $load:ident, store: $store:ident, broadcast: $broadcast:path, xor: $xor:ident,
        clmul: $clmul:ident, add: $add:ident, shift: $shift:ident $(,)?
    }) => {
        impl Vector for $vector {
            const BYTES: usize = size_of::<Self>();

            #[inline(always)]
            unsafe fn load(bytes: &[u8]) -> Self {
                // SAFETY: the caller vouches for the features, and for the length.
                unsafe { $load(bytes.as_ptr().cast()) }
            }
            #[inline(always)]
            unsafe fn store(self, bytes: &mut [u8]) {
                // SAFETY: the caller vouches for the features, and for the length.
                unsafe { $store(bytes.as_mut_ptr().cast(), self) }
            }
            #[inline(always)]
            unsafe fn pairs(low: u64, high: u64) -> Self {
                // SAFETY: the caller vouches for the features.
                unsafe { $broadcast(_mm_set_epi64x(high as i64, low as i64)) }
            }
            #[inline(always)]
            unsafe fn xor(self, other: Self) -> Self {
                // SAFETY: the caller vouches for the features.
                unsafe { $xor(self, other) }
            }
            #[inline(always)]
            unsafe fn multiply(self, keys: Self) -> Self {
                // SAFETY: the caller vouches for the features.
                unsafe { $xor($clmul::<0x00>(self, keys), $clmul::<0x11>(self, keys)) }
            }
            #[inline(always)]
            unsafe fn add_words(self, other: Self) -> Self {
                // SAFETY: the caller vouches for the features.
                unsafe { $add(self, other) }
            }
            #[inline(always)]
            unsafe fn high_bytes(self) -> Self {
                // SAFETY: the caller vouches for the features.
                unsafe { $shift::<8>(self) }
            }
        }

        fn $kernel() -> Option<Kernel> {
            $(#[target_feature(enable = $feature)])+
            fn pass(crc: u32, bytes: &[u8]) -> (u32, ByteSums) {
                // SAFETY: this function is compiled with the vector's features.
                unsafe { fused::pass::<$vector>(crc, bytes) }
            }
            ($(is_x86_feature_detected!($feature))&&+).then_some(Kernel {
                name: $name,
                // SAFETY: the kernel is handed out only if the features were just detected.
                pass: |crc, bytes| unsafe { pass(crc, bytes) },
            })
        }
    };
}

kernel!(avx512, "fused, AVX-512", __m512i, ["avx512f", "avx512bw", "vpclmulqdq"], {
    load: _mm512_loadu_si512, store: _mm512_storeu_si512, broadcast: _mm512_broadcast_i32x4,
    xor: _mm512_xor_si512, clmul: _mm512_clmulepi64_epi128, add: _mm512_add_epi16,
    shift: _mm512_srli_epi16,
});

kernel!(avx2, "fused, AVX2", __m256i, ["avx2", "vpclmulqdq"], {
    load: _mm256_loadu_si256, store: _mm256_storeu_si256, broadcast: _mm256_broadcastsi128_si256,
    xor: _mm256_xor_si256, clmul: _mm256_clmulepi64_epi128, add: _mm256_add_epi16,
    shift: _mm256_srli_epi16,
});

kernel!(sse2, "fused, SSE2", __m128i, ["sse2", "pclmulqdq"], {
    load: _mm_loadu_si128, store: _mm_storeu_si128, broadcast: std::convert::identity,
    xor: _mm_xor_si128, clmul: _mm_clmulepi64_si128, add: _mm_add_epi16,
    shift: _mm_srli_epi16,
});

/// The kernels that this processor can run, the widest first.
pub(super) fn kernels() -> impl Iterator<Item = Kernel> {
    [avx512(), avx2(), sse2()].into_iter().flatten()
}
