//! The ops that parse `tf.train.Example`. They differ in where they keep the names of the features.

mod feature;
mod schema;

use std::sync::Arc;

use bytes::Bytes;
use opscope_ir::{Attribute, DType, Dimensions, Tensor};
use opscope_runtime::{Error, Result, ensure};
use prost::Message;
use rustc_hash::FxHashMap;

use self::feature::{Form, Wanted, decoded};
use self::schema::{Entry, Example, Map};
use super::call::{Call, dtype_of, known, list_attribute, lower_as, sampled, type_of};
use super::sizes::note_shape;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("ParseExample", General(parse_example)),
    ("ParseExampleV2", General(parse_example_v2)),
    ("ParseSequenceExample", General(parse_sequence)),
    ("ParseSequenceExampleV2", General(parse_sequence_v2)),
    ("ParseSingleExample", General(parse_single)),
    ("ParseSingleSequenceExample", General(parse_single_sequence)),
];

type Keys = Vec<Bytes>;

/// The features of an op, in groups. A group gives the first result of each, then the second, ...
struct Parser<'a, 'm> {
    op: &'a Source<'m>,
    features: Vec<Wanted>,
    /// For each result of the op, the feature and which of its results.
    results: Vec<(usize, usize)>,
}

impl<'a, 'm> Parser<'a, 'm> {
    fn new(op: &'a Source<'m>) -> Parser<'a, 'm> {
        Parser { op, features: Vec::new(), results: Vec::new() }
    }

    /// From a graph's attribute, or from MLIR's type of the result so far past the last group.
    fn dtype(&self, attribute: &str, index: usize, skipped: usize) -> Option<DType> {
        let listed = list_attribute(self.op, attribute).get(index);
        let declared = || self.op.result_type(self.results.len() + skipped + index).dtype();
        listed.and_then(|ty| ty.as_type()?.dtype()).or_else(declared)
    }

    fn group(
        &mut self,
        keys: Keys,
        parts: usize,
        is_sequence: bool,
        describe: impl Fn(&Self, usize, &Bytes) -> Option<(DType, Form)>,
    ) -> Result<()> {
        let first = self.features.len();
        for (index, key) in keys.into_iter().enumerate() {
            let is_stored = |(dtype, _): &(DType, Form)| {
                matches!(dtype, DType::F32 | DType::I64 | DType::String)
            };
            let (dtype, form) = describe(self, index, &key).filter(is_stored).ok_or_else(|| {
                Error::invalid(format!(
                    "feature {:?} has no valid type or shape",
                    String::from_utf8_lossy(&key)
                ))
            })?;
            self.features.push(Wanted { key, dtype, form, is_sequence });
        }
        let features = first..self.features.len();
        self.results.extend((0..parts).flat_map(|part| features.clone().map(move |n| (n, part))));
        Ok(())
    }

    fn shape(&self, prefix: &str, index: usize) -> Option<Dimensions> {
        match list_attribute(self.op, &format!("{prefix}dense_shapes")).get(index)? {
            Attribute::Shape(Some(sizes)) if !sizes.iter().skip(1).any(Option::is_none) => {
                Some(sizes.clone())
            }
            _ => None,
        }
    }

    fn sparse(&mut self, prefix: &str, keys: Keys) -> Result<()> {
        let (types, count) = (format!("{prefix}sparse_types"), keys.len());
        self.group(keys, 3, prefix == LISTS, |parser, index, _| {
            Some((parser.dtype(&types, index, count)?, Form::Sparse))
        })
    }

    /// The defaults are operands, from `defaults` on.
    fn dense(
        &mut self,
        lowerer: &Lowerer,
        prefix: &str,
        keys: Keys,
        defaults: usize,
    ) -> Result<()> {
        self.group(keys, 1, false, |parser, index, _| {
            let form =
                Form::Dense { shape: parser.shape(prefix, index)?, default: defaults + index };
            Some((dtype_of(&lowerer.b, parser.op, defaults + index)?, form))
        })
    }

    /// With `parts` 2 the numbers of steps are results too.
    fn dense_lists(&mut self, keys: Keys, optional: &Keys, parts: usize) -> Result<()> {
        self.group(keys, parts, true, |parser, index, key| {
            let shape = parser.shape(LISTS, index)?.into_iter().collect::<Option<_>>()?;
            let form = Form::DenseSequence { shape, is_optional: optional.contains(key) };
            Some((parser.dtype("feature_list_dense_types", index, 0)?, form))
        })
    }

