//! Diagonals and bands of matrices.

use opscope_ir::{DType, Tensor, element_count};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::gather::{Update, scatter};
use super::{last_axis, positions};
use crate::algebra::formula;
use crate::source::size_of;

/// The most elements in the diagonals of one matrix.
const LARGEST_BAND: usize = 1 << 26;

/// The leading axes, and the rows and columns.
fn matrices(b: &Builder, x: ValueId) -> Result<(Vec<usize>, [usize; 2])> {
    let shape = b.shape(x);
    let split = shape.split_last_chunk().map(|(batch, matrix)| (batch.to_vec(), *matrix));
    split.ok_or_else(|| Error::invalid(format!("{} does not hold matrices", b.ty(x))))
}

/// Zeroes all but `lower` diagonals below the main one and `upper` above. A negative count keeps all.
pub(crate) fn band_part(b: &mut Builder, [x, lower, upper]: [ValueId; 3]) -> Result<ValueId> {
    let ((_, matrix), dtype) = (matrices(b, x)?, b.dtype(lower));
    let (row, column) = (positions(b, dtype, &matrix, 0)?, positions(b, dtype, &matrix, 1)?);
    formula(b, [x, row, column, lower, upper], |[x, row, column, lower, upper]| {
        let is_low_enough = upper.below(0.0) | (column - row).at_most(upper);
        (is_low_enough & (lower.below(0.0) | (row - column).at_most(lower))).select(x, 0.0)
    })
}

/// A range of diagonals, packed into rows from the highest down.
pub(crate) struct Band {
    lowest: i64,
    highest: i64,
    /// Whether short superdiagonals are pushed to the left, and whether subdiagonals are.
    is_left: [bool; 2],
}

impl Band {
    pub const MAIN: Band = Band { lowest: 0, highest: 0, is_left: [true; 2] };

    /// `range` has one diagonal, or the lowest and the highest.
    pub fn new(range: &[i64], is_left: [bool; 2]) -> Result<Band> {
        let (lowest, highest) = match *range {
            [only] => (only, only),
            [lowest, highest] if lowest <= highest => (lowest, highest),
            _ => return Err(Error::invalid(format!("{range:?} is not a range of diagonals"))),
        };
        ensure!(
            range.iter().all(|k| k.unsigned_abs() <= LARGEST_BAND as u64),
            "{range:?} is too far out"
        );
        Ok(Band { lowest, highest, is_left })
    }

    /// Matrices of `fill` with these diagonals. A stated size of -1 is the least that holds them.
    pub fn matrices_of(
        &self,
        b: &mut Builder,
        [diagonals, fill]: [ValueId; 2],
        stated: [i64; 2],
    ) -> Result<ValueId> {
        let (shape, last) = (b.shape(diagonals), last_axis(b, diagonals)?);
        let least =
            [shape[last] as i64 - self.highest.min(0), shape[last] as i64 + self.lowest.max(0)];
        let [rows, columns] = match stated {
            [-1, -1] => [least[0].max(least[1]); 2],
            _ => [0, 1].map(|axis| if stated[axis] == -1 { least[axis] } else { stated[axis] }),
        };
        let batch = &shape[..last.saturating_sub((self.lowest < self.highest).into())];
        let filled = b.broadcast(fill, &[batch, &[size_of(rows)?, size_of(columns)?]].concat())?;
        self.write(b, filled, diagonals)
    }

    /// For each packed element, its flat index in the matrix, or -1.
    fn places(&self, b: &mut Builder, [rows, columns]: [usize; 2]) -> Result<ValueId> {
        let (rows, columns) = (rows as i64, columns as i64);
        let length = |diagonal: i64| (rows + diagonal.min(0)).min(columns - diagonal.max(0)).max(0);
        let longest = length(0.clamp(self.lowest, self.highest));
        let mut shape = vec![(self.highest - self.lowest + 1) as usize, longest as usize];
        ensure!(
            element_count(&shape) <= LARGEST_BAND,
            "the limit of {LARGEST_BAND} diagonal elements is passed"
        );
        let packed = |diagonal: i64| {
            let is_left = self.is_left[usize::from(diagonal < 0)];
            let (first, length) =
                ((-diagonal).max(0).wrapping_mul(columns) + diagonal.max(0), length(diagonal));
            let steps =
                (0..longest).map(move |at| if is_left { at } else { at - (longest - length) });
            steps.map(move |step| {
                if (0..length).contains(&step) {
                    step.wrapping_mul(columns + 1).wrapping_add(first)
                } else {
                    -1
                }
            })
        };
        let places = (self.lowest..=self.highest).rev().flat_map(packed).collect();
        shape.drain(..usize::from(self.lowest == self.highest));
        Ok(b.constant(Tensor::from_vec(shape, places)))
    }

    pub fn read(&self, b: &mut Builder, x: ValueId, fill: ValueId) -> Result<ValueId> {
        let (batch, matrix) = matrices(b, x)?;
        let (places, flat) = (
            self.places(b, matrix)?,
            b.reshape(x, &[&batch[..], &[element_count(&matrix)]].concat())?,
        );
        let taken = b.take(flat, places, batch.len(), OutOfRange::Skip)?;
        formula(b, [taken, fill, places], |[taken, fill, place]| {
            place.below(0.0).select(fill, taken)
        })
    }

    pub fn write(&self, b: &mut Builder, x: ValueId, diagonals: ValueId) -> Result<ValueId> {
        let (batch, matrix) = matrices(b, x)?;
        let places = self.places(b, matrix)?;
        let packed = [batch.clone(), b.shape(places)].concat();
        ensure!(
            b.shape(diagonals) == packed,
            "the diagonals are {}, not {packed:?}",
            b.ty(diagonals)
        );
        let flat = [element_count(&batch), element_count(&matrix)];
        let all = [flat[0], b.ty(places).count()];
        let member = positions(b, DType::I64, &all, 0)?;
        let at = [b.broadcast(member, &all)?, b.reshape(places, &all[1..])?];
        let (target, indexing) =
            (b.reshape(x, &flat)?, Indexing::elements(&flat, vec![0, 1], OutOfRange::Skip));
        let written = scatter(b, [target, diagonals], &at, indexing, Update::Replace)?;
        b.reshape(written, &b.shape(x))
    }
}

/// Keeps what lies on one diagonal, which counts up from the main one, and above or below it.
pub(crate) fn triangle(
    b: &mut Builder,
    [x, diagonal]: [ValueId; 2],
    is_upper: bool,
) -> Result<ValueId> {
    let ((_, matrix), dtype) = (matrices(b, x)?, b.dtype(diagonal));
    let (row, column) = (positions(b, dtype, &matrix, 0)?, positions(b, dtype, &matrix, 1)?);
    let diagonal = b.reshape(diagonal, &[])?;
    formula(b, [x, row, column, diagonal], |[x, row, column, diagonal]| {
        let above = column - row;
        if is_upper { above.at_least(diagonal) } else { above.at_most(diagonal) }.select(x, 0.0)
    })
}
