//! One feature of a batch of examples, as the tensors that the model asks for.

use bytes::Bytes;
use opscope_ir::{DType, Dimensions, Tensor, TensorType, element_count};
use opscope_runtime::{Error, Result, ensure};
use prost::Message;

use super::schema::{Feature, Floats, Integers, Strings, Values};
use crate::tf::data::call::Call;
use crate::tf::data::elements::{Filling, numbers};
use crate::tf::data::ragged::splits;
use crate::tf::data::sparse::Sparse;

#[derive(Clone)]
pub(super) struct Wanted {
    pub key: Bytes,
    pub dtype: DType,
    pub form: Form,
    /// It is a list of features, one for each step of a sequence.
    pub is_sequence: bool,
}

#[derive(Clone)]
pub(super) enum Form {
    /// The first size may be unknown, and is then that of the longest. `default` is an operand.
    Dense {
        shape: Dimensions,
        default: usize,
    },
    DenseSequence {
        shape: Vec<usize>,
        is_optional: bool,
    },
    Sparse,
    /// With the type of its row splits.
    Ragged(DType),
}

pub(super) fn decoded<T: Message + Default>(bytes: &Bytes) -> Result<T> {
    T::decode(bytes.clone())
        .map_err(|_| Error::invalid("a string is not a serialized tf.train.Example"))
}

/// The values of many features together.
struct Column {
    values: Tensor,
    /// For each feature; `None` if it is missing.
    counts: Vec<Option<usize>>,
}

impl Column {
    fn of<'a>(dtype: DType, features: impl Iterator<Item = Option<&'a Bytes>>) -> Result<Column> {
        let (mut strings, mut floats, mut integers) = (Vec::new(), Vec::new(), Vec::new());
        let mut counts = Vec::new();
        for feature in features {
            let values = feature.map(decoded::<Feature>).transpose()?.and_then(|f| f.values);
            let (before, is_present) =
                (strings.len() + floats.len() + integers.len(), values.is_some());
            match (values, dtype) {
                (Some(Values::Strings(list)), DType::String) => strings.extend(list.all),
                (Some(Values::Floats(list)), DType::F32) => floats.extend(list.all),
                (Some(Values::Integers(list)), DType::I64) => integers.extend(list.all),
                (None, _) => {}
                _ => return Err(Error::invalid(format!("its values are not of type {dtype}"))),
            }
            counts
                .push(is_present.then_some(strings.len() + floats.len() + integers.len() - before));
        }
        let values = match dtype {
            DType::String => Tensor::from_strings([strings.len()], strings)?,
            DType::F32 => Tensor::from_vec([floats.len()], floats),
            _ => Tensor::from_vec([integers.len()], integers),
        };
        Ok(Column { values, counts })
    }

    fn lengths(&self) -> Vec<usize> {
        self.counts.iter().map(|count| count.unwrap_or(0)).collect()
    }

    /// Each row of `lengths` values, padded to fill its part of `shape`.
    fn padded(
        &self,
        call: &Call,
        lengths: &[usize],
        shape: Vec<usize>,
        pad: &Tensor,
    ) -> Result<Tensor> {
        let width = element_count(&shape) / lengths.len().max(1);
        let (mut dense, mut start) = (Filling::new(call, self.values.dtype(), shape)?, 0);
        for &length in lengths {
            dense.push(&self.values, start..start + length)?;
            dense.pad(pad, width - length)?;
            start += length;
        }
        dense.finish()
    }
}

impl Wanted {
    /// The types of its results, as far as they are known. `batch` is the shape of the examples.
    pub fn types(&self, batch: Option<&[usize]>) -> Vec<Option<TensorType>> {
        let ty = |dtype, shape: Option<Vec<usize>>| Some(TensorType::new(dtype, shape?));
        let splits = |dtype| ty(dtype, batch.and_then(|batch| Some(vec![batch.first()? + 1])));
        match &self.form {
            Form::Dense { shape, .. } => {
                let sizes = batch.map(|batch| batch.iter().copied().map(Some).chain(shape.clone()));
                vec![ty(self.dtype, sizes.and_then(|sizes| sizes.collect()))]
            }
            Form::DenseSequence { .. } => vec![None, ty(DType::I64, batch.map(<[_]>::to_vec))],
            Form::Sparse => {
                let rank = batch.map(|batch| batch.len() + 1 + usize::from(self.is_sequence));
                vec![None, None, ty(DType::I64, rank.map(|rank| vec![rank]))]
            }
            Form::Ragged(dtype) if self.is_sequence => vec![None, splits(*dtype), None],
            Form::Ragged(dtype) => vec![None, splits(*dtype)],
        }
    }

