//! Diagonals and bands of matrices.

use opscope_ir::{TensorType, element_count};
use opscope_runtime::{Builder, Result, ValueId, ensure};

use crate::common::operands::{int_operand, short_list};
use crate::nn::diagonal::{Band, band_part};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("Diag", One(diag)),
    ("DiagPart", One(diag_part)),
    ("MatrixBandPart", One(|b, op| band_part(b, op.operands()?))),
    ("MatrixDiag", One(|b, op| matrix_diag(b, op, "LEFT_LEFT"))),
    ("MatrixDiagPart", One(|b, op| matrix_diag_part(b, op, "LEFT_LEFT"))),
    ("MatrixDiagPartV2", One(|b, op| matrix_diag_part(b, op, "LEFT_LEFT"))),
    ("MatrixDiagPartV3", One(|b, op| matrix_diag_part(b, op, "RIGHT_LEFT"))),
    ("MatrixDiagV2", One(|b, op| matrix_diag(b, op, "LEFT_LEFT"))),
    ("MatrixDiagV3", One(|b, op| matrix_diag(b, op, "RIGHT_LEFT"))),
    ("MatrixSetDiag", One(|b, op| matrix_set_diag(b, op, "LEFT_LEFT"))),
    ("MatrixSetDiagV2", One(|b, op| matrix_set_diag(b, op, "LEFT_LEFT"))),
    ("MatrixSetDiagV3", One(|b, op| matrix_set_diag(b, op, "RIGHT_LEFT"))),
];

/// The diagonals that an operand names, or else the main one.
fn band(b: &mut Builder, op: &Source, operand: usize, align: &str) -> Result<Band> {
    let range = if op.inputs.len() > operand { short_list(b, op, operand)? } else { vec![0] };
    let align = op.attributes.str("align").unwrap_or(align);
    Band::new(&range, [align.starts_with("LEFT"), align.ends_with("LEFT")])
}

fn fill_operand(b: &mut Builder, op: &Source, index: usize) -> Result<ValueId> {
    if op.inputs.len() > index { op.input(index) } else { Ok(b.like(op.input(0)?, 0)) }
}

fn matrix_diag_part(b: &mut Builder, op: &Source, align: &str) -> Result<ValueId> {
    let fill = fill_operand(b, op, 2)?;
    band(b, op, 1, align)?.read(b, op.input(0)?, fill)
}

fn matrix_set_diag(b: &mut Builder, op: &Source, align: &str) -> Result<ValueId> {
    band(b, op, 2, align)?.write(b, op.input(0)?, op.input(1)?)
}

fn matrix_diag(b: &mut Builder, op: &Source, align: &str) -> Result<ValueId> {
    let stated = if op.inputs.len() > 3 {
        [int_operand(b, op, 2)?, int_operand(b, op, 3)?]
    } else {
        [-1; 2]
    };
    let fill = fill_operand(b, op, 4)?;
    band(b, op, 1, align)?.matrices_of(b, [op.input(0)?, fill], stated)
}

fn diag(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let ty = b.ty(x);
    let (zeros, line) =
        (b.splat(TensorType::new(ty.dtype, [ty.count(); 2]), 0), b.reshape(x, &[ty.count()])?);
    let matrix = Band::MAIN.write(b, zeros, line)?;
    b.reshape(matrix, &ty.shape.repeat(2))
}

fn diag_part(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let shape = b.shape(x);
    let (half, other) = shape.split_at(shape.len() / 2);
    ensure!(half == other, "{} has no diagonal", b.ty(x));
    let (matrix, zero) = (b.reshape(x, &[element_count(half); 2])?, b.like(x, 0));
    let line = Band::MAIN.read(b, matrix, zero)?;
    b.reshape(line, half)
}
