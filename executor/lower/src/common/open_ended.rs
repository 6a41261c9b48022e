//! Ops whose results have sizes that depend on data.

use opscope_ir::{Tensor, TensorType};
use opscope_runtime::ops::routine;
use opscope_runtime::{Result, ValueType};

use crate::lowerer::Lowerer;
use crate::source::Source;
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
