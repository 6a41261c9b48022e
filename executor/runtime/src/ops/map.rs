//! Elementwise computation.

use opscope_ir::TensorType;
use opscope_kernels::tiles::Traversal;

use super::rule::leading;
use super::{Operand, Prepared, Rule, Site, Work};
use crate::tile::{self, Translator};
use crate::{Program, Result, ensure, strides};

/// Applies a program to each element of inputs that all have one shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Map {
    pub program: Program,
}

impl Map {
    pub(crate) fn new(program: Program) -> Map {
        Map { program }
    }
}

impl Rule for Map {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [first] = leading(inputs)?;
        for other in inputs {
            ensure!(other.shape == first.shape, "the shapes of {first} and {other} differ");
        }
        let outputs = self.program.output_types();
        Ok(outputs.map(|dtype| TensorType::new(dtype, first.shape.clone())).collect())
    }

    fn verify(&self, inputs: &[&TensorType], _: &[TensorType]) -> Result<()> {
        self.program.verify(inputs)
    }

    fn work(&self, inputs: &[&TensorType], _: &[&TensorType]) -> Work {
        self.program.work(&inputs[0].shape)
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let traversal = match self.program.row_axes {
            0 => Traversal::Free,
            count => Traversal::Rows(count),
        };
        let mut translator = Translator::new(site.outputs[0].shape(), traversal);
        let sources = tile::sources(site);
        if tile::is_table(&self.program) {
            let table = tile::table(&self.program, site.pool)?;
            translator.store_entries(table, &sources[0], site.outputs[0].strides.clone());
            return Ok(tile::prepare(&translator.recipe, site));
        }
        let results = translator.program(&self.program, &sources)?;
        for (result, output) in results.into_iter().zip(site.outputs) {
            translator.store(result, output.strides.clone());
        }
        Ok(tile::prepare(&translator.recipe, site).slow_if(tile::is_slow(&self.program)))
    }

    fn accepts(&self, index: usize, inputs: &[Operand]) -> bool {
        tile::has_rows(&inputs[index], self.program.row_axes)
    }

    fn output_strides(&self, inputs: &[Operand], output: &TensorType) -> Vec<usize> {
        match self.program.row_axes {
            0 => tile::strides_like(inputs, &(0..output.rank()).collect::<Vec<_>>()),
            _ => strides::row_major(&output.shape),
        }
    }

    fn may_overwrite(&self, _: usize, _: usize) -> bool {
        true
    }
}
