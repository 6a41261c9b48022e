//! Factoring, inverting and solving with batches of matrices.

use num_complex::Complex64;
use opscope_ir::TensorType;
use opscope_runtime::{Builder, Result, ValueId, broadcast_shape, ensure};

use crate::nn::arithmetic::conjugate;
use crate::nn::linear_algebra::{Batch, Matrix, TriangularSystem, cholesky_factor};
use crate::nn::product::transposed_if;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("Cholesky", One(cholesky)),
    ("LogMatrixDeterminant", Many(log_determinant)),
    ("MatrixDeterminant", One(determinant)),
    ("MatrixInverse", One(inverse)),
    ("MatrixSolve", One(solve)),
    ("MatrixTriangularSolve", One(triangular_solve)),
];

fn undefined(like: &Matrix) -> Matrix {
    like.map(|_| Complex64::new(f64::NAN, f64::NAN))
}

/// Applies a function that gives a matrix like the one that it takes, or nothing.
fn of_square(
    b: &mut Builder,
    a: ValueId,
    function: fn(&Matrix) -> Option<Matrix>,
) -> Result<ValueId> {
    let batch = Batch::of_square(b, a)?;
    let result = TensorType::new(b.dtype(a), [batch.rows; 2]);
    Ok(batch.each(b, &[a], &[result], move |a| {
        vec![function(&a[0]).unwrap_or_else(|| undefined(&a[0]))]
    })?[0])
}

/// The first operand, or its conjugate transpose if the op asks for that.
fn system(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let a = if op.flag("adjoint") { conjugate(b, op.input(0)?)? } else { op.input(0)? };
    transposed_if(b, a, op.flag("adjoint"))
}

fn cholesky(b: &mut Builder, op: &Source) -> Result<ValueId> {
    of_square(b, op.input(0)?, |a| Some(cholesky_factor(a, true).ok()?.lower_triangle()))
}

fn inverse(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let a = system(b, op)?;
    of_square(b, a, |a| a.clone().lu().try_inverse())
}

fn solve(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (a, given) = (system(b, op)?, op.input(1)?);
    let (square, batch) = (Batch::of_square(b, a)?, Batch::of(b, given)?);
    ensure!(
        (&square.shape, square.rows) == (&batch.shape, batch.rows),
        "cannot solve {} for {}",
        b.ty(a),
        b.ty(given)
    );
    let result = TensorType::new(b.dtype(given), [batch.rows, batch.columns]);
    let solve =
        |m: Vec<Matrix>| vec![m[0].clone().lu().solve(&m[1]).unwrap_or_else(|| undefined(&m[1]))];
    Ok(batch.each(b, &[a, given], &[result], solve)?[0])
}

fn triangular_solve(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [a, given] = op.operands()?;
    let batches = [Batch::of(b, a)?, Batch::of(b, given)?];
    let common = broadcast_shape(&batches[0].shape, &batches[1].shape)?;
    let [a, given] = [(a, &batches[0]), (given, &batches[1])]
        .map(|(x, batch)| b.broadcast(x, &[&common[..], &[batch.rows, batch.columns]].concat()));
    let (lower, adjoint) = (op.attributes.bool("lower").unwrap_or(true), op.flag("adjoint"));
    let system = TriangularSystem {
        left_side: true,
        lower,
        unit_diagonal: false,
        transposed: adjoint,
        conjugated: adjoint,
    };
    system.solve(b, [a?, given?])
}

/// Gives the sign of the determinant, and the logarithm of its magnitude.
fn log_determinant(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let a = op.input(0)?;
    let number = TensorType::new(b.dtype(a), []);
    Batch::of_square(b, a)?.each(b, &[a], &[number.clone(), number], |a| {
        let factors = a[0].clone().lu();
        let pivots = factors.u().diagonal();
        let unit = |pivot: &Complex64| pivot / pivot.norm().max(f64::MIN_POSITIVE);
        let sign =
            pivots.iter().map(unit).product::<Complex64>() * factors.p().determinant::<f64>();
        let logarithm: f64 = pivots.iter().map(|pivot| pivot.norm().ln()).sum();
        [sign, logarithm.into()].map(|number| Matrix::from_element(1, 1, number)).into()
    })
}

fn determinant(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let a = op.input(0)?;
    let number = [TensorType::new(b.dtype(a), [])];
    Ok(Batch::of_square(b, a)?.each(b, &[a], &number, |a| {
        vec![Matrix::from_element(1, 1, a[0].clone().lu().determinant())]
    })?[0])
}
