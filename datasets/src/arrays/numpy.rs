//! NumPy's `.npy` arrays, and `.npz` archives of them.

use std::io::{Read, Seek, Write};

use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr};
use opscope_ir::{DType, Kind, Tensor, TensorType};
use opscope_runtime::{Builder, Environment};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Error, Gap, Request, Result};

pub(super) fn read_npz(
    file: impl Read + Seek,
    environment: &Environment,
    gaps: &mut Vec<(String, Gap)>,
) -> Result<Request> {
    let mut archive = ZipArchive::new(file)?;
    let mut request = Request::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        let path = String::from_utf8_lossy(member.name_raw()).into_owned();
        let name = path.strip_suffix(".npy").unwrap_or(&path);
        let array = read_named(name.to_owned(), member, environment, gaps);
        request.extend(array.map_err(|cause| Error::Invalid(format!("{name}: {cause}")))?);
    }
    Ok(request)
}

pub(super) fn read_named(
    name: String,
    mut file: impl Read,
    environment: &Environment,
    gaps: &mut Vec<(String, Gap)>,
) -> Result<Option<(String, Tensor)>> {
    // `ml_dtypes` calls its float8_e5m2 a float of one byte, which `npyz` refuses to parse.
    let mut start = [0; 32];
    file.read_exact(&mut start)?;
    let code = start.windows(3).position(|window| window == b"f1'");
    code.inspect(|&at| start[at] = b'V');
    let mut file = start.chain(file);
    let header = NpyHeader::from_reader(&mut file)?;
    let dtype = match header.dtype() {
        npyz::DType::Plain(element) => match (element.type_char(), element.size_field()) {
            (TypeChar::ByteStr | TypeChar::UnicodeStr, _) => Some(DType::String),
            (TypeChar::RawData, 1) if code.is_some() => Some(DType::F8E5M2),
            (TypeChar::RawData, 1) => {
                gaps.push((name.clone(), Gap::RawBytes));
                Some(DType::U8)
            }
            // NumPy has no code for bfloat16, and saves it as two raw bytes.
            (TypeChar::RawData, 2) => Some(DType::BF16),
            (letter, size) => {
                let code = Some(format!("{letter}{size}"));
                DType::ALL.iter().copied().find(|&dtype| type_code(dtype) == code)
            }
        }
        .zip(Some(element)),
        _ => None,
    };
    let Some((dtype, element)) = dtype else {
        gaps.push((name, Gap::Unread(header.dtype().descr())));
        return Ok(None);
    };
    Ok(Some((name, elements(file, &header, &element, dtype, environment)?)))
}

fn elements(
    mut file: impl Read,
    header: &NpyHeader,
    element: &TypeStr,
    dtype: DType,
    environment: &Environment,
) -> Result<Tensor> {
    let mut shape: Vec<_> = header.shape().iter().map(|&size| size as usize).collect();
    if header.order() == Order::Fortran {
        shape.reverse();
    }
    let (size, is_big_endian) =
        (element.size_field() as usize, element.endianness() == Endianness::Big);
    let mut read = |ty: TensorType| {
        let unit = ty.dtype.real().size();
        environment.new_tensor(ty, |bytes| {
            file.read_exact(bytes)
                .map_err(|_| Error::Invalid("the data is cut short or damaged".into()))?;
            if is_big_endian {
                bytes.chunks_mut(unit).for_each(<[u8]>::reverse);
            }
            Ok::<_, Error>(())
        })
    };
    let tensor = match element.type_char() {
        // A string is a last axis of bytes or code points, padded with zeros.
        TypeChar::ByteStr => {
            strings(&read(TensorType::new(DType::U8, [&shape[..], &[size]].concat()))?)?
        }
        TypeChar::UnicodeStr => {
            strings(&read(TensorType::new(DType::U32, [&shape[..], &[size]].concat()))?)?
        }
        _ => read(TensorType::new(dtype, shape))?,
    };
    match header.order() {
        Order::C => Ok(tensor),
        Order::Fortran => with_axes_reversed(tensor),
    }
}

