//! Images sampled at positions that depend on data.

use opscope_ir::DType;
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Result, Unary, ValueId};

use crate::algebra::Term;

/// Images of floats, `[count, spatial.., channels]`, and the number that lies outside them.
pub(crate) struct Canvas<'a> {
    pub images: ValueId,
    pub fill: Term<'a>,
}

impl<'a> Canvas<'a> {
    /// The pixels at whole coordinates, whose last axis has size one and becomes the channels.
    pub fn pixel(&self, image: Term<'a>, at: &[Term<'a>]) -> Term<'a> {
        let indices = [&[image], at].concat();
        let indices: Vec<_> = indices.iter().map(|at| at.convert(DType::I32).value()).collect();
        let pixels = image.then(&|b, _| {
            let indices = indices.iter().cloned().collect::<Result<Vec<_>>>()?;
            let (shape, axes) = (b.shape(self.images), (0..indices.len()).collect());
            let indexing = Indexing::elements(&shape, axes, OutOfRange::Skip);
            let pixels = b.gather(self.images, &indices, indexing)?;
            let channels = b.rank(pixels) - 1;
            b.squeeze(pixels, &Vec::from_iter(channels.saturating_sub(shape.len())..channels))
        });
        let within = |(&at, axis): (&Term<'a>, usize)| {
            let length = at.then(&|b, at| Ok(b.like(at, b.shape(self.images)[axis] as u64)));
            at.at_least(0.0) & at.below(length)
        };
        let is_inside = at.iter().zip(1..).map(within).reduce(|all, one| all & one);
        is_inside.map_or(pixels, |is_inside| is_inside.select(pixels, self.fill))
    }

    pub fn nearest(&self, image: Term<'a>, at: [Term<'a>; 2]) -> Term<'a> {
        self.pixel(image, &at.map(|at| at.unary(Unary::RoundAwayFromZero)))
    }

    pub fn linear(&self, image: Term<'a>, at: [Term<'a>; 2]) -> Term<'a> {
        let [top, left] = at.map(Term::floor);
        let row = |y| {
            self.pixel(image, &[y, left]).lerp(self.pixel(image, &[y, left + 1.0]), at[1] - left)
        };
        row(top).lerp(row(top + 1.0), at[0] - top)
    }
}
