//! Ensembles of decision trees.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{Routine, Work};
use opscope_runtime::{Builder, Datum, Environment, Result, ValueId, ensure};

use super::dimensions;

/// What a node asks of a feature.
pub(crate) enum Test {
    AtMost(f64),
    Among(Vec<f64>),
}

pub(crate) struct Branch {
    pub feature: usize,
    pub test: Test,
    /// The nodes that follow if the test holds, and if it does not.
    pub next: [usize; 2],
    pub holds_for_nan: bool,
}

pub(crate) enum Node {
    Branch(Branch),
    /// Its weight for some of the targets.
    Leaf(Vec<(usize, f64)>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Aggregate {
    Sum,
    Mean,
    Least,
    Greatest,
}

/// A node as it is walked. A leaf leads to itself.
#[derive(Clone, Copy)]
struct Step {
    threshold: f64,
    feature: u32,
    next: [u32; 2],
    /// One more than the index of its set, if it has one.
    set: u32,
    fails_for_nan: bool,
}

struct Forest {
    steps: Vec<Step>,
    sets: Vec<Vec<f64>>,
    /// Where the weights of each node start, and where the last end.
    starts: Vec<u32>,
    weights: Vec<(u32, f64)>,
    roots: Vec<u32>,
    aggregate: Aggregate,
    features: usize,
    result: TensorType,
    work: Work,
}

/// Trees that are walked side by side, so that their loads overlap.
const LANES: usize = 8;

/// Rows that go through some trees before the next are read.
const BLOCK: usize = 64;

/// The scores `[rows, targets]` of `[rows, features]`, in `f64` if those are, and else in `f32`.
pub(crate) fn forest(
    b: &mut Builder,
    x: ValueId,
    (nodes, roots): (Vec<Node>, &[usize]),
    targets: usize,
    aggregate: Aggregate,
) -> Result<ValueId> {
    let [rows, features] = dimensions(b, x)?;
    ensure!(features > 0 && targets > 0, "trees need features and targets");
    let dtype = if b.dtype(x) == DType::F64 { DType::F64 } else { DType::F32 };
    let costs = operations(&nodes, roots)?;
    let each_row: f64 = roots.iter().map(|&root| costs[root]).sum();
    let mut forest = Forest {
        steps: Vec::new(),
        sets: Vec::new(),
        starts: vec![0],
        weights: Vec::new(),
        roots: roots.iter().map(|&root| root as u32).collect(),
        aggregate,
        features,
        result: TensorType::new(dtype, [rows, targets]),
        work: Work::flops(rows, each_row.round() as u64),
    };
    nodes.into_iter().try_for_each(|node| forest.push(node))?;
    let (x, result) = (b.convert(x, dtype)?, vec![forest.result.clone().into()]);
    Ok(b.routine(forest, &[x], result)[0])
}

/// The comparisons and additions from each node on, if every test holds half of the time.
/// Refuses a cycle.
fn operations(nodes: &[Node], roots: &[usize]) -> Result<Vec<f64>> {
    let children = |node: usize| match &nodes[node] {
        Node::Branch(branch) => &branch.next[..],
        Node::Leaf(_) => &[],
    };
    let mut parents = vec![0usize; nodes.len()];
    let named = (0..nodes.len()).flat_map(children).chain(roots);
    ensure!(
        u32::try_from(nodes.len()).is_ok() && named.into_iter().all(|&node| node < nodes.len()),
        "a tree leads to a node that is not there"
    );
    (0..nodes.len()).flat_map(children).for_each(|&child| parents[child] += 1);
    let (mut order, mut done) = (Vec::from_iter((0..nodes.len()).filter(|&n| parents[n] == 0)), 0);
    while let Some(&node) = order.get(done) {
        for &child in children(node) {
            parents[child] -= 1;
            order.extend((parents[child] == 0).then_some(child));
        }
        done += 1;
    }
    ensure!(order.len() == nodes.len(), "the nodes of a tree form a cycle");
    let mut costs = vec![0.0; nodes.len()];
    for node in order.into_iter().rev() {
        costs[node] = match &nodes[node] {
            Node::Branch(Branch { next: [yes, no], .. }) => 1.0 + (costs[*yes] + costs[*no]) / 2.0,
            Node::Leaf(weights) => weights.len() as f64,
        };
    }
    Ok(costs)
}

impl Forest {
    fn push(&mut self, node: Node) -> Result<()> {
        let own = self.steps.len() as u32;
        let mut step =
            Step { threshold: 0.0, feature: 0, next: [own; 2], set: 0, fails_for_nan: false };
        match node {
            Node::Branch(Branch { feature, test, next, holds_for_nan }) => {
                ensure!(
                    feature < self.features,
                    "a tree reads feature {feature} of {}",
                    self.features
                );
                (step.feature, step.next) = (feature as u32, next.map(|node| node as u32));
                step.fails_for_nan = !holds_for_nan;
                match test {
                    Test::AtMost(threshold) => step.threshold = threshold,
                    Test::Among(members) => {
                        self.sets.push(members);
                        step.set = self.sets.len() as u32;
                    }
                }
            }
            Node::Leaf(weights) => {
                for (target, weight) in weights {
                    ensure!(target < self.result.shape[1], "there is no target {target}");
                    self.weights.push((target as u32, weight));
                }
            }
        }
        self.steps.push(step);
        self.starts.push(self.weights.len() as u32);
        Ok(())
    }

    /// The leaves that a row reaches from these nodes.
    fn leaves<T: Copy + Into<f64>>(&self, mut nodes: [u32; LANES], row: &[T]) -> [u32; LANES] {
        loop {
            let before = nodes;
            for node in &mut nodes {
                let step = &self.steps[*node as usize];
                let x: f64 = row[step.feature as usize].into();
                let fails = match step.set {
                    0 => x > step.threshold,
                    set => !x.is_nan() && !self.sets[set as usize - 1].contains(&x),
                };
                *node = step.next[usize::from(fails | (x.is_nan() & step.fails_for_nan))];
            }
            if nodes == before {
                return nodes;
            }
        }
    }

    fn score_block<T: Copy + Into<f64>>(&self, rows: &[T], scores: &mut [f64]) {
        for trees in self.roots.chunks(LANES) {
            let roots = std::array::from_fn(|lane| trees[lane % trees.len()]);
            for (row, scores) in
                rows.chunks(self.features).zip(scores.chunks_mut(self.result.shape[1]))
            {
                for &leaf in &self.leaves(roots, row)[..trees.len()] {
                    let [start, end] =
                        [leaf, leaf + 1].map(|node| self.starts[node as usize] as usize);
                    for &(target, weight) in &self.weights[start..end] {
                        let score = &mut scores[target as usize];
                        *score = match self.aggregate {
                            Aggregate::Sum | Aggregate::Mean => *score + weight,
                            Aggregate::Least => score.min(weight),
                            Aggregate::Greatest => score.max(weight),
                        };
                    }
                }
            }
        }
    }

    fn scores<T: Copy + Into<f64> + Sync>(&self, rows: &[T], environment: &Environment) -> Tensor {
        // The least or greatest of no weights is 0.
        let is_sum = matches!(self.aggregate, Aggregate::Sum | Aggregate::Mean);
        let mut scores = vec![if is_sum { 0.0 } else { f64::NAN }; self.result.count()];
        environment.pool().for_each_chunk(
            &mut scores,
            BLOCK * self.result.shape[1],
            |block, scores| {
                if environment.check_stop().is_ok() {
                    self.score_block(&rows[block * BLOCK * self.features..], scores);
                }
            },
        );
        let count = if self.aggregate == Aggregate::Mean { self.roots.len().max(1) } else { 1 };
        let finished =
            |score: f64| if !is_sum && score.is_nan() { 0.0 } else { score / count as f64 };
        Tensor::from_scalars(self.result.clone(), scores.into_iter().map(finished))
    }
}

impl Routine for Forest {
    fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>> {
        let x = inputs[0].tensor()?;
        let scores = match x.values::<f32>() {
            Some(rows) => self.scores(&rows, environment),
            None => self.scores(&x.values::<f64>().unwrap_or_default(), environment),
        };
        environment.check_stop().map(|()| vec![scores.into()])
    }

    fn is_slow(&self) -> bool {
        false
    }

    fn work(&self) -> Option<Work> {
        Some(self.work)
    }
}
