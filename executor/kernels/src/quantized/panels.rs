//! Weights, in the order in which the kernels read them.

use super::lanes::Lanes;
use super::spill::Spills;
use super::{Convolution, Encoding};
use crate::{Buffer, OutOfMemory};

/// The features of each group, cut into panels of a few vectors. A row of a panel has a word's worth
/// of weights for each feature, and is padded to whole vectors.
///
/// A weight is kept as an `i8`, from which a unit of 16-bit elements subtracts `zero` as it widens it.
pub(super) struct Panels {
    weights: Buffer,
    zero: i16,
    /// Whether the weights are bytes that the unit must still widen.
    is_narrow: bool,
    /// The sum of each feature's weights.
    pub totals: Vec<i32>,
    spills: Spills,
    /// Where each panel's spills begin, and where the last ones end.
    spill_edges: Vec<usize>,
    /// The rows of each panel.
    pub rows: usize,
    /// The panels of one group.
    pub count: usize,
    group_features: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Panel<'a> {
    pub words: &'a [i32],
    /// As in [`Spills`].
    pub spilled_steps: &'a [usize],
    pub spilled_words: &'a [i32],
    /// Among those of all groups.
    pub first_feature: usize,
    pub features: usize,
    pub vectors: usize,
}

impl Panels {
    /// `filter` has the weights of one feature after another, in the order of the staged inputs.
    pub fn new<L: Lanes>(
        shape: &Convolution,
        groups: usize,
        filter: &[u8],
    ) -> Result<Panels, OutOfMemory> {
        let (depth, group_features) =
            (filter.len() / shape.features.max(1), shape.features / groups);
        let (rows, most) = (depth.div_ceil(L::GROUP * L::WORDS) * L::WORDS, L::LANES * L::WIDTH);
        let columns = groups * group_features.next_multiple_of(L::LANES);
        let mut weights = Buffer::zeroed(columns * rows * L::GROUP)?;
        let zero = i16::from(shape.filter.unsigned_zero()) - 128;
        weights.fill(zero as u8);
        let (mut rest, mut spills, mut spill_edges) =
            (&mut weights[..], Spills::default(), vec![0]);
        for group in 0..groups {
            for first in (0..group_features).step_by(most) {
                let features = most.min(group_features - first);
                let own = &filter[(group * group_features + first) * depth..][..features * depth];
                let width = features.next_multiple_of(L::LANES);
                let panel;
                (panel, rest) = rest.split_at_mut(width * rows * L::GROUP);
                match L::GROUP {
                    2 => lay_out::<2>(shape.filter, own, depth, width, panel),
                    _ => lay_out::<4>(shape.filter, own, depth, width, panel),
                }
                if L::SATURATES {
                    spills.take_from(bytemuck::cast_slice_mut(panel), width, L::WORDS);
                    // Every spill has the room of the widest, so that one index finds both its parts.
                    spills.words.resize(spills.steps.len() * L::WORDS * most, 0);
                    spill_edges.push(spills.steps.len());
                }
            }
        }
        let total = |feature: usize| {
            let own = filter[feature * depth..][..depth].iter();
            own.fold(0i32, |sum, &byte| sum.wrapping_add(shape.filter.decode(byte)))
        };
        Ok(Panels {
            weights,
            zero,
            is_narrow: L::GROUP == 2,
            totals: (0..shape.features).map(total).collect(),
            spills,
            spill_edges,
            rows,
            count: group_features.div_ceil(most),
            group_features,
        })
    }

    /// The same panels, ready for the unit: for few weights that are used many times.
    pub fn widened(self) -> Result<Panels, OutOfMemory> {
        if !self.is_narrow {
            return Ok(self);
        }
        let mut weights = Buffer::zeroed(2 * self.weights.len())?;
        widen(&self.weights, self.zero, weights.as_mut_slice());
        Ok(Panels { weights, is_narrow: false, ..self })
    }

    pub fn bytes(&self) -> usize {
        self.weights.len() + size_of_val(&self.totals[..]) + self.spills.bytes()
    }

    /// A panel, and its bytes as they are kept. If it must be widened, that is done into `spare`.
    #[inline(always)]
    pub fn get<'a, L: Lanes>(
        &'a self,
        lanes: L,
        [group, index]: [usize; 2],
        spare: &'a mut [i32],
    ) -> (Panel<'a>, &'a [u8]) {
        let most = L::LANES * L::WIDTH;
        let (first, features) = (index * most, most.min(self.group_features - index * most));
        let column = group * self.group_features.next_multiple_of(L::LANES) + first;
        let vectors = features.div_ceil(L::LANES);
        let column_bytes = self.rows * if self.is_narrow { 2 } else { 4 };
        let kept = &self.weights[column * column_bytes..][..vectors * L::LANES * column_bytes];
        let words = if L::GROUP == 2 && self.is_narrow {
            let words = &mut spare[..kept.len() / 2];
            let wide = bytemuck::cast_slice_mut(words);
            lanes.vectorize(
                #[inline(always)]
                || widen(kept, self.zero, wide),
            );
            words
        } else {
            bytemuck::cast_slice(kept)
        };
        let (spilled_steps, spilled_words) = if L::SATURATES {
            let [start, end] =
                [0, 1].map(|next| self.spill_edges[group * self.count + index + next]);
            let room = L::WORDS * most;
            (&self.spills.steps[start..end], &self.spills.words[start * room..end * room])
        } else {
            Default::default()
        };
        let first_feature = group * self.group_features + first;
        (Panel { words, spilled_steps, spilled_words, first_feature, features, vectors }, kept)
    }
}

/// Writes `features`, each of `depth` weights, as the columns of a panel with rows of `width` groups.
pub(super) fn lay_out<const GROUP: usize>(
    encoding: Encoding,
    features: &[u8],
    depth: usize,
    width: usize,
    panel: &mut [u8],
) {
    let (flip, panel) = (encoding.flip() ^ 0x80, panel.as_chunks_mut::<GROUP>().0);
    for (column, weights) in features.chunks(depth.max(1)).enumerate() {
        let (whole, rest) = weights.as_chunks::<GROUP>();
        for (row, group) in whole.iter().enumerate() {
            panel[row * width + column] = group.map(|weight| weight ^ flip);
        }
        for (at, weight) in rest.iter().enumerate() {
            panel[whole.len() * width + column][at] = weight ^ flip;
        }
    }
}

#[inline(always)]
fn widen(weights: &[u8], zero: i16, wide: &mut [i16]) {
    for (wide, &weight) in wide.iter_mut().zip(weights) {
        *wide = i16::from(weight as i8) - zero;
    }
}
