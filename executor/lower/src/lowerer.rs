//! Walks the source program, inlining calls, and gives each op to its rule.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use opscope_ir::{self as ir, DType, Module, Name, OpId, TensorType, Type};
use opscope_runtime::ops::{Op, View};
use opscope_runtime::{
    Builder, Checkpoint, Error, Graph, InputId, Lifetime, Origin, OriginId, Result, SourceOp,
    ValueId, VariableId, ensure,
};
use rustc_hash::FxHashMap;

use crate::deferred;
use crate::dimensions::Dimensions;
use crate::entry::suggestion;
use crate::limits::{DEEPEST, Limit, MOST_RESULTS};
use crate::options::{Failure, Options};
use crate::recount::Calls;
use crate::resource::Resources;
use crate::source::Source;
use crate::table::{Rule, front_end_of, front_ends, rule_of};
use crate::value::Value;

/// One call of a function, with the values that it has defined so far.
pub(crate) struct Frame<'m> {
    pub module: &'m Arc<Module>,
    pub function: Name,
    pub values: FxHashMap<ir::ValueId, Value>,
}

#[derive(Clone, Copy)]
pub(crate) struct Attempt {
    graph: Checkpoint,
    pub first: OriginId,
    pub failures: usize,
}

pub(crate) struct Lowerer<'m> {
    pub b: Builder,
    pub options: &'m Options,
    pub frame: Frame<'m>,
    pub resources: Resources,
    /// Results of the entry that no terminator gives, such as the outputs that a graph leaves unused.
    pub sinks: Vec<Value>,
    /// The present ops run at other sizes than they were written for, so no declared shape holds.
    pub is_resized: bool,
    /// The ops that are fetched by name, with their results once they are lowered.
    pub fetched: FxHashMap<Name, Option<Vec<Value>>>,
    pub notices: IndexSet<String>,
    pub failures: Vec<Failure>,
    pub dimensions: Dimensions<'m>,
    /// Every name of the inputs met so far, also of those that have failed.
    pub declared: IndexMap<Name, Type>,
    pub calls: Calls,
    /// The input for each elided constant, which all calls of its function share.
    pub elided: FxHashMap<(*const Module, OpId), InputId>,
    states: Vec<Box<dyn Any>>,
    symbols: FxHashMap<*const Module, HashMap<&'m str, OpId>>,
    random_state: Option<VariableId>,
    depth: usize,
    ops_lowered: usize,
    limit: Limit<'m>,
    fatal: Option<Error>,
}

