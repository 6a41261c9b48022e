//! Copies parts of the operands into the order in which the micro-kernel reads them.

use std::ops::Range;

use smallvec::SmallVec;

use super::walk::{Matrices, Run};
use crate::simd::{MAX_LANES, Simd};

/// How the right matrix stores its numbers. Packed once, they keep their width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    F32,
    Bf16,
    F16,
}

impl Precision {
    pub(crate) fn size(self) -> usize {
        if self == Precision::F32 { 4 } else { 2 }
    }

    /// Reads the vector that starts `at` elements past `from`.
    ///
    /// # Safety
    /// It must be readable.
    #[inline(always)]
    pub(super) unsafe fn read<S: Simd>(self, simd: S, from: *const u8, at: usize) -> S::F32 {
        // SAFETY: the caller vouches for the vector.
        unsafe {
            match self {
                Precision::F32 => simd.read(from.cast::<f32>().add(at)),
                Precision::Bf16 => simd.read_bf16(from.cast::<u16>().add(at)),
                Precision::F16 => simd.read_f16(from.cast::<u16>().add(at)),
            }
        }
    }
}

/// A rectangle of one right matrix, no wider than a panel.
pub(crate) struct Patch<'a> {
    /// The matrix's first element, which need not be aligned.
    pub start: *const u8,
    pub precision: Precision,
    pub matrices: &'a Matrices,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// Writes the patch's rows one after the other, each filled up with zeros to whole vectors.
///
/// # Safety
/// The patch must be readable, and the panel writable.
#[inline(never)]
pub(crate) unsafe fn pack_panel<S: Simd>(simd: S, patch: &Patch, panel: *mut f32) {
    let Matrices { rows, columns, .. } = patch.matrices;
    simd.vectorize(
        #[inline(always)]
        // SAFETY: the caller vouches for both.
        || unsafe {
            match patch.precision {
                Precision::F32 if columns.is_contiguous() => copy_rows(simd, patch, panel),
                Precision::F32 if rows.step() == 1 && columns.step() != 1 => {
                    transpose(simd, patch, panel)
                }
                Precision::F32 => gather::<S, f32>(patch, panel, |value| value),
                _ if columns.is_contiguous() && patch.columns.len().is_multiple_of(S::LANES) => {
                    widen_rows(simd, patch, panel)
                }
                Precision::Bf16 => {
                    gather::<S, u16>(patch, panel, |bits| f32::from_bits(u32::from(bits) << 16))
                }
                Precision::F16 => gather::<S, u16>(patch, panel, crate::tiles::from_f16),
            }
        },
    );
}

#[inline(always)]
unsafe fn copy_rows<S: Simd>(simd: S, patch: &Patch, mut to: *mut f32) {
    let (step, width) = (patch.matrices.rows.step(), patch.columns.len());
    for Run { offset, len } in patch.matrices.rows.runs(patch.rows.clone()) {
        let mut from =
            patch.start.cast::<f32>().wrapping_offset(offset + patch.columns.start as isize);
        for _ in 0..len {
            // SAFETY: a row of the patch, and one of the panel.
            unsafe {
                if width == 4 * S::LANES {
                    to.cast::<u8>().copy_from_nonoverlapping(from.cast(), 16 * S::LANES);
                } else {
                    for at in (0..width).step_by(S::LANES) {
                        simd.write(
                            to.add(at),
                            simd.read_first(from.add(at), S::LANES.min(width - at)),
                        );
                    }
                }
                (from, to) = (from.wrapping_offset(step), to.add(width.next_multiple_of(S::LANES)));
            }
        }
    }
}

#[inline(always)]
unsafe fn widen_rows<S: Simd>(simd: S, patch: &Patch, mut to: *mut f32) {
    let (step, size) = (patch.matrices.rows.step(), patch.precision.size() as isize);
    for Run { offset, len } in patch.matrices.rows.runs(patch.rows.clone()) {
        for row in 0..len as isize {
            let from = patch.start.wrapping_offset((offset + row * step) * size);
            for at in patch.columns.clone().step_by(S::LANES) {
                // SAFETY: a vector of a row of the patch, and of one of the panel.
                unsafe { simd.write(to, patch.precision.read(simd, from, at)) };
                to = to.wrapping_add(S::LANES);
            }
        }
    }
}

