//! The `tfl` dialect. Only its arithmetic and its control node have custom syntax.

use opscope_ir::{Attribute, Op};

use super::Syntax;
use super::tf_executor::{Wrapper, wrapper};
use crate::mlir::parser::{Parser, Step};

const CONTROL_NODE: Wrapper =
    Wrapper { keyword: "controls", terminator: "tfl.yield", control: "!tfl.control" };

pub fn syntax(name: &str) -> Option<Syntax> {
    Some(match name {
        "add" | "div" | "equal" | "floor_div" | "floor_mod" | "greater" | "greater_equal"
        | "less" | "less_equal" | "logical_and" | "logical_or" | "mul" | "not_equal" | "pow"
        | "squared_difference" | "sub" => binary,
        "control_node" => |parser, op| wrapper(parser, op, &CONTROL_NODE),
        _ => return None,
    })
}

/// Decodes custom options and sparse constants.
pub fn decode(parser: &mut Parser, op: &mut Op) -> Step {
    if op.attributes.get("s_param").is_some() {
        let dense = op.attributes.get("value").and_then(Attribute::as_tensor);
        parser.imply_bytes(dense.map_or(0, |dense| dense.ty().byte_size()))?;
    }
    crate::tflite::text::decode(op);
    Ok(())
}

/// `%lhs, %rhs {..} : type`, or `(%lhs, %rhs) <{..}> : type` where the types differ.
fn binary(parser: &mut Parser, op: &mut Op) -> Step {
    if parser.sees("(") {
        parser.parenthesized_operands(op)?;
    } else {
        parser.operands(op)?;
    }
    parser.arity(op, 2)?;
    parser.properties(op)?;
    parser.signature(op)
}
