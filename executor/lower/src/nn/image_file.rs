//! JPEG, PNG, GIF and BMP files.

use std::io::Cursor;

use bytes::Bytes;
use image::codecs::gif::GifDecoder;
use image::{AnimationDecoder, DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::{Environment, Error, Result, ensure};

/// What is wanted of a file.
#[derive(Clone, Copy)]
pub(crate) struct Decoding {
    /// Grey, grey and alpha, colour, or colour and alpha. By default, what the file has.
    pub channels: Option<usize>,
    /// `U8`, `U16`, or `F32` between 0 and 1.
    pub dtype: DType,
    /// A JPEG's sides are divided by this.
    pub ratio: usize,
    /// Whether a GIF gives all its frames, along a first axis.
    pub has_frames: bool,
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the image cannot be decoded: {cause}"))
}

fn open(file: &[u8]) -> Result<(ImageFormat, impl ImageDecoder)> {
    let unknown = |_| Error::invalid("this is not a JPEG, PNG, GIF or BMP file");
    let format = image::guess_format(file).map_err(unknown)?;
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    reader.no_limits();
    Ok((format, reader.into_decoder().map_err(unreadable)?))
}

fn frames(file: &[u8]) -> Result<image::Frames<'_>> {
    Ok(GifDecoder::new(Cursor::new(file)).map_err(unreadable)?.into_frames())
}

impl Decoding {
    /// The shape for a still picture of this height, width and number of channels.
    pub fn shape_for(
        &self,
        format: ImageFormat,
        [height, width, channels]: [usize; 3],
    ) -> Vec<usize> {
        let ratio = if format == ImageFormat::Jpeg { self.ratio } else { 1 };
        let frames = (self.has_frames && format == ImageFormat::Gif).then_some(1);
        let picture =
            [height.div_ceil(ratio), width.div_ceil(ratio), self.channels.unwrap_or(channels)];
        frames.into_iter().chain(picture).collect()
    }

    pub fn shape(&self, file: &[u8], environment: &Environment) -> Result<Vec<usize>> {
        let (format, decoder) = open(file)?;
        let (width, height) = decoder.dimensions();
        environment.check_memory(decoder.total_bytes().try_into().unwrap_or(usize::MAX))?;
        let channels = match format {
            ImageFormat::Gif => 3,
            _ => decoder.color_type().channel_count().into(),
        };
        let mut shape = self.shape_for(format, [height as usize, width as usize, channels]);
        if shape.len() == 4 {
            shape[0] = frames(file)?.map_while(|frame| frame.ok()).count().max(1);
        }
        Ok(shape)
    }

    pub fn decode(&self, file: &[u8], environment: &Environment) -> Result<Tensor> {
        let ty = TensorType::new(self.dtype, self.shape(file, environment)?);
        environment.check_memory(ty.byte_size().saturating_mul(2))?;
        let ((format, decoder), channels) = (open(file)?, ty.shape[ty.rank() - 1]);
        let mut pictures = match ty.rank() {
            4 => frames(file)?.map(|frame| Ok(frame?.into_buffer().into())).collect(),
            _ => DynamicImage::from_decoder(decoder).map(|picture| vec![picture]),
        }
        .map_err(unreadable)?;
        if format == ImageFormat::Jpeg && self.ratio > 1 {
            pictures[0] = shrunk(&pictures[0].to_rgb8(), self.ratio as u32).into();
        }
        let is_wide = |picture: &DynamicImage| {
            picture.color().bytes_per_pixel() > picture.color().channel_count()
        };
        if format == ImageFormat::Png && (self.dtype != DType::U8 || is_wide(&pictures[0])) {
            let words = in_channels(pictures[0].to_rgba16().as_raw(), 4, channels);
            let words = words.into_iter();
            return Ok(match self.dtype {
                DType::U8 => Tensor::from_vec(ty.shape, words.map(|x| (x >> 8) as u8).collect()),
                DType::U16 => Tensor::from_vec(ty.shape, words.collect()),
                _ => Tensor::from_vec(ty.shape, words.map(|x| f32::from(x) / 65535.0).collect()),
            });
        }
        let mut bytes = Vec::new();
        for picture in &pictures {
            match usize::from(picture.color().channel_count()) {
                stored if stored == channels => bytes.extend_from_slice(picture.as_bytes()),
                3 if channels == 1 => bytes.extend(in_channels(picture.as_bytes(), 3, 1)),
                _ => bytes.extend(in_channels(picture.to_rgba8().as_raw(), 4, channels)),
            }
        }
        ensure!(bytes.len() == ty.count(), "the image's frames do not fill {ty}");
        let all = bytes.iter();
        Ok(match self.dtype {
            DType::U8 => Tensor::from_vec(ty.shape, bytes),
            DType::U16 => Tensor::from_vec(ty.shape, all.map(|&x| u16::from(x) << 8).collect()),
            _ => Tensor::from_vec(ty.shape, all.map(|&x| f32::from(x) / 255.0).collect()),
        })
    }
}

