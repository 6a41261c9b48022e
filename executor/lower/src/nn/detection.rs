//! A detector's last step: from boxes with a score for each class to a short list of objects.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::Work;
use opscope_runtime::{Builder, OpKind, Result, ValueId, ensure};

use super::boxes::Suppression;
use super::dimensions;
use crate::algebra::formula;
use crate::objects::call::{Effort, on_tensors};

/// Which boxes compete with each other.
#[derive(Clone, Copy)]
pub(crate) enum Rivals {
    /// Those of one class. Of all that survive, the `most` with the best scores are listed.
    WithinClass { most: usize },
    /// All, by their best class. Each that survives has `rows` rows, for its best classes.
    AcrossClasses { rows: usize },
}

#[derive(Clone, Copy)]
pub(crate) struct Detector {
    pub suppression: Suppression,
    pub rivals: Rivals,
    /// The length of the list, which is filled up with zeros.
    pub length: usize,
}

#[derive(Clone, Copy, Default)]
struct Object {
    corners: [f64; 4],
    class: usize,
    score: f32,
}

/// Corners from `[y, x, height, width]` offsets against anchors of that form, along the last axis.
/// The offsets were multiplied by `scales`.
pub(crate) fn corners_from_anchors(
    b: &mut Builder,
    [offsets, anchors]: [ValueId; 2],
    scales: [f32; 4],
) -> Result<ValueId> {
    let scales = b.constant(Tensor::from_vec([4], scales.to_vec()));
    let offsets = b.divide(offsets, scales)?;
    let mut half = |x, start| b.narrow(x, b.rank(x) - 1, start, 2);
    let (shift, growth) = (half(offsets, 0)?, half(offsets, 2)?);
    let (centre, size) = (half(anchors, 0)?, half(anchors, 2)?);
    let centre = formula(b, [shift, size, centre], |[shift, size, centre]| shift * size + centre)?;
    let reach = formula(b, [growth, size], |[growth, size]| growth.exp() * 0.5 * size)?;
    let corners = [b.subtract(centre, reach)?, b.add(centre, reach)?];
    b.concatenate(&corners, b.rank(centre) - 1)
}

impl Detector {
    /// From `[batch, boxes, 1 or classes, 4]` and `[batch, boxes, classes]`: the corners, scores and
    /// classes of the objects, all `f32`, and the number of boxes that each image keeps.
    pub fn detect(self, b: &mut Builder, [corners, scores]: [ValueId; 2]) -> Result<[ValueId; 4]> {
        let ([batch, boxes, classes], shape) = (dimensions(b, scores)?, dimensions(b, corners)?);
        ensure!(
            classes > 0 && [1, classes].map(|each| [batch, boxes, each, 4]).contains(&shape),
            "the boxes {} do not fit the scores {}",
            b.ty(corners),
            b.ty(scores)
        );
        b.describe(OpKind::NonMaxSuppression);
        let (each, length) = (shape[2], self.length);
        let list = TensorType::new(DType::F32, [batch, length]);
        let types = [
            TensorType::new(DType::F32, [batch, length, 4]),
            list.clone(),
            list,
            TensorType::new(DType::I32, [batch]),
        ];
        let results = types.iter().cloned().map(Into::into).collect();
        // Every score is compared once. How many overlaps are needed depends on the scores.
        let work = Work::flops(b.ty(scores).count(), 1);
        let run = on_tensors(Effort::Counted(work), move |call| {
            call.allow(batch.saturating_mul(length))?;
            let floats =
                |index| Ok::<_, opscope_runtime::Error>(call.tensor(index)?.values::<f32>());
            let (corners, scores) =
                (floats(0)?.unwrap_or_default(), floats(1)?.unwrap_or_default());
            let (mut objects, mut counts) = (Vec::new(), Vec::new());
            for image in 0..batch {
                let corners = &corners.as_chunks().0[image * boxes * each..][..boxes * each];
                let scores = &scores[image * boxes * classes..][..boxes * classes];
                let (found, count) = self.find(corners, each, scores, classes);
                objects.extend(found);
                objects.resize((image + 1) * length, Object::default());
                counts.push(count as i32);
            }
            let all = objects.iter();
            let columns: [Vec<f32>; 3] = [
                all.clone().flat_map(|object| object.corners.map(|at| at as f32)).collect(),
                all.clone().map(|object| object.score).collect(),
                all.map(|object| object.class as f32).collect(),
            ];
            let lists =
                types.iter().zip(columns).map(|(ty, all)| Tensor::from_vec(&*ty.shape, all));
            Ok(lists.chain([Tensor::from_vec([batch], counts)]).collect())
        });
        let operands = [b.convert(corners, DType::F32)?, b.convert(scores, DType::F32)?];
        let results = b.routine(run, &operands, results);
        Ok([results[0], results[1], results[2], results[3]])
    }

    /// The objects of one image, whose boxes have `each` sets of corners, and the boxes kept.
    fn find(
        &self,
        corners: &[[f32; 4]],
        each: usize,
        scores: &[f32],
        classes: usize,
    ) -> (Vec<Object>, usize) {
        let of_class = |class: usize| -> Vec<_> {
            corners.chunks(each).map(|sets| sets[class % each].map(f64::from)).collect()
        };
        let best_first = |a: &Object, b: &Object| b.score.total_cmp(&a.score);
        let (mut boxes, mut objects) = (of_class(0), Vec::new());
        match self.rivals {
            Rivals::WithinClass { most } => {
                // No class can have more on the list than the list holds.
                let suppression =
                    Suppression { most: self.suppression.most.min(most), ..self.suppression };
                for class in 0..classes {
                    if each > 1 {
                        boxes = of_class(class);
                    }
                    let column = scores.chunks(classes).map(|row| row[class].into()).collect();
                    objects.extend(suppression.keep(&boxes, column).into_iter().map(
                        |(index, score)| Object {
                            corners: boxes[index],
                            class,
                            score: score as f32,
                        },
                    ));
                }
                objects.sort_by(best_first);
                objects.truncate(most);
                let count = objects.len();
                (objects, count)
            }
            Rivals::AcrossClasses { rows } => {
                let best =
                    |row: &[f32]| row.iter().copied().fold(f32::NEG_INFINITY, f32::max).into();
                let kept =
                    self.suppression.keep(&boxes, scores.chunks(classes).map(best).collect());
                for &(index, _) in &kept {
                    let row = scores[index * classes..][..classes].iter().enumerate();
                    let mut ranked: Vec<_> = row
                        .map(|(class, &score)| Object { corners: boxes[index], class, score })
                        .collect();
                    ranked.sort_by(best_first);
                    ranked.resize(rows, Object::default());
                    objects.extend(ranked);
                }
                (objects, kept.len())
            }
        }
    }
}
