//! Reductions over whole axes.

use opscope_ir::TensorType;
use opscope_kernels::tiles::{Operation, Traversal};

use super::rule::leading;
use super::view::are_distinct_axes;
use super::{Operand, Prepared, Rule, Site, Work};
use crate::tile::{self, Translator};
use crate::{Program, Reducer, Result, ensure};

/// Reduces what `prologue` makes of the inputs. The reduced axes are not in the output.
#[derive(Clone, Debug, PartialEq)]
pub struct Reduce {
    pub reducer: Reducer,
    pub axes: Vec<usize>,
    pub prologue: Program,
    /// So many of the prologue's first outputs are given out whole, and the others reduced.
    pub unreduced: usize,
}

impl Reduce {
    pub(crate) fn new(reducer: Reducer, axes: Vec<usize>, dtype: opscope_ir::DType) -> Reduce {
        Reduce { reducer, axes, prologue: Program::identity(dtype), unreduced: 0 }
    }

    fn kept(&self, rank: usize) -> impl Iterator<Item = usize> + '_ {
        (0..rank).filter(|axis| !self.axes.contains(axis))
    }
}

impl Rule for Reduce {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [input] = leading(inputs)?;
        let dtype = self.prologue.output_types().last().unwrap_or(input.dtype);
        ensure!(
            are_distinct_axes(&self.axes, input.rank())
                && self.reducer.binary().result_type(dtype).is_some(),
            "cannot take the {:?} of {input} over the axes {:?}",
            self.reducer,
            self.axes
        );
        let kept: Vec<_> = self.kept(input.rank()).map(|axis| input.shape[axis]).collect();
        let shape = |index| if index < self.unreduced { &input.shape } else { &kept }.clone();
        let dtypes = self.prologue.output_types().enumerate();
        Ok(dtypes.map(|(index, dtype)| TensorType::new(dtype, shape(index))).collect())
    }

    fn verify(&self, inputs: &[&TensorType], _: &[TensorType]) -> Result<()> {
        ensure!(self.unreduced < self.prologue.outputs.len(), "nothing is reduced");
        self.prologue.verify(inputs)
    }

    fn work(&self, inputs: &[&TensorType], _: &[&TensorType]) -> Work {
        let reduced = self.prologue.outputs.len() - self.unreduced;
        self.prologue.work(&inputs[0].shape) + Work::flops(inputs[0].count(), reduced as u64)
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let shape = site.inputs[0].shape();
        if shape.contains(&0) {
            let mut translator = Translator::new(site.outputs[0].shape(), Traversal::Free);
            for Operand { ty, strides, .. } in site.outputs {
                let identity = translator.constant(self.reducer.identity(ty.dtype), ty.dtype);
                translator.store(identity, strides.clone());
            }
            return Ok(tile::prepare(&translator.recipe, site));
        }
        let mut translator = Translator::new(shape, Traversal::Reducing(self.axes.clone()));
        let results = translator.program(&self.prologue, &tile::sources(site))?;
        for (index, (mut result, output)) in results.into_iter().zip(site.outputs).enumerate() {
            let mut strides = output.strides.clone();
            if index >= self.unreduced {
                result = translator.reduce(self.reducer, result, Operation::Accumulate)?;
                strides = vec![0; shape.len()];
                self.kept(shape.len())
                    .zip(&output.strides)
                    .for_each(|(axis, &stride)| strides[axis] = stride);
            }
            translator.store(result, strides);
        }
        Ok(tile::prepare(&translator.recipe, site).slow_if(tile::is_slow(&self.prologue)))
    }

    fn accepts(&self, _: usize, _: &[Operand]) -> bool {
        true
    }

    fn output_strides(&self, inputs: &[Operand], output: &TensorType) -> Vec<usize> {
        let rank = inputs[0].ty.rank();
        let axes: Vec<_> =
            if output.rank() == rank { (0..rank).collect() } else { self.kept(rank).collect() };
        tile::strides_like(inputs, &axes)
    }

    fn may_overwrite(&self, _: usize, output: usize) -> bool {
        output < self.unreduced
    }
}
