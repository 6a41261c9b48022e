//! Writes each node as TFRT's ops, with chains for the order of effects.

use opscope_ir::{
    Attribute, Attributes, DType, LocationId, Module, Name, Op, OpId, TensorData, Type, ValueId,
};
use opscope_lower::{Effect, KERNEL_INITIALIZER};
use opscope_runtime::{Error, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cost::{Costs, Sizes};
use super::hoist::{GET_RESOURCE, SET_RESOURCE};
use super::streams::insert_copies;
use crate::measured::Rate;
use crate::order::predecessors;
use crate::program::{Function, Node, Program};
use crate::tf::{add_root, function_op};

pub(super) const CHAIN: &str = "!tfrt.chain";
pub(super) const TENSOR: &str = "!tfrt_fallback.tf_tensor";
pub(super) const CPU: &str = "/job:localhost/replica:0/task:0/device:CPU:0";

pub(super) struct Emitter<'p> {
    program: &'p Program,
    sizes: &'p Sizes,
    measured: FxHashMap<(&'p str, i64), u64>,
    pub module: Module,
    functions: Vec<OpId>,
    /// The names of the functions that loops have added.
    pub wrappers: FxHashSet<Name>,
    /// The condition that each wrapper of a loop's body calls.
    pub tests: FxHashMap<String, String>,
    /// The attributes of the `createop` for each key.
    pub kernels: Vec<Attributes>,
    /// The guessed cost of each kernel, and its time if it has one.
    pub costs: Vec<(u64, Option<u64>)>,
    pub rate: Option<Rate>,
    pub has_moved_ops: bool,
}

/// A function in the making.
#[derive(Default)]
pub(super) struct Body {
    pub ops: Vec<OpId>,
    /// Of the ops that are added next.
    pub location: LocationId,
}

pub(super) fn attributes<const N: usize>(entries: [(&str, Attribute); N]) -> Attributes {
    entries.into_iter().collect()
}

/// An `executeop` holds the attributes of its op as a list of `[name, value]`.
fn pairs<'a>(entries: impl Iterator<Item = (&'a str, Attribute)>) -> Attribute {
    let mut entries: Vec<_> = entries.filter(|&(key, _)| key != "device").collect();
    entries.sort_by_key(|&(key, _)| key);
    let pair = |(key, value)| Attribute::List(vec![Attribute::string(key), value]);
    Attribute::List(entries.into_iter().map(pair).collect())
}

/// What opscope needs to run an entry without being told the types of its inputs.
fn type_attributes(ty: &Type) -> Vec<(&'static str, Attribute)> {
    let (keys, ty) = match ty.element() {
        Type::Resource(held) => (["tf._handle_dtypes", "tf._handle_shapes"], held.first()),
        _ => (["tf._output_types", "tf._output_shapes"], Some(ty)),
    };
    let Some(ty) = ty.filter(|ty| ty.dtype().is_some()) else { return Vec::new() };
    let values = [
        Attribute::Type(ty.element().clone()),
        Attribute::Shape(ty.dimensions().map(<[_]>::to_vec)),
    ];
    keys.into_iter().zip(values.map(|value| Attribute::List(vec![value]))).collect()
}

impl<'p> Emitter<'p> {
    pub fn new(
        program: &'p Program,
        sizes: &'p Sizes,
        measured: FxHashMap<(&'p str, i64), u64>,
    ) -> Emitter<'p> {
        let mut module = Module::default();
        module.locations = program.arena.locations.clone();
        let (functions, wrappers, tests, kernels) = Default::default();
        Emitter {
            program,
            sizes,
            measured,
            module,
            functions,
            wrappers,
            tests,
            kernels,
            costs: Vec::new(),
            rate: None,
            has_moved_ops: false,
        }
    }

    pub fn values(&mut self, types: &[&str]) -> Vec<ValueId> {
        let ty = |&name: &&str| {
            DType::from_name(name).map_or_else(|| Type::Other(name.into()), Type::Scalar)
        };
        types.iter().map(|name| self.module.add_value(ty(name))).collect()
    }

    pub fn add(
        &mut self,
        body: &mut Body,
        name: &str,
        operands: &[ValueId],
        attributes: Attributes,
        results: &[&str],
    ) -> Vec<ValueId> {
        let (operands, results, location) =
            (operands.to_vec(), self.values(results), body.location);
        let op = Op { operands, results: results.clone(), attributes, location, ..Op::new(name) };
        body.ops.push(self.module.add_op(op));
        results
    }

