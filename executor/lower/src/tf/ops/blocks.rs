//! Ops that move blocks of space into the batch or the channels, and back.

use super::window::layout_of;
use crate::common::arrays::in_blocks;
use crate::common::operands::pairs_operand;
use crate::nn::blocks::{batch_to_space, depth_to_space, space_to_batch, space_to_depth};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    (
        "BatchToSpace",
        One(|b, op| {
            let crops = pairs_operand(b, op, 1, 2)?;
            batch_to_space(b, op.input(0)?, &[op.size("block_size")?; 2], crops)
        }),
    ),
    ("BatchToSpaceND", One(|b, op| in_blocks(b, op, batch_to_space))),
    (
        "DepthToSpace",
        One(|b, op| depth_to_space(b, op.input(0)?, op.size("block_size")?, layout_of(op)?)),
    ),
    (
        "SpaceToBatch",
        One(|b, op| {
            let edges = pairs_operand(b, op, 1, 2)?;
            space_to_batch(b, op.input(0)?, &[op.size("block_size")?; 2], edges)
        }),
    ),
    ("SpaceToBatchND", One(|b, op| in_blocks(b, op, space_to_batch))),
    (
        "SpaceToDepth",
        One(|b, op| space_to_depth(b, op.input(0)?, op.size("block_size")?, layout_of(op)?)),
    ),
];
