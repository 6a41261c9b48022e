//! Tells formats apart by content.

use std::fmt;

use bytes::Bytes;

use crate::{Error, Result, bytecode, foreign, hlo, mlir, onnx, tensorflow, tflite};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    Mlir,
    MlirBytecode,
    /// The flatbuffer of `jax.export`'s `serialize()`.
    JaxExport,
    GraphDef,
    MetaGraphDef,
    SavedModel,
    TfLite,
    Onnx,
    Hlo,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Format::Mlir => "MLIR text",
            Format::MlirBytecode => "MLIR bytecode",
            Format::JaxExport => "jax.export",
            Format::GraphDef => "GraphDef",
            Format::MetaGraphDef => "MetaGraphDef",
            Format::SavedModel => "SavedModel",
            Format::TfLite => "TFLite",
            Format::Onnx => "ONNX",
            Format::Hlo => "HLO text",
        })
    }
}

/// Every binary format has a control character well within this many bytes.
const HEAD: usize = 4096;

pub(crate) fn is_text(bytes: &[u8]) -> bool {
    let is_binary = |byte: &u8| matches!(byte, 0..=8 | 0x0e..=0x1a);
    encoding_rs::Encoding::for_bom(bytes).is_some() || !bytes.iter().take(HEAD).any(is_binary)
}

pub(crate) fn of_binary(bytes: &Bytes) -> Result<Format> {
    if tflite::is_tflite(bytes) {
        return Ok(Format::TfLite);
    }
    if bytecode::is_bytecode(bytes) {
        return Ok(Format::MlirBytecode);
    }
    if bytecode::exported_module(bytes).is_some() {
        return Ok(Format::JaxExport);
    }
    foreign::refuse_binary(bytes)?;
    if onnx::is_onnx(bytes) {
        return Ok(Format::Onnx);
    }
    tensorflow::binary_format(bytes).ok_or_else(unrecognised)
}

pub(crate) fn of_text(text: &str) -> Result<Format> {
    if text.trim_start().is_empty() {
        return Err(Error::invalid("the file is empty"));
    }
    foreign::refuse_text(text)?;
    let hlo = || hlo::start(text).map(|_| Format::Hlo);
    let mlir = || (mlir::looks_like_mlir(text) || mlir::is_printed(text)).then_some(Format::Mlir);
    let c_array = || tflite::c_array::holds_model(text).then_some(Format::TfLite);
    tensorflow::text_format(text)
        .or_else(mlir)
        .or_else(hlo)
        .or_else(c_array)
        .ok_or_else(unrecognised)
}

fn unrecognised() -> Error {
    Error::invalid(
        "not a model in a known format (MLIR text or bytecode, jax.export, GraphDef, MetaGraphDef, \
         SavedModel, TFLite, ONNX, HLO text)",
    )
}
