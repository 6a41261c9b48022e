//! Sizes that make more work than is needed.

use opscope_reports::{AdviceKind, Op, percent};
use opscope_runtime::ops::Op as CoreOp;
use opscope_runtime::{Graph, Node, OpKind, Role};

use super::{Case, Idea, Trial, deployed_ms, places};
use crate::Settings;

pub(super) fn smaller_picture(case: &Case) -> Vec<Idea> {
    /// Networks halve a picture five times.
    const STRIDE: usize = 32;
    const SMALLEST_SIDE: usize = 3 * STRIDE;
    let graph = case.graph;
    let is_convolution =
        |origin: &opscope_runtime::Origin| matches!(origin.kind, Some(OpKind::Convolution { .. }));
    let mut pictures =
        graph.inputs.values().filter(|input| input.role == Role::Argument).filter_map(|input| {
            let sides = match input.ty.shape[..] {
                [_, _, _, 1..=4] => 1..3,
                [_, 1..=4, _, _] => 2..4,
                _ => return None,
            };
            input.ty.shape[sides.clone()]
                .iter()
                .all(|&side| side >= SMALLEST_SIDE)
                .then_some((input, sides))
        });
    let (Some((input, sides)), None) = (pictures.next(), pictures.next()) else {
        return Vec::new();
    };
    if !graph.origins.values().any(is_convolution) {
        return Vec::new();
    }
    let mut shape = input.ty.shape.clone();
    shape[sides.clone()]
        .iter_mut()
        .for_each(|side| *side = (*side * 3 / 4 + STRIDE / 2) / STRIDE * STRIDE);
    let spelled = |sizes: &[usize]| Vec::from_iter(sizes.iter().map(usize::to_string)).join("x");
    let (old, new) = (spelled(&input.ty.shape[sides.clone()]), spelled(&shape[sides]));
    let text = format!("Give the input {} pictures of {new} in place of {old}.", input.name);
    let idea = Idea::new(
        AdviceKind::InputSize,
        text,
        "It loses some accuracy; fine-tuning at that size wins part of it back.",
        &[],
    );

    let left = shape.iter().product::<usize>() as f64 / input.ty.count() as f64;
    let is_spatial =
        |op: &&Op| op.outputs.first().is_some_and(|shape| shape.matches('x').count() >= 4);
    let estimate = case.estimate(
        (1.0 - left) * case.run.ops.iter().filter(is_spatial).map(deployed_ms).sum::<f64>(),
    );
    let others = graph
        .inputs
        .values()
        .filter(|other| other.role == Role::Argument && other.name != input.name);
    let shapes = others
        .map(|other| (other.name.to_string(), other.ty.shape.clone()))
        .chain([(input.name.to_string(), shape)]);
    let settings = Settings { shapes: shapes.collect(), ..case.settings.without_sizes() };
    let trial = case.settings.trace.is_none().then(|| Trial::Settings(Box::new(settings)));
    vec![Idea { trial, estimate, ..idea }]
}

/// Products whose results leave part of a vector register empty.
pub(super) fn odd_channels(case: &Case) -> Vec<Idea> {
    let lanes = if case.run.summary.host.instruction_set.contains("512") { 16 } else { 8 };
    let graph = case.graph;
    // The width of a product that only feeds the results is the number of classes.
    let last = graph.walk(Graph::MAIN).filter(|&id| is_product(&graph[id])).last();
    let channels = |node: &Node| {
        let count = *graph.ty(node.outputs[0]).shape.last()?;
        (count > lanes && !count.is_multiple_of(lanes)).then_some((case.op(node.origin)?, count))
    };
    let products = graph.walk(Graph::MAIN).filter(|&id| is_product(&graph[id]) && Some(id) != last);
    let weighted = products.map(|id| &graph[id]).filter(|node| {
        node.inputs.iter().any(|&input| {
            matches!(
                graph.producer(graph.viewed(input)).op,
                CoreOp::Constant(_) | CoreOp::Read(_) | CoreOp::Input(_)
            )
        })
    });
    let wasted = |&(op, count): &(&Op, usize)| {
        deployed_ms(op) * (1.0 - count as f64 / count.next_multiple_of(lanes) as f64)
    };
    let mut found: Vec<_> = weighted.filter_map(channels).collect();
    found.sort_by(|a, b| wasted(b).total_cmp(&wasted(a)));
    let Some(&(_, count)) = found.first() else { return Vec::new() };
    let ops: Vec<_> = found.iter().map(|&(op, _)| op).collect();
    let text = format!(
        "The channels of {} layers are no multiple of {lanes}, and so leave the vector units partly idle; at {} try {} in place of {count}.",
        ops.len(),
        places(&ops[..1]),
        count / lanes * lanes,
    );
    let idea = Idea::new(AdviceKind::Shape, text, "The model must be trained again.", &ops);
    vec![Idea { estimate: case.estimate(found.iter().map(wasted).sum()), ..idea }]
}

fn is_product(node: &Node) -> bool {
    matches!(node.op, CoreOp::Contraction(_) | CoreOp::Convolution(_))
}

/// A result with a row over a whole vocabulary for each position.
pub(super) fn every_position(case: &Case) -> Vec<Idea> {
    const SMALLEST_VOCABULARY: usize = 1000;
    let graph = case.graph;
    let idea = |&result: &opscope_runtime::ValueId| {
        let &[_, positions, vocabulary] = &graph.ty(result).shape[..] else { return None };
        (positions > 1 && vocabulary >= SMALLEST_VOCABULARY).then_some(())?;
        let (mut node, mut origins) = (graph.producer(result), Vec::new());
        while matches!(node.op, CoreOp::Map(_) | CoreOp::View(_) | CoreOp::Copy) {
            origins.push(node.origin);
            let whole =
                |&&input: &&_| graph.ty(graph.viewed(input)).count() == graph.ty(result).count();
            node = graph.producer(*node.inputs.iter().find(whole)?);
        }
        let CoreOp::Contraction(_) = node.op else { return None };
        // Hidden states are no wider than what they are made from.
        let widths =
            graph.types(&node.inputs[..2]).into_iter().flat_map(|ty| ty.shape.iter().copied());
        widths
            .filter(|&width| width != vocabulary)
            .all(|width| 4 * width <= vocabulary)
            .then_some(())?;
        let ops = case.ops(origins.into_iter().chain([node.origin]), deployed_ms);
        let text = format!(
            "The logits of all {positions} positions are computed at {}; if you use only the last, slice the hidden states before that product.",
            places(&ops[..1.min(ops.len())])
        );
        let all_ms: f64 = ops.iter().map(|op| deployed_ms(op)).sum();
        // One row still reads all the weights, which takes about as long as multiplying eight.
        let estimate = case.estimate(all_ms * (1.0 - (8.0 / positions as f64).min(1.0)));
        Some(Idea {
            estimate,
            ..Idea::new(
                AdviceKind::UnusedResult,
                text,
                "The other positions are no longer scored.",
                &ops,
            )
        })
    };
    graph.results.iter().filter_map(idea).collect()
}

pub(super) fn batch_padding(case: &Case) -> Vec<Idea> {
    let (share, lost_ms) = case.run.padding();
    let text = format!(
        "{} of the batched rows are padding; allow batch sizes closer to those that occur.",
        percent(share)
    );
    let estimate = case.estimate_of(lost_ms, case.run.op_time_ms(), super::AS_WRITTEN_PLAN);
    vec![Idea { estimate, ..Idea::new(AdviceKind::Shape, text, "", &[]) }]
}
