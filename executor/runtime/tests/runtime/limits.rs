//! The memory limit, and loops that do not end.

use std::time::Duration;

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::{
    Binary, Builder, Comparison, Environment, Error, Lifetime, PlanKind, Result, Unary,
};

use crate::harness::Model;

const TENSOR: usize = 4 << 16;

#[test]
fn inputs_arenas_and_results_count_together_for_as_long_as_they_are_held() -> Result<()> {
    let session = |limit| {
        let mut m = Model::new(1);
        let x = m.given(Tensor::splat(TensorType::new(DType::F32, [TENSOR / 4]), 1));
        let y = m.op("Neg").unary(Unary::Negate, x)?;
        m.start(&[y], Environment::serial(limit)).map(|started| started.1)
    };
    let refusal = session(5 * TENSOR / 2)?.plan(PlanKind::Fused).err();
    assert!(matches!(refusal, Some(Error::OutOfMemory { needed, .. }) if needed >= 3 * TENSOR));

    let mut session = session(7 * TENSOR / 2)?;
    let plans = [session.plan(PlanKind::AsWritten)?, session.plan(PlanKind::Fused)?];
    session.run(&plans[0], |_| ())?;
    let first = session.results(&plans[0])?;
    assert!(matches!(session.results(&plans[0]), Err(Error::OutOfMemory { .. })));
    drop(first);
    session.results(&plans[0]).map(drop)
}

#[test]
fn the_packed_weights_of_both_plans_count_together() -> Result<()> {
    let mut m = Model::new(1);
    let (x, weights) = (m.argument(&[1, 256]), m.constant(&[256, 256]));
    let y = m.op("MatMul").matmul(x, weights)?;
    let (_, mut session) = m.start(&[y], Environment::serial(3 * TENSOR / 2))?;
    let first = session.plan(PlanKind::AsWritten)?;
    assert!(matches!(session.plan(PlanKind::Fused), Err(Error::OutOfMemory { .. })));
    drop(first);
    session.plan(PlanKind::Fused).map(drop)
}

/// Runs `while size > 12 { size *= factor }`, with the inputs size, factor and one that steers nothing.
fn shrink(factor: f64, synthetic: &[usize]) -> Result<()> {
    let mut m = Model::new(1);
    let [size, factor, other] =
        [640.0, factor, 1.0].map(|x| m.given(Tensor::scalar(DType::F32, x)));
    let least = m.b.like(size, 12);
    let test = |b: &mut Builder, size| b.compare(Comparison::Greater, size, least);
    let last = m.repeat(size, test, |b, size| b.multiply(size, factor))?;
    let (graph, mut session) = m.start(&[last, other], Environment::serial(1 << 20))?;
    let inputs: Vec<_> = graph.inputs.keys().collect();
    session.watch_loops(&graph, synthetic.iter().map(|&at| inputs[at]).collect(), Duration::ZERO);
    let plan = session.plan(PlanKind::Fused)?;
    session.run(&plan, |_| ())
}

#[test]
fn a_loop_that_synthetic_inputs_keep_going_is_stopped_and_they_are_named() {
    let message = shrink(1.0, &[1, 2]).unwrap_err().to_string();
    assert_eq!(message, "While has not ended after 100 trips, on synthetic values of arg1");
    // It ends by itself in 12 trips; and in 4000, which only given inputs decide.
    shrink(0.7, &[1, 2]).and(shrink(0.999, &[2])).unwrap();
}

#[test]
fn a_loop_whose_counter_has_a_bound_is_left_to_run() -> Result<()> {
    let mut m = Model::new(1);
    let goes_on = m.given(Tensor::scalar(DType::Bool, 1));
    let [start, end] = [0, 500].map(|number| m.b.scalar(DType::I32, number));
    let test = |b: &mut Builder, count| {
        let has_room = b.compare(Comparison::Less, count, end)?;
        b.binary(Binary::And, has_room, goes_on)
    };
    let last = m.repeat(start, test, |b, count| b.with_number(Binary::Add, count, 1))?;
    let (graph, mut session) = m.start(&[last], Environment::serial(1 << 20))?;
    session.watch_loops(&graph, graph.inputs.keys().collect(), Duration::ZERO);
    let plan = session.plan(PlanKind::Fused)?;
    session.run(&plan, |_| ())?;
    assert_eq!(session.results(&plan)?[0].to_i64s(), [500]);
    Ok(())
}

#[test]
fn a_result_depends_on_the_choice_of_a_branch_but_not_on_a_value_that_is_replaced_unread()
-> Result<()> {
    let mut m = Model::new(1);
    let (replaced, kept, x) = (m.variable(&[2]), m.variable(&[2]), m.argument(&[2]));
    let (choice, _unused) = (m.given(Tensor::scalar(DType::I32, 0)), m.argument(&[2]));
    let b = m.op("Case");
    b.write(replaced, x)?;
    let (chosen, branches) =
        (b.add_variable(b.ty(x), Lifetime::Local), [b.add_block(), b.add_block()]);
    for (branch, variable) in branches.into_iter().zip([replaced, kept]) {
        let (outer, value) = (b.switch_to(branch), b.read(variable));
        b.write(chosen, value)?;
        b.switch_to(outer);
    }
    b.add_case(choice, branches.to_vec())?;
    let result = b.read(chosen);
    let graph = m.b.finish(vec![result]);
    let behind: Vec<_> = graph.inputs_behind(&graph.results).iter().map(|id| id.as_u32()).collect();
    assert_eq!(behind, [1, 2, 3]);
    Ok(())
}
