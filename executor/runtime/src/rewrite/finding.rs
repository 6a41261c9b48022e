//! What the fuser did, or could not do, in terms of source ops.

use crate::OriginId;

/// Source ops that the fused plan joins or simplifies, or would like to.
///
/// No origin is in two applied rewrites, and each step that takes their place has one of them as its
/// origin. A blocked rewrite names the ops on both sides of the obstacle, whatever else they are in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rewrite {
    pub kind: RewriteKind,
    /// In program order.
    pub origins: Vec<OriginId>,
    pub activation: Option<Activation>,
    /// `None` if the rewrite was applied.
    pub obstacle: Option<Obstacle>,
}

/// Where several apply to one group of source ops, the first of them names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RewriteKind {
    /// Dequantize, a float op and quantize, as one kernel on 8-bit integers.
    IntegerKernel,
    Attention,
    /// A depthwise convolution and its neighbours, computed a band or a slice at a time.
    SeparableConvolution,
    /// A scale for each channel of each image, applied as a pointwise convolution reads them.
    GatedConvolution,
    SiblingContractions,
    /// Scale, bias, batch norm, residual and activation, applied to a contraction's result in cache.
    Epilogue,
    FoldedPad,
    Softmax,
    LayerNorm,
    RmsNorm,
    BatchNormActivation,
    BatchNormGradient,
    OptimizerUpdate,
    /// An elementwise chain with the reductions that it feeds.
    Reduction,
    ElementwiseChain,
    /// A transpose or broadcast that its consumer reads through strides.
    FoldedLayout,
    TransposePair,
    CastPair,
    /// A TFRT tensor that is converted to a tensor handle and back.
    ConversionPair,
    /// A TFRT constant that is made as one kind of handle, and converted to the other.
    ConvertedConstant,
    LoopInvariant,
    /// Depends only on constants and on variables that are never written.
    HoistedWeights,
    ConstantFolding,
    CommonSubexpression,
    DivisionByConstant,
    /// A `Pack` or concatenation of one input.
    SingleInput,
    /// Such as `x * 1`.
    Identity,
    DeadCode,
}

impl RewriteKind {
    pub fn is_simplification(self) -> bool {
        self >= RewriteKind::TransposePair
    }

    /// A noun phrase in lower case.
    pub fn name(self) -> &'static str {
        match self {
            RewriteKind::IntegerKernel => "QDQ pattern on an integer kernel",
            RewriteKind::Attention => "attention",
            RewriteKind::SeparableConvolution => "depthwise and pointwise convolution",
            RewriteKind::GatedConvolution => "channel gate with the convolution after it",
            RewriteKind::SiblingContractions => "products of one input",
            RewriteKind::Epilogue => "product with the ops after it",
            RewriteKind::FoldedPad => "folded pad",
            RewriteKind::Softmax => "softmax",
            RewriteKind::LayerNorm => "layer norm",
            RewriteKind::RmsNorm => "RMS norm",
            RewriteKind::BatchNormActivation => "batch norm with activation",
            RewriteKind::BatchNormGradient => "batch norm gradient with activation gradient",
            RewriteKind::OptimizerUpdate => "variable update in one pass",
            RewriteKind::Reduction => "chain into reduction",
            RewriteKind::ElementwiseChain => "elementwise chain",
            RewriteKind::FoldedLayout => "folded transpose or broadcast",
            RewriteKind::TransposePair => "transpose pair",
            RewriteKind::CastPair => "cast pair",
            RewriteKind::ConversionPair => "round trip of handle conversions",
            RewriteKind::ConvertedConstant => "constant with a handle conversion",
            RewriteKind::LoopInvariant => "loop invariant",
            RewriteKind::HoistedWeights => "hoisting from unwritten variables",
            RewriteKind::ConstantFolding => "constant folding",
            RewriteKind::CommonSubexpression => "common subexpression",
            RewriteKind::DivisionByConstant => "division as multiplication",
            RewriteKind::SingleInput => "pack of one input as reshape",
            RewriteKind::Identity => "algebraic identity",
            RewriteKind::DeadCode => "dead subexpression",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activation {
    Relu,
    Relu6,
    LeakyRelu,
    Elu,
    Gelu,
    GeluTanh,
    Swish,
    HardSwish,
    Sigmoid,
    Tanh,
}

impl Activation {
    pub fn name(self) -> &'static str {
        match self {
            Activation::Relu => "Relu",
            Activation::Relu6 => "Relu6",
            Activation::LeakyRelu => "LeakyRelu",
            Activation::Elu => "Elu",
            Activation::Gelu => "GELU",
            Activation::GeluTanh => "GELU (tanh)",
            Activation::Swish => "swish",
            Activation::HardSwish => "hard swish",
            Activation::Sigmoid => "sigmoid",
            Activation::Tanh => "tanh",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub reason: Reason,
    /// The op responsible, if an op is.
    pub culprit: Option<OriginId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    SecondConsumer,
    Fetched,
    Cast,
    LayoutChange,
    ControlDependency,
    WrittenVariable,
    /// Arguments that the user could freeze.
    WeightsNotConstant,
}

impl Reason {
    /// A clause in lower case.
    pub fn clause(self) -> &'static str {
        match self {
            Reason::SecondConsumer => "the intermediate result has a second consumer",
            Reason::Fetched => "the intermediate result is fetched",
            Reason::Cast => "a cast lies in between",
            Reason::LayoutChange => "a layout change lies in between",
            Reason::ControlDependency => "another op waits for the first by a control dependency",
            Reason::WrittenVariable => "a variable is written",
            Reason::WeightsNotConstant => "the weights are arguments, not constants",
        }
    }
}
