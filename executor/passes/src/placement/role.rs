//! What an op is to a runtime that places ops.

use opscope_ir::Op;
use opscope_lower::{Definition, Dialect, Effect};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It has a kernel. Any ops inside it, as in a reduction, are part of that.
    Kernel,
    Constant,
    /// It gives an input or a handle, or nothing at all.
    Source,
    /// It passes its operands on, and runtimes remove it.
    Identity,
    /// Its ops stand in its place.
    Call,
    /// The same, unless the target has a kernel for the whole.
    Composite,
    /// A branch or a loop.
    Control,
}

/// `holds_ops` says whether it has regions or calls a function.
pub(super) fn role(op: &Op, holds_ops: bool) -> Role {
    let is_tensorflow = Dialect::of(op) == Dialect::TensorFlow;
    match op.short_name().to_lowercase().replace('-', "_").as_str() {
        "const"
        | "hostconst"
        | "constant"
        | "pseudo_const"
        | "pseudo_qconst"
        | "pseudo_sparse_const"
        | "pseudo_sparse_qconst"
        | "external_const" => Role::Constant,
        _ if op.synthetic && !holds_ops => Role::Source,
        "no_value" | "parameter" => Role::Source,
        "placeholder" | "placeholderv2" | "_arg" | "noop" | "varhandleop" if is_tensorflow => {
            Role::Source
        }
        "identity"
        | "identityn"
        | "_retval"
        | "snapshot"
        | "stopgradient"
        | "preventgradient"
        | "placeholderwithdefault"
        | "guaranteeconst"
            if is_tensorflow =>
        {
            Role::Identity
        }
        _ if !holds_ops => Role::Kernel,
        "reduce"
        | "reduce_window"
        | "sort"
        | "scatter"
        | "select_and_scatter"
        | "map"
        | "all_reduce"
        | "reduce_scatter"
        | "stablehlo_reduce"
        | "stablehlo_reduce_window"
        | "stablehlo_sort"
        | "stablehlo_scatter"
        | "call_once" => Role::Kernel,
        "while" | "whileregion" | "statelesswhile" | "stablehlo_while" | "loopcond" | "loop"
        | "scan" | "if" | "ifregion" | "statelessif" | "case" | "caseregion" | "statelesscase"
        | "stablehlo_case" | "conditional" | "cond" => Role::Control,
        "call"
        | "partitionedcall"
        | "statefulpartitionedcall"
        | "legacycall"
        | "graph"
        | "island"
        | "launch"
        | "cluster"
        | "cluster_func"
        | "launch_func" => Role::Call,
        _ => Role::Composite,
    }
}

/// Whether its results follow from its operands alone.
pub(super) fn is_pure(op: &Op) -> bool {
    let name = op.short_name();
    match Dialect::of(op) {
        Dialect::TensorFlow => Definition::of(name).is_some_and(|op| op.effect() == Effect::None),
        _ => {
            let name = name.to_lowercase();
            let effects = ["random", "rng", "multinomial", "bernoulli", "custom", "variable"];
            opscope_lower::is_supported(op) && !effects.iter().any(|word| name.contains(word))
        }
    }
}

/// Whether it reads only the shapes of its operands.
pub(super) fn reads_shape(op: &Op) -> bool {
    let name = op.short_name().to_lowercase();
    matches!(name.as_str(), "shape" | "shapen" | "size" | "rank" | "get_dimension_size")
}
