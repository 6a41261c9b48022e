//! Programs for several devices, which take turns on this one.
//!
//! Where the devices hold different values, an op is lowered once for each. They keep in step, op
//! by op, so that a collective finds all of its operands. A loop, branch or call with no collective
//! inside it is one op to them.

pub(super) mod collective;
pub(super) mod flow;
pub(super) mod manual;
pub(super) mod whole;

use std::sync::Arc;

use opscope_import::hlo::CALLED;
use opscope_ir::{self as ir, Attribute, Block, Module, Op, OpId};
use opscope_runtime::{Error, Result, ensure};
use rustc_hash::FxHashMap;

use crate::limits::DEEPEST;
use crate::lowerer::Lowerer;
use crate::value::Value;

/// A device's number is `replica * partitions + partition`.
#[derive(Clone, Copy)]
struct Grid {
    replicas: usize,
    partitions: usize,
}

impl Grid {
    /// Before XLA's passes, HLO may show its partitions only in its shardings.
    fn of(module: &Module) -> Grid {
        let stated = |name| {
            let count = module.roots.iter().find_map(|&root| module[root].attributes.int(name))?;
            Some(count.clamp(1, opscope_import::limits::DEVICES as i64) as usize)
        };
        let replicas = stated("mhlo.num_replicas").unwrap_or(1);
        let shown = || manual::most_devices(module).div_ceil(replicas);
        Grid { replicas, partitions: stated("mhlo.num_partitions").unwrap_or_else(shown) }
    }

    fn count(self) -> usize {
        self.replicas * self.partitions
    }
}

/// What an op, or anything inside it, does with devices.
#[derive(Clone, Copy, Default)]
struct Conduct {
    exchanges: bool,
    asks_number: bool,
    /// It starts or ends a manual computation.
    is_border: bool,
}

#[derive(Default)]
struct Devices {
    grids: FxHashMap<*const Module, Grid>,
    /// The numbers of the devices that [`Value::Shards`] has a value for; `None` for all.
    running: Option<Arc<[usize]>>,
    /// The number of the device whose turn it is; `None` while they keep in step.
    turn: Option<usize>,
    conducts: FxHashMap<(*const Module, OpId), Conduct>,
}

fn grid(lowerer: &mut Lowerer) -> Grid {
    let module = lowerer.frame.module;
    let grids = &mut lowerer.state::<Devices>().grids;
    *grids.entry(Arc::as_ptr(module)).or_insert_with(|| Grid::of(module))
}

fn running(lowerer: &mut Lowerer) -> Arc<[usize]> {
    let count = grid(lowerer).count().min(opscope_import::limits::DEVICES);
    lowerer.state::<Devices>().running.clone().unwrap_or_else(|| (0..count).collect())
}

fn keep_in_step(lowerer: &mut Lowerer) -> bool {
    grid(lowerer).count() > 1 && lowerer.state::<Devices>().turn.is_none()
}

/// A value as each of `count` devices has it.
fn spread(value: &Value, count: usize) -> Result<Vec<Value>> {
    let Value::Shards(shards) = value else { return Ok(vec![value.clone(); count]) };
    ensure!(shards.len() == count, "mixes values of {} and of {count} devices", shards.len());
    Ok(shards.to_vec())
}

fn gathered(mut shards: Vec<Value>) -> Value {
    match shards.len() {
        _ if shards.contains(&Value::Unknown) => Value::Unknown,
        1 => shards.remove(0),
        _ => Value::Shards(shards.into()),
    }
}

fn callees(op: &Op) -> impl Iterator<Item = &str> {
    let listed = op.attributes.get(CALLED).and_then(Attribute::as_list).unwrap_or_default();
    let named = ["callee", "decomposition"].into_iter().filter_map(|name| op.attributes.get(name));
    listed.iter().chain(named).filter_map(Attribute::as_symbol)
}

fn conduct(lowerer: &mut Lowerer, id: OpId, depth: usize) -> Conduct {
    let module = lowerer.frame.module;
    let (op, key) = (&module[id], (Arc::as_ptr(module), id));
    let own = Conduct {
        exchanges: collective::is_exchange(op),
        asks_number: collective::asks_number(op),
        is_border: manual::is_border(op),
    };
    let mut inner: Vec<_> = op.children().collect();
    inner.extend(callees(op).filter_map(|name| lowerer.symbol(module, name).ok()));
    if inner.is_empty() || own.exchanges || own.is_border || depth > 2 * DEEPEST {
        return own;
    }
    if let Some(&known) = lowerer.state::<Devices>().conducts.get(&key) {
        return known;
    }
    // A recursive call finds this.
    lowerer.state::<Devices>().conducts.insert(key, own);
    let parts: Vec<_> = inner.into_iter().map(|id| conduct(lowerer, id, depth + 1)).collect();
    // What holds a whole manual computation is an op like any other.
    let is_inside = !parts.iter().any(|part| part.is_border);
    let found = Conduct {
        exchanges: is_inside && parts.iter().any(|part| part.exchanges),
        asks_number: is_inside && parts.iter().any(|part| part.asks_number),
        is_border: false,
    };
    lowerer.state::<Devices>().conducts.insert(key, found);
    found
}

/// Lowers a block of a program for several devices; `None` for any other.
pub(super) fn walk<'m>(lowerer: &mut Lowerer<'m>, block: &'m Block) -> Option<Result<Vec<Value>>> {
    keep_in_step(lowerer).then(|| {
        let module = lowerer.frame.module;
        for &id in &block.ops {
            if module[id].is_terminator() {
                return lowerer.values(&module[id].operands);
            }
            let Conduct { exchanges, asks_number, is_border } = conduct(lowerer, id, 0);
            match shards_used(lowerer, id) {
                _ if exchanges || is_border => lowerer.op(id)?,
                shards if shards.is_empty() && !asks_number => lowerer.op(id)?,
                shards => in_turn(lowerer, id, shards)?,
            }
        }
        Ok(Vec::new())
    })
}

/// The values that differ between devices, among an op's operands and what its regions capture.
fn shards_used(lowerer: &Lowerer, id: OpId) -> Vec<(ir::ValueId, Value)> {
    let module = lowerer.frame.module;
    let used = module.walk_from(id).flat_map(|id| &module[id].operands);
    let values = used.filter_map(|name| Some((*name, lowerer.frame.values.get(name)?.clone())));
    values.filter(|(_, value)| matches!(value, Value::Shards(_))).collect()
}

fn in_turn(lowerer: &mut Lowerer, id: OpId, shards: Vec<(ir::ValueId, Value)>) -> Result<()> {
    let (names, devices) = (&lowerer.frame.module[id].results, running(lowerer));
    let mut results = vec![Vec::new(); names.len()];
    for (index, &device) in devices.iter().enumerate() {
        for (name, value) in &shards {
            match value {
                Value::Shards(all) if all.len() == devices.len() => {
                    lowerer.frame.values.insert(*name, all[index].clone())
                }
                _ => return Err(Error::unsupported("manual computations that overlap")),
            };
        }
        lowerer.state::<Devices>().turn = Some(device);
        let outcome = lowerer.op(id);
        lowerer.state::<Devices>().turn = None;
        outcome?;
        results.iter_mut().zip(lowerer.values(names)?).for_each(|(all, one)| all.push(one));
    }
    lowerer.frame.values.extend(shards);
    lowerer.bind(names, results.into_iter().map(gathered).collect())
}
