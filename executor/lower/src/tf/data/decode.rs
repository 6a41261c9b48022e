//! Numbers and bytes out of strings.

use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE, URL_SAFE_NO_PAD};
use bytes::Bytes;
use opscope_ir::{DType, Scalar, Tensor, TensorData, TensorType};
use opscope_runtime::{Error, Result, ensure};

use super::call::{
    Call, bytes_attribute, compute, dtype_of, known, like, lower_as, result_dtype, sampled, type_of,
};
use super::elements::{Filling, numbers};
use super::strings::{each, stripped};
use crate::lowerer::Lowerer;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("DecodeBase64", General(from_base64)),
    ("DecodeCSV", General(from_csv)),
    ("DecodePaddedRaw", General(from_padded_bytes)),
    ("DecodeRaw", General(from_bytes)),
    ("EncodeBase64", General(to_base64)),
    ("ParseTensor", General(from_proto)),
    ("StringToNumber", General(to_number)),
];

fn number(dtype: DType, text: &Bytes) -> Result<Scalar> {
    let text = stripped(text);
    let text = String::from_utf8_lossy(&text);
    let number = match dtype.integer_range() {
        Some((least, greatest)) => {
            text.parse().ok().filter(|number| (least..=greatest).contains(number)).map(Scalar::Int)
        }
        None if dtype == DType::F32 => text.parse::<f32>().ok().map(Scalar::from),
        None => text.parse().ok().map(Scalar::Float),
    };
    number.ok_or_else(|| Error::invalid(format!("{:.40?} is not a number of type {dtype}", text)))
}

/// Fields of a text, as strings or as numbers.
pub(super) fn parsed(dtype: DType, shape: &[usize], fields: &[Bytes]) -> Result<Tensor> {
    if dtype == DType::String {
        return Ok(Tensor::from_strings(shape, fields.to_vec())?);
    }
    numbers(
        dtype,
        shape,
        fields.iter().map(|text| number(dtype, text)).collect::<Result<Vec<_>>>()?,
    )
}

fn out_type(op: &Source) -> DType {
    result_dtype(op, 0, "out_type").unwrap_or(DType::F32)
}

fn to_number(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let dtype = out_type(op);
    compute(lowerer, op, &[like(&lowerer.b, op, 0, dtype)], move |call| {
        let fields: Vec<_> = call.strings(0)?.into_iter().cloned().collect();
        Ok(vec![parsed(dtype, call.tensor(0)?.shape(), &fields)?])
    })
}

fn from_base64(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let decode = |call: Call| {
        let decoded = call.strings(0)?.into_iter().map(|text| {
            let engine = if text.ends_with(b"=") { URL_SAFE } else { URL_SAFE_NO_PAD };
            engine.decode(text).map_err(|cause| Error::invalid(format!("not base64: {cause}")))
        });
        let decoded = decoded.collect::<Result<Vec<_>>>()?;
        Ok(vec![Tensor::from_strings(call.tensor(0)?.shape(), decoded)?])
    };
    let routine = sampled(decode, |random, contents| {
        let content = contents[0].clone().unwrap_or_else(|| (random() % 1000).to_string().into());
        Ok(URL_SAFE.encode(content).into())
    });
    lower_as(lowerer, op, &[like(&lowerer.b, op, 0, DType::String)], routine)
}

fn to_base64(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let engine = if op.flag("pad") { URL_SAFE } else { URL_SAFE_NO_PAD };
    each(lowerer, op, move |bytes| Ok(engine.encode(bytes).into()))
}

fn from_proto(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let dtype = out_type(op);
    compute(lowerer, op, &[None], move |call| {
        let tensor = opscope_import::tensorflow::read_tensor(call.string(0)?.clone());
        let tensor = tensor.map_err(|cause| Error::invalid(cause.to_string()))?;
        ensure!(tensor.dtype() == dtype, "expected {dtype} elements, found {}", tensor.ty());
        call.environment.check_memory(tensor.ty().byte_size())?;
        Ok(vec![tensor])
    })
}

/// Each string, cut or padded to `length` bytes, as a last axis of numbers.
fn reinterpreted(
    call: &Call,
    dtype: DType,
    length: usize,
    is_little_endian: bool,
) -> Result<Tensor> {
    ensure!(
        length.is_multiple_of(dtype.size()),
        "{length} bytes are not a whole number of {dtype}"
    );
    let ty = TensorType::new(dtype, [call.tensor(0)?.shape(), &[length / dtype.size()]].concat());
    call.environment.check_memory(ty.byte_size())?;
    let mut bytes = vec![0; ty.byte_size()];
    for (row, text) in bytes.chunks_mut(length.max(1)).zip(call.strings(0)?) {
        let used = text.len().min(length);
        row[..used].copy_from_slice(&text[..used]);
    }
    if !is_little_endian {
        bytes.chunks_mut(dtype.real().size()).for_each(<[u8]>::reverse);
    }
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(Tensor::new(ty, TensorData::Dense(bytes.into()))?)
}

