//! TFRecord files: TF Serving's warm-up requests, or else strings such as serialized examples.

use std::io::{BufRead, Read};

use bytes::Bytes;
use opscope_runtime::Environment;

use super::{Inputs, serving};
use crate::{Error, Result};

/// More than any cache holds the embeddings of, and few enough to read at once.
const MOST_RECORDS: usize = 1 << 16;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    opscope_import::tensorflow::masked_checksum(bytes).to_le_bytes()
}

/// A record starts with its length, and the checksum of that.
pub(super) fn is_header(start: &[u8]) -> bool {
    start.get(..12).is_some_and(|header| checksum(&header[..8]) == header[8..])
}

pub(super) fn read(mut file: impl BufRead, environment: &Environment) -> Result<Inputs> {
    let (mut records, mut total) = (Vec::new(), 0usize);
    while records.len() < MOST_RECORDS && !file.fill_buf()?.is_empty() {
        let broken = |how| Error::Invalid(format!("record {} is {how}", records.len() + 1));
        let (mut header, mut footer, mut record) = ([0; 12], [0; 4], Vec::new());
        file.read_exact(&mut header).map_err(|_| broken("cut short"))?;
        if !is_header(&header) {
            return Err(broken("damaged, or not a TFRecord"));
        }
        let length = bytemuck::pod_read_unaligned::<u64>(&header[..8]);
        total = total.saturating_add(length as usize);
        environment.check_memory(total)?;
        file.by_ref().take(length).read_to_end(&mut record)?;
        file.read_exact(&mut footer).map_err(|_| broken("cut short"))?;
        if checksum(&record) != footer {
            return Err(broken("damaged"));
        }
        records.push(Bytes::from(record));
    }
    match records.iter().map(serving::request).collect::<Option<Result<Vec<_>>>>() {
        Some(requests) if !records.is_empty() => requests.map(Inputs::Logged),
        _ => Ok(Inputs::Records(records)),
    }
}
