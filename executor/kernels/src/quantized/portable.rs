//! Any processor: two products of 16-bit integers in each of four lanes, left to the compiler.

use std::array::from_fn;

use super::lanes::{Lanes, WIDEST};
use super::store::Limits;

#[derive(Clone, Copy, Debug)]
pub(super) struct Portable;

/// Adding this to a small float leaves the nearest integer in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

impl Lanes for Portable {
    type Element = i16;
    type Vector = [i32; 4];

    const LANES: usize = 4;
    const WIDTH: usize = 2;

    #[inline(never)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(self, word: i32) -> [i32; 4] {
        [word; 4]
    }

    #[inline(always)]
    unsafe fn read(self, from: *const i32) -> [i32; 4] {
        // SAFETY: the caller vouches for the pointer.
        unsafe { from.cast::<[i32; 4]>().read() }
    }

    #[inline(always)]
    fn dot(self, sums: [i32; 4], inputs: [[i32; 4]; 2], weights: [[i32; 4]; 2]) -> [i32; 4] {
        let (inputs, weights): ([i16; 8], [i16; 8]) =
            (bytemuck::cast(inputs[0]), bytemuck::cast(weights[0]));
        let products: [i32; 8] =
            from_fn(|at| i32::from(inputs[at]).wrapping_mul(weights[at].into()));
        from_fn(|lane| {
            sums[lane].wrapping_add(products[2 * lane].wrapping_add(products[2 * lane + 1]))
        })
    }

    #[inline(always)]
    fn scale(self, sums: [i32; 4], scales: [i32; 4], offsets: [i32; 4]) -> [i32; 4] {
        let [scales, offsets]: [[f32; 4]; 2] = bytemuck::cast([scales, offsets]);
        bytemuck::cast::<[f32; 4], _>(from_fn(|lane| {
            sums[lane] as f32 * scales[lane] + offsets[lane]
        }))
    }

    #[inline(always)]
    fn narrow(self, floats: [[i32; 4]; WIDEST], limits: Limits) -> [i32; 4] {
        let floats: [f32; 16] = bytemuck::cast(floats);
        bytemuck::cast::<[u8; 16], _>(from_fn(|at| {
            let clamped = floats[at].min(limits.greatest.into()).max(limits.least.into());
            (clamped + ROUNDER).to_bits() as u8 ^ limits.flip
        }))
    }
}
