//! A tensor between two ops, as far as the file and the lowering know it.

use opscope_ir::{Dimensions, Tensor, Type};
use opscope_runtime::ops::Op;
use opscope_runtime::{Graph, Role, ValueId};

use crate::targets::element_word;

#[derive(Clone, Default)]
pub(crate) struct Value {
    /// Not a control edge, a token or an operand that is omitted.
    pub is_data: bool,
    /// As a target file spells it.
    pub element: Option<String>,
    pub is_constant: bool,
    pub stored: Option<Tensor>,
    /// The first scale and zero point, if it is quantized.
    pub quantization: Option<(f64, i64)>,
    /// Its shape is known only when the model runs.
    pub is_dynamic: bool,
    /// The lowering gave it a size that the file leaves open, and that a converter would too.
    pub is_open: bool,
    /// The position of the op that computes it.
    pub(super) producer: Option<usize>,
    pub(super) lowered: Option<ValueId>,
    dimensions: Option<Dimensions>,
    bits: Option<u32>,
}

impl Value {
    /// `element` serves where the declared type does not give one, as in a GraphDef.
    pub(super) fn declared(ty: &Type, element: Option<&Type>) -> Value {
        let typed = element.filter(|_| element_word(ty).is_none()).unwrap_or(ty);
        let dimensions = ty.dimensions().map(<[_]>::to_vec);
        Value {
            is_data: !matches!(ty, Type::Other(_)),
            element: element_word(typed),
            is_dynamic: dimensions.iter().flatten().any(Option::is_none),
            quantization: ty
                .quantization()
                .and_then(|scheme| Some((*scheme.scales.first()?, *scheme.zero_points.first()?))),
            bits: typed.dtype().map(|dtype| dtype.bits()),
            dimensions,
            ..Value::default()
        }
    }

    pub(super) fn learn(&mut self, graph: &Graph, value: ValueId) {
        if self.lowered.replace(value).is_some() {
            return;
        }
        let ty = graph.ty(value);
        self.element = self.element.take().or_else(|| element_word(&Type::Scalar(ty.dtype)));
        self.dimensions = Some(ty.shape.iter().copied().map(Some).collect());
        (self.bits, self.is_dynamic) = (self.bits.or(Some(ty.dtype.bits())), false);
        match &graph.producer(value).op {
            Op::Constant(tensor) => self.stored = Some(tensor.clone()),
            Op::Input(input) => self.is_constant |= graph.inputs[*input].role == Role::Frozen,
            _ => {}
        }
    }

    pub(super) fn is_handle(&self) -> bool {
        self.element.as_deref() == Some("resource")
    }

    /// Whether the lowering would hold it as a tensor.
    pub(super) fn is_tensor(&self) -> bool {
        self.is_data && !matches!(self.element.as_deref(), Some("resource" | "variant"))
    }

    pub fn rank(&self) -> Option<usize> {
        self.dimensions.as_ref().map(Vec::len)
    }

    /// Without the leading axes of size 1.
    pub fn squeezed_rank(&self) -> Option<usize> {
        Some(self.dimensions.as_ref()?.iter().skip_while(|&&size| size == Some(1)).count())
    }

    pub(super) fn bytes(&self) -> Option<u64> {
        let mut sizes = self.dimensions.as_ref()?.iter();
        let count = sizes.try_fold(1u64, |count, size| Some(count.saturating_mul((*size)? as u64)));
        Some(count?.saturating_mul(u64::from(self.bits?.max(8))) / 8)
    }

    /// Such as `1x8x?xf32`.
    pub(super) fn shape(&self) -> String {
        let size = |size: &Option<usize>| size.map_or("?x".into(), |size| format!("{size}x"));
        let sizes = self
            .dimensions
            .as_ref()
            .map_or("*x".into(), |all| String::from_iter(all.iter().map(size)));
        sizes + self.element.as_deref().unwrap_or("?")
    }
}
