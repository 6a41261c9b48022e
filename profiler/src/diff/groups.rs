//! Cuts both programs into groups of ops that can be set against each other.
//!
//! When one op becomes three, or a kernel takes in another op, no single op's time says what
//! happened. The group of all that are involved does, and the groups add up to the run.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use disjoint::DisjointSet;
use indexmap::IndexMap;
use opscope_reports::{Digest, DigestOp, listed};

use super::matching::Matching;

#[derive(Clone, Default)]
pub(super) struct Group<'a> {
    /// The positions of each op on the old and the new side; a removed or added one has only one.
    pub members: Vec<[Option<usize>; 2]>,
    sides: [&'a [DigestOp]; 2],
}

/// `leader` gives the op that an op's time counts for. Like changes in many places are one group.
pub(super) fn groups<'a>(
    matching: &Matching<'a>,
    leader: fn(&DigestOp) -> Option<usize>,
) -> Vec<Group<'a>> {
    let members: Vec<_> = matching.members().collect();
    let sides = matching.sides.map(|side| &side.ops[..]);
    let mut places = sides.map(|ops| vec![0; ops.len()]);
    for (place, ids) in members.iter().enumerate() {
        (0..2).for_each(|side| ids[side].into_iter().for_each(|id| places[side][id] = place));
    }
    let is_changed = |place: usize| members[place].contains(&None);
    let (mut sets, mut anchors) = (DisjointSet::with_len(members.len()), HashMap::new());
    for side in 0..2 {
        for (op, &place) in sides[side].iter().zip(&places[side]) {
            let place_of = |id: usize| places[side].get(id).copied();
            leader(op).and_then(place_of).into_iter().for_each(|other| _ = sets.join(place, other));
            // What was removed and what was added belong together if they hang on the same op.
            for producer in op.producers.iter().filter_map(|&id| place_of(id)) {
                match (is_changed(producer), is_changed(place)) {
                    (true, true) => sets.join(producer, place),
                    (false, true) => {
                        sets.join(place, *anchors.entry((producer, true)).or_insert(place))
                    }
                    (true, false) => {
                        sets.join(producer, *anchors.entry((place, false)).or_insert(producer))
                    }
                    (false, false) => false,
                };
            }
        }
    }
    // A baseline has no edges to go by.
    if matching.sides.iter().any(|side: &&Digest| side.measured.is_none()) {
        let changed: Vec<_> = (0..members.len()).filter(|&place| is_changed(place)).collect();
        if (0..2).all(|side| changed.iter().any(|&place| members[place][side].is_none())) {
            changed.windows(2).for_each(|pair| _ = sets.join(pair[0], pair[1]));
        }
    }
    let mut connected = IndexMap::<usize, Group>::new();
    for (place, ids) in members.into_iter().enumerate() {
        let group =
            connected.entry(sets.root_of(place)).or_insert(Group { members: Vec::new(), sides });
        group.members.push(ids);
    }
    let mut alike = IndexMap::<_, Group>::new();
    for (number, group) in connected.into_values().enumerate() {
        let types = [0, 1].map(|side| Vec::from_iter(group.only_on(side).into_keys()));
        let key = if group.is_restructured() { Ok(types) } else { Err(number) };
        alike
            .entry(key)
            .or_insert(Group { members: Vec::new(), sides })
            .members
            .extend(group.members);
    }
    alike.into_values().collect()
}

