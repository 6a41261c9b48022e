//! Ops that a dialect implements for itself, on whole tensors outside the planned memory.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use opscope_ir::Tensor;

use super::Work;
use crate::{Environment, Error, Result};

/// An argument or result of a routine.
#[derive(Clone, Debug)]
pub enum Datum {
    /// A tensor value, or an object that is a tensor whose size depends on data.
    Tensor(Tensor),
    /// Any other object. Objects are immutable: a change makes a new one.
    Other(Arc<dyn Any + Send + Sync>),
}

impl Datum {
    pub fn other(object: impl Any + Send + Sync) -> Datum {
        Datum::Other(Arc::new(object))
    }

    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Datum::Tensor(tensor) => Ok(tensor),
            Datum::Other(_) => Err(Error::invalid("expected a tensor, found a list or table")),
        }
    }

    pub fn downcast<T: Any>(&self) -> Option<&T> {
        match self {
            Datum::Tensor(_) => None,
            Datum::Other(object) => object.downcast_ref(),
        }
    }
}

impl From<Tensor> for Datum {
    fn from(tensor: Tensor) -> Datum {
        Datum::Tensor(tensor)
    }
}

/// Makes a string that a parser accepts, from random numbers and, for each of the parser's results,
/// a string that it must hold because another parser follows.
pub type Sampler = dyn Fn(&mut dyn FnMut() -> u64, &[Option<Bytes>]) -> Result<Bytes> + Send + Sync;

/// Strings, tables, lists, checks, and whatever is too rare to deserve a kernel.
pub trait Routine: Send + Sync {
    fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>>;

    /// Whether it must run even if nothing uses its results, as a print or a check must.
    fn has_effect(&self) -> bool {
        false
    }

    /// Whether a production runtime would be much faster, so that the profile should say so.
    fn is_slow(&self) -> bool {
        true
    }

    /// The arithmetic of one call, if it is known.
    fn work(&self) -> Option<Work> {
        None
    }

    /// Set if its first operand takes only strings of some format.
    fn sampler(&self) -> Option<&Sampler> {
        None
    }

    /// A value that makes sense for an operand that takes few integers, such as a sample rate.
    fn usual_integer(&self, _operand: usize) -> Option<i64> {
        None
    }
}

impl fmt::Debug for dyn Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("routine")
    }
}

/// A slow routine without effects, from a function of tensors.
pub fn routine(
    function: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> impl Routine {
    struct OfTensors<F>(F);

    impl<F: Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync> Routine for OfTensors<F> {
        fn call(&self, inputs: &[Datum], _: &Environment) -> Result<Vec<Datum>> {
            let tensors: Result<Vec<_>> = inputs.iter().map(|d| d.tensor().cloned()).collect();
            Ok(self.0(&tensors?)?.into_iter().map(Datum::Tensor).collect())
        }
    }

    OfTensors(function)
}
