//! Time and cost added up over the ops that share a type, a shape, a scope or a source line.

use polars::prelude::*;

use crate::frame::{Row, row, words};
use crate::run::{Op, Run};

words! {
    pub enum GroupBy {
        Type = "type",
        Op = "op",
        Shape = "shape",
        Scope = "scope",
        Source = "source",
    }
}

row! {
    /// A cost is the sum of those that are known, and `None` if none is.
    pub struct Group {
        pub key: String,
        /// What else tells the group apart: an op's type, or a type's shapes.
        pub detail: String,
        pub count: u64,
        pub calls: u64,
        pub time_ms: f64,
        pub macs: Option<u64>,
        pub flops: Option<u64>,
        pub bytes: Option<u64>,
    }
}

impl GroupBy {
    pub(crate) fn keys(self, op: &Op) -> (String, String) {
        match self {
            GroupBy::Type => (op.op.clone(), String::new()),
            GroupBy::Op => (op.label(), op.op.clone()),
            GroupBy::Shape => (op.op.clone(), op.signature()),
            GroupBy::Scope if op.scope.is_empty() => ("(no scope)".into(), String::new()),
            GroupBy::Scope => (op.scope.clone(), String::new()),
            GroupBy::Source => (
                op.source().map_or("(no source)".into(), |frame| frame.with_folders(1)),
                String::new(),
            ),
        }
    }
}

impl Run {
    /// The groups, slowest first. `Group::to_frame` makes a frame of them.
    pub fn grouped(&self, by: GroupBy) -> crate::Result<Vec<Group>> {
        let alone = |op: &Op| {
            let ((key, detail), Op { calls, time_ms, macs, flops, .. }) = (by.keys(op), op);
            let (calls, time_ms, macs, flops) = (*calls, *time_ms, *macs, *flops);
            Group { key, detail, count: 1, calls, time_ms, macs, flops, bytes: op.bytes() }
        };
        let mut groups = Group::to_frame(&self.ops.iter().map(alone).collect::<Vec<_>>())?.lazy();
        // Ops may share a name, and stay apart all the same.
        if by != GroupBy::Op {
            let sums = ["count", "calls", "time_ms"].map(|name| col(name).sum());
            let costs = ["macs", "flops", "bytes"].map(known_sum);
            groups =
                groups.group_by_stable([col("key"), col("detail")]).agg([sums, costs].concat());
        }
        let order =
            SortMultipleOptions::new().with_order_descending(true).with_maintain_order(true);
        Ok(Group::from_frame(&groups.sort(["time_ms", "count"], order).collect()?)?)
    }
}

/// The sum of the values that are known, and null if none is.
pub(crate) fn known_sum(name: &str) -> Expr {
    when(col(name).count().gt(lit(0))).then(col(name).sum()).otherwise(lit(NULL)).alias(name)
}
