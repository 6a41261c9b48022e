//! Matrix products.

use opscope_ir::{DType, element_count};
use opscope_runtime::{Builder, Error, OpKind, Result, ValueId, ensure};

use super::quantized::{finish, weighted_operands};
use crate::nn::product::transposed_if;
use crate::nn::weighted::Weighted;
use crate::nn::{dimensions, mark_slow};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family =
    &[("batch_matmul", One(batch_matmul)), ("fully_connected", One(fully_connected))];

/// The input is cut into rows as long as those of the weights, whatever its shape.
fn fully_connected(b: &mut Builder, op: &Source) -> Result<ValueId> {
    if let Some(format) = op.attributes.str("weights_format").filter(|&format| format != "DEFAULT")
    {
        return Err(Error::unsupported(format!("weights in the format {format:?}")));
    }
    let weighted = weighted_operands(b, op, [0, 1, 2])?.require_scales_along(0)?;
    let (input, [features, depth]) =
        (b.ty(weighted.input.value), dimensions(b, weighted.filter.value)?);
    ensure!(
        depth > 0 && input.count().is_multiple_of(depth),
        "{input} does not hold rows of {depth} elements"
    );
    let rows =
        weighted.input.with(b.reshape(weighted.input.value, &[input.count() / depth, depth])?);
    let result = Weighted { input: rows, ..weighted }.multiply(b)?;
    match input.shape.split_last() {
        Some((_, leading)) if op.flag("keep_num_dims") => {
            b.reshape(result, &[leading, &[features]].concat())
        }
        _ => Ok(result),
    }
}

fn batch_matmul(b: &mut Builder, op: &Source) -> Result<ValueId> {
    b.describe(OpKind::MatMul { is_batched: true });
    let weighted = weighted_operands(b, op, [0, 1, 2])?;
    let (left, right) = (weighted.input, weighted.filter);
    let (rank, is_adjoint) = (b.rank(right.value), op.flag("adj_y"));
    let is_one_matrix = rank >= 2 && element_count(&b.shape(right.value)[..rank - 2]) == 1;
    if right.scheme.is_some() && is_one_matrix && rank <= b.rank(left.value) {
        let weighted = weighted.require_scales_along(rank - 1 - usize::from(is_adjoint))?;
        let (input, filter) = (
            transposed_if(b, left.value, op.flag("adj_x"))?,
            transposed_if(b, right.value, !is_adjoint)?,
        );
        let (mut shape, filter) =
            (b.shape(input), b.reshape(filter, &b.shape(filter)[rank - 2..])?);
        let depth = shape.pop().unwrap_or(0);
        let input = left.with(b.reshape(input, &[element_count(&shape), depth])?);
        let result = Weighted { input, filter: right.with(filter), ..weighted }.multiply(b)?;
        shape.push(b.shape(filter)[0]);
        return b.reshape(result, &shape);
    }
    if right.scheme.is_some() {
        mark_slow(b);
    }
    let [left, right] = [(left, "adj_x"), (right, "adj_y")].map(|(operand, adjoint)| {
        let mut real = operand.real(b)?;
        if op.result_type(0).quantization().is_none() {
            real = b.convert(real, op.result_type(0).dtype().unwrap_or(DType::F32))?;
        }
        transposed_if(b, real, op.flag(adjoint))
    });
    let product = b.matmul(left?, right?)?;
    finish(b, op, product)
}
