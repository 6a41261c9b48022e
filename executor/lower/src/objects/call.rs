//! How ops on objects run: as routines, whether or not the sizes of their operands are known.

use std::any::Any;

use bytes::Bytes;
use opscope_ir::{Attribute, DType, Tensor, TensorType};
use opscope_runtime::ops::{Routine, Sampler, Work};
use opscope_runtime::{Builder, Datum, Environment, Error, Result, ValueId, ValueType, ensure};

use crate::lowerer::Lowerer;
use crate::source::{Source, size_of, sizes_of};
use crate::value::Value;

/// The operands of one call, with checked access.
pub(crate) struct Call<'a> {
    pub inputs: &'a [Datum],
    pub environment: &'a Environment,
}

impl<'a> Call<'a> {
    pub fn datum(&self, index: usize) -> Result<&'a Datum> {
        self.inputs.get(index).ok_or_else(|| Error::invalid(format!("operand {index} is missing")))
    }

    pub fn tensor(&self, index: usize) -> Result<&'a Tensor> {
        self.datum(index)?.tensor()
    }

    pub fn object<T: Any>(&self, index: usize) -> Result<&'a T> {
        let wrong = || Error::invalid(format!("operand {index} is not of the right kind"));
        self.datum(index)?.downcast().ok_or_else(wrong)
    }

    pub fn ints(&self, index: usize) -> Result<Vec<i64>> {
        let tensor = self.tensor(index)?;
        ensure!(tensor.dtype().is_integer(), "operand {index} is {}, not integers", tensor.ty());
        Ok(tensor.values::<i64>().map_or_else(|| tensor.to_i64s(), |values| values.into_owned()))
    }

    pub fn sizes(&self, index: usize) -> Result<Vec<usize>> {
        sizes_of(&self.ints(index)?)
    }

    pub fn int(&self, index: usize) -> Result<i64> {
        let tensor = self.tensor(index)?;
        let only = tensor.get(0).filter(|_| tensor.count() == 1).map(|number| number.to_i64());
        only.ok_or_else(|| Error::invalid(format!("operand {index} is not one number")))
    }

    pub fn size(&self, index: usize) -> Result<usize> {
        size_of(self.int(index)?)
    }

    pub fn strings(&self, index: usize) -> Result<Vec<&'a Bytes>> {
        let tensor = self.tensor(index)?;
        ensure!(tensor.dtype() == DType::String, "operand {index} is {}, not strings", tensor.ty());
        Ok(tensor.strings().collect())
    }

    pub fn string(&self, index: usize) -> Result<&'a Bytes> {
        match self.strings(index)?[..] {
            [only] => Ok(only),
            _ => Err(Error::invalid(format!("operand {index} is not one string"))),
        }
    }

    /// To be called before making a number of things that the model or its data decides.
    pub fn allow(&self, count: usize) -> Result<()> {
        self.environment.check_memory(count.saturating_mul(size_of_val(&Bytes::new())))
    }
}

/// What the profile should say about a routine.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// Moves or looks up data about as fast as a framework does.
    Direct,
    /// Does this arithmetic about as fast as a framework does.
    Counted(Work),
    /// Is written to be right, and its cost is not counted.
    General,
}

struct Closure<F>(Effort, F);

impl<F: Fn(Call) -> Result<Vec<Datum>> + Send + Sync> Routine for Closure<F> {
    fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>> {
        self.1(Call { inputs, environment })
    }

    fn is_slow(&self) -> bool {
        self.0 == Effort::General
    }

    fn work(&self) -> Option<Work> {
        match self.0 {
            Effort::Direct => Some(Work::NONE),
            Effort::Counted(work) => Some(work),
            Effort::General => None,
        }
    }
}

/// Adds a routine. A result whose type is not given is an object.
pub(crate) fn emit(
    b: &mut Builder,
    effort: Effort,
    inputs: &[ValueId],
    results: &[Option<TensorType>],
    function: impl Fn(Call) -> Result<Vec<Datum>> + Send + Sync + 'static,
) -> Vec<ValueId> {
    b.routine(Closure(effort, function), inputs, results.iter().cloned().map(held_as).collect())
}

