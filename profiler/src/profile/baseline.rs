//! Which rewrites the user's own runtime is known to make. `docs/fusion.md` has the table and its sources.

use std::collections::BTreeMap;
use std::ops::Range;

use opscope_reports::{Baseline, InBaseline};
use opscope_runtime::{Activation, OriginId, Rewrite, RewriteKind};

use super::parts::{Part, Role};

/// What a baseline does with one site.
pub(super) struct Judgement {
    pub makes: InBaseline,
    /// Where it makes only part of the rewrite: the ops of each kernel into which it joins several.
    pub kernels: Vec<Vec<OriginId>>,
    pub note: &'static str,
}

/// How many of the first parts a runtime runs as one kernel.
type Matcher = fn(&[Part], &Rewrite) -> usize;

/// `is_converted` says that the model is what the TFLite converter made.
pub(super) fn judge(
    baseline: Baseline,
    is_converted: bool,
    rewrite: &Rewrite,
    parts: &[Part],
) -> Judgement {
    let whole = |makes, note| Judgement { makes, kernels: Vec::new(), note };
    let (matcher, column): (Matcher, _) = match baseline {
        Baseline::None => return whole(InBaseline::No, ""),
        Baseline::TfLite if is_converted => {
            return whole(InBaseline::No, "The converter has run, and left these ops apart.");
        }
        Baseline::TensorFlow => (tensorflow, 0),
        Baseline::Xla => (xla, 1),
        Baseline::TfLite => (converter, 2),
        Baseline::OnnxRuntime => (onnx_runtime, 3),
    };
    if let Some(known) = simplification(rewrite.kind) {
        return whole(if known[column] { InBaseline::Yes } else { InBaseline::No }, "");
    }
    let (mut kernels, mut start) = (Vec::<Range<usize>>::new(), 0);
    while start < parts.len() {
        let end = start + matcher(&parts[start..], rewrite).max(1);
        kernels.push(start..end);
        start = end;
    }
    let makes = match kernels.len() {
        // A lone op whose copy or broadcast is saved: only a compiler does that.
        0 | 1 if parts.len() <= 1 && baseline != Baseline::Xla => InBaseline::No,
        0 | 1 => InBaseline::Yes,
        count if count == parts.len() => InBaseline::No,
        _ => InBaseline::Partly,
    };
    let origins = |kernel: Range<usize>| parts[kernel].iter().map(|part| part.origin).collect();
    let kernels = kernels.into_iter().filter(|kernel| kernel.len() > 1).map(origins).collect();
    let has_product = parts.iter().any(|part| part.role.is_product());
    let note = match (baseline, has_product) {
        (Baseline::TensorFlow, true) => {
            "Grappler and oneDNN join a convolution or MatMul to the bias or batch norm right after it, and to a residual and an activation after a bias."
        }
        (Baseline::TensorFlow, false) => {
            "Without XLA it runs elementwise ops and reductions one by one, except for swish and a batch norm with Relu."
        }
        (Baseline::Xla, true) => {
            "It fuses the elementwise ops around a product with each other, but not into the product."
        }
        (Baseline::Xla, false) => {
            "It makes one loop of an elementwise chain, up to the next reduction."
        }
        (Baseline::OnnxRuntime, true) => {
            "It folds scales, biases and batch norm into a convolution or a product of two matrices, and joins a plain activation to either, and a residual to a convolution."
        }
        (Baseline::OnnxRuntime, false) => {
            "It runs elementwise ops and reductions one by one, except for GELU, swish and a layer norm with its residual."
        }
        _ => {
            "It folds scales, biases, batch norm and Relu into a product, and has single ops for softmax, GELU and hard swish."
        }
    };
    Judgement { makes, kernels, note }
}

