//! The ops of one step that a runtime must place, and the tensors between them.
//!
//! Edges are those of the file, so an op that could not be lowered has them too. The lowering says
//! which ops run, and adds shapes, kinds and costs where it can.

use std::sync::Arc;

use opscope_ir::{self as ir, Attribute, Block, Module, OpId};
use opscope_lower::{DEEPEST, Definition};
use opscope_runtime::ops::Op;
use opscope_runtime::{Graph, Lifetime, OriginId, SourceOp, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Value;
use super::role::{Role, is_pure, reads_shape, role};
use super::stated::Stated;
use crate::Target;

pub(super) struct Node {
    pub source: SourceOp,
    /// Its own, and then those of the ops inside its kernel. Empty if lowering never came to it.
    pub origins: Vec<OriginId>,
    /// Positions among the values.
    pub operands: Vec<usize>,
    pub results: Vec<usize>,
    /// The earlier nodes that must run first.
    pub needs: Vec<usize>,
    /// The branch or loop that holds it, which comes after it.
    pub holder: Option<usize>,
    pub stated: Stated,
}

impl Node {
    pub fn op(&self) -> &ir::Op {
        &self.source.module[self.source.op]
    }
}

#[derive(Default)]
pub(super) struct Flow {
    pub nodes: Vec<Node>,
    pub values: Vec<Value>,
    /// The ops on constants that the target computes ahead.
    pub folded: u64,
}

/// An op whose inner ops are being read.
struct Open {
    source: SourceOp,
    operands: Vec<usize>,
    stated: Stated,
}

type Key<T> = (*const Module, T);

struct Reader<'g> {
    graph: &'g Graph,
    target: Option<&'g Target>,
    /// The target converts the model, and the user has bound none of its open sizes.
    keeps_sizes_open: bool,
    flow: Flow,
    children: FxHashMap<Option<OriginId>, Vec<OriginId>>,
    written: FxHashSet<VariableId>,
    open: Vec<Open>,
    /// What each value of the file stands for, in the latest call of its function.
    defined: FxHashMap<Key<ir::ValueId>, usize>,
    node_of: FxHashMap<Key<OpId>, usize>,
    /// The last node that used each handle.
    last_user: FxHashMap<usize, usize>,
    /// For each op, the function or global that holds it; and the symbols by name.
    outlines: FxHashMap<*const Module, Outline>,
    /// The functions that were read without the lowering, which each are only once.
    unlowered: FxHashSet<Key<OpId>>,
}

#[derive(Default)]
struct Outline {
    function_of: FxHashMap<OpId, OpId>,
    symbols: FxHashMap<String, OpId>,
}

impl Flow {
    pub fn of(graph: &Graph, target: Option<&Target>, are_sizes_stated: bool) -> Flow {
        let mut children = FxHashMap::<_, Vec<_>>::default();
        for id in graph.step_origins() {
            children.entry(graph.origins[id].caller).or_default().push(id);
        }
        let writes = graph.walk(Graph::MAIN).filter_map(|node| match graph[node].op {
            Op::Write(variable) => Some(variable),
            _ => None,
        });
        let mut reader = Reader {
            graph,
            target,
            keeps_sizes_open: !are_sizes_stated
                && target.is_some_and(|own| own.file.folds_constants),
            flow: Flow::default(),
            written: writes.collect(),
            children,
            open: Vec::new(),
            defined: FxHashMap::default(),
            node_of: FxHashMap::default(),
            last_user: FxHashMap::default(),
            outlines: FxHashMap::default(),
            unlowered: FxHashSet::default(),
        };
        for id in reader.children.remove(&None).unwrap_or_default() {
            graph.origins[id].source.iter().for_each(|source| reader.visit(source, Some(id)));
        }
        reader.flow
    }
}

