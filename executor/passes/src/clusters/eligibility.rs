//! Which ops a compiler can take.

use opscope_ir::{DType, Name, Type};
use opscope_lower::Effect;
use rustc_hash::FxHashSet;

use crate::Target;
use crate::program::{Node, Program};

pub(super) struct Eligibility<'p> {
    program: &'p Program,
    xla: Target,
    /// The functions of which every op can be compiled.
    compilable: FxHashSet<&'p Name>,
}

impl<'p> Eligibility<'p> {
    pub fn of(program: &'p Program) -> Eligibility<'p> {
        let xla = Target::built_in("xla").expect("it is built in");
        let mut eligibility = Eligibility { program, xla, compilable: FxHashSet::default() };
        for (name, function) in &program.functions {
            if function.nodes.iter().all(|node| eligibility.refusal(node).is_none()) {
                eligibility.compilable.insert(name);
            }
        }
        eligibility
    }

    /// Why no cluster can have the node, as a clause in lower case.
    pub fn refusal(&self, node: &Node) -> Option<&'static str> {
        let elements = || {
            node.operands.iter().chain(&node.results).map(|&value| self.program.ty(value).element())
        };
        let has = |wanted: fn(&Type) -> bool| elements().any(wanted);
        let starts_with = |stems: &[&str]| stems.iter().any(|stem| node.op.starts_with(stem));
        let gives_handle = node.results.iter().any(|&value| self.program.is_handle(value));
        let touches_variable = has(|ty| matches!(ty, Type::Resource(_)));
        Some(if node.is_fed() || node.is("_Retval") {
            "it is an input or a result of the graph"
        } else if node.is_dataflow_control() {
            "it decides which ops run"
        } else if has(|ty| matches!(ty, Type::Reference(_))) {
            "it works on a reference variable"
        } else if starts_with(&["TensorArray", "Stack"])
            || (has(|ty| matches!(ty, Type::Variant(_))) && !node.is_control_flow())
        {
            "it works on a list, which cannot enter or leave a cluster"
        } else if gives_handle && !node.is_control_flow() {
            "it gives the handle of a variable or a table"
        } else if !self.xla.mentions(&node.op) {
            "XLA has no kernel for it"
        } else if starts_with(&["Assert", "CheckNumerics"]) {
            "compiling it would drop its check"
        } else if has(|ty| *ty == Type::Scalar(DType::String)) {
            "it works on strings"
        } else if starts_with(&["Where", "Unique"]) {
            "the shape of its result depends on data"
        } else if node.callees().any(|name| !self.compilable.contains(name)) {
            "its function has an op that cannot be compiled"
        } else if node.effect == Effect::Writes
            && !touches_variable
            && !node.is_control_flow()
            && !node.is("XlaCallModule")
        {
            "it has state of its own, as a random op does"
        } else {
            return None;
        })
    }
}
