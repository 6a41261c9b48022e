//! Fast Fourier transforms of the lines along the last axis.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use opscope_ir::{DType, TensorType, element_count};
use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftNum, FftPlanner};

use super::rule::leading;
use super::{Io, Prepared, Rule, Site, Work};
use crate::{Result, ensure};

/// The inverse divides by the length. A real signal's spectrum has `length / 2 + 1` elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fourier {
    /// Of the signal, and at least one.
    pub length: usize,
    pub is_real: bool,
    pub is_inverse: bool,
}

impl Fourier {
    /// The element type and the length of an input line, and those of an output line.
    fn lines(self, real: DType) -> [(DType, usize); 2] {
        let complex = if real == DType::F64 { DType::C128 } else { DType::C64 };
        let [signal, spectrum] = match self.is_real {
            true => [(complex.real(), self.length), (complex, self.length / 2 + 1)],
            false => [(complex, self.length); 2],
        };
        if self.is_inverse { [spectrum, signal] } else { [signal, spectrum] }
    }

    /// The textbook's 5 N log N, or half of it for a real signal.
    fn flops_of_a_line(self) -> u64 {
        let length = self.length as f64;
        ((if self.is_real { 2.5 } else { 5.0 }) * length * length.log2()).round() as u64
    }

    fn planned<T: FftNum + Pod>(self, site: &Site) -> Prepared {
        const FITS: &str = "the lines have the planned lengths";
        let (length, kept) = (self.length, self.length / 2 + 1);
        let scale = T::from_f64(1.0 / length as f64).expect("a float holds a reciprocal");
        // The real transforms destroy their input, so they work on a copy at the start of the scratch.
        match (self.is_real, self.is_inverse) {
            (true, false) => {
                let fft = RealFftPlanner::<T>::new().plan_fft_forward(length);
                self.by_lines(site, kept + fft.get_scratch_len(), move |from: &[T], to, scratch| {
                    let (copy, scratch) = scratch.split_at_mut(kept);
                    let copy = &mut cast_slice_mut(copy)[..length];
                    copy.copy_from_slice(from);
                    fft.process_with_scratch(copy, cast_slice_mut(to), scratch).expect(FITS);
                })
            }
            (true, true) => {
                let fft = RealFftPlanner::<T>::new().plan_fft_inverse(length);
                self.by_lines(site, kept + fft.get_scratch_len(), move |from: &[T], to, scratch| {
                    let (copy, scratch) = scratch.split_at_mut(kept);
                    scaled(from, scale, cast_slice_mut(copy));
                    // No real signal has these parts, and the frameworks ignore them.
                    copy[0].im = T::zero();
                    if length.is_multiple_of(2) {
                        copy[kept - 1].im = T::zero();
                    }
                    fft.process_with_scratch(copy, to, scratch).expect(FITS);
                })
            }
            (false, is_inverse) => {
                let (direction, scale) = match is_inverse {
                    true => (FftDirection::Inverse, scale),
                    false => (FftDirection::Forward, T::one()),
                };
                let fft = FftPlanner::<T>::new().plan_fft(length, direction);
                self.by_lines(
                    site,
                    fft.get_inplace_scratch_len(),
                    move |from: &[T], to, scratch| {
                        scaled(from, scale, to);
                        fft.process_with_scratch(cast_slice_mut(to), scratch);
                    },
                )
            }
        }
    }

    /// Shares the lines out among the threads. A complex number is two elements of a line.
    fn by_lines<T: FftNum + Pod>(
        self,
        site: &Site,
        scratch_len: usize,
        transform: impl Fn(&[T], &mut [T], &mut [Complex<T>]) + Send + Sync + 'static,
    ) -> Prepared {
        let lines = line_count(&site.inputs[0].ty);
        let [from, to] = [&site.inputs[0], &site.outputs[0]]
            .map(|operand| operand.ty.byte_size() / size_of::<T>() / lines);
        let work = lines.saturating_mul(self.flops_of_a_line() as usize / 4);
        let together = lines.div_ceil(site.pool.tasks_for(work));
        let scratch_bytes =
            (scratch_len * size_of::<Complex<T>>()).next_multiple_of(64) * site.pool.threads();
        let prepared = Prepared::new(move |io: Io| {
            let (input, output) = (cast_slice::<_, T>(io.inputs[0]), cast_slice_mut(io.outputs[0]));
            let scratch = cast_slice_mut(&mut io.scratch[..scratch_bytes]);
            io.pool.for_each_chunk_with(output, together * to, scratch, |task, output, scratch| {
                let input = input[task * together * from..].chunks(from);
                input
                    .zip(output.chunks_mut(to))
                    .for_each(|(from, to)| transform(from, to, scratch));
            });
            Ok(())
        });
        Prepared { scratch_bytes, ..prepared }
    }
}

fn scaled<T: FftNum>(from: &[T], scale: T, to: &mut [T]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = from * scale);
}

fn line_count(ty: &TensorType) -> usize {
    element_count(&ty.shape[..ty.rank() - 1])
}

impl Rule for Fourier {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [input] = leading(inputs)?;
        let [given, (dtype, length)] = self.lines(input.dtype.real());
        let mut shape = input.shape.clone();
        ensure!(
            self.length > 0 && Some(given) == shape.pop().map(|last| (input.dtype, last)),
            "{input} does not fit a transform of length {}",
            self.length
        );
        shape.push(length);
        Ok(vec![TensorType::new(dtype, shape)])
    }

    fn work(&self, inputs: &[&TensorType], _: &[&TensorType]) -> Work {
        Work::flops(line_count(inputs[0]), self.flops_of_a_line())
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        Ok(match site.inputs[0].ty.dtype.real() {
            DType::F64 => self.planned::<f64>(site),
            _ => self.planned::<f32>(site),
        })
    }
}
