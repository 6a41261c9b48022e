//! What lowering found an op to be, in the words by which a condition asks in any dialect.

use opscope_runtime::ops::{Direction, WindowAxis};
use opscope_runtime::{Interpolation, OpKind};
use serde::Deserialize;

use super::file::Literal;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Convolution,
    TransposedConvolution,
    Matmul,
    Einsum,
    Attention,
    Recurrent,
    Pool,
    Resize,
    BatchNorm,
    LayerNorm,
    Softmax,
    Activation,
}

impl Kind {
    pub fn of(kind: &OpKind) -> Option<Kind> {
        Some(match kind {
            OpKind::Convolution { direction: Direction::Forward, .. } => Kind::Convolution,
            OpKind::Convolution { direction: Direction::InputGradient, .. } => {
                Kind::TransposedConvolution
            }
            OpKind::MatMul { .. } => Kind::Matmul,
            OpKind::Einsum => Kind::Einsum,
            OpKind::Attention => Kind::Attention,
            OpKind::Recurrent => Kind::Recurrent,
            OpKind::Pool(_) => Kind::Pool,
            OpKind::Resize(_) => Kind::Resize,
            OpKind::BatchNorm { .. } => Kind::BatchNorm,
            OpKind::LayerNorm => Kind::LayerNorm,
            OpKind::Softmax => Kind::Softmax,
            OpKind::Activation(_) => Kind::Activation,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Parameter {
    Kernel,
    Stride,
    Dilation,
    Padding,
    Groups,
    StridePastKernel,
    DilationDifference,
    Interpolation,
    Training,
}

impl Parameter {
    /// What a reason calls it.
    pub fn title(self) -> &'static str {
        match self {
            Parameter::Kernel => "kernel size",
            Parameter::Stride => "stride",
            Parameter::Dilation => "dilation",
            Parameter::Padding => "padding",
            Parameter::Groups => "number of groups",
            Parameter::StridePastKernel => "stride less its kernel size",
            Parameter::DilationDifference => "difference in dilation between axes",
            Parameter::Interpolation => "interpolation",
            Parameter::Training => "training mode",
        }
    }

    /// One for each axis where it has axes, and none for an op that does not have it.
    pub fn values(self, kind: &OpKind) -> Vec<Literal> {
        let window = match kind {
            OpKind::Convolution { window, .. } => &window[..],
            OpKind::Pool(pool) => &pool.window,
            _ => &[],
        };
        let each = |value: &dyn Fn(&WindowAxis) -> usize| {
            window.iter().map(|axis| Literal::Number(value(axis) as f64)).collect()
        };
        match (self, kind) {
            (Parameter::Kernel, _) => each(&|axis| axis.size),
            (Parameter::Stride, _) => each(&|axis| axis.stride),
            (Parameter::Dilation, _) => each(&|axis| axis.dilation),
            (Parameter::Padding, _) => each(&|axis| axis.before.max(axis.after)),
            (Parameter::StridePastKernel, _) => each(&|axis| axis.stride.saturating_sub(axis.size)),
            (Parameter::DilationDifference, _) => {
                each(&|axis| axis.dilation.abs_diff(window[0].dilation))
            }
            (Parameter::Groups, OpKind::Convolution { groups, .. }) => {
                vec![Literal::Number(*groups as f64)]
            }
            (Parameter::Training, OpKind::BatchNorm { is_training }) => {
                vec![Literal::Flag(*is_training)]
            }
            (Parameter::Interpolation, OpKind::Resize(how)) => {
                let word = match how {
                    Interpolation::Nearest => "nearest",
                    Interpolation::Linear => "linear",
                    Interpolation::Cubic => "cubic",
                    Interpolation::Area => "area",
                    Interpolation::Filtered => "filtered",
                };
                vec![Literal::Word(word.into())]
            }
            _ => Vec::new(),
        }
    }
}
