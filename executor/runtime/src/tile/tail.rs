//! A program that runs on each finished block of a product, while that is still in cache.

use std::cell::RefCell;

use opscope_kernels::Isa;
use opscope_kernels::tiles::{Block, Memory, Tiled, Traversal};

use super::{Source, Translator, has_rows, pruned, source};
use crate::ops::{Operand, Site};
use crate::{Program, Result, strides};

pub(crate) struct Tail(Tiled);

thread_local! {
    /// Grows to the most that any tail needs. A product's own scratch is in use while its tail runs.
    static REGISTERS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

impl Tail {
    /// The program's input 0 is the site's output, whose last `column_axes` are a block's columns.
    /// Its other inputs are the site's last.
    pub fn new(program: &Program, site: &Site, column_axes: usize) -> Result<Tail> {
        Tail::on(site.outputs[0].shape(), program, site, column_axes)
    }

    /// The same for blocks of a tensor of `shape` that the site does not store.
    pub fn on(shape: &[usize], program: &Program, site: &Site, column_axes: usize) -> Result<Tail> {
        let dense = strides::row_major(shape);
        let mut sources = vec![Source::Memory(Memory::Output(0), dense.clone())];
        let others = site.inputs.len() + 1 - program.input_count()..site.inputs.len();
        sources.extend(others.map(|index| source(site, index)));
        let mut translator = Translator::new(shape, Traversal::Rows(column_axes));
        let result = translator.program(program, &sources)?[0];
        translator.store(result, dense);
        Ok(Tail(Tiled::for_blocks(Isa::best(), &pruned(&translator.recipe))))
    }

    /// Whether one of the other inputs can be read with the strides that it has.
    pub fn accepts(operand: &Operand, column_axes: usize) -> bool {
        has_rows(operand, column_axes)
    }

    /// `inputs` are all of the site's.
    pub fn apply(&self, inputs: &[&[u8]], block: Block) {
        const LINE: usize = 64;
        REGISTERS.with_borrow_mut(|registers| {
            registers.resize(registers.len().max(self.0.scratch_bytes() + LINE), 0);
            let start = registers.as_ptr().addr().wrapping_neg() % LINE;
            self.0.run_block(inputs, block, &mut registers[start..]);
        });
    }
}
