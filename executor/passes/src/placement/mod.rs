//! Places each op of a step on a target or on the host.

mod flow;
mod role;
mod split;
mod stated;
mod value;

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use opscope_ir::Name;
use opscope_runtime::{Cost, Costs, Error, Graph, OriginId, Result, SourceOp};
use rustc_hash::FxHashSet;

use self::flow::Flow;
use self::split::{HOST, Policy, Split};
use self::stated::Stated;
pub(crate) use self::value::Value;
use crate::Target;
use crate::targets::{Subject, family};

/// The graph is split again for each group of ops that is ranked, so only the largest are.
const MOST_RANKED: usize = 64;

pub struct Placed {
    pub ops: Vec<PlacedOp>,
    /// In an order in which they can run; those inside a loop on the host come last.
    pub parts: Vec<Part>,
    /// Those whose removal would join the most come first.
    pub refused: Vec<Refused>,
    pub crossings: Vec<Crossing>,
    /// The ops on constants that are computed ahead, and placed nowhere.
    pub folded: u64,
    /// The ops that are taken though some of their types or shapes are unknown.
    pub assumed: u64,
}

pub struct PlacedOp {
    pub op: Name,
    pub source: SourceOp,
    /// Its own, and those of the ops inside its kernel. Empty if lowering never came to it.
    pub origins: Vec<OriginId>,
    /// In one step; `None` where that depends on data, or the op could not be lowered.
    pub cost: Option<Cost>,
}

pub struct Part {
    /// `None` for the host.
    pub device: Option<String>,
    /// Positions in [`Placed::ops`], as are all others.
    pub ops: Vec<usize>,
    /// The branch or loop on the host that holds it.
    pub inside: Option<usize>,
    pub calls: Option<u64>,
    /// Of the model's inputs that it takes, and of the model's results that it gives.
    pub port_bytes: u64,
}

/// The ops of one type that are left out for one reason.
pub struct Refused {
    pub ops: Vec<usize>,
    /// A clause in lower case.
    pub reason: String,
    /// The target has these ops, but does not run their partition.
    pub is_cut_off: bool,
    pub gain: Option<Gain>,
}

/// How things would stand if some ops were taken, or gone.
pub struct Gain {
    pub partitions: usize,
    /// The other ops that would come onto the target.
    pub joined_ops: Vec<usize>,
    pub crossing_bytes: u64,
}

pub struct Crossing {
    /// Positions in [`Placed::parts`].
    pub from: usize,
    pub to: usize,
    pub producer: usize,
    pub shape: String,
    /// In one step.
    pub bytes: Option<u64>,
}

/// `costs` are those of `graph` as written, which must have every call inlined.
pub fn place(
    graph: &Graph,
    costs: &Costs,
    target: &Target,
    are_sizes_stated: bool,
) -> Result<Placed> {
    let (flow, file) = (Flow::of(graph, Some(target), are_sizes_stated), &target.file);
    let mut families = flow.nodes.iter().filter_map(|node| family(node.op()));
    if let Some(own) = families.clone().next()
        && !file.models.is_empty()
        && !families.any(|family| file.models.contains(&family))
    {
        let titles: Vec<_> = file.models.iter().map(|family| family.title()).collect();
        let (name, titles, own) = (target.name(), titles.join(" and "), own.title());
        return Err(Error::invalid(format!(
            "the target {name} is for {titles} models, and this one is {own}"
        )));
    }
    let step = Step::new(graph, costs, &flow);
    let mut users = vec![Vec::new(); flow.values.len()];
    for (index, node) in flow.nodes.iter().enumerate() {
        node.operands.iter().for_each(|&operand| users[operand].push(index));
    }
    let refusal = |(index, node): (usize, &flow::Node)| {
        let values = |all: &[usize]| all.iter().map(|&value| &flow.values[value]).collect();
        let name = |node: usize| &*step.ops[node].op;
        let producers = node.operands.iter().filter_map(|&value| flow.values[value].producer);
        target.refusal(&Subject {
            op: name(index),
            attributes: &node.op().attributes,
            kind: node.origins.first().and_then(|&origin| graph.origins[origin].kind.as_ref()),
            operands: values(&node.operands),
            results: values(&node.results),
            used_results: (0..node.results.len())
                .filter(|&at| !users[node.results[at]].is_empty())
                .collect(),
            producers: producers.map(name).collect(),
            users: node
                .results
                .iter()
                .flat_map(|&value| &users[value])
                .map(|&user| name(user))
                .collect(),
        })
    };
    let reasons: Vec<_> = flow.nodes.iter().enumerate().map(refusal).collect();
    let is_unknown = |&value: &usize| {
        let value = &flow.values[value];
        value.is_tensor() && (value.element.is_none() || value.rank().is_none())
    };
    let taken = flow.nodes.iter().zip(&reasons).filter(|(_, reason)| reason.is_none());
    let assumed = taken.filter(|(node, _)| node.operands.iter().any(is_unknown)).count() as u64;
    let places = reasons.into_iter().map(|reason| reason.map_or(Ok(target.name()), Err));
    let fewest_ops = file.fewest_ops.map_or(0, usize::from);
    let policy = Policy { joins: file.joins, keeps: file.keeps, fewest_ops };
    Ok(Placed { assumed, ..step.placed(places.collect(), policy) })
}

