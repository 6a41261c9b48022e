//! Types as files declare them, which may leave shapes unknown.

use std::fmt;
use std::sync::Arc;

use crate::{DType, Name, Tensor, TensorType};

/// A shape of known rank; `None` is a dimension of unknown size.
pub type Dimensions = Vec<Option<usize>>;

/// A declared type. Clones are cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Type {
    /// The file does not say, as for most values of a GraphDef.
    #[default]
    Unknown,
    Scalar(DType),
    Index,
    Tensor(Arc<ShapedType>),
    /// `!quant.uniform<..>`, an element type.
    Quantized(Arc<Quantization>),
    /// `!tf_type.qint8` and its kin: integers whose scale travels in other tensors.
    QuantizedStorage(DType),
    /// `!tf_type.resource<..>`, an element type, with the types that it holds if declared.
    Resource(Arc<[Type]>),
    /// `!tf_type.variant<..>`, an element type, with the types that it holds if declared.
    Variant(Arc<[Type]>),
    /// `!tf_type.f32ref` and its kin: the element type of a reference variable.
    Reference(Arc<Type>),
    Tuple(Arc<[Type]>),
    Function(Arc<FunctionType>),
    /// Any other type, as MLIR spells it: `!tfrt.chain`, `memref<4xf32>`, `i128`.
    Other(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShapedType {
    /// `None` when the rank is unknown.
    pub dimensions: Option<Dimensions>,
    pub element: Type,
    /// The encoding attribute as MLIR spells it, such as `#stablehlo.bounds<4, ?>`.
    pub encoding: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FunctionType {
    pub inputs: Vec<Type>,
    pub results: Vec<Type>,
}

/// `real = scale * (stored - zero_point)`, for the whole tensor, each index along `axis`, or each
/// of `blocks`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    pub storage: DType,
    pub expressed: DType,
    /// The least and greatest stored value, where narrower than `storage` allows.
    pub range: Option<(i64, i64)>,
    pub axis: Option<usize>,
    pub scales: Vec<f64>,
    /// One for each scale.
    pub zero_points: Vec<i64>,
    /// Where set, there is no `axis`, and `scales` and `zero_points` are empty.
    pub blocks: Option<Blocks>,
}

/// Parameters that vary along several axes, or by runs of elements. A language model has millions,
/// so they stay as its file stores them.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocks {
    /// Axes in rising order, each with a block's length along it. A block spans all other axes.
    pub sizes: Vec<(usize, usize)>,
    /// One for each block, at the rank of the quantized tensor.
    pub scales: Tensor,
    /// In the shape of `scales`. `None` when all are zero.
    pub zero_points: Option<Tensor>,
}

impl Type {
    pub fn tensor(dimensions: Option<Dimensions>, element: Type) -> Type {
        Type::Tensor(Arc::new(ShapedType { dimensions, element, encoding: None }))
    }

    /// A tensor's element type; any other type is its own.
    pub fn element(&self) -> &Type {
        match self {
            Type::Tensor(shaped) => &shaped.element,
            other => other,
        }
    }

    /// The type in which the elements are stored.
    pub fn dtype(&self) -> Option<DType> {
        match self.element() {
            Type::Scalar(dtype) | Type::QuantizedStorage(dtype) => Some(*dtype),
            Type::Index => Some(DType::I64),
            Type::Quantized(quantization) => Some(quantization.storage),
            Type::Reference(target) => target.dtype(),
            _ => None,
        }
    }

    /// The shape, if the rank is known. A bare number has rank 0.
    pub fn dimensions(&self) -> Option<&[Option<usize>]> {
        match self {
            Type::Tensor(shaped) => shaped.dimensions.as_deref(),
            Type::Scalar(_) | Type::Index => Some(&[]),
            _ => None,
        }
    }

    /// The shape, if every dimension is known.
    pub fn static_shape(&self) -> Option<Vec<usize>> {
        self.dimensions()?.iter().copied().collect()
    }

