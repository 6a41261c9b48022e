//! XLA's instructions. Each keeps the name of the op that it was made from, inside a fusion too. The
//! driver names every op by its number; in a trace, the names are the framework's, and not unique.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

use opscope_import::hlo::INSTRUCTION;
use opscope_runtime::OriginId;

use super::source::SourceOp;
use super::{Kernel, SourceOps};
use crate::runtime::recorded::events::Event;
use crate::runtime::recorded::hlo::{Instruction, Program};
use crate::runtime::recorded::timeline::{Call, Tally, tally};

const PRODUCTS: [&str; 2] = ["dot", "convolution"];
/// These may bear the name of the op beside them without doing its work.
const MOVES: [&str; 8] =
    ["bitcast", "broadcast", "constant", "convert", "copy", "pad", "reshape", "transpose"];
/// The ops or instructions that a search for a neighbour looks at.
const FARTHEST: usize = 256;

/// The instructions among the events. One that other threads finish ends at a mark of its own.
pub fn calls(events: &[Event]) -> Vec<Call<'_>> {
    let (mut calls, mut open) = (Vec::<Call>::new(), HashMap::new());
    for event in events {
        if let Some(name) = event.details.hlo_op.as_deref() {
            let word = name.split('.').next().unwrap_or(name);
            open.insert(name, calls.len());
            calls.push(Call {
                name,
                word,
                start: event.start,
                end: event.end,
                encloses: is_caller(word),
                event,
            });
        } else if let Some(at) = event.name.strip_prefix("end: ").and_then(|name| open.remove(name))
        {
            calls[at].end = calls[at].end.max(event.end);
        }
    }
    calls
}

fn is_caller(opcode: &str) -> bool {
    matches!(opcode, "while" | "conditional" | "call")
}

/// The instruction that an op becomes.
fn opcode(op: &SourceOp) -> String {
    op.kind().trim_end_matches("_general").trim_end_matches("_in_dim").replace('_', "-")
}

pub fn kernels(runs: &[Vec<Call>], program: &Program, source: &SourceOps) -> Vec<Kernel> {
    let all = &program.instructions;
    let places: HashMap<_, _> =
        all.iter().enumerate().map(|(at, each)| (&*each.name, at)).collect();
    // An instruction may be named after its op, and then only the program says what it is.
    let described = |call: &Call<'_>| {
        places.get(call.name).map(|&at| &*all[at].opcode).filter(|&opcode| opcode != "fusion")
    };
    let runs: Vec<Vec<_>> = runs
        .iter()
        .map(|calls| {
            let describe = |call: &Call<'_>| described(call).is_some_and(is_caller);
            calls
                .iter()
                .map(|call| Call { encloses: call.encloses || describe(call), ..*call })
                .collect()
        })
        .collect();
    let mut ops = match all.iter().any(|each| each.op_name.starts_with('#')) {
        true => by_number(all, source),
        false => by_name(all, source),
    };
    place_products(&mut ops, all, source);
    let tallies = tally(&runs);
    let compiled = by_instruction(&tallies, source);
    let kernel = |(index, Tally { first, times_ms, .. }): (usize, Tally)| Kernel {
        word: described(&first).unwrap_or(first.word).into(),
        ops: match (&compiled, places.get(first.name)) {
            (Some(compiled), _) => vec![compiled[index]],
            (None, Some(&at)) => ops_of_kernel(at, &ops, all, source),
            (None, None) => Vec::new(),
        },
        times_ms,
        ..Kernel::default()
    };
    tallies.into_iter().enumerate().map(kernel).collect()
}

/// The op of each kernel, if the model is the very HLO that ran.
fn by_instruction(tallies: &[Tally], source: &SourceOps) -> Option<Vec<OriginId>> {
    let named = source.by(|_, op| op.written()?.1.attributes.str(INSTRUCTION).map(String::from));
    tallies.iter().map(|tally| Some(named.get(tally.first.name)?[0])).collect()
}

fn ops_of_kernel(
    at: usize,
    ops: &[Vec<OriginId>],
    all: &[Instruction],
    source: &SourceOps,
) -> Vec<OriginId> {
    let is_fusion = all[at].opcode == "fusion";
    let inside = if is_fusion { all[at].first_inside..at } else { at..at + 1 };
    let inside = inside.filter(|&part| !matches!(&*all[part].opcode, "parameter" | "constant"));
    let does = |part: usize| {
        let is_move = MOVES.contains(&&*all[part].opcode);
        let ops = ops[part].iter().copied();
        ops.filter(move |&op| !is_move || MOVES.contains(&&*opcode(&source[op])))
    };
    let mut own: Vec<_> = inside.clone().flat_map(does).collect();
    // What is inside an inlined call says more than the call.
    if own.iter().any(|&op| !source[op].is_caller) {
        own.retain(|&op| {
            !source[op].is_caller
                || source[op].written().is_some_and(|(_, op)| !op.regions.is_empty())
        });
    }
    if !own.is_empty() || inside.clone().any(|part| PRODUCTS.contains(&&*all[part].opcode)) {
        return own;
    }
    // XLA added it, for the next instruction that is the model's, or else for the last.
    let first_op = |part: usize| ops[part].first().copied();
    let inner = inside.filter_map(first_op).next();
    let needing = || nearest([at], |&part| &all[part].users).find_map(first_op);
    let giving = || nearest([at], |&part| &all[part].operands).find_map(first_op);
    inner.or_else(needing).or_else(giving).into_iter().collect()
}

