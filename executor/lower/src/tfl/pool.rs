//! Pooling.

use opscope_runtime::ops::{Op, Pool, Pooling, QuantizedPool};
use opscope_runtime::{Builder, Reducer, Result, Unary, ValueId};

use super::activation::fused_activation;
use super::convolution::window;
use super::quantized::{finish, real_operand, stored_operand};
use crate::algebra::formula;
use crate::nn::activation::Activation;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("average_pool_2d", One(|b, op| pool(b, op, Pooling::Average))),
    ("l2_pool_2d", One(l2_pool)),
    ("max_pool_2d", One(|b, op| pool(b, op, Pooling::Reduce(Reducer::Maximum)))),
];

fn sizes(op: &Source) -> Result<[usize; 2]> {
    Ok([op.size("filter_height")?, op.size("filter_width")?])
}

fn pool(b: &mut Builder, op: &Source, pooling: Pooling) -> Result<ValueId> {
    let (input, window) = (stored_operand(op, 0)?, window(b, op, sizes(op)?)?);
    if input.as_bytes().is_none() {
        let real = input.real(b)?;
        let pooled = b.pool(Pool { pooling, window: window.to_vec() }, real)?;
        return finish(b, op, pooled);
    }
    let pool = QuantizedPool { window, is_average: pooling == Pooling::Average };
    let pooled = b.compute(Op::QuantizedPool(pool), &[input.value])?;
    if fused_activation(op)? == Activation::NONE && input.scheme == op.result_type(0).quantization()
    {
        return Ok(pooled);
    }
    let real = input.with(pooled).real(b)?;
    finish(b, op, real)
}

fn l2_pool(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (input, window) = (real_operand(b, op, 0)?, window(b, op, sizes(op)?)?.to_vec());
    let squares = formula(b, [input], |[x]| x.square())?;
    let mean = b.pool(Pool { pooling: Pooling::Average, window }, squares)?;
    let norm = b.unary(Unary::Sqrt, mean)?;
    finish(b, op, norm)
}
