//! Counts of the n-grams in rows of tokens.

use bytes::Bytes;
use opscope_ir::{Attribute, DType, Tensor};
use opscope_runtime::{Error, Result, ensure};
use rustc_hash::FxHashMap;

use super::node::unknown;
use crate::lowerer::Lowerer;
use crate::objects::call::{compute, list_attribute};
use crate::source::{Source, sizes_of};
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[("TfIdfVectorizer", General(tf_idf))];

/// An integer token is the string of its bytes.
fn tokens(tensor: &Tensor) -> Vec<Bytes> {
    let numbers = tensor.scalars().map(|token| Bytes::from_iter(token.to_i64().to_le_bytes()));
    tensor.strings().cloned().chain(numbers).collect()
}

/// An attribute that may be as long as a vocabulary.
fn long_list<'m>(op: &Source<'m>, name: &str) -> Option<&'m Tensor> {
    op.attributes.get(name)?.as_tensor()
}

/// The column and the weight of each n-gram. The pool has those of length 1, then those of length 2, and so on.
fn columns(op: &Source) -> Result<FxHashMap<Vec<Bytes>, (usize, f32)>> {
    let words = list_attribute(op, "pool_strings").iter().filter_map(Attribute::as_bytes).cloned();
    let pool: Vec<_> =
        words.chain(long_list(op, "pool_int64s").into_iter().flat_map(tokens)).collect();
    let starts = [op.sizes("ngram_counts")?, vec![pool.len()]].concat();
    ensure!(starts.is_sorted(), "ngram_counts are not places in the pool");
    let grams =
        starts.windows(2).zip(1..).flat_map(|(ends, n)| pool[ends[0]..ends[1]].chunks_exact(n));
    let columns =
        sizes_of(&long_list(op, "ngram_indexes").map(Tensor::to_i64s).unwrap_or_default())?;
    let stated = long_list(op, "weights").filter(|_| op.attributes.str("mode") != Some("TF"));
    let weights = stated.into_iter().flat_map(Tensor::scalars).map(|weight| weight.to_f64() as f32);
    let entries = columns.into_iter().zip(weights.chain(std::iter::repeat(1.0)));
    Ok(grams.map(<[_]>::to_vec).zip(entries).collect())
}

fn tf_idf(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (columns, skips) = (columns(op)?, op.size("max_skip_count")?);
    let (shortest, longest) = (op.size("min_gram_length")?.max(1), op.size("max_gram_length")?);
    let last = columns.values().map(|&(column, _)| column).max();
    let width = last.ok_or_else(|| Error::invalid("the pool is empty"))? + 1;
    let adds_up = match op.str("mode")? {
        "TF" | "TFIDF" => true,
        "IDF" => false,
        other => return Err(unknown("mode", other)),
    };
    let result =
        move |shape: &[usize]| [&shape[..shape.len().saturating_sub(1)], &[width]].concat();
    let known = op
        .input(0)
        .ok()
        .map(|x| opscope_ir::TensorType::new(DType::F32, result(&lowerer.b.shape(x))));
    compute(lowerer, op, &[known], move |call| {
        let (x, mut gram) = (call.tensor(0)?, Vec::new());
        let (shape, length) = (result(x.shape()), x.shape().last().copied().unwrap_or(1));
        call.environment.check_memory(opscope_ir::element_count(&shape).saturating_mul(4))?;
        let mut counts = vec![0f32; opscope_ir::element_count(&shape)];
        for (row, counts) in tokens(x).chunks(length.max(1)).zip(counts.chunks_mut(width)) {
            for (step, start) in
                (1..=length.min(skips + 1)).flat_map(|step| (0..length).map(move |at| (step, at)))
            {
                gram.clear();
                for token in row[start..].iter().step_by(step).take(longest) {
                    gram.push(token.clone());
                    // A single token skips nothing, and so counts once.
                    let counts_here = gram.len() >= shortest && (step == 1 || gram.len() > 1);
                    if let Some(&(column, weight)) = columns.get(&gram).filter(|_| counts_here) {
                        counts[column] = if adds_up { counts[column] + weight } else { weight };
                    }
                }
            }
        }
        Ok(vec![Tensor::from_vec(shape, counts)])
    })
}
