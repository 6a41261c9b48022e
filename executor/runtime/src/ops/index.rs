//! Reading and writing slices at computed positions.

use bytemuck::{cast_slice, cast_slice_mut};
use opscope_ir::{DType, TensorType, element_count};
use opscope_kernels::runs::{self, Coordinate};
use smallvec::SmallVec;

use super::rule::leading;
use super::view::are_distinct_axes;
use super::{Io, Operand, Prepared, Rule, Site, Work};
use crate::tile::combiner;
use crate::{Error, Reducer, Result, ensure, strides};

/// What happens to a slice that does not lie wholly inside the operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OutOfRange {
    /// It is moved until it does.
    Clamp,
    /// The run ends with an error.
    Fail,
    /// The elements outside are read as zeros, and not written.
    Skip,
}

/// Slices of one size. There is an index tensor for each of `axes`, all of one shape, and each
/// position in that shape gives the start of one slice; along other axes slices start at 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Indexing {
    pub axes: Vec<usize>,
    /// One for each axis of the operand.
    pub sizes: Vec<usize>,
    pub out_of_range: OutOfRange,
}

impl Indexing {
    /// One element along each of `axes`, and everything along the others.
    pub fn elements(shape: &[usize], axes: Vec<usize>, out_of_range: OutOfRange) -> Indexing {
        let size = |(axis, &size)| if axes.contains(&axis) { 1 } else { size };
        Indexing { sizes: shape.iter().enumerate().map(size).collect(), axes, out_of_range }
    }

    /// The type of all slices together: the axes of the indices, then those of a slice.
    fn slices(&self, operand: &TensorType, indices: &[&TensorType]) -> Result<TensorType> {
        let positions = indices.first().map_or(&[][..], |first| &first.shape);
        // Clamping needs room for a slice, unless none is taken.
        let is_clamped = self.out_of_range == OutOfRange::Clamp && !positions.contains(&0);
        let fits = |(axis, (size, length)): (usize, (&usize, &usize))| {
            size <= length || (!is_clamped && self.axes.contains(&axis))
        };
        ensure!(
            are_distinct_axes(&self.axes, operand.rank())
                && (self.axes.len(), self.sizes.len()) == (indices.len(), operand.rank())
                && self.sizes.iter().zip(&operand.shape).enumerate().all(fits),
            "cannot index {operand} along {:?} with slices of {:?}",
            self.axes,
            self.sizes
        );
        for index in indices {
            ensure!(
                index.shape == positions && [DType::I32, DType::I64].contains(&index.dtype),
                "{index} cannot serve as indices"
            );
        }
        Ok(TensorType::new(operand.dtype, [positions, &self.sizes].concat()))
    }
}

/// Finds each slice, in the operand and among the row-major slices.
struct Walk {
    indexing: Indexing,
    operand: Operand,
    positions: Vec<usize>,
    index_strides: Vec<Vec<usize>>,
    index_types: Vec<DType>,
    slice_strides: Vec<usize>,
    /// Whether a whole slice is one run of the operand's memory.
    contiguous: bool,
}

/// The part of a slice that lies inside the operand. Offsets are in bytes.
struct Part<'a> {
    in_operand: usize,
    in_slices: usize,
    shape: &'a [usize],
    /// The length in bytes, if the part is one run on both sides.
    run: Option<usize>,
}

impl Walk {
    fn new(indexing: &Indexing, operand: &Operand, indices: &[Operand]) -> Walk {
        Walk {
            indexing: indexing.clone(),
            operand: operand.clone(),
            positions: indices.first().map_or(Vec::new(), |first| first.shape().to_vec()),
            index_strides: indices.iter().map(|index| index.strides.clone()).collect(),
            index_types: indices.iter().map(|index| index.ty.dtype).collect(),
            slice_strides: strides::row_major(&indexing.sizes),
            contiguous: strides::is_row_major(&indexing.sizes, &operand.strides),
        }
    }

    /// The scratch bytes for [`Walk::offsets`], if every slice is one run or is left out whole.
    fn room_for_runs(&self) -> Option<usize> {
        let Indexing { axes, sizes, out_of_range } = &self.indexing;
        let may_be_cut =
            *out_of_range == OutOfRange::Skip && axes.iter().any(|&axis| sizes[axis] > 1);
        (self.contiguous && !may_be_cut)
            .then(|| element_count(&self.positions).saturating_mul(size_of::<usize>()))
    }

