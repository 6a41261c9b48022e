//! How often each block runs, where that can be told without running.

use cranelift_entity::SecondaryMap;

use super::{BlockId, Graph, Node, ValueId, VariableId};
use crate::fold::Folder;
use crate::ops::Op;
use crate::{Binary, Comparison, Instruction};

/// How often a loop's body runs at most, and whether it always runs that often.
#[derive(Clone, Copy)]
pub(crate) struct Trips {
    pub most: u64,
    is_exact: bool,
}

/// A loop, with the block that holds it.
pub(crate) struct CountedLoop {
    outer: BlockId,
    pub blocks: [BlockId; 2],
    pub trips: Trips,
}

impl Graph {
    /// The calls of each block in one step; `None` in a branch, or in a loop that is not counted.
    pub fn static_calls(&self) -> SecondaryMap<BlockId, Option<u64>> {
        let mut calls = SecondaryMap::new();
        calls[Graph::MAIN] = Some(1u64);
        for CountedLoop { outer, blocks: [condition, body], trips } in self.loops() {
            if let Some(entries) = calls[outer].filter(|_| trips.is_exact) {
                calls[condition] = entries.checked_mul(trips.most.saturating_add(1));
                calls[body] = entries.checked_mul(trips.most);
            }
        }
        calls
    }

    /// Outer loops first. For a graph as it was lowered.
    pub(crate) fn loops(&self) -> Vec<CountedLoop> {
        let mut counter =
            Counter { graph: self, writes: SecondaryMap::new(), folder: Folder::default() };
        let mut owners = Vec::new();
        let mut pending = vec![Graph::MAIN];
        while let Some(block) = pending.pop() {
            for node in self.blocks[block].nodes.iter().map(|&node| &self[node]) {
                pending.extend(node.op.blocks());
                match node.op {
                    Op::Write(variable) => counter.writes[variable].push((block, node.inputs[0])),
                    Op::Loop(blocks) => owners.push((block, blocks, node.inputs[0])),
                    _ => {}
                }
            }
        }
        let count = |(outer, blocks, predicate): (BlockId, [BlockId; 2], ValueId)| CountedLoop {
            outer,
            blocks,
            trips: counter.trips(predicate, blocks[1]),
        };
        owners.into_iter().map(count).collect()
    }
}

struct Counter<'a> {
    graph: &'a Graph,
    /// What is written to each variable and where, outer blocks first.
    writes: SecondaryMap<VariableId, Vec<(BlockId, ValueId)>>,
    folder: Folder,
}

impl Counter<'_> {
    /// Knows `counter < limit` and its kin, and conjunctions of them.
    fn trips(&mut self, predicate: ValueId, body: BlockId) -> Trips {
        let (mut pending, mut most, mut is_exact) = (vec![predicate], u64::MAX, true);
        // A bound on the work, since conjunctions can share their terms.
        for _ in 0..16 {
            let Some(term) = pending.pop() else { break };
            let bound = match self.binary(term) {
                Some((Instruction::Binary(Binary::And, ..), terms)) => {
                    pending.extend(terms);
                    continue;
                }
                Some((Instruction::Compare(how, ..), sides)) => self.until(how, sides, body),
                _ => None,
            };
            (most, is_exact) = (most.min(bound.unwrap_or(most)), is_exact && bound.is_some());
        }
        Trips { most, is_exact: is_exact && pending.is_empty() }
    }

    fn until(
        &mut self,
        how: Comparison,
        [counter, limit]: [ValueId; 2],
        body: BlockId,
    ) -> Option<u64> {
        let variable = self.read_of(counter)?;
        let [(_, start), (block, next)] = self.writes[variable][..] else { return None };
        let (update, [old, step]) = self.binary(next).filter(|_| block == body)?;
        let step = match update {
            Instruction::Binary(Binary::Add, ..) => self.integer(step)?,
            Instruction::Binary(Binary::Subtract, ..) => -self.integer(step)?,
            _ => return None,
        };
        let room = self.integer(limit)? - self.integer(start)?;
        let (distance, stride) = match how {
            Comparison::Less => (room, step),
            Comparison::LessOrEqual => (room + 1, step),
            Comparison::Greater => (-room, -step),
            Comparison::GreaterOrEqual => (1 - room, -step),
            Comparison::Equal | Comparison::NotEqual => return None,
        };
        let counts = self.read_of(old) == Some(variable) && stride > 0;
        counts.then(|| u64::try_from((distance.max(0) + stride - 1) / stride).ok())?
    }

    fn binary(&self, value: ValueId) -> Option<(Instruction, [ValueId; 2])> {
        match self.graph.producer(self.graph.viewed(value)) {
            Node { op: Op::Map(map), inputs, .. } => {
                Some((map.program.root(), inputs[..].try_into().ok()?))
            }
            _ => None,
        }
    }

    fn read_of(&self, value: ValueId) -> Option<VariableId> {
        match self.graph.producer(self.graph.viewed(value)).op {
            Op::Read(variable) => Some(variable),
            _ => None,
        }
    }

    fn integer(&mut self, value: ValueId) -> Option<i128> {
        let tensor = self.folder.known(self.graph, value).ok()??;
        tensor.get(0).filter(|_| tensor.dtype().is_integer()).map(|number| number.to_i128())
    }
}