/// For names such as `#9#func.call/#31#stablehlo.add;#30#stablehlo.negate`: calls, and then ops.
fn by_number(all: &[Instruction], source: &SourceOps) -> Vec<Vec<OriginId>> {
    let numbers: HashMap<_, usize> = source.module.walk().zip(0..).collect();
    let label = |op: OriginId| {
        let written = source[op].origin.source.as_ref()?;
        Some(format!("#{}#{}", numbers.get(&written.op)?, written.module[written.op].name))
    };
    let labelled = source.by(|id, _| label(id));
    let of_instruction = |each: &Instruction| {
        let (mut calls, mut ops) = (Vec::new(), Vec::new());
        for path in each.op_name.split(';') {
            let mut known: Vec<_> =
                path.split('/').filter_map(|label| labelled.get(label)).collect();
            let Some(instances) = known.pop() else { continue };
            calls = if known.is_empty() { calls } else { known };
            let is_named =
                |caller: &OriginId| calls.iter().any(|call| call.binary_search(caller).is_ok());
            ops.extend(
                instances
                    .iter()
                    .rev()
                    .max_by_key(|&&op| source.callers(op).filter(is_named).count()),
            );
        }
        ops
    };
    all.iter().map(of_instruction).collect()
}

/// Each instruction takes the first op of its kind, size and name that can follow its operands' ops.
fn by_name(all: &[Instruction], source: &SourceOps) -> Vec<Vec<OriginId>> {
    let alike = source.by(|_, op| {
        let opcode = opcode(op);
        match &*opcode {
            "while" => Some((opcode, 0)),
            "case" | "if" | "conditional" => Some(("conditional".into(), 0)),
            _ => Some((opcode, op.result.as_ref()?.count())),
        }
    });
    let has_names = source.iter().any(|(_, op)| op.name().is_some());
    let (mut ops, mut latest, mut taken) =
        (Vec::new(), Vec::<Option<OriginId>>::new(), HashSet::new());
    for each in all {
        let after = each.operands.iter().filter_map(|&operand| latest[operand]).max();
        let is_named = |op: &&OriginId| match source[**op].name() {
            Some(name) => each.op_name.split(';').any(|own| own.ends_with(&**name)),
            None => !has_names && !each.op_name.is_empty() && !MOVES.contains(&&*each.opcode),
        };
        // XLA changes what loops and branches carry.
        let elements = if is_caller(&each.opcode) { 0 } else { each.elements };
        let candidates = alike.get(&(each.opcode.clone(), elements));
        let mut candidates = candidates.into_iter().flatten().filter(is_named).copied();
        // Only cheap instructions are copied into several fusions.
        let op = match PRODUCTS.contains(&&*each.opcode) || is_caller(&each.opcode) {
            true => candidates.find(|&op| taken.insert(op)),
            false => candidates.clone().find(|&op| Some(op) > after).or(candidates.next_back()),
        };
        latest.push(op.max(after));
        ops.push(op.into_iter().collect());
    }
    ops
}

/// A product that has lost its name is the nearest free one of its size before the ops that use it.
fn place_products(ops: &mut [Vec<OriginId>], all: &[Instruction], source: &SourceOps) {
    let products = (0..all.len()).filter(|&at| PRODUCTS.contains(&&*all[at].opcode));
    let mut taken: HashSet<_> = products.clone().flat_map(|at| ops[at].clone()).collect();
    let sized = source.by(|_, op| op.result.as_ref().filter(|_| op.macs > 0).map(|ty| ty.count()));
    for at in products.rev() {
        if ops[at].iter().any(|&op| source[op].macs > 0) {
            continue;
        }
        let candidates = sized.get(&all[at].elements).map_or(&[][..], Vec::as_slice);
        let is_free = |op: &OriginId| candidates.binary_search(op).is_ok() && !taken.contains(op);
        let using = nearest([at], |&part| &all[part].users).find(|&part| !ops[part].is_empty());
        let before = nearest(using.map_or(Vec::new(), |part| ops[part].clone()), |&op| {
            &source[op].producers
        })
        .find(is_free);
        let found = before.or_else(|| candidates.iter().copied().rfind(is_free));
        taken.extend(found);
        ops[at].splice(..0, found);
    }
}

/// Some things and their neighbours, nearest first.
fn nearest<'a, T: Copy + Eq + Hash + 'a>(
    start: impl IntoIterator<Item = T>,
    neighbours: impl Fn(&T) -> &'a Vec<T>,
) -> impl Iterator<Item = T> {
    let (mut waiting, mut seen) = (VecDeque::from_iter(start), HashSet::new());
    let next = move || {
        let next = waiting.pop_front()?;
        waiting.extend(neighbours(&next).iter().filter(|&&other| seen.insert(other)));
        Some(next)
    };
    std::iter::from_fn(next).take(FARTHEST)
}
