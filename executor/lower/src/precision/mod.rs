//! A float model at a narrower precision, as a change to its core graph.
//!
//! Each layer gets the nodes that a converted file would be lowered to, so the fuser takes it to the
//! same kernels.

mod layers;
mod probes;
mod spelling;

use opscope_runtime::ops::View;
use opscope_runtime::{Builder, Environment, Graph, OriginId, Result, ValueId};
use rustc_hash::FxHashMap;

pub use self::layers::{Layer, layers};
pub use self::probes::{Ranges, Switches};
pub use self::spelling::CONVERSION;
use self::spelling::{Narrowed, Weights};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The weights and the input of a layer are rounded to `bf16`, and sums are of `f32`.
    Bf16,
    /// Weights have a scale for each feature, and the input is scaled by its range in each run.
    Int8Dynamic,
    /// The same, with the input's range known from calibration.
    Int8,
    /// Weights have a scale for each 32 along the depth, and the input is rounded to 8 bits by blocks.
    Int4Weights,
}

/// The layers of a graph that can take a precision, with their weights converted.
pub struct Narrowing {
    graph: Graph,
    narrowed: Vec<Narrowed>,
    /// With the reason, as a clause.
    pub refused: Vec<(Layer, &'static str)>,
}

impl Narrowing {
    /// `graph` has its constants bound. `ranges` serve [`Precision::Int8`].
    pub fn new(
        graph: &Graph,
        precision: Precision,
        ranges: &Ranges,
        environment: &Environment,
    ) -> Result<Narrowing> {
        let (mut narrowed, mut refused) = (Vec::new(), Vec::new());
        let mut scratch = Builder::resume(graph.clone());
        // An unrolled recurrence uses one matrix at every step.
        let mut converted = FxHashMap::<(ValueId, Vec<View>), Weights>::default();
        for layer in layers(graph) {
            let range = ranges.of(layer.node);
            let uncalibrated = (precision == Precision::Int8 && range.is_none())
                .then_some("calibration gave it no finite input");
            if let Some(reason) = layer.refusal(precision).or(uncalibrated) {
                refused.push((layer, reason));
                continue;
            }
            environment.check_stop()?;
            let key = layer.weights_key(graph);
            let weights = match converted.get(&key) {
                Some(weights) => weights.clone(),
                None => Weights::of(&mut scratch, &layer, precision, environment)?,
            };
            converted.insert(key, weights.clone());
            narrowed.push(Narrowed { layer, precision, weights, range: range.unwrap_or_default() });
        }
        Ok(Narrowing { graph: graph.clone(), narrowed, refused })
    }

    /// The layers that can take the precision.
    pub fn layers(&self) -> impl ExactSizeIterator<Item = &Layer> {
        self.narrowed.iter().map(|narrowed| &narrowed.layer)
    }

    /// The graph with the layers of the chosen source ops narrow.
    pub fn graph(&self, is_chosen: impl Fn(OriginId) -> bool) -> Result<Graph> {
        self.edited(|b, own| is_chosen(own.layer.origin).then(|| own.spell(b)).transpose())
    }

    /// A graph in which each layer is narrow or not as the switches say, so that one plan can try
    /// every mix.
    pub fn switched(&self, switches: &Switches) -> Result<Graph> {
        self.edited(|b, narrowed| switches.choose(b, narrowed).map(Some))
    }

    fn edited(
        &self,
        mut edit: impl FnMut(&mut Builder, &Narrowed) -> Result<Option<ValueId>>,
    ) -> Result<Graph> {
        let by_node: FxHashMap<_, _> =
            self.narrowed.iter().map(|own| (own.layer.node, own)).collect();
        Builder::resume(self.graph.clone())
            .edited(|b, node| by_node.get(&node).map_or(Ok(None), |narrowed| edit(b, narrowed)))
    }
}
