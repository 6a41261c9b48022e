//! Orders a block so that the batched calls which can be ready together are.

use opscope_ir::{Attribute, Block, Module, Op, OpId};
use opscope_runtime::Result;
use rustc_hash::FxHashMap;

use super::{announce, is_batch_op};
use crate::lowerer::Lowerer;
use crate::table::Dialect;
use crate::tf::definitions::{Definition, Effect};
use crate::tfrt::unwrap::wrapped;
use crate::value::Value;

/// Ops that need no batch of their own wave, and then the wave's batched calls.
#[derive(Default)]
struct Wave {
    ops: Vec<OpId>,
    calls: Vec<OpId>,
}

/// Lowers a block wave by wave; `None` without two batched calls, when its own order will do.
pub(crate) fn walk(lowerer: &mut Lowerer, block: &Block) -> Option<Result<Vec<Value>>> {
    let module = lowerer.frame.module;
    block.ops.iter().filter(|&&id| is_batch_op(&module[id])).nth(1)?;
    let mut lower = || {
        for wave in waves(module, block) {
            if let Some(results) = lowerer.in_order(&wave.ops)? {
                return Ok(results);
            }
            for (index, &id) in wave.calls.iter().enumerate() {
                announce(lowerer, wave.calls[index..].to_vec());
                lowerer.op(id)?;
            }
        }
        Ok(Vec::new())
    };
    Some(lower())
}

fn waves(module: &Module, block: &Block) -> Vec<Wave> {
    let mut waves = Vec::<Wave>::new();
    // The first wave that can use each op's results, and the first that any later op may be in.
    let (mut usable, mut floor) = (FxHashMap::<OpId, usize>::default(), 0);
    for &id in &block.ops {
        let op = &module[id];
        if !is_batch_op(op) && must_keep_its_place(module, op) {
            floor = waves.len();
        }
        let operands = op.operands.iter().filter_map(|&value| usable.get(&module[value].producer?));
        let number = operands.copied().fold(floor, usize::max);
        waves.resize_with(waves.len().max(number + 1), Wave::default);
        let Wave { ops, calls } = &mut waves[number];
        if is_batch_op(op) { calls } else { ops }.push(id);
        usable.insert(id, number + usize::from(is_batch_op(op)));
    }
    waves
}

/// Whether an op may change what a batched function sees, or uses values other than its operands.
fn must_keep_its_place(module: &Module, op: &Op) -> bool {
    let op = wrapped(op).map_or(op, |inner| &module[inner]);
    let mut attributes = op
        .attributes
        .iter()
        .flat_map(|(_, attribute)| attribute.as_list().unwrap_or(std::slice::from_ref(attribute)));
    let calls = attributes.any(|attribute| matches!(attribute, Attribute::Symbol(_)));
    let writes = match Dialect::of(op) {
        Dialect::Tfrt => op.name.contains("print") || op.short_name() == "set_resource",
        _ => Definition::of(op.short_name()).is_none_or(|op| op.effect() == Effect::Writes),
    };
    calls || writes || !op.regions.is_empty() || op.is_terminator()
}
