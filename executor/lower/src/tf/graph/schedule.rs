//! Lowers the nodes of a graph in an order that their edges allow.
//!
//! A TF1 loop frame becomes a loop. Nodes behind a `Switch` are gathered by their guard, and each
//! such group runs in a branch of its own, so a dead node is simply one whose branch is not taken.

use std::collections::{BTreeMap, BTreeSet};

use opscope_ir::{self as ir, DType, Type};
use opscope_runtime::{Comparison, Error, Result, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::nodes::{Guard, Kind, Nodes};
use crate::inputs::is_token;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::rule_of;
use crate::tf::definitions::Definition;
use crate::tfrt::batch::{announce, is_batch_op};
use crate::value::Value;

/// A node of the frame that is being lowered, or a whole loop directly inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Unit {
    Node(usize),
    Loop(usize),
    /// A batched call, which waits for as long as any other unit is ready.
    Batched(usize),
}

pub(super) struct Schedule<'a, 'm> {
    graph: &'a Nodes<'m>,
    /// The nodes that the roots need, but for those that are fed.
    needed: Vec<bool>,
}

/// How many results of a node are asked for by name. A GraphDef shows only those that nodes use.
#[derive(Default)]
pub(super) struct Wanted(pub FxHashMap<ir::OpId, usize>);

/// Whether a guard holds.
enum Truth {
    Always,
    Never,
    If(ValueId),
}

/// The units of one pass that are not lowered yet. The file's order decides among the ready ones.
#[derive(Default)]
struct Queue {
    waiting: FxHashMap<Unit, (usize, Guard)>,
    users: FxHashMap<Unit, Vec<Unit>>,
    ready: BTreeMap<Guard, BTreeSet<Unit>>,
}

impl Queue {
    /// The batched calls that are ready, once nothing else is.
    fn batched(&self, guard: &Guard) -> impl Iterator<Item = usize> + '_ {
        self.ready.get(guard).into_iter().flatten().map_while(|unit| match unit {
            Unit::Batched(node) => Some(*node),
            _ => None,
        })
    }

    fn pop(&mut self, guard: &Guard) -> Option<Unit> {
        let Some(unit) = self.ready.get_mut(guard)?.pop_first() else {
            self.ready.remove(guard);
            return None;
        };
        for user in self.users.remove(&unit).unwrap_or_default() {
            if let Some((count, guard)) = self.waiting.get_mut(&user) {
                *count -= 1;
                if *count == 0 {
                    self.ready.entry(std::mem::take(guard)).or_default().insert(user);
                }
            }
        }
        Some(unit)
    }
}