    /// Where each slice starts in the operand.
    fn offsets<'a>(&self, indices: &[&[u8]], scratch: &'a mut [u8]) -> Result<&'a [usize]> {
        let Indexing { axes, sizes, out_of_range } = &self.indexing;
        let offsets =
            cast_slice_mut(&mut scratch[..element_count(&self.positions) * size_of::<usize>()]);
        offsets.fill(0);
        for (which, &axis) in axes.iter().enumerate() {
            let coordinate = Coordinate {
                step: self.operand.strides[axis] * self.operand.ty.dtype.size(),
                last: self.operand.shape()[axis] as i64 - sizes[axis] as i64,
                clamps: *out_of_range == OutOfRange::Clamp,
            };
            let (shape, strides, bytes) =
                (&self.positions, &self.index_strides[which], indices[which]);
            let outside = match self.index_types[which] {
                DType::I32 => coordinate.add(shape, strides, cast_slice::<_, i32>(bytes), offsets),
                _ => coordinate.add(shape, strides, cast_slice::<_, i64>(bytes), offsets),
            };
            if let (Some(index), OutOfRange::Fail) = (outside, out_of_range) {
                return Err(not_in_range(index, coordinate.last));
            }
        }
        Ok(offsets)
    }

    /// Whether the slices are so many and so small that walking them one by one dominates.
    fn is_slow(&self) -> bool {
        element_count(&self.indexing.sizes) < 64 && element_count(&self.positions) > 16
    }

    fn for_each_part(&self, indices: &[&[u8]], mut visit: impl FnMut(Part)) -> Result<()> {
        let Indexing { axes, sizes, out_of_range } = &self.indexing;
        let element = self.operand.ty.dtype.size();
        let slice_bytes = element_count(sizes) * element;
        let mut shape: SmallVec<[usize; 8]> = sizes.iter().copied().collect();
        let mut next_slice = 0;
        strides::for_each_offset(&self.positions, &self.index_strides, |offsets| {
            let (mut in_operand, mut in_slices, mut whole) = (0, next_slice, true);
            next_slice += slice_bytes;
            for (which, &axis) in axes.iter().enumerate() {
                let index = match self.index_types[which] {
                    DType::I32 => cast_slice::<_, i32>(indices[which])[offsets[which]].into(),
                    _ => cast_slice::<_, i64>(indices[which])[offsets[which]],
                };
                let (size, length) = (sizes[axis] as i64, self.operand.shape()[axis] as i64);
                let mut start = index;
                shape[axis] = sizes[axis];
                if index < 0 || index > length - size {
                    match out_of_range {
                        OutOfRange::Clamp => start = index.clamp(0, length - size),
                        OutOfRange::Fail => return Err(not_in_range(index, length - size)),
                        OutOfRange::Skip => {
                            start = index.max(0);
                            let inside =
                                index.saturating_add(size).min(length).saturating_sub(start);
                            if inside <= 0 {
                                return Ok(());
                            }
                            (shape[axis], whole) = (inside as usize, false);
                            in_slices +=
                                (start - index) as usize * self.slice_strides[axis] * element;
                        }
                    }
                }
                in_operand += start as usize * self.operand.strides[axis] * element;
            }
            let run = (whole && self.contiguous).then_some(slice_bytes);
            visit(Part { in_operand, in_slices, shape: &shape, run });
            Ok(())
        })
    }
}

fn not_in_range(index: i64, last: i64) -> Error {
    Error::Invalid(format!("index {index} is not in [0, {})", last + 1))
}

/// From an operand and index tensors, the slices: `[positions.., sizes..]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gather(pub Indexing);

