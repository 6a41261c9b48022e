//! ONNX, with the ops that ONNX Runtime's optimizers and quantizers write.
//!
//! Rows of the default domain have bare names, and all others whole ones. An argument that was an
//! attribute in one version and is an operand in the next needs no second row: see [`Node::list`].

mod activation;
mod arrange;
mod attention;
mod control;
mod convolution;
mod elementwise;
mod functions;
mod fused_attention;
mod generate;
mod indexing;
mod linear_attention;
mod loss;
mod ml;
mod ngrams;
mod node;
mod normalization;
mod packing;
mod pool;
mod product;
mod qlinear;
mod quantize;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sampling;
mod search;
mod sequence;
mod signal;
mod slice;
mod strings;

use std::sync::Arc;

use opscope_import::onnx::{CALLEE, DEFAULT_DOMAIN};
use opscope_ir::{Module, Op};
use opscope_runtime::{Error, Result};

use crate::dialect::FrontEnd;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::{Dialect, Family, Rule};
use crate::value::Value;
use node::Node;

/// The newest version of the default domain that the rules were written for.
const NEWEST_OPSET: u32 = 29;

pub(crate) struct Onnx;

impl FrontEnd for Onnx {
    fn title(&self) -> &'static str {
        "ONNX"
    }

    fn names(&self) -> &'static [&'static str] {
        &["onnx"]
    }

    fn families(&self) -> Vec<Family> {
        vec![
            activation::OPS,
            arrange::OPS,
            attention::OPS,
            control::OPS,
            convolution::OPS,
            elementwise::OPS,
            fused_attention::OPS,
            generate::OPS,
            indexing::OPS,
            linear_attention::OPS,
            loss::OPS,
            ml::features::OPS,
            ml::linear::OPS,
            ml::svm::OPS,
            ml::trees::OPS,
            ngrams::OPS,
            normalization::OPS,
            packing::OPS,
            pool::OPS,
            product::OPS,
            qlinear::OPS,
            quantize::OPS,
            random::OPS,
            recurrent::OPS,
            reduce::OPS,
            resize::OPS,
            sampling::OPS,
            search::OPS,
            sequence::OPS,
            signal::OPS,
            slice::OPS,
            strings::OPS,
        ]
    }

    fn rule(&self, op: &Op) -> Option<Rule> {
        if functions::has_references(op) {
            return Some(Rule::General(functions::unresolved));
        }
        match domain(op) {
            _ if op.attributes.get(CALLEE).is_some() => Some(Rule::General(functions::call)),
            DEFAULT_DOMAIN if op.synthetic && op.short_name() == "NoValue" => {
                Some(Rule::General(|_, _| Ok(vec![Value::Token])))
            }
            DEFAULT_DOMAIN => Dialect::Onnx.rule_at(op.short_name(), op.version()),
            "com.microsoft.nchwc" => Some(Rule::General(blocked_layout)),
            _ => Dialect::Onnx.rule_at(&op.name, op.version()),
        }
    }

    fn declares_exact_shapes(&self, _: &Op) -> bool {
        false
    }

    fn overload<'m>(
        &self,
        lowerer: &mut Lowerer<'m>,
        _: Rule,
        op: &Source<'m>,
    ) -> Result<Option<Vec<Value>>> {
        let version = op.op().version();
        if domain(op.op()) == DEFAULT_DOMAIN && version > NEWEST_OPSET {
            lowerer.notice(format!(
                "The model has opset {version}, and is run as opset {NEWEST_OPSET}, the newest known."
            ));
        }
        Ok(None)
    }

    fn prepare(&self, module: &Arc<Module>) -> Option<Arc<Module>> {
        functions::specialised(module).map(Arc::new)
    }
}

fn domain(op: &Op) -> &str {
    op.domain.as_ref().map_or("", |domain| &domain.name)
}

/// The file does not say how wide the blocks of channels are in which the weights are stored.
fn blocked_layout(_: &mut Lowerer, _: &Source) -> Result<Vec<Value>> {
    Err(Error::unsupported(
        "its layout is that of the processor that optimized it; give the original model, or save it \
         with ORT_ENABLE_EXTENDED",
    ))
}
