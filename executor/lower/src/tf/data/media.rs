//! Images and sound out of the bytes of their files.
//!
//! A decoder's shape is bound when lowering, so that the layers after it are planned and counted:
//! by the files that are given if they agree, or else by the named size of synthetic ones.

use bytes::Bytes;
use image::ImageFormat;
use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::{Environment, Error, Result, Role, ensure};

use super::call::{Call, compute, known, lower_as, result_dtype, sampled};
use crate::lowerer::Lowerer;
use crate::nn::image_file::{self, Decoding};
use crate::nn::wav_file;
use crate::objects::elements::vector;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("DecodeAndCropJpeg", General(cropped_jpeg)),
    ("DecodeBmp", General(|lowerer, op| image(lowerer, op, ImageFormat::Bmp, false))),
    ("DecodeGif", General(|lowerer, op| image(lowerer, op, ImageFormat::Gif, true))),
    ("DecodeImage", General(any_image)),
    ("DecodeJpeg", General(|lowerer, op| image(lowerer, op, ImageFormat::Jpeg, false))),
    ("DecodePng", General(|lowerer, op| image(lowerer, op, ImageFormat::Png, false))),
    ("DecodeWav", General(wav)),
    ("ExtractJpegShape", General(jpeg_shape)),
];

/// The dimensions that `--dim` sets, with their usual sizes.
const IMAGE_SIZE: [(&str, usize); 2] = [("image_height", 224), ("image_width", 224)];
const AUDIO_SIZE: [(&str, usize); 1] = [("audio_samples", wav_file::USUAL_RATE)];

/// The files that a decoder will meet.
enum Files {
    /// These, or others that they hold.
    Given(Vec<Bytes>),
    Synthetic,
}

impl Files {
    fn of(lowerer: &mut Lowerer, op: &Source) -> Result<Files> {
        if let Some(constant) = known(&mut lowerer.b, op, 0)? {
            return Ok(Files::Given(constant.strings().take(1).cloned().collect()));
        }
        let (given, mut inputs) =
            (&lowerer.options.given_strings, lowerer.b.graph().inputs.values());
        let takes_strings =
            inputs.any(|input| input.ty.dtype == DType::String && input.role != Role::Variable);
        Ok(if takes_strings && given.is_empty() {
            Files::Synthetic
        } else {
            Files::Given(given.clone())
        })
    }

    /// The size of a synthetic file.
    fn size<const N: usize>(&self, lowerer: &mut Lowerer, usual: [(&str, usize); N]) -> [usize; N] {
        usual.map(|(name, usual)| match self {
            Files::Synthetic => lowerer.dimensions.size_or(name, usual),
            Files::Given(_) => usual,
        })
    }

    /// The shape that all files decode to, if there is one.
    fn shape(
        &self,
        synthetic: Vec<usize>,
        of_file: impl Fn(&[u8]) -> Result<Vec<usize>>,
    ) -> Option<Vec<usize>> {
        let Files::Given(files) = self else { return Some(synthetic) };
        let mut shapes = files.iter().filter_map(|file| of_file(file).ok());
        shapes.next().filter(|first| shapes.all(|other| other == *first))
    }
}

fn decoding(op: &Source, has_frames: bool) -> Result<Decoding> {
    let channels = size_of(op.attributes.int("channels").unwrap_or(0))?;
    let ratio = size_of(op.attributes.int("ratio").unwrap_or(1))?;
    let dtype = result_dtype(op, 0, "dtype").unwrap_or(DType::U8);
    ensure!(channels <= 4, "an image cannot have {channels} channels");
    ensure!([1, 2, 4, 8].contains(&ratio), "the ratio must be 1, 2, 4 or 8, not {ratio}");
    ensure!(matches!(dtype, DType::U8 | DType::U16 | DType::F32), "an image cannot be of {dtype}");
    Ok(Decoding { channels: (channels > 0).then_some(channels), dtype, ratio, has_frames })
}

fn any_image(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    image(lowerer, op, ImageFormat::Jpeg, op.attributes.bool("expand_animations").unwrap_or(true))
}

