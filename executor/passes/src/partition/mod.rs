//! Splits a graph into regions that could each run as one op: compile clusters, and partitions.

mod contraction;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

pub(crate) use self::contraction::{Access, Contraction};

/// Which nodes are offered for joining. They are joined unless that would make a cycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Joining {
    /// All that can run before another class must, as LiteRT gives them to a delegate.
    #[default]
    Ready,
    /// Those with an edge between them, as TensorFlow clusters them for XLA.
    Connected,
}

/// `edges` lead from each node to the earlier ones that it needs. Only nodes of one class are joined.
pub(crate) fn partition<'e>(
    edges: &'e [Vec<usize>],
    nodes: impl Iterator<Item = (Option<usize>, Access)>,
    joining: Joining,
    only_waits: impl Fn(usize) -> bool,
) -> Contraction<'e> {
    let nodes: Vec<_> = nodes.collect();
    let mut regions = Contraction::new(edges, nodes.iter().copied());
    match joining {
        Joining::Connected => regions.contract_edges(only_waits),
        Joining::Ready => {
            let turns = turns(edges, |node| nodes[node].0);
            turns.iter().for_each(|turn| regions.contract_in_turn(turn));
        }
    }
    regions
}

/// The class of the first node that is ready has its turn, for as long as any of its nodes is.
fn turns(edges: &[Vec<usize>], class: impl Fn(usize) -> Option<usize>) -> Vec<Vec<usize>> {
    let mut waiting: Vec<_> = edges.iter().map(Vec::len).collect();
    let (mut users, mut ready) = (vec![Vec::new(); edges.len()], BTreeMap::<_, BTreeSet<_>>::new());
    for (node, needs) in edges.iter().enumerate() {
        needs.iter().for_each(|&needed| users[needed].push(node));
        ready.entry(class(node)).or_default().extend(needs.is_empty().then_some(node));
    }
    let mut turns = Vec::new();
    while let Some(&first) = ready.values().filter_map(BTreeSet::first).min() {
        let mut turn = Vec::new();
        while let Some(node) = ready.entry(class(first)).or_default().pop_first() {
            turn.push(node);
            for &user in &users[node] {
                waiting[user] -= 1;
                ready.entry(class(user)).or_default().extend((waiting[user] == 0).then_some(user));
            }
        }
        turns.push(turn);
    }
    turns
}
