//! A tensor's quantization parameters, as its element type.

use std::collections::BTreeMap;
use std::sync::Arc;

use opscope_ir::{Blocks, DType, Quantization, Tensor, TensorType, Type};

use super::slots;
use crate::flatbuffer::Table;
use crate::{Error, Result};

/// The schema's `QuantizationDetails`. A vendor's own, 1, leave the usual fields in force.
const BLOCKWISE: u8 = 2;
const MULTI_AXIS: u8 = 3;

/// `constant` gives the value of another tensor of the subgraph.
pub fn element_type(
    parameters: Table,
    storage: DType,
    shape: &[Option<usize>],
    constant: impl Fn(i32) -> Result<Tensor>,
) -> Result<Type> {
    let mut quantization = Quantization {
        storage,
        expressed: DType::F32,
        range: None,
        axis: None,
        scales: Vec::new(),
        zero_points: Vec::new(),
        blocks: None,
    };
    let kind = parameters.scalar(slots::quantization::DETAILS_TYPE, 0u8)?;
    match (kind, parameters.table(slots::quantization::DETAILS)?) {
        (BLOCKWISE | MULTI_AXIS, Some(details)) => {
            let sizes = block_sizes(details, kind, shape.len())?;
            quantization.blocks = Some(blocks(details, sizes, shape, constant)?);
        }
        (BLOCKWISE.., _) => return Ok(Type::Other(format!("!tfl.quantized<{kind}>").into())),
        _ => read_listed(parameters, shape, &mut quantization)?,
    }
    Ok(match quantization.blocks.is_none() && quantization.scales.is_empty() {
        true => Type::Scalar(storage),
        false => Type::Quantized(Arc::new(quantization)),
    })
}

fn misfit(scales: usize, zero_points: usize) -> Error {
    Error::invalid(format!(
        "its {scales} scales and {zero_points} zero points do not fit its shape"
    ))
}

fn read_listed(parameters: Table, shape: &[Option<usize>], into: &mut Quantization) -> Result<()> {
    let scales: Vec<f32> = parameters.scalars(slots::quantization::SCALES)?;
    let mut zero_points: Vec<i64> = parameters.scalars(slots::quantization::ZERO_POINTS)?;
    let count = scales.len();
    if zero_points.len() <= 1 || count == 0 {
        zero_points.resize(count, zero_points.first().copied().unwrap_or(0));
    }
    // Old converters gave a bias the axis of its filter.
    let axis = parameters.scalar(slots::quantization::AXIS, 0u32)? as usize;
    into.axis = (count > 1).then_some(if shape.len() == 1 { 0 } else { axis });
    let fits =
        |axis| shape.get(axis).is_some_and(|size: &Option<_>| size.unwrap_or(count) == count);
    if zero_points.len() != count || !into.axis.is_none_or(fits) {
        return Err(misfit(count, zero_points.len()));
    }
    (into.scales, into.zero_points) = (scales.into_iter().map(f64::from).collect(), zero_points);
    Ok(())
}

/// A block's length along each axis that has several. A plain block size is that of the last axis.
fn block_sizes(details: Table, kind: u8, rank: usize) -> Result<BTreeMap<usize, usize>> {
    let listed =
        |slot| Ok::<_, Error>(details.scalars::<u32>(slot)?.into_iter().map(|n| n as usize));
    let mut sizes: BTreeMap<_, _> = if kind == MULTI_AXIS {
        let axes: Vec<_> = listed(slots::blocks::AXES)?.collect();
        if !axes.is_sorted() {
            return Err(Error::Unsupported("its quantized axes are not in rising order".into()));
        }
        axes.into_iter().map(|axis| (axis, 1)).collect()
    } else if let shape @ [_, ..] = &listed(slots::blocks::SHAPE)?.collect::<Vec<_>>()[..] {
        return Ok(shape.iter().copied().enumerate().collect());
    } else {
        (0..rank).map(|axis| (axis, 1)).collect()
    };
    match details.scalar(slots::blocks::SIZE, 0u32)? {
        0 if kind == MULTI_AXIS => {}
        size => drop(sizes.insert(rank.saturating_sub(1), size as usize)),
    }
    Ok(sizes)
}

fn blocks(
    details: Table,
    sizes: BTreeMap<usize, usize>,
    shape: &[Option<usize>],
    constant: impl Fn(i32) -> Result<Tensor>,
) -> Result<Blocks> {
    let mut counts = vec![1; shape.len()];
    for (&axis, &size) in &sizes {
        let Some(length) = shape.get(axis).copied().flatten().filter(|_| size > 0) else {
            return Err(Error::invalid(format!("it cannot have blocks of {size} on axis {axis}")));
        };
        counts[axis] = length.div_ceil(size);
    }
    let scales = constant(details.scalar(slots::blocks::SCALES, 0)?)?;
    let zero_points = match details.scalar(slots::blocks::ZERO_POINTS, 0)? {
        ..0 => None,
        index => Some(constant(index)?),
    };
    let found = (scales.count(), zero_points.as_ref().map_or(0, Tensor::count));
    let for_each_block = |values: Tensor| match values.splat_value() {
        Some(value) => Ok(Tensor::splat(TensorType::new(values.dtype(), &*counts), value)),
        None => values.reshaped(&*counts).map_err(|_| misfit(found.0, found.1)),
    };
    if !scales.dtype().is_float() {
        return Err(Error::invalid(format!("its scales are of type {}", scales.dtype())));
    }
    Ok(Blocks {
        sizes: sizes.into_iter().collect(),
        scales: for_each_block(scales)?,
        zero_points: zero_points.map(for_each_block).transpose()?,
    })
}
