//! The nodes of a narrow layer.

use opscope_ir::{DType, Tensor};
use opscope_runtime::{Builder, Environment, Origin, Reducer, Result, ValueId};

use super::{Layer, Precision};
use crate::algebra::Algebra;
use crate::nn::block_weights::BlockWeights;
use crate::nn::quantization::{Affine, Granularity, Halves, Storage, quantize_by_range};

/// The op of the origins that convert for a layer, which is their caller.
pub const CONVERSION: &str = "(conversion)";

const BLOCK: usize = 32;

/// A matrix `[depth, features]`; of 4-bit values, `[features, depth]`.
#[derive(Clone)]
pub(super) struct Weights {
    stored: Tensor,
    scales: Tensor,
}

pub(super) struct Narrowed {
    pub layer: Layer,
    pub precision: Precision,
    pub weights: Weights,
    /// The least and the greatest input, with zero between them.
    pub range: [f32; 2],
}

impl Weights {
    pub fn of(
        b: &mut Builder,
        layer: &Layer,
        precision: Precision,
        environment: &Environment,
    ) -> Result<Weights> {
        let ([_, weights], (shape, _)) = (layer.operands(b)?, layer.matrix());
        let matrix = b.reshape(weights, &shape)?;
        let (real, scales, granularity, dtype) = match precision {
            Precision::Bf16 => {
                let stored = b.convert(matrix, DType::BF16)?;
                let scales = Tensor::scalar(DType::F32, 1);
                return Ok(Weights { stored: b.evaluate(stored, environment)?, scales });
            }
            Precision::Int8 | Precision::Int8Dynamic => {
                let algebra = Algebra::new(b);
                let largest = algebra.term(matrix).abs().reduce(Reducer::Maximum, &[0]);
                let scales = largest.above(0.0).select(largest / 127.0, 1.0).reshape(&shape[1..]);
                (matrix, scales.value()?, Granularity::Axis(1), DType::I8)
            }
            Precision::Int4Weights => {
                let rows = b.permute(matrix, &[1, 0])?;
                (rows, block_scales(b, rows)?, Granularity::Blocks(&[1, BLOCK]), DType::I4)
            }
        };
        let scales = b.evaluate(scales, environment)?;
        let parameters = [b.constant(scales.clone()), b.scalar(DType::F32, 0)];
        let storage = Storage { dtype, range: None, halves: Halves::ToEvenSteps };
        let stored =
            Affine::new(b, parameters, &b.shape(real), granularity)?.quantize(b, real, storage)?;
        Ok(Weights { stored: b.evaluate(stored, environment)?, scales })
    }
}

/// The value of a block that is furthest from zero becomes -8, so that all 16 steps can be used.
fn block_scales(b: &mut Builder, rows: ValueId) -> Result<ValueId> {
    let [features, depth] = [0, 1].map(|axis| b.shape(rows)[axis]);
    let blocks = depth.div_ceil(BLOCK);
    let filling =
        b.splat(opscope_ir::TensorType::new(DType::F32, [features, blocks * BLOCK - depth]), 0);
    let whole =
        if depth.is_multiple_of(BLOCK) { rows } else { b.concatenate(&[rows, filling], 1)? };
    let algebra = Algebra::new(b);
    let tiled = algebra.term(whole).reshape(&[features, blocks, BLOCK]);
    let [least, greatest] = [Reducer::Minimum, Reducer::Maximum].map(|end| tiled.reduce(end, &[2]));
    let furthest = (least + greatest).above(0.0).select(greatest, least);
    furthest.abs().above(0.0).select(furthest / -8.0, 1.0).reshape(&[features, blocks]).value()
}

impl Narrowed {
    /// Adds the layer's nodes, and gives its result.
    pub fn spell(&self, b: &mut Builder) -> Result<ValueId> {
        let [input, float_weights] = self.layer.operands(b)?;
        let (shape, (matrix, feature_axes)) = (b.shape(float_weights), self.layer.matrix());
        let [stored, scales] =
            [&self.weights.stored, &self.weights.scales].map(|t| b.constant(t.clone()));
        let (input, weights) = match self.precision {
            Precision::Int4Weights => {
                let (depth_axes, given) = (shape.len() - feature_axes, b.shape(input));
                let rows = &given[..given.len() - depth_axes];
                let input = b.reshape(input, &[rows, &matrix[..1]].concat())?;
                let weights = BlockWeights { values: stored, scales, zeros: None, block: BLOCK };
                let product = weights.multiply(b, input, true)?;
                let product = b.reshape(product, &[rows, &shape[depth_axes..]].concat())?;
                return self.layer.result(b, product);
            }
            Precision::Bf16 => {
                let rounded = self.converting(b, |b| {
                    let narrow = b.convert(input, DType::BF16)?;
                    b.convert(narrow, DType::F32)
                })?;
                (rounded, b.convert(stored, DType::F32)?)
            }
            Precision::Int8 | Precision::Int8Dynamic => {
                let [bytes, scale, zero] = self.converting(b, |b| self.quantized(b, input))?;
                let input = self.converting(b, |b| {
                    Affine::new(b, [scale, zero], &b.shape(bytes), Granularity::Tensor)?
                        .dequantize(b, bytes)
                })?;
                let weights = self.converting(b, |b| {
                    let zero = b.scalar(DType::F32, 0);
                    Affine::new(b, [scales, zero], &matrix, Granularity::Axis(1))?
                        .dequantize(b, stored)
                })?;
                (input, weights)
            }
        };
        let weights = b.reshape(weights, &shape)?;
        let product = b.compute(b.graph()[self.layer.node].op.clone(), &[input, weights])?;
        self.layer.result(b, product)
    }

    /// The input as bytes, their scale and their zero point.
    fn quantized(&self, b: &mut Builder, input: ValueId) -> Result<[ValueId; 3]> {
        if self.precision == Precision::Int8Dynamic {
            return quantize_by_range(b, input);
        }
        let [least, greatest] = self.range;
        let step = if greatest > least { greatest / 255.0 - least / 255.0 } else { 1.0 };
        let [scale, zero] =
            [step, (-least / step).round()].map(|number| b.scalar(DType::F32, number));
        let storage = Storage { dtype: DType::U8, range: None, halves: Halves::ToEvenSteps };
        let affine = Affine::new(b, [scale, zero], &b.shape(input), Granularity::Tensor)?;
        Ok([affine.quantize(b, input, storage)?, scale, zero])
    }

    /// Gives what `convert` adds an origin of its own, as an op of a converted file has.
    fn converting<T>(
        &self,
        b: &mut Builder,
        convert: impl FnOnce(&mut Builder) -> Result<T>,
    ) -> Result<T> {
        let origin = Origin::new(CONVERSION.into(), b.block());
        let origin = b.add_origin(Origin { caller: Some(self.layer.origin), ..origin });
        b.set_origin(origin);
        let converted = convert(b);
        b.set_origin(self.layer.origin);
        converted
    }
}
