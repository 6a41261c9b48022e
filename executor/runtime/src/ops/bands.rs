//! A chain of convolutions that stores none of the images between them. Only rewrites make one.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use opscope_ir::TensorType;
use opscope_kernels::convolution;
use smallvec::SmallVec;

use super::epilogue::Finisher;
use super::rule::leading;
use super::tuned_product::{self, Binding, floats};
use super::{Convolution, Operand, Prepared, Rule, Site, Work};
use crate::{Result, strides};

/// Forward convolutions of `f32` images with constant filters, as [`convolution::Bands`] takes them.
///
/// The inputs are the first stage's, and then those of each other stage, without its image.
#[derive(Clone, Debug, PartialEq)]
pub struct Bands {
    pub stages: Vec<Convolution>,
}

impl Bands {
    /// Each stage with its inputs. The first of them only holds the place of its image.
    fn spans(&self) -> impl Iterator<Item = (&Convolution, Range<usize>)> {
        self.stages.iter().scan(0, |first, stage| {
            let span = *first..*first + stage.epilogue.input_count();
            *first = span.end - 1;
            Some((stage, span))
        })
    }

    /// The stage that an input other than the first belongs to, and its number there.
    fn owner(&self, input: usize) -> Option<(&Convolution, Range<usize>, usize)> {
        let (stage, span) = self.spans().find(|(_, span)| input < span.end)?;
        Some((stage, span.clone(), input - span.start))
    }

    /// The image before the first stage, and after each.
    fn images(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let mut images = vec![leading::<1>(inputs)?[0].clone()];
        for (index, (stage, span)) in self.spans().enumerate() {
            let [_, filter] = leading(inputs.get(span).unwrap_or_default())?;
            images.extend(stage.infer(&[&images[index], filter])?);
        }
        Ok(images)
    }
}

impl Rule for Bands {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        Ok(self.images(inputs)?.split_off(self.stages.len()))
    }

    fn verify(&self, inputs: &[&TensorType], _: &[TensorType]) -> Result<()> {
        let images = self.images(inputs)?;
        self.spans().enumerate().try_for_each(|(index, (stage, span))| {
            let inputs = [&[&images[index]], &inputs[span][1..]].concat();
            stage.verify(&inputs, &images[index + 1..])
        })
    }

    fn work(&self, inputs: &[&TensorType], _: &[&TensorType]) -> Work {
        let images = self.images(inputs).unwrap_or_default();
        self.spans().zip(images.windows(2)).fold(Work::NONE, |total, ((stage, span), images)| {
            total + stage.work(&[&images[0], inputs[span.start + 1]], &[&images[1]])
        })
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let dense = |ty: TensorType| Operand {
            strides: strides::row_major(&ty.shape),
            ty,
            is_constant: false,
        };
        let types: Vec<_> = site.inputs.iter().map(|input| &input.ty).collect();
        let images: Vec<_> = self.images(&types)?.into_iter().map(dense).collect();
        let inputs = self.spans().zip(&images).map(|((_, span), image)| {
            [std::slice::from_ref(image), &site.inputs[span][1..]].concat()
        });
        let inputs: Vec<_> = inputs.collect();
        let sites: Vec<_> = (self.spans().enumerate())
            .map(|(index, (_, span))| Site {
                inputs: &inputs[index],
                outputs: &images[index + 1..][..1],
                constants: &site.constants[span.clone()],
                constant_ids: &site.constant_ids[span],
                overwritten: &[],
                ..*site
            })
            .collect();
        let geometries = self.stages.iter().zip(&sites).map(|(stage, site)| stage.geometry(site));
        let geometries = geometries.collect::<Result<Vec<_>>>()?;
        let setting = tuned_product::setting(site, true);
        let kernel = convolution::Bands::new(setting, geometries.clone());

        let (mut bindings, mut absorbed) = (Vec::new(), Vec::new());
        for (index, ((stage, span), site)) in self.spans().zip(&sites).enumerate() {
            let (layout, finisher) = (
                format!("banded {:?}", geometries[index]),
                Finisher::new(&stage.epilogue, site, 1)?,
            );
            let binding = Binding::new(site, kernel.stage(index), setting, &layout, finisher)?;
            absorbed.extend(binding.absorbed.iter().map(|input| span.start + input));
            bindings.push((binding, span));
        }
        let scratch_bytes = kernel.scratch_len().saturating_mul(size_of::<f32>());
        let prepared = Prepared::new(move |io| {
            let stages =
                || bindings.iter().map(|(binding, span)| (binding, &io.inputs[span.clone()]));
            let tails: SmallVec<[_; 3]> =
                stages().map(|(binding, inputs)| binding.finisher.tail(inputs)).collect();
            let calls: SmallVec<[_; 3]> = (stages().zip(&tails))
                .map(|((binding, inputs), tail)| {
                    (binding.right(inputs), binding.finisher.finish(inputs, tail))
                })
                .collect();
            let (output, scratch) =
                (cast_slice_mut(io.outputs[0]), cast_slice_mut(&mut io.scratch[..scratch_bytes]));
            kernel.run(io.pool, floats(io.inputs[0]), &calls, output, scratch);
            Ok(())
        });
        Ok(Prepared { scratch_bytes, absorbed, ..prepared })
    }

    fn accepts(&self, index: usize, inputs: &[Operand]) -> bool {
        self.owner(index)
            .is_some_and(|(stage, span, own)| stage.epilogue.accepts(own, &inputs[span], 1))
    }
}