/// Every decoder takes any format. A synthetic file has the one that it is named after.
fn image(
    lowerer: &mut Lowerer,
    op: &Source,
    format: ImageFormat,
    has_frames: bool,
) -> Result<Vec<Value>> {
    let (decoding, files) = (decoding(op, has_frames)?, Files::of(lowerer, op)?);
    let size @ [height, width] = files.size(lowerer, IMAGE_SIZE);
    let environment = Environment::serial(lowerer.options.max_memory.unwrap_or(usize::MAX));
    let shape = files.shape(decoding.shape_for(format, [height, width, 3]), |file| {
        decoding.shape(file, &environment)
    });
    let ty = shape.map(|shape| TensorType::new(decoding.dtype, shape));
    let bound = ty.clone();
    let decode = move |call: Call| {
        Ok(vec![as_bound(decoding.decode(call.string(0)?, call.environment)?, bound.as_ref())?])
    };
    let routine = sampled(decode, move |random, _| image_file::synthetic(format, size, random));
    lower_as(lowerer, op, &[ty], routine)
}

fn as_bound(decoded: Tensor, bound: Option<&TensorType>) -> Result<Tensor> {
    match bound.filter(|&bound| bound != decoded.ty()) {
        None => Ok(decoded),
        Some(bound) => Err(Error::invalid(format!(
            "its file holds {}, but the model's inputs led to expect {bound}",
            decoded.ty()
        ))),
    }
}

/// The window is a row, a column, a height and a width.
fn cropped_jpeg(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let decoding = decoding(op, false)?;
    let size = Files::of(lowerer, op)?.size(lowerer, IMAGE_SIZE);
    let window = known(&mut lowerer.b, op, 1)?.filter(|window| window.count() == 4);
    let ty = window.zip(decoding.channels).and_then(|(window, channels)| {
        let side = |at| usize::try_from(window.get(at)?.to_i64()).ok();
        Some(TensorType::new(DType::U8, [side(2)?, side(3)?, channels]))
    });
    let decode = move |call: Call| {
        let (whole, window) = (decoding.decode(call.string(0)?, call.environment)?, call.sizes(1)?);
        let (&[rows, columns, channels], &[top, left, height, width]) =
            (whole.shape(), &window[..])
        else {
            return Err(Error::invalid("a crop window has four numbers"));
        };
        ensure!(
            top.saturating_add(height) <= rows && left.saturating_add(width) <= columns,
            "the window {window:?} does not lie in the image, which is {}",
            whole.ty()
        );
        let bytes = whole.dense_bytes().unwrap_or_default();
        let line = |row| &bytes[(row * columns + left) * channels..][..width * channels];
        let lines: Vec<_> = (top..top + height).map(line).collect();
        Ok(vec![Tensor::from_vec([height, width, channels], lines.concat())])
    };
    let sample = move |random: &mut dyn FnMut() -> u64, _: &[_]| {
        image_file::synthetic(ImageFormat::Jpeg, size, random)
    };
    lower_as(lowerer, op, &[ty], sampled(decode, sample))
}

fn jpeg_shape(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let dtype = result_dtype(op, 0, "output_type").unwrap_or(DType::I32);
    let decoding = Decoding { channels: None, dtype: DType::U8, ratio: 1, has_frames: false };
    compute(lowerer, op, &[Some(TensorType::new(dtype, [3]))], move |call| {
        Ok(vec![vector(dtype, &decoding.shape(call.string(0)?, call.environment)?)?])
    })
}

fn wav(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let desired = ["desired_samples", "desired_channels"]
        .map(|name| op.attributes.int(name).and_then(|size| usize::try_from(size).ok()));
    let fitted = move |stored: [usize; 2]| [0, 1].map(|axis| desired[axis].unwrap_or(stored[axis]));
    let files = Files::of(lowerer, op)?;
    let size = fitted([desired[0].unwrap_or_else(|| files.size(lowerer, AUDIO_SIZE)[0]), 1]);
    let shape = match desired {
        [Some(_), Some(_)] => Some(size.to_vec()),
        _ => files.shape(size.to_vec(), |file| Ok(fitted(wav_file::shape(file)?).to_vec())),
    };
    let ty = shape.map(|shape| TensorType::new(DType::F32, shape));
    let bound = ty.clone();
    let decode = move |call: Call| {
        let file = call.string(0)?;
        let [signal, rate] =
            wav_file::decode(file, fitted(wav_file::shape(file)?), call.environment)?;
        Ok(vec![as_bound(signal, bound.as_ref())?, rate])
    };
    let routine = sampled(decode, move |random, _| wav_file::synthetic(size, random));
    lower_as(lowerer, op, &[ty, Some(TensorType::new(DType::I32, []))], routine)
}
