//! Special functions.

use opscope_ir::{Kind, Scalar};
use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::elementwise::pair;
use crate::nn::special::{bessel_i1e, of_elements, of_floats, polygamma, zeta};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("mulhi", One(mulhi)),
    ("chlo.bessel_i1e", One(|b, op| of_floats(b, &op.operands::<1>()?, |x| bessel_i1e(x[0])))),
    ("chlo.broadcast_polygamma", One(|b, op| pair(b, op).and_then(|pair| polygamma(b, pair)))),
    ("chlo.broadcast_zeta", One(|b, op| pair(b, op).and_then(|pair| zeta(b, pair)))),
    ("chlo.mulhi", One(mulhi)),
    ("chlo.polygamma", One(|b, op| pair(b, op).and_then(|pair| polygamma(b, pair)))),
    ("chlo.zeta", One(|b, op| pair(b, op).and_then(|pair| zeta(b, pair)))),
];

/// The upper half of the product of two integers.
fn mulhi(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (operands, dtype) = (pair(b, op)?, op.result_dtype(0)?);
    ensure!(
        dtype.is_integer() && b.dtype(operands[0]) == dtype,
        "takes integers of the result's type"
    );
    of_elements(b, &operands, move |pair| {
        let product = pair[0].to_i128().wrapping_mul(pair[1].to_i128());
        Scalar::Int(match dtype.kind() {
            Kind::Signed => product >> dtype.bits(),
            _ => (product as u128 >> dtype.bits()) as i128,
        })
    })
}
