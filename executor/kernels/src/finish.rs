//! What a kernel does to its sums before it stores them.

use std::ptr::null;

use crate::Pool;
use crate::simd::{Floats, Simd};
use crate::tiles::{Block, Region};

/// `tail(clamp(sum * scale + bias + residual))`, for an output that is a row-major matrix.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    /// One for each column, as is the bias.
    pub scale: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    pub residual: Residual<'a>,
    pub clamp: Option<(f32, f32)>,
    /// Is given every element once, in blocks, while it is still in cache.
    pub tail: Option<Tail<'a>>,
}

pub(crate) type Tail<'a> = &'a (dyn Fn(Block) + Sync);

/// A matrix like the output.
#[derive(Clone, Copy, Default)]
pub enum Residual<'a> {
    #[default]
    None,
    Apart(&'a [f32]),
    /// What the output holds before the call.
    InPlace,
}

impl Finish<'_> {
    /// Checks the parts against an output with `width` columns.
    pub(crate) fn target(&self, output: &mut [f32], width: usize) -> Target {
        let vector = |part: Option<&[f32]>| part.map_or(null(), |part| part[..width].as_ptr());
        let (len, output) = (output.len(), output.as_mut_ptr());
        let addend = match self.residual {
            Residual::None => null(),
            Residual::Apart(residual) => residual[..len].as_ptr(),
            Residual::InPlace => output.cast_const(),
        };
        Target {
            output,
            addend,
            scale: vector(self.scale),
            bias: vector(self.bias),
            clamp: self.clamp,
        }
    }

    /// Runs the tail on a whole output, for kernels that finish no blocks worth handing over.
    pub(crate) fn run_tail(&self, pool: &Pool, output: &mut [f32], width: usize) {
        let Some(tail) = self.tail else { return };
        let rows = (output.len() / width).div_ceil(pool.tasks_for(output.len()));
        pool.for_each_chunk(output, rows * width, |index, chunk| {
            let (first_row, rows) = (index * rows, chunk.len() / width);
            tail(Block::new(
                chunk,
                Region { first_row, rows, first_column: 0, columns: width },
                width,
            ));
        });
    }
}

/// A [`Finish`] and its output as pointers, null for the parts that are absent.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub output: *mut f32,
    pub addend: *const f32,
    pub scale: *const f32,
    pub bias: *const f32,
    pub clamp: Option<(f32, f32)>,
}

// SAFETY: the pointers give access only through `unsafe` code, which keeps the tasks' parts apart.
unsafe impl Sync for Target {}

impl Target {
    /// Stores sums as they are.
    pub fn plain(output: *mut f32) -> Target {
        Target { output, addend: null(), scale: null(), bias: null(), clamp: None }
    }

    /// The same target, seen from the element at `offset`, which is in `column`.
    #[inline(always)]
    pub fn at(self, offset: isize, column: usize) -> Target {
        let moved =
            |part: *const f32, by| if part.is_null() { part } else { part.wrapping_offset(by) };
        Target {
            output: self.output.wrapping_offset(offset),
            addend: moved(self.addend, offset),
            scale: moved(self.scale, column as isize),
            bias: moved(self.bias, column as isize),
            clamp: self.clamp,
        }
    }

    /// The target of one of `parts` sums that add up to the whole. A finish is linear up to its clamp,
    /// so each part adds its scaled sums to the output.
    #[inline(always)]
    pub fn for_part(mut self, part: usize, parts: usize) -> Target {
        if part > 0 {
            (self.addend, self.bias) = (self.output, null());
        }
        self.clamp = self.clamp.filter(|_| part + 1 == parts);
        self
    }

    /// Finishes and stores the first `count` lanes of each of `sums`, whose rows are `stride` apart.
    ///
    /// # Safety
    /// Those elements must lie inside the output, and nothing else may use them meanwhile.
    #[inline(always)]
    pub unsafe fn store<S: Simd, const N: usize>(
        &self,
        simd: S,
        mut sums: [S::F32; N],
        rows: usize,
        stride: usize,
        count: usize,
    ) {
        // SAFETY: `Finish::target` checked that each part covers what the caller vouches for.
        unsafe {
            if !self.scale.is_null() {
                let scale = simd.read_first(self.scale, count);
                for sum in &mut sums {
                    *sum = *sum * scale;
                }
            }
            if !self.bias.is_null() {
                let bias = simd.read_first(self.bias, count);
                for sum in &mut sums {
                    *sum = *sum + bias;
                }
            }
            if !self.addend.is_null() {
                for (row, sum) in sums.iter_mut().enumerate() {
                    if row < rows {
                        *sum = *sum + simd.read_first(self.addend.add(row * stride), count);
                    }
                }
            }
            if let Some((low, high)) = self.clamp {
                for sum in &mut sums {
                    *sum = simd.splat(high).min(simd.splat(low).max(*sum));
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                if row < rows {
                    simd.write_first(self.output.add(row * stride), count, sum);
                }
            }
        }
    }
}
