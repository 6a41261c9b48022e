//! GGML's formats of quantized blocks, which GGUF files hold. Those with large codebooks are left out.

use opscope_ir::{DType, Scalar};

#[derive(Clone, Copy)]
pub(crate) struct BlockFormat {
    pub elements: usize,
    pub bytes: usize,
    /// An element of a block, by its index.
    pub decode: fn(&[u8], usize) -> f32,
}

/// The levels of the formats whose 4 bits are not evenly spaced.
const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

fn float(dtype: DType, bytes: &[u8]) -> f32 {
    Scalar::read(dtype, bytes).to_f64() as f32
}

fn half(block: &[u8], at: usize) -> f32 {
    float(DType::F16, &block[at..])
}

/// A run of `run` bytes holds first the lowest `bits` of each of them, then the next, and so on.
fn field(bytes: &[u8], index: usize, bits: usize, run: usize) -> u8 {
    let (start, within) = (index / (run * 8 / bits) * run, index % (run * 8 / bits));
    bytes[start + within % run] >> (within / run * bits) & ((1 << bits) - 1)
}

fn nibble(bytes: &[u8], index: usize) -> u8 {
    field(bytes, index, 4, 16)
}

/// Four bytes of high bits, and the nibbles.
fn five_bits(bytes: &[u8], index: usize) -> f32 {
    f32::from(nibble(&bytes[4..], index) | field(bytes, index, 1, 1) << 4)
}

/// Each 32 elements have a scale and a minimum of 6 bits.
fn with_six_bit_scales(block: &[u8], index: usize, level: u8) -> f32 {
    let (packed, group) = (&block[4..], index / 32);
    let [scale, least] = [0, 4].map(|shift| match group {
        0..4 => packed[group + shift] & 63,
        _ => packed[group + 4] >> shift & 15 | packed[group - 4 + shift] >> 6 << 4,
    });
    half(block, 0) * f32::from(scale) * f32::from(level) - half(block, 2) * f32::from(least)
}

impl BlockFormat {
    pub fn named(name: &str) -> Option<BlockFormat> {
        let (elements, bytes, decode): (_, _, fn(&[u8], usize) -> f32) = match name {
            "q4_0" => (32, 18, |x, i| half(x, 0) * (f32::from(nibble(&x[2..], i)) - 8.0)),
            "q4_1" => (32, 20, |x, i| half(x, 0) * f32::from(nibble(&x[4..], i)) + half(x, 2)),
            "q5_0" => (32, 22, |x, i| half(x, 0) * (five_bits(&x[2..], i) - 16.0)),
            "q5_1" => (32, 24, |x, i| half(x, 0) * five_bits(&x[4..], i) + half(x, 2)),
            "q8_0" => (32, 34, |x, i| half(x, 0) * f32::from(x[2 + i] as i8)),
            "q8_1" => (32, 36, |x, i| half(x, 0) * f32::from(x[4 + i] as i8)),
            "q2_k" => (256, 84, |x, i| {
                let [scale, least] = [x[i / 16] & 15, x[i / 16] >> 4].map(f32::from);
                half(x, 80) * scale * f32::from(field(&x[16..], i, 2, 32)) - half(x, 82) * least
            }),
            "q3_k" => (256, 110, |x, i| {
                let scale = field(&x[96..], i / 16, 4, 8) | field(&x[104..], i / 16, 2, 4) << 4;
                let level = field(&x[32..], i, 2, 32) | field(x, i, 1, 32) << 2;
                half(x, 108) * (f32::from(scale) - 32.0) * (f32::from(level) - 4.0)
            }),
            "q4_k" => (256, 144, |x, i| with_six_bit_scales(x, i, field(&x[16..], i, 4, 32))),
            "q5_k" => (256, 176, |x, i| {
                with_six_bit_scales(
                    x,
                    i,
                    field(&x[48..], i, 4, 32) | field(&x[16..], i, 1, 32) << 4,
                )
            }),
            "q6_k" => (256, 210, |x, i| {
                let level = field(x, i, 4, 64) | field(&x[128..], i, 2, 32) << 4;
                half(x, 208) * f32::from(x[192 + i / 16] as i8) * (f32::from(level) - 32.0)
            }),
            "q8_k" => (256, 292, |x, i| float(DType::F32, x) * f32::from(x[4 + i] as i8)),
            "iq4_nl" => {
                (32, 18, |x, i| half(x, 0) * f32::from(LEVELS[usize::from(nibble(&x[2..], i))]))
            }
            "mxfp4" => (32, 17, |x, i| {
                let scale = 2f64.powi(i32::from(x[0]) - 127);
                (scale * f64::from(float(DType::F4E2M1FN, &[nibble(&x[1..], i)]))) as f32
            }),
            _ => return None,
        };
        Some(BlockFormat { elements, bytes, decode })
    }
}