#[inline(always)]
unsafe fn transpose<S: Simd>(simd: S, patch: &Patch, panel: *mut f32) {
    let mut columns = SmallVec::<[isize; 64]>::new();
    patch.matrices.columns.list(patch.columns.clone(), &mut columns);
    let stride = columns.len().next_multiple_of(S::LANES);
    for (vector, columns) in columns.chunks(S::LANES).enumerate() {
        let mut to = panel.wrapping_add(vector * S::LANES);
        for Run { offset, len } in patch.matrices.rows.runs(patch.rows.clone()) {
            for at in (0..len).step_by(S::LANES) {
                let from = patch.start.cast::<f32>().wrapping_offset(offset).wrapping_add(at);
                let (count, mut square) = (S::LANES.min(len - at), [simd.splat(0.0); MAX_LANES]);
                for (lane, line) in square[..S::LANES].iter_mut().enumerate() {
                    if let Some(&column) = columns.get(lane) {
                        // SAFETY: `count` rows of one column of the patch.
                        *line = unsafe { simd.read_first(from.wrapping_offset(column), count) };
                    }
                }
                simd.transpose(&mut square);
                for (row, &line) in square[..S::LANES].iter().enumerate() {
                    if row < count {
                        // SAFETY: a vector of a row of the panel.
                        unsafe { simd.write(to.add(row * stride), line) };
                    }
                }
                to = to.wrapping_add(count * stride);
            }
        }
    }
}

#[inline(always)]
unsafe fn gather<S: Simd, T: Copy>(patch: &Patch, mut to: *mut f32, widen: impl Fn(T) -> f32) {
    let Matrices { rows, columns, .. } = patch.matrices;
    let pieces: SmallVec<[Run; 64]> = columns.runs(patch.columns.clone()).collect();
    let (step, width) = (columns.step(), patch.columns.len());
    for Run { offset, len } in rows.runs(patch.rows.clone()) {
        for row in 0..len as isize {
            for piece in &pieces {
                let from = patch
                    .start
                    .cast::<T>()
                    .wrapping_offset(offset + row * rows.step() + piece.offset);
                // SAFETY: a piece of a row of the patch, and of one of the panel.
                unsafe {
                    let line = std::slice::from_raw_parts_mut(to, piece.len);
                    if step == 1 {
                        let (whole, rest) = line.as_chunks_mut::<16>();
                        for (index, values) in whole.iter_mut().enumerate() {
                            let stored = from.cast::<[T; 16]>().add(index).read_unaligned();
                            values.iter_mut().zip(stored).for_each(|(to, from)| *to = widen(from));
                        }
                        let from = from.add(16 * whole.len());
                        rest.iter_mut()
                            .enumerate()
                            .for_each(|(at, to)| *to = widen(from.add(at).read_unaligned()));
                    } else {
                        for (at, value) in line.iter_mut().enumerate() {
                            *value = widen(from.offset(at as isize * step).read_unaligned());
                        }
                    }
                    to = to.add(piece.len);
                }
            }
            let padding = width.next_multiple_of(S::LANES) - width;
            if padding > 0 {
                // SAFETY: the rest of the panel's row.
                unsafe { to.write_bytes(0, padding) };
                to = to.wrapping_add(padding);
            }
        }
    }
}

/// The rows of a left matrix that are packed side by side.
pub(super) const GROUP: usize = 8;

/// The distance between packed groups. The odd cache line keeps them out of each other's cache sets.
pub(super) fn group_stride(depth: usize) -> usize {
    depth.next_multiple_of(4) * GROUP + 16
}

/// Packs a block of a left matrix whose rows, not its depth, lie side by side: unpacked, every step of
/// the depth would touch another page.
///
/// # Safety
/// The block must be readable, and [`group_stride`] elements writable for each group of rows.
#[inline(never)]
pub(super) unsafe fn pack_left(
    start: *const f32,
    rows: &[isize],
    runs: &[Run],
    step: isize,
    mut to: *mut f32,
) {
    let stride = group_stride(runs.iter().map(|run| run.len).sum());
    let is_adjacent = |group: &[isize]| {
        group.len() == GROUP && group.windows(2).all(|pair| pair[1] == pair[0] + 1)
    };
    let adjacent: SmallVec<[bool; 64]> = rows.chunks(GROUP).map(is_adjacent).collect();
    for &Run { offset, len } in runs {
        for index in 0..len as isize {
            let from = start.wrapping_offset(offset + index * step);
            for (group, (rows, &adjacent)) in rows.chunks(GROUP).zip(&adjacent).enumerate() {
                crate::simd::prefetch(from.wrapping_offset(rows[0] + 8 * step));
                // SAFETY: one step of the depth of a group's rows.
                unsafe {
                    let to = to.add(group * stride);
                    if adjacent {
                        to.copy_from_nonoverlapping(from.wrapping_offset(rows[0]), GROUP);
                    } else {
                        for (lane, &row) in rows.iter().enumerate() {
                            *to.add(lane) = *from.wrapping_offset(row);
                        }
                    }
                }
            }
            to = to.wrapping_add(GROUP);
        }
    }
}
