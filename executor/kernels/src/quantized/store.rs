//! What becomes of the sums: in registers, and then of each finished block while it is in cache.

use std::mem::MaybeUninit;

use super::lanes::{Lanes, WIDEST, read_all};
use super::{Convolution, Job, Operands, Output};
use crate::Residual;
use crate::simd::MAX_LANES;
use crate::tiles::{Block, Region};

/// The range of a result in bytes, with unsigned ones moved to that of `i8`.
#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub least: i8,
    pub greatest: i8,
    /// Moves them back.
    pub flip: u8,
}

/// The numbers of one run for each feature, with room to read a whole vector at any of them.
#[derive(Clone, Copy)]
pub(super) struct Store<'a> {
    /// What each sum starts from: the bias, less the share of the input's zero point.
    starts: &'a [i32],
    scales: &'a [i32],
    offsets: &'a [i32],
    output: Output,
    limits: Limits,
    /// The bytes from one pixel of the output to the next.
    pub pitch: usize,
}

impl<'a> Store<'a> {
    pub fn scratch_bytes(shape: &Convolution) -> usize {
        (shape.features / MAX_LANES + 2).saturating_mul(3 * 4 * MAX_LANES)
    }

    /// `zero` is the value of the staged input's zero point, and `totals` are those of the weights.
    #[inline(always)]
    pub fn new(
        shape: &Convolution,
        operands: &Operands,
        (zero, totals): (i32, &[i32]),
        scratch: &'a mut [i32],
    ) -> Store<'a> {
        let (features, len) = (shape.features, scratch.len() / 3);
        let (limits, offset) = match shape.output {
            Output::Bytes { encoding, least, greatest } => {
                let flip = encoding.flip() ^ 0x80;
                let [zero, least, greatest] =
                    [encoding.zero, least, greatest].map(|n| (n as u8 ^ flip) as i8);
                (Limits { least, greatest, flip }, zero.into())
            }
            _ => (Limits::default(), 0.0),
        };
        scratch.fill(0);
        let (starts, floats) = scratch.split_at_mut(len);
        for ((start, bias), total) in starts.iter_mut().zip(operands.bias).zip(totals) {
            *start = bias.wrapping_sub(zero.wrapping_mul(*total));
        }
        let (scales, offsets) = bytemuck::cast_slice_mut::<_, f32>(floats).split_at_mut(len);
        scales[..features].copy_from_slice(operands.scales);
        offsets.fill(offset);
        if let Some(factors) = operands.finish.scale {
            scales.iter_mut().zip(&factors[..features]).for_each(|(scale, by)| *scale *= by);
        }
        if let Some(terms) = operands.finish.bias {
            offsets.iter_mut().zip(&terms[..features]).for_each(|(offset, term)| *offset += term);
        }
        let (scales, offsets) = floats.split_at(len);
        let (output, pitch) = (shape.output, features * shape.output.element_bytes());
        Store { starts, scales, offsets, output, limits, pitch }
    }

    /// # Safety
    /// The last of the `N` vectors from `feature` on must begin at a feature.
    #[inline(always)]
    pub unsafe fn starts<L: Lanes, const N: usize>(
        &self,
        lanes: L,
        feature: usize,
    ) -> [L::Vector; N] {
        // SAFETY: there is room for a vector at any feature.
        unsafe { read_all(lanes, self.starts.as_ptr().add(feature)) }
    }

    /// Stores the first `rows` of the sums of neighbouring pixels, for `count` features from `feature` on.
    ///
    /// # Safety
    /// They must be writable at `to`, and `count` must end in the last vector.
    #[inline(always)]
    pub unsafe fn tile<L: Lanes, const ROWS: usize, const N: usize>(
        &self,
        lanes: L,
        sums: [[L::Vector; N]; ROWS],
        [feature, count, rows]: [usize; 3],
        to: *mut u8,
    ) {
        const SPARE_PITCH: usize = 4 * WIDEST * MAX_LANES;
        // A part of a tile is copied from a whole one: a call among the stores would spill the sums.
        let is_whole = rows == ROWS && (L::HAS_MASKS || count == N * L::LANES);
        let mut spare = MaybeUninit::<[[u8; SPARE_PITCH]; ROWS]>::uninit();
        let (place, pitch) =
            if is_whole { (to, self.pitch) } else { (spare.as_mut_ptr().cast(), SPARE_PITCH) };
        // SAFETY: the caller vouches for the features and the output, and `spare` has room for a tile.
        unsafe {
            let written = if L::HAS_MASKS { count } else { N * L::LANES };
            self.write(lanes, sums, [feature, written, pitch], place);
            if !is_whole {
                let bytes = count * self.output.element_bytes();
                for row in 0..rows {
                    to.add(row * self.pitch)
                        .copy_from_nonoverlapping(place.add(row * pitch), bytes);
                }
            }
        }
    }

    /// # Safety
    /// As for [`Store::tile`], with all rows.
    #[inline(always)]
    unsafe fn write<L: Lanes, const ROWS: usize, const N: usize>(
        &self,
        lanes: L,
        sums: [[L::Vector; N]; ROWS],
        [feature, count, pitch]: [usize; 3],
        to: *mut u8,
    ) {
        // Written out, since a loop that stays one would keep the sums in memory.
        macro_rules! each {
            ($row:ident in $($value:literal)* => $body:block) => {$(
                if $value < ROWS {
                    let $row: usize = $value % ROWS;
                    $body
                }
            )*};
        }
        const { assert!(ROWS <= 6 && (ROWS == 1 || ROWS.is_multiple_of(2))) };
        // SAFETY: the caller vouches for the features and the output.
        unsafe {
            let scales = read_all::<L, N>(lanes, self.scales.as_ptr().add(feature));
            let offsets = read_all::<L, N>(lanes, self.offsets.as_ptr().add(feature));
            macro_rules! floats {
                ($row:expr, $at:expr) => {
                    lanes.scale(sums[$row][$at % N], scales[$at % N], offsets[$at % N])
                };
            }
            macro_rules! words {
                ($row:expr, $at:ident => $vector:expr) => {
                    for $at in 0..N {
                        let (first, to) = ($at * L::LANES, to.add($row * pitch));
                        lanes.write(
                            to.add(4 * first),
                            $vector,
                            0,
                            4 * (count - first).min(L::LANES),
                        );
                    }
                };
            }
            match self.output {
                Output::Sums => {
                    each!(row in 0 1 2 3 4 5 => { words!(row, at => sums[row][at]) });
                }
                Output::Floats => {
                    each!(row in 0 1 2 3 4 5 => { words!(row, at => floats!(row, at)) });
                }
                // Two short rows fill one vector of bytes.
                Output::Bytes { .. } if N <= 2 && ROWS > 1 => {
                    each!(row in 0 2 4 => {
                        let next = (row + 1) % ROWS;
                        let both = [floats!(row, 0), floats!(row, 1), floats!(next, 0), floats!(next, 1)];
                        let bytes = lanes.narrow(both, self.limits);
                        lanes.write(to.add(row * pitch), bytes, 0, count);
                        lanes.write(to.add(next * pitch), bytes, 2 * L::LANES, count);
                    });
                }
                Output::Bytes { .. } => {
                    each!(row in 0 1 2 3 4 5 => {
                        let all = [floats!(row, 0), floats!(row, 1), floats!(row, 2), floats!(row, 3)];
                        lanes.write(to.add(row * pitch), lanes.narrow(all, self.limits), 0, count);
                    });
                }
            }
        }
    }
}

