//! The cost that TensorFlow gives an op without running it.

use std::sync::Arc;

use opscope_ir::{DType, Type, ValueId};
use opscope_lower::Options;
use opscope_runtime::Result;
use rustc_hash::FxHashMap;

use crate::program::{Function, Node, Program};

/// The element counts that follow from the entries' inputs, beyond those that types state.
pub(super) type Sizes = FxHashMap<ValueId, u64>;

/// TensorFlow infers shapes before it counts. Lowering to the core graph does that here.
pub(super) fn sizes(program: &Program, options: &Options) -> Result<Sizes> {
    let (module, mut sizes) = (Arc::new(crate::tf::module(program)), Sizes::default());
    let entries: Vec<_> =
        program.functions.iter().filter(|(_, function)| function.is_entry).collect();
    let mut refusals = Vec::new();
    for (name, _) in &entries {
        let options =
            Options { entry: Some(name.to_string()), fetches: Vec::new(), ..options.clone() };
        let graph = match opscope_lower::lower(&module, &options) {
            Ok(lowered) => lowered.graph,
            Err(error) => {
                refusals.push(error);
                continue;
            }
        };
        for origin in graph.origins.values() {
            let Some(source) =
                origin.source.as_ref().filter(|source| Arc::ptr_eq(&source.module, &module))
            else {
                continue;
            };
            let op = &module[source.op];
            for (values, found) in
                [(&op.operands, &origin.operands), (&op.results, &origin.results)]
            {
                // An origin lists only its tensors of known shape.
                let tensors: Vec<_> =
                    values.iter().filter(|&&value| module[value].ty.dtype().is_some()).collect();
                for (&value, &found) in
                    tensors.iter().zip(found).filter(|_| tensors.len() == found.len())
                {
                    let sizes_of_axes = graph.ty(found).shape.iter().map(|&size| Some(size));
                    sizes.entry(*value).or_insert_with(|| count(sizes_of_axes));
                }
            }
        }
    }
    // Without shapes the declared ones will do, but a `--shape` that fits no entry is a mistake.
    match refusals.pop() {
        Some(error) if options.states_sizes() && refusals.len() + 1 == entries.len() => Err(error),
        _ => Ok(sizes),
    }
}

/// An unknown size, which is mostly that of the batch, counts as 1.
fn count(sizes: impl Iterator<Item = Option<usize>>) -> u64 {
    sizes.fold(1, |count, size| count.saturating_mul(size.unwrap_or(1).max(1) as u64))
}

pub(super) struct Costs<'p> {
    program: &'p Program,
    sizes: &'p Sizes,
    /// What a tensor of unknown rank is taken to hold: as much as the function's largest argument.
    unranked: u64,
}

impl<'p> Costs<'p> {
    pub fn new(program: &'p Program, sizes: &'p Sizes, function: &Function) -> Costs<'p> {
        let costs = Costs { program, sizes, unranked: 1 };
        let largest = function.arguments.iter().map(|&(value, _)| costs.size(value)).max();
        Costs { unranked: largest.unwrap_or(1), ..costs }
    }

    fn size(&self, value: ValueId) -> u64 {
        let declared =
            || self.program.ty(value).dimensions().map(|sizes| count(sizes.iter().copied()));
        self.sizes.get(&value).copied().or_else(declared).unwrap_or(self.unranked)
    }

    pub fn of(&self, node: &Node) -> u64 {
        const LOOKUP: u64 = 8;
        const OF_STRINGS: u64 = 16;
        let result = || node.results.first().map_or(1, |&value| self.size(value));
        let cost = match &*node.op {
            "Shape" | "StridedSlice" | "Reshape" | "ExpandDims" => 1,
            "GatherV2" | "SparseSegmentSum" | "SparseSegmentMean" | "SparseSegmentSqrtN" => {
                result()
            }
            "LookupTableFindV2" => {
                let is_string = node.attributes.get("Tin").and_then(|ty| ty.as_type())
                    == Some(&Type::Scalar(DType::String));
                result().saturating_mul(if is_string { LOOKUP * OF_STRINGS } else { LOOKUP })
            }
            _ => node.operands.iter().map(|&value| self.size(value)).fold(1, u64::saturating_add),
        };
        cost.min(i64::MAX as u64)
    }
}