/// The placement that the file states itself, if it does.
pub fn place_as_stated(graph: &Graph, costs: impl FnOnce() -> Costs) -> Option<Placed> {
    let mut sources = graph.origins.values().filter_map(|origin| origin.source.as_ref());
    sources.find(|source| Stated::of(&source.module[source.op], None) != Stated::Nowhere)?;
    let flow = Flow::of(graph, None, false);
    let all = || flow.nodes.iter().map(|node| &node.stated);
    let has_outside = all().any(|stated| *stated == Stated::Outside);
    let has_accelerator = all().any(Stated::is_accelerator);
    // Many graphs pin a few ops to the CPU, and say nothing of the rest.
    let is_stated = has_outside || has_accelerator || all().all(|stated| stated.device().is_some());
    let places = all().map(|stated| match stated {
        Stated::Device(name) if stated.is_accelerator() || !has_accelerator => Ok(name.as_str()),
        Stated::Nowhere if has_outside && !has_accelerator => Ok("XLA"),
        _ => Err(stated.reason()),
    });
    (is_stated && !flow.nodes.is_empty())
        .then(|| Step::new(graph, &costs(), &flow).placed(places.collect(), Policy::default()))
}

struct Step<'a> {
    graph: &'a Graph,
    flow: &'a Flow,
    ops: Vec<PlacedOp>,
    calls: Vec<Option<u64>>,
}