    /// `found` has the encoded feature of each example that has it.
    pub fn tensors(
        &self,
        call: &Call,
        batch: &[usize],
        found: &[Option<Bytes>],
    ) -> Result<Vec<Tensor>> {
        let lists = found.iter().filter(|_| self.is_sequence);
        let lists = lists.map(|list| list.as_ref().map_or(Ok(Strings::default()), decoded));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let steps: Vec<_> = lists.iter().map(|list| list.all.len()).collect();
        let column = match self.is_sequence {
            true => Column::of(self.dtype, lists.iter().flat_map(|list| &list.all).map(Some))?,
            false => Column::of(self.dtype, found.iter().map(Option::as_ref))?,
        };
        let lengths = column.lengths();
        match &self.form {
            Form::Dense { shape, default } => {
                Ok(vec![dense(call, &column, batch, shape, call.tensor(*default)?)?])
            }
            Form::DenseSequence { shape, is_optional } => {
                let each = element_count(shape);
                ensure!(*is_optional || !found.contains(&None), "it is required, but is missing");
                ensure!(lengths.iter().all(|&n| n == each), "a step does not have {each} value(s)");
                let shape = [batch, &[steps.iter().copied().max().unwrap_or(0)], shape].concat();
                let lengths: Vec<_> = steps.iter().map(|steps| steps * each).collect();
                let padded =
                    column.padded(call, &lengths, shape, &Tensor::scalar(self.dtype, 0))?;
                Ok(vec![padded, numbers(DType::I64, batch, steps.iter().map(|&n| n as u64))?])
            }
            Form::Sparse => {
                let mut sparse = Sparse::of_rows(&lengths, column.values);
                if self.is_sequence {
                    let outer = Sparse::of_rows(
                        &steps,
                        Tensor::splat(TensorType::new(DType::Bool, [lengths.len()]), 0),
                    );
                    let indices = sparse
                        .positions()
                        .flat_map(|at| [outer.position(at[0]), &at[1..]].concat());
                    sparse.indices = indices.collect();
                    sparse.shape.splice(..1, outer.shape);
                }
                if batch.is_empty() {
                    sparse.indices = sparse.positions().flat_map(|at| &at[1..]).copied().collect();
                    sparse.shape.remove(0);
                }
                sparse.finish()
            }
            Form::Ragged(dtype) if self.is_sequence => {
                Ok(vec![column.values, splits(*dtype, steps)?, splits(*dtype, lengths)?])
            }
            Form::Ragged(dtype) => Ok(vec![column.values, splits(*dtype, lengths)?]),
        }
    }

    /// An encoded feature that this one could be. Integers are 0 or 1, as they may be indices.
    pub fn sample(&self, content: Option<&Bytes>, random: &mut dyn FnMut() -> u64) -> Bytes {
        const USUAL_LENGTH: usize = 4;
        const MOST_VALUES: usize = 1 << 24;
        let count = match &self.form {
            Form::Dense { shape, .. } => element_count(
                &shape.iter().map(|size| size.unwrap_or(USUAL_LENGTH)).collect::<Vec<_>>(),
            ),
            Form::DenseSequence { shape, .. } => element_count(shape),
            Form::Sparse | Form::Ragged(_) => USUAL_LENGTH,
        };
        let mut feature = || {
            let draws = (0..count.min(MOST_VALUES)).map(|_| random() % 1000);
            let values = match self.dtype {
                DType::String => {
                    let string = |n: u64| content.cloned().unwrap_or_else(|| n.to_string().into());
                    Values::Strings(Strings { all: draws.map(string).collect() })
                }
                DType::F32 => {
                    Values::Floats(Floats { all: draws.map(|n| (n + 1) as f32 / 1e3).collect() })
                }
                _ => Values::Integers(Integers { all: draws.map(|n| n as i64 % 2).collect() }),
            };
            Bytes::from(Feature { values: Some(values) }.encode_to_vec())
        };
        match self.is_sequence {
            true => Strings { all: (0..USUAL_LENGTH).map(|_| feature()).collect() }
                .encode_to_vec()
                .into(),
            false => feature(),
        }
    }
}

fn dense(
    call: &Call,
    column: &Column,
    batch: &[usize],
    shape: &Dimensions,
    default: &Tensor,
) -> Result<Tensor> {
    let known: Vec<_> = shape.iter().flatten().copied().collect();
    let (each, lengths) = (element_count(&known), column.lengths());
    if shape.first() == Some(&None) {
        ensure!(
            lengths.iter().all(|n| n.is_multiple_of(each)),
            "its values are not rows of {each}"
        );
        let longest = lengths.iter().max().unwrap_or(&0) / each.max(1);
        return column.padded(call, &lengths, [batch, &[longest], &known].concat(), default);
    }
    let (mut dense, mut row) =
        (Filling::new(call, column.values.dtype(), [batch, &known].concat())?, 0);
    for &count in &column.counts {
        if let Some(count) = count {
            ensure!(count == each, "it has {count} value(s), not {each}");
            dense.push_row(&column.values, row, each)?;
            row += 1;
        } else {
            ensure!(default.count() == each, "it is required, but is missing");
            dense.push_all(default)?;
        }
    }
    dense.finish()
}
