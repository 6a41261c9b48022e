//! The sorted string table, in LevelDB's format, that indexes a checkpoint.

use bytes::{Buf, Bytes};
use rustc_hash::FxHashMap;

const FOOTER: usize = 48;
const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();

const PLAIN: u8 = 0;
const SNAPPY: u8 = 1;

/// Keys share prefixes and blocks are compressed, so that a small table could hold endless ones.
/// A real one grows to some tens of times its size.
const MOST_GROWTH: usize = 256;

/// CRC-32C as TensorFlow stores it in tables, checkpoints and record files.
pub fn masked_checksum(bytes: &[u8]) -> u32 {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Every entry; `None` if the table is corrupt.
pub fn entries(file: &Bytes) -> Option<FxHashMap<Vec<u8>, Bytes>> {
    let mut footer = file.slice(file.len().checked_sub(FOOTER)?..);
    if !footer.ends_with(&MAGIC) {
        return None;
    }
    let mut allowance = file.len().saturating_mul(MOST_GROWTH);
    let _filters = (varint(&mut footer)?, varint(&mut footer)?);
    let mut entries = FxHashMap::default();
    for (_, mut handle) in block_entries(file, &mut footer, &mut allowance)? {
        entries.extend(block_entries(file, &mut handle, &mut allowance)?);
    }
    Some(entries)
}

fn varint(bytes: &mut Bytes) -> Option<usize> {
    prost::decode_length_delimiter(bytes).ok()
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

/// The block at the offset and size that `handle` gives. The byte after it names its compression,
/// and a checksum of both follows.
fn block(file: &Bytes, handle: &mut Bytes, allowance: &mut usize) -> Option<Bytes> {
    let start = varint(handle)?;
    let end = start.checked_add(varint(handle)?)?;
    let &[compression, ref checksum @ ..] = file.get(end..)?.first_chunk::<5>()?;
    if masked_checksum(&file[start..=end]).to_le_bytes() != *checksum {
        return None;
    }
    let stored = file.slice(start..end);
    *allowance = allowance.checked_sub(stored.len())?;
    match compression {
        PLAIN => Some(stored),
        SNAPPY => {
            *allowance = allowance.checked_sub(snap::raw::decompress_len(&stored).ok()?)?;
            snap::raw::Decoder::new().decompress_vec(&stored).ok().map(Bytes::from)
        }
        _ => None,
    }
}

fn block_entries(
    file: &Bytes,
    handle: &mut Bytes,
    allowance: &mut usize,
) -> Option<Vec<(Vec<u8>, Bytes)>> {
    let mut block = block(file, handle, allowance)?;
    // A block ends in offsets for searching, and their count.
    let restarts = block.get(block.len().checked_sub(4)?..)?.get_u32_le() as usize;
    block.truncate(block.len().checked_sub(restarts.checked_mul(4)?.checked_add(4)?)?);
    let mut entries: Vec<(Vec<u8>, Bytes)> = Vec::new();
    while !block.is_empty() {
        let (shared, own, length) = (varint(&mut block)?, varint(&mut block)?, varint(&mut block)?);
        let previous = entries.last().map_or(&[][..], |(key, _)| key);
        let key = [previous.get(..shared)?, &take(&mut block, own)?].concat();
        *allowance = allowance.checked_sub(key.len() + 1)?;
        entries.push((key, take(&mut block, length)?));
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Appends a compressed block of one entry, and gives its handle.
    fn add_block(file: &mut Vec<u8>, key: &[u8], value: &[u8]) -> [u8; 2] {
        let lengths = [0, key.len() as u8, value.len() as u8];
        let plain = [&lengths, key, value, &[0, 0, 0, 0, 1, 0, 0, 0]].concat();
        let mut block = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        let handle = [file.len() as u8, block.len() as u8];
        block.push(SNAPPY);
        file.extend([&block[..], &masked_checksum(&block).to_le_bytes()].concat());
        handle
    }

    #[test]
    fn compressed_blocks_are_read_and_damaged_ones_refused() {
        let mut file = Vec::new();
        let data = add_block(&mut file, b"key", &[7; 100]);
        let index = add_block(&mut file, b"l", &data);
        file.extend([&[0, 0], &index[..], &[0; FOOTER - 12], &MAGIC].concat());
        assert!(file.len() < 100 + FOOTER);
        assert_eq!(entries(&file.clone().into()).unwrap()[&b"key"[..]], [7; 100][..]);
        file[6] ^= 1;
        assert_eq!(entries(&file.into()), None);
    }
}
