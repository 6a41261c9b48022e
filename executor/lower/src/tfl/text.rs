//! The features that small text models make of words.

use bytes::Bytes;
use opscope_ir::{DType, Scalar, Tensor, TensorType};
use opscope_runtime::{Error, Result, ensure};

use super::reduce::of_any_size;
use crate::lowerer::Lowerer;
use crate::nn::dimensions;
use crate::nn::farmhash::fingerprint;
use crate::objects::call::{Call, compute};
use crate::objects::elements::rows_of;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family =
    &[("lsh_projection", General(lsh_projection)), ("skip_gram", General(skip_gram))];

/// Of seeds `[hashes, bits]`, items, and perhaps their weights. Each seed gives the sign of a
/// weighted sum of the items' fingerprints. The sparse form packs each hash's bits into a number.
fn lsh_projection(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let is_sparse = match op.str("type")? {
        "SPARSE" => true,
        "DENSE" => false,
        other => return Err(Error::invalid(format!("{other:?} is not a kind of projection"))),
    };
    let [hashes, bits] = dimensions(&lowerer.b, op.input(0)?)?;
    ensure!((1..=32).contains(&bits), "a hash has from 1 to 32 bits, not {bits}");
    let ty = TensorType::new(DType::I32, [if is_sparse { hashes } else { hashes * bits }]);
    let inputs = op.inputs.iter().filter(|&input| *input != Value::Token).cloned().collect();
    compute(lowerer, &Source { inputs, ..op.clone() }, &[Some(ty)], move |call| {
        let (bytes, count) = (stored_bytes(call.tensor(1)?), rows_of(call.tensor(1)?)?.0);
        let weights = call.tensor(2).map_or(vec![1.0; count], Tensor::to_f64s);
        ensure!(count > 0 && weights.len() == count, "needs items, and a weight for each");
        let size = bytes.len() / count;
        let sign = |seed: Scalar| {
            let seed = (seed.to_f64() as f32).to_le_bytes();
            let term = |(item, weight): (usize, &f64)| {
                weight * fingerprint(&[&seed, &bytes[item * size..][..size]].concat()) as i64 as f64
            };
            i32::from(weights.iter().enumerate().map(term).sum::<f64>() > 0.0)
        };
        let mut numbers: Vec<_> = call.tensor(0)?.scalars().map(sign).collect();
        if is_sparse {
            let packed = |(hash, signs): (i32, &[i32])| {
                signs.iter().fold(hash, |number, sign| number << 1 | sign)
            };
            numbers = (0..).zip(numbers.chunks(bits)).map(packed).collect();
        }
        Ok(vec![Tensor::from_vec([numbers.len()], numbers)])
    })
}

/// A tensor's memory in LiteRT, which is what the projection hashes. Strings come after their
/// number and their offsets.
fn stored_bytes(tensor: &Tensor) -> Vec<u8> {
    if let Some(bytes) = tensor.dense_bytes() {
        return bytes.to_vec();
    }
    let mut header = vec![tensor.count(), 4 * (tensor.count() + 2)];
    tensor.strings().for_each(|text| header.push(header[header.len() - 1] + text.len()));
    let header = header.into_iter().flat_map(|number| (number as u32).to_le_bytes());
    header.chain(tensor.strings().flat_map(|text| text.iter().copied())).collect()
}

/// The runs of words in one sentence, each of which may pass over a few words between two of its own.
struct Grams {
    size: usize,
    most_skipped: usize,
    includes_shorter: bool,
}

fn skip_gram(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let grams = Grams {
        size: op.size("ngram_size")?,
        most_skipped: op.size("max_skip_size")?,
        includes_shorter: op.flag("include_all_ngrams"),
    };
    of_any_size(lowerer, op, |lowerer, op| {
        compute(lowerer, op, &[None], move |call| {
            let sentence = call.strings(0)?.first().map_or(&[][..], |text| text);
            let words: Vec<_> = sentence
                .split(|&byte| byte.is_ascii_whitespace() || byte == 0xb)
                .filter(|word| !word.is_empty())
                .collect();
            let found = grams.among(&call, &words)?;
            Ok(vec![Tensor::from_strings([found.len()], found)?])
        })
    })
}

impl Grams {
    /// Each comes after the longer ones that begin with it.
    fn among(&self, call: &Call, words: &[&[u8]]) -> Result<Vec<Bytes>> {
        let (mut found, mut gram, mut next) = (Vec::new(), Vec::new(), 0);
        while words.len() >= self.size {
            let is_near = gram.last().is_none_or(|&last| next - last - 1 <= self.most_skipped);
            if gram.len() < self.size && next < words.len() && is_near {
                gram.push(next);
                next += 1;
                continue;
            }
            let Some(&last) = gram.last() else { break };
            call.environment.check_stop()?;
            if self.includes_shorter || gram.len() == self.size {
                call.allow(found.len())?;
                found.push(
                    gram.iter().map(|&word| words[word]).collect::<Vec<_>>().join(&b' ').into(),
                );
            }
            gram.pop();
            next = last + 1;
        }
        Ok(found)
    }
}
