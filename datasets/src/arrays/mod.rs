//! Files of named tensors.

mod numpy;
mod records;
mod safetensors;
mod serving;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use opscope_ir::Tensor;
use opscope_runtime::Environment;

pub use numpy::{holds_results, write_npz};

use crate::{Error, Result};

/// The inputs of one run, by name.
pub type Request = BTreeMap<String, Tensor>;

/// What a file of inputs holds.
pub enum Inputs {
    Arrays(Request),
    /// Arrays, of which those with these names have types that NumPy does not describe.
    PartlyTyped(Request, Vec<(String, Gap)>),
    /// Requests, each with the signature that it calls.
    Logged(Vec<(String, Request)>),
    /// Strings, such as serialized examples, that are not yet in batches.
    Records(Vec<Bytes>),
}

/// What a file leaves open about an array.
pub enum Gap {
    /// Each element is a byte of no stated type, as `ml_dtypes` saves fp8 and int4. It is read as `u8`.
    RawBytes,
    /// It holds Python objects or records, as this type says, and is not among the arrays.
    Unread(String),
}

/// Tells the formats apart by content. A bare array is named after its file.
pub fn read_inputs(path: &Path, environment: &Environment) -> Result<Inputs> {
    let mut file = BufReader::new(File::open(path)?);
    let mut gaps = Vec::new();
    let request = match file.fill_buf()? {
        start if records::is_header(start) => return records::read(file, environment),
        [b'P', b'K', ..] => numpy::read_npz(file, environment, &mut gaps)?,
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            numpy::read_named(name, file, environment, &mut gaps)?.into_iter().collect()
        }
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => safetensors::read(file, environment)?,
        [0x1f, 0x8b, ..] => {
            return records::read(BufReader::new(MultiGzDecoder::new(file)), environment);
        }
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => {
            return records::read(BufReader::new(ZlibDecoder::new(file)), environment);
        }
        // JPEG, PNG, GIF, BMP and WAV, for a model that decodes them itself.
        [0xff, 0xd8, 0xff, ..]
        | [0x89, b'P', b'N', b'G', ..]
        | [b'G', b'I', b'F', b'8', ..]
        | [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..]
        | [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => {
            let mut whole = Vec::new();
            file.read_to_end(&mut whole)?;
            return Ok(Inputs::Records(vec![whole.into()]));
        }
        _ => {
            let known = "an .npz, .npy, safetensors, TFRecord, image or WAV file";
            return Err(Error::Invalid(format!("this is not {known}")));
        }
    };
    Ok(if gaps.is_empty() { Inputs::Arrays(request) } else { Inputs::PartlyTyped(request, gaps) })
}