impl<'a> Group<'a> {
    pub fn joined(groups: &[&Group<'a>]) -> Group<'a> {
        let members = groups.iter().flat_map(|group| group.members.iter().copied()).collect();
        Group { members, sides: groups[0].sides }
    }

    pub fn pairs(&self) -> impl Iterator<Item = [Option<&'a DigestOp>; 2]> {
        self.members.iter().map(|ids| [0, 1].map(|side| Some(&self.sides[side][ids[side]?])))
    }

    /// The sum of an amount on each side.
    pub fn sums(&self, amount: impl Fn(&DigestOp) -> f64) -> [f64; 2] {
        [0, 1].map(|side| self.pairs().filter_map(|pair| pair[side]).map(&amount).sum())
    }

    pub fn is_restructured(&self) -> bool {
        self.members.iter().any(|ids| ids.contains(&None))
    }

    pub fn has_same_work(&self) -> bool {
        self.pairs().all(|pair| matches!(pair, [Some(old), Some(new)] if cause(old, new).is_none()))
    }

    /// The op that adds most of an amount, of the type that adds most. Ops that only take over the
    /// products of removed ones are not to blame, unless they are of another type and add most of it
    /// themselves. Nor is a constant, or a conversion that opscope added.
    pub fn blamed(&self, amount: impl Fn(&DigestOp) -> f64) -> [Option<&'a DigestOp>; 2] {
        let macs = |side: usize| {
            let alone = self.pairs().filter(|pair| pair[1 - side].is_none());
            alone.filter_map(|pair| pair[side]?.macs).fold(0, u64::saturating_add)
        };
        let is_restructured = self.is_restructured();
        let rise = |pair: &[Option<&DigestOp>; 2]| {
            let [old, new] = pair.map(|op| op.map_or(0.0, &amount));
            new - old
        };
        let products = self.sums(|op| if op.macs > Some(0) { amount(op) } else { 0.0 });
        let [products_rise, all_rise] = [products, self.sums(&amount)].map(|[old, new]| new - old);
        let types = |side: usize| {
            let all = self.pairs().filter_map(|pair| pair[side]).filter(|op| op.macs > Some(0));
            BTreeSet::from_iter(all.map(|op| &op.op))
        };
        let are_costlier = types(0) != types(1) && products_rise > all_rise.max(0.0) / 2.0;
        let has_heirs = macs(1) <= macs(0) && !are_costlier;
        let is_excused = |pair: &[Option<&DigestOp>; 2]| match pair {
            [_, Some(new)] if new.bytes == Some(0) && rise(pair) <= 0.0 => true,
            [None, Some(new)] => new.inserted || (has_heirs && new.macs > Some(0)),
            [_, new] => new.is_none_or(|new| new.inserted),
        };
        let mut by_type = HashMap::<&str, f64>::new();
        self.pairs().for_each(|pair| *by_type.entry(&present(pair).op).or_default() += rise(&pair));
        let rank = |pair: &[Option<&DigestOp>; 2]| {
            {
                // Among added ops of one type, every metric names the same one.
                let own = if is_restructured {
                    present(*pair).bytes.unwrap_or(0) as f64
                } else {
                    rise(pair)
                };
                (!is_excused(pair), by_type[&*present(*pair).op], own)
            }
        };
        self.pairs().reduce(|a, b| if rank(&b) > rank(&a) { b } else { a }).unwrap_or_default()
    }

    /// What changed that could make the group cost more, as a clause. `blamed` is one of its pairs.
    pub fn cause(&self, blamed: [Option<&DigestOp>; 2]) -> Option<String> {
        const MOST_TYPES: usize = 4;
        let [removed, added] = [0, 1].map(|side| {
            let name = |(op, count): (&str, u64)| {
                if count > 1 { format!("{count} {op}") } else { op.into() }
            };
            let mut types: Vec<_> = self.only_on(side).into_iter().collect();
            types.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            listed(&Vec::from_iter(types.into_iter().map(name)), MOST_TYPES)
        });
        match (removed.is_empty(), added.is_empty(), blamed) {
            (false, false, _) => Some(format!("{removed} became {added}")),
            (true, false, _) => Some(format!("the new side adds {added}")),
            (false, true, _) => Some(format!("the new side drops {removed}")),
            (true, true, [Some(old), Some(new)]) => cause(old, new),
            _ => None,
        }
    }

    /// The number of ops of each type that only one side has. Constants and views are left out,
    /// unless there is nothing else.
    fn only_on(&self, side: usize) -> BTreeMap<&'a str, u64> {
        let is_changed = |pair: &[Option<&DigestOp>; 2]| pair.contains(&None);
        let works = |op: &DigestOp| op.bytes != Some(0);
        let has_work = self.pairs().filter(is_changed).any(|pair| works(present(pair)));
        let mut types = BTreeMap::new();
        for op in self.pairs().filter(is_changed).filter_map(|pair| pair[side]) {
            if works(op) || !has_work {
                *types.entry(&*op.op).or_default() += op.count;
            }
        }
        types
    }
}

/// The op of a pair as it is now, or else as it was.
pub(super) fn present(pair: [Option<&DigestOp>; 2]) -> &DigestOp {
    pair[1].or(pair[0]).expect("a pair has an op on one side")
}

fn cause(old: &DigestOp, new: &DigestOp) -> Option<String> {
    if old.shapes != new.shapes {
        Some(format!("its shapes went from ({}) to ({})", old.shapes, new.shapes))
    } else if old.count != new.count {
        Some(format!("the ops of its type and shapes went from {} to {}", old.count, new.count))
    } else {
        (old.calls != new.calls)
            .then(|| format!("its calls went from {} to {}", old.calls, new.calls))
    }
}
