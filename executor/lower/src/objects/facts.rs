//! What is known about a list before the model runs.

use opscope_ir::{Tensor, TensorType};
use opscope_runtime::{Builder, ValueType};

use crate::value::Value;

/// What holds of a list in every run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Facts {
    pub item: Item,
    pub length: Option<usize>,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Storage {
    Packed,
    Object,
    /// An object with only unset places, which the first item may turn into a packed list.
    Undecided,
}

/// What holds of every item of a list.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    /// There is none.
    Absent,
    Unset,
    /// The gradient of a loop saves shapes in lists, and they must come out as constants.
    Constant(Tensor),
    Fixed(TensorType),
    List(Box<Facts>),
    /// An optional value, in which a branch inside a loop saves results for its gradient.
    Tuple(Vec<Item>),
    Varying,
}

impl Item {
    pub fn of(b: &Builder, value: &Value) -> Item {
        match value {
            Value::Tensor(tensor) => Item::Fixed(b.ty(*tensor)),
            Value::List(_, facts) => Item::List(Box::new(facts.clone())),
            _ => Item::Varying,
        }
    }

    pub fn ty(&self) -> Option<&TensorType> {
        match self {
            Item::Constant(tensor) => Some(tensor.ty()),
            Item::Fixed(ty) => Some(ty),
            _ => None,
        }
    }

    pub fn without_values(&self) -> Item {
        match self {
            Item::Constant(tensor) => Item::Fixed(tensor.ty().clone()),
            Item::List(facts) => {
                Item::List(Box::new(Facts { item: facts.item.without_values(), ..**facts }))
            }
            Item::Tuple(members) => Item::Tuple(members.iter().map(Item::without_values).collect()),
            other => other.clone(),
        }
    }

    pub fn join(&self, other: &Item) -> Item {
        match (self, other) {
            _ if self == other => self.clone(),
            (Item::Absent, item) | (item, Item::Absent) => item.clone(),
            (Item::Unset, item) | (item, Item::Unset) => {
                item.ty().cloned().map_or_else(|| item.clone(), Item::Fixed)
            }
            (Item::List(first), Item::List(second)) => Item::List(Box::new(first.join(second))),
            // An empty optional lacks the members of a full one.
            (Item::Tuple(first), Item::Tuple(second)) => {
                let member = |at| [first, second].map(|all| all.get(at).unwrap_or(&Item::Absent));
                let members = (0..first.len().max(second.len())).map(member);
                Item::Tuple(members.map(|[a, b]| a.join(b)).collect())
            }
            _ => self
                .ty()
                .filter(|&ty| Some(ty) == other.ty())
                .cloned()
                .map_or(Item::Varying, Item::Fixed),
        }
    }
}

impl Facts {
    pub const UNKNOWN: Facts =
        Facts { item: Item::Varying, length: None, storage: Storage::Object };

    pub fn join(&self, other: &Facts) -> Facts {
        let (item, length) =
            (self.item.join(&other.item), self.length.filter(|_| self.length == other.length));
        let storage = match (self.storage, other.storage) {
            (Storage::Undecided, Storage::Undecided) if length.is_some() => Storage::Undecided,
            (Storage::Object, _) | (_, Storage::Object) => Storage::Object,
            _ if length.is_some() && item.ty().is_some() => Storage::Packed,
            _ => Storage::Object,
        };
        Facts { item, length, storage }
    }

    /// The type of the value that holds such a list.
    pub fn held_type(&self) -> ValueType {
        match self.stacked().filter(|_| self.storage == Storage::Packed) {
            Some(ty) => ty.into(),
            None => ValueType::Object,
        }
    }

    pub fn stacked(&self) -> Option<TensorType> {
        Some(with_rows(self.length?, self.item.ty()?))
    }
}

pub(crate) fn with_rows(rows: usize, row: &TensorType) -> TensorType {
    TensorType::new(row.dtype, [&[rows], &row.shape[..]].concat())
}
