//! TensorFlow, as MLIR, GraphDef and SavedModel: its graphs, control flow and state.

mod batches;
pub(crate) mod data;
pub(crate) mod definitions;
mod entry;
mod flow;
mod graph;
pub(crate) mod ops;
mod optimizers;
mod optional;
pub(crate) mod plumbing;
mod random;
mod updates;
mod variables;

use std::sync::Arc;

use opscope_ir::{Block, Module, Name, Op, OpId, Signature, Type};
use opscope_runtime::Result;

use crate::arguments::Argument;
use crate::dialect::FrontEnd;
use crate::entry::Target;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::{Dialect, Family, Rule};
use crate::value::Value;

const FAMILIES: &[Family] = &[
    flow::OPS,
    graph::OPS,
    optimizers::OPS,
    optional::OPS,
    plumbing::OPS,
    random::OPS,
    updates::OPS,
    variables::OPS,
    crate::tfrt::batch::TF_OPS,
];

pub(crate) struct TensorFlow;

impl FrontEnd for TensorFlow {
    fn title(&self) -> &'static str {
        "TensorFlow"
    }

    fn names(&self) -> &'static [&'static str] {
        &["tf", "tf_executor", "tf_device", "tf_saved_model"]
    }

    fn families(&self) -> Vec<Family> {
        [FAMILIES, ops::FAMILIES, data::FAMILIES].concat()
    }

    /// The tables have the `tf` dialect's names without the prefix, and the others whole.
    fn rule(&self, op: &Op) -> Option<Rule> {
        Dialect::TensorFlow.rule(if op.dialect() == "tf" { op.short_name() } else { &op.name })
    }

    fn overload<'m>(
        &self,
        lowerer: &mut Lowerer<'m>,
        rule: Rule,
        op: &Source<'m>,
    ) -> Result<Option<Vec<Value>>> {
        data::overload(lowerer, rule, op)
    }

    fn initializers(&self, module: &Module) -> Vec<OpId> {
        entry::initializers(module)
    }

    fn describe_entry<'m>(&self, function: &'m Op, target: &mut Target<'m>) {
        target.names.splice(..0, entry::exported_names(function));
    }

    fn describe_arguments(&self, module: &Module, function: OpId, arguments: &mut [Argument]) {
        entry::describe_arguments(&module[function], arguments);
    }

    fn result_name<'m>(&self, function: &'m Op, index: usize) -> Option<&'m str> {
        entry::result_name(function, index)
    }

    fn ports(&self, module: &Arc<Module>, function: OpId) -> Option<[Vec<(Name, Type)>; 2]> {
        is_whole_graph(&module[function]).then(|| graph::ports(module, function))
    }

    fn call_entry(
        &self,
        lowerer: &mut Lowerer,
        function: OpId,
        signature: Option<&Signature>,
    ) -> Option<Result<Vec<Value>>> {
        is_whole_graph(&lowerer.frame.module[function])
            .then(|| graph::step(lowerer, function, signature))
    }

    fn walk<'m>(&self, lowerer: &mut Lowerer<'m>, block: &'m Block) -> Option<Result<Vec<Value>>> {
        graph::is_graph(lowerer.frame.module, block).then(|| graph::function(lowerer, block))
    }
}

fn is_whole_graph(function: &Op) -> bool {
    function.symbol_name() == Some(Module::GRAPH)
}
