//! Between bytes and the floats that they stand for. Each step rounds as it would by itself.

use crate::Isa;
use crate::simd::dispatch;

/// `(stored - zero) * scale`.
#[derive(Clone, Copy, Debug)]
pub struct Dequantize {
    pub is_signed: bool,
    pub zero: f32,
    pub scale: f32,
}

impl Dequantize {
    pub fn run(self, isa: Isa, bytes: &[u8], floats: &mut [f32]) {
        let Dequantize { is_signed, zero, scale } = self;
        dispatch!(isa, _simd => {
            let pairs = floats.iter_mut().zip(bytes);
            if is_signed {
                for (to, &byte) in pairs {
                    *to = (f32::from(byte as i8) - zero) * scale;
                }
            } else {
                for (to, &byte) in pairs {
                    *to = (f32::from(byte) - zero) * scale;
                }
            }
        })
    }
}

/// `round(x / scale + before) + after`, with halves to even.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    pub scale: f32,
    pub before: f32,
    pub after: f32,
}

/// Takes the steps of a float, or the float itself, saturates, and drops the fraction. NaN gives zero.
#[derive(Clone, Copy, Debug)]
pub struct Quantize {
    pub steps: Option<Steps>,
    pub is_signed: bool,
}

impl Quantize {
    pub fn run(self, isa: Isa, floats: &[f32], bytes: &mut [u8]) {
        let range = if self.is_signed { [-128.0, 127.0] } else { [0.0, 255.0] };
        dispatch!(isa, _simd => {
            let pairs = bytes.iter_mut().zip(floats);
            if let Some(Steps { scale, before, after }) = self.steps {
                for (to, x) in pairs {
                    *to = to_byte((x / scale + before).round_ties_even() + after, range);
                }
            } else {
                for (to, &x) in pairs {
                    *to = to_byte(x, range);
                }
            }
        })
    }
}

#[inline(always)]
fn to_byte(x: f32, [least, greatest]: [f32; 2]) -> u8 {
    let raised = if x > least { x } else { least };
    let inside = if raised < greatest { raised } else { greatest };
    let inside = if x.is_nan() { 0.0 } else { inside };
    // SAFETY: the number is zero, or within the range of a byte. The saturating cast does not vectorise.
    unsafe { inside.to_int_unchecked::<i32>() as u8 }
}
