//! Non-maximum suppression.

use opscope_runtime::Result;

use crate::common::open_ended::suppress;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("NonMaxSuppression", General(non_max_suppression)),
    ("NonMaxSuppressionV2", General(non_max_suppression)),
    ("NonMaxSuppressionV3", General(non_max_suppression)),
    ("NonMaxSuppressionV4", General(non_max_suppression)),
    ("NonMaxSuppressionV5", General(non_max_suppression)),
];

/// The soft form has no limit on the overlap.
fn non_max_suppression(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let stated = op.attributes.float("iou_threshold").unwrap_or(0.5);
    let overlap = move |given: Option<f64>, sigma| {
        if sigma > 0.0 { f64::INFINITY } else { given.unwrap_or(stated) }
    };
    suppress(lowerer, op, op.flag("pad_to_max_output_size"), overlap)
}
