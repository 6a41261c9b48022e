//! A chain of convolutions that stores none of the images between them. Only rewrites make one.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use opscope_ir::TensorType;
use opscope_kernels::convolution;
pub use opscope_kernels::convolution::Ends;
use opscope_kernels::matrix::Setting;
use smallvec::SmallVec;

use super::epilogue::Finisher;
use super::rule::leading;
use super::tuned_product::{self, Binding, floats};
use super::{Convolution, Operand, Prepared, Rule, Site, Work};
use crate::{Result, ensure, strides};

/// Forward convolutions of `f32` images with constant filters, as [`convolution::Bands`] takes them.
///
/// The inputs are the first stage's, and then those of each other stage, without its image. The filter
/// of a gate is `[batch, 1, 1, channels]`, and pooled sums are a second output, `[batch, channels]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Bands {
    pub stages: Vec<Convolution>,
    pub ends: Ends,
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

    fn is_gate(&self, stage: usize) -> bool {
        self.ends.is_gated && stage == 0
    }

    /// The image before the first stage, and after each.
    fn images(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let mut images = vec![leading::<1>(inputs)?[0].clone()];
        for (index, (stage, span)) in self.spans().enumerate() {
            let [_, filter] = leading(inputs.get(span).unwrap_or_default())?;
            if self.is_gate(index) {
                let image = images[0].clone();
                let is_fit = matches!(image.shape[..], [batch, _, _, channels] if filter.shape == [batch, 1, 1, channels]);
                ensure!(is_fit && filter.dtype == image.dtype, "{filter} is no gate of {image}");
                images.push(image);
            } else {
                images.extend(stage.infer(&[&images[index], filter])?);
            }
        }
        Ok(images)
    }
}

impl Rule for Bands {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let mut outputs = self.images(inputs)?.split_off(self.stages.len());
        if self.ends.is_pooled {
            let TensorType { dtype, ref shape } = outputs[0];
            outputs.push(TensorType::new(dtype, [shape[0], shape[shape.len() - 1]]));
        }
        Ok(outputs)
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
        let pooled = images.last().filter(|_| self.ends.is_pooled);
        let sums = Work::flops(pooled.map_or(0, TensorType::count), 1);
        let stages = self.spans().zip(images.windows(2)).enumerate();
        stages.fold(sums, |total, (index, ((stage, span), images))| match self.is_gate(index) {
            true => total + Work::flops(images[0].count(), 1),
            false => total + stage.work(&[&images[0], inputs[span.start + 1]], &[&images[1]]),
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
        let kernel = convolution::Bands::new(setting, &geometries, self.ends);

        let (mut bindings, mut absorbed) = (Vec::new(), Vec::new());
        for (index, ((stage, span), site)) in self.spans().zip(&sites).enumerate() {
            let (layout, finisher) = (
                format!("stage {index} of {geometries:?}"),
                Finisher::new(&stage.epilogue, site, 1)?,
            );
            let setting = Setting { is_packed: !self.is_gate(index), ..setting };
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
            let mut outputs = io.outputs.iter_mut().map(|output| cast_slice_mut(output));
            let outputs = [(); 2].map(|()| outputs.next().unwrap_or_default());
            let scratch = cast_slice_mut(&mut io.scratch[..scratch_bytes]);
            kernel.run(io.pool, floats(io.inputs[0]), &calls, outputs, scratch);
            Ok(())
        });
        Ok(Prepared { scratch_bytes, absorbed, ..prepared })
    }

    fn accepts(&self, index: usize, inputs: &[Operand]) -> bool {
        self.owner(index)
            .is_some_and(|(stage, span, own)| stage.epilogue.accepts(own, &inputs[span], 1))
    }
}
