//! Checks that the variants compute the same.

use opscope_ir::{DType, Tensor};
use opscope_reports::Note;
use opscope_runtime::{Graph, Plan, RewriteKind};

use crate::Result;
use crate::workload::{Workload, finiteness};

/// The tolerance where values are rounded to about eight bits.
const NARROW: f64 = 5e-2;

/// The caveats that follow from the results of each plan, on the same inputs and the same state.
pub(super) fn notes(
    workload: &mut Workload,
    plans: [&Plan; 2],
    [written, fused]: [&[Tensor]; 2],
) -> Result<Vec<Note>> {
    let mut notes: Vec<_> = finiteness(&workload.graph, written).into_iter().collect();
    // A sum that is exact in integers can round to the other side of a step than it did in floats.
    let is_integer =
        plans[1].rewrites.iter().any(|rewrite| rewrite.kind == RewriteKind::IntegerKernel);
    let tolerance = if is_integer { NARROW } else { tolerance(&workload.graph) };
    if let Some(index) =
        written.iter().zip(fused).position(|(first, second)| !agree(first, second, tolerance))
    {
        let origin = workload.session.first_divergence(plans, tolerance / 10.0)?;
        let op = origin.map(|origin| workload.graph.origins[origin].to_string());
        notes.push(Note::PlansDisagree { output: workload.graph.result_key(index), op });
    }
    Ok(notes)
}

/// Fusing changes the order of sums and where rounding happens, which narrow floats feel more.
fn tolerance(graph: &Graph) -> f64 {
    let is_narrow = |dtype: DType| dtype.is_float() && dtype.bits() < 32;
    if graph.values.keys().any(|value| is_narrow(graph.ty(value).dtype)) { NARROW } else { 1e-3 }
}

/// A runtime has kernels of its own, and may round the inputs of 8-bit products too.
pub(super) fn runtime_tolerance(graph: &Graph) -> f64 {
    let is_quantized =
        |dtype: DType| dtype.is_integer() && dtype.bits() <= 8 && dtype != DType::Bool;
    if graph.values.keys().any(|value| is_quantized(graph.ty(value).dtype)) {
        0.1
    } else {
        tolerance(graph)
    }
}

/// The position of the result in which the first list is furthest from the second, and the L2 distance there over the
/// second's norm; no distance if their shapes, strings or infinities differ.
pub(crate) fn largest_difference([tried, right]: [&[Tensor]; 2]) -> Option<(usize, Option<f64>)> {
    let differences = (0..tried.len().max(right.len()))
        .map(|index| (index, tried.get(index).zip(right.get(index)).and_then(difference)));
    differences.max_by(|a, b| a.1.unwrap_or(f64::INFINITY).total_cmp(&b.1.unwrap_or(f64::INFINITY)))
}

fn difference((tried, right): (&Tensor, &Tensor)) -> Option<f64> {
    if tried == right || tried.count() != right.count() || right.dtype() == DType::String {
        return (tried == right).then_some(0.0);
    }
    let (mut distance, mut norm) = (0.0, 0.0);
    for (x, y) in
        tried.scalars().zip(right.scalars()).map(|(a, b)| (a.to_complex(), b.to_complex()))
    {
        if x != y && !(x.is_nan() && y.is_nan()) {
            distance += (x - y).norm_sqr();
        }
        norm += if y.is_finite() { y.norm_sqr() } else { 0.0 };
    }
    Some(if distance == 0.0 { 0.0 } else { (distance / norm).sqrt() })
        .filter(|share: &f64| share.is_finite())
}

/// Floats may differ by a share of the tensor's largest magnitude.
fn agree(first: &Tensor, second: &Tensor, tolerance: f64) -> bool {
    if first == second || first.ty() != second.ty() || first.dtype() == DType::String {
        return first == second;
    }
    let magnitudes = first.scalars().map(|value| value.to_complex().norm());
    let allowed = tolerance * magnitudes.filter(|size| size.is_finite()).fold(0.0, f64::max);
    first.scalars().zip(second.scalars()).all(|(a, b)| {
        let (x, y) = (a.to_complex(), b.to_complex());
        a == b || (x.is_nan() && y.is_nan()) || (x - y).norm() <= allowed
    })
}
