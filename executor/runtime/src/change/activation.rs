//! Finds smooth cousins of Relu, such as swish, GELU and mish, by their values, however they are spelt.

use cranelift_entity::SecondaryMap;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use crate::ops::{Map, Op};
use crate::tile::curve;
use crate::{
    Activation, Binary, Graph, Instruction, OriginId, Program, Register, ValueId, rewrite,
};

/// The most nodes in a row of an activation.
const DEEPEST: usize = 16;

#[derive(Clone, Debug)]
pub struct CostlyActivation {
    /// `None` for one that has no name here.
    pub name: Option<Activation>,
    /// The source ops that compute it.
    pub origins: Vec<OriginId>,
    argument: ValueId,
    result: ValueId,
}

/// What each element of a value follows from.
#[derive(Clone, Copy, Default, PartialEq)]
enum Source {
    #[default]
    Itself,
    /// It is one constant number everywhere.
    Number,
    /// The same element of another value, through so many nodes.
    Element(ValueId, usize),
}

impl Graph {
    pub fn costly_activations(&self) -> Vec<CostlyActivation> {
        let (mut sources, mut found) = (SecondaryMap::<ValueId, Source>::new(), IndexMap::new());
        for node in self.walk(Graph::MAIN).map(|id| &self[id]) {
            let &[result] = &node.outputs[..] else { continue };
            let mut varying = node.inputs.iter().filter_map(|&input| match sources[input] {
                Source::Number => None,
                Source::Itself => Some((input, 0)),
                Source::Element(argument, depth) => Some((argument, depth)),
            });
            sources[result] = match (&node.op, varying.next()) {
                (Op::Constant(tensor), _)
                    if tensor.count() == 1 || tensor.splat_value().is_some() =>
                {
                    Source::Number
                }
                (Op::View(_) | Op::Map(_) | Op::Copy, None) => Source::Number,
                (Op::Map(_), Some(first)) => {
                    let same =
                        varying.try_fold(first, |a, b| (a.0 == b.0).then_some((a.0, a.1.max(b.1))));
                    same.filter(|&(_, depth)| depth < DEEPEST)
                        .map_or(Source::Itself, |(argument, depth)| {
                            Source::Element(argument, depth + 1)
                        })
                }
                _ => Source::Itself,
            };
            if let Source::Element(argument, _) = sources[result] {
                found.extend(
                    CostlyActivation::between(self, argument, result).map(|new| (argument, new)),
                );
            }
        }
        found.into_values().collect()
    }
}

impl CostlyActivation {
    fn between(graph: &Graph, argument: ValueId, result: ValueId) -> Option<CostlyActivation> {
        const FAR: f64 = 7.5;
        let dtype = graph.ty(argument).dtype;
        if !dtype.is_float() || graph.ty(result).dtype != dtype {
            return None;
        }
        let mut formula = Formula {
            graph,
            program: Program::identity(dtype),
            registers: [(argument, 0)].into_iter().collect(),
            origins: IndexSet::new(),
        };
        let last = formula.register(result, 2 * DEEPEST)?;
        let Formula { mut program, origins, .. } = formula;
        program.outputs = vec![last];
        let [low, high] = [-FAR, FAR].map(|x| curve::sample(&program, 0, last, x));
        let is_like_relu = (-1.1..0.01).contains(&low?) && (high? - FAR).abs() < 0.05;
        (is_like_relu && program.work(&[1]).transcendentals > 0).then(|| CostlyActivation {
            name: rewrite::activation(&program),
            origins: origins.into_iter().collect(),
            argument,
            result,
        })
    }

    pub(super) fn replace(&self, graph: &mut Graph) {
        let dtype = graph.ty(self.result).dtype;
        let mut program = Program::identity(dtype);
        let zero = program.push(Instruction::Constant(0.0.into()), dtype);
        program.outputs = vec![program.push(Instruction::Binary(Binary::Maximum, 0, zero), dtype)];
        let node = graph.values[self.result].producer;
        (graph[node].op, graph[node].inputs) = (Op::Map(Map::new(program)), vec![self.argument]);
    }
}

/// Elementwise nodes as one program.
struct Formula<'a> {
    graph: &'a Graph,
    program: Program,
    registers: FxHashMap<ValueId, Register>,
    origins: IndexSet<OriginId>,
}

impl Formula<'_> {
    fn register(&mut self, value: ValueId, depth: usize) -> Option<Register> {
        if let Some(&known) = self.registers.get(&value) {
            return Some(known);
        }
        let (node, depth) = (self.graph.producer(value), depth.checked_sub(1)?);
        let register = match &node.op {
            Op::Constant(tensor) if !tensor.is_elided() => {
                self.program.push(Instruction::Constant(tensor.get(0)?), tensor.dtype())
            }
            Op::View(_) | Op::Copy => self.register(node.inputs[0], depth)?,
            Op::Map(Map { program }) => {
                let mut own = Vec::new();
                for &(instruction, dtype) in &program.instructions {
                    let register = match instruction {
                        Instruction::Input(index) => self.register(node.inputs[index], depth)?,
                        _ => self.program.push(instruction.renamed(|old| own[old]), dtype),
                    };
                    own.push(register);
                }
                self.origins.insert(node.origin);
                own[program.outputs[0]]
            }
            _ => return None,
        };
        self.registers.insert(value, register);
        Some(register)
    }
}
