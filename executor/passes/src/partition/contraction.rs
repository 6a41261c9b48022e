//! Joins nodes for as long as each region could run as one op.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

const OTHER_CONDITION: &str = "it runs under another condition than an op that it needs";
const READ_AFTER_WRITE: &str =
    "a variable is read after a write, and a cluster does all its reads first";
const CYCLE: &str = "it also needs an op outside the cluster before it, which needs that cluster";

/// What a node does to variables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    None,
    Read,
    Write,
    Update,
}

#[derive(Default)]
struct Region {
    /// Only nodes of one class are joined, and those without one stay alone.
    class: Option<usize>,
    /// Greater than that of each region that it needs.
    rank: usize,
    needs: BTreeSet<usize>,
    users: BTreeSet<usize>,
    /// The writing nodes, by a numbering of their own: its members, and those that one of its reads
    /// comes after. Handles may alias, so it does not matter of which variable.
    writes: FixedBitSet,
    read_after: FixedBitSet,
}

pub(crate) struct Contraction<'e> {
    edges: &'e [Vec<usize>],
    /// Leads to the node that stands for a region.
    parents: Vec<usize>,
    regions: Vec<Region>,
}

impl<'e> Contraction<'e> {
    /// `edges` lead from each node to the earlier ones that it needs.
    pub(super) fn new(
        edges: &'e [Vec<usize>],
        nodes: impl Iterator<Item = (Option<usize>, Access)>,
    ) -> Contraction<'e> {
        let (mut regions, mut writers) = (Vec::<Region>::new(), 0..);
        let mut written_before = Vec::<FixedBitSet>::new();
        for (node, (class, access)) in nodes.enumerate() {
            let mut region = Region {
                class,
                rank: node,
                needs: edges[node].iter().copied().collect(),
                ..Region::default()
            };
            let mut written = FixedBitSet::new();
            for &needed in &region.needs {
                regions[needed].users.insert(node);
                written.union_with(&written_before[needed]);
            }
            if matches!(access, Access::Read | Access::Update) {
                region.read_after = written.clone();
            }
            if matches!(access, Access::Write | Access::Update) {
                region.writes.extend(writers.next());
                written.union_with(&region.writes);
            }
            written_before.push(written);
            regions.push(region);
        }
        Contraction { edges, parents: (0..regions.len()).collect(), regions }
    }

    fn region(&mut self, mut node: usize) -> usize {
        while self.parents[node] != node {
            self.parents[node] = self.parents[self.parents[node]];
            node = self.parents[node];
        }
        node
    }

    /// The members of each region, after the regions that it needs.
    pub fn members(&mut self) -> Vec<Vec<usize>> {
        let mut members = BTreeMap::<usize, Vec<usize>>::new();
        for node in 0..self.parents.len() {
            let region = self.region(node);
            members.entry(self.regions[region].rank).or_default().push(node);
        }
        members.into_values().collect()
    }

    /// Joins each node with the one before it, if it can. They need have no edge between them.
    pub(super) fn contract_in_turn(&mut self, nodes: &[usize]) {
        for pair in nodes.windows(2) {
            let mut ends = [pair[0], pair[1]].map(|node| self.region(node));
            ends.sort_by_key(|&region| self.regions[region].rank);
            self.settle(ends[0], ends[1]);
        }
    }

    /// A node that only waits for others goes last, or it would join work that has nothing in common.
    pub(super) fn contract_edges(&mut self, only_waits: impl Fn(usize) -> bool) {
        let edges = self.edges.iter().enumerate();
        let (last, first) = edges
            .flat_map(|(node, needs)| needs.iter().map(move |&needed| (needed, node)))
            .partition(|&(needed, node)| only_waits(needed) || only_waits(node));
        self.contract_all(first);
        self.contract_all(last);
    }

    fn contract_all(&mut self, mut open: Vec<(usize, usize)>) {
        // A node with one user goes with that user first, so that nothing else can come between them.
        open.sort_by_key(|&(needed, _)| self.regions[needed].users.len() > 1);
        loop {
            let before = open.len();
            open.retain(|&(needed, node)| !self.settle(needed, node));
            if open.len() == before {
                return;
            }
        }
    }

    /// Why the regions at the two ends of an edge are apart, if both could be compiled.
    pub fn obstacle(&mut self, needed: usize, node: usize) -> Option<&'static str> {
        let (first, second) = (self.region(needed), self.region(node));
        let are_candidates =
            first != second && self.regions[first].class.and(self.regions[second].class).is_some();
        are_candidates.then(|| self.lasting_obstacle(first, second).unwrap_or(CYCLE))
    }

    fn lasting_obstacle(&self, first: usize, second: usize) -> Option<&'static str> {
        let (first, second) = (&self.regions[first], &self.regions[second]);
        if first.class.is_none() || first.class != second.class {
            return Some(OTHER_CONDITION);
        }
        let is_safe = first.writes.is_disjoint(&second.read_after)
            && second.writes.is_disjoint(&first.read_after);
        (!is_safe).then_some(READ_AFTER_WRITE)
    }

    /// Contracts an edge if it can. False if another path is in the way, which may yet be contracted.
    fn settle(&mut self, needed: usize, node: usize) -> bool {
        let (first, second) = (self.region(needed), self.region(node));
        if first == second || self.lasting_obstacle(first, second).is_some() {
            return true;
        }
        let Some(rank) = self.make_room(first, second) else { return false };
        let degree =
            |region: usize| self.regions[region].needs.len() + self.regions[region].users.len();
        let (kept, gone) =
            if degree(first) >= degree(second) { (first, second) } else { (second, first) };
        let old = std::mem::take(&mut self.regions[gone]);
        for &other in &old.needs {
            self.regions[other].users.remove(&gone);
            self.connect(other, kept);
        }
        for &other in &old.users {
            self.regions[other].needs.remove(&gone);
            self.connect(kept, other);
        }
        let region = &mut self.regions[kept];
        region.writes.union_with(&old.writes);
        region.read_after.union_with(&old.read_after);
        (region.rank, self.parents[gone]) = (rank, kept);
        true
    }

    fn connect(&mut self, needed: usize, user: usize) {
        if needed != user {
            self.regions[needed].users.insert(user);
            self.regions[user].needs.insert(needed);
        }
    }

    /// The rank for two regions once joined, after reordering what lies between them as Pearce and
    /// Kelly do; `None` if another path leads from the first to the second.
    fn make_room(&mut self, first: usize, second: usize) -> Option<usize> {
        let (low, high) = (self.regions[first].rank, self.regions[second].rank);
        if self.regions[first].users.iter().all(|&user| user == second) {
            return Some(high);
        }
        let earlier = self.between(second, first, |region| &region.needs)?;
        if earlier.is_empty() {
            return Some(low);
        }
        let later = self.between(first, second, |region| &region.users)?;
        let moved = earlier.iter().chain(&later).map(|&region| self.regions[region].rank);
        let mut ranks: Vec<_> = moved.chain([low, high]).collect();
        ranks.sort_unstable();
        let assigned = earlier.iter().zip(&ranks).chain(later.iter().rev().zip(ranks.iter().rev()));
        assigned.for_each(|(&region, &rank)| self.regions[region].rank = rank);
        Some(ranks[earlier.len()])
    }

    /// The regions that `start` leads to and whose ranks lie between its own and that of `end`, by
    /// rank; `None` if one of them leads to `end`.
    fn between(
        &self,
        start: usize,
        end: usize,
        next: fn(&Region) -> &BTreeSet<usize>,
    ) -> Option<Vec<usize>> {
        let [from, to] = [start, end].map(|region| self.regions[region].rank);
        let window = from.min(to) + 1..from.max(to);
        let (mut found, mut pending) = (FxHashSet::default(), vec![start]);
        while let Some(region) = pending.pop() {
            let neighbours = next(&self.regions[region]);
            if region != start && neighbours.contains(&end) {
                return None;
            }
            pending.extend(neighbours.iter().filter(|&&other| {
                window.contains(&self.regions[other].rank) && found.insert(other)
            }));
        }
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_unstable_by_key(|&region| self.regions[region].rank);
        Some(found)
    }
}
