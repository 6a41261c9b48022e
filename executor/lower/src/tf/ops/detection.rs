//! Non-maximum suppression of a batch, class by class.

use opscope_runtime::{Builder, Result, ValueId};

use crate::algebra::formula;
use crate::nn::boxes::Suppression;
use crate::nn::detection::{Detector, Rivals};
use crate::nn::dimensions;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::Many;

pub(super) const OPS: Family = &[("CombinedNonMaxSuppression", Many(combined))];

fn combined(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (corners, scores) = (op.input(0)?, op.input(1)?);
    let [each, all, overlap, least] = [2, 3, 4, 5].map(|index| op.constant_scalar(b, index));
    let (each, mut length) = (size_of(each?.to_i64())?, size_of(all?.to_i64())?);
    if op.flag("pad_per_class") {
        length = length.min(each.saturating_mul(dimensions::<3>(b, scores)?[2]));
    }
    let suppression =
        Suppression { most: each, overlap: overlap?.to_f64(), least: least?.to_f64(), sigma: 0.0 };
    let detector = Detector { suppression, rivals: Rivals::WithinClass { most: length }, length };
    let mut results = detector.detect(b, [corners, scores])?;
    if op.attributes.bool("clip_boxes").unwrap_or(true) {
        results[0] = formula(b, [results[0]], |[corners]| corners.clamp(0.0, 1.0))?;
    }
    Ok(results.to_vec())
}