impl<'m> Lowerer<'m> {
    pub fn new(module: &'m Arc<Module>, options: &'m Options) -> Lowerer<'m> {
        let (limit, mut b) = (Limit::new(module, options), Builder::default());
        b.most_nodes = limit.most;
        Lowerer {
            b,
            options,
            frame: Frame { module, function: Name::default(), values: FxHashMap::default() },
            resources: Resources::default(),
            sinks: Vec::new(),
            is_resized: false,
            fetched: options.fetches.iter().map(|fetch| (endpoint(fetch).0.into(), None)).collect(),
            notices: IndexSet::new(),
            failures: Vec::new(),
            dimensions: Dimensions::new(options),
            declared: IndexMap::new(),
            calls: Calls::default(),
            limit,
            elided: FxHashMap::default(),
            states: Vec::new(),
            symbols: FxHashMap::default(),
            random_state: None,
            depth: 0,
            ops_lowered: 0,
            fatal: None,
        }
    }

    /// What a dialect remembers during this lowering: one value of each type.
    pub fn state<T: Any + Default>(&mut self) -> &mut T {
        if !self.states.iter().any(|state| state.is::<T>()) {
            self.states.push(Box::<T>::default());
        }
        self.states.iter_mut().find_map(|state| state.downcast_mut()).expect("it was just added")
    }

    /// Tells the user something, once.
    pub fn notice(&mut self, text: impl Into<String>) {
        self.notices.insert(text.into());
    }

    /// The function or global of this name.
    pub fn symbol(&mut self, module: &'m Arc<Module>, name: &str) -> Result<OpId> {
        let symbols = self.symbols.entry(Arc::as_ptr(module)).or_insert_with(|| module.symbols());
        let innermost = name.rsplit("::").next().unwrap_or(name);
        let found = symbols.get(name).or_else(|| symbols.get(innermost));
        found.copied().ok_or_else(|| Error::invalid(format!("there is no function {name:?}")))
    }

    /// Inlines a function of the module that is being lowered.
    pub fn call(&mut self, name: &str, arguments: Vec<Value>) -> Result<Vec<Value>> {
        let function = self.symbol(self.frame.module, name)?;
        self.inline(self.frame.module, function, arguments)
    }

    pub fn inline(
        &mut self,
        module: &'m Arc<Module>,
        function: OpId,
        arguments: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let name = module[function].symbol_name().unwrap_or_default();
        let no_body = || Error::unsupported(format!("{name:?} has no body in this file"));
        let body = module[function].block(0).ok_or_else(no_body)?;
        let frame = Frame { module, function: name.into(), values: FxHashMap::default() };
        let outer = std::mem::replace(&mut self.frame, frame);
        let results = self.call_or_recount((module, function), arguments, |lowerer, arguments| {
            lowerer.block(body, arguments)
        });
        self.frame = outer;
        results
    }

    /// Lowers a region of `source` in the present block. It sees the values around it.
    pub fn region(
        &mut self,
        source: &Source<'m>,
        index: usize,
        arguments: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let blocks = source.op().regions.get(index).map_or(&[][..], |region| &region.blocks);
        match blocks {
            [block] => self.block(block, arguments),
            [] => Err(Error::invalid(format!("region {index} is missing"))),
            _ => Err(Error::unsupported("a region with branches between its blocks")),
        }
    }

    /// Lowers a block, and gives the operands of the terminator.
    pub fn block(&mut self, block: &'m ir::Block, arguments: Vec<Value>) -> Result<Vec<Value>> {
        self.bind(&block.arguments, arguments)?;
        self.nested(|lowerer| match front_ends().find_map(|dialect| dialect.walk(lowerer, block)) {
            Some(results) => results,
            None => lowerer.in_order(&block.ops).map(Option::unwrap_or_default),
        })
    }

    /// Lowers ops up to a terminator, and gives its operands if there is one.
    pub fn in_order(&mut self, ops: &[OpId]) -> Result<Option<Vec<Value>>> {
        let module = self.frame.module;
        for &id in ops {
            if module[id].is_terminator() {
                return self.values(&module[id].operands).map(Some);
            }
            self.op(id)?;
        }
        Ok(None)
    }

    pub fn bind(&mut self, names: &[ir::ValueId], values: Vec<Value>) -> Result<()> {
        ensure!(
            names.len() == values.len(),
            "expected {} value(s), found {}",
            names.len(),
            values.len()
        );
        self.frame.values.extend(names.iter().copied().zip(values));
        Ok(())
    }

    pub fn values(&self, names: &[ir::ValueId]) -> Result<Vec<Value>> {
        let undefined = || Error::invalid("uses a value before it is defined");
        names
            .iter()
            .map(|name| self.frame.values.get(name).cloned().ok_or_else(undefined))
            .collect()
    }

    /// An op of the present frame, with the given values as its operands.
    pub fn source(&self, id: OpId, inputs: Vec<Value>) -> Source<'m> {
        let mut source = Source::new(self.frame.module, id, inputs);
        if self.is_resized || !front_end_of(source.op()).declares_exact_shapes(source.op()) {
            for ty in source.result_types.iter_mut().filter(|ty| matches!(ty, Type::Tensor(_))) {
                *ty = Type::tensor(None, ty.element().clone());
            }
        }
        source
    }

    /// Sends what `lower` adds to the block that runs once, before the first step.
    pub fn in_setup<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.b.switch_to(Graph::SETUP);
        let outcome = lower(self);
        self.b.switch_to(outer);
        outcome
    }

    /// Lowers one op of the present frame, and defines its results.
    pub fn op(&mut self, id: OpId) -> Result<()> {
        let op = &self.frame.module[id];
        let source = self.source(id, self.values(&op.operands)?);
        let results = self.as_origin(&source, |lowerer| match rule_of(op) {
            Some(rule) => lowerer.apply(rule, &source),
            None => Err(Error::unsupported("this op is not supported")),
        })?;
        self.frame.values.extend(op.results.iter().copied().zip(results));
        Ok(())
    }

    /// Runs `lower` with a new origin for `source`. If it fails, that is recorded, and the results
    /// are synthetic or unknown; an error from here ends the whole lowering.
    pub fn as_origin(
        &mut self,
        source: &Source<'m>,
        lower: impl FnOnce(&mut Self) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        self.ops_lowered += 1;
        self.check_limit()?;
        if source.attributes.str("device").is_some_and(is_accelerator) {
            self.notice("Device placement is ignored: every op runs on this CPU.");
        }
        let (caller, block) = (self.b.origin(), self.b.block());
        let origin = self.b.add_origin(Origin {
            source: Some(SourceOp { module: source.module.clone(), op: source.id }),
            function: self.frame.function.clone(),
            caller: Some(caller).filter(|&caller| caller != OriginId::INTERNAL),
            operands: source.inputs.iter().filter_map(|input| input.tensor().ok()).collect(),
            ..Origin::new(source.op().name.clone(), block)
        });
        self.b.set_origin(origin);
        let outcome = match source.attributes.get(opscope_import::bytecode::UNREAD_PROPERTIES) {
            Some(_) => Err(Error::unsupported(
                "its attributes cannot be read from bytecode; give the text",
            )),
            None => lower(self),
        };
        let outcome = outcome.and_then(|results| self.checked(results, source));
        self.b.switch_to(block);
        self.check_limit()?;
        let results = outcome.unwrap_or_else(|error| self.fail(origin, source, error));
        self.b.set_origin(caller);
        self.b.origin_mut(origin).results =
            results.iter().filter_map(|r| r.tensor().ok()).collect();
        self.note_if_fetched(source, &results);
        Ok(results)
    }

    /// Lowers an op by a rule, which may be that of another op.
    pub fn apply(&mut self, rule: Rule, source: &Source<'m>) -> Result<Vec<Value>> {
        if let Rule::General(lower) = rule {
            return lower(self, source);
        }
        if source.inputs.iter().any(|input| self.is_reference(input)) {
            let inputs = self.dereferenced(&source.inputs)?;
            return self.apply(rule, &Source { inputs, ..source.clone() });
        }
        if let Some(results) = front_end_of(source.op()).overload(self, rule, source)? {
            return Ok(results);
        }
        let outcome = match source.inputs.iter().any(|input| matches!(input, Value::Dynamic(_))) {
            true => Err(Error::NotConstant(0)),
            false => rule.on_tensors(&mut self.b, source),
        };
        let results = match outcome {
            Err(Error::NotConstant(_)) => deferred::defer(&mut self.b, rule, source)?,
            other => other?.into_iter().map(|result| self.materialised(result)).collect(),
        };
        Ok(results.into_iter().map(|result| Value::of(&self.b, result)).collect())
    }

    /// A `u64` that differs in each call of the op, and follows from the seed.
    pub fn random_key(&mut self) -> Result<ValueId> {
        let (b, ty) = (&mut self.b, TensorType::new(DType::U64, []));
        let state = *self
            .random_state
            .get_or_insert_with(|| b.add_variable(ty, Lifetime::Persistent(None)));
        let (calls, one) = (b.read(state), b.scalar(DType::U64, 1));
        let calls = b.add(calls, one)?;
        b.write(state, calls)?;
        let seed = b.scalar(DType::U64, self.options.seed.rotate_left(32));
        b.add(calls, seed)
    }

    pub fn nested<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == DEEPEST {
            let function = &self.frame.function;
            return self.give_up(Error::Invalid(format!(
                "{function:?} is recursive, or nested over {DEEPEST} calls deep"
            )));
        }
        self.depth += 1;
        let outcome = lower(self);
        self.depth -= 1;
        outcome
    }

    /// Ends the whole lowering, where other errors end one op.
    pub fn give_up<T>(&mut self, error: Error) -> Result<T> {
        Err(self.fatal.get_or_insert(error).clone())
    }

    /// Fails if the lowering has been given up, or must be now.
    pub fn check_limit(&mut self) -> Result<()> {
        let size = self.ops_lowered + self.b.graph().nodes.len();
        let outcome = self.fatal.clone().map_or_else(|| self.limit.check(size), Err);
        outcome.or_else(|error| self.give_up(error))
    }

    /// A point to return to, in order to lower something again in another way.
    pub fn checkpoint(&self) -> Attempt {
        Attempt {
            graph: self.b.checkpoint(),
            first: self.b.graph().origins.next_key(),
            failures: self.failures.len(),
        }
    }

    /// Forgets what has been lowered since, and gives its failures.
    pub fn roll_back(&mut self, attempt: Attempt) -> Vec<Failure> {
        self.b.roll_back(attempt.graph);
        self.calls.roll_back(attempt.first);
        self.failures.split_off(attempt.failures)
    }

    /// A source op that only transposes or slices its operand moves data, as it does in a framework.
    /// Views of what the op has itself computed stay views, so that a layout can flow on.
    pub fn materialised(&mut self, result: ValueId) -> ValueId {
        let (graph, origin) = (self.b.graph(), self.b.origin());
        let (mut node, mut rearranges) = (graph.producer(result), false);
        while let (Op::View(view), true) = (&node.op, node.origin == origin) {
            rearranges |= matches!(view, View::Permute(_) | View::Slice(_));
            node = graph.producer(node.inputs[0]);
        }
        if rearranges && node.origin != origin { self.b.copy(result) } else { result }
    }

    pub fn checked(&mut self, results: Vec<Value>, source: &Source) -> Result<Vec<Value>> {
        let declared = &source.result_types;
        if results.len() > MOST_RESULTS.max(declared.len()) {
            let message =
                format!("it has {} results, and the limit is {MOST_RESULTS}", results.len());
            let error = Error::Invalid(message).at(&self.b.graph().origins[self.b.origin()]);
            return self.give_up(error);
        }
        ensure!(
            results.len() >= declared.len(),
            "has {} result(s), not {}",
            results.len(),
            declared.len()
        );
        for (result, declared) in results.iter().zip(declared) {
            if let Value::Tensor(value) = result {
                let ty = self.b.graph().ty(*value);
                let has_dtype = declared.dtype().is_none_or(|dtype| dtype == ty.dtype);
                if !admits(declared, ty) && has_dtype && front_end_of(source.op()).may_be_resized()
                {
                    self.is_resized = true;
                    continue;
                }
                ensure!(admits(declared, ty), "gives {ty}, but is declared to give {declared}");
            }
        }
        Ok(results)
    }

    fn note_if_fetched(&mut self, source: &Source, results: &[Value]) {
        if self.fetched.is_empty() {
            return;
        }
        // A result that has a name of its own is fetched as an op with that one result.
        for (&value, result) in source.op().results.iter().zip(results) {
            let name = source.module.locations.name(source.module[value].location);
            if let Some((name, 0)) = name.map(|name| endpoint(name))
                && let Some(slot @ None) = self.fetched.get_mut(name)
            {
                *slot = Some(vec![result.clone()]);
            }
        }
        if let Some(name) = source.module.node_name(source.id)
            && let Some(slot) = self.fetched.get_mut(name)
        {
            // A function may have an op of the same name; the outermost is the one that is meant.
            if slot.is_none() || *self.frame.function == *Module::GRAPH {
                *slot = Some(results.to_vec());
            }
        }
    }

    /// The result `node:index` of an op that was fetched; a token if the op has none.
    pub fn fetch(&self, name: &str) -> Result<Value> {
        let (node, index) = endpoint(name);
        let Some(Some(results)) = self.fetched.get(node) else {
            let names = self.b.graph().origins.values().filter_map(|origin| origin.name());
            let suggestion = suggestion(node, names.map(|name| &**name));
            return Err(Error::invalid(format!("no node {node:?} is computed{suggestion}")));
        };
        ensure!(index < results.len().max(1), "{node:?} has no result {index}");
        Ok(results.get(index).cloned().unwrap_or(Value::Token))
    }
}

impl Rule {
    /// Applies a rule that needs no lowerer.
    pub fn on_tensors(self, b: &mut Builder, source: &Source) -> Result<Vec<ValueId>> {
        match self {
            Rule::One(lower) => Ok(vec![lower(b, source)?]),
            Rule::Many(lower) => lower(b, source),
            Rule::General(_) => Err(Error::unsupported("this op cannot be part of another")),
        }
    }
}

/// Splits `node:1` into the node and the index, which is 0 if there is none.
pub(crate) fn endpoint(text: &str) -> (&str, usize) {
    let indexed = text.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?)));
    indexed.unwrap_or((text, 0))
}

/// Whether a tensor can have the declared type.
pub(crate) fn admits(declared: &Type, ty: &TensorType) -> bool {
    let fits = |sizes: &[Option<usize>]| {
        sizes.len() == ty.rank()
            && sizes.iter().zip(&ty.shape).all(|(d, &n)| d.is_none_or(|d| d == n))
    };
    declared.dtype().is_none_or(|dtype| dtype == ty.dtype) && declared.dimensions().is_none_or(fits)
}

fn is_accelerator(device: &str) -> bool {
    !device.is_empty() && !device.to_uppercase().contains("CPU")
}