    fn ragged(&mut self, prefix: &str, keys: Keys) -> Result<()> {
        let (is_sequence, count) = (prefix == LISTS, keys.len());
        self.group(keys, 2 + usize::from(is_sequence), is_sequence, |parser, index, _| {
            let splits = parser.dtype(&format!("{prefix}ragged_split_types"), index, count)?;
            let values = parser.dtype(&format!("{prefix}ragged_value_types"), index, 0)?;
            Some((values, Form::Ragged(splits)))
        })
    }

    fn lower(self, lowerer: &mut Lowerer) -> Result<Vec<Value>> {
        let Parser { op, features, results } = self;
        let batch = type_of(&lowerer.b, op, 0).map(|ty| ty.shape);
        let type_of = |&(feature, part): &(usize, usize)| {
            features[feature].types(batch.as_deref()).remove(part)
        };
        let types: Vec<_> = results.iter().map(type_of).collect();
        let features = Arc::<[Wanted]>::from(features);
        let (to_parse, to_sample, order) = (features.clone(), features.clone(), results.clone());
        let places =
            features.iter().enumerate().fold(Places::default(), |mut places, (index, wanted)| {
                places[usize::from(wanted.is_sequence)]
                    .entry(wanted.key.clone())
                    .or_default()
                    .push(index);
                places
            });
        let owners = results.clone();
        let routine = sampled(
            move |call| {
                let all = parse(&call, &to_parse, &places)?;
                Ok(order.iter().map(|&(feature, part)| all[feature][part].clone()).collect())
            },
            move |random, contents| {
                let mut of_features = vec![None; to_sample.len()];
                for (&(feature, _), content) in owners.iter().zip(contents) {
                    of_features[feature] = of_features[feature].or(content.as_ref());
                }
                Ok(sample(&to_sample, &of_features, random))
            },
        );
        let mut values = lower_as(lowerer, op, &types, routine)?;
        for (value, &(feature, part)) in values.iter_mut().zip(&results) {
            if let (Form::Sparse, 2, Some(&[rows])) =
                (&features[feature].form, part, batch.as_deref())
            {
                let rank = 2 + usize::from(features[feature].is_sequence);
                note_shape(lowerer, value, &[Some(rows), None, None][..rank])?;
            }
        }
        Ok(values)
    }
}

/// The features that each key stands for, among the plain ones and among the lists.
type Places = [FxHashMap<Bytes, Vec<usize>>; 2];

fn parse(call: &Call, features: &[Wanted], places: &Places) -> Result<Vec<Vec<Tensor>>> {
    let (examples, batch) = (call.strings(0)?, call.tensor(0)?.shape());
    ensure!(batch.len() <= 1, "the examples must be a vector, not {}", call.tensor(0)?.ty());
    call.allow(examples.len().saturating_mul(features.len()))?;
    let mut found = vec![vec![None; examples.len()]; features.len()];
    for (row, example) in examples.into_iter().enumerate() {
        let Example { features, lists } = decoded(example)?;
        for (map, places) in [features, lists].into_iter().zip(places) {
            for Entry { key, value } in map.into_iter().flat_map(|map| map.entries) {
                for &place in places.get(&key).into_iter().flatten() {
                    found[place][row] = Some(value.clone());
                }
            }
        }
    }
    let tensors = features.iter().zip(found).map(|(wanted, found)| {
        let name = || format!("feature {:?}", String::from_utf8_lossy(&wanted.key));
        wanted.tensors(call, batch, &found).map_err(|error| error.at(name()))
    });
    tensors.collect()
}

/// `contents` has the string that each feature must hold, if any.
fn sample(
    features: &[Wanted],
    contents: &[Option<&Bytes>],
    random: &mut dyn FnMut() -> u64,
) -> Bytes {
    let [features, lists] = [false, true].map(|is_sequence| {
        let own =
            features.iter().zip(contents).filter(|(wanted, _)| wanted.is_sequence == is_sequence);
        let entries = own.map(|(wanted, &content)| Entry {
            key: wanted.key.clone(),
            value: wanted.sample(content, random),
        });
        Some(Map { entries: entries.collect() })
    });
    Example { features, lists }.encode_to_vec().into()
}

const CONTEXT: &str = "context_";
const LISTS: &str = "feature_list_";

