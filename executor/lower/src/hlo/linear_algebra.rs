//! Factoring and solving batches of matrices.

use num_complex::Complex64;
use opscope_ir::TensorType;
use opscope_runtime::{Builder, Result, ValueId};

use crate::nn::linear_algebra::{Batch, TriangularSystem, cholesky_factor};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family =
    &[("cholesky", One(cholesky)), ("triangular_solve", One(triangular_solve))];

fn cholesky(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([a], lower) = (op.operands()?, op.flag("lower"));
    let batch = Batch::of_square(b, a)?;
    let result = TensorType::new(b.dtype(a), [batch.rows; 2]);
    let factors = batch.each(b, &[a], &[result], move |inputs| {
        let failed = |_| inputs[0].map(|_| Complex64::new(f64::NAN, f64::NAN));
        vec![cholesky_factor(&inputs[0], lower).unwrap_or_else(failed)]
    })?;
    Ok(factors[0])
}

fn triangular_solve(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let transpose = op.str("transpose_a")?;
    let system = TriangularSystem {
        left_side: op.flag("left_side"),
        lower: op.flag("lower"),
        unit_diagonal: op.flag("unit_diagonal"),
        transposed: transpose != "NO_TRANSPOSE",
        conjugated: transpose == "ADJOINT",
    };
    system.solve(b, op.operands()?)
}