/// What the user's runtime was seen to do. `kernels` has, for each op of a site, the runtime's kernel
/// that stands for it, if one does.
pub(super) fn seen(rewrite: &Rewrite, kernels: &[(OriginId, Option<u32>)]) -> Judgement {
    let mut joined = BTreeMap::<u32, Vec<OriginId>>::new();
    for (origin, kernel) in kernels.iter().filter_map(|&(origin, kernel)| Some((origin, kernel?))) {
        joined.entry(kernel).or_default().push(origin);
    }
    let makes = match joined.len() {
        0 => InBaseline::Yes,
        count if count == kernels.len() => InBaseline::No,
        1 if !rewrite.kind.is_simplification() => InBaseline::Yes,
        _ => InBaseline::Partly,
    };
    Judgement {
        makes,
        kernels: joined.into_values().filter(|ops| ops.len() > 1).collect(),
        note: "",
    }
}

/// Whether TensorFlow, XLA, the TFLite converter and ONNX Runtime make a simplification.
fn simplification(kind: RewriteKind) -> Option<[bool; 4]> {
    use RewriteKind::*;
    Some(match kind {
        ConstantFolding | CommonSubexpression | Identity | TransposePair => [true; 4],
        DeadCode | DivisionByConstant | SingleInput => [true, true, true, false],
        CastPair => [false, true, false, true],
        LoopInvariant => [false, true, false, false],
        HoistedWeights => [false, false, true, false],
        ConversionPair | ConvertedConstant => [true, false, false, false],
        Attention | SiblingContractions | Epilogue | FoldedPad | FoldedLayout => return None,
        Softmax | LayerNorm | RmsNorm | Reduction | ElementwiseChain => return None,
        BatchNormActivation | BatchNormGradient | OptimizerUpdate => return None,
        SeparableConvolution | GatedConvolution => return None,
        IntegerKernel => [false, false, false, true],
    })
}

/// Takes parts from the front of a site, as long as each follows the one before it.
struct Cursor<'a> {
    parts: &'a [Part],
    activation: Option<Activation>,
    taken: usize,
}

impl Cursor<'_> {
    fn new<'a>(parts: &'a [Part], rewrite: &Rewrite) -> Cursor<'a> {
        Cursor { parts, activation: rewrite.activation, taken: 0 }
    }

    fn take(&mut self, roles: &[Role]) -> bool {
        let fits = |part: &Part| roles.contains(&part.role) && (self.taken == 0 || part.follows);
        let is_taken = self.parts.get(self.taken).is_some_and(fits);
        self.taken += usize::from(is_taken);
        is_taken
    }

    /// Takes the rest, if that is one of these activations.
    fn activate(&mut self, known: &[Activation]) {
        if self.activation.is_some_and(|activation| known.contains(&activation))
            && self.take(&[Role::Activation])
        {
            self.taken = self.parts.len();
        }
    }
}

const SCALES: [Role; 2] = [Role::Scale(true), Role::Scale(false)];

/// Grappler's remapper and constant folding, and the layout pass of oneDNN.
fn tensorflow(parts: &[Part], rewrite: &Rewrite) -> usize {
    use Activation::*;
    const PLAIN: [Activation; 4] = [Relu, Relu6, Elu, LeakyRelu];
    let mut at = Cursor::new(parts, rewrite);
    match parts {
        [Part { role: Role::Pad, .. }, Part { role: Role::Convolution, .. }, ..]
        | [
            Part { role: Role::Layout, .. },
            Part { role: Role::Matrix | Role::BatchedMatrix, .. },
            ..,
        ] => at.taken = 1,
        _ => {}
    }
    if at.take(&[Role::Convolution]) {
        at.take(&[Role::Scale(true)]);
        if at.take(&[Role::BatchNorm]) {
            at.activate(&PLAIN);
        } else if at.take(&[Role::Bias]) {
            if !at.take(&[Role::Residual]) {
                at.activate(&[Swish, HardSwish]);
            }
            at.activate(&PLAIN);
        }
    } else if at.take(&[Role::Depthwise]) {
        if at.take(&[Role::Bias]) {
            at.activate(&PLAIN);
        }
    } else if at.take(&[Role::Matrix]) {
        if at.take(&[Role::Bias]) && !at.take(&[Role::Residual]) {
            at.activate(&[Relu, Relu6, Elu, LeakyRelu, Tanh, Sigmoid, Gelu, GeluTanh]);
        }
    } else if at.take(&[Role::BatchedMatrix]) {
        if at.take(&SCALES) {
            at.take(&[Role::Bias, Role::Residual]);
        }
    } else if at.take(&[Role::BatchNorm]) {
        at.activate(&[Relu]);
    } else {
        at.activate(&[Swish]);
    }
    at.taken
}

