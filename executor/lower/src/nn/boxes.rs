//! Non-maximum suppression.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy)]
pub(crate) struct Suppression {
    /// The most boxes to keep.
    pub most: usize,
    /// A box goes if its intersection over union with a better one is greater than this.
    pub overlap: f64,
    /// A box needs a score that is greater than this.
    pub least: f64,
    /// If positive, a smaller overlap lowers the score.
    pub sigma: f64,
}

impl Suppression {
    /// The indices and scores of the boxes that are kept, best first.
    pub fn keep(&self, boxes: &[[f64; 4]], mut scores: Vec<f64>) -> Vec<(usize, f64)> {
        let rank = |score: f64| score.to_bits() as i64 ^ (score.to_bits() as i64 >> 63 & i64::MAX);
        // With each box, the number of kept boxes that it has been compared with.
        let candidates = (0..boxes.len()).filter(|&index| scores[index] > self.least);
        let mut queue: BinaryHeap<_> =
            candidates.map(|index| (rank(scores[index]), Reverse(index), 0)).collect();
        let mut kept: Vec<(usize, f64)> = Vec::new();
        while let Some((_, Reverse(index), compared)) =
            queue.pop().filter(|_| kept.len() < self.most)
        {
            let overlaps =
                || kept[compared..].iter().map(|&(other, _)| overlap(boxes[index], boxes[other]));
            if overlaps().any(|iou| iou > self.overlap) {
                continue;
            }
            let weight = match self.sigma > 0.0 {
                true => overlaps().map(|iou| (-0.5 * iou * iou / self.sigma).exp()).product(),
                false => 1.0,
            };
            scores[index] *= weight;
            if weight == 1.0 {
                kept.push((index, scores[index]));
            } else if scores[index] > self.least {
                queue.push((rank(scores[index]), Reverse(index), kept.len()));
            }
        }
        kept
    }
}

/// The intersection over the union of boxes given by any two opposite corners.
fn overlap(first: [f64; 4], second: [f64; 4]) -> f64 {
    let ends = |corners: [f64; 4], axis: usize| {
        (corners[axis].min(corners[axis + 2]), corners[axis].max(corners[axis + 2]))
    };
    let shared = |a, b, axis| {
        (ends(a, axis).1.min(ends(b, axis).1) - ends(a, axis).0.max(ends(b, axis).0)).max(0.0)
    };
    let area = |a, b| shared(a, b, 0) * shared(a, b, 1);
    match area(first, second) {
        both if both > 0.0 => both / (area(first, first) + area(second, second) - both),
        _ => 0.0,
    }
}