impl<'a> Step<'a> {
    fn new(graph: &'a Graph, costs: &Costs, flow: &'a Flow) -> Step<'a> {
        let block_calls = graph.static_calls();
        let calls = |origin: &OriginId| block_calls[graph.origins[*origin].block];
        let add = |sum: Cost, origin: &OriginId| {
            let cost = costs[*origin]?;
            Some(sum.plus(if cost == Cost::default() { cost } else { cost.times(calls(origin)?) }))
        };
        let op = |node: &flow::Node| PlacedOp {
            op: node.origins.first().map_or(&node.op().name, |&own| &graph.origins[own].op).clone(),
            source: node.source.clone(),
            origins: node.origins.clone(),
            cost: node.origins.first().and(node.origins.iter().try_fold(Cost::default(), add)),
        };
        let calls = flow.nodes.iter().map(|node| calls(node.origins.first()?)).collect();
        Step { graph, flow, ops: flow.nodes.iter().map(op).collect(), calls }
    }

    /// Each op has a device, or the reason that it has none.
    fn placed(self, places: Vec<std::result::Result<&str, String>>, policy: Policy) -> Placed {
        let mut devices = IndexSet::new();
        let class = |place: &std::result::Result<_, _>| {
            place.as_ref().map_or(HOST, |&device| devices.insert_full(device).0 + 1)
        };
        let classes: Vec<_> = places.iter().map(class).collect();
        let split = Split::new(self.flow, classes.clone(), policy);

        let mut groups = IndexMap::<_, Vec<usize>>::new();
        let refused = places.iter().enumerate();
        let refused =
            refused.filter_map(|(node, place)| Some((node, place.as_ref().err()?.as_str(), false)));
        let dropped = split.dropped.iter().map(|&(node, reason)| (node, reason, true));
        for (node, reason, is_cut_off) in refused.chain(dropped) {
            groups.entry((&self.ops[node].op, reason, is_cut_off)).or_default().push(node);
        }
        let group = |((_, reason, is_cut_off), ops): ((_, &str, _), _)| Refused {
            ops,
            reason: reason.into(),
            is_cut_off,
            gain: None,
        };
        let mut refused: Vec<_> = groups.into_iter().map(group).collect();
        refused.sort_by_key(|group| (group.is_cut_off, Reverse(group.ops.len())));
        for group in refused.iter_mut().take(MOST_RANKED).filter(|group| !group.is_cut_off) {
            group.gain = Some(self.gain(&group.ops, classes.clone(), &split, policy));
        }
        refused.sort_by_key(|group| {
            let rank = |gain: &Gain| {
                (Reverse(gain.joined_ops.len()), gain.partitions.max(1), gain.crossing_bytes)
            };
            (group.gain.is_none(), group.gain.as_ref().map(rank))
        });

        let results: FxHashSet<_> = self.graph.results.iter().collect();
        let part = |ops: &Vec<usize>| {
            let nodes = || ops.iter().map(|&node| &self.flow.nodes[node]);
            let values = &self.flow.values;
            let is_input = |&&at: &&usize| values[at].producer.is_none() && !values[at].is_constant;
            let is_result =
                |&&at: &&usize| values[at].lowered.is_some_and(|own| results.contains(&own));
            let inputs = nodes()
                .filter(|node| node.holder.is_none())
                .flat_map(|node| &node.operands)
                .filter(is_input);
            let ports: FxHashSet<_> =
                inputs.chain(nodes().flat_map(|node| &node.results).filter(is_result)).collect();
            let ports = ports.into_iter().map(|&at| &values[at]).filter(|value| value.is_tensor());
            Part {
                device: split.classes[ops[0]]
                    .checked_sub(1)
                    .map(|device| String::from(devices[device])),
                ops: ops.clone(),
                inside: split.scopes[ops[0]],
                calls: ops.iter().filter_map(|&node| self.calls[node]).min(),
                port_bytes: ports.filter_map(Value::bytes).fold(0, u64::saturating_add),
            }
        };
        Placed {
            parts: split.parts.iter().map(part).collect(),
            crossings: self.crossings(&split),
            refused,
            folded: self.flow.folded,
            assumed: 0,
            ops: self.ops,
        }
    }

    fn crossings(&self, split: &Split) -> Vec<Crossing> {
        let crossing = |[value, producer, user]: [usize; 3]| {
            let calls = self.calls[producer].into_iter().chain(self.calls[user]).min();
            let value = &self.flow.values[value];
            Crossing {
                from: split.part_of[producer],
                to: split.part_of[user],
                producer,
                shape: value.shape(),
                bytes: value.bytes().zip(calls).map(|(bytes, calls)| bytes.saturating_mul(calls)),
            }
        };
        split.crossings(self.flow).into_iter().map(crossing).collect()
    }

    /// The ops go to the device of a neighbour.
    fn gain(&self, ops: &[usize], mut classes: Vec<usize>, now: &Split, policy: Policy) -> Gain {
        for &node in ops {
            let mut before = self.flow.nodes[node].needs.iter().map(|&needed| classes[needed]);
            classes[node] = before.find(|&class| class != HOST).unwrap_or(HOST + 1);
        }
        let then = Split::new(self.flow, classes, policy);
        let bytes = self.crossings(&then).into_iter().filter_map(|crossing| crossing.bytes);
        let joined = now.dropped.iter().filter(|&&(node, _)| then.classes[node] != HOST);
        Gain {
            partitions: then.partitions(),
            joined_ops: joined.map(|&(node, _)| node).collect(),
            crossing_bytes: bytes.fold(0, u64::saturating_add),
        }
    }
}
