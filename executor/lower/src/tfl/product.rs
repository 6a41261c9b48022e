//! Matrix products.

use opscope_ir::{DType, element_count};
use opscope_runtime::{Builder, Error, OpKind, Result, ValueId, ensure};

use super::quantized::{finish, weighted_operands, with_weights};
use crate::nn;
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
    let op = &with_weights(b, op)?;
    if let Some(format) = op.attributes.str("weights_format").filter(|&format| format != "DEFAULT")
    {
        return Err(Error::unsupported(format!("weights in the format {format:?}")));
    }
    if op.attributes.get("quant_spec").is_some() {
        return Err(Error::unsupported("weights with a vendor's own quantization"));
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
    let op = &with_weights(b, op)?;
    b.describe(OpKind::MatMul { is_batched: true });
    let weighted = weighted_operands(b, op, [0, 1, 2])?;
    let (left, right) = (weighted.input, weighted.filter);
    let adjoints @ [_, is_adjoint] = [op.flag("adj_x"), op.flag("adj_y")];
    // These are the sums of the stored values, whatever their scales and zero points.
    if op.result_type(0).dtype() == Some(DType::I32) {
        return nn::product::batch_matmul(b, [left.value, right.value], adjoints, DType::I32);
    }
    let rank = b.rank(right.value);
    let is_one_matrix = rank >= 2 && element_count(&b.shape(right.value)[..rank - 2]) == 1;
    if right.scheme.is_some() && is_one_matrix && rank <= b.rank(left.value) {
        let weighted = weighted.require_scales_along(rank - 1 - usize::from(is_adjoint))?;
        let (input, filter) = (
            transposed_if(b, left.value, adjoints[0])?,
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
    let operands = [left.real(b)?, right.real(b)?];
    let product = nn::product::batch_matmul(b, operands, adjoints, b.dtype(operands[0]))?;
    finish(b, op, product)
}
