//! Loops and branches with collectives inside, which all devices go through together.

use opscope_runtime::{Comparison, Result};

use super::{conduct, gathered, keep_in_step, running, spread};
use crate::hlo::custom_call::assert;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::value::Value;

/// Carries values through a loop or out of a branch: each device's, as the members of a tuple.
#[derive(Clone, Copy)]
pub(in crate::hlo) struct Convoy {
    /// `None` where values travel as they are.
    devices: Option<usize>,
}

impl Convoy {
    pub fn of(lowerer: &mut Lowerer, op: &Source) -> Convoy {
        let is_needed = keep_in_step(lowerer) && conduct(lowerer, op.id, 0).exchanges;
        Convoy { devices: is_needed.then(|| running(lowerer).len()) }
    }

    pub fn load(self, values: Vec<Value>) -> Result<Vec<Value>> {
        let Some(count) = self.devices else { return Ok(values) };
        values.iter().map(|value| Ok(Value::Tuple(spread(value, count)?.into()))).collect()
    }

    pub fn unload(self, values: Vec<Value>) -> Vec<Value> {
        let unload = |value| match (value, self.devices) {
            (Value::Tuple(shards), Some(_)) => gathered(shards.to_vec()),
            (other, _) => other,
        };
        values.into_iter().map(unload).collect()
    }
}

/// The one condition or index of all devices. The run stops if they differ.
pub(in crate::hlo) fn agreed(lowerer: &mut Lowerer, choice: &Value) -> Result<Value> {
    let Value::Shards(choices) = choice else { return Ok(choice.clone()) };
    let (b, first) = (&mut lowerer.b, choices[0].tensor()?);
    let mut all = b.scalar(opscope_ir::DType::Bool, true);
    for other in &choices[1..] {
        let same = b.compare(Comparison::Equal, first, other.tensor()?)?;
        all = b.and(all, same)?;
    }
    assert(b, &[all], "the devices take different ways to a collective, which is not supported")?;
    Ok(choices[0].clone())
}
