//! A source op as its rule sees it, with checked access to its operands and attributes.

use std::sync::Arc;

use opscope_ir::{
    Attribute, Attributes, DType, Module, Op, OpId, Scalar, Tensor, TensorType, Type,
};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use crate::value::Value;

/// No list of sizes or axes is longer.
const LONGEST_LIST: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct Source<'m> {
    pub module: &'m Arc<Module>,
    pub id: OpId,
    /// The op's own, or those of the op that it wraps.
    pub attributes: &'m Attributes,
    /// The operands that carry data.
    pub inputs: Vec<Value>,
    /// One for each input, as declared.
    pub input_types: Vec<Type>,
    /// As declared. A rule may give more results than these.
    pub result_types: Vec<Type>,
}

fn missing(name: &str, kind: &str) -> Error {
    Error::invalid(format!("the attribute {name} is missing, or is not {kind}"))
}

/// Turns an axis that may count from the end into an index.
pub(crate) fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), "axis {axis} is out of range for rank {rank}");
    Ok(axis.rem_euclid(rank) as usize)
}

/// Checks that a number from the model can be a size or an index.
pub(crate) fn size_of(number: i64) -> Result<usize> {
    usize::try_from(number).map_err(|_| Error::invalid(format!("{number} is not a valid size")))
}

pub(crate) fn sizes_of(numbers: &[i64]) -> Result<Vec<usize>> {
    numbers.iter().copied().map(size_of).collect()
}

impl<'m> Source<'m> {
    pub fn new(module: &'m Arc<Module>, id: OpId, inputs: Vec<Value>) -> Source<'m> {
        let types =
            |values: &[opscope_ir::ValueId]| values.iter().map(|&v| module[v].ty.clone()).collect();
        let op = &module[id];
        let (input_types, result_types) = (types(&op.operands), types(&op.results));
        Source { module, id, attributes: &op.attributes, inputs, input_types, result_types }
    }

    pub fn op(&self) -> &'m Op {
        &self.module[self.id]
    }

    pub fn value(&self, index: usize) -> Result<&Value> {
        let too_few = || format!("needs more than {} operand(s)", self.inputs.len());
        self.inputs.get(index).ok_or_else(|| Error::Invalid(too_few()))
    }

    pub fn input(&self, index: usize) -> Result<ValueId> {
        self.value(index)?.tensor()
    }

    /// The operands of an op that takes exactly `N`.
    pub fn operands<const N: usize>(&self) -> Result<[ValueId; N]> {
        let wrong = |_| Error::invalid(format!("takes {N} operand(s), not {}", self.inputs.len()));
        self.tensors()?.try_into().map_err(wrong)
    }

    pub fn tensors(&self) -> Result<Vec<ValueId>> {
        self.inputs.iter().map(Value::tensor).collect()
    }

    /// An operand that decides a shape, and so must be known now.
    pub fn constant(&self, b: &mut Builder, index: usize) -> Result<Tensor> {
        b.known(self.input(index)?)?.ok_or(Error::NotConstant(index))
    }

    /// A constant operand's elements, flattened.
    pub fn constant_ints(&self, b: &mut Builder, index: usize) -> Result<Vec<i64>> {
        let ty = b.ty(self.input(index)?);
        ensure!(
            ty.dtype.integer_range().is_some() && ty.count() <= LONGEST_LIST,
            "operand {index} is {ty}, not a list of integers"
        );
        Ok(self.constant(b, index)?.to_i64s())
    }

    /// A constant operand's one element.
    pub fn constant_scalar(&self, b: &mut Builder, index: usize) -> Result<Scalar> {
        let tensor = self.constant(b, index)?;
        let only = tensor.get(0).filter(|_| tensor.count() == 1);
        only.ok_or_else(|| {
            Error::invalid(format!("operand {index} is {}, not a number", tensor.ty()))
        })
    }

    pub fn attribute(&self, name: &str) -> Result<&'m Attribute> {
        let absent = || Error::invalid(format!("the attribute {name} is missing"));
        self.attributes.get(name).ok_or_else(absent)
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        self.attributes.int(name).ok_or_else(|| missing(name, "an integer"))
    }

    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        self.attributes.ints(name).ok_or_else(|| missing(name, "a list of integers"))
    }

    pub fn size(&self, name: &str) -> Result<usize> {
        size_of(self.int(name)?)
    }

    pub fn sizes(&self, name: &str) -> Result<Vec<usize>> {
        sizes_of(&self.ints(name)?)
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        self.attributes.float(name).ok_or_else(|| missing(name, "a number"))
    }

    pub fn floats(&self, name: &str) -> Result<Vec<f64>> {
        self.attributes
            .get(name)
            .and_then(Attribute::as_floats)
            .ok_or_else(|| missing(name, "a list of numbers"))
    }

    pub fn str(&self, name: &str) -> Result<&'m str> {
        self.attributes.str(name).ok_or_else(|| missing(name, "a string"))
    }

    pub fn symbol(&self, name: &str) -> Result<&'m str> {
        self.attributes.symbol(name).ok_or_else(|| missing(name, "a function"))
    }

    pub fn tensor(&self, name: &str) -> Result<&'m Tensor> {
        self.attributes
            .get(name)
            .and_then(Attribute::as_tensor)
            .ok_or_else(|| missing(name, "a tensor"))
    }

    /// A boolean attribute that is false when absent.
    pub fn flag(&self, name: &str) -> bool {
        self.attributes.bool(name).unwrap_or(false)
    }

    pub fn result_type(&self, index: usize) -> &Type {
        self.result_types.get(index).unwrap_or(&Type::Unknown)
    }

    pub fn result_dtype(&self, index: usize) -> Result<DType> {
        let ty = self.result_type(index);
        ty.dtype().ok_or_else(|| Error::unsupported(format!("a result of type {ty}")))
    }

    pub fn static_result(&self, index: usize) -> Result<TensorType> {
        let ty = self.result_type(index);
        ty.static_type().ok_or_else(|| Error::unsupported(format!("a result of type {ty}")))
    }
}
