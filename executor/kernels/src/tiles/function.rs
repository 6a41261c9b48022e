//! The vectorised functions of tiles.

use std::slice;

use super::gates::{self, Gate};
use super::math;
use super::step::{Action, Call};
use crate::simd::{Simd, dispatch};

/// A function on `f32`, unless its name says otherwise. A truth value is an `i32`, zero or one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Abs,
    Negate,
    Sign,
    Floor,
    Ceil,
    RoundNearestEven,
    RoundAwayFromZero,
    Sqrt,
    Rsqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Logistic,
    Tanh,
    Erf,
    Erfc,
    /// Swish and both forms of GELU are within 4e-7 of their value, or of 1 if that is less.
    Swish,
    Gelu,
    GeluTanh,
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Both propagate NaN, and take +0 to be greater than -0.
    Maximum,
    Minimum,
    /// The same two, for a second operand that is neither NaN nor -0.
    AtLeast,
    AtMost,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    /// A truth value, and two words of any type.
    Select,
    AddI32,
    SubtractI32,
    MultiplyI32,
    MaximumI32,
    MinimumI32,
    AndI32,
    OrI32,
    XorI32,
    /// Truncates and saturates; NaN gives zero.
    ToI32,
    FromI32,
    RoundToF16,
    RoundToBf16,
    /// These two take a number that is already rounded.
    ToF16,
    ToBf16,
    FromF16,
    FromBf16,
    I32FromI8,
    I32FromU8,
    LowByteOfI32,
}

/// A loop over single elements, for the compiler to vectorise.
macro_rules! elementwise {
    ($from:ty => $to:ty, |$operand:ident| $body:expr) => {{
        #[inline(always)]
        unsafe fn apply<S: Simd>(_: S, call: &Call) {
            // SAFETY: the promise of `Native`.
            unsafe { each_element::<$from, $to>(call, #[inline(always)] |$operand| $body) }
        }
        // SAFETY: the promise of `Native`.
        let action = Action::Dense(|isa, call| dispatch!(isa, simd => unsafe { apply(simd, call) }));
        (action, vec![size_of::<$from>()], size_of::<$to>())
    }};
}

macro_rules! gated {
    ($gate:expr) => {{
        // SAFETY: the promise of `Native`.
        let action = Action::InPlace(|isa, call| dispatch!(isa, simd => unsafe { $gate.run(simd, call) }));
        (action, vec![4], 4)
    }};
}

impl Function {
    /// How to compute it, and the element sizes of its operands and of its result.
    pub(super) fn implementation(self) -> (Action, Vec<usize>, usize) {
        use Function::*;
        let lanewise = |operands| (Action::Lanewise(self), vec![4; operands], 4);
        match self {
            Abs | Negate | Floor | Ceil | RoundNearestEven | Sqrt | Rsqrt => lanewise(1),
            FromI32 | RoundToF16 | RoundToBf16 => lanewise(1),
            Add | Subtract | Multiply | Divide | Maximum | Minimum | AtLeast | AtMost => {
                lanewise(2)
            }
            Equal | NotEqual | Less | LessOrEqual => lanewise(2),
            AddI32 | SubtractI32 | MultiplyI32 | MaximumI32 | MinimumI32 => lanewise(2),
            AndI32 | OrI32 | XorI32 => lanewise(2),
            Select => lanewise(3),
            Sign => elementwise!(f32 => f32, |x| math::sign(x)),
            RoundAwayFromZero => elementwise!(f32 => f32, |x| x.round()),
            Exp => elementwise!(f32 => f32, |x| math::exp::<S>(x)),
            Expm1 => elementwise!(f32 => f32, |x| math::expm1::<S>(x)),
            Log => elementwise!(f32 => f32, |x| math::log::<S>(x)),
            Log1p => elementwise!(f32 => f32, |x| math::log1p::<S>(x)),
            Logistic => elementwise!(f32 => f32, |x| math::logistic::<S>(x)),
            Tanh => elementwise!(f32 => f32, |x| math::tanh::<S>(x)),
            Erf => elementwise!(f32 => f32, |x| math::erf::<S>(x)),
            Erfc => elementwise!(f32 => f32, |x| math::erfc::<S>(x)),
            Swish => gated!(Gate::Logistic),
            Gelu => gated!(gates::NORMAL),
            GeluTanh => gated!(gates::NORMAL_BY_TANH),
            ToI32 => elementwise!(f32 => i32, |x| math::to_i32(x)),
            ToF16 => elementwise!(f32 => u16, |x| math::to_f16(x)),
            ToBf16 => elementwise!(u32 => u16, |bits| (bits >> 16) as u16),
            FromF16 => elementwise!(u16 => f32, |bits| math::from_f16(bits)),
            FromBf16 => elementwise!(u16 => u32, |bits| u32::from(bits) << 16),
            I32FromI8 => elementwise!(i8 => i32, |x| x.into()),
            I32FromU8 => elementwise!(u8 => i32, |x| x.into()),
            LowByteOfI32 => elementwise!(i32 => u8, |x| x as u8),
        }
    }
}

/// # Safety
/// The call's first operand must hold dense `A`, apart from its result of dense `B`.
#[inline(always)]
pub(super) unsafe fn each_element<A: Copy, B>(call: &Call, function: impl Fn(A) -> B) {
    for row in 0..call.rows {
        // SAFETY: one row of each.
        let (from, to) = unsafe {
            let from = slice::from_raw_parts(call.operands[0].at::<A>(row, 0), call.columns);
            (from, slice::from_raw_parts_mut(call.result.at::<B>(row, 0), call.columns))
        };
        for (to, &from) in to.iter_mut().zip(from) {
            *to = function(from);
        }
    }
}
