//! The core graph, its rewrites, its plans and the loop that runs them. Knows no dialect.
//!
//! A [`Builder`] makes a [`Graph`]. A [`Session`] gives its inputs values, and makes and runs a
//! [`Plan`] of either [`PlanKind`].

mod allowance;
mod bind;
mod builder;
mod change;
mod cost;
mod elementwise;
mod environment;
mod error;
mod fold;
mod function;
mod graph;
mod machine;
pub mod ops;
mod plan;
mod program;
mod rewrite;
mod runaway;
mod session;
mod strides;
mod tile;

pub use builder::{Builder, Checkpoint, ContractionAxes, broadcast_shape};
pub use change::{Change, CostlyActivation};
pub use cost::{Cost, Costs};
pub use elementwise::{Binary, Comparison, Reducer, Unary};
pub use environment::Environment;
pub use error::{Error, Result};
pub use function::Function;
pub use graph::{
    Batch, Block, BlockId, Graph, Input, InputId, Interpolation, Lifetime, Node, NodeId, OpKind,
    Origin, OriginId, ResultName, Role, SourceOp, Value, ValueId, ValueType, Variable, VariableId,
};
pub use ops::Datum;
pub use plan::{LiveTensor, Plan, PlanKind, Step};
pub use program::{Instruction, Program, Register};
pub use rewrite::{Activation, Obstacle, Reason, Rewrite, RewriteKind};
pub use session::Session;