    /// Ends a body with its results, and makes it a function.
    pub fn close(
        &mut self,
        mut body: Body,
        name: &str,
        arguments: &[(ValueId, Attributes)],
        results: &[ValueId],
        own: Attributes,
    ) {
        body.location = LocationId::UNKNOWN;
        self.add(&mut body, "tfrt.return", results, Attributes::default(), &[]);
        let values: Vec<_> = arguments.iter().map(|&(value, _)| value).collect();
        let ops = insert_copies(&mut self.module, &values, body.ops);
        let mut op = function_op(&self.module, name, arguments, ops);
        op.attributes.extend(own);
        self.functions.push(self.module.add_op(op));
    }

    /// The module, with the function that creates the kernels first.
    pub fn finish(mut self, attributes: Attributes) -> Module {
        let (mut body, first) = (Body::default(), self.values(&[CHAIN])[0]);
        let mut chain = first;
        for kernel in std::mem::take(&mut self.kernels) {
            chain =
                self.add(&mut body, "tfrt_fallback_async.createop", &[chain], kernel, &[CHAIN])[0];
        }
        self.close(
            body,
            KERNEL_INITIALIZER,
            &[(first, Attributes::default())],
            &[chain],
            Attributes::default(),
        );
        self.functions.rotate_right(1);
        add_root(&mut self.module, attributes, self.functions);
        self.module
    }

    fn merged(&mut self, body: &mut Body, chains: &[ValueId]) -> Option<ValueId> {
        match chains {
            [] | [_] => chains.first().copied(),
            _ => Some(
                self.add(body, "tfrt.merge.chains", chains, Attributes::default(), &[CHAIN])[0],
            ),
        }
    }

    pub fn function(&mut self, name: &'p str, function: &Function) -> Result<()> {
        let (program, mut body, first_chain) =
            (self.program, Body::default(), self.values(&[CHAIN])[0]);
        let (mut arguments, mut values) =
            (vec![(first_chain, Attributes::default())], FxHashMap::default());
        for (value, own) in &function.arguments {
            let (tensor, mut own) = (self.values(&[TENSOR])[0], own.clone());
            for (key, stated) in
                type_attributes(program.ty(*value)).into_iter().filter(|_| function.is_entry)
            {
                own.set(key, stated);
            }
            self.module[tensor].location = program.arena[*value].location;
            values.insert(*value, tensor);
            arguments.push((tensor, own));
        }
        let translated = |values: &FxHashMap<_, _>, names: &[ValueId]| {
            let found: Option<Vec<ValueId>> =
                names.iter().map(|name| values.get(name).copied()).collect();
            found.ok_or_else(|| {
                Error::invalid(format!("{name:?} uses a value before it is defined"))
            })
        };

        let (costs, before) =
            (Costs::new(program, self.sizes, function), predecessors(program, function));
        let mut chains = Vec::<Option<ValueId>>::new();
        for (node, before) in function.nodes.iter().zip(&before) {
            body.location = LocationId::UNKNOWN;
            let waited: Vec<_> = before.iter().filter_map(|&other| chains[other]).collect();
            let chain = self.merged(&mut body, &waited).unwrap_or(first_chain);
            body.location = node.location;
            let operands = translated(&values, &node.operands)?;
            let mut results = match &*node.op {
                "If" | "Case" | "While" => self
                    .control_flow(&mut body, node, chain, &operands)
                    .map_err(|error| error.at(program.describe(node)))?,
                _ => self.node(&mut body, name, node, chain, &operands, &costs),
            };
            let tensors = results.split_off(results.len() - node.results.len());
            values.extend(node.results.iter().copied().zip(tensors));
            // A batched call gives no chain, so what waits for it waits for what it waited for.
            chains.push(results.pop().or((!waited.is_empty()).then_some(chain)));
        }

        before.iter().flatten().for_each(|&waited| chains[waited] = None);
        body.location = LocationId::UNKNOWN;
        let last = self
            .merged(&mut body, &chains.into_iter().flatten().collect::<Vec<_>>())
            .unwrap_or(first_chain);
        let results = [vec![last], translated(&values, &function.results)?].concat();
        let mut own = function.attributes.clone();
        own.extend(program.functions.get(name).filter(|f| !f.is_entry).map(|_| private()));
        self.close(body, name, &arguments, &results, own);
        Ok(())
    }

