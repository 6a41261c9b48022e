//! Lowers a program to the `tfrt_fallback_async` dialect.

mod cost;
mod emit;
mod flow;
mod hoist;
mod streams;

use opscope_ir::{Attribute, Module};
use opscope_lower::{Options, RESOURCE_INITIALIZER};
use opscope_runtime::Result;

use self::emit::Emitter;
use crate::measured::{Rate, Timing, by_key, unmeasured_notice};
use crate::program::Program;

/// Work below this cost is not worth a thread of its own.
const COST_THRESHOLD: i64 = 1024;

pub(crate) fn module(
    mut program: Program,
    options: &Options,
    timings: &[Timing],
    notices: &mut Vec<String>,
) -> Result<Module> {
    let sizes = cost::sizes(&program, options)?;
    hoist::hoist(&mut program);

    let emit = |rate| {
        let mut emitter = Emitter::new(&program, &sizes, by_key(timings));
        emitter.rate = rate;
        if !program.initializer.nodes.is_empty() {
            emitter.function(RESOURCE_INITIALIZER, &program.initializer)?;
        }
        let mut functions = program.functions.iter().rev();
        functions.try_for_each(|(name, function)| emitter.function(name, function)).map(|_| emitter)
    };
    let mut emitter = emit(None)?;
    // The costs decide the streams, so the text is made again once the rate is known.
    if let Some(notice) = unmeasured_notice(&emitter.costs).filter(|_| !timings.is_empty()) {
        notices.push(notice);
        emitter = emit(Some(Rate::of(&emitter.costs)?))?;
    }
    if emitter.has_moved_ops {
        notices.push("Ops that were placed on another device are placed on the CPU.".into());
    }
    let mut attributes = program.attributes.clone();
    attributes.set("tfrt.cost_threshold", Attribute::int(COST_THRESHOLD));
    Ok(emitter.finish(attributes))
}
