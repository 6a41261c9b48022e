//! Formats that are recognised but not read, each with the way to a file that is.

use bytes::Bytes;
use memchr::memmem;

use crate::{Error, Result};

const ONNX_TEXT: &str = "this is an ONNX model as text, which is not read; write the binary form with \
    `onnx.save(onnx.load(path, format=\"textproto\"), \"model.onnx\")`";
const ORT: &str = "this is ONNX Runtime's .ort format, which is not read; give the .onnx file that it \
    was converted from";
const KERAS: &str = "this is a .keras archive, which holds layers but no graph; write a SavedModel \
    with `keras.saving.load_model(path).export(\"saved_model\")`";
const HDF5: &str = "this is an HDF5 (.h5) file, which holds no graph; write a SavedModel with \
    `keras.saving.load_model(path).export(\"saved_model\")`";
const PYTORCH: &str = "this is a PyTorch file, which is not read; write ONNX with \
    `torch.onnx.export(model, args, \"model.onnx\")`";
const WEIGHTS: &str = "this file holds tensors but no program; export the model that uses them as \
    ONNX, StableHLO, a SavedModel or TFLite";
const CHECKPOINT: &str = "this is a TensorFlow checkpoint's index, which holds no graph; give the \
    SavedModel folder, or the .meta file beside it";
const ARCHIVE: &str = "this is an archive; unpack it, and give the model file or folder inside";
const COMPRESSED: &str = "of compressed files only gzip is read; decompress this one first";
const LFS: &str =
    "this is a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`";

/// A zip file lists its members within this many bytes of its end, unless they are thousands.
const ZIP_DIRECTORY: usize = 1 << 20;

fn refuse(advice: Option<&str>) -> Result<()> {
    advice.map_or(Ok(()), |advice| Err(Error::Unsupported(advice.into())))
}

pub(crate) fn refuse_binary(bytes: &Bytes) -> Result<()> {
    refuse(match &bytes[..] {
        [b'P', b'K', 3, 4, ..] => Some(zip_advice(bytes)),
        [0x89, b'H', b'D', b'F', ..] => Some(HDF5),
        // The pickled magic number of `torch.save` before it wrote zip files, and ExecuTorch.
        [0x80, 2, 0x8a, 0x0a, 0x6c, 0xfc, ..] | [_, _, _, _, b'E', b'T', b'1', b'2', ..] => {
            Some(PYTORCH)
        }
        // GGUF, .npy, and safetensors: the length of a JSON header, then the header.
        [b'G', b'G', b'U', b'F', ..]
        | [0x93, b'N', b'U', b'M', b'P', b'Y', ..]
        | [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => Some(WEIGHTS),
        [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', ..] => Some(COMPRESSED),
        [.., 0x57, 0xfb, 0x80, 0x8b, 0x24, 0x75, 0x47, 0xdb] => Some(CHECKPOINT),
        _ if bytes.get(257..262) == Some(b"ustar") => Some(ARCHIVE),
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => Some(ORT),
        _ => None,
    })
}

fn zip_advice(bytes: &[u8]) -> &'static str {
    let directory = &bytes[bytes.len().saturating_sub(ZIP_DIRECTORY)..];
    let members = [
        ("model.weights.", KERAS),
        ("data.pkl", PYTORCH),
        ("archive_format", PYTORCH),
        ("serialized_exported_program", PYTORCH),
        (".npy", WEIGHTS),
    ];
    let found = members.iter().find(|(name, _)| memmem::find(directory, name.as_bytes()).is_some());
    found.map_or(ARCHIVE, |(_, advice)| advice)
}

pub(crate) fn refuse_pointer(bytes: &[u8]) -> Result<()> {
    refuse(bytes.starts_with(b"version https://git-lfs").then_some(LFS))
}

pub(crate) fn refuse_text(text: &str) -> Result<()> {
    refuse_pointer(text.as_bytes())?;
    refuse(text.trim_start().starts_with("ir_version:").then_some(ONNX_TEXT))
}