    /// The storage type and shape, if both are known.
    pub fn static_type(&self) -> Option<TensorType> {
        Some(TensorType::new(self.dtype()?, self.static_shape()?))
    }

    pub fn quantization(&self) -> Option<&Quantization> {
        match self.element() {
            Type::Quantized(quantization) => Some(quantization),
            _ => None,
        }
    }
}

impl From<&TensorType> for Type {
    fn from(ty: &TensorType) -> Type {
        Type::tensor(Some(ty.shape.iter().copied().map(Some).collect()), Type::Scalar(ty.dtype))
    }
}

fn listed(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}

/// TensorFlow's spelling of an element type inside `!tf_type.<name>ref`.
fn reference_stem(target: &Type) -> String {
    match target {
        Type::Scalar(DType::Bool) => "bool".into(),
        Type::Scalar(DType::BF16) => "bfloat16".into(),
        Type::Scalar(dtype) if dtype.is_complex() => format!("complex{}", dtype.bits()),
        Type::Scalar(dtype) if dtype.is_integer() => dtype.name().replace('i', "int"),
        other => other.to_string().trim_start_matches("!tf_type.").into(),
    }
}

/// The type as MLIR spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Unknown => f.write_str("?"),
            Type::Scalar(dtype) => f.write_str(dtype.name()),
            Type::Index => f.write_str("index"),
            Type::Tensor(shaped) => write!(f, "{shaped}"),
            Type::Quantized(quantization) => write!(f, "{quantization}"),
            Type::QuantizedStorage(dtype) => {
                write!(f, "!tf_type.q{}", dtype.name().replace('i', "int"))
            }
            Type::Resource(held) if held.is_empty() => f.write_str("!tf_type.resource"),
            Type::Resource(held) => write!(f, "!tf_type.resource<{}>", listed(held)),
            Type::Variant(held) if held.is_empty() => f.write_str("!tf_type.variant"),
            Type::Variant(held) => write!(f, "!tf_type.variant<{}>", listed(held)),
            Type::Reference(target) => write!(f, "!tf_type.{}ref", reference_stem(target)),
            Type::Tuple(members) => write!(f, "tuple<{}>", listed(members)),
            Type::Function(function) => write!(f, "{function}"),
            Type::Other(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for ShapedType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.dimensions.is_some() { "tensor<" } else { "tensor<*x" })?;
        for size in self.dimensions.iter().flatten() {
            match size {
                Some(size) => write!(f, "{size}x")?,
                None => f.write_str("?x")?,
            }
        }
        match &self.encoding {
            Some(encoding) => write!(f, "{}, {encoding}>", self.element),
            None => write!(f, "{}>", self.element),
        }
    }
}

impl fmt::Display for FunctionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.results.as_slice() {
            [only] if !matches!(only, Type::Function(_)) => {
                write!(f, "({}) -> {only}", listed(&self.inputs))
            }
            results => write!(f, "({}) -> ({})", listed(&self.inputs), listed(results)),
        }
    }
}

impl fmt::Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "!quant.uniform<{}", self.storage.name().replace("ui", "u"))?;
        if let Some((least, greatest)) = self.range {
            write!(f, "<{least}:{greatest}>")?;
        }
        if let Some(Blocks { sizes, scales, .. }) = &self.blocks {
            // MLIR would list every scale here.
            let sizes: Vec<_> = sizes.iter().map(|(axis, size)| format!("{axis}:{size}")).collect();
            return write!(
                f,
                ":{}:{{{}}}, tensor<{}>>",
                self.expressed,
                sizes.join(", "),
                scales.ty()
            );
        }
        let pairs = self.scales.iter().zip(&self.zero_points);
        let pairs: Vec<_> = pairs.map(|(scale, zero)| format!("{scale:.16e}:{zero}")).collect();
        match self.axis {
            Some(axis) => write!(f, ":{}:{axis}, {{{}}}>", self.expressed, pairs.join(",")),
            None => write!(f, ":{}, {}>", self.expressed, pairs.join(",")),
        }
    }
}
