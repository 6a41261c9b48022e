//! The `UniformQuantized` ops, whose scales and zero points are operands.
//!
//! Their products of integers are summed in `f32`, which is exact up to 2^24.

use opscope_ir::DType;
use opscope_runtime::{Builder, Reducer, Result, Unary, ValueId};

use super::arguments::required_dtype;
use super::general::GeneralConvolution;
use super::quantize::along;
use crate::algebra::formula;
use crate::nn::mark_slow;
use crate::nn::quantization::{Affine, Granularity, Halves, Storage, centred};
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("UniformDequantize", One(dequantize)),
    ("UniformQuantize", One(quantize)),
    ("UniformQuantizedAdd", One(add)),
    ("UniformQuantizedClipByValue", One(clip)),
    ("UniformQuantizedConvolution", One(|b, op| quantized(b, op, Product::convolution(op)?))),
    ("UniformQuantizedConvolutionHybrid", One(|b, op| hybrid(b, op, Product::convolution(op)?))),
    ("UniformQuantizedDot", One(|b, op| quantized(b, op, Product::Dot))),
    ("UniformQuantizedDotHybrid", One(|b, op| hybrid(b, op, Product::Dot))),
    ("UniformRequantize", One(requantize)),
];

/// The scale in operand `first` and the zero point after it, shaped to broadcast against `x`.
/// `role` begins the names of the attributes that belong to them.
fn parameters(
    b: &mut Builder,
    op: &Source,
    first: usize,
    role: &str,
    x: ValueId,
) -> Result<[ValueId; 2]> {
    let axis = op.attributes.int(&format!("{role}quantization_axis"));
    Ok([along(b, op.input(first)?, x, axis)?, along(b, op.input(first + 1)?, x, axis)?])
}

/// Rounds halves up, adds the zero point, and clamps to the stated range.
fn stored(
    b: &mut Builder,
    op: &Source,
    role: &str,
    steps_and_zero: [ValueId; 2],
    dtype: DType,
) -> Result<ValueId> {
    let limit = |end| op.int(&format!("{role}quantization_{end}_val"));
    Storage { dtype, range: Some((limit("min")?, limit("max")?)), halves: Halves::Up }
        .store(b, steps_and_zero)
}

fn quantize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let [scale, zero] = parameters(b, op, 1, "", x)?;
    let steps = formula(b, [x, scale], |[x, scale]| x * (1.0 / scale))?;
    stored(b, op, "", [steps, zero], required_dtype(op, "Tout")?)
}

fn dequantize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, scales, zeros] = op.operands()?;
    let granularity = match op.attributes.int("quantization_axis") {
        None | Some(-1) => Granularity::Tensor,
        Some(axis) => Granularity::Axis(axis_of(axis, b.rank(x))?),
    };
    Affine::new(b, [scales, zeros], &b.shape(x), granularity)?.dequantize(b, x)
}

/// Counts in steps of `to` what is counted in steps of `from`.
fn rescaled(b: &mut Builder, [steps, from, to]: [ValueId; 3]) -> Result<ValueId> {
    formula(b, [steps, from, to], |terms| {
        let [steps, from, to] = terms.map(|term| term.convert(DType::F64));
        steps * (from / to)
    })
}

fn requantize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let ([from, old_zero], [to, zero]) =
        (parameters(b, op, 1, "input_", x)?, parameters(b, op, 3, "output_", x)?);
    let steps = centred(b, [x, old_zero], DType::F64)?;
    let steps = rescaled(b, [steps, from, to])?;
    stored(b, op, "output_", [steps, zero], required_dtype(op, "Tout")?)
}

/// Each side is rounded to the result's steps first.
fn add(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let both = b.broadcast_together(&[op.input(0)?, op.input(1)?])?;
    let [to, zero] = parameters(b, op, 6, "output_", both[0])?;
    let [left, right] = [(0, "lhs_"), (1, "rhs_")].map(|(side, role)| {
        let x = op.input(side)?;
        let [from, zero] = parameters(b, op, 2 + 2 * side, role, x)?;
        let steps = centred(b, [x, zero], DType::F64)?;
        rescaled(b, [steps, from, to])
    });
    let sum =
        formula(b, [left?, right?], |[left, right]| (left + 0.5).floor() + (right + 0.5).floor())?;
    stored(b, op, "output_", [sum, zero], b.dtype(both[0]))
}

fn clip(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let [min, max] = parameters(b, op, 1, "", x)?;
    formula(b, [x, min, max], |[x, min, max]| x.clamp(min, max))
}

enum Product {
    Dot,
    Convolution(GeneralConvolution),
}

impl Product {
    fn convolution(op: &Source) -> Result<Product> {
        GeneralConvolution::of_uniform(op).map(Product::Convolution)
    }

    /// The axis of the left operand and of the result that counts examples.
    fn batch_axes(&self) -> [usize; 2] {
        match self {
            Product::Dot => [0, 0],
            Product::Convolution(convolution) => convolution.batch_axes(),
        }
    }

    /// Multiplies `left` by operand 1 less its zero point. Also gives that operand's scale, which
    /// is operand `first`, shaped to broadcast against the product.
    fn with_weights(
        &self,
        b: &mut Builder,
        op: &Source,
        left: ValueId,
        first: usize,
    ) -> Result<[ValueId; 2]> {
        mark_slow(b);
        let [scale, zero] = parameters(b, op, first, "rhs_", op.input(1)?)?;
        let weights = centred(b, [op.input(1)?, zero], DType::F32)?;
        let (sums, features) = match self {
            Product::Dot => (b.matmul(left, weights)?, 1),
            Product::Convolution(convolution) => convolution.apply(b, [left, weights])?,
        };
        Ok([sums, along(b, scale, sums, Some(features as i64))?])
    }
}

fn quantized(b: &mut Builder, op: &Source, product: Product) -> Result<ValueId> {
    let left = centred(b, [op.input(0)?, op.input(3)?], DType::F32)?;
    let [sums, right_scale] = product.with_weights(b, op, left, 4)?;
    let (from, [to, zero]) =
        (b.multiply(op.input(2)?, right_scale)?, parameters(b, op, 6, "output_", sums)?);
    let steps = rescaled(b, [sums, from, to])?;
    stored(b, op, "output_", [steps, zero], required_dtype(op, "Tout")?)
}

/// Each example is quantized to eight bits by its own range.
fn hybrid(b: &mut Builder, op: &Source, product: Product) -> Result<ValueId> {
    let (x, [batch, result_batch]) = (op.input(0)?, product.batch_axes());
    let others: Vec<_> = (0..b.rank(x)).filter(|&axis| axis != batch).collect();
    let min = formula(b, [x], |[x]| x.reduce(Reducer::Minimum, &others).min(0.0))?;
    let scale = formula(b, [x, min], |[x, min]| {
        let range = x.reduce(Reducer::Maximum, &others).max(0.0) - min;
        range.equals(0.0).select(1.0, range / 255.0)
    })?;
    let left = formula(b, [x, min, scale], |[x, min, scale]| {
        let zero = (-128.0 - min / scale).unary(Unary::RoundAwayFromZero);
        (x * (1.0 / scale) + 0.5).floor().clamp(-128.0 - zero, 127.0 - zero)
    })?;
    let [sums, right_scale] = product.with_weights(b, op, left, 2)?;
    let scale = along(b, scale, sums, Some(result_batch as i64))?;
    formula(b, [sums, scale, right_scale], |[sums, left, right]| sums * left * right)
}
