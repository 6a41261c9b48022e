//! Graphs that talk to their maker while they run: to calibrate, and to try one mix after another.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::Routine;
use opscope_runtime::{
    Builder, Datum, Environment, Graph, Lifetime, NodeId, OriginId, Reducer, Result, ValueId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::spelling::Narrowed;
use super::{Precision, layers};

/// A routine that is neither folded nor removed.
struct Probe<F>(F);

impl<F: Fn(&[Datum]) -> Result<Vec<Datum>> + Send + Sync> Routine for Probe<F> {
    fn call(&self, inputs: &[Datum], _: &Environment) -> Result<Vec<Datum>> {
        self.0(inputs)
    }

    fn has_effect(&self) -> bool {
        true
    }
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The least and the greatest input that each layer has had.
#[derive(Clone, Default)]
pub struct Ranges(Arc<Mutex<FxHashMap<NodeId, [f32; 2]>>>);

impl Ranges {
    /// A graph whose every run widens these ranges.
    pub fn recording(&self, graph: &Graph) -> Result<Graph> {
        let wanted =
            layers(graph).into_iter().filter(|layer| layer.refusal(Precision::Int8).is_none());
        let wanted: FxHashMap<_, _> = wanted.map(|layer| (layer.node, layer)).collect();
        Builder::resume(graph.clone()).edited(|b, node| {
            let Some(layer) = wanted.get(&node) else { return Ok(None) };
            let ([input, _], ranges) = (layer.operands(b)?, self.clone());
            let axes = Vec::from_iter(0..b.rank(input));
            let ends = [
                b.reduce(Reducer::Minimum, input, &axes)?,
                b.reduce(Reducer::Maximum, input, &axes)?,
            ];
            let record = move |ends: &[Datum]| {
                let end = |at: usize| ends[at].tensor().map(|end| end.to_f64s()[0] as f32);
                let (seen, mut ranges) = ([end(0)?, end(1)?], locked(&ranges.0));
                if seen.iter().all(|end| end.is_finite()) {
                    let range = ranges.entry(node).or_default();
                    *range = [range[0].min(seen[0]), range[1].max(seen[1])];
                }
                Ok(Vec::new())
            };
            b.routine(Probe(record), &ends, Vec::new());
            Ok(None)
        })
    }

    pub(super) fn of(&self, layer: NodeId) -> Option<[f32; 2]> {
        locked(&self.0).get(&layer).copied()
    }
}

/// The source ops that are narrow in the next run of [`Narrowing::switched`](super::Narrowing::switched).
#[derive(Clone, Default)]
pub struct Switches(Arc<Mutex<FxHashSet<OriginId>>>);

impl Switches {
    pub fn set(&self, chosen: impl IntoIterator<Item = OriginId>) {
        *locked(&self.0) = chosen.into_iter().collect();
    }

    /// Adds a case of the layer in float and the narrow one.
    pub(super) fn choose(&self, b: &mut Builder, narrowed: &Narrowed) -> Result<ValueId> {
        let (switches, node) = (self.clone(), b.graph()[narrowed.layer.node].clone());
        let read = move |_: &[Datum]| {
            let is_narrow = locked(&switches.0).contains(&node.origin);
            Ok(vec![Tensor::scalar(DType::I32, i32::from(is_narrow)).into()])
        };
        let switch = b.routine(Probe(read), &[], vec![TensorType::new(DType::I32, []).into()])[0];
        let result = b.add_variable(b.ty(node.outputs[0]), Lifetime::Local);
        let [float, narrow] = [b.add_block(), b.add_block()];
        let outer = b.switch_to(float);
        let product = b.compute(node.op, &node.inputs)?;
        b.write(result, product)?;
        b.switch_to(narrow);
        let product = narrowed.spell(b)?;
        b.write(result, product)?;
        b.switch_to(outer);
        b.add_case(switch, vec![float, narrow])?;
        Ok(b.read(result))
    }
}
