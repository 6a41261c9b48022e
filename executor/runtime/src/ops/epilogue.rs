//! What a contraction or convolution does to its sums before it stores them.

use bytemuck::cast_slice;
use opscope_ir::{DType, TensorType};
use opscope_kernels::tiles::Block;
use opscope_kernels::{Finish, Residual};

use super::{Operand, Site, Work};
use crate::tile::Tail;
use crate::{Program, Result, ensure};

/// `tail(clamp(sum * scale + bias + residual))`, on `f32`. Only rewrites add one.
///
/// The parts that are present are further inputs of the op, in this order. `scale` and `bias` have
/// one element for each column (each output channel); the others have the output's shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Epilogue {
    pub scale: bool,
    pub bias: bool,
    pub residual: bool,
    pub clamp: Option<(f32, f32)>,
    /// Its input 0 is the clamped sum, and its other inputs are the op's last.
    pub tail: Option<Program>,
}

/// The two factors come before the epilogue's inputs.
const FIRST: usize = 2;

impl Epilogue {
    /// The inputs that are the scale, the bias and the residual.
    fn positions(&self) -> [Option<usize>; 3] {
        let mut positions = FIRST..;
        [self.scale, self.bias, self.residual].map(|present| present.then(|| positions.next())?)
    }

    /// The inputs of a product with this epilogue.
    pub(super) fn input_count(&self) -> usize {
        let of_tail = self.tail.as_ref().map_or(0, |tail| tail.input_count() - 1);
        FIRST + self.positions().iter().flatten().count() + of_tail
    }

    pub(super) fn is_residual(&self, input: usize) -> bool {
        self.positions()[2] == Some(input)
    }

    /// Whether one of the epilogue's inputs can be read with the strides that it has.
    pub(super) fn accepts(&self, index: usize, inputs: &[Operand], column_axes: usize) -> bool {
        index >= FIRST + self.positions().iter().flatten().count()
            && Tail::accepts(&inputs[index], column_axes)
    }

    pub(super) fn verify(
        &self,
        inputs: &[&TensorType],
        output: &TensorType,
        columns: usize,
    ) -> Result<()> {
        ensure!(inputs.len() == self.input_count(), "expected {} inputs", self.input_count());
        ensure!(
            *self == Epilogue::default() || output.dtype == DType::F32,
            "an epilogue is of f32"
        );
        let vector = &TensorType::new(DType::F32, [columns]);
        let parts = self.positions().into_iter().zip([vector, vector, output]);
        let mut next = FIRST;
        for (at, wanted) in parts.filter_map(|(at, wanted)| Some((at?, wanted))) {
            ensure!(inputs[at] == wanted, "input {at} should be {wanted}");
            next = at + 1;
        }
        self.tail.as_ref().map_or(Ok(()), |tail| tail.verify_as_tail(output, &inputs[next..]))
    }

    /// The work of a product with this epilogue.
    pub(super) fn added_to(&self, product: Work, output: &TensorType) -> Work {
        let steps = self.positions().iter().flatten().count() + usize::from(self.clamp.is_some());
        let tail = self.tail.as_ref().map_or(Work::NONE, |tail| tail.work(&output.shape));
        product + Work::flops(output.count(), steps as u64) + tail
    }
}

/// An epilogue at one site.
pub(super) struct Finisher {
    pub scale: Option<usize>,
    bias: Option<usize>,
    residual: Option<usize>,
    is_in_place: bool,
    clamp: Option<(f32, f32)>,
    tail: Option<Tail>,
}

impl Finisher {
    pub fn new(epilogue: &Epilogue, site: &Site, column_axes: usize) -> Result<Finisher> {
        let [scale, bias, residual] = epilogue.positions();
        let tail = epilogue.tail.as_ref().map(|program| Tail::new(program, site, column_axes));
        let is_in_place = !site.overwritten.is_empty();
        Ok(Finisher {
            scale,
            bias,
            residual,
            is_in_place,
            clamp: epilogue.clamp,
            tail: tail.transpose()?,
        })
    }

    /// The tail of one call, for [`Finisher::finish`].
    pub fn tail<'a>(&'a self, inputs: &'a [&[u8]]) -> Option<impl Fn(Block) + Sync + 'a> {
        self.tail.as_ref().map(|tail| move |block: Block| tail.apply(inputs, block))
    }

    #[inline]
    pub fn finish<'a>(
        &self,
        inputs: &[&'a [u8]],
        tail: &'a Option<impl Fn(Block) + Sync>,
    ) -> Finish<'a> {
        let part = |position: Option<usize>| position.map(|at| cast_slice(inputs[at]));
        let residual = match self.is_in_place {
            true => Residual::InPlace,
            false => part(self.residual).map_or(Residual::None, Residual::Apart),
        };
        let tail = tail.as_ref().map(|tail| tail as _);
        Finish { scale: part(self.scale), bias: part(self.bias), residual, clamp: self.clamp, tail }
    }
}
