//! The custom ops that LiteRT itself has kernels for.

use opscope_ir::DType;
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::quantized::real_operand;
use crate::common::audio::{audio_spectrogram, mfcc};
use crate::nn::boxes::Suppression;
use crate::nn::detection::{Detector, Rivals, corners_from_anchors};
use crate::nn::dimensions;
use crate::nn::patches::{flat_indices, max_pool_with_indices};
use crate::nn::window::{Edges, Sliding, spatial};
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("@AudioSpectrogram", One(audio_spectrogram)),
    ("@MaxPoolWithArgmax", Many(max_pool_with_argmax)),
    // LiteRT reads the frequencies as integers.
    ("@Mfcc", One(|b, op| mfcc(b, op, f64::trunc))),
    ("@TFLite_Detection_PostProcess", Many(detections)),
];

/// Gives the corners, the classes, the scores and the count, all as floats.
fn detections(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (offsets, scores) = (real_operand(b, op, 0)?, real_operand(b, op, 1)?);
    let ([batch, boxes, _], [.., columns]) = (dimensions(b, offsets)?, dimensions::<3>(b, scores)?);
    // Key points may follow a box's offsets, and a background class may come first.
    let (offsets, anchors) = (b.narrow(offsets, 2, 0, 4)?, real_operand(b, op, 2)?);
    ensure!(b.shape(anchors) == [boxes, 4], "{} are no anchors for {boxes} boxes", b.ty(anchors));
    let size = |name| size_of(op.float(name)? as i64);
    let classes = size("num_classes")?;
    ensure!(
        matches!(columns.checked_sub(classes), Some(0 | 1)),
        "{} are no scores for {classes} classes",
        b.ty(scores)
    );
    let scores = b.narrow(scores, 2, columns - classes, classes)?;
    let number = |name| op.float(name).map(|number| number as f32);
    let scales = [number("y_scale")?, number("x_scale")?, number("h_scale")?, number("w_scale")?];
    let corners = corners_from_anchors(b, [offsets, anchors], scales)?;
    let corners = b.reshape(corners, &[batch, boxes, 1, 4])?;

    let (listed, rows) = (size("max_detections")?, size("max_classes_per_detection")?);
    let (most, rivals) = match op.flag("use_regular_nms") {
        true => (size("detections_per_class").unwrap_or(100), Rivals::WithinClass { most: listed }),
        false => (listed, Rivals::AcrossClasses { rows }),
    };
    let suppression = Suppression {
        most,
        overlap: number("nms_iou_threshold")?.into(),
        // A score that equals the threshold passes.
        least: f64::from(number("nms_score_threshold")?).next_down(),
        sigma: 0.0,
    };
    let detector = Detector { suppression, rivals, length: listed.saturating_mul(rows) };
    let [corners, scores, classes, count] = detector.detect(b, [corners, scores])?;
    Ok(vec![corners, classes, scores, b.convert(count, DType::F32)?])
}

fn max_pool_with_argmax(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let edges = match op.str("padding")? {
        "SAME" => Edges::Same,
        "VALID" => Edges::Valid,
        other => return Err(Error::invalid(format!("{other:?} is not a kind of padding"))),
    };
    let sliding =
        Sliding { strides: spatial(&op.sizes("strides")?).into(), dilations: vec![], edges };
    let (x, shape) = (op.input(0)?, b.shape(op.input(0)?));
    let window = sliding.window(&shape, spatial(&op.sizes("ksize")?))?;
    let indices = flat_indices(b, &shape, op.flag("include_batch_in_index"))?;
    let [maxima, places] = max_pool_with_indices(b, [x, indices], &window)?;
    Ok(vec![maxima, b.convert(places, DType::I32)?])
}