impl<'a, 'm> Schedule<'a, 'm> {
    /// Lowers `roots` and what they need. The results of the `fed` nodes are already defined.
    pub fn run(
        lowerer: &mut Lowerer<'m>,
        graph: &'a Nodes<'m>,
        roots: &[usize],
        fed: &[usize],
    ) -> Result<()> {
        let (mut needed, mut pending) = (vec![false; graph.nodes.len()], roots.to_vec());
        fed.iter().for_each(|&node| needed[node] = true);
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut needed[node], true) {
                pending.extend(&graph.nodes[node].needs);
            }
        }
        fed.iter().for_each(|&node| needed[node] = false);
        Schedule { graph, needed }.pass(lowerer, 0, roots, &Guard::new())
    }

    /// The unit of `frame` that holds a node; `None` if the node's value is there from the start.
    fn unit(&self, node: usize, frame: usize) -> Option<Unit> {
        let mut inner = self.graph.nodes[node].frame;
        let is_given =
            matches!(self.graph.nodes[node].kind, Kind::Enter | Kind::LoopMerge | Kind::LoopSwitch);
        if !self.needed[node] || inner == frame {
            let unit = if is_batch_op(self.graph.op(node)) { Unit::Batched } else { Unit::Node };
            return (self.needed[node] && !is_given).then_some(unit(node));
        }
        while inner != 0 && self.graph.frames[inner].parent != frame {
            inner = self.graph.frames[inner].parent;
        }
        (inner != 0).then_some(Unit::Loop(inner))
    }

    fn members(&self, frame: usize, kind: Kind) -> Vec<usize> {
        let members = self.graph.frames[frame].members.iter().copied();
        members.filter(|&node| self.needed[node] && self.graph.nodes[node].kind == kind).collect()
    }

    /// The nodes through which a unit takes its inputs.
    fn entrances(&self, unit: Unit) -> Vec<usize> {
        match unit {
            Unit::Node(node) | Unit::Batched(node) => vec![node],
            Unit::Loop(frame) => self.members(frame, Kind::Enter),
        }
    }

    fn guard(&self, unit: Unit) -> Guard {
        self.entrances(unit)
            .into_iter()
            .flat_map(|node| self.graph.nodes[node].guard.clone())
            .collect()
    }

    /// Lowers the units of a frame that `roots` need, given that `holding` holds.
    fn pass(
        &self,
        lowerer: &mut Lowerer<'m>,
        frame: usize,
        roots: &[usize],
        holding: &Guard,
    ) -> Result<()> {
        let (mut queue, mut seen) = (Queue::default(), FxHashSet::default());
        let mut pending: Vec<_> = roots.iter().filter_map(|&root| self.unit(root, frame)).collect();
        while let Some(unit) = pending.pop() {
            if !seen.insert(unit) {
                continue;
            }
            let needs =
                self.entrances(unit).into_iter().flat_map(|node| &self.graph.nodes[node].needs);
            let needs: Vec<_> = needs.filter_map(|&node| self.unit(node, frame)).collect();
            needs.iter().for_each(|&needed| queue.users.entry(needed).or_default().push(unit));
            let guard = &self.guard(unit) - holding;
            if needs.is_empty() {
                queue.ready.entry(guard).or_default().insert(unit);
            } else {
                queue.waiting.insert(unit, (needs.len(), guard));
            }
            pending.extend(needs);
        }
        while let Some(guard) = queue.ready.keys().next().cloned() {
            self.group(lowerer, &mut queue, &guard)?;
        }
        Ok(())
    }

    /// Lowers units with one guard for as long as any is ready.
    fn group(&self, lowerer: &mut Lowerer<'m>, queue: &mut Queue, guard: &Guard) -> Result<()> {
        let (truth, mut defined) = (self.truth(lowerer, guard)?, Vec::new());
        let mut lower_all = |lowerer: &mut Lowerer<'m>| {
            loop {
                announce(
                    lowerer,
                    queue.batched(guard).map(|node| self.graph.nodes[node].id).collect(),
                );
                let Some(unit) = queue.pop(guard) else { break };
                let exits = match unit {
                    Unit::Node(node) | Unit::Batched(node) => vec![node],
                    Unit::Loop(frame) => self.members(frame, Kind::Exit),
                };
                defined.extend(exits.into_iter().flat_map(|node| &self.graph.op(node).results));
                match (&truth, unit) {
                    (Truth::Never, _) => {}
                    (_, Unit::Node(node) | Unit::Batched(node)) => self.node(lowerer, node)?,
                    (_, Unit::Loop(frame)) => self.repeat(lowerer, frame)?,
                }
            }
            match truth {
                Truth::Always => Ok(Vec::new()),
                Truth::Never => Ok(vec![Value::Unknown; defined.len()]),
                Truth::If(_) => lowerer.values(&defined),
            }
        };
        let values = match truth {
            Truth::If(predicate) => lowerer.when(predicate, &mut lower_all)?,
            Truth::Always | Truth::Never => lower_all(lowerer)?,
        };
        lowerer.frame.values.extend(defined.into_iter().zip(values));
        Ok(())
    }

    fn truth(&self, lowerer: &mut Lowerer<'m>, guard: &Guard) -> Result<Truth> {
        let mut truth = Truth::Always;
        for &(selector, output) in guard {
            let selector = lowerer.values(&[selector])?.remove(0);
            let (selector, b) = (lowerer.selector(&selector, DType::I32)?, &mut lowerer.b);
            let output = b.scalar(DType::I32, output as i64);
            let holds = b.compare(Comparison::Equal, selector, output)?;
            truth = match (b.known(holds)?, truth) {
                (Some(known), _) if known.to_i64s() == [0] => return Ok(Truth::Never),
                (Some(_), truth) => truth,
                (None, Truth::If(others)) => Truth::If(b.and(others, holds)?),
                (None, _) => Truth::If(holds),
            };
        }
        Ok(truth)
    }

    /// A node with only its data operands and results.
    fn source(&self, lowerer: &mut Lowerer<'m>, node: usize) -> Result<Source<'m>> {
        let inputs = lowerer.values(&self.graph.nodes[node].data)?;
        let mut source = lowerer.source(self.graph.nodes[node].id, inputs);
        source.result_types.retain(|ty| !is_token(ty));
        let (op, wanted) = (source.op(), lowerer.state::<Wanted>().0.get(&source.id).copied());
        if let Some(wanted) = wanted.filter(|_| op.is_graph_node()) {
            let has = match Definition::of(&op.name) {
                Some(definition) => definition.result_elements(&op.attributes).len(),
                // A vendor's op is taken to have a result; a function gives all of its own anyway.
                None => usize::from(lowerer.symbol(source.module, &op.name).is_err()),
            };
            source
                .result_types
                .resize(source.result_types.len().max(wanted.min(has)), Type::Unknown);
        }
        Ok(source)
    }

    pub fn define(lowerer: &mut Lowerer<'m>, op: &ir::Op, values: Vec<Value>) {
        let values = values.into_iter().chain(std::iter::repeat(Value::Token));
        let module = lowerer.frame.module;
        let token_if_control = |(&name, value): (&ir::ValueId, Value)| {
            (name, if is_token(&module[name].ty) { Value::Token } else { value })
        };
        lowerer.frame.values.extend(op.results.iter().zip(values).map(token_if_control));
    }

    fn node(&self, lowerer: &mut Lowerer<'m>, node: usize) -> Result<()> {
        let (op, origin) = (self.graph.op(node), lowerer.b.graph().origins.next_key());
        let results = match op.block(0) {
            Some(island) => lowerer.block(island, Vec::new())?,
            None => {
                let source = self.source(lowerer, node)?;
                lowerer.as_origin(&source, |lowerer| {
                    match (self.graph.nodes[node].kind, rule_of(op)) {
                        (Kind::Merge, _) => self.merge(lowerer, node, &source),
                        (_, Some(rule)) => lowerer.apply(rule, &source),
                        // A graph may call a function of its library by using it as an op.
                        (_, None) => match lowerer.symbol(source.module, &op.name) {
                            Ok(function) => {
                                lowerer.inline(source.module, function, source.inputs.clone())
                            }
                            Err(_) => Err(Error::unsupported("this op is not supported")),
                        },
                    }
                })?
            }
        };
        if self.graph.nodes[node].has_control_successor
            && lowerer.b.graph().origins.is_valid(origin)
        {
            lowerer.b.origin_mut(origin).has_control_successor = true;
        }
        Schedule::define(lowerer, op, results);
        Ok(())
    }

    /// The first input that is live, and its position.
    fn merge(&self, lowerer: &mut Lowerer<'m>, node: usize, source: &Source) -> Result<Vec<Value>> {
        let mut live = Vec::new();
        for (position, &value) in self.graph.nodes[node].data.iter().enumerate() {
            match self.truth(lowerer, &self.graph.guard_of(value))? {
                Truth::Never => {}
                truth => live.push((position, truth)),
            }
        }
        let b = &mut lowerer.b;
        let mut index = b.scalar(DType::I32, live.len() as i64);
        for (number, (_, truth)) in live.iter().enumerate().rev() {
            let number = b.scalar(DType::I32, number as i64);
            index = if let Truth::If(holds) = truth {
                b.select(*holds, number, index)?
            } else {
                number
            };
        }
        lowerer.choose(&Value::Tensor(index), live.len(), &mut |lowerer, which| {
            let position = lowerer.b.scalar(DType::I32, live[which].0 as i64);
            Ok(vec![source.inputs[live[which].0].clone(), Value::Tensor(position)])
        })
    }

    fn repeat(&self, lowerer: &mut Lowerer<'m>, frame: usize) -> Result<()> {
        let graph = self.graph;
        let malformed =
            || Error::invalid("a loop lacks its Enter, LoopCond, Switch or NextIteration");
        let first_input = |lowerer: &Lowerer, node: usize| {
            let value = graph.nodes[node].data.first().ok_or_else(malformed)?;
            Ok::<_, Error>(lowerer.values(&[*value])?.remove(0))
        };
        for enter in self.members(frame, Kind::Enter) {
            Schedule::define(lowerer, graph.op(enter), vec![first_input(lowerer, enter)?]);
        }
        let merges = self.members(frame, Kind::LoopMerge);
        let inputs_of_merges = |kind| -> Result<Vec<_>> {
            merges.iter().map(|&merge| graph.merged(merge, kind).ok_or_else(malformed)).collect()
        };
        let (enters, nexts) =
            (inputs_of_merges(Kind::Enter)?, inputs_of_merges(Kind::NextIteration)?);
        let condition = *self.members(frame, Kind::LoopCond).first().ok_or_else(malformed)?;
        let holding = self.guard(Unit::Loop(frame));
        let start_pass = |lowerer: &mut Lowerer<'m>, values: Vec<Value>| {
            for (&merge, value) in merges.iter().zip(values) {
                Schedule::define(lowerer, graph.op(merge), vec![value]);
            }
            for switch in self.members(frame, Kind::LoopSwitch) {
                Schedule::define(lowerer, graph.op(switch), vec![first_input(lowerer, switch)?; 2]);
            }
            Ok::<_, Error>(())
        };

        let initial =
            enters.iter().map(|&enter| first_input(lowerer, enter)).collect::<Result<Vec<_>>>()?;
        let mut source = lowerer.source(graph.nodes[condition].id, initial.clone());
        source.result_types = vec![Type::Unknown; initial.len()];
        let last = lowerer.as_origin(&source, |lowerer| {
            lowerer.repeat(
                initial,
                &mut |lowerer, values| {
                    start_pass(lowerer, values)?;
                    self.pass(lowerer, frame, &graph.nodes[condition].needs, &holding)?;
                    first_input(lowerer, condition)
                },
                &mut |lowerer, values| {
                    start_pass(lowerer, values)?;
                    self.pass(lowerer, frame, &nexts, &holding)?;
                    nexts.iter().map(|&next| first_input(lowerer, next)).collect()
                },
            )
        })?;
        start_pass(lowerer, last)?;
        self.members(frame, Kind::Exit).into_iter().try_for_each(|exit| self.node(lowerer, exit))
    }
}
