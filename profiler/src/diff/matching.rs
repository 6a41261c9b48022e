//! Finds which op of the new program is which of the old, in time linear in their size.
//!
//! Ops are paired by keys, from those that can hardly mislead to those that can. After each key,
//! pairs spread to their neighbours. Neither names nor positions are enough alone: an inserted op
//! shifts the positions, and makes TensorFlow number the names of later ones anew.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use indexmap::IndexMap;
use opscope_reports::{Digest, DigestOp};

pub(super) struct Matching<'a> {
    /// Old, then new; as in every pair here.
    pub sides: [&'a Digest; 2],
    partners: [Vec<Option<usize>>; 2],
    consumers: [Vec<Vec<usize>>; 2],
}

/// A key for each op of each side; an op without one is left alone.
type Keys = [Vec<Option<u64>>; 2];

impl<'a> Matching<'a> {
    pub fn new(sides: [&'a Digest; 2]) -> Matching<'a> {
        let partners = sides.map(|side| vec![None; side.ops.len()]);
        let mut matching = Matching { sides, partners, consumers: sides.map(consumers) };
        let kinds = matching.keys(|op, _| Some(hash((&op.op, &op.shapes))));
        let types = matching.keys(|op, _| Some(hash(&op.op)));
        for likeness in [&kinds, &types] {
            let named_in_place = matching.keys(|op, all| {
                let producers = op.producers.iter().filter_map(|&id| all.get(id));
                let names: Vec<_> = producers.chain([op]).map(|op| &op.name).collect();
                (!op.name.is_empty()).then(|| hash(names))
            });
            let named = matching.keys(|op, _| (!op.name.is_empty()).then(|| hash(&op.name)));
            let [before, after] = [false, true].map(|forward| matching.lineage(likeness, forward));
            for keys in [&named_in_place, &before, &after, &named, likeness] {
                let keys = [0, 1].map(|side| {
                    let both = keys[side].iter().zip(&likeness[side]);
                    both.map(|(key, likeness)| Some(hash((key.as_ref()?, likeness)))).collect()
                });
                let all = sides.map(|side| (0..side.ops.len()).collect());
                let pairs = matching.pair(all, &keys, true);
                matching.spread(pairs, likeness);
            }
            if std::ptr::eq(likeness, &kinds) {
                // Of ops that nothing tells apart, any may stand for any.
                matching.pair(sides.map(|side| (0..side.ops.len()).collect()), &kinds, false);
                let pairs = matching.ids().collect();
                matching.spread(pairs, &types);
            }
        }
        matching
    }

    /// The positions of the paired ops, in the new order.
    pub fn ids(&self) -> impl Iterator<Item = [usize; 2]> {
        self.partners[1].iter().enumerate().filter_map(|(new, old)| Some([(*old)?, new]))
    }

    pub fn ops(&self, ids: [usize; 2]) -> [&'a DigestOp; 2] {
        [0, 1].map(|side| &self.sides[side].ops[ids[side]])
    }

    /// The positions of each op and its partner: the new ones in order, then the removed ones.
    pub fn members(&self) -> impl Iterator<Item = [Option<usize>; 2]> {
        let kept = self.partners[1].iter().enumerate().map(|(new, old)| [*old, Some(new)]);
        let removed = self.partners[0].iter().enumerate().filter(|(_, new)| new.is_none());
        kept.chain(removed.map(|(old, _)| [Some(old), None]))
    }

    /// Those of the model's own ops.
    pub fn all(&self) -> impl Iterator<Item = [Option<&'a DigestOp>; 2]> {
        let all =
            self.members().map(|ids| [0, 1].map(|side| Some(&self.sides[side].ops[ids[side]?])));
        all.filter(|pair| !pair.iter().flatten().any(|op| op.inserted))
    }

    /// Whether this op of the new side was added; in a baseline, whether one like it was.
    pub fn is_added(&self, id: usize) -> bool {
        self.partners[1][id]
            .is_none_or(|old| self.sides[0].ops[old].count < self.sides[1].ops[id].count)
    }

    fn keys(&self, key: impl Fn(&DigestOp, &[DigestOp]) -> Option<u64>) -> Keys {
        self.sides.map(|side| side.ops.iter().map(|op| key(op, &side.ops)).collect())
    }

    /// A hash of all that an op depends on; or, `forward`, of all that depends on it.
    fn lineage(&self, own: &Keys, forward: bool) -> Keys {
        [0, 1].map(|side| {
            let (ops, mut keys) = (&self.sides[side].ops, own[side].clone());
            for step in 0..ops.len() {
                let id = if forward { ops.len() - 1 - step } else { step };
                let next = if forward { &self.consumers[side][id] } else { &ops[id].producers };
                let next: Vec<_> = next.iter().map(|&other| keys.get(other)).collect();
                keys[id] = Some(hash((keys[id], next)));
            }
            keys
        })
    }

    /// Pairs, in their order, the free candidates that share a key; if `strictly`, only where both
    /// sides have equally many.
    fn pair(
        &mut self,
        candidates: [Vec<usize>; 2],
        keys: &Keys,
        strictly: bool,
    ) -> Vec<[usize; 2]> {
        let mut groups = IndexMap::<u64, [Vec<usize>; 2]>::new();
        for (side, ids) in candidates.into_iter().enumerate() {
            for id in ids.into_iter().filter(|&id| self.partners[side].get(id) == Some(&None)) {
                keys[side][id]
                    .into_iter()
                    .for_each(|key| groups.entry(key).or_default()[side].push(id));
            }
        }
        let mut pairs = Vec::new();
        for [old, new] in
            groups.into_values().filter(|[old, new]| !strictly || old.len() == new.len())
        {
            for (old, new) in old.into_iter().zip(new) {
                // An op may be a candidate twice, as the producer of two operands.
                if self.partners[0][old].is_none() && self.partners[1][new].is_none() {
                    (self.partners[0][old], self.partners[1][new]) = (Some(new), Some(old));
                    pairs.push([old, new]);
                }
            }
        }
        pairs
    }

    fn spread(&mut self, mut open: Vec<[usize; 2]>, likeness: &Keys) {
        while let Some(ids) = open.pop() {
            let producers = self.ops(ids).map(|op| op.producers.clone());
            let consumers = [0, 1].map(|side| self.consumers[side][ids[side]].clone());
            for neighbours in [producers, consumers] {
                open.extend(self.pair(neighbours, likeness, true));
            }
        }
    }
}

fn consumers(digest: &Digest) -> Vec<Vec<usize>> {
    let mut consumers = HashMap::<usize, Vec<usize>>::new();
    for (id, op) in digest.ops.iter().enumerate() {
        op.producers.iter().for_each(|&producer| consumers.entry(producer).or_default().push(id));
    }
    (0..digest.ops.len()).map(|id| consumers.remove(&id).unwrap_or_default()).collect()
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