/// The CPU compiler's loop fusion, and its folding of pads and transposes into products.
fn xla(parts: &[Part], _: &Rewrite) -> usize {
    match parts {
        [
            Part { role: Role::Pad, .. },
            Part { role: Role::Convolution | Role::Depthwise, .. },
            ..,
        ] => 2,
        [Part { role: Role::Layout, .. }, next, ..] if next.role.is_product() => 2,
        _ => {
            let is_looped = |part: &&Part| !part.role.is_product() && part.role != Role::Other;
            let looped = &parts[..parts.iter().take_while(is_looped).count()];
            let reduction = looped.iter().position(|part| part.role == Role::Reduction);
            reduction.map_or(looped.len(), |position| position + 1)
        }
    }
}

/// The converter freezes variables, so every scale and bias is a constant to it.
fn converter(parts: &[Part], rewrite: &Rewrite) -> usize {
    use Activation::*;
    let mut at = Cursor::new(parts, rewrite);
    if rewrite.kind == RewriteKind::Softmax && parts[0].role == Role::Reduction {
        return parts.len();
    }
    if at.take(&[Role::Convolution, Role::Depthwise, Role::Matrix]) {
        while at.take(&SCALES) || at.take(&[Role::Bias, Role::BatchNorm]) {}
        at.activate(&[Relu, Relu6]);
    } else if at.take(&SCALES) || at.take(&[Role::Bias, Role::BatchNorm, Role::Residual]) {
        at.activate(&[Relu, Relu6]);
    } else {
        at.activate(&[Gelu, GeluTanh, HardSwish]);
    }
    at.taken
}

/// Its graph transformers at the default level, with the blocked layout of x86 processors.
fn onnx_runtime(parts: &[Part], rewrite: &Rewrite) -> usize {
    use Activation::*;
    const CONVOLUTIONS: [Role; 2] = [Role::Convolution, Role::Depthwise];
    let mut at = Cursor::new(parts, rewrite);
    if matches!(parts, [Part { role: Role::Pad, .. }, next, ..] if CONVOLUTIONS.contains(&next.role))
    {
        at.taken = 1;
    }
    if at.take(&CONVOLUTIONS) {
        while at.take(&[Role::Scale(true), Role::Bias, Role::BatchNorm]) {}
        at.take(&[Role::Residual]);
        at.activate(&[Relu, Relu6, LeakyRelu, Sigmoid, Tanh]);
    } else if parts[0].rank == 2 && at.take(&[Role::Matrix]) {
        at.take(&[Role::Bias, Role::BatchNorm]);
        at.activate(&[Relu, LeakyRelu, Elu, Sigmoid, Tanh]);
    } else if at.take(&[Role::Matrix, Role::BatchedMatrix]) {
        at.take(&[Role::Scale(true)]);
    } else if rewrite.kind == RewriteKind::LayerNorm {
        at.take(&[Role::Bias]);
        at.take(&[Role::Residual]);
        return if at.take(&[Role::Reduction]) { parts.len() } else { 1 };
    } else if at.take(&[Role::Bias]) {
        at.activate(&[Gelu]);
    } else {
        at.activate(&[Gelu, Swish]);
    }
    at.taken
}
