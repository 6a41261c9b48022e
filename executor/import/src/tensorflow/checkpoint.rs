//! A checkpoint: an index of tensors, whole or in slices, and the shards that hold their data.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use opscope_ir::{DType, Tensor, TensorType, element_count};
use rustc_hash::FxHashMap;

use super::schema::{BundleEntry, BundleHeader, Extent};
use super::{decode, element_type, table, tensor};
use crate::{Error, Result, source};

/// A range of indices in each dimension.
type Region = Vec<Range<usize>>;

/// Between the lengths of strings and their bytes.
const STRING_CHECKSUM: usize = 4;

pub struct Checkpoint {
    entries: FxHashMap<Vec<u8>, Bytes>,
    shards: Vec<Bytes>,
    verifies: bool,
}

fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

impl Checkpoint {
    /// Opens `PREFIX.index` and its shards; `None` if there is no index.
    pub fn open(prefix: &Path, verifies: bool) -> Result<Option<Checkpoint>> {
        let index = with_suffix(prefix, ".index");
        if !index.is_file() {
            return Ok(None);
        }
        let entries = table::entries(&map(&index)?);
        let corrupt = || Error::invalid("it is truncated or corrupt").within(index.display());
        let entries = entries.ok_or_else(corrupt)?;
        let header = entries.get(&Vec::new()).ok_or_else(corrupt)?;
        let header: BundleHeader = decode("checkpoint's header", header.clone())?;
        if header.is_big_endian {
            let advice = "big-endian checkpoints are not read; save it on a little-endian machine";
            return Err(Error::Unsupported(advice.into()));
        }
        let count = header.shards;
        let shard = |index| map(&with_suffix(prefix, &format!(".data-{index:05}-of-{count:05}")));
        Ok(Some(Checkpoint {
            entries,
            shards: (0..count).map(shard).collect::<Result<_>>()?,
            verifies,
        }))
    }

    /// A tensor, or the part that `slice` names as `RestoreV2` spells it: `10 4 0,5:-`.
    /// `None` if it is absent, or of a type without plain values.
    pub fn tensor(&self, key: &[u8], slice: &str) -> Result<Option<Tensor>> {
        let Some(entry) = self.entry(key)? else { return Ok(None) };
        let Some(dtype) = element_type(entry.data_type).dtype() else { return Ok(None) };
        let shape = entry.shape.known().ok_or_else(|| Error::invalid("its shape is unknown"))?;
        let misfit = || Error::invalid("its slices do not fit its shape");
        let whole: Region = shape.iter().map(|&size| 0..size).collect();
        let wanted = match slice.rsplit(' ').next().filter(|extents| !extents.is_empty()) {
            Some(extents) => parse_extents(extents).and_then(|extents| region(&extents, &shape)),
            None => Some(whole.clone()),
        };
        let wanted = wanted.ok_or_else(misfit)?;

        let mut pieces = Vec::new();
        if entry.slices.is_empty() {
            pieces.push((self.stored(&entry, TensorType::new(dtype, &*shape))?, whole));
        }
        for slice in &entry.slices {
            let region = region(&slice.extents, &shape).ok_or_else(misfit)?;
            if region != wanted && sizes(&overlap(&region, &wanted)).contains(&0) {
                continue;
            }
            let entry = self.entry(&slice_key(key, &slice.extents))?.ok_or_else(misfit)?;
            pieces.push((self.stored(&entry, TensorType::new(dtype, sizes(&region)))?, region));
        }
        if let Some((piece, _)) = pieces.iter().find(|(_, region)| *region == wanted) {
            return Ok(Some(piece.clone()));
        }
        let ty = TensorType::new(dtype, sizes(&wanted));
        let overlaps =
            pieces.iter().map(|(_, region)| element_count(&sizes(&overlap(region, &wanted))));
        let stored_bytes: usize = self.shards.iter().map(Bytes::len).sum();
        if overlaps.fold(0, usize::saturating_add) != ty.count() || ty.count() > stored_bytes {
            return Err(misfit());
        }
        assemble(ty, wanted, pieces).map(Some)
    }

    fn entry(&self, key: &[u8]) -> Result<Option<BundleEntry>> {
        self.entries.get(key).map(|entry| decode("checkpoint entry", entry.clone())).transpose()
    }

    fn stored(&self, entry: &BundleEntry, ty: TensorType) -> Result<Tensor> {
        let data = self.shards.get(entry.shard as usize).and_then(|shard| {
            Some(shard.slice_ref(shard.get(entry.offset as usize..)?.get(..entry.size as usize)?))
        });
        let data = data.ok_or_else(|| {
            Error::invalid(format!("shard {} of the checkpoint is truncated", entry.shard))
        })?;
        if ty.dtype != DType::String {
            self.verify(entry, &data)?;
            return tensor::dense(ty, data);
        }
        let strings = tensor::packed_strings(data.clone(), ty.count(), STRING_CHECKSUM)?;
        // The lengths are stored as varints, but summed as 32-bit words.
        let lengths = strings.iter().flat_map(|string| (string.len() as u32).to_le_bytes());
        let after_lengths = STRING_CHECKSUM + strings.iter().map(Bytes::len).sum::<usize>();
        let summed = lengths.chain(data[data.len() - after_lengths..].iter().copied());
        self.verify(entry, &summed.collect::<Vec<_>>())?;
        Ok(Tensor::from_strings(ty.shape, strings)?)
    }

