//! From where each op may run to the parts of a run, and the tensors that cross between them.

use std::collections::BTreeMap;

use super::flow::Flow;
use crate::partition::{Access, Joining, partition};
use crate::targets::Keeps;

/// The class of the ops that stay on the host. Each device has one of its own.
pub(super) const HOST: usize = 0;

#[derive(Clone, Copy, Default)]
pub(super) struct Policy {
    pub joins: Joining,
    pub keeps: Keeps,
    pub fewest_ops: usize,
}

pub(super) struct Split {
    /// As given, but for the nodes in `dropped`.
    pub classes: Vec<usize>,
    /// The nodes that a target could take, in a partition that it does not run, and why.
    pub dropped: Vec<(usize, &'static str)>,
    /// The nodes of each part, in an order in which they can run.
    pub parts: Vec<Vec<usize>>,
    pub part_of: Vec<usize>,
    /// For each node, the branch or loop on the host that it is inside.
    pub scopes: Vec<Option<usize>>,
}

impl Split {
    pub fn new(flow: &Flow, classes: Vec<usize>, policy: Policy) -> Split {
        let whole = Split::of_classes(flow, classes, policy.joins);
        let is_offered = |part: &&Vec<usize>| whole.classes[part[0]] != HOST;
        let (small, large): (Vec<_>, Vec<_>) =
            whole.parts.iter().filter(is_offered).partition(|part| part.len() < policy.fewest_ops);
        let (kept, reason) = match policy.keeps {
            Keeps::All => (None, ""),
            Keeps::First => {
                (large.first(), "it comes after a cut, and only the first partition is run")
            }
            Keeps::Largest => (
                large.iter().rev().max_by_key(|part| part.len()),
                "it is cut off from the largest partition, and only that is run",
            ),
        };
        let others = large.iter().filter(|part| kept.is_some_and(|kept| kept[0] != part[0]));
        let small = small.iter().map(|part| (part, "its partition has too few ops"));
        let parts = small.chain(others.map(|part| (part, reason)));
        let dropped: Vec<_> =
            parts.flat_map(|(part, why)| part.iter().map(move |&node| (node, why))).collect();
        if dropped.is_empty() {
            return whole;
        }
        let mut classes = whole.classes.clone();
        dropped.iter().for_each(|&(node, _)| classes[node] = HOST);
        // The partitions that remain must not change, so each keeps a class of its own.
        let apart = classes.iter().zip(&whole.part_of);
        let apart = apart.map(|(&class, part)| if class == HOST { HOST } else { part + 1 });
        Split {
            dropped,
            classes: classes.clone(),
            ..Split::of_classes(flow, apart.collect(), policy.joins)
        }
    }

    /// The ops inside a branch or a loop that stays on the host are split by themselves.
    fn of_classes(flow: &Flow, classes: Vec<usize>, joins: Joining) -> Split {
        let mut scopes = vec![None; flow.nodes.len()];
        for (index, node) in flow.nodes.iter().enumerate().rev() {
            scopes[index] = node.holder.and_then(|holder| {
                if classes[holder] == HOST { Some(holder) } else { scopes[holder] }
            });
        }
        let (mut members, mut local) = (BTreeMap::<_, Vec<usize>>::new(), Vec::new());
        for (node, &scope) in scopes.iter().enumerate() {
            let members = members.entry(scope).or_default();
            local.push(members.len());
            members.push(node);
        }
        // A branch or a loop on the host needs all that the ops inside it do.
        let mut edges: BTreeMap<_, _> =
            members.iter().map(|(scope, all)| (*scope, vec![Vec::new(); all.len()])).collect();
        for (index, node) in flow.nodes.iter().enumerate() {
            for &needed in &node.needs {
                let mut users = std::iter::successors(Some(index), |&user| scopes[user]);
                let user = users.find(|&user| scopes[user] == scopes[needed]);
                if let (Some(user), Some(edges)) = (user, edges.get_mut(&scopes[needed])) {
                    edges[local[user]].push(local[needed]);
                }
            }
        }
        let (mut parts, mut part_of) = (Vec::new(), vec![0; flow.nodes.len()]);
        for (members, edges) in members.values().zip(edges.values()) {
            let nodes = members.iter().map(|&node| (Some(classes[node]), Access::None));
            for part in partition(edges, nodes, joins, |_| false).members() {
                let part: Vec<_> = part.into_iter().map(|node| members[node]).collect();
                part.iter().for_each(|&node| part_of[node] = parts.len());
                parts.push(part);
            }
        }
        Split { classes, dropped: Vec::new(), parts, part_of, scopes }
    }

    pub fn partitions(&self) -> usize {
        self.parts.iter().filter(|part| self.classes[part[0]] != HOST).count()
    }

    /// Each tensor that enters or leaves a partition from another part: its position, its
    /// producer, and the first node of each part that uses it.
    pub fn crossings(&self, flow: &Flow) -> Vec<[usize; 3]> {
        let mut found = BTreeMap::new();
        for (user, node) in flow.nodes.iter().enumerate() {
            for &value in node.operands.iter().filter(|&&value| flow.values[value].is_data) {
                let Some(producer) = flow.values[value].producer else { continue };
                let [from, to] = [producer, user].map(|node| self.part_of[node]);
                if from != to && [producer, user].iter().any(|&node| self.classes[node] != HOST) {
                    found.entry((from, to, value)).or_insert([value, producer, user]);
                }
            }
        }
        found.into_values().collect()
    }
}
