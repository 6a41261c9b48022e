//! The LAPACK routines that JAX calls on a CPU, with LAPACK's own forms of the results.

use nalgebra::{SVD, SymmetricEigen};
use num_complex::Complex64;
use opscope_ir::{DType, TensorType};
use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::custom_call::backend_options;
use super::length;
use crate::nn::linear_algebra::{Batch, Matrix, TriangularSystem, cholesky_factor, quotient};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("@lapack_*geqrf_ffi", Many(geqrf)),
    ("@lapack_*gesdd_ffi", Many(gesdd)),
    ("@lapack_*getrf_ffi", Many(getrf)),
    ("@lapack_*heevd_ffi", Many(syevd)),
    ("@lapack_*orgqr_ffi", Many(orgqr)),
    ("@lapack_*potrf_ffi", Many(potrf)),
    ("@lapack_*syevd_ffi", Many(syevd)),
    ("@lapack_*trsm_ffi", One(trsm)),
    ("@lapack_*ungqr_ffi", Many(orgqr)),
];

/// An iteration that has not converged after this many steps for each row never will.
const STEPS_PER_ROW: usize = 100;

/// A call's target as the table has it, with `*` for the letter that names the element type.
pub(super) fn without_type(target: &str) -> String {
    match target.strip_prefix("lapack_").and_then(|name| name.strip_prefix(['s', 'd', 'c', 'z'])) {
        Some(name) => format!("lapack_*{name}"),
        None => target.into(),
    }
}

/// One of LAPACK's single-letter options.
fn option(op: &Source, name: &str) -> Result<u8> {
    Ok(Source { attributes: backend_options(op)?, ..op.clone() }.int(name)? as u8)
}

fn status_type() -> TensorType {
    TensorType::new(DType::I32, [])
}

fn row_of(numbers: impl IntoIterator<Item: Into<Complex64>>) -> Matrix {
    let numbers: Vec<_> = numbers.into_iter().map(Into::into).collect();
    Matrix::from_vec(1, numbers.len(), numbers)
}

fn status(code: usize) -> Matrix {
    row_of([code as f64])
}

fn potrf(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (a, lower) = (op.input(0)?, option(op, "uplo")? == b'L');
    let batch = Batch::of_square(b, a)?;
    let results = [TensorType::new(b.dtype(a), [batch.rows; 2]), status_type()];
    batch.each(b, &[a], &results, move |inputs| match cholesky_factor(&inputs[0], lower) {
        Ok(factor) => vec![factor, status(0)],
        Err(minor) => vec![inputs[0].clone(), status(minor)],
    })
}

fn trsm(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let system = TriangularSystem {
        left_side: option(op, "side")? == b'L',
        lower: option(op, "uplo")? == b'L',
        unit_diagonal: option(op, "diag")? == b'U',
        transposed: option(op, "trans_x")? != b'N',
        conjugated: option(op, "trans_x")? == b'C',
    };
    system.solve(b, [op.input(0)?, op.input(1)?])
}

/// Both factors in one matrix, and the row, counted from 1, with which each row was swapped.
fn getrf(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let a = op.input(0)?;
    let batch @ Batch { rows, columns, .. } = Batch::of(b, a)?;
    let steps = rows.min(columns);
    let results = [
        TensorType::new(b.dtype(a), [rows, columns]),
        TensorType::new(DType::I32, [steps]),
        status_type(),
    ];
    batch.each(b, &[a], &results, move |mut inputs| {
        let (mut a, mut pivots) = (inputs.remove(0), Vec::new());
        for k in 0..steps {
            let size = |row: &usize| a[(*row, k)].l1_norm();
            let pivot = (k..rows).rev().max_by(|x, y| size(x).total_cmp(&size(y))).unwrap_or(k);
            a.swap_rows(k, pivot);
            pivots.push(pivot as f64 + 1.0);
            for row in k + 1..rows {
                if a[(k, k)] != Complex64::ZERO {
                    a[(row, k)] = quotient(a[(row, k)], a[(k, k)]);
                }
                for column in k + 1..columns {
                    let part = a[(row, k)] * a[(k, column)];
                    a[(row, column)] -= part;
                }
            }
        }
        let singular = (0..steps).position(|k| a[(k, k)] == Complex64::ZERO);
        vec![a, row_of(pivots), status(singular.map_or(0, |k| k + 1))]
    })
}

/// Multiplies the `columns` of `target` by `I - tau v v'`, where `v` is 1 at `k` and then `tail`.
fn reflect(
    target: &mut Matrix,
    columns: std::ops::Range<usize>,
    k: usize,
    tau: Complex64,
    tail: &[Complex64],
) {
    let vector = || (k..).zip([Complex64::ONE].into_iter().chain(tail.iter().copied()));
    for column in columns {
        let projection: Complex64 = vector().map(|(row, v)| v.conj() * target[(row, column)]).sum();
        vector().for_each(|(row, v)| target[(row, column)] -= tau * v * projection);
    }
}

fn below_diagonal(a: &Matrix, k: usize) -> Vec<Complex64> {
    (k + 1..a.nrows()).map(|row| a[(row, k)]).collect()
}