fn held_as(ty: Option<TensorType>) -> ValueType {
    ty.map_or(ValueType::Object, ValueType::Tensor)
}

/// Lowers an op on tensors as a routine. A result whose type is neither given nor declared has a
/// size that depends on data.
pub(crate) fn lower_as(
    lowerer: &mut Lowerer,
    op: &Source,
    results: &[Option<TensorType>],
    routine: impl Routine + 'static,
) -> Result<Vec<Value>> {
    let inputs = lowerer.dereferenced(&op.inputs)?;
    let inputs = inputs.iter().map(Value::held).collect::<Result<Vec<_>>>()?;
    let types = results.iter().enumerate();
    let types = types.map(|(index, ty)| ty.clone().or(op.result_type(index).static_type()));
    let results = lowerer.b.routine(routine, &inputs, types.map(held_as).collect());
    Ok(results.into_iter().map(|result| Value::of(&lowerer.b, result)).collect())
}

pub(crate) fn on_tensors(
    effort: Effort,
    function: impl Fn(Call) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> impl Routine {
    Closure(effort, move |call: Call| Ok(function(call)?.into_iter().map(Datum::from).collect()))
}

/// [`lower_as`], for a general function of tensors.
pub(crate) fn compute(
    lowerer: &mut Lowerer,
    op: &Source,
    results: &[Option<TensorType>],
    function: impl Fn(Call) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Result<Vec<Value>> {
    lower_as(lowerer, op, results, on_tensors(Effort::General, function))
}

/// The type of an operand, if its size does not depend on data.
pub(crate) fn type_of(b: &Builder, op: &Source, index: usize) -> Option<TensorType> {
    Some(b.ty(op.input(index).ok()?))
}

/// The shape of an operand with other elements, if that shape is known.
pub(crate) fn like(b: &Builder, op: &Source, index: usize, dtype: DType) -> Option<TensorType> {
    Some(TensorType { dtype, ..type_of(b, op, index)? })
}

/// The element type of an operand, as far as it is known or declared.
pub(crate) fn dtype_of(b: &Builder, op: &Source, index: usize) -> Option<DType> {
    let declared = || op.input_types.get(index)?.dtype().or_else(|| type_attribute(op, "T"));
    type_of(b, op, index).map(|ty| ty.dtype).or_else(declared)
}

pub(crate) fn type_attribute(op: &Source, name: &str) -> Option<DType> {
    op.attributes.get(name)?.as_type()?.dtype()
}

/// The element type of a result: a graph has it in an attribute, and MLIR in the result's type.
pub(crate) fn result_dtype(op: &Source, index: usize, attribute: &str) -> Option<DType> {
    op.result_type(index).dtype().or_else(|| type_attribute(op, attribute))
}

pub(crate) fn bytes_attribute(op: &Source, name: &str, default: &'static str) -> Bytes {
    op.attributes.get(name).and_then(Attribute::as_bytes).cloned().unwrap_or(default.into())
}

pub(crate) fn list_attribute<'m>(op: &Source<'m>, name: &str) -> &'m [Attribute] {
    op.attributes.get(name).and_then(Attribute::as_list).unwrap_or_default()
}

/// An operand's value, if it is the same in every run.
pub(crate) fn known(b: &mut Builder, op: &Source, index: usize) -> Result<Option<Tensor>> {
    op.input(index).map_or(Ok(None), |value| b.known(value))
}

/// A general function whose first operand must be strings of some format, which `sample` can make.
pub(crate) fn sampled(
    function: impl Fn(Call) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    sample: impl Fn(&mut dyn FnMut() -> u64, &[Option<Bytes>]) -> Result<Bytes> + Send + Sync + 'static,
) -> impl Routine {
    struct Sampled<R>(R, Box<Sampler>);

    impl<R: Routine> Routine for Sampled<R> {
        fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>> {
            self.0.call(inputs, environment)
        }

        fn sampler(&self) -> Option<&Sampler> {
            Some(&*self.1)
        }
    }

    Sampled(on_tensors(Effort::General, function), Box::new(sample))
}