    /// Gives the chain of the node, if it has one, and then its results.
    fn node(
        &mut self,
        body: &mut Body,
        function: &'p str,
        node: &Node,
        chain: ValueId,
        operands: &[ValueId],
        costs: &Costs,
    ) -> Vec<ValueId> {
        let stated = node.attributes.str("device").filter(|device| !device.is_empty());
        let on_cpu = stated.filter(|device| device.contains("CPU"));
        self.has_moved_ops |= stated != on_cpu;
        let device = ("device", Attribute::string(on_cpu.unwrap_or(CPU)));
        let tensors = vec![TENSOR; node.results.len()];
        let (sequenced, chained) =
            ([&[CHAIN], &tensors[..]].concat(), [&[chain], operands].concat());
        let mut own = node.attributes.clone();

        match (&*node.op, node.attributes.get("value")) {
            ("Const", Some(value @ Attribute::Tensor(tensor, ty)))
                if matches!(ty.element(), Type::Scalar(_)) =>
            {
                let (name, own) = match tensor.data() {
                    TensorData::Strings(all) => {
                        let shape = tensor.shape().iter().map(|&size| Attribute::int(size as i64));
                        let values =
                            all.iter().take(tensor.count()).cloned().map(Attribute::String);
                        let own = [
                            ("shape", Attribute::List(shape.collect())),
                            ("value", Attribute::List(values.collect())),
                        ];
                        ("tfrt_fallback_async.const_string_tensor", attributes(own))
                    }
                    _ => (
                        "tfrt_fallback_async.const_dense_tensor",
                        attributes([("value", value.clone())]),
                    ),
                };
                self.add(body, name, &[], own, &[TENSOR])
            }
            (SET_RESOURCE, _) => {
                own.extend([device]);
                self.add(body, "tfrt_fallback_async.set_resource", &chained, own, &[CHAIN])
            }
            (GET_RESOURCE, _) => {
                own.extend([device]);
                let ready = self.add(body, "tfrt.new.chain", &[], Attributes::default(), &[CHAIN]);
                self.add(body, "tfrt_fallback_async.get_resource", &ready, own, &sequenced)
            }
            ("BatchFunction", _) if let Some(callee) = own.remove("f") => {
                let own = attributes([
                    device,
                    ("f", callee),
                    ("op_attrs", pairs(own.iter().map(|(key, value)| (key, value.clone())))),
                ]);
                self.add(body, "tfrt_fallback_async.batch_function", operands, own, &tensors)
            }
            _ => {
                let key = self.kernels.len() as i64;
                let measured = self.measured.get(&(function, key)).copied().or(node.nanoseconds);
                let guess = costs.of(node);
                self.costs.push((guess, measured));
                let cost = measured.or(self.rate.map(|rate| rate.nanoseconds(guess)));
                let mut own = kernel(node, key);
                own.extend([device]);
                let mut created = own.clone();
                created.set("num_args", Attribute::int(operands.len() as i64));
                self.kernels.push(created);
                own.set("_tfrt_cost", Attribute::int(cost.unwrap_or(guess) as i64));
                match node.effect {
                    Effect::None => {
                        self.add(body, "tfrt_fallback_async.executeop", operands, own, &tensors)
                    }
                    _ => self.add(
                        body,
                        "tfrt_fallback_async.executeop.seq",
                        &chained,
                        own,
                        &sequenced,
                    ),
                }
            }
        }
    }
}

pub(super) fn private() -> (&'static str, Attribute) {
    ("sym_visibility", Attribute::string("private"))
}

/// What an `executeop` and its `createop` both say. Functions are named apart, by strings.
fn kernel(node: &Node, key: i64) -> Attributes {
    let is_function = |value: &Attribute| matches!(value, Attribute::Symbol(_));
    let plain = node.attributes.iter().filter(|(_, value)| !is_function(value));
    let functions = node.attributes.iter().filter(|(_, value)| is_function(value));
    attributes([
        ("op_key", Attribute::int(key)),
        ("op_name", Attribute::string(format!("tf.{}", node.op))),
        ("op_attrs", pairs(plain.map(|(key, value)| (key, value.clone())))),
        (
            "op_func_attrs",
            pairs(functions.map(|(key, value)| {
                (key, Attribute::string(value.as_symbol().unwrap_or_default()))
            })),
        ),
    ])
}
