//! WAV files of 16-bit samples.

use std::io::Cursor;

use bytes::Bytes;
use hound::{SampleFormat, WavReader, WavSpec, WavWriter};
use opscope_ir::{Tensor, TensorType};
use opscope_runtime::{Environment, Error, Result, ensure};

pub(crate) const USUAL_RATE: usize = 16000;

fn unreadable(cause: hound::Error) -> Error {
    Error::invalid(format!("the WAV file cannot be decoded: {cause}"))
}

/// The samples in each channel, and the channels.
pub(crate) fn shape(file: &[u8]) -> Result<[usize; 2]> {
    let reader = WavReader::new(file).map_err(unreadable)?;
    Ok([reader.duration() as usize, reader.spec().channels.into()])
}

/// The signal between -1 and 1, and the sample rate. A signal that is too short ends in silence, and
/// the last channel stands for any that are missing.
pub(crate) fn decode(
    file: &[u8],
    [samples, channels]: [usize; 2],
    environment: &Environment,
) -> Result<[Tensor; 2]> {
    let reader = WavReader::new(file).map_err(unreadable)?;
    let WavSpec { channels: stored, sample_rate, bits_per_sample, .. } = reader.spec();
    ensure!(bits_per_sample == 16, "the WAV file has samples of {bits_per_sample} bits, not 16");
    let ty = TensorType::new(opscope_ir::DType::F32, [samples, channels]);
    environment.check_memory(ty.byte_size())?;
    let all = reader.into_samples::<i16>().collect::<std::result::Result<Vec<_>, _>>();
    let (all, stored) = (all.map_err(unreadable)?, usize::from(stored));
    let mut signal = Vec::with_capacity(ty.count());
    for frame in all.chunks_exact(stored).take(samples) {
        signal.extend((0..channels).map(|at| f32::from(frame[at.min(stored - 1)]) / 32768.0));
    }
    signal.resize(ty.count(), 0.0);
    Ok([Tensor::from_vec(ty.shape, signal), Tensor::from_vec([], vec![sample_rate as i32])])
}

/// A file of quiet noise.
pub(crate) fn synthetic(
    [samples, channels]: [usize; 2],
    random: &mut dyn FnMut() -> u64,
) -> Result<Bytes> {
    let spec = WavSpec {
        channels: channels.try_into().unwrap_or(u16::MAX).max(1),
        sample_rate: USUAL_RATE as u32,
        bits_per_sample: 16,
        sample_format: SampleFormat::Int,
    };
    ensure!(
        channels <= 256 && samples.saturating_mul(channels) < 1 << 30,
        "no synthetic WAV file has {samples} samples in {channels} channels"
    );
    let mut file = Cursor::new(Vec::new());
    let mut writer = WavWriter::new(&mut file, spec).map_err(unreadable)?;
    let mut noise = (0..samples * channels).map(|_| random() as i16 / 8);
    noise.try_for_each(|sample| writer.write_sample(sample)).map_err(unreadable)?;
    writer.finalize().map_err(unreadable)?;
    Ok(file.into_inner().into())
}