/// NumPy's code for an element type, without the byte order.
fn type_code(dtype: DType) -> Option<String> {
    let letter = match dtype.kind() {
        Kind::Bool => 'b',
        Kind::Signed if dtype.bits() >= 8 => 'i',
        Kind::Unsigned if dtype.bits() >= 8 => 'u',
        Kind::Float if dtype.bits() >= 16 && dtype != DType::BF16 => 'f',
        Kind::Complex => 'c',
        _ => return None,
    };
    Some(format!("{letter}{}", dtype.size()))
}

fn strings(units: &Tensor) -> Result<Tensor> {
    let (&width, shape) = units.shape().split_last().unwrap_or((&0, &[]));
    let string = |row: &[i64]| {
        let used = &row[..row.iter().rposition(|&unit| unit != 0).map_or(0, |last| last + 1)];
        let character =
            |&unit: &i64| char::from_u32(unit as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        match units.dtype() {
            DType::U8 => used.iter().map(|&byte| byte as u8).collect(),
            _ => used.iter().map(character).collect::<String>().into_bytes(),
        }
    };
    match width {
        0 => Ok(Tensor::splat(TensorType::new(DType::String, shape), 0)),
        _ => Ok(Tensor::from_strings(shape, units.to_i64s().chunks(width).map(string))?),
    }
}

fn with_axes_reversed(tensor: Tensor) -> Result<Tensor> {
    let (mut b, axes) = (Builder::default(), (0..tensor.shape().len()).rev().collect::<Vec<_>>());
    let stored = b.constant(tensor.clone());
    let reversed = b.permute(stored, &axes)?;
    Ok(b.known(reversed)?.unwrap_or(tensor))
}

/// Whether a file is an archive of `out0`, `out1`, ... and nothing else.
pub fn holds_results(path: &std::path::Path) -> bool {
    let archive = std::fs::File::open(path).ok().and_then(|file| ZipArchive::new(file).ok());
    let is_result = |name: &[u8]| {
        name.strip_prefix(b"out").is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_digit))
    };
    archive.is_some_and(|mut archive| {
        (0..archive.len()).all(|index| {
            archive.by_index_raw(index).is_ok_and(|member| is_result(member.name_raw()))
        })
    })
}

/// Types that NumPy lacks are widened: floats to `float32`, integers to `int8`.
pub fn write_npz<'a>(
    file: impl Write + Seek,
    tensors: impl IntoIterator<Item = (String, &'a Tensor)>,
) -> Result<()> {
    let mut archive = ZipWriter::new(file);
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        archive.start_file(format!("{name}.npy"), options)?;
        write_npy(&mut archive, tensor)?;
    }
    Ok(archive.finish()?.flush()?)
}

fn write_npy(file: &mut impl Write, tensor: &Tensor) -> Result<()> {
    let (code, data) = match (type_code(tensor.dtype()), tensor.dense_bytes()) {
        (Some(code), Some(bytes)) => (format!("<{code}"), bytes),
        (None, Some(_)) => {
            let wide = if tensor.dtype().is_float() { DType::F32 } else { DType::I8 };
            return write_npy(
                file,
                &Tensor::from_scalars(TensorType::new(wide, tensor.shape()), tensor.scalars()),
            );
        }
        (_, None) => {
            let width = tensor.strings().map(|string| string.len()).max().unwrap_or(0).max(1);
            let padded = tensor
                .strings()
                .flat_map(|s| s.iter().copied().chain(std::iter::repeat(0)).take(width));
            (format!("|S{width}"), padded.collect())
        }
    };
    let sizes: String = tensor.shape().iter().map(|size| format!("{size},")).collect();
    let fields = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({sizes})}}");
    // Version 1.0: ten bytes, then the fields, padded so that the data is aligned.
    let length = (10 + fields.len() + 1).next_multiple_of(64) - 10;
    file.write_all(b"\x93NUMPY\x01\x00")?;
    file.write_all(&(length as u16).to_le_bytes())?;
    writeln!(file, "{fields:0$}", length - 1)?;
    Ok(file.write_all(&data)?)
}
