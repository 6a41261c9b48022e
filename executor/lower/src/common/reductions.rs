//! Reductions over axes and over segments.

use opscope_ir::{DType, Tensor, TensorType, Type};
use opscope_runtime::{Builder, Reducer, Result, ValueId};

use super::open_ended::open_ended;
use super::operands::size_operand;
use crate::lowerer::Lowerer;
use crate::nn::axes_of;
use crate::nn::reduce::reduced;
use crate::nn::segment::{reduce_segments, segment_count};
use crate::source::Source;
use crate::table::Rule;
use crate::value::Value;

/// Reduces the given axes of a tensor, and may keep them or not.
pub(crate) type Reduce = fn(&mut Builder, ValueId, &[usize]) -> Result<ValueId>;

/// Of a tensor and its axes.
pub(crate) fn over_axes(
    b: &mut Builder,
    op: &Source,
    keeps_axes: bool,
    reduce: Reduce,
) -> Result<ValueId> {
    let [x, _] = op.operands()?;
    let axes = axes_of(&op.constant_ints(b, 1)?, b.rank(x))?;
    reduced(b, x, &axes, keeps_axes, reduce)
}

/// Adds the number of segments as an operand: as declared, or one more than the last of the ids.
pub(crate) fn counted<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    rule: Rule,
) -> Result<Vec<Value>> {
    let count = match op.result_type(0).dimensions().and_then(|sizes| *sizes.first()?) {
        Some(count) => Value::Tensor(lowerer.b.scalar(DType::I64, count as u64)),
        None => {
            let scalar = Some(TensorType::new(DType::I64, []));
            let count =
                |ids: &[Tensor]| Ok(vec![Tensor::scalar(DType::I64, segment_count(&ids[0]))]);
            open_ended(lowerer, &[op.value(1)?.clone()], vec![scalar], count)?.remove(0)
        }
    };
    let mut op = op.clone();
    op.inputs.push(count);
    op.input_types.push(Type::Unknown);
    lowerer.apply(rule, &op)
}

pub(crate) fn segments(b: &mut Builder, op: &Source, reducer: Reducer) -> Result<ValueId> {
    let ([data, ids, _], count) = (op.operands()?, size_operand(b, op, 2)?);
    reduce_segments(b, [data, ids], count, reducer)
}
