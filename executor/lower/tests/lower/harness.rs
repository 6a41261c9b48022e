use std::sync::Arc;

use opscope_ir::{DType, Tensor};
use opscope_lower::{Lowered, Options};
use opscope_runtime::ops::Op;
use opscope_runtime::{Environment, Plan, PlanKind, Result, Session};

/// `[1.0, 2.0] : tensor<2xf32>`, as MLIR reads it inside `dense<..>`.
pub fn tensor(text: &str) -> Tensor {
    let (values, ty) = text.rsplit_once(" : ").expect("values and a type");
    let attribute = opscope_import::mlir::parse_attribute(&format!("dense<{values}> : {ty}"));
    attribute.unwrap().as_tensor().unwrap().clone()
}

/// Lowers a model in any text format.
pub fn lower(text: &str, options: &Options) -> Result<Lowered> {
    let model = opscope_import::read(text.to_owned().into(), &Default::default()).unwrap();
    opscope_lower::lower(&Arc::new(model.module), options)
}

/// The results of the last of `steps` runs. `inputs` are for `arg0`, `arg1`, ...
pub fn run(text: &str, inputs: &[&str], kind: PlanKind, steps: usize) -> Result<Vec<Tensor>> {
    run_with(text, inputs, Options::default(), kind, steps)
}

pub fn run_with(
    text: &str,
    inputs: &[&str],
    options: Options,
    kind: PlanKind,
    steps: usize,
) -> Result<Vec<Tensor>> {
    let inputs: Vec<_> =
        inputs.iter().enumerate().map(|(n, text)| (format!("arg{n}"), tensor(text))).collect();
    let given = inputs.iter().map(|(name, value)| (name.clone(), value.ty().clone())).collect();
    let Lowered { graph, failures, .. } = lower(text, &Options { given, ..options })?;
    if let Some(failure) = failures.into_iter().next() {
        return Err(failure.error);
    }
    let values = graph.inputs.values().map(|input| {
        let given = inputs.iter().find(|(name, _)| **name == *input.name).map(|(_, value)| value);
        given
            .or(input.stored.as_ref())
            .cloned()
            .unwrap_or_else(|| Tensor::splat(input.ty.clone(), 0))
    });
    let mut session = Session::new(&graph, values.collect(), Environment::serial(1 << 30))?;
    let plan = session.plan(kind)?;
    (0..steps).try_for_each(|_| session.run(&plan, |_| ()))?;
    crate::coverage::note(&graph);
    session.results(&plan)
}

/// Both plans give the expected results, to five digits.
#[track_caller]
pub fn check(text: &str, inputs: &[&str], expected: &[&str]) {
    check_after(1, text, inputs, expected);
}

#[track_caller]
pub fn check_after(steps: usize, text: &str, inputs: &[&str], expected: &[&str]) {
    let expected: Vec<_> = expected.iter().map(|text| tensor(text)).collect();
    for kind in [PlanKind::AsWritten, PlanKind::Fused] {
        let actual =
            run(text, inputs, kind, steps).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let agree = actual.len() == expected.len() && actual.iter().zip(&expected).all(is_close);
        assert!(agree, "{kind:?} gives {actual:?}, not {expected:?}\n{text}");
    }
}

/// The message with which a program is refused, or fails.
#[track_caller]
pub fn failure(text: &str, inputs: &[&str]) -> String {
    run(text, inputs, PlanKind::AsWritten, 1).expect_err("the program should fail").to_string()
}

pub fn is_close((actual, expected): (&Tensor, &Tensor)) -> bool {
    let is_exact = actual.dtype().integer_range().is_some();
    let numbers_agree = actual.scalars().zip(expected.scalars()).all(|(a, e)| {
        let (x, y) = (a.to_complex(), e.to_complex());
        a == e
            || !is_exact
                && (x.is_nan() && y.is_nan()
                    || y.is_finite() && (x - y).norm() <= 1e-6 + 1e-5 * y.norm())
    });
    actual.ty() == expected.ty() && numbers_agree && actual.strings().eq(expected.strings())
}

/// The types in which a plan's products read their weights.
pub fn weight_types(plan: &Plan) -> Vec<DType> {
    let nodes = plan.steps.iter().filter_map(|step| Some(&plan.graph[step.node?]));
    let products = nodes.filter(|node| matches!(node.op, Op::Contraction(_)));
    products.map(|node| plan.graph.ty(node.inputs[1]).dtype).collect()
}

pub fn texts(list: &serde_json::Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}
