//! Custom syntax, one file a dialect. The ops of `tf` and `tf_saved_model` have none.

mod arith;
mod builtin;
mod cf;
mod check;
mod chlo;
pub mod convolution;
pub mod corert;
pub mod func;
pub mod quant;
mod sdy;
mod shape;
mod stablehlo;
mod stablehlo_regions;
mod tensor;
mod tf_device;
mod tf_executor;
pub mod tf_type;
pub mod tfl;
pub mod tfrt;
pub mod tfrt_fallback_async;
mod tfrt_test;

use opscope_ir::{Name, Op};

use super::parser::{Parser, Step};

/// Reads what follows an op's name, up to its location.
pub type Syntax = fn(&mut Parser, &mut Op) -> Step;

pub fn syntax(op: &str) -> Option<Syntax> {
    let (dialect, name) = op.split_once('.')?;
    match dialect {
        "arith" => arith::syntax(name),
        "builtin" => builtin::syntax(name),
        "cf" => cf::syntax(name),
        "check" => check::syntax(name),
        "chlo" => chlo::syntax(name),
        "corert" => corert::syntax(name),
        "func" => func::syntax(name),
        "quant" => quant::syntax(name),
        "sdy" => sdy::syntax(name),
        "shape" => shape::syntax(name),
        "stablehlo" | "mhlo" => stablehlo::syntax(name),
        "tensor" => tensor::syntax(name),
        "tf_device" => tf_device::syntax(name),
        "tf_executor" => tf_executor::syntax(name),
        "tfl" => tfl::syntax(name),
        "tfrt" => tfrt::syntax(name),
        "tfrt_fallback_async" => tfrt_fallback_async::syntax(name),
        "tfrt_test" => tfrt_test::syntax(name),
        _ => None,
    }
}

/// The name that a dialect has today.
pub fn current_dialect(dialect: &str) -> &str {
    match dialect {
        "xla_hlo" => "mhlo",
        "xla_chlo" => "chlo",
        "tf" => "tf_type",
        other => other,
    }
}

/// The full name of today for an op that is spelled without its dialect, or as it once was.
pub fn current_name(spelling: &str) -> Option<Name> {
    let (dialect, name) = match spelling.split_once('.') {
        Some((old @ ("xla_hlo" | "xla_chlo"), name)) => (current_dialect(old), name),
        Some(("builtin", "func")) => ("func", "func"),
        Some(("std", name)) => (home_of(name)?, name),
        Some(_) => return None,
        None => (home_of(spelling)?, spelling),
    };
    Some(format!("{dialect}.{name}").into())
}

fn home_of(name: &str) -> Option<&'static str> {
    match name {
        "module" | "unrealized_conversion_cast" => Some("builtin"),
        "func" | "return" | "call" | "call_indirect" => Some("func"),
        "br" | "cond_br" => Some("cf"),
        _ => arith::syntax(name).map(|_| "arith"),
    }
}