/// Pixels of `stored` channels, colour first, in `wanted` ones. Grey has the weights of BT.601.
fn in_channels<T>(pixels: &[T], stored: usize, wanted: usize) -> Vec<T>
where
    T: Copy + Into<u64> + TryFrom<u64>,
{
    let mut result = Vec::with_capacity(pixels.len() / stored * wanted);
    for pixel in pixels.chunks_exact(stored) {
        if wanted >= 3 {
            result.extend_from_slice(&pixel[..wanted]);
            continue;
        }
        let parts =
            pixel.iter().zip([9797, 19234, 3737]).map(|(&part, weight)| part.into() * weight);
        result.push(T::try_from(parts.sum::<u64>() >> 15).unwrap_or(pixel[0]));
        result.extend(pixel.last().filter(|_| wanted == 2));
    }
    result
}

/// The mean of each square. Squares at the edges repeat the last pixel, as a JPEG's blocks do.
fn shrunk(picture: &RgbImage, ratio: u32) -> RgbImage {
    let (width, height) = picture.dimensions();
    RgbImage::from_fn(width.div_ceil(ratio), height.div_ceil(ratio), |x, y| {
        let square = (0..ratio * ratio).map(|at| {
            let (x, y) = (x * ratio + at % ratio, y * ratio + at / ratio);
            picture.get_pixel(x.min(width - 1), y.min(height - 1))
        });
        let sum =
            |channel: usize| square.clone().map(|pixel| u32::from(pixel[channel])).sum::<u32>();
        [0, 1, 2].map(|channel| ((sum(channel) + ratio * ratio / 2) / (ratio * ratio)) as u8).into()
    })
}

/// A colour picture of waves with a little noise, since pure noise is slower to decode than a photo.
pub(crate) fn synthetic(
    format: ImageFormat,
    [height, width]: [usize; 2],
    random: &mut dyn FnMut() -> u64,
) -> Result<Bytes> {
    const LONGEST_SIDE: usize = 1 << 14;
    ensure!(
        height.min(width) > 0 && height.max(width) <= LONGEST_SIDE,
        "the sides of a synthetic image must be between 1 and {LONGEST_SIDE}"
    );
    let phases = [0; 3].map(|_| random() as u32 % 400);
    let picture = RgbImage::from_fn(width as u32, height as u32, |x, y| {
        let noise = random().to_le_bytes();
        let wave = |at: usize| (phases[at] + x * (at as u32 + 1) + y * (3 - at as u32)) % 400;
        [0, 1, 2].map(|at| wave(at).abs_diff(200) as u8 + noise[at] % 16 + 20).into()
    });
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, format).map_err(|cause| Error::invalid(cause.to_string()))?;
    Ok(file.into_inner().into())
}
