//! An entry that is the program of one device, as older `pmap` and XLA's partitioner write it.
//!
//! It is put inside a manual computation. The new entry takes an input whole where the file says
//! how it is sharded. Its other inputs, and its results, have a first axis of devices.

use std::sync::Arc;

use opscope_import::hlo::{PARTITIONED, sharding};
use opscope_ir::{Attribute, Block, FunctionType, Module, Op, OpId, TensorType, Type, ValueId};

use super::Grid;
use super::manual::{SHARDING, TARGET, whole_type};

/// The name of the old entry.
const ONE_DEVICE: &str = "(device)";

struct Wrapper {
    module: Module,
    ops: Vec<OpId>,
    devices: usize,
}

/// `None` if the entry is for all devices already.
pub(in crate::hlo) fn for_all_devices(module: &Module) -> Option<Module> {
    let root = &module[*module.roots.first()?];
    let is_several = |name| root.attributes.int(name).is_some_and(|count| count > 1);
    let is_partitioned = root.attributes.get(PARTITIONED).is_some();
    if !(is_several("mhlo.num_replicas") || is_partitioned && is_several("mhlo.num_partitions")) {
        return None;
    }
    let entry = root.children().find(|&id| module[id].symbol_name() == Some("main"))?;
    let devices = Grid::of(module).count();
    let mut wrapper = Wrapper { module: module.clone(), ops: Vec::new(), devices };
    let mut main = wrapper.around(module, entry)?;

    let mut module = wrapper.module;
    // A result can take the memory of an argument only if both have the axis of devices.
    let donations = module[entry].attributes.get("arg_attrs").filter(|_| !is_partitioned);
    main.attributes.extend(donations.map(|all| ("arg_attrs", all.clone())));
    module[entry].attributes.set("sym_name", Attribute::string(ONE_DEVICE));
    module[entry].attributes.set("sym_visibility", Attribute::string("private"));
    let (main, root) = (module.add_op(main), module.roots[0]);
    module[root].regions[0].blocks[0].ops.push(main);
    Some(module)
}

impl Wrapper {
    fn around(&mut self, original: &Module, entry: OpId) -> Option<Op> {
        let (body, declared) = (original[entry].block(0)?, original[entry].function_type()?);
        let parameters = body.ops.iter().map(|&id| &original[id]);
        let shardings: rustc_hash::FxHashMap<_, _> = parameters
            .filter(|op| &*op.name == "hlo.parameter")
            .filter_map(|op| Some((*op.operands.first()?, op.attributes.str(SHARDING)?)))
            .collect();
        let argument = |&old: &ValueId| {
            let (whole, shard) = self.input(&original[old].ty, shardings.get(&old).copied());
            self.module[whole].location = original[old].location;
            (whole, shard)
        };
        let (arguments, shards): (Vec<_>, Vec<_>) = body.arguments.iter().map(argument).unzip();
        let callee = [("callee", Attribute::Symbol(ONE_DEVICE.into()))];
        let shards = self.add("func.call", shards, &declared.results, &callee);
        let results: Vec<_> = shards.into_iter().map(|shard| self.result(shard)).collect();

        let types = |all: &[ValueId]| all.iter().map(|&one| self.module[one].ty.clone()).collect();
        let ty = FunctionType { inputs: types(&arguments), results: types(&results) };
        self.add("func.return", results, &[], &[]);
        let body = Block { arguments, ops: std::mem::take(&mut self.ops) };
        let mut main = Op { regions: vec![body.into()], synthetic: true, ..Op::new("func.func") };
        main.attributes.set("sym_name", Attribute::string("main"));
        main.attributes.set("function_type", Attribute::Type(Type::Function(Arc::new(ty))));
        Some(main)
    }

    fn add(
        &mut self,
        name: &str,
        operands: Vec<ValueId>,
        types: &[Type],
        attributes: &[(&str, Attribute)],
    ) -> Vec<ValueId> {
        let results: Vec<_> = types.iter().map(|ty| self.module.add_value(ty.clone())).collect();
        let attributes = attributes.iter().cloned().collect();
        let op = Op { operands, results: results.clone(), attributes, ..Op::new(name) };
        self.ops.push(self.module.add_op(Op { synthetic: true, ..op }));
        results
    }

    fn mark(&mut self, target: &str, value: ValueId, sharding: &str, ty: &TensorType) -> ValueId {
        let attributes =
            [(TARGET, Attribute::string(target)), (SHARDING, Attribute::string(sharding))];
        self.add("stablehlo.custom_call", vec![value], &[ty.into()], &attributes)[0]
    }

    fn reshape(&mut self, value: ValueId, ty: &TensorType) -> ValueId {
        self.add("stablehlo.reshape", vec![value], &[ty.into()], &[])[0]
    }

    /// A device's tensor as a row of all of them: the sharding, and the row's type.
    fn as_row(&self, own: &TensorType) -> (String, TensorType) {
        let row = TensorType::new(own.dtype, [&[1], &own.shape[..]].concat());
        (format!("{{devices=[{0}]<=[{0}]}}", self.devices), row)
    }

    /// The new argument, and each device's part of it. All have the same token or tuple.
    fn input(&mut self, declared: &Type, stated: Option<&str>) -> (ValueId, ValueId) {
        let Some(own) = declared.static_type() else {
            let argument = self.module.add_value(declared.clone());
            return (argument, argument);
        };
        let tiling = stated.and_then(|text| Some((text, sharding::tiling(text).ok()?)));
        let ((text, tile), counts) = match tiling {
            Some((text, tiling)) => ((text.into(), own.clone()), tiling.counts),
            None => (self.as_row(&own), vec![self.devices]),
        };
        let whole = whole_type(tile.clone(), &counts);
        let argument = self.module.add_value((&whole).into());
        let marked = self.mark("Sharding", argument, &text, &whole);
        let shard = self.mark("SPMDFullToShardShape", marked, "{manual}", &tile);
        (argument, self.reshape(shard, &own))
    }

    fn result(&mut self, shard: ValueId) -> ValueId {
        let Some(own) = self.module[shard].ty.static_type() else { return shard };
        let (text, row) = self.as_row(&own);
        let shard = self.reshape(shard, &row);
        self.mark("SPMDShardToFullShape", shard, &text, &whole_type(row, &[self.devices]))
    }
}
