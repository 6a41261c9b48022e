//! Any function from a byte to a byte.

use crate::Isa;
#[cfg(target_arch = "x86_64")]
use crate::isa::Token;

pub struct Table {
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    isa: Isa,
    entries: [u8; 256],
}

impl Table {
    pub fn new(isa: Isa, entries: [u8; 256]) -> Table {
        Table { isa, entries }
    }

    /// Replaces each byte by its entry.
    pub fn apply(&self, bytes: &mut [u8]) {
        for byte in self.apply_to_vectors(bytes) {
            *byte = self.entries[usize::from(*byte)];
        }
    }

    /// Gives the bytes that are left.
    #[cfg(target_arch = "x86_64")]
    fn apply_to_vectors<'a>(&self, bytes: &'a mut [u8]) -> &'a mut [u8] {
        if matches!(self.isa.0, Token::Portable(_)) {
            return bytes;
        }
        let (vectors, rest) = bytes.as_chunks_mut();
        // SAFETY: each other instruction set includes AVX2.
        unsafe { with_avx2(&self.entries, vectors) };
        rest
    }

    #[cfg(target_arch = "aarch64")]
    fn apply_to_vectors<'a>(&self, bytes: &'a mut [u8]) -> &'a mut [u8] {
        use std::arch::aarch64::*;
        let (vectors, rest) = bytes.as_chunks_mut::<16>();
        // SAFETY: NEON is part of AArch64, and each pointer is to as many bytes as are moved.
        unsafe {
            let quarters = [0, 64, 128, 192].map(|at| vld1q_u8_x4(self.entries.as_ptr().add(at)));
            for vector in vectors {
                let (mut index, mut found) = (vld1q_u8(vector.as_ptr()), vdupq_n_u8(0));
                for quarter in quarters {
                    found = vqtbx4q_u8(found, quarter, index);
                    index = vsubq_u8(index, vdupq_n_u8(64));
                }
                vst1q_u8(vector.as_mut_ptr(), found);
            }
        }
        rest
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn apply_to_vectors<'a>(&self, bytes: &'a mut [u8]) -> &'a mut [u8] {
        bytes
    }
}

/// A shuffle reads 16 entries, and gives zero for a negative index. With 16 taken off the index each
/// time, the differences between neighbouring rows of a half of the table add up to the wanted row.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn with_avx2(entries: &[u8; 256], vectors: &mut [[u8; 32]]) {
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_read_unaligned};
    let row = |at: usize| pod_read_unaligned::<u128>(&entries[16 * at..][..16]);
    let differences: [__m256i; 16] =
        std::array::from_fn(|at| cast([row(at) ^ if at % 8 == 0 { 0 } else { row(at - 1) }; 2]));
    for vector in vectors {
        let bytes = cast(*vector);
        let mut index = _mm256_and_si256(bytes, _mm256_set1_epi8(0x7f));
        let [mut low, mut high] = [_mm256_setzero_si256(); 2];
        for at in 0..8 {
            low = _mm256_xor_si256(low, _mm256_shuffle_epi8(differences[at], index));
            high = _mm256_xor_si256(high, _mm256_shuffle_epi8(differences[8 + at], index));
            index = _mm256_subs_epi8(index, _mm256_set1_epi8(16));
        }
        *vector = cast(_mm256_blendv_epi8(low, high, bytes));
    }
}
