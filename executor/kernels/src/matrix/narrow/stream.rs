//! Products that read packed weights where they lie, in any format: those of a few rows, whose time is
//! that of reading the weights, and those of integers.
//!
//! A core reads a third more from memory if it follows several streams at once, so distant panels
//! take turns, a short stretch of the depth each.
#![allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]

use smallvec::SmallVec;

use super::integers::Converted;
use super::rounded::{Rounded, round_row, row_len};
use super::{Blocks, Format, Stretch};
use crate::finish::Target;
use crate::matrix::{Pointers, Precision, Product, Task, share};
use crate::simd::{DotUnit, Floats, Simd, with_dots};

/// The rows that share each read of the weights.
pub(in crate::matrix) const TILE_ROWS: usize = 4;

const STREAMS: usize = 4;

/// A panel has at most four vectors.
const MOST_PAIRS: usize = 2 * STREAMS;

pub(super) type Sums<S, const R: usize> = [[<S as Simd>::F32; 2]; R];

/// Two vectors of columns of one panel; or its last one, twice.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    panel: *const f32,
    /// The columns of a line, and those of the line at which the vectors start.
    stride: usize,
    offsets: [usize; 2],
    /// The first of the matrix's columns, and how many.
    column: usize,
    count: usize,
}

impl Pair {
    #[inline(always)]
    pub fn line(&self, line: usize) -> [*const f32; 2] {
        let start = self.panel.wrapping_add(line * self.stride);
        [start.wrapping_add(self.offsets[0]), start.wrapping_add(self.offsets[1])]
    }

    /// # Safety
    /// The panel must have that line.
    #[inline(always)]
    pub unsafe fn read<S: Simd>(&self, simd: S, line: usize) -> [S::F32; 2] {
        let [first, second] = self.line(line);
        // SAFETY: the caller vouches for the line.
        unsafe { [simd.read(first), simd.read(second)] }
    }
}

/// The arithmetic on one format of panel.
pub(super) trait Reader: Copy {
    type Simd: Simd;

    /// The most steps of a stretch.
    const STRETCH: usize;

    fn simd(self) -> Self::Simd;

    /// Calls `body` in a function that is compiled for the reader's instructions.
    #[inline(always)]
    fn enter(self, body: impl FnOnce()) {
        self.simd().vectorize(body);
    }

    /// Adds the products of one stretch of the depth.
    ///
    /// # Safety
    /// The rows and the panel must hold the stretch, in the reader's format.
    unsafe fn add<const R: usize>(
        self,
        sums: &mut Sums<Self::Simd, R>,
        left: &[*const f32; R],
        pair: &Pair,
        stretch: Stretch,
    );
}

/// Reads floats of the precision that has this number.
#[derive(Clone, Copy)]
struct Widened<S, const PRECISION: usize>(S);

impl<S: Simd, const PRECISION: usize> Reader for Widened<S, PRECISION> {
    type Simd = S;

    const STRETCH: usize = if PRECISION == Precision::F32 as usize { 8 } else { 16 };

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    unsafe fn add<const R: usize>(
        self,
        sums: &mut Sums<S, R>,
        left: &[*const f32; R],
        pair: &Pair,
        stretch: Stretch,
    ) {
        let precision = const { [Precision::F32, Precision::Bf16, Precision::F16][PRECISION] };
        let (simd, mut parts) = (self.0, *sums);
        for step in stretch.first..stretch.first + stretch.len {
            for vector in 0..2 {
                let at = step * pair.stride + pair.offsets[vector];
                // SAFETY: the caller vouches for the stretch.
                unsafe {
                    let weights = precision.read(simd, pair.panel.cast(), at);
                    for row in 0..R {
                        let factor = simd.splat(*left[row].add(step));
                        parts[row][vector] = factor.mul_add(weights, parts[row][vector]);
                    }
                }
            }
        }
        *sums = parts;
    }
}

/// At most [`TILE_ROWS`] rows, times some columns.
#[derive(Clone, Copy)]
struct Tile<'a> {
    format: Format,
    depth: usize,
    /// Where each row starts, and the offset of its results.
    rows: &'a [(*const f32, isize)],
    pairs: &'a [Pair],
    target: Target,
}

