//! Ops whose results have sizes that depend on data.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::routine;
use opscope_runtime::{OpKind, Result, ValueType, ensure};

use crate::lowerer::Lowerer;
use crate::nn::boxes::Suppression;
use crate::nn::search::{index_vector, true_coordinates, unique_slices};
use crate::objects::call::{dtype_of, known};
use crate::source::{Source, size_of};
use crate::value::Value;

/// Larger constants are searched when the model runs, where the memory limit applies.
const FOLDED_ELEMENTS: usize = 1 << 20;

/// Applies a function whose results have the given types, or else types that depend on data. On
/// constants it runs at once, since such ops also serve in shape arithmetic.
pub(crate) fn open_ended(
    lowerer: &mut Lowerer,
    operands: &[Value],
    types: Vec<Option<TensorType>>,
    function: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Result<Vec<Value>> {
    let operands = lowerer.dereferenced(operands)?;
    let (inputs, b) =
        (operands.iter().map(Value::held).collect::<Result<Vec<_>>>()?, &mut lowerer.b);
    let mut constants = Vec::new();
    for &input in &inputs {
        if !b.graph().is_object(input) && b.ty(input).count() <= FOLDED_ELEMENTS {
            constants.extend(b.known(input)?);
        }
    }
    let results = match constants.len() == inputs.len() {
        true => function(&constants)?.into_iter().map(|result| b.constant(result)).collect(),
        false => {
            let types = types.into_iter().map(|ty| ty.map_or(ValueType::Object, Into::into));
            b.routine(routine(function), &inputs, types.collect())
        }
    };
    Ok(results.into_iter().map(|result| Value::of(b, result)).collect())
}

/// The types of the first `count` results, where they are declared whole.
pub(crate) fn declared_types(op: &Source, count: usize) -> Vec<Option<TensorType>> {
    (0..count).map(|index| op.result_type(index).static_type()).collect()
}

/// Gives the distinct slices along an axis, the number of each slice among them, and their counts.
pub(crate) fn unique(lowerer: &mut Lowerer, op: &Source, dtype: DType) -> Result<Vec<Value>> {
    let mut types = declared_types(op, 3);
    if let &Value::Tensor(x) = op.value(0)?
        && lowerer.b.rank(x) == 1
    {
        types[1] = Some(TensorType::new(dtype, lowerer.b.shape(x)));
    }
    open_ended(lowerer, &op.inputs, types, move |inputs| {
        let (x, axis) = (&inputs[0], inputs.get(1).and_then(|axis| axis.get(0)));
        unique_slices(x, axis.map(|axis| axis.to_i64()), dtype)
    })
}

pub(crate) fn where_true(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    open_ended(lowerer, &[op.value(0)?.clone()], declared_types(op, 1), |inputs| {
        Ok(vec![true_coordinates(&inputs[0])])
    })
}

/// Of boxes, scores and a count, and then perhaps the overlap allowed, the least score, and the soft
/// form's sigma. Gives the indices, the soft form's scores, and the number of boxes kept.
///
/// `overlap` makes the [`Suppression`]'s from the operand and the sigma. With `pads`, the results are
/// as long as the count.
pub(crate) fn suppress(
    lowerer: &mut Lowerer,
    op: &Source,
    pads: bool,
    overlap: impl Fn(Option<f64>, f64) -> f64 + Send + Sync + 'static,
) -> Result<Vec<Value>> {
    ensure!(op.inputs.len() >= 3, "needs boxes, scores and a count");
    lowerer.b.describe(OpKind::NonMaxSuppression);
    let has_scores = op.inputs.len() > 5;
    let mut types = declared_types(op, 1 + usize::from(has_scores));
    if let (true, Some(most)) = (pads, known(&mut lowerer.b, op, 2)?.and_then(|most| most.get(0))) {
        let (length, scores) = (size_of(most.to_i64())?, dtype_of(&lowerer.b, op, 1));
        for (ty, dtype) in types.iter_mut().zip([Some(DType::I32), scores]) {
            *ty = dtype.map(|dtype| TensorType::new(dtype, [length]));
        }
    }
    types.push(Some(TensorType::new(DType::I32, [])));
    open_ended(lowerer, &op.inputs, types, move |inputs| {
        let number = |at: usize| Some(inputs.get(at)?.get(0)?.to_f64());
        let sigma = number(5).unwrap_or(0.0);
        let (boxes, scores, most) =
            (&inputs[0], &inputs[1], size_of(number(2).unwrap_or(0.0) as i32 as i64)?);
        ensure!(
            boxes.shape() == [scores.count(), 4],
            "{} are not the boxes of {}",
            boxes.ty(),
            scores.ty()
        );
        let rule = Suppression {
            most,
            overlap: overlap(number(3), sigma),
            least: number(4).unwrap_or(f64::MIN),
            sigma,
        };
        let (mut indices, mut kept_scores): (Vec<_>, Vec<_>) =
            rule.keep(boxes.to_f64s().as_chunks().0, scores.to_f64s()).into_iter().unzip();
        let count = Tensor::scalar(DType::I32, indices.len() as u64);
        indices.resize(if pads { most } else { indices.len() }, 0);
        kept_scores.resize(indices.len(), 0.0);
        let kept_scores =
            Tensor::from_scalars(TensorType::new(scores.dtype(), [indices.len()]), kept_scores);
        Ok([
            Some(index_vector(DType::I32, &indices)),
            has_scores.then_some(kept_scores),
            Some(count),
        ]
        .into_iter()
        .flatten()
        .collect())
    })
}
