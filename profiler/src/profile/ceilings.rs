//! The best that a product in cache, and a stream through memory, reach on this machine.

use std::sync::Arc;
use std::time::Instant;

use opscope_ir::{DType, Tensor, TensorType};
use opscope_lower::precision::{Narrowing, Precision, Ranges};
use opscope_reports::Ceilings;
use opscope_runtime::{
    Builder, Environment, Graph, Input, PlanKind, Result, Role, Session, Unary, ValueId,
};

use crate::host::memory_in_use;

const SIDE: usize = 256;
const STREAMED: usize = 32 << 20;

pub(super) fn ceilings(threads: usize, max_memory: usize) -> Result<Ceilings> {
    let room = max_memory.saturating_sub(memory_in_use().unwrap_or(0) as usize);
    let environment = || Environment::new(threads, room, Arc::default());
    let rows = 240 * threads;
    let mut product = session(environment(), &[rows, SIDE], |b, input| {
        // Whole numbers take the plain product, which does every multiplication that is counted.
        let weights = b.constant(Tensor::from_vec([SIDE, SIDE], vec![1f32; SIDE * SIDE]));
        b.matmul(input, weights)
    })?;
    let mut speed = |precision: Option<Precision>| -> Result<f64> {
        let mut graph = product.graph().clone();
        if let Some(precision) = precision {
            graph = Narrowing::new(&graph, precision, &Ranges::default(), product.environment())?
                .graph(|_| true)?;
        }
        Ok((2 * rows * SIDE * SIDE) as f64 / best_seconds(&mut product, graph, 50)? / 1e9)
    };
    let gflop_per_s = speed(None)?;
    let [bf16, int8, int4] =
        [Precision::Bf16, Precision::Int8Dynamic, Precision::Int4Weights].map(|p| speed(Some(p)));
    drop(product);
    let mut stream = session(environment(), &[STREAMED], |b, input| b.unary(Unary::Negate, input))?;
    let graph = stream.graph().clone();
    Ok(Ceilings {
        gflop_per_s,
        bf16_gflop_per_s: Some(bf16?),
        int8_gop_per_s: Some(int8?),
        int4_gop_per_s: Some(int4?),
        gb_per_s: (2 * STREAMED * DType::F32.size()) as f64
            / best_seconds(&mut stream, graph, 3)?
            / 1e9,
    })
}

fn session(
    environment: Environment,
    shape: &[usize],
    compute: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<Session> {
    let (mut b, ty) = (Builder::default(), TensorType::new(DType::F32, shape));
    // Memory that was never written would be read from one shared page of zeros.
    let value = environment.new_tensor(ty.clone(), |bytes| -> Result<()> {
        bytes.fill(0x3f);
        Ok(())
    })?;
    let input = b.add_input(Input {
        name: "x".into(),
        aliases: Vec::new(),
        ty,
        role: Role::Argument,
        stored: None,
    });
    let input = b.input(input);
    let result = compute(&mut b, input)?;
    Session::new(&b.finish(vec![result]), vec![value], environment)
}

/// Of the step with the most arithmetic, so that conversions do not count.
fn best_seconds(session: &mut Session, graph: Graph, runs: usize) -> Result<f64> {
    let plan = session.plan_of(graph, PlanKind::Fused)?;
    let flops =
        |step: &usize| Some(plan.graph.cost(&plan.graph[plan.steps[*step].node?])?.work.flops);
    let (heaviest, mut best) = ((0..plan.steps.len()).max_by_key(flops), f64::INFINITY);
    for _ in 0..runs {
        let mut last = Instant::now();
        session.run(&plan, |step| {
            let seconds = std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64();
            best = if Some(step) == heaviest { best.min(seconds) } else { best };
        })?;
    }
    Ok(best)
}
