//! LiteRT, as a flatbuffer and as the tfl dialect.
//!
//! Products and pools of 8-bit integers have kernels of their own. Other quantized ops compute on the
//! real numbers that their operands stand for, in one pass, or only move what is stored.

mod activation;
mod arrange;
mod convolution;
mod custom;
mod elementwise;
mod flow;
mod language;
mod lookup;
mod lstm;
mod mediapipe;
mod pool;
mod product;
mod quantized;
mod recurrent;
mod reduce;
mod signal;
mod state;
mod text;

use opscope_ir::{Domain, Op};

use crate::dialect::FrontEnd;
use crate::table::{Dialect, Family, Rule};

const FAMILIES: &[Family] = &[
    activation::ON_REALS,
    arrange::OPS,
    convolution::OPS,
    custom::OPS,
    elementwise::ON_REALS,
    elementwise::OPS,
    flow::OPS,
    language::OPS,
    lookup::OPS,
    lstm::OPS,
    mediapipe::OPS,
    pool::OPS,
    product::OPS,
    quantized::OPS,
    recurrent::OPS,
    reduce::ON_REALS,
    reduce::OPS,
    signal::OPS,
    state::OPS,
    text::OPS,
];

pub(crate) struct LiteRt;

impl FrontEnd for LiteRt {
    fn title(&self) -> &'static str {
        "TFLite"
    }

    fn names(&self) -> &'static [&'static str] {
        &["tfl", "quantfork"]
    }

    fn families(&self) -> Vec<Family> {
        FAMILIES.to_vec()
    }

    /// LiteRT derives every result's shape from the operands, whatever the file stores.
    fn may_be_resized(&self) -> bool {
        true
    }

    /// The tables have the `tfl` dialect's names without the prefix, and a custom op as `@code`.
    /// Flex operators are TensorFlow's ops, and the `STABLEHLO_` ones those of StableHLO.
    fn rule(&self, op: &Op) -> Option<Rule> {
        if op.is_in("tfl", Domain::FLEX) {
            return Dialect::TensorFlow.rule(op.name.strip_prefix("Flex")?);
        }
        if op.is_in("tfl", Domain::CUSTOM) || &*op.name == "tfl.custom" {
            let code = op.attributes.str("custom_code")?;
            return match code.strip_prefix("Flex") {
                Some(name) => Dialect::TensorFlow.rule(name),
                None => Dialect::LiteRt.rule(&format!("@{code}")),
            };
        }
        if op.dialect() == "quantfork" {
            return Dialect::LiteRt.rule(&op.name);
        }
        let name = op.short_name().to_lowercase();
        Dialect::LiteRt
            .rule(&name)
            .or_else(|| Dialect::StableHlo.rule(name.strip_prefix("stablehlo_")?))
    }
}
