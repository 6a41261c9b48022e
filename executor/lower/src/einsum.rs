//! Einstein summation, as diagonals, sums and contractions from left to right.

use std::collections::BTreeMap;

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{
    Builder, Comparison, ContractionAxes, Error, OpKind, Reducer, Result, ValueId, ensure,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis under the ellipsis, counted from its end.
    Batch(usize),
    Letter(char),
}

/// A tensor with a label for each axis.
struct Labelled {
    value: ValueId,
    labels: Vec<Label>,
}

/// The labels of one subscript, whose ellipsis, if any, stands for `batch_axes`.
fn labels_of(subscript: &str, batch_axes: usize) -> Result<Vec<Label>> {
    let (before, batch_axes, after) = match subscript.split_once("...") {
        Some((before, after)) => (before, batch_axes, after),
        None => (subscript, 0, ""),
    };
    ensure!(!before.contains('.') && !after.contains('.'), "{subscript:?} has a stray dot");
    let batch = (0..batch_axes).rev().map(Label::Batch);
    Ok(before
        .chars()
        .map(Label::Letter)
        .chain(batch)
        .chain(after.chars().map(Label::Letter))
        .collect())
}

/// Evaluates an equation as NumPy does. A label that the output repeats makes a diagonal.
pub(crate) fn einsum(b: &mut Builder, equation: &str, operands: &[ValueId]) -> Result<ValueId> {
    b.describe(OpKind::Einsum);
    let equation: String = equation.split_whitespace().collect();
    let (inputs, output) = equation.split_once("->").unzip();
    let subscripts: Vec<_> = inputs.unwrap_or(&equation).split(',').collect();
    ensure!(
        subscripts.len() == operands.len(),
        "{equation:?} is not for {} operand(s)",
        operands.len()
    );

    let (mut terms, mut sizes) = (Vec::new(), BTreeMap::new());
    for (subscript, &value) in subscripts.iter().zip(operands) {
        let letters = subscript.chars().filter(|&letter| letter != '.').count();
        let labels = labels_of(subscript, b.rank(value).saturating_sub(letters))?;
        ensure!(labels.len() == b.rank(value), "{subscript:?} does not fit {}", b.ty(value));
        for (&label, size) in labels.iter().zip(b.shape(value)) {
            let known = sizes.entry(label).or_insert(size);
            ensure!(
                *known == size || *known == 1 || size == 1,
                "{equation:?} pairs the sizes {known} and {size}"
            );
            *known = if size == 1 { *known } else { size };
        }
        terms.push(Labelled { value, labels });
    }
    let batch_axes = sizes.keys().filter(|label| matches!(label, Label::Batch(_))).count();
    let output = match output {
        Some(subscript) => labels_of(subscript, batch_axes)?,
        None => {
            let mut once: Vec<_> = equation.chars().filter(|&c| !matches!(c, '.' | ',')).collect();
            once.retain(|&letter| equation.matches(letter).count() == 1);
            once.sort_unstable();
            labels_of(&format!("...{}", String::from_iter(once)), batch_axes)?
        }
    };
    let shape: Option<Vec<_>> = output.iter().map(|label| sizes.get(label).copied()).collect();
    let shape = shape
        .ok_or_else(|| Error::invalid(format!("{equation:?} has a new label in its output")))?;

    let terms = terms.into_iter().map(|term| term.without_broadcasts(b, &sizes)?.diagonal(b));
    let mut terms = terms.collect::<Result<Vec<_>>>()?;
    while terms.len() > 1 {
        let (left, right) = (terms.remove(0), terms.remove(0));
        let needed = output.iter().chain(terms.iter().flat_map(|term| &term.labels));
        let product = left.times(b, right, &needed.copied().collect::<Vec<_>>())?;
        terms.insert(0, product);
    }
    terms.remove(0).summed_to(b, &output)?.arranged_as(b, &output, &shape)
}

impl Labelled {
    fn axes_where(&self, holds: impl Fn(&Label) -> bool) -> Vec<usize> {
        (0..self.labels.len()).filter(|&axis| holds(&self.labels[axis])).collect()
    }

