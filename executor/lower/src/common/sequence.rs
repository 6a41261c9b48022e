//! The loop over time of a fused recurrent op.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Binary, Builder, Comparison, OpKind, Result, ValueId};

use crate::algebra::formula;
use crate::lowerer::Lowerer;
use crate::nn::dimensions;
use crate::source::Source;
use crate::value::Value;

/// What a cell is run over.
pub(crate) struct Sequence {
    /// `[steps, batch, depth]`, or `[batch, steps, depth]`.
    pub inputs: ValueId,
    /// The axis of the steps.
    pub time: usize,
    pub is_backward: bool,
    /// The first has the shape of one step's output.
    pub states: Vec<ValueId>,
    pub output_dtype: DType,
}

/// From the step's index, its input and the states, the next states and the output.
pub(crate) type Step<'s> =
    &'s dyn Fn(&mut Builder, [ValueId; 2], &[ValueId]) -> Result<(Vec<ValueId>, ValueId)>;

/// Gives the last states, and the outputs of all steps. The cell has an origin of its own, so that
/// its cost counts once for each step.
pub(crate) fn over_time<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    Sequence { inputs, time, is_backward, mut states, output_dtype }: Sequence,
    step: Step,
) -> Result<(Vec<ValueId>, ValueId)> {
    let b = &mut lowerer.b;
    b.describe(OpKind::Recurrent);
    let mut shape = dimensions::<3>(b, inputs)?;
    let (steps, batch) = (shape[time], shape[1 - time]);
    for state in &mut states {
        *state = b.reshape(*state, &[batch, b.ty(*state).count() / batch.max(1)])?;
    }
    shape[2] = b.shape(states[0])[1];
    let outputs = b.splat(TensorType::new(output_dtype, shape), 0);
    let initial =
        [b.scalar(DType::I64, 0), outputs].into_iter().chain(states).map(Value::Tensor).collect();

    let mut condition = |lowerer: &mut Lowerer<'m>, carried: Vec<Value>| {
        let limit = lowerer.b.scalar(DType::I64, steps as u64);
        lowerer.b.compare(Comparison::Less, carried[0].tensor()?, limit).map(Value::Tensor)
    };
    let one_step = Source { result_types: Vec::new(), ..op.clone() };
    let mut failure = None;
    let last = lowerer.repeat(initial, &mut condition, &mut |lowerer, carried| {
        lowerer.as_origin(&one_step, |lowerer| {
            let (b, tensors) =
                (&mut lowerer.b, carried.iter().map(Value::tensor).collect::<Result<Vec<_>>>()?);
            b.describe(OpKind::Recurrent);
            let (count, outputs) = (tensors[0], tensors[1]);
            let index = if is_backward {
                formula(b, [count], |[count]| steps as f64 - 1.0 - count)?
            } else {
                count
            };
            let input = b.take(inputs, index, time, OutOfRange::Clamp)?;
            let stepped = step(b, [index, input], &tensors[2..]);
            let Ok((states, output)) = stepped.map_err(|error| failure = Some(error)) else {
                return Ok(carried);
            };
            let (output, place) = (
                b.expand(output, time)?,
                Indexing::elements(&shape, vec![time], OutOfRange::Clamp),
            );
            let next = [
                b.with_number(Binary::Add, count, 1)?,
                b.scatter([outputs, output], &[index], place, None)?,
            ];
            Ok(next.into_iter().chain(states).map(Value::Tensor).collect())
        })
    });
    let last = failure.map_or(last, Err)?.iter().map(Value::tensor).collect::<Result<Vec<_>>>()?;
    Ok((last[2..].to_vec(), last[1]))
}
