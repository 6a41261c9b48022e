//! Where an op is, in the user's own terms: its name, its scope and the lines that made it.

use opscope_ir::Attribute;
use opscope_reports::{Op, SourceFrame};
use opscope_runtime::{Graph, Origin};

/// The columns that can be filled without running. `caller` is the row of the op that it is inside.
pub(crate) fn describe(graph: &Graph, origin: &Origin, caller: Option<&Op>) -> Op {
    let types = |values: &[_]| graph.types(values).iter().map(ToString::to_string).collect();
    let mut row = Op {
        op: origin.op.to_string(),
        function: origin.function.to_string(),
        call_path: caller.map(|caller| caller.call_path.clone()).unwrap_or_default(),
        line: origin.line(),
        inputs: types(&origin.operands),
        outputs: types(&origin.results),
        skipped: origin.skipped.is_some(),
        ..Op::default()
    };
    let called_by = caller.filter(|caller| caller.function != row.function);
    if caller.is_none() || called_by.is_some() {
        row.call_path.push(row.function.clone());
    }
    let Some(source) = &origin.source else { return row };
    let op = &source.module[source.op];

    // TensorFlow appends the function to a node's name.
    let name = origin.name().map_or("", |name| name.split_once('@').map_or(name, |(node, _)| node));
    let frames = source.module.locations.frames(op.location).into_iter().map(|frame| SourceFrame {
        file: frame.file.to_string(),
        line: frame.line,
        function: frame.function.as_deref().unwrap_or_default().to_owned(),
    });
    (row.name, row.stack) = (name.to_owned(), frames.collect());
    // JAX shares a function between its calls, so locations in it are relative to the call.
    // XLA's passes make them whole again, and then they start as the call's own name does.
    let is_whole =
        |call: &Op| name.contains('/') && name.split('/').next() == call.name.split('/').next();
    let is_relative = |call: &&Op| {
        call.op == "func.call"
            || call.op == "hlo.call" && call.name.contains('/') && !is_whole(call)
    };
    if let Some(call) = called_by.filter(is_relative) {
        let parts = [call.name.as_str(), name];
        row.name = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
        row.stack.extend(call.stack.iter().cloned());
    }
    // The nodes of a TensorFlow function are named without the scope that it is called in.
    if let Some(call) = called_by.filter(|call| !is_relative(call) && !name.is_empty())
        && let Some(outermost) = call.scope.split('/').next().filter(|scope| !scope.is_empty())
        && name.split('/').next() != Some(outermost)
    {
        row.name = format!("{}/{name}", call.scope);
    }
    row.scope = row.name.rsplit_once('/').map_or("", |(scope, _)| scope).to_owned();

    row.contains = contents(op);
    row.tfrt_key = op.attributes.int("op_key");
    row.tfrt_cost = row.tfrt_key.and(op.attributes.int("_tfrt_cost"));
    row
}

/// The ops that an op stands for, if the model has it fused already.
fn contents(op: &opscope_ir::Op) -> Vec<String> {
    let listed = op.attributes.get("fused_ops").and_then(Attribute::as_list).unwrap_or_default();
    let activation = ["fused_activation_function", "activation_mode", "activation"]
        .into_iter()
        .find_map(|name| op.attributes.str(name))
        .filter(|activation| !matches!(*activation, "NONE" | "none" | "Identity"));
    let fused: Vec<_> = listed.iter().filter_map(Attribute::as_str).chain(activation).collect();
    let head =
        op.short_name().trim_start_matches('_').trim_start_matches("Fused").trim_end_matches("Ex");
    let head = (!fused.is_empty() && head != "fusion").then_some(head);
    head.into_iter().chain(fused).map(String::from).collect()
}
