//! The hashes that put strings into buckets. A model is only right with exactly these bits.

use bytes::Bytes;
use opscope_ir::{DType, Tensor};
use opscope_runtime::{Error, Result, ensure};
use siphasher::sip::SipHasher24;

use super::call::{Effort, compute, like, lower_as, on_tensors};
use super::elements::rows_of;
use crate::lowerer::Lowerer;
use crate::nn::farmhash::fingerprint;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("Fingerprint", General(fingerprint_rows)),
    ("StringToHashBucket", General(|lowerer, op| to_buckets(lowerer, op, murmur))),
    ("StringToHashBucketFast", General(|lowerer, op| to_buckets(lowerer, op, fingerprint))),
    ("StringToHashBucketStrong", General(to_buckets_strong)),
];

const MURMUR: u64 = 0xc6a4_a793_5bd1_e995;

fn scrambled(word: u64) -> u64 {
    let word = word.wrapping_mul(MURMUR);
    (word ^ (word >> 47)).wrapping_mul(MURMUR)
}

/// MurmurHash64A, with TensorFlow's seed.
fn murmur(text: &[u8]) -> u64 {
    let (words, tail) = text.as_chunks();
    let mut hash = 0xde_cafc_affe ^ (text.len() as u64).wrapping_mul(MURMUR);
    for &word in words {
        hash = (hash ^ scrambled(u64::from_le_bytes(word))).wrapping_mul(MURMUR);
    }
    if !tail.is_empty() {
        let rest = tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = (hash ^ rest).wrapping_mul(MURMUR);
    }
    hash = (hash ^ (hash >> 47)).wrapping_mul(MURMUR);
    hash ^ (hash >> 47)
}

/// The fingerprint of two things, from theirs.
pub(super) fn joined(first: u64, second: u64) -> u64 {
    let hash = scrambled(first ^ MURMUR ^ scrambled(second));
    hash ^ (hash >> 47)
}

/// SipHash-2-4 under a key of two numbers.
pub(super) fn keyed(key: &[i64]) -> Result<impl Fn(&[u8]) -> u64 + use<>> {
    let &[first, second] = key else { return Err(Error::invalid("a key must be two numbers")) };
    Ok(move |text: &[u8]| SipHasher24::new_with_keys(first as u64, second as u64).hash(text))
}

fn to_buckets_strong(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    to_buckets(lowerer, op, keyed(&op.ints("key")?)?)
}

fn to_buckets(
    lowerer: &mut Lowerer,
    op: &Source,
    hash: impl Fn(&[u8]) -> u64 + Send + Sync + 'static,
) -> Result<Vec<Value>> {
    let buckets = op.size("num_buckets")? as u64;
    ensure!(buckets > 0, "needs at least one bucket");
    let routine = on_tensors(Effort::Direct, move |call| {
        let numbers = call.strings(0)?.into_iter().map(|text| (hash(text) % buckets) as i64);
        Ok(vec![Tensor::from_vec(call.tensor(0)?.shape(), numbers.collect())])
    });
    lower_as(lowerer, op, &[like(&lowerer.b, op, 0, DType::I64)], routine)
}

/// Eight bytes for each row. A row of several strings is hashed as their fingerprints.
fn fingerprint_rows(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    compute(lowerer, op, &[None], |call| {
        ensure!(call.string(1)? == "farmhash64", "the only method is farmhash64");
        let (data, rows) = (call.tensor(0)?, rows_of(call.tensor(0)?)?.0);
        call.allow(rows)?;
        let of_string = |text: &Bytes| fingerprint(text).to_le_bytes();
        let bytes =
            data.dense_bytes().unwrap_or_else(|| data.strings().flat_map(of_string).collect());
        let width = bytes.len() / rows.max(1);
        let of_row = |row| fingerprint(&bytes[row * width..][..width]).to_le_bytes();
        let hashes = match data.dtype() == DType::String && data.count() == rows {
            true => bytes.to_vec(),
            false => (0..rows).flat_map(of_row).collect(),
        };
        Ok(vec![Tensor::from_vec([rows, 8], hashes)])
    })
}