    fn axes_of(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    /// Drops the axes of size one that stand for a longer axis of another operand.
    fn without_broadcasts(
        self,
        b: &mut Builder,
        sizes: &BTreeMap<Label, usize>,
    ) -> Result<Labelled> {
        let axes = self.labels.into_iter().zip(b.shape(self.value));
        let (labels, shape): (Vec<_>, Vec<_>) =
            axes.filter(|(label, size)| sizes[label] == *size).unzip();
        Ok(Labelled { value: b.reshape(self.value, &shape)?, labels })
    }

    /// Makes one axis of those that share a label.
    fn diagonal(mut self, b: &mut Builder) -> Result<Labelled> {
        for label in self.labels.clone() {
            let (axes, shape) = (self.axes_where(|own| *own == label), b.shape(self.value));
            if let [first, _, ..] = axes[..] {
                let positions = b.iota(TensorType::new(DType::I32, [shape[first]]), 0)?;
                let ones: Vec<_> = axes.iter().map(|axis| axis + 1).collect();
                let indexing = Indexing::elements(&shape, axes, OutOfRange::Fail);
                let slices = b.gather(self.value, &vec![positions; ones.len()], indexing)?;
                self.value = b.squeeze(slices, &ones)?;
                self.labels.retain(|own| *own != label);
                self.labels.insert(0, label);
            }
        }
        Ok(self)
    }

    fn summed_to(mut self, b: &mut Builder, kept: &[Label]) -> Result<Labelled> {
        self.value =
            b.reduce(Reducer::Sum, self.value, &self.axes_where(|own| !kept.contains(own)))?;
        self.labels.retain(|own| kept.contains(own));
        Ok(self)
    }

    /// Contracts the shared labels that are not `needed`.
    fn times(self, b: &mut Builder, other: Labelled, needed: &[Label]) -> Result<Labelled> {
        let left = self.summed_to(b, &[needed, &other.labels].concat())?;
        let right = other.summed_to(b, &[needed, &left.labels].concat())?;
        let shared = left.labels.iter().filter(|label| right.labels.contains(label));
        let (mut batch, depth): (Vec<Label>, Vec<_>) =
            shared.partition(|label| needed.contains(label));
        batch.sort_by_key(|label| needed.iter().position(|other| other == label));
        let product_labels = |first: &Labelled, second: &Labelled| -> Vec<Label> {
            let own = first.labels.iter().chain(&second.labels);
            batch
                .iter()
                .chain(own.filter(|l| !batch.contains(l) && !depth.contains(l)))
                .copied()
                .collect()
        };
        // Attention is often written with the keys first; the other order saves it a transpose.
        let swapped = !batch.is_empty()
            && product_labels(&left, &right) != needed
            && product_labels(&right, &left) == needed;
        let (left, right) = if swapped { (right, left) } else { (left, right) };
        let value = b.contract(
            ContractionAxes {
                operand: left.value,
                batch: &left.axes_of(&batch),
                depth: &left.axes_of(&depth),
            },
            ContractionAxes {
                operand: right.value,
                batch: &right.axes_of(&batch),
                depth: &right.axes_of(&depth),
            },
        )?;
        Ok(Labelled { value, labels: product_labels(&left, &right) })
    }

    fn arranged_as(self, b: &mut Builder, output: &[Label], shape: &[usize]) -> Result<ValueId> {
        if output.len() == self.labels.len() {
            return b.permute(self.value, &self.axes_of(output));
        }
        let first_axis = |label: &Label| output.iter().position(|other| other == label);
        let axes: Vec<_> = self.labels.iter().filter_map(first_axis).collect();
        let mut value = b.broadcast_axes(self.value, shape, &axes)?;
        for (axis, first) in output.iter().filter_map(first_axis).enumerate() {
            if axis != first {
                let ty = TensorType::new(DType::I32, shape);
                let (one, other) = (b.iota(ty.clone(), axis)?, b.iota(ty, first)?);
                let (on_diagonal, zero) =
                    (b.compare(Comparison::Equal, one, other)?, b.like(value, 0));
                value = b.select(on_diagonal, value, zero)?;
            }
        }
        Ok(value)
    }
}
