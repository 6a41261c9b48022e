//! Runs a [`Program`] on tiles: the meaning of each instruction for each element type.
//!
//! The tiling itself, and the vectorised `f32` functions, are in [`opscope_kernels::tiles`].

mod bytes;
mod carrier;
mod combine;
mod complex;
mod convert;
pub(crate) mod curve;
mod integer;
mod plain;
mod real;
mod tail;
mod translate;

use opscope_ir::{DType, Scalar};
use opscope_kernels::Isa;
use opscope_kernels::tiles::{Memory, Recipe, Tiled, Value};

pub(crate) use bytes::{is_byte, is_table, table};
pub(crate) use combine::combiner;
pub(crate) use tail::Tail;
pub(crate) use translate::{Source, Translator};

use crate::ops::{Operand, Prepared, Site};
use crate::{Program, strides};

/// Where a program finds each input of a site.
pub(crate) fn sources(site: &Site) -> Vec<Source> {
    (0..site.inputs.len()).map(|index| source(site, index)).collect()
}

fn source(site: &Site, index: usize) -> Source {
    let Operand { ty, strides, .. } = &site.inputs[index];
    let is_uniform = strides::extent(&ty.shape, strides) == 1 && ty.dtype != DType::String;
    match (&site.constants[index], site.overwritten.iter().find(|pair| pair.0 == index)) {
        (_, Some(&(_, output))) => {
            Source::Memory(Memory::Output(output), site.outputs[output].strides.clone())
        }
        (Some(bytes), _) if is_uniform => Source::Number(Scalar::read(ty.dtype, bytes)),
        _ => Source::Memory(Memory::Input(index), strides.clone()),
    }
}

/// The recipe without the values that a longer step has made needless.
fn pruned(recipe: &Recipe) -> Recipe {
    let mut is_needed = vec![false; recipe.values.len()];
    recipe.outputs.iter().for_each(|output| is_needed[output.value] = true);
    for (at, value) in recipe.values.iter().enumerate().rev() {
        if is_needed[at] {
            value.operands.iter().for_each(|&operand| is_needed[operand] = true);
        }
    }
    let (mut pruned, mut places) = (Recipe { values: Vec::new(), ..recipe.clone() }, Vec::new());
    for (value, is_needed) in recipe.values.iter().zip(is_needed) {
        places.push(pruned.values.len());
        let operands = value.operands.iter().map(|&operand| places[operand]).collect();
        pruned.values.extend(is_needed.then(|| Value { operands, ..value.clone() }));
    }
    pruned.outputs.iter_mut().for_each(|output| output.value = places[output.value]);
    pruned
}

/// The kernel that runs a recipe on all of a site's memory.
pub(crate) fn prepare(recipe: &Recipe, site: &Site) -> Prepared {
    let tiled = Tiled::new(Isa::best(), &pruned(recipe));
    let scratch_bytes = tiled.scratch_bytes() * site.pool.threads();
    let prepared = Prepared::new(move |io| {
        tiled.run(io.pool, io.inputs, io.outputs, io.scratch);
        Ok(())
    });
    Prepared { scratch_bytes, ..prepared }
}

/// Whether a program has types that are computed one number at a time.
pub(crate) fn is_slow(program: &Program) -> bool {
    program
        .instructions
        .iter()
        .any(|(_, dtype)| dtype.is_complex() || (dtype.is_float() && dtype.bits() <= 8))
}

/// Dense strides for `axes` of the inputs' shape, in the order that most inputs have in memory, so
/// that one layout flows through a network.
pub(crate) fn strides_like(inputs: &[Operand], axes: &[usize]) -> Vec<usize> {
    let shape = inputs[0].shape();
    let is_full =
        |input: &&Operand| (0..shape.len()).all(|at| shape[at] == 1 || input.strides[at] > 0);
    let mut order: Vec<_> = (0..axes.len()).rev().collect();
    let full = || inputs.iter().filter(is_full);
    let votes = |input: &&Operand| {
        let alike = full().filter(|other| strides::agree(shape, &other.strides, &input.strides));
        (!input.is_constant, alike.count())
    };
    if let Some(main) = full().rev().max_by_key(votes) {
        order.sort_by_key(|&at| main.strides[axes[at]]);
    }
    let (mut strides, mut next) = (vec![0; axes.len()], 1usize);
    for at in order {
        (strides[at], next) = (next, next.saturating_mul(shape[axes[at]]));
    }
    strides
}

/// Whether an operand's last `count` axes can be walked as one row.
pub(crate) fn has_rows(operand: &Operand, count: usize) -> bool {
    let first = operand.ty.rank() - count;
    strides::merged(&operand.shape()[first..], &operand.strides[first..]).is_some()
}
