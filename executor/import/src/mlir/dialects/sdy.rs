//! Shardy's meshes and manual computations. Their attributes stay text, as the generic form has it.

use opscope_ir::{Attribute, Op};

use super::Syntax;
use crate::mlir::clauses::terminator;
use crate::mlir::parser::{Parser, Step};

pub fn syntax(name: &str) -> Option<Syntax> {
    Some(match name {
        "manual_computation" => manual_computation,
        "mesh" => |parser, op| {
            let name = parser.symbol()?;
            parser.set(op, "sym_name", Attribute::string(&*name));
            parser.expect("=")?;
            bracketed(parser, op, "mesh", ["#sdy.mesh", ""])?;
            parser.attributes(op)
        },
        "reshard" | "sharding_constraint" => |parser, op| {
            parser.push_operand(op)?;
            bracketed(parser, op, "sharding", ["#sdy.sharding", ""])?;
            parser.signature(op)
        },
        "return" => terminator,
        _ => return None,
    })
}

/// An attribute that the custom form has without what stands around its brackets.
fn bracketed(parser: &mut Parser, op: &mut Op, key: &'static str, around: [&str; 2]) -> Step {
    let start = parser.at;
    parser.skip_brackets()?;
    let text = around.join(parser.since(start));
    parser.set(op, key, Attribute::Other(text.into()));
    Ok(())
}

/// `(%a) in_shardings=[..] out_shardings=[..] manual_axes={..} (%b: type) { body } : type`.
fn manual_computation(parser: &mut Parser, op: &mut Op) -> Step {
    parser.parenthesized_operands(op)?;
    for key in ["in_shardings", "out_shardings"] {
        parser.expect_key(key)?;
        bracketed(parser, op, key, ["#sdy.sharding_per_value<", ">"])?;
    }
    parser.expect_key("manual_axes")?;
    bracketed(parser, op, "manual_axes", ["#sdy<manual_axes", ">"])?;
    let arguments = parser.list("()", Parser::argument)?;
    parser.region(op, arguments)?;
    parser.attributes_and_colon(op)?;
    parser.functional_type(op)
}