fn key_operands(lowerer: &mut Lowerer, op: &Source, first: usize, count: usize) -> Result<Keys> {
    let mut keys = Vec::new();
    for index in first..first.saturating_add(count) {
        let tensor = known(&mut lowerer.b, op, index)?;
        keys.extend(
            tensor
                .ok_or(Error::unsupported("feature names that depend on data"))?
                .strings()
                .cloned(),
        );
    }
    Ok(keys)
}

fn key_attribute(op: &Source, name: &str) -> Keys {
    list_attribute(op, name).iter().filter_map(Attribute::as_bytes).cloned().collect()
}

/// The length of a list of operands: a graph has it in an attribute, and MLIR among the segments.
fn operand_count(op: &Source, attribute: &str, segment: usize) -> usize {
    let segments = op.attributes.ints("operandSegmentSizes").unwrap_or_default();
    let count = segments.get(segment).copied().or(op.attributes.int(attribute));
    usize::try_from(count.unwrap_or(0)).unwrap_or(0).min(op.inputs.len())
}

fn parse_example(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (sparse, dense) = (operand_count(op, "Nsparse", 2), operand_count(op, "Ndense", 3));
    let mut parser = Parser::new(op);
    parser.sparse("", key_operands(lowerer, op, 2, sparse)?)?;
    let keys = key_operands(lowerer, op, 2 + sparse, dense)?;
    parser.dense(lowerer, "", keys, 2 + sparse + dense)?;
    parser.lower(lowerer)
}

fn parse_example_v2(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let [sparse, dense, ragged] = [2, 3, 4].map(|index| key_operands(lowerer, op, index, 1));
    let mut parser = Parser::new(op);
    parser.sparse("", sparse?)?;
    parser.dense(lowerer, "", dense?, 5)?;
    parser.ragged("", ragged?)?;
    parser.lower(lowerer)
}

fn parse_single(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let mut parser = Parser::new(op);
    parser.sparse("", key_attribute(op, "sparse_keys"))?;
    parser.dense(lowerer, "", key_attribute(op, "dense_keys"), 1)?;
    parser.lower(lowerer)
}

fn parse_sequence(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let optional = key_attribute(op, "feature_list_dense_missing_assumed_empty");
    let mut parser = Parser::new(op);
    parser.sparse(CONTEXT, key_attribute(op, "context_sparse_keys"))?;
    parser.dense(lowerer, CONTEXT, key_attribute(op, "context_dense_keys"), 2)?;
    parser.sparse(LISTS, key_attribute(op, "feature_list_sparse_keys"))?;
    parser.dense_lists(key_attribute(op, "feature_list_dense_keys"), &optional, 2)?;
    parser.lower(lowerer)
}

fn parse_sequence_v2(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let [sparse, dense, ragged, sparse_lists, dense_lists, ragged_lists] =
        [2, 3, 4, 5, 6, 7].map(|index| key_operands(lowerer, op, index, 1));
    let (dense_lists, flags) = (dense_lists?, op.constant(&mut lowerer.b, 8)?.to_i64s());
    let optional = dense_lists.iter().zip(flags).filter(|(_, flag)| *flag != 0);
    let optional = optional.map(|(key, _)| key.clone()).collect();
    let mut parser = Parser::new(op);
    parser.sparse(CONTEXT, sparse?)?;
    parser.dense(lowerer, CONTEXT, dense?, 9)?;
    parser.ragged(CONTEXT, ragged?)?;
    parser.sparse(LISTS, sparse_lists?)?;
    parser.dense_lists(dense_lists, &optional, 2)?;
    parser.ragged(LISTS, ragged_lists?)?;
    parser.lower(lowerer)
}

fn parse_single_sequence(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let counts =
        ["Ncontext_sparse", "Ncontext_dense", "Nfeature_list_sparse", "Nfeature_list_dense"];
    let mut next = 2;
    let [sparse, dense, sparse_lists, dense_lists] = [0, 1, 2, 3].map(|group| {
        let count = operand_count(op, counts[group], 2 + group);
        next += count;
        key_operands(lowerer, op, next - count, count)
    });
    let mut parser = Parser::new(op);
    parser.sparse(CONTEXT, sparse?)?;
    parser.dense(lowerer, CONTEXT, dense?, next)?;
    parser.sparse(LISTS, sparse_lists?)?;
    parser.dense_lists(dense_lists?, &key_operands(lowerer, op, 1, 1)?, 1)?;
    parser.lower(lowerer)
}
