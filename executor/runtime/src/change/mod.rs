//! Changes that a user could make to their model, made to its graph so that they can be timed.
//!
//! Unlike a rewrite, a change may alter what is computed.

mod activation;

use opscope_ir::{DType, Tensor, TensorType};

pub use self::activation::CostlyActivation;
use crate::ops::{Op, View};
use crate::{
    Error, Graph, InputId, Instruction, Lifetime, OriginId, Program, Result, Role, ValueId,
    ValueType, Variable, VariableId,
};

#[derive(Clone, Debug)]
pub enum Change {
    /// Each argument is updated in place, and becomes the result beside it.
    Donate(Vec<(InputId, ValueId)>),
    /// These arguments are constants.
    Freeze(Vec<InputId>),
    /// What is computed in `f64` is computed in `f32`.
    SinglePrecision,
    /// A Relu takes the place of each of these.
    Relu(Vec<CostlyActivation>),
}

impl Graph {
    /// The arguments that come back as results with some slices replaced, as a KV cache does.
    pub fn updated_arguments(&self) -> Vec<(InputId, ValueId)> {
        let updated = |&result: &ValueId| {
            let mut value = self.viewed(result);
            while let Op::Scatter(_) = self.producer(value).op {
                value = self.viewed(self.producer(value).inputs[0]);
            }
            let Op::Input(id) = self.producer(value).op else { return None };
            let input = &self.inputs[id];
            (value != self.viewed(result)
                && input.role == Role::Argument
                && input.ty == *self.ty(result))
            .then_some((id, result))
        };
        let mut found: Vec<_> = self.results.iter().filter_map(updated).collect();
        found.sort_by_key(|&(id, _)| id);
        found.dedup_by_key(|&mut (id, _)| id);
        found
    }

    /// Applies a change to a graph whose constants are bound. `argument` gives an argument's value.
    /// Returns the variables that now stand for arguments.
    pub(crate) fn apply(
        &mut self,
        change: &Change,
        argument: impl Fn(InputId) -> Result<Tensor>,
    ) -> Result<Vec<(VariableId, InputId)>> {
        let mut donated = Vec::new();
        match change {
            Change::Donate(pairs) => {
                for &(input, result) in pairs {
                    let (ty, lifetime) =
                        (self.ty(result).clone().into(), Lifetime::Persistent(Some(input)));
                    let variable = self.variables.push(Variable { ty, lifetime });
                    self.replace_input(input, &Op::Read(variable));
                    let write = self.add_node(
                        Op::Write(variable),
                        vec![result],
                        Vec::new(),
                        OriginId::INTERNAL,
                    );
                    self.blocks[Graph::MAIN].nodes.push(write);
                    donated.push((variable, input));
                }
            }
            Change::Freeze(inputs) => {
                for &input in inputs {
                    self.replace_input(input, &Op::Constant(argument(input)?));
                }
            }
            Change::SinglePrecision => self.narrow_doubles()?,
            Change::Relu(activations) => activations.iter().for_each(|found| found.replace(self)),
        }
        Ok(donated)
    }

    fn replace_input(&mut self, input: InputId, op: &Op) {
        for node in
            self.nodes.values_mut().filter(|node| matches!(node.op, Op::Input(id) if id == input))
        {
            node.op = op.clone();
        }
    }

    fn narrow_doubles(&mut self) -> Result<()> {
        let narrow =
            |dtype: &mut DType| *dtype = if *dtype == DType::F64 { DType::F32 } else { *dtype };
        let narrow_program = |program: &mut Program| {
            for (instruction, dtype) in &mut program.instructions {
                if let (Instruction::Constant(number), DType::F64) = (instruction, *dtype) {
                    *number = (number.to_f64() as f32).into();
                }
                narrow(dtype);
            }
        };
        for id in self.walk(Graph::MAIN).collect::<Vec<_>>() {
            let mut values = self[id].inputs.iter().chain(&self[id].outputs);
            let is_wide = values.any(|&value| self.ty(value).dtype == DType::F64);
            let is_kept =
                |variable: VariableId| self.variables[variable].lifetime != Lifetime::Local;
            let is_fixed = match self[id].op {
                Op::Input(_)
                | Op::Routine(_)
                | Op::View(View::Bitcast(_))
                | Op::Iota(_)
                | Op::Random(_) => true,
                Op::Read(variable) | Op::Write(variable) => is_kept(variable),
                _ => false,
            };
            if is_wide && is_fixed {
                return Err(Error::unsupported("an f64 tensor cannot be narrowed")
                    .at(&self.origins[self[id].origin]));
            }
            match &mut self[id].op {
                Op::Constant(tensor) if is_wide => {
                    let ty = TensorType::new(DType::F32, tensor.shape());
                    *tensor = match tensor.splat_value() {
                        Some(value) => Tensor::splat(ty, value),
                        None => Tensor::from_scalars(ty, tensor.scalars()),
                    };
                }
                Op::Map(map) => narrow_program(&mut map.program),
                Op::Reduce(reduce) => narrow_program(&mut reduce.prologue),
                _ => {}
            }
        }
        let variables =
            self.variables.values_mut().filter(|variable| variable.lifetime == Lifetime::Local);
        for ty in
            self.values.values_mut().map(|value| &mut value.ty).chain(variables.map(|v| &mut v.ty))
        {
            if let ValueType::Tensor(ty) = ty {
                narrow(&mut ty.dtype);
            }
        }
        Ok(())
    }
}