    fn verify(&self, entry: &BundleEntry, bytes: &[u8]) -> Result<()> {
        match self.verifies && table::masked_checksum(bytes) != entry.checksum {
            true => Err(Error::invalid(format!(
                "its checksum does not match: shard {} of the checkpoint is damaged",
                entry.shard
            ))),
            false => Ok(()),
        }
    }
}

fn map(path: &Path) -> Result<Bytes> {
    let bytes =
        source::map(path).and_then(|bytes| crate::foreign::refuse_pointer(&bytes).map(|()| bytes));
    bytes.map_err(|error| error.within(path.display()))
}

fn parse_extents(text: &str) -> Option<Vec<Extent>> {
    let extent = |part: &str| match part.split_once(',') {
        Some((start, length)) => {
            Some(Extent { start: start.parse().ok()?, length: Some(length.parse().ok()?) })
        }
        None => (part == "-").then(Extent::default),
    };
    text.split(':').map(extent).collect()
}

fn region(extents: &[Extent], shape: &[usize]) -> Option<Region> {
    let ranges = extents.iter().zip(shape).map(|(extent, &size)| {
        let start = usize::try_from(extent.start).ok()?;
        let length = extent.length.map_or(Some(size), |length| length.try_into().ok())?;
        Some(start..start.checked_add(length).filter(|&end| end <= size)?)
    });
    (extents.len() == shape.len()).then(|| ranges.collect())?
}

fn sizes(region: &Region) -> Vec<usize> {
    region.iter().map(Range::len).collect()
}

fn overlap(a: &Region, b: &Region) -> Region {
    a.iter().zip(b).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect()
}

fn assemble(ty: TensorType, wanted: Region, pieces: Vec<(Tensor, Region)>) -> Result<Tensor> {
    if ty.dtype == DType::String {
        let mut strings = vec![Bytes::new(); ty.count()];
        for (piece, region) in pieces {
            let from: Vec<_> = piece.strings().cloned().collect();
            copy_overlap((&from, &region), (&mut strings, &wanted), 1);
        }
        return Ok(Tensor::from_strings(ty.shape, strings)?);
    }
    Ok(Tensor::deferred(ty.clone(), move || {
        let mut bytes = vec![0; ty.byte_size()];
        for (piece, region) in pieces {
            let from = piece.dense_bytes().unwrap_or_default();
            copy_overlap((&from, &region), (&mut bytes, &wanted), ty.dtype.size());
        }
        bytes.into()
    }))
}

/// Copies the elements that two regions share, a row at a time. An element is `width` items.
fn copy_overlap<T: Clone>(from: (&[T], &Region), to: (&mut [T], &Region), width: usize) {
    let shared = overlap(from.1, to.1);
    let row = shared.last().map_or(1, Range::len);
    for first in (0..element_count(&sizes(&shared))).step_by(row.max(1)) {
        let place = |region: &Region| {
            let (mut rest, mut place, mut stride) = (first, 0, width);
            for (shared, own) in shared.iter().zip(region).rev() {
                place += (shared.start + rest % shared.len() - own.start) * stride;
                (rest, stride) = (rest / shared.len(), stride * own.len());
            }
            place..place + row * width
        };
        to.0[place(to.1)].clone_from_slice(&from.0[place(from.1)]);
    }
}

/// The key of a slice's data: its tensor's key and its extents, in an order-preserving code.
fn slice_key(name: &[u8], extents: &[Extent]) -> Vec<u8> {
    let mut key = vec![0];
    for &byte in name {
        key.push(byte);
        key.extend(matches!(byte, 0 | 0xff).then_some(!byte));
    }
    key.extend([0, 1]);
    let rank = extents.len().to_be_bytes();
    let rank = &rank[extents.len().leading_zeros() as usize / 8..];
    key.push(rank.len() as u8);
    key.extend(rank);
    for number in extents.iter().flat_map(|extent| [extent.start, extent.length.unwrap_or(-1)]) {
        // A signed number of n bytes has its first n bits inverted.
        let bits = 64 - (number ^ (number >> 63)).leading_zeros() as usize;
        let length = bits / 7 + 1;
        let code = i128::from(number) ^ (((1 << length) - 1) << (7 * length));
        key.extend(&code.to_be_bytes()[16 - length..]);
    }
    key
}
