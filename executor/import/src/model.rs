//! From a path or bytes to a model, whatever the format.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use opscope_ir::Module;

use crate::choice::choose;
use crate::source::Content;
use crate::{
    Error, Format, Result, bytecode, dump_folder, embedded, format, hlo, mlir, onnx, source,
    tensorflow, tflite,
};

/// How to read a model's file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Read MLIR text as independent modules, separated by `// -----` lines.
    pub split_input_file: bool,
    /// Which module of a file that holds several, counted from 1. By default, the last whole one.
    pub module: Option<usize>,
    /// For a model that is only counted: checking its weights would read them all.
    pub skip_checksums: bool,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub format: Format,
    pub module: Module,
    /// What was skipped or is missing, one sentence each.
    pub warnings: Vec<String>,
}

/// Reads a file, a SavedModel or dump folder, or standard input if `path` is `-`.
pub fn load(path: impl AsRef<Path>, options: &Options) -> Result<Model> {
    let path = path.as_ref();
    if path == Path::new("-") {
        return read(source::drain(std::io::stdin().lock())?, options);
    }
    let (file, notice) = if path.is_dir() { model_in(path)? } else { (path.into(), None) };
    let mut model = read_at(source::map(&file)?, Some(&file), options)?;
    model.warnings.extend(notice);
    Ok(model)
}

/// Reads a file's content. A SavedModel's variables and assets need [`load`].
pub fn read(bytes: Bytes, options: &Options) -> Result<Model> {
    read_at(bytes, None, options)
}

/// The file of a folder that holds its model, and what the user should know about that choice.
fn model_in(folder: &Path) -> Result<(PathBuf, Option<String>)> {
    let mut files = ["saved_model.pb", "saved_model.pbtxt"].iter().map(|name| folder.join(name));
    if let Some(file) = files.find(|file| file.is_file()) {
        return Ok((file, None));
    }
    let (file, notice) = dump_folder::only_module(folder)?.ok_or_else(|| {
        Error::invalid(
            "this folder is not a SavedModel: it has no saved_model.pb or .pbtxt; nor has it a \
             module that XLA or JAX dumped as text",
        )
    })?;
    Ok((file, Some(notice)))
}

fn read_at(bytes: Bytes, path: Option<&Path>, options: &Options) -> Result<Model> {
    let mut model = match Content::of(bytes)? {
        Content::Text(text) => read_text(text, path, options)?,
        Content::Binary(bytes) => read_binary(bytes, path, options)?,
    };
    embedded::read_modules(&mut model);
    Ok(model)
}

fn read_text(bytes: Bytes, path: Option<&Path>, options: &Options) -> Result<Model> {
    let text = str::from_utf8(&bytes).map_err(|error| Error::invalid(error.to_string()))?;
    let format = format::of_text(text)?;
    if !matches!(format, Format::Mlir | Format::TfLite) {
        choose(1, options.module)?;
    }
    match format {
        Format::Mlir => {
            let mlir::Parsed { module, warnings } = mlir::parse_file(bytes, options)?;
            Ok(Model { format, module, warnings })
        }
        Format::Hlo => {
            Ok(Model { format, module: hlo::parse(text, &bytes)?, warnings: Vec::new() })
        }
        Format::TfLite => tflite::c_array::read(text, path, options.module),
        _ => tensorflow::read(format, tensorflow::text_to_binary(format, text)?, path, options),
    }
}

fn read_binary(bytes: Bytes, path: Option<&Path>, options: &Options) -> Result<Model> {
    choose(1, options.module)?;
    match format::of_binary(&bytes)? {
        Format::TfLite => tflite::read(bytes, path),
        Format::Onnx => onnx::read(bytes, path),
        format @ (Format::MlirBytecode | Format::JaxExport) => {
            let artifact = bytecode::exported_module(&bytes).unwrap_or(bytes);
            Ok(Model { format, module: bytecode::read(artifact)?, warnings: Vec::new() })
        }
        format => tensorflow::read(format, bytes, path, options),
    }
}