impl Tile<'_> {
    unsafe fn multiply<S: Simd>(&self, simd: S, unit: DotUnit) {
        // SAFETY: the caller vouches for the tile, and each reader is that of its format.
        unsafe {
            match self.format {
                Format::Floats(Precision::F32) => self.by(Widened::<S, 0>(simd)),
                Format::Floats(Precision::Bf16) => self.by(Widened::<S, 1>(simd)),
                Format::Floats(Precision::F16) => self.by(Widened::<S, 2>(simd)),
                Format::Integers(blocks) if blocks.quantizes_left => self.by_dots(unit, blocks),
                Format::Integers(blocks) => match (blocks.is_nibbles, blocks.has_zeros) {
                    (true, false) => self.by(Converted::<S, 8, false>(simd)),
                    (true, true) => self.by(Converted::<S, 8, true>(simd)),
                    (false, false) => self.by(Converted::<S, 4, false>(simd)),
                    (false, true) => self.by(Converted::<S, 4, true>(simd)),
                },
            }
        }
    }

    unsafe fn by_dots(&self, unit: DotUnit, Blocks { is_nibbles, has_zeros, .. }: Blocks) {
        // SAFETY: the caller vouches for the tile.
        with_dots!(unit, dots => unsafe {
            match is_nibbles {
                true => self.by(Rounded::<_, 8> { dots, has_zeros }),
                false => self.by(Rounded::<_, 4> { dots, has_zeros }),
            }
        });
    }

    unsafe fn by(&self, reader: impl Reader) {
        // SAFETY: the caller vouches for the tile.
        unsafe {
            match self.rows.len() {
                1 => self.of_height::<_, 1>(reader),
                2 => self.of_height::<_, 2>(reader),
                _ => self.of_height::<_, TILE_ROWS>(reader),
            }
        }
    }

    #[inline(never)]
    unsafe fn of_height<W: Reader, const R: usize>(&self, reader: W) {
        let (simd, Tile { format, depth, rows, pairs, target }) = (reader.simd(), *self);
        let left: [_; R] = std::array::from_fn(|row| rows[row.min(rows.len() - 1)].0);
        reader.enter(
            #[inline(always)]
            move || {
                let mut sums = [[[simd.splat(0.0); 2]; R]; MOST_PAIRS];
                format.for_each_stretch(
                    depth,
                    W::STRETCH,
                    #[inline(always)]
                    |stretch| {
                        for (pair, sums) in pairs.iter().zip(&mut sums) {
                            // SAFETY: the caller vouches for the tile. A constant length unrolls the loop.
                            unsafe {
                                if stretch.len == W::STRETCH {
                                    let whole = Stretch { len: W::STRETCH, ..stretch };
                                    reader.add(sums, &left, pair, whole);
                                } else {
                                    reader.add(sums, &left, pair, stretch);
                                }
                            }
                        }
                    },
                );
                for (pair, sums) in pairs.iter().zip(&sums) {
                    for (&(_, offset), sums) in rows.iter().zip(sums) {
                        for (first, &sum) in (0..pair.count).step_by(simd.lanes()).zip(sums) {
                            let (column, count) = (pair.column + first, pair.count - first);
                            let target = target.at(offset + column as isize, column);
                            // SAFETY: the caller vouches for the target's rows.
                            unsafe { target.store(simd, [sum], 1, 0, count.min(simd.lanes())) };
                        }
                    }
                }
            },
        );
    }
}

impl Product {
    /// The scratch memory for each left row of a streamed product.
    pub(in crate::matrix) fn rounded_row_len(&self) -> usize {
        match self.format {
            Format::Integers(blocks) if blocks.quantizes_left => {
                row_len(blocks, self.blocking.sizes.depth)
            }
            _ => 0,
        }
    }

    /// # Safety
    /// As for [`Product::run_block`]. The left rows must be contiguous.
    pub(in crate::matrix) unsafe fn run_streams<S: Simd>(
        &self,
        simd: S,
        pointers: &Pointers,
        task: &Task,
        scratch: *mut f32,
    ) {
        let (format, depth) = (self.format, self.blocking.sizes.depth);
        let left = pointers.left.wrapping_offset(self.left.item(task.item));
        let (mut rows, row_len) = (SmallVec::<[_; 128]>::new(), self.rounded_row_len());
        for (index, row) in task.rows.clone().enumerate() {
            let mut start = left.wrapping_offset(self.left.rows.offset(row));
            if let Format::Integers(blocks @ Blocks { quantizes_left: true, .. }) = format {
                let to = scratch.wrapping_add(index * row_len);
                if !task.has_rows_ready {
                    // SAFETY: a row of the left matrix, for which the scratch memory has room.
                    unsafe {
                        round_row(simd, blocks, std::slice::from_raw_parts(start, depth), to)
                    };
                }
                start = to;
            }
            rows.push((start, self.output.rows.offset(row)));
        }
        let target = pointers.target.at(self.output.item(task.item), self.first_column(task.item));
        let streams: [_; STREAMS] = std::array::from_fn(|at| share(task.panels.len(), STREAMS, at));
        let mut pairs = SmallVec::<[Pair; MOST_PAIRS]>::new();
        for turn in 0..streams[0].len() {
            pairs.clear();
            for panel in streams.iter().filter_map(|panels| panels.clone().nth(turn)) {
                let columns = self.blocking.panel(task.panels.start + panel);
                let start = self.panel_start(task.item, columns.start);
                let stride = columns.len().next_multiple_of(S::LANES);
                pairs.extend((0..stride).step_by(2 * S::LANES).map(|first| Pair {
                    panel: pointers.right.cast::<f32>().wrapping_add(start),
                    stride,
                    offsets: [first, (first + S::LANES).min(stride - S::LANES)],
                    column: columns.start + first,
                    count: (columns.len() - first).min(2 * S::LANES),
                }));
            }
            for rows in rows.chunks(TILE_ROWS) {
                let tile = Tile { format, depth, rows, pairs: &pairs, target };
                // SAFETY: rows and panels of the task.
                unsafe { tile.multiply(simd, self.dot_unit) };
            }
        }
    }
}
