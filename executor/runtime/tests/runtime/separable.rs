//! Random inverted residual blocks, with and without squeeze-and-excite, under both plans.

use std::collections::HashSet;

use opscope_runtime::ops::{Convolution, Op, WindowAxis};
use opscope_runtime::{Binary, PlanKind, Reducer, Result, RewriteKind, Unary, ValueId};

use crate::harness::{Model, agree};

struct Network {
    model: Model,
    /// Whether the ops between convolutions see the channels before the pixels.
    is_channels_first: bool,
}

impl Network {
    fn coin(&mut self) -> bool {
        self.model.random.bool()
    }

    fn permute(&mut self, x: ValueId, order: [usize; 4]) -> Result<ValueId> {
        if self.is_channels_first { self.model.b.permute(x, &order) } else { Ok(x) }
    }

    /// A depthwise convolution if there are no `features`.
    fn convolve(
        &mut self,
        x: ValueId,
        [size, stride]: [usize; 2],
        features: Option<usize>,
    ) -> Result<ValueId> {
        self.model.op("Conv");
        let x = self.permute(x, [0, 2, 3, 1])?;
        let shape = self.model.b.shape(x);
        let (groups, features) = features.map_or((shape[3], shape[3]), |features| (1, features));
        let filter = self.model.constant(&[size, size, shape[3] / groups, features]);
        let bias = self.model.constant(&[features]);
        let along = |&side: &usize| WindowAxis::valid(side, size, stride, 1).padded_same();
        let op = Convolution::new(shape[1..3].iter().map(along).collect(), groups);
        let y = self.model.op("Conv").convolve(op, [x, filter])?;
        let y = self.model.b.with_number(Binary::Multiply, y, 0.25)?;
        let y = self.model.b.add(y, bias)?;
        self.permute(y, [0, 3, 1, 2])
    }

    fn activate(&mut self, x: ValueId) -> Result<ValueId> {
        if self.coin() {
            return self.model.op("Relu").with_number(Binary::Maximum, x, 0);
        }
        let gate = self.model.op("Sigmoid").unary(Unary::Logistic, x)?;
        self.model.op("Mul").multiply(x, gate)
    }

    /// At times the mean or the gate is for something other than each channel of each image.
    fn excite(&mut self, x: ValueId, channels: usize) -> Result<ValueId> {
        let pixels = if self.is_channels_first { [2, 3] } else { [1, 2] };
        let axes = match self.model.random.u8(..8) {
            0 => vec![pixels[0]],
            1 => vec![0, pixels[0], pixels[1]],
            _ => pixels.to_vec(),
        };
        let sum = self.model.op("Mean").reduce_keeping(Reducer::Sum, x, &axes)?;
        let mean = self.model.b.with_number(Binary::Multiply, sum, 0.002)?;
        let squeezed = self.convolve(mean, [1, 1], Some(5))?;
        let excited = self.convolve(squeezed, [1, 1], Some(channels))?;
        let gate = self.model.op("Sigmoid").unary(Unary::Logistic, excited)?;
        let [first, second] = if self.coin() { [x, gate] } else { [gate, x] };
        self.model.op("Mul").multiply(first, second)
    }

    /// The block's result, and at times a value from inside it.
    fn block(&mut self) -> Result<Vec<ValueId>> {
        let random = &mut self.model.random;
        let (sides, wide) = if random.bool() { (9..20, 200..300) } else { (42..48, 30..50) };
        let [height, width] = [(); 2].map(|()| random.usize(sides.clone()));
        let (batch, wide, narrow) = (random.usize(1..=2), random.usize(wide), random.usize(2..20));
        let window = [[3, 5][random.usize(..2)], [1, 1, 2][random.usize(..3)]];
        let x = self.model.argument(&[batch, height, width, narrow]);
        let x = self.permute(x, [0, 3, 1, 2])?;
        let mut values = vec![self.convolve(x, [1, 1], Some(wide))?];
        values.push(self.activate(values[0])?);
        values.push(self.convolve(values[1], window, None)?);
        values.push(self.activate(values[2])?);
        values.push(if self.coin() { self.excite(values[3], wide)? } else { values[3] });
        let mut y = self.convolve(values[4], [1, 1], Some(narrow))?;
        if window[1] == 1 {
            y = self.model.op("Add").add(x, y)?;
        }
        let fetched = values.get(self.model.random.usize(..15));
        Ok([y].into_iter().chain(fetched.copied()).collect())
    }
}

#[test]
fn chains_of_convolutions_agree_with_their_ops() -> Result<()> {
    let mut seen = HashSet::new();
    for seed in 0..60 {
        let mut network = Network { model: Model::new(seed), is_channels_first: seed % 2 == 0 };
        let results = network.block()?;
        let mut session = network.model.session(&results, 1 + seed as usize % 3)?;
        let mut outcomes = Vec::new();
        for kind in [PlanKind::AsWritten, PlanKind::Fused] {
            let plan = session.plan(kind)?;
            session.run(&plan, |_| ())?;
            outcomes.push((session.results(&plan)?, plan));
        }
        assert!(agree(&outcomes[0].0, &outcomes[1].0), "seed {seed}");
        let fused = &outcomes[1].1;
        let applied = || fused.rewrites.iter().filter(|rewrite| rewrite.obstacle.is_none());
        let mut claimed = HashSet::new();
        assert!(
            applied().flat_map(|rewrite| &rewrite.origins).all(|origin| claimed.insert(origin))
        );
        let graph = &fused.graph;
        for node in graph.walk(opscope_runtime::Graph::MAIN).map(|id| &graph[id]) {
            let Op::Bands(bands) = &node.op else { continue };
            let kind = applied().find(|rewrite| rewrite.origins.contains(&node.origin));
            let kind = kind.unwrap_or_else(|| panic!("seed {seed}: a chain is in no rewrite")).kind;
            assert!(!bands.ends.is_gated || kind == RewriteKind::GatedConvolution, "seed {seed}");
            seen.insert((seed % 2, bands.stages.len(), bands.ends.is_gated, bands.ends.is_pooled));
        }
    }
    for layout in 0..2 {
        let wanted =
            [(layout, 3, false, false), (layout, 2, false, true), (layout, 2, true, false)];
        assert!(wanted.iter().all(|chain| seen.contains(chain)), "{seen:?}");
    }
    Ok(())
}
