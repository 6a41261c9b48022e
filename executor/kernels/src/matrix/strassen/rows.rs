//! The seven sums of quarters of a block of the left matrix, in the order that tiles read them.

use smallvec::SmallVec;

use super::tile::SUMMING_TILES;
use super::{LANES, PRODUCTS};
use crate::matrix::magnitude::{larger, power_of_two};
use crate::matrix::walk::Run;
use crate::simd::{Floats, Simd};

/// The rows of a tile. The last tiles may have one less.
pub(super) const HEIGHT: usize = 6;

/// In memory: whether all rows are finite, the power of two of each, and then the sums. A tile holds
/// a vector of steps of each of its rows, and then the next vectors.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    start: *mut f32,
    count: usize,
    /// The rows of a half, with those of zeros that fill up its tiles.
    pub height: usize,
    /// The steps of a half.
    pub depth: usize,
}

impl Rows {
    pub fn new(start: *mut f32, count: usize, depth: usize) -> Rows {
        let half = count.div_ceil(2);
        let height = half.max((HEIGHT - 1) * half.div_ceil(HEIGHT).max(SUMMING_TILES));
        Rows { start, count, height, depth: depth / 2 }
    }

    /// The elements that so many rows and steps take.
    pub fn len(count: usize, depth: usize) -> usize {
        let rows = Rows::new(std::ptr::null_mut(), count, depth);
        (rows.notes_len() + PRODUCTS * rows.height * rows.depth).next_multiple_of(16)
    }

    fn notes_len(&self) -> usize {
        (1 + self.count).next_multiple_of(16)
    }

    /// The rows of the upper half. The lower has as many, or one less.
    #[inline(always)]
    pub fn upper(&self) -> usize {
        self.count.div_ceil(2)
    }

    /// Whether so few rows are zeros that seven products are less work than eight.
    pub fn fill_their_tiles(&self) -> bool {
        PRODUCTS * self.height < 4 * self.count
    }

    /// The rows that lie in tiles of the full height.
    #[inline(always)]
    pub fn in_tall_tiles(&self) -> usize {
        HEIGHT * (self.height - (HEIGHT - 1) * self.height.div_ceil(HEIGHT))
    }

    /// The left factors of the products, one after the other.
    #[inline(always)]
    pub fn sums(&self) -> *mut f32 {
        self.start.wrapping_add(self.notes_len())
    }

    /// What each row's results must be multiplied by.
    #[inline(always)]
    pub fn powers(&self) -> *mut f32 {
        self.start.wrapping_add(1)
    }

    /// If not, the sums are of no use: an infinity or a NaN would spoil its partner's row.
    ///
    /// # Safety
    /// The rows must have been filled.
    pub unsafe fn are_finite(&self) -> bool {
        // SAFETY: the caller's promise.
        unsafe { *self.start != 0.0 }
    }

    /// # Safety
    /// Each of the `runs`, of whole vectors, must be readable in each of the `rows` of `left`, and
    /// [`Rows::len`] elements writable.
    #[inline(never)]
    pub unsafe fn fill<S: Simd>(&self, simd: S, left: *const f32, rows: &[isize], runs: &[Run]) {
        let vectors = |run: &Run| (run.offset..run.offset + run.len as isize).step_by(LANES);
        let steps: SmallVec<[isize; 128]> = runs.iter().flat_map(vectors).collect();
        let (first, second) = steps.split_at(self.depth / LANES);
        let (tall, upper, apart) = (self.in_tall_tiles(), self.upper(), self.height * self.depth);
        simd.vectorize(
            #[inline(always)]
            // SAFETY: the caller vouches for the rows, and each tile lies inside its sum.
            || unsafe {
                *self.start = 1.0;
                for row in 0..self.height {
                    // A row that is missing is any other one, times zero.
                    let mut halves = [(left.wrapping_offset(rows[0]), simd.splat(0.0)); 2];
                    for (half, index) in [row, upper + row].into_iter().enumerate() {
                        let Some(&offset) = rows.get(index).filter(|_| row < upper) else {
                            continue;
                        };
                        let (from, mut most) = (left.wrapping_offset(offset), [simd.splat(0.0); 2]);
                        for (&a, &b) in first.iter().zip(second) {
                            most[0] = larger::<S>(most[0], simd.read(from.offset(a)));
                            most[1] = larger::<S>(most[1], simd.read(from.offset(b)));
                        }
                        // As a power of two, a NaN is an infinity.
                        let most = power_of_two(simd, larger::<S>(most[0], most[1])).0.reduce_max();
                        if most == f32::INFINITY {
                            return *self.start = 0.0;
                        }
                        *self.powers().add(index) = most;
                        halves[half] = (from, power_of_two(simd, simd.splat(most)).1);
                    }
                    let (height, place) = match row.checked_sub(tall) {
                        None => (HEIGHT, row % HEIGHT),
                        Some(past) => (HEIGHT - 1, past % (HEIGHT - 1)),
                    };
                    let mut to = self.sums().add((row - place) * self.depth + place * LANES);
                    let [(top, top_scale), (bottom, bottom_scale)] = halves;
                    for (&first, &second) in first.iter().zip(second) {
                        let a11 = simd.read(top.offset(first)) * top_scale;
                        let a12 = simd.read(top.offset(second)) * top_scale;
                        let a21 = simd.read(bottom.offset(first)) * bottom_scale;
                        let a22 = simd.read(bottom.offset(second)) * bottom_scale;
                        let sums =
                            [a21 + a22, a11 + a22, a11, a22, a11 + a12, a21 - a11, a12 - a22];
                        for (product, sum) in sums.into_iter().enumerate() {
                            simd.write(to.add(product * apart), sum);
                        }
                        to = to.wrapping_add(height * LANES);
                    }
                }
            },
        );
    }
}