/// `R` on and above the diagonal, and `Q` as Householder vectors below it, with their factors.
fn geqrf(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let a = op.input(0)?;
    let (batch @ Batch { rows, columns, .. }, dtype) = (Batch::of(b, a)?, b.dtype(a));
    let results =
        [TensorType::new(dtype, [rows, columns]), TensorType::new(dtype, [rows.min(columns)])];
    batch.each(b, &[a], &results, move |mut inputs| {
        let (mut a, mut taus) = (inputs.remove(0), vec![Complex64::ZERO; rows.min(columns)]);
        for (k, tau) in taus.iter_mut().enumerate() {
            let alpha = a[(k, k)];
            let rest = below_diagonal(&a, k).iter().fold(0.0, |norm: f64, x| norm.hypot(x.norm()));
            if rest == 0.0 && alpha.im == 0.0 {
                continue;
            }
            let beta = -alpha.norm().hypot(rest).copysign(alpha.re);
            (*tau, a[(k, k)]) = ((beta - alpha) / beta, beta.into());
            (k + 1..rows).for_each(|row| a[(row, k)] = quotient(a[(row, k)], alpha - beta));
            let tail = below_diagonal(&a, k);
            reflect(&mut a, k + 1..columns, k, tau.conj(), &tail);
        }
        vec![a, row_of(taus)]
    })
}

/// The first columns of the `Q` that [`geqrf`] describes.
fn orgqr(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (a, taus) = (op.input(0)?, op.input(1)?);
    let batch @ Batch { rows, columns, .. } = Batch::of(b, a)?;
    ensure!(
        b.rank(taus) + 1 == b.rank(a) && length(b, taus, batch.shape.len())? <= rows.min(columns),
        "{} are not the factors of {}",
        b.ty(taus),
        b.ty(a)
    );
    batch.each(b, &[a, taus], &[TensorType::new(b.dtype(a), [rows, columns])], move |inputs| {
        let mut q = Matrix::identity(rows, columns);
        for k in (0..inputs[1].len()).rev() {
            reflect(&mut q, 0..columns, k, inputs[1][k], &below_diagonal(&inputs[0], k));
        }
        vec![q]
    })
}

/// Eigenvectors, and eigenvalues in ascending order. The vectors' signs may differ from LAPACK's.
fn syevd(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (a, lower) = (op.input(0)?, option(op, "uplo")? == b'L');
    let (batch @ Batch { rows, .. }, dtype) = (Batch::of_square(b, a)?, b.dtype(a));
    let results =
        [TensorType::new(dtype, [rows; 2]), TensorType::new(dtype.real(), [rows]), status_type()];
    batch.each(b, &[a], &results, move |inputs| {
        let mut a =
            if lower { inputs[0].lower_triangle() } else { inputs[0].adjoint().lower_triangle() };
        (0..rows).for_each(|k| a[(k, k)].im = 0.0);
        let Some(found) = Some(a)
            .filter(is_finite)
            .and_then(|a| SymmetricEigen::try_new(a, f64::EPSILON, STEPS_PER_ROW * rows))
        else {
            return vec![inputs[0].clone(), Matrix::zeros(1, rows), status(1)];
        };
        let mut order: Vec<_> = (0..rows).collect();
        order.sort_by(|&x, &y| found.eigenvalues[x].total_cmp(&found.eigenvalues[y]));
        let values = row_of(order.iter().map(|&index| found.eigenvalues[index]));
        vec![found.eigenvectors.select_columns(&order), values, status(0)]
    })
}

fn is_finite(a: &Matrix) -> bool {
    a.iter().all(|x| x.is_finite())
}

/// The input, singular values, `U` and `V'`. The vectors' signs may differ from LAPACK's.
fn gesdd(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (a, mode) = (op.input(0)?, option(op, "mode")?);
    let (batch @ Batch { rows, columns, .. }, dtype) = (Batch::of(b, a)?, b.dtype(a));
    let rank = rows.min(columns);
    // Without vectors, the declared results still have one of the two sizes.
    let declared = |index: usize| {
        op.result_type(index).dimensions().and_then(|sizes| sizes.last_chunk().copied())
    };
    let is_thin = declared(2) == Some([Some(rows), Some(rank)])
        && declared(3) == Some([Some(rank), Some(columns)]);
    let (left, right) = if mode == b'S' || is_thin { (rank, rank) } else { (rows, columns) };
    let results = [
        TensorType::new(dtype.real(), [rank]),
        TensorType::new(dtype, [rows, left]),
        TensorType::new(dtype, [right, columns]),
        status_type(),
    ];
    let found = batch.each(b, &[a], &results, move |mut inputs| {
        let a = inputs.pop().filter(is_finite);
        match a.and_then(|a| SVD::try_new(a, true, true, f64::EPSILON, STEPS_PER_ROW * rank)) {
            Some(SVD { u: Some(u), v_t: Some(v_t), singular_values }) => {
                let values = row_of(singular_values.iter().copied());
                vec![
                    values,
                    completed(u, left),
                    completed(v_t.adjoint(), right).adjoint(),
                    status(0),
                ]
            }
            _ => vec![
                Matrix::zeros(1, rank),
                Matrix::zeros(rows, left),
                Matrix::zeros(right, columns),
                status(1),
            ],
        }
    })?;
    Ok([vec![a], found].concat())
}

/// Adds orthonormal columns until there are `count`.
fn completed(basis: Matrix, count: usize) -> Matrix {
    if basis.ncols() == count {
        return basis;
    }
    let full = basis.clone().resize_horizontally(count, Complex64::ZERO).qr().q();
    Matrix::from_fn(basis.nrows(), count, |row, column| {
        *basis.get((row, column)).unwrap_or(&full[(row, column)])
    })
}
