//! Products and convolutions whose axes are named in a serialized message, as in XLA.

use opscope_ir::Attribute;
use opscope_runtime::ops::Padding;
use opscope_runtime::{Builder, ContractionAxes, Error, Result, ValueId, ensure};
use prost::Message;

use super::arguments::declared_dtype;
use crate::common::operands::{pairs_operand, shape_operand};
use crate::nn::convolution::convolve;
use crate::nn::window::{Edges, Sliding};
use crate::source::{Source, sizes_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("XlaConv", One(xla_conv)),
    ("XlaConvV2", One(xla_conv)),
    ("XlaDot", One(xla_dot)),
    ("XlaDotV2", One(xla_dot)),
];

/// Any message of up to twelve fields that are axes or lists of them.
#[derive(Message)]
struct Numbers {
    #[prost(int64, repeated, tag = "1")]
    field1: Vec<i64>,
    #[prost(int64, repeated, tag = "2")]
    field2: Vec<i64>,
    #[prost(int64, repeated, tag = "3")]
    field3: Vec<i64>,
    #[prost(int64, repeated, tag = "4")]
    field4: Vec<i64>,
    #[prost(int64, repeated, tag = "5")]
    field5: Vec<i64>,
    #[prost(int64, repeated, tag = "6")]
    field6: Vec<i64>,
    #[prost(int64, repeated, tag = "7")]
    field7: Vec<i64>,
    #[prost(int64, repeated, tag = "8")]
    field8: Vec<i64>,
    #[prost(int64, repeated, tag = "9")]
    field9: Vec<i64>,
    #[prost(int64, repeated, tag = "10")]
    field10: Vec<i64>,
    #[prost(int64, repeated, tag = "11")]
    field11: Vec<i64>,
    #[prost(int64, repeated, tag = "12")]
    field12: Vec<i64>,
}

/// The fields of the op's `dimension_numbers`, by their numbers.
fn dimension_numbers(op: &Source) -> Result<Vec<Vec<usize>>> {
    let bytes = op.attributes.get("dimension_numbers").and_then(Attribute::as_bytes).cloned();
    let n = Numbers::decode(bytes.unwrap_or_default())
        .map_err(|error| Error::invalid(format!("dimension_numbers cannot be read: {error}")))?;
    let fields = [
        n.field1, n.field2, n.field3, n.field4, n.field5, n.field6, n.field7, n.field8, n.field9,
        n.field10, n.field11, n.field12,
    ];
    [Vec::new()].iter().chain(&fields).map(|field| sizes_of(field)).collect()
}

/// Both operands in the type of the result.
fn operands(b: &mut Builder, op: &Source) -> Result<[ValueId; 2]> {
    let dtype = declared_dtype(op, 0, "preferred_element_type").unwrap_or(b.dtype(op.input(0)?));
    Ok([b.convert(op.input(0)?, dtype)?, b.convert(op.input(1)?, dtype)?])
}

fn xla_dot(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([left, right], fields) = (operands(b, op)?, dimension_numbers(op)?);
    b.contract(
        ContractionAxes { operand: left, batch: &fields[3], depth: &fields[1] },
        ContractionAxes { operand: right, batch: &fields[4], depth: &fields[2] },
    )
}

pub(super) struct GeneralConvolution {
    /// The axes of the input, the filter and the output, in the order that the core has them.
    orders: [Vec<usize>; 3],
    sliding: Sliding,
    /// How far the input's elements are spaced out; none means 1.
    spacings: Vec<usize>,
}

/// Orders the axes, given for each tensor the numbers of its two single fields and its spatial one.
fn orders(fields: &[Vec<usize>], [input, filter, output]: [[usize; 3]; 3]) -> [Vec<usize>; 3] {
    // A single field is left out when it is 0.
    let one = |number: usize| [fields[number].last().copied().unwrap_or(0)];
    let framed = |[batch, feature, spatial]: [usize; 3]| {
        [&one(batch), &fields[spatial][..], &one(feature)].concat()
    };
    [
        framed(input),
        [&fields[filter[2]][..], &one(filter[0]), &one(filter[1])].concat(),
        framed(output),
    ]
}

impl GeneralConvolution {
    pub fn of_uniform(op: &Source) -> Result<GeneralConvolution> {
        if op.attributes.int("batch_group_count").is_some_and(|count| count != 1) {
            return Err(Error::unsupported("batch groups"));
        }
        let list = |name| sizes_of(&op.attributes.ints(name).unwrap_or_default());
        let edges = match op.str("padding")? {
            "SAME" => Edges::Same,
            "VALID" => Edges::Valid,
            _ => Edges::Explicit(list("explicit_padding")?.as_chunks().0.to_vec()),
        };
        Ok(GeneralConvolution {
            orders: orders(&dimension_numbers(op)?, [[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
            sliding: Sliding {
                strides: list("window_strides")?,
                dilations: list("rhs_dilation")?,
                edges,
            },
            spacings: list("lhs_dilation")?,
        })
    }

    /// Of the input and of the output.
    pub fn batch_axes(&self) -> [usize; 2] {
        [self.orders[0][0], self.orders[2][0]]
    }

    /// Gives the output, and its axis of features.
    pub fn apply(
        &self,
        b: &mut Builder,
        [input, filter]: [ValueId; 2],
    ) -> Result<(ValueId, usize)> {
        let (rank, mut orders, mut sliding) =
            (b.rank(input), self.orders.clone(), self.sliding.clone());
        ensure!(rank >= 2, "cannot convolve {}", b.ty(input));
        // Without numbers, the axes are as in NCHW and OIHW.
        if orders[0] == [0, 0] {
            let spatial: Vec<_> = (2..rank).collect();
            let framed = [&[0], &spatial[..], &[1]].concat();
            orders = [framed.clone(), [&spatial[..], &[1, 0]].concat(), framed];
        }
        sliding.strides.resize(rank - 2, 1);
        let mut spaced = vec![Padding::default(); rank];
        spaced[1..]
            .iter_mut()
            .zip(&self.spacings)
            .for_each(|(axis, n)| axis.interior = n.saturating_sub(1));
        let (input, zero) = (b.permute(input, &orders[0])?, b.like(input, 0));
        let operands = [b.pad(input, zero, &spaced)?, b.permute(filter, &orders[1])?];
        let output = convolve(b, operands, &sliding)?;
        Ok((b.unpermute(output, &orders[2])?, orders[2][rank - 1]))
    }
}

fn xla_conv(b: &mut Builder, op: &Source) -> Result<ValueId> {
    if op.attributes.int("batch_group_count").is_some_and(|count| count != 1) {
        return Err(Error::unsupported("batch groups"));
    }
    let strides = shape_operand(b, op, 2)?;
    let edges = Edges::Explicit(pairs_operand(b, op, 3, strides.len())?);
    let convolution = GeneralConvolution {
        orders: orders(&dimension_numbers(op)?, [[7, 8, 11], [3, 4, 6], [9, 10, 12]]),
        sliding: Sliding { strides, dilations: shape_operand(b, op, 5)?, edges },
        spacings: shape_operand(b, op, 4)?,
    };
    let operands = operands(b, op)?;
    Ok(convolution.apply(b, operands)?.0)
}