impl<L: Lanes> Job<'_, L> {
    /// Applies the table to stored bytes, or the residual, the clamp and the tail to stored floats.
    ///
    /// # Safety
    /// `start` must be the region's first element in the output, and nothing else may use the region.
    pub(super) unsafe fn finish(&self, start: *mut u8, region: Region) {
        let (Operands { finish, table, .. }, features) = (self.operands, self.shape.features);
        let Region { first_row, rows, first_column, columns } = region;
        let (lines, len) = if columns == features { (1, rows * columns) } else { (rows, columns) };
        if let (Output::Bytes { .. }, Some(table)) = (self.shape.output, table) {
            for line in 0..lines {
                // SAFETY: a line of the region.
                table.apply(unsafe {
                    std::slice::from_raw_parts_mut(start.add(line * features), len)
                });
            }
        }
        if self.shape.output != Output::Floats {
            return;
        }
        let (start, residual) = match finish.residual {
            Residual::Apart(residual) => (start.cast::<f32>(), Some(residual)),
            _ => (start.cast(), None),
        };
        let (low, high) = finish.clamp.unwrap_or((f32::NEG_INFINITY, f32::INFINITY));
        for line in (0..lines).filter(|_| residual.is_some() || finish.clamp.is_some()) {
            // SAFETY: a line of the region.
            let values = unsafe { std::slice::from_raw_parts_mut(start.add(line * features), len) };
            let terms = residual.map(|all| &all[(first_row + line) * features + first_column..]);
            self.lanes.vectorize(
                #[inline(always)]
                || add_and_clamp(values, terms, low, high),
            );
        }
        if let Some(tail) = finish.tail {
            // SAFETY: the caller's promise.
            tail(unsafe { Block::from_raw(start, region, features) });
        }
    }
}

/// A NaN stays one.
#[inline(always)]
fn add_and_clamp(values: &mut [f32], terms: Option<&[f32]>, low: f32, high: f32) {
    let clamped = |value: f32| {
        let raised = if low > value { low } else { value };
        if high < raised { high } else { raised }
    };
    match terms {
        Some(terms) => {
            for (value, term) in values.iter_mut().zip(terms) {
                *value = clamped(*value + term);
            }
        }
        None => {
            for value in values {
                *value = clamped(*value);
            }
        }
    }
}
