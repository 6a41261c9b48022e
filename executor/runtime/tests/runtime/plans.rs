//! Where the planner puts values, and which copies it needs.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{Convolution, Pool, Pooling, WindowAxis};
use opscope_runtime::{Binary, Comparison, Lifetime, Plan, PlanKind, Reducer, Result, Unary};

use crate::harness::{Model, Outcome};

fn numbers(shape: &[usize], numbers: &[i64]) -> Tensor {
    Tensor::from_scalars(TensorType::new(DType::F32, shape), numbers.iter().copied())
}

fn copies(plan: &Plan) -> usize {
    plan.steps.iter().filter(|step| step.node.is_none()).count()
}

#[test]
fn a_chain_of_maps_works_in_one_buffer() -> Result<()> {
    let mut m = Model::new(1);
    let x = m.argument(&[32, 32]);
    let y = (0..5).try_fold(x, |y, _| m.op("Tanh").unary(Unary::Tanh, y))?;
    let [Outcome { plan, .. }, _] = m.run(&[y])?;
    assert_eq!((plan.steps.len(), plan.arena_bytes), (5, 32 * 32 * 4));
    Ok(())
}

#[test]
fn memory_is_used_again_once_its_value_is_dead() -> Result<()> {
    let mut m = Model::new(1);
    let (x, weights) = (m.argument(&[16, 16]), m.constant(&[16, 16]));
    let y = (0..6).try_fold(x, |y, _| m.op("MatMul").matmul(y, weights))?;
    for Outcome { plan, .. } in m.run(&[y])? {
        assert_eq!((plan.arena_bytes, plan.peak.len()), (2 * 16 * 16 * 4, 2));
    }
    Ok(())
}

#[test]
fn views_take_no_step() -> Result<()> {
    let mut m = Model::new(1);
    let x = m.given(numbers(&[6], &[1, 2, 3, 4, 5, 6]));
    let matrix = m.op("Reshape").reshape(x, &[2, 3])?;
    let column = m.op("Slice").pick(matrix, 1, 2)?;
    let spread = m.op("Broadcast").broadcast(column, &[2, 2])?;
    let y = m.op("Neg").unary(Unary::Negate, spread)?;
    let [Outcome { plan, results }, _] = m.run(&[y])?;
    assert_eq!((plan.steps.len(), results), (1, vec![numbers(&[2, 2], &[-3, -6, -3, -6])]));
    Ok(())
}

#[test]
fn a_conversion_of_layout_is_a_step_of_its_own_and_is_shared() -> Result<()> {
    let mut m = Model::new(1);
    let x = m.argument(&[1, 3, 4, 4]);
    let x = m.op("Permute").permute(x, &[0, 2, 3, 1])?;
    let pool = |reducer| Pool {
        pooling: Pooling::Reduce(reducer),
        window: vec![WindowAxis::valid(4, 2, 2, 1); 2],
    };
    let results =
        [m.op("Max").pool(pool(Reducer::Maximum), x)?, m.op("Sum").pool(pool(Reducer::Sum), x)?];
    for Outcome { plan, .. } in m.run(&results)? {
        let conversions: Vec<_> = plan.steps.iter().map(|step| step.conversion.is_some()).collect();
        assert_eq!(conversions, [true, false, false]);
    }
    Ok(())
}

#[test]
fn a_variable_is_updated_where_it_lies_whatever_the_layout_of_its_gradient() -> Result<()> {
    let mut m = Model::new(1);
    let (weight, momentum, gradient) =
        (m.variable(&[8, 8]), m.variable(&[8, 8]), m.argument(&[8, 8]));
    let b = m.op("Apply");
    let (gradient, speed, old) = (b.permute(gradient, &[1, 0])?, b.read(momentum), b.read(weight));
    let speed = b.add(gradient, speed)?;
    let new = b.subtract(old, speed)?;
    b.write(momentum, speed)?;
    b.write(weight, new)?;
    for Outcome { plan, .. } in m.run(&[])? {
        assert_eq!((plan.steps.len(), plan.arena_bytes), (1, 2 * 8 * 8 * 4));
    }
    Ok(())
}

