//! A loop of a known number of steps inside one op.

use opscope_ir::DType;
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{
    Binary, Builder, Comparison, Lifetime, OpKind, Origin, OriginId, Result, ValueId, ensure,
};

use crate::algebra::formula;

#[derive(Clone, Copy)]
pub(crate) struct Time {
    pub steps: usize,
    pub is_backward: bool,
    /// The axis along which the outputs of all steps are stacked.
    pub axis: usize,
}

/// The states, and the outputs.
pub(crate) type Carried = (Vec<ValueId>, Vec<ValueId>);

impl Time {
    /// `step` takes the step's index and the states. It has an origin of its own, so that its cost
    /// counts once for each step. Gives the last states, and the outputs of all steps.
    pub fn run(
        self,
        b: &mut Builder,
        states: &[ValueId],
        step: impl FnOnce(&mut Builder, ValueId, &[ValueId]) -> Result<Carried>,
    ) -> Result<Carried> {
        b.describe(OpKind::Recurrent);
        let mut initial = [&[b.scalar(DType::I64, 0)], states].concat();
        let mut variables: Vec<_> =
            initial.iter().map(|&value| b.add_variable(b.ty(value), Lifetime::Local)).collect();
        let (test, body, origin) = (b.add_block(), b.add_block(), b.origin());
        let outer = b.switch_to(body);
        if origin != OriginId::INTERNAL {
            let own = b.graph().origins[origin].clone();
            let own = b.add_origin(Origin { block: body, caller: Some(origin), ..own });
            b.set_origin(own);
        }
        let present: Vec<_> = variables.iter().map(|&variable| b.read(variable)).collect();
        let index = match self.is_backward {
            true => formula(b, [present[0]], |[count]| self.steps as f64 - 1.0 - count)?,
            false => present[0],
        };
        let (next, outputs) = step(b, index, &present[1..])?;
        let mut next = [vec![b.with_number(Binary::Add, present[0], 1)?], next].concat();
        let mut stacks = Vec::new();
        for output in outputs {
            let mut ty = b.ty(output);
            ensure!(self.axis <= ty.rank(), "{ty} has no place for the steps");
            ty.shape.insert(self.axis, self.steps);
            variables.push(b.add_variable(ty.clone(), Lifetime::Local));
            let (all, output) = (b.read(variables[next.len()]), b.expand(output, self.axis)?);
            let place = Indexing::elements(&ty.shape, vec![self.axis], OutOfRange::Skip);
            next.push(b.scatter([all, output], &[index], place, None)?);
            stacks.push(ty);
        }
        variables.iter().zip(next).try_for_each(|(&variable, value)| b.write(variable, value))?;

        b.set_origin(origin);
        b.switch_to(test);
        let (count, limit) = (b.read(variables[0]), b.scalar(DType::I64, self.steps as u64));
        let goes_on = b.compare(Comparison::Less, count, limit)?;
        b.switch_to(outer);
        initial.extend(stacks.into_iter().map(|ty| b.splat(ty, 0)));
        variables
            .iter()
            .zip(initial)
            .try_for_each(|(&variable, value)| b.write(variable, value))?;
        b.add_loop(test, goes_on, body)?;
        let mut last: Vec<_> = variables[1..].iter().map(|&variable| b.read(variable)).collect();
        let outputs = last.split_off(states.len());
        Ok((last, outputs))
    }
}