fn from_bytes(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (dtype, order) = (out_type(op), op.attributes.bool("little_endian").unwrap_or(true));
    compute(lowerer, op, &[None], move |call| {
        let texts = call.strings(0)?;
        let length = texts.first().map_or(0, |first| first.len());
        ensure!(texts.iter().all(|text| text.len() == length), "the strings differ in length");
        Ok(vec![reinterpreted(&call, dtype, length, order)?])
    })
}

fn from_padded_bytes(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (dtype, order) = (out_type(op), op.attributes.bool("little_endian").unwrap_or(true));
    let mut ty = like(&lowerer.b, op, 0, dtype);
    match (&mut ty, known(&mut lowerer.b, op, 1)?.and_then(|length| length.get(0))) {
        (Some(ty), Some(length)) => ty.shape.push(size_of(length.to_i64())? / dtype.size()),
        _ => ty = None,
    }
    compute(lowerer, op, &[ty], move |call| {
        Ok(vec![reinterpreted(&call, dtype, call.size(1)?, order)?])
    })
}

/// The fields of one record, as RFC 4180 has them.
fn fields(record: &[u8], delimiter: u8, has_quotes: bool) -> Result<Vec<Bytes>> {
    let mut reader =
        csv_core::ReaderBuilder::new().delimiter(delimiter).quoting(has_quotes).build();
    let (mut rest, mut fields, mut field, mut length) =
        (record, Vec::new(), vec![0; record.len() + 1], 0);
    loop {
        let (outcome, read, written) = reader.read_field(rest, &mut field[length..]);
        (rest, length) = (&rest[read..], length + written);
        match outcome {
            csv_core::ReadFieldResult::Field { record_end } => {
                fields.push(Bytes::copy_from_slice(&field[..std::mem::take(&mut length)]));
                ensure!(!record_end || rest.trim_ascii().is_empty(), "a record has several lines");
            }
            csv_core::ReadFieldResult::InputEmpty => {}
            _ => return Ok(fields),
        }
    }
}

fn from_csv(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let &[delimiter] = &bytes_attribute(op, "field_delim", ",")[..] else {
        return Err(Error::invalid("the delimiter must be one byte"));
    };
    let has_quotes = op.attributes.bool("use_quote_delim").unwrap_or(true);
    let (missing, count) = (bytes_attribute(op, "na_value", ""), op.inputs.len().saturating_sub(1));
    let selected = op.sizes("select_cols").ok().filter(|columns| !columns.is_empty());
    let is_whole = selected.is_none();
    let columns = selected.unwrap_or((0..count).collect());
    let width = columns.iter().max().map_or(0, |last| last + 1);
    ensure!(columns.len() == count && width <= 1 << 20, "needs a default for each column");
    let shape = type_of(&lowerer.b, op, 0).map(|ty| ty.shape);
    let ty = |index| Some(TensorType::new(dtype_of(&lowerer.b, op, index)?, shape.clone()?));
    let types: Vec<_> = (1..=count).map(ty).collect();

    let decode = move |call: Call| {
        let records = call.strings(0)?.into_iter().map(|text| fields(text, delimiter, has_quotes));
        let records = records.collect::<Result<Vec<_>>>()?;
        for (number, record) in records.iter().enumerate() {
            let fits = record.len() == width || (record.len() > width && !is_whole);
            ensure!(fits, "record {number} has {} fields, not {width}", record.len());
        }
        let column = |(index, &column): (usize, &usize)| {
            let default = call.tensor(index + 1)?;
            let mut values = Filling::new(&call, default.dtype(), call.tensor(0)?.shape())?;
            for field in records.iter().map(|record| &record[column..=column]) {
                if field[0].is_empty() || field[0] == missing {
                    ensure!(default.count() == 1, "field {column} is required, but is missing");
                    values.push_all(default)?;
                } else {
                    values.push_all(&parsed(default.dtype(), &[], field)?)?;
                }
            }
            values.finish()
        };
        columns.iter().enumerate().map(column).collect()
    };
    let sample = move |_: &mut dyn FnMut() -> u64, _: &[_]| {
        Ok(vec!["1".as_bytes(); width].join(&delimiter).into())
    };
    lower_as(lowerer, op, &types, sampled(decode, sample))
}