#[test]
fn a_read_that_outlives_a_write_is_copied() -> Result<()> {
    let mut m = Model::new(1);
    let counter = m.b.add_variable(TensorType::new(DType::F32, [1]), Lifetime::Persistent(None));
    let old = m.op("Read").read(counter);
    let new = m.op("Add").with_number(Binary::Add, old, 1)?;
    m.op("Assign").write(counter, new)?;
    for Outcome { plan, results } in m.run(&[old, new])? {
        assert_eq!((copies(&plan), results), (1, vec![numbers(&[1], &[1]), numbers(&[1], &[2])]));
    }
    Ok(())
}

#[test]
fn a_value_from_outside_a_loop_lasts_through_every_trip() -> Result<()> {
    let mut m = Model::new(1);
    let x = m.given(numbers(&[], &[3]));
    let step = m.op("Square").multiply(x, x)?;
    let b = m.op("While");
    let (total, limit) = (b.add_variable(b.ty(x), Lifetime::Local), b.like(x, 100));
    b.write(total, x)?;
    let (condition, body) = (b.add_block(), b.add_block());
    let (outer, sum) = (b.switch_to(condition), b.read(total));
    let predicate = b.compare(Comparison::Less, sum, limit)?;
    b.switch_to(body);
    let sum = m.op("Add").read(total);
    let sum = m.b.add(step, sum)?;
    let sum = m.op("Mul").with_number(Binary::Multiply, sum, 2)?;
    m.b.write(total, sum)?;
    m.b.switch_to(outer);
    m.b.add_loop(condition, predicate, body)?;
    let result = m.b.read(total);
    // 3, 24, 66, 150
    for Outcome { results, .. } in m.run(&[result])? {
        assert_eq!(results, [numbers(&[], &[150])]);
    }
    Ok(())
}

#[test]
fn a_steady_run_allocates_nothing() -> Result<()> {
    let mut m = Model::new(1);
    let (x, filter, weights) =
        (m.argument(&[1, 12, 12, 16]), m.constant(&[3, 3, 16, 16]), m.variable(&[16, 16]));
    let window = |size| vec![WindowAxis::valid(size, 3, 1, 1); 2];
    let y = m.op("Conv2D").convolve(Convolution::new(window(12), 1), [x, filter])?;
    let y = m.op("Tanh").unary(Unary::Tanh, y)?;
    let y = m
        .op("MaxPool")
        .pool(Pool { pooling: Pooling::Reduce(Reducer::Maximum), window: window(10) }, y)?;
    let rows = m.op("Reshape").reshape(y, &[64, 16])?;
    let old = m.op("Read").read(weights);
    let y = m.op("MatMul").matmul(rows, old)?;
    let parts: Vec<_> =
        (0..40).map(|row| m.op("Slice").narrow(y, 0, row, 1)).collect::<Result<_>>()?;
    let joined = m.op("Concat").concatenate(&parts, 0)?;
    let total = m.op("Sum").reduce(Reducer::Sum, joined, &[0])?;
    let new = m.op("Add").add(old, total)?;
    m.op("Assign").write(weights, new)?;
    let mut session = m.session(&[total], 1)?;
    for kind in [PlanKind::AsWritten, PlanKind::Fused] {
        let plan = session.plan(kind)?;
        session.run(&plan, |_| ())?;
        let allocations = allocation_counter::measure(|| session.run(&plan, |_| ()).unwrap());
        assert_eq!(allocations.count_total, 0, "{kind:?}");
    }
    Ok(())
}

#[test]
fn the_models_weights_are_counted_apart_from_their_packed_copies() -> Result<()> {
    let mut m = Model::new(1);
    let (x, weights, bias) = (m.argument(&[4, 16]), m.constant(&[16, 16]), m.constant(&[4, 16]));
    let y = (0..2).try_fold(x, |y, _| m.op("MatMul").matmul(y, weights))?;
    let y = m.op("Add").binary(Binary::Add, y, bias)?;
    for Outcome { plan, .. } in m.run(&[y])? {
        assert_eq!((plan.weight_bytes, plan.packed_bytes), (4 * (256 + 64), 4 * 256));
    }
    Ok(())
}
