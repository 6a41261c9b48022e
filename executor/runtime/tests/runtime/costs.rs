//! What ops cost, by counting and from a run.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{Routine, routine};
use opscope_runtime::{
    Binary, Comparison, Cost, Costs, Datum, Environment, Function, Graph, PlanKind, Reducer,
    Result, Unary,
};

use crate::harness::{Model, Outcome};

fn cost_of(graph: &Graph, costs: &Costs, op: &str) -> Option<Cost> {
    costs[graph.origins.iter().find(|(_, origin)| &*origin.op == op).unwrap().0]
}

#[test]
fn transcendental_functions_are_counted_apart_however_they_are_fused() -> Result<()> {
    let mut m = Model::new(1);
    let (x, weights) = (m.argument(&[4, 16]), m.constant(&[16, 16]));
    let y = m.op("MatMul").matmul(x, weights)?;
    let y = m.op("Tanh").unary(Unary::Tanh, y)?;
    let y = m.op("Abs").unary(Unary::Abs, y)?;
    let b = m.op("Normalize");
    let sums = b.reduce(Reducer::Sum, y, &[1])?;
    let factors = b.unary(Unary::Rsqrt, sums)?;
    let factors = b.reshape(factors, &[4, 1])?;
    let y = b.binary(Binary::Multiply, y, factors)?;
    for Outcome { plan, .. } in m.run(&[y])? {
        let costs = plan.graph.costs();
        let total: u64 = costs.values().flatten().map(|cost| cost.work.transcendentals).sum();
        assert_eq!(total, 4 * 16 + 4);
    }
    Ok(())
}

/// Squares a matrix whose side is its operand, as an op does whose shapes depend on data.
struct Squaring;

impl Routine for Squaring {
    fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>> {
        let (side, mut m) = (inputs[0].tensor()?.to_i64s()[0] as usize, Model::new(1));
        let matrix = Tensor::splat(TensorType::new(DType::F32, [side, side]), 1);
        let x = m.given(matrix.clone());
        let y = m.op("MatMul").matmul(x, x)?;
        Function::new(m.b.finish(vec![y]), environment)?.call(&[matrix], environment)?;
        Ok(inputs.to_vec())
    }
}

#[test]
fn a_run_gives_the_trips_of_a_loop_and_the_work_of_shapes_that_depend_on_data() -> Result<()> {
    let mut m = Model::new(1);
    let [start, end] = [2, 5].map(|number| m.given(Tensor::scalar(DType::I32, number)));
    let ty = m.b.ty(start);
    let test = |b: &mut opscope_runtime::Builder, side| b.compare(Comparison::Less, side, end);
    let last = m.repeat(start, test, |b, side| {
        let side = b.routine(Squaring, &[side], vec![ty.clone().into()])[0];
        b.with_number(Binary::Add, side, 1)
    })?;
    let opaque = routine(|inputs| Ok(inputs.to_vec()));
    let last = m.op("Opaque").routine(opaque, &[last], vec![ty.into()])[0];
    let (graph, mut session) = m.start(&[last], Environment::serial(1 << 20))?;
    for kind in [PlanKind::AsWritten, PlanKind::Fused] {
        let plan = session.plan(kind)?;
        let mut calls = vec![0; plan.steps.len()];
        session.run(&plan, |step| calls[step] += 1)?;
        let costs = session.costs(&plan, &calls)?;
        let work = |op| cost_of(&graph, &costs, op).map(|cost| (cost.work.macs, cost.work.flops));
        let macs = 8 + 27 + 64;
        assert_eq!(
            ["Test", "Body", "Opaque"].map(work),
            [Some((0, 4)), Some((macs, 2 * macs + 3)), None]
        );
    }
    Ok(())
}
