//! Folded stacks: a line of frames joined by semicolons, then their nanoseconds.

use std::collections::BTreeMap;

use crate::analysis::flame::Stacking;
use crate::export::nanoseconds;
use crate::{Run, printable};

pub(super) fn write(run: &Run, stacking: Stacking) -> String {
    let mut stacks = BTreeMap::<String, f64>::new();
    let whose = run.headline();
    for op in run.ops.iter().filter(|op| nanoseconds(whose.time_ms(op)) > 0) {
        let frames: Vec<_> = stacking
            .stack(op, &op.op)
            .iter()
            .map(|frame| printable(frame).replace(';', ","))
            .collect();
        *stacks.entry(frames.join(";")).or_default() += whose.time_ms(op);
    }
    stacks.into_iter().map(|(stack, ms)| format!("{stack} {}\n", nanoseconds(ms))).collect()
}