impl Reader<'_> {
    fn visit(&mut self, source: &SourceOp, id: Option<OriginId>) {
        let (graph, op) = (self.graph, &source.module[source.op]);
        let operands: Vec<_> = op.operands.iter().map(|&v| self.value(&source.module, v)).collect();
        if let Some(id) = id {
            self.learn(&operands, &graph.origins[id].operands, true);
        }
        // A loop over time may be lowered as one step of the same op.
        let is_inner = |child: &OriginId| {
            graph.origins[*child]
                .source
                .as_ref()
                .is_some_and(|own| own.op != source.op || !Arc::ptr_eq(&own.module, &source.module))
        };
        let inner: Vec<_> = self
            .children
            .get(&id)
            .filter(|_| id.is_some())
            .into_iter()
            .flatten()
            .copied()
            .filter(is_inner)
            .collect();
        let is_lowered = id.is_some_and(|id| graph.origins[id].skipped.is_none());
        let holds_ops =
            !inner.is_empty() || !op.regions.is_empty() || !self.callees(source).is_empty();
        let stated = Stated::of(op, self.open.last().map(|open| &open.stated));
        let role = match role(op, holds_ops) {
            Role::Composite if self.target.is_some_and(|own| own.mentions(&op.name)) => {
                Role::Kernel
            }
            Role::Kernel
                if op.short_name() == "Cast"
                    && operands.iter().all(|&at| self.flow.values[at].is_handle()) =>
            {
                Role::Identity
            }
            Role::Composite if inner.is_empty() => Role::Kernel,
            Role::Composite => Role::Call,
            role => role,
        };

        let first = self.flow.nodes.len();
        let mut passed_on = if role == Role::Identity { operands.clone() } else { Vec::new() };
        if matches!(role, Role::Call | Role::Control) && self.open.len() < DEEPEST {
            self.open.push(Open {
                source: source.clone(),
                operands: operands.clone(),
                stated: stated.clone(),
            });
            passed_on = match is_lowered || (op.is_graph_node() && !inner.is_empty()) {
                true => self.visit_lowered(&inner),
                false => self.visit_unlowered(),
            };
            self.open.pop();
        }
        if role == Role::Control {
            passed_on.clear();
        }
        let results = self.results(source, id, &passed_on);
        let has_open_operand = operands.iter().any(|&operand| self.flow.values[operand].is_open);
        for (&result, &own) in results.iter().zip(&op.results).skip(passed_on.len()) {
            let is_free = has_open_operand && source.module[own].ty.static_shape().is_none();
            self.flow.values[result].is_open =
                is_free || (role == Role::Source && self.is_open(&source.module, own));
        }
        let is_folded = role == Role::Kernel && self.is_folded(op, id, &operands, &results);
        self.flow.folded += u64::from(is_folded);
        if is_folded || role == Role::Constant {
            let is_state = op.attributes.get("tfl.is_variable").is_some();
            results.iter().for_each(|&result| self.flow.values[result].is_constant = !is_state);
        } else if matches!(role, Role::Kernel | Role::Control) {
            let mut origins = Vec::from_iter(id);
            let mut done = 0;
            while let Some(&origin) = origins.get(done).filter(|_| role == Role::Kernel) {
                origins.extend(self.children.get(&Some(origin)).into_iter().flatten());
                done += 1;
            }
            let (source, needs) = (source.clone(), Vec::new());
            self.push(
                Node { source, origins, operands, results, needs, holder: None, stated },
                first,
            );
        }
    }

    /// The nodes from `first` on are inside it.
    fn push(&mut self, mut node: Node, first: usize) {
        let (own, module) = (self.flow.nodes.len(), Arc::as_ptr(&node.source.module));
        for (inner, held) in self.flow.nodes.iter_mut().enumerate().skip(first) {
            if held.holder.is_none() {
                held.holder = Some(own);
                node.needs.push(inner);
            }
        }
        for &operand in &node.operands {
            let value = &self.flow.values[operand];
            node.needs.extend(value.producer);
            node.needs
                .extend(value.is_handle().then(|| self.last_user.insert(operand, own)).flatten());
        }
        let controls = node.op().controls.iter().filter_map(|&op| self.node_of.get(&(module, op)));
        node.needs.extend(Vec::from_iter(controls));
        // A loop of TensorFlow 1 is its `LoopCond`, which is read just before its exits are.
        if node.op().short_name() == "Exit" {
            let is_loop = |other: &Node| other.op().short_name() == "LoopCond";
            node.needs.extend(self.flow.nodes.iter().rposition(is_loop));
        }
        node.needs.retain(|&needed| needed != own);
        node.needs.sort_unstable();
        node.needs.dedup();
        node.results.iter().for_each(|&result| self.flow.values[result].producer = Some(own));
        self.node_of.insert((module, node.source.op), own);
        self.flow.nodes.push(node);
    }

    /// Reads the ops inside the open one, and gives what they return.
    fn visit_lowered(&mut self, inner: &[OriginId]) -> Vec<usize> {
        let (graph, holder) = (self.graph, self.open[self.open.len() - 1].source.clone());
        let mut entered = FxHashSet::default();
        let regions = holder.module[holder.op].regions.iter().flat_map(|region| &region.blocks);
        regions.for_each(|block| self.enter(&holder.module, block));
        let own_function = self.function_of(&holder);
        let mut last = holder.clone();
        for (&id, source) in
            inner.iter().filter_map(|id| Some((id, graph.origins[*id].source.as_ref()?)))
        {
            let function = self.function_of(source);
            let is_called =
                function != own_function || !Arc::ptr_eq(&source.module, &holder.module);
            if let Some(function) =
                function.filter(|&function| is_called && entered.insert(function))
            {
                source.module[function]
                    .block(0)
                    .into_iter()
                    .for_each(|block| self.enter(&source.module, block));
                last = SourceOp { module: source.module.clone(), op: function };
            }
            self.visit(source, Some(id));
        }
        match inner.is_empty() && holder.module[holder.op].regions.is_empty() {
            // A function that only returns its arguments.
            true => self.callees(&holder).first().map_or(Vec::new(), |callee| {
                callee.module[callee.op]
                    .block(0)
                    .into_iter()
                    .for_each(|block| self.enter(&callee.module, block));
                self.returned(callee)
            }),
            false => self.returned(&last),
        }
    }

    /// The same where the lowering gave up, in the order of the file.
    fn visit_unlowered(&mut self) -> Vec<usize> {
        let holder = self.open[self.open.len() - 1].source.clone();
        let mut callees = self.callees(&holder);
        callees.retain(|callee| self.unlowered.insert((Arc::as_ptr(&callee.module), callee.op)));
        let last = callees.last().unwrap_or(&holder).clone();
        for SourceOp { module, op } in [holder].into_iter().chain(callees) {
            for block in module[op].regions.iter().flat_map(|region| &region.blocks) {
                self.enter(&module, block);
                for &op in block.ops.iter().filter(|&&op| !module[op].is_terminator()) {
                    self.visit(&SourceOp { module: module.clone(), op }, None);
                }
            }
        }
        self.returned(&last)
    }

    /// A block's arguments are the last operands of the open op: a predicate comes before them.
    fn enter(&mut self, module: &Arc<Module>, block: &Block) {
        let operands = self.open.last().map_or(&[][..], |open| &open.operands);
        let data = operands.iter().filter(|&&operand| self.flow.values[operand].is_data);
        let data: Vec<_> = data.copied().collect();
        let is_control =
            |open: &Open| role(&open.source.module[open.source.op], true) == Role::Control;
        let is_call = !self.open.last().is_some_and(is_control);
        let returned = block.ops.last().map_or(&[][..], |&last| &module[last].operands);
        for (&argument, mut operand) in block.arguments.iter().rev().zip(data.into_iter().rev()) {
            // What goes round a loop starts as a constant, but stays one only if it is returned as it is.
            if self.flow.values[operand].is_constant && !is_call && !returned.contains(&argument) {
                self.flow.values.push(Value::declared(&module[argument].ty, None));
                operand = self.flow.values.len() - 1;
            }
            self.defined.insert((Arc::as_ptr(module), argument), operand);
        }
    }

    fn returned(&mut self, SourceOp { module, op }: &SourceOp) -> Vec<usize> {
        let last = module[*op].block(0).and_then(|block| block.ops.last()).map(|&op| &module[op]);
        let operands = last.filter(|op| op.is_terminator()).into_iter().flat_map(|op| &op.operands);
        operands.map(|&operand| self.value(module, operand)).collect()
    }

    fn outline(&mut self, module: &Arc<Module>) -> &Outline {
        self.outlines.entry(Arc::as_ptr(module)).or_insert_with(|| {
            let members = |function| module.walk_from(function).map(move |op| (op, function));
            Outline {
                function_of: module.definitions().into_iter().flat_map(members).collect(),
                symbols: module.symbols().into_iter().map(|(name, op)| (name.into(), op)).collect(),
            }
        })
    }

    fn function_of(&mut self, source: &SourceOp) -> Option<OpId> {
        self.outline(&source.module).function_of.get(&source.op).copied()
    }

    fn callees(&mut self, SourceOp { module, op }: &SourceOp) -> Vec<SourceOp> {
        let attributes = module[*op].attributes.iter().flat_map(|(_, attribute)| match attribute {
            Attribute::List(members) => &members[..],
            other => std::slice::from_ref(other),
        });
        let symbols = &self.outline(module).symbols;
        let names =
            attributes.filter(|one| one.as_str().is_none()).filter_map(Attribute::as_symbol);
        let found = names.filter_map(|name| symbols.get(name).copied());
        let functions = found.filter(|&op| module[op].is_function());
        functions.map(|op| SourceOp { module: module.clone(), op }).collect()
    }

    /// Islands, and the nodes that carry a value into a loop, have no origin and are looked through.
    fn value(&mut self, module: &Arc<Module>, mut value: ir::ValueId) -> usize {
        let (wanted, mut goes_round) = (value, false);
        for _ in 0..DEEPEST {
            if let Some(&known) = self.defined.get(&(Arc::as_ptr(module), value)) {
                if goes_round && self.flow.values[known].is_constant {
                    break;
                }
                return known;
            }
            let Some((op, index)) = module.definition(value) else { break };
            let op = &module[op];
            let behind = match op.block(0).and_then(|block| block.ops.last()) {
                Some(&last) => module[last].operands.get(index),
                None if ["Enter", "Switch", "Merge"].contains(&op.short_name()) => {
                    op.operands.first()
                }
                None => None,
            };
            let Some(&behind) = behind else { break };
            value = behind;
            goes_round |= op.short_name() == "Merge";
        }
        let mut input = Value::declared(&module[value].ty, None);
        input.is_open = self.is_open(module, value);
        self.flow.values.push(input);
        let value = if goes_round { wanted } else { value };
        self.defined.insert((Arc::as_ptr(module), value), self.flow.values.len() - 1);
        self.flow.values.len() - 1
    }

    /// Whether an input has a size that is to stay open.
    fn is_open(&self, module: &Module, input: ir::ValueId) -> bool {
        let stated = match module[input].producer.and_then(|op| module[op].attributes.get("shape"))
        {
            Some(Attribute::Shape(sizes)) => sizes.as_deref(),
            _ => module[input].ty.dimensions(),
        };
        self.keeps_sizes_open && stated.is_some_and(|sizes| sizes.contains(&None))
    }

    /// Defines an op's results: those that it passes on, and new values for the rest.
    fn results(
        &mut self,
        source: &SourceOp,
        id: Option<OriginId>,
        passed_on: &[usize],
    ) -> Vec<usize> {
        let (module, op) = (&source.module, &source.module[source.op]);
        let definition = op.is_graph_node().then(|| Definition::of(&op.name)).flatten();
        let elements =
            definition.map(|own| own.result_elements(&op.attributes)).unwrap_or_default();
        let mut results = Vec::new();
        for (index, &result) in op.results.iter().enumerate() {
            results.push(passed_on.get(index).copied().unwrap_or_else(|| {
                let mut value = Value::declared(&module[result].ty, elements.get(index));
                value.is_data &= op.short_name() != "NoValue";
                self.flow.values.push(value);
                self.flow.values.len() - 1
            }));
            self.defined.insert((Arc::as_ptr(module), result), results[index]);
        }
        if let Some(origin) = id.map(|id| &self.graph.origins[id]) {
            self.learn(&results, &origin.results, false);
            for &result in results.iter().filter(|_| origin.skipped.is_none()) {
                let value = &mut self.flow.values[result];
                value.is_dynamic |=
                    value.is_tensor() && value.lowered.is_none() && origin.results.is_empty();
            }
        }
        results
    }

    /// An origin lists only the tensors, and a GraphDef only the results that are used.
    fn learn(&mut self, values: &[usize], lowered: &[opscope_runtime::ValueId], are_all: bool) {
        let tensors: Vec<_> =
            values.iter().filter(|&&at| self.flow.values[at].is_tensor()).collect();
        if tensors.len() == lowered.len() || (!are_all && tensors.len() < lowered.len()) {
            for (&at, &value) in tensors.into_iter().zip(lowered) {
                self.flow.values[at].learn(self.graph, value);
            }
        }
    }

    fn is_folded(
        &self,
        op: &ir::Op,
        id: Option<OriginId>,
        operands: &[usize],
        results: &[usize],
    ) -> bool {
        let (graph, values) = (self.graph, &self.flow.values);
        let data =
            || operands.iter().map(|&operand| &values[operand]).filter(|value| value.is_data);
        let is_of_constants = data().all(|value| value.is_constant);
        if !self.target.is_some_and(|target| target.file.folds_constants) {
            return is_of_constants && id.is_some_and(|id| graph.origins[id].unpacks_weights);
        }
        let is_frozen_variable = |&result: &usize| {
            values[result].lowered.is_some_and(|value| match graph.producer(value).op {
                Op::Read(variable) => {
                    graph.variables[variable].lifetime != Lifetime::Local
                        && !self.written.contains(&variable)
                }
                _ => false,
            })
        };
        (is_of_constants && is_pure(op))
            || (reads_shape(op) && data().all(|value| value.lowered.is_some() && !value.is_open))
            || (data().all(Value::is_handle) && results.first().is_some_and(is_frozen_variable))
    }
}
