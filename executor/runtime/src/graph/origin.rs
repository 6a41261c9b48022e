//! The source op that a core node came from. Users only ever see origins.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use cranelift_entity::entity_impl;
use opscope_ir::{Module, Name, OpId};

use super::{BlockId, OpKind, ValueId};
use crate::RewriteKind;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OriginId(u32);
entity_impl!(OriginId, "origin");

impl OriginId {
    /// The origin of nodes that belong to no source op, such as the entry's arguments.
    pub const INTERNAL: OriginId = OriginId(0);
}

/// An op of the file, or of a program embedded in it.
#[derive(Clone)]
pub struct SourceOp {
    pub module: Arc<Module>,
    pub op: OpId,
}

impl fmt::Debug for SourceOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.op)
    }
}

/// One instance of a source op: a function called twice has two origins for each of its ops.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The op type that users know: `tf.Conv2D`, or the TensorFlow op inside an `executeop`.
    pub op: Name,
    pub kind: Option<OpKind>,
    pub source: Option<SourceOp>,
    /// The function that holds the op.
    pub function: Name,
    /// The call, loop or case through which the op was reached.
    pub caller: Option<OriginId>,
    /// The op runs as often as this block does.
    pub block: BlockId,
    /// The tensors that the source op takes and gives.
    pub operands: Vec<ValueId>,
    pub results: Vec<ValueId>,
    /// Another op must run after this one, by a control edge, so it has to remain an op of its own.
    pub has_control_successor: bool,
    /// Why the op was not lowered, if it was not.
    pub skipped: Option<String>,
    /// The op was lowered in a general way, which a production runtime would beat.
    pub is_slow: bool,
    /// Its own runtime computes the op only once if its operands are constant, so both plans do.
    pub unpacks_weights: bool,
    /// The op computes nothing, and a simplification of it and these others would remove it.
    pub needless: Option<(RewriteKind, Vec<OriginId>)>,
    /// The batches that a batched call runs, and the other calls of its function that are in them.
    pub batches: Vec<Batch>,
    pub served: Vec<OpId>,
}

/// One run of a batched function.
#[derive(Clone, Debug)]
pub struct Batch {
    pub function: Name,
    /// The calls that have rows in it.
    pub calls: usize,
    pub rows: usize,
    pub padded_rows: usize,
    /// The ops of the function.
    pub origins: Range<OriginId>,
}

impl Origin {
    pub fn new(op: Name, block: BlockId) -> Origin {
        Origin {
            op,
            kind: None,
            source: None,
            function: Name::default(),
            caller: None,
            block,
            operands: Vec::new(),
            results: Vec::new(),
            has_control_successor: false,
            skipped: None,
            is_slow: false,
            needless: None,
            batches: Vec::new(),
            served: Vec::new(),
            unpacks_weights: false,
        }
    }

    pub(super) fn internal(block: BlockId) -> Origin {
        Origin::new("(entry)".into(), block)
    }

    /// The name that the framework gave the op, such as `block3/conv`.
    pub fn name(&self) -> Option<&Name> {
        self.source.as_ref().and_then(|source| source.module.node_name(source.op))
    }

    /// The op's line in the model file, if that is text.
    pub fn line(&self) -> Option<u32> {
        self.source.as_ref().map(|source| source.module[source.op].span.line).filter(|&n| n > 0)
    }
}

/// `tf.Conv2D "block3/conv" (line 41)`, for messages.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.op.escape_debug())?;
        if let Some(name) = self.name() {
            write!(f, " {name:?}")?;
        }
        self.line().map_or(Ok(()), |line| write!(f, " (line {line})"))
    }
}
