//! Factoring and solving batches of matrices. All types are computed as complex doubles.

use nalgebra::DMatrix;
use num_complex::Complex64;
use opscope_ir::{Scalar, Tensor, TensorType, element_count};
use opscope_runtime::ops::Routine;
use opscope_runtime::{Builder, Datum, Environment, Error, Result, ValueId, ensure};

use super::arithmetic::conjugate;

pub(crate) type Matrix = DMatrix<Complex64>;

/// The shape of a batch of matrices.
pub(crate) struct Batch {
    pub shape: Vec<usize>,
    pub rows: usize,
    pub columns: usize,
}

impl Batch {
    pub fn of(b: &Builder, matrices: ValueId) -> Result<Batch> {
        let ty = b.ty(matrices);
        match ty.shape.split_last_chunk() {
            Some((shape, &[rows, columns])) if ty.dtype.real().is_float() => {
                Ok(Batch { shape: shape.to_vec(), rows, columns })
            }
            _ => Err(Error::invalid(format!("{ty} does not hold matrices of floats"))),
        }
    }

    pub fn of_square(b: &Builder, matrices: ValueId) -> Result<Batch> {
        let batch = Batch::of(b, matrices)?;
        ensure!(batch.rows == batch.columns, "the matrices of {} are not square", b.ty(matrices));
        Ok(batch)
    }

    /// Calls `function` for each member of the batch. `results` are the types for one member.
    /// A vector is a matrix of one row. With an empty operand, the results are zeros.
    pub fn each(
        &self,
        b: &mut Builder,
        operands: &[ValueId],
        results: &[TensorType],
        function: impl Fn(Vec<Matrix>) -> Vec<Matrix> + Send + Sync + 'static,
    ) -> Result<Vec<ValueId>> {
        for ty in b.graph().types(operands) {
            let is_number = ty.dtype.real().is_float();
            ensure!(
                is_number && ty.shape.starts_with(&self.shape),
                "{ty} is not of the batch {:?}",
                self.shape
            );
        }
        let whole =
            |ty: &TensorType| TensorType::new(ty.dtype, [&self.shape[..], &ty.shape].concat());
        let results: Vec<_> = results.iter().map(whole).collect();
        if operands.iter().any(|&operand| b.ty(operand).count() == 0) {
            return Ok(results.into_iter().map(|ty| b.splat(ty, 0)).collect());
        }
        let types = results.iter().cloned().map(Into::into).collect();
        Ok(b.routine(
            ForEach { count: element_count(&self.shape), results, function },
            operands,
            types,
        ))
    }
}

struct ForEach<F> {
    count: usize,
    results: Vec<TensorType>,
    function: F,
}

impl<F: Fn(Vec<Matrix>) -> Vec<Matrix> + Send + Sync> Routine for ForEach<F> {
    fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>> {
        let inputs = inputs.iter().map(Datum::tensor).collect::<Result<Vec<_>>>()?;
        let types = inputs.iter().map(|input| input.ty()).chain(&self.results);
        environment.check_memory(
            types.fold(0, |sum, ty| ty.count().saturating_mul(16).saturating_add(sum)),
        )?;
        let mut outputs = vec![Vec::new(); self.results.len()];
        for member in 0..self.count {
            environment.check_stop()?;
            let matrix = |input: &&Tensor| {
                let (size, columns) =
                    (input.count() / self.count, input.shape().last().copied().unwrap_or(1));
                let element = |index| {
                    input.get(member * size + index).map_or(Complex64::ZERO, Scalar::to_complex)
                };
                Matrix::from_fn(size / columns, columns, |row, column| {
                    element(row * columns + column)
                })
            };
            for (output, result) in
                outputs.iter_mut().zip((self.function)(inputs.iter().map(matrix).collect()))
            {
                output.extend(result.transpose().iter().copied());
            }
        }
        let tensor = |(ty, numbers): (&TensorType, Vec<Complex64>)| {
            Tensor::from_scalars(ty.clone(), numbers).into()
        };
        Ok(self.results.iter().zip(outputs).map(tensor).collect())
    }
}

/// Reads one triangle. Fails with the order of the first minor that is not positive definite.
pub(crate) fn cholesky_factor(a: &Matrix, lower: bool) -> std::result::Result<Matrix, usize> {
    if !lower {
        return cholesky_factor(&a.adjoint(), true).map(|factor| factor.adjoint());
    }
    let mut factor = a.lower_triangle();
    for j in 0..a.nrows() {
        for i in j..a.nrows() {
            let known: Complex64 = (0..j).map(|k| factor[(i, k)] * factor[(j, k)].conj()).sum();
            let rest = factor[(i, j)] - known;
            factor[(i, j)] = match i == j {
                true if rest.re > 0.0 => rest.re.sqrt().into(),
                true => return Err(j + 1),
                false => rest / factor[(j, j)].re,
            };
        }
    }
    Ok(factor)
}

/// `op(a) x = b`, or `x op(a) = b`, where only one triangle of `a` is read.
#[derive(Clone, Copy)]
pub(crate) struct TriangularSystem {
    pub left_side: bool,
    pub lower: bool,
    pub unit_diagonal: bool,
    pub transposed: bool,
    pub conjugated: bool,
}

impl TriangularSystem {
    pub fn solve(self, b: &mut Builder, [a, given]: [ValueId; 2]) -> Result<ValueId> {
        let (square, batch) = (Batch::of_square(b, a)?, Batch::of(b, given)?);
        ensure!(
            square.shape == batch.shape
                && square.rows == if self.left_side { batch.rows } else { batch.columns },
            "cannot solve {} for {}",
            b.ty(a),
            b.ty(given)
        );
        let a = if self.conjugated { conjugate(b, a)? } else { a };
        let result = TensorType::new(b.dtype(given), [batch.rows, batch.columns]);
        let solutions =
            batch.each(b, &[a, given], &[result], move |inputs| match self.left_side {
                true => vec![self.substitute(&inputs[0], inputs[1].clone(), self.transposed)],
                false => vec![
                    self.substitute(&inputs[0], inputs[1].transpose(), !self.transposed)
                        .transpose(),
                ],
            })?;
        Ok(solutions[0])
    }

    fn substitute(self, a: &Matrix, mut x: Matrix, transposed: bool) -> Matrix {
        let entry = |row, column| if transposed { a[(column, row)] } else { a[(row, column)] };
        let mut order: Vec<_> = (0..a.nrows()).collect();
        if self.lower == transposed {
            order.reverse();
        }
        for mut column in x.column_iter_mut() {
            for (step, &row) in order.iter().enumerate() {
                let known: Complex64 =
                    order[..step].iter().map(|&k| entry(row, k) * column[k]).sum();
                let rest = column[row] - known;
                column[row] =
                    if self.unit_diagonal { rest } else { quotient(rest, entry(row, row)) };
            }
        }
        x
    }
}

/// A real divisor of zero gives an infinity, where complex division would give NaN.
pub(crate) fn quotient(dividend: Complex64, divisor: Complex64) -> Complex64 {
    if divisor.im == 0.0 { dividend / divisor.re } else { dividend.fdiv(divisor) }
}

pub(crate) fn determinant(b: &mut Builder, matrices: ValueId) -> Result<ValueId> {
    let (batch, ty) = (Batch::of_square(b, matrices)?, TensorType::new(b.dtype(matrices), []));
    let each = |given: Vec<Matrix>| vec![Matrix::from_element(1, 1, given[0].determinant())];
    Ok(batch.each(b, &[matrices], &[ty], each)?[0])
}
