//! Left rows that are rounded to 8 bits, a block at a time, and their integer products with blocks.
#![allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]

use super::stream::{Pair, Reader, Sums};
use super::{Blocks, Format, Stretch};
use crate::simd::{Floats, Ints, NibbleDots, Simd};

/// The steps whose products [`NibbleDots`] can sum.
const STRETCH: usize = 32;

/// One stretch of a rounded row.
#[repr(C)]
struct Record {
    /// Four values in each, and zeros past the stretch's end.
    words: [i32; STRETCH / 4],
    scale: f32,
    /// Of the values.
    sum: f32,
}

/// The elements of scratch memory that a rounded row takes.
pub(super) fn row_len(blocks: Blocks, depth: usize) -> usize {
    let records = depth.div_ceil(blocks.size) * blocks.size.min(depth).div_ceil(STRETCH);
    records * size_of::<Record>() / size_of::<f32>()
}

/// Rounds each block so that its largest magnitude becomes 127.
///
/// # Safety
/// [`row_len`] elements must be writable at `to`.
#[inline(never)]
pub(super) unsafe fn round_row<S: Simd>(simd: S, blocks: Blocks, row: &[f32], to: *mut f32) {
    simd.vectorize(
        #[inline(always)]
        || {
            let (mut scale, mut factor) = (0.0, 0.0);
            Format::Integers(blocks).for_each_stretch(
                row.len(),
                STRETCH,
                #[inline(always)]
                |stretch| {
                    let rest = &row[stretch.first..];
                    if stretch.words == stretch.header + blocks.header_lines() {
                        (scale, factor) = scale_of(simd, &rest[..rest.len().min(blocks.size)]);
                    }
                    let record = rounded(simd, &rest[..stretch.len], scale, factor);
                    // SAFETY: the caller vouches for a record for each stretch.
                    unsafe { to.cast::<Record>().add(stretch.index).write(record) };
                },
            );
        },
    );
}

/// The scale and its inverse. The scale is NaN if a number is not finite, and so are the products.
#[inline(always)]
fn scale_of<S: Simd>(simd: S, block: &[f32]) -> (f32, f32) {
    let zero = simd.splat(0.0);
    let (mut largest, mut poison) = (zero, zero);
    for part in block.chunks(S::LANES) {
        let values = simd.load_partial(part);
        (largest, poison) = (largest.max(values.abs()), values.mul_add(zero, poison));
    }
    let largest = largest.reduce_max();
    let factor = 127.0 / largest;
    (largest / 127.0 + poison.reduce_sum(), if factor.is_finite() { factor } else { 0.0 })
}

#[inline(always)]
fn rounded<S: Simd>(simd: S, values: &[f32], scale: f32, factor: f32) -> Record {
    let (mut steps, mut sum) = ([0; STRETCH], simd.splat_i32(0));
    for (part, steps) in values.chunks(S::LANES).zip(steps.chunks_exact_mut(S::LANES)) {
        let rounded = (simd.load_partial(part) * simd.splat(factor)).round_to_ints();
        simd.store_i32(steps, rounded);
        sum = sum + rounded;
    }
    let mut bytes = [0u8; STRETCH];
    for at in 0..STRETCH {
        bytes[at] = steps[at] as u8;
    }
    Record { words: bytemuck::cast(bytes), scale, sum: sum.to_floats().reduce_sum() }
}

/// For words of `STEPS` values. Those of 8 bits are multiplied as two halves, which cannot saturate.
#[derive(Clone, Copy)]
pub(super) struct Rounded<D, const STEPS: usize> {
    pub dots: D,
    pub has_zeros: bool,
}

impl<D: NibbleDots, const STEPS: usize> Rounded<D, STEPS> {
    /// The products of the first `count` words of a stretch with each row's.
    #[inline(always)]
    unsafe fn products<const R: usize>(
        self,
        records: &[&Record; R],
        pair: &Pair,
        first: usize,
        count: usize,
    ) -> Sums<D::Simd, R> {
        let (dots, simd) = (self.dots, self.dots.simd());
        let mask = simd.splat_i32(0x0f0f_0f0f);
        let mut parts = [[[simd.splat_i32(0); 2]; R]; 2];
        for word in 0..count.min(STRETCH / STEPS) {
            // SAFETY: the caller vouches for the lines.
            let words = unsafe { pair.read(simd, first + word) };
            for half in 0..2 {
                let shift = 4 * half as u32;
                let nibbles = [
                    words[0].to_bits().shift_right_logical(shift) & mask,
                    words[1].to_bits().shift_right_logical(shift) & mask,
                ];
                let (part, at) = if STEPS == 8 { (0, 2 * word + half) } else { (half, word) };
                for row in 0..R {
                    let bytes = simd.splat_i32(records[row].words[at]);
                    for vector in 0..2 {
                        let part = &mut parts[part][row][vector];
                        *part = dots.add(*part, nibbles[vector], bytes);
                    }
                }
            }
        }
        let mut products = [[simd.splat(0.0); 2]; R];
        for row in 0..R {
            for vector in 0..2 {
                let mut total = dots.total(parts[0][row][vector]);
                if STEPS == 4 {
                    total = total + dots.total(parts[1][row][vector]).shift_left(4);
                }
                products[row][vector] = total.to_floats();
            }
        }
        products
    }
}

impl<D: NibbleDots, const STEPS: usize> Reader for Rounded<D, STEPS> {
    type Simd = D::Simd;

    const STRETCH: usize = STRETCH;

    #[inline(always)]
    fn simd(self) -> D::Simd {
        self.dots.simd()
    }

    #[inline(always)]
    fn enter(self, body: impl FnOnce()) {
        self.dots.enter(body);
    }

    #[inline(always)]
    unsafe fn add<const R: usize>(
        self,
        sums: &mut Sums<D::Simd, R>,
        left: &[*const f32; R],
        pair: &Pair,
        stretch: Stretch,
    ) {
        let simd = self.simd();
        // SAFETY: the caller vouches for the stretch, and the rows were written by `round_row`.
        unsafe {
            let record = |row: usize| &*left[row].cast::<Record>().add(stretch.index);
            let records: [_; R] = std::array::from_fn(record);
            let products =
                self.products(&records, pair, stretch.words, stretch.len.div_ceil(STEPS));
            let scales = pair.read(simd, stretch.header);
            let mut offsets = [simd.splat(if STEPS == 8 { -8.0 } else { -128.0 }); 2];
            if self.has_zeros {
                let zeros = pair.read(simd, stretch.header + 1);
                offsets = [offsets[0] - zeros[0], offsets[1] - zeros[1]];
            }
            for row in 0..R {
                let (scale, sum) = (simd.splat(records[row].scale), simd.splat(records[row].sum));
                for vector in 0..2 {
                    let centred = offsets[vector].mul_add(sum, products[row][vector]);
                    sums[row][vector] = centred.mul_add(scales[vector] * scale, sums[row][vector]);
                }
            }
        }
    }
}