impl Rule for Gather {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [operand] = leading(inputs)?;
        Ok(vec![self.0.slices(operand, &inputs[1..])?])
    }

    fn work(&self, _: &[&TensorType], _: &[&TensorType]) -> Work {
        Work::NONE
    }

    fn accepts(&self, _: usize, _: &[Operand]) -> bool {
        true
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let walk = Walk::new(&self.0, &site.inputs[0], &site.inputs[1..]);
        if let Some(scratch_bytes) = walk.room_for_runs() {
            let kernel = move |io: Io| {
                let offsets = walk.offsets(&io.inputs[1..], io.scratch)?;
                runs::gather(io.pool, io.inputs[0], offsets, io.outputs[0]);
                Ok(())
            };
            return Ok(Prepared { scratch_bytes, ..Prepared::new(kernel) });
        }
        let (element, slow) = (walk.operand.ty.dtype.size(), walk.is_slow());
        let kernel = move |io: Io| {
            if walk.indexing.out_of_range == OutOfRange::Skip {
                io.outputs[0].fill(0);
            }
            walk.for_each_part(&io.inputs[1..], |part| {
                let from = &io.inputs[0][part.in_operand..];
                let to = &mut io.outputs[0][part.in_slices..];
                let (source, target) = (&walk.operand.strides, &walk.slice_strides);
                match part.run {
                    Some(bytes) => to[..bytes].copy_from_slice(&from[..bytes]),
                    None => opscope_kernels::copy(
                        io.pool, element, part.shape, from, source, to, target,
                    ),
                }
            })
        };
        Ok(Prepared::new(kernel).slow_if(slow))
    }
}

/// From an operand, slices laid out as [`Gather`] gives them, and index tensors, the operand with
/// the slices put in, in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    pub indexing: Indexing,
    /// How a new element joins the old one; `None` replaces it.
    pub combine: Option<Reducer>,
}

impl Rule for Scatter {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [operand, updates] = leading(inputs)?;
        let slices = self.indexing.slices(operand, &inputs[2..])?;
        ensure!(*updates == slices, "the updates are {updates}, but the slices {slices}");
        let defined = |reducer: Reducer| reducer.binary().result_type(operand.dtype).is_some();
        ensure!(self.combine.is_none_or(defined), "cannot combine elements of {operand}");
        Ok(vec![operand.clone()])
    }

    fn work(&self, inputs: &[&TensorType], _: &[&TensorType]) -> Work {
        Work::flops(inputs[1].count(), self.combine.is_some().into())
    }

    fn accepts(&self, index: usize, _: &[Operand]) -> bool {
        index != 1
    }

    fn updates_first_input(&self) -> bool {
        true
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        if site.inputs[1].ty.count() == 0 {
            return Ok(Prepared::new(|_| Ok(())));
        }
        let walk = Walk::new(&self.indexing, &site.outputs[0], &site.inputs[2..]);
        let dtype = walk.operand.ty.dtype;
        let combine = self.combine.map(|reducer| combiner(reducer, dtype)).transpose()?;
        if let Some(scratch_bytes) = walk.room_for_runs() {
            let kernel = move |io: Io| {
                let (updates, offsets) = (io.inputs[1], walk.offsets(&io.inputs[2..], io.scratch)?);
                match &combine {
                    Some(combine) => runs::scatter(updates, offsets, io.outputs[0], &**combine),
                    None => runs::scatter(updates, offsets, io.outputs[0], <[u8]>::copy_from_slice),
                }
                Ok(())
            };
            return Ok(Prepared { scratch_bytes, ..Prepared::new(kernel) });
        }
        let (element, slow) =
            (dtype.size(), walk.is_slow() || combine.is_some() && !walk.contiguous);
        let kernel = move |io: Io| {
            walk.for_each_part(&io.inputs[2..], |part| {
                let from = &io.inputs[1][part.in_slices..];
                let to = &mut io.outputs[0][part.in_operand..];
                let (source, target) = (&walk.slice_strides, &walk.operand.strides);
                match (&combine, part.run) {
                    (None, Some(bytes)) => to[..bytes].copy_from_slice(&from[..bytes]),
                    (None, None) => {
                        opscope_kernels::copy(
                            io.pool, element, part.shape, from, source, to, target,
                        );
                    }
                    (Some(combine), Some(bytes)) => combine(&mut to[..bytes], &from[..bytes]),
                    (Some(combine), None) => {
                        let one = |at: &[usize]| {
                            let (new, old) = (at[0] * element, at[1] * element);
                            combine(&mut to[old..old + element], &from[new..new + element]);
                            Ok::<_, std::convert::Infallible>(())
                        };
                        let Ok(()) = strides::for_each_offset(part.shape, &[source, target], one);
                    }
                }
            })
        };
        Ok(Prepared::new(kernel).slow_if(slow))
    }
}
