//! Files of named tensors.

mod numpy;
mod records;
mod safetensors;
mod serving;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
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
    /// Requests, each with the signature that it calls.
    Logged(Vec<(String, Request)>),
    /// Strings, such as serialized examples, that are not yet in batches.
    Records(Vec<Bytes>),
}

/// Tells the formats apart by content. A bare array is named after its file.
pub fn read_inputs(path: &Path, environment: &Environment) -> Result<Inputs> {
    let mut file = BufReader::new(File::open(path)?);
    let request = match file.fill_buf()? {
        start if records::is_header(start) => return records::read(file, environment),
        [b'P', b'K', ..] => numpy::read_npz(file, environment)?,
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            [(name, numpy::read_npy(file, environment)?)].into()
        }
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => safetensors::read(file, environment)?,
        [0x1f, 0x8b, ..] => {
            return records::read(BufReader::new(MultiGzDecoder::new(file)), environment);
        }
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => {
            return records::read(BufReader::new(ZlibDecoder::new(file)), environment);
        }
        _ => {
            let known = "an .npz, .npy, safetensors or TFRecord file";
            return Err(Error::Invalid(format!("this is not {known}")));
        }
    };
    Ok(Inputs::Arrays(request))
}
