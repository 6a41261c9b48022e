//! Counts a function once, however often it is called, when the graph is only for counting.
//!
//! Inlining is exact, since each call has constants and unused results of its own. So this begins
//! only when the graph has grown large, as it does when each function calls the next twice.

use std::ops::Range;
use std::sync::Arc;

use cranelift_entity::{EntityRef, SecondaryMap};
use opscope_ir::{Module, OpId, Tensor, TensorType};
use opscope_runtime::{BlockId, OriginId, Result};
use rustc_hash::FxHashMap;

use crate::failure::keep;
use crate::lowerer::Lowerer;
use crate::value::Value;

/// The ops that are inlined before any call is counted by an earlier one.
const INLINED_FIRST: usize = 50_000;

/// The most integers in a tensor that may decide a shape.
const LONGEST_SHAPE: usize = 64;

/// All of a value that can change what is done with it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Outline {
    Tensor(TensorType),
    Integers(Tensor),
    Resource(usize),
    Tuple(Vec<Outline>),
    Token,
    Unknown,
}

type Key = (*const Module, OpId, BlockId, Vec<Outline>);

/// A call that was lowered, and the later ones that it stands for.
struct Call {
    key: Key,
    origins: Range<usize>,
    results: Vec<Outline>,
    repeated_by: Vec<OriginId>,
}

#[derive(Default)]
pub(crate) struct Calls {
    /// In the order in which they ended.
    all: Vec<Call>,
    by_key: FxHashMap<Key, usize>,
}

impl Calls {
    /// For when the builder forgets the origins from `first` on.
    pub fn roll_back(&mut self, first: OriginId) {
        while let Some(call) = self.all.pop_if(|call| call.origins.end > first.index()) {
            self.by_key.remove(&call.key);
        }
        self.all.iter_mut().for_each(|call| call.repeated_by.retain(|&origin| origin < first));
    }

    /// How many ops each origin stands for. A call is repeated only after it has ended, so going
    /// backwards finds each repetition's own number final.
    pub fn copies(&self) -> SecondaryMap<OriginId, u64> {
        let mut copies = SecondaryMap::with_default(1u64);
        for Call { origins, repeated_by, .. } in self.all.iter().rev() {
            let more =
                repeated_by.iter().map(|&origin| copies[origin]).fold(0, u64::saturating_add);
            for origin in origins.clone().map(OriginId::new).filter(|_| more > 0) {
                copies[origin] = copies[origin].saturating_add(more);
            }
        }
        copies
    }
}

impl<'m> Lowerer<'m> {
    /// Gives the results of `inline`, or, if a like call has been lowered, values of their types.
    pub fn call_or_recount(
        &mut self,
        (module, function): (&Arc<Module>, OpId),
        arguments: Vec<Value>,
        inline: impl FnOnce(&mut Self, Vec<Value>) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let first = self.b.graph().origins.len();
        let is_large = self.options.only_counts && first >= INLINED_FIRST;
        let Some(outlines) = is_large.then(|| self.outlines(&arguments)).flatten() else {
            return inline(self, arguments);
        };
        let key = (Arc::as_ptr(module), function, self.b.block(), outlines);
        if let Some(&index) = self.calls.by_key.get(&key) {
            arguments.iter().for_each(|argument| keep(&mut self.b, argument));
            self.calls.all[index].repeated_by.push(self.b.origin());
            let results = self.calls.all[index].results.clone();
            return Ok(results.iter().map(|result| self.like(result)).collect());
        }
        let values = inline(self, arguments)?;
        let origins = first..self.b.graph().origins.len();
        if let Some(results) = self.outlines(&values).filter(|_| !origins.is_empty()) {
            values.iter().for_each(|value| keep(&mut self.b, value));
            self.calls.by_key.insert(key.clone(), self.calls.all.len());
            self.calls.all.push(Call { key, origins, results, repeated_by: Vec::new() });
        }
        Ok(values)
    }

    fn outlines(&mut self, values: &[Value]) -> Option<Vec<Outline>> {
        let outline = |value: &Value| {
            Some(match value {
                &Value::Tensor(tensor) => {
                    let ty = self.b.ty(tensor);
                    let is_shape =
                        ty.dtype.integer_range().is_some() && ty.count() <= LONGEST_SHAPE;
                    let known = if is_shape { self.b.known(tensor).ok()? } else { None };
                    known.map_or(Outline::Tensor(ty), Outline::Integers)
                }
                Value::Resource(index) => Outline::Resource(*index),
                Value::Tuple(members) => Outline::Tuple(self.outlines(members)?),
                Value::Token => Outline::Token,
                Value::Unknown => Outline::Unknown,
                Value::Dynamic(_) | Value::List(..) | Value::Shards(_) => return None,
            })
        };
        values.iter().map(outline).collect()
    }

    fn like(&mut self, outline: &Outline) -> Value {
        match outline {
            Outline::Tensor(ty) => self.substitute(&ty.into()),
            Outline::Integers(tensor) => Value::Tensor(self.b.constant(tensor.clone())),
            Outline::Resource(index) => Value::Resource(*index),
            Outline::Tuple(members) => Value::Tuple(members.iter().map(|m| self.like(m)).collect()),
            Outline::Token => Value::Token,
            Outline::Unknown => Value::Unknown,
        }
    }
}
