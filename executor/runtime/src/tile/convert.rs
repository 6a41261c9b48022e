//! Conversions: between stored elements and their carriers, and from one element type to another.

use num_complex::{Complex32, Complex64};
use opscope_ir::{DType, Kind, Scalar};
use opscope_kernels::tiles::{Function, Operation};

use super::carrier::{Carrier, with_real};
use super::translate::{Carried, Translator};
use super::{is_byte, plain};
use crate::{Comparison, Result};

impl Translator {
    /// Carries the stored elements of the recipe's value `stored`.
    pub(super) fn widen(&mut self, stored: usize, dtype: DType) -> Carried {
        let stored = Carried { value: stored, dtype };
        let operation = match (dtype, dtype.kind()) {
            _ if dtype.size() == Carrier::of(dtype).size() => return stored,
            (DType::F16, _) => Operation::Apply(Function::FromF16),
            (DType::BF16, _) => Operation::Apply(Function::FromBf16),
            (DType::I16, _) => Operation::Plain(plain::unary::<i16, i32>(i32::from)),
            (DType::U16, _) => Operation::Plain(plain::unary::<u16, i32>(i32::from)),
            (_, Kind::Signed) => Operation::Apply(Function::I32FromI8),
            (_, Kind::Float) => {
                let number = |bits| Scalar::from_bits(dtype, bits as u128).to_f64() as f32;
                let table: [f32; 256] = std::array::from_fn(number);
                Operation::Plain(plain::unary(move |bits: u8| table[usize::from(bits)]))
            }
            (_, Kind::Complex) => Operation::Plain(plain::unary(|z: Complex32| {
                Complex64::new(z.re.into(), z.im.into())
            })),
            _ => Operation::Apply(Function::I32FromU8),
        };
        self.push(operation, &[stored], dtype)
    }

    /// The recipe's value that holds the elements as they are stored.
    pub(super) fn narrow(&mut self, carried: Carried) -> usize {
        let dtype = carried.dtype;
        if let Some((stored, _)) = self.stored_bytes(carried.value).filter(|_| is_byte(dtype)) {
            return stored;
        }
        let operation = match (dtype, dtype.kind()) {
            _ if dtype.size() == Carrier::of(dtype).size() => return carried.value,
            (DType::F16, _) => Operation::Apply(Function::ToF16),
            (DType::BF16, _) => Operation::Apply(Function::ToBf16),
            (DType::I16 | DType::U16, _) => Operation::Plain(plain::unary(|x: i32| x as u16)),
            (_, Kind::Float) => Operation::Plain(plain::convert_slowly(DType::F32, dtype, dtype)),
            (_, Kind::Complex) => Operation::Plain(plain::unary(|z: Complex64| {
                Complex32::new(z.re as f32, z.im as f32)
            })),
            _ => Operation::Apply(Function::LowByteOfI32),
        };
        self.push_sized(operation, vec![carried.value], dtype.size())
    }

    /// Rounds or wraps any number of the carrier to one of the carried type.
    pub(super) fn fit(&mut self, loose: Carried) -> Carried {
        let dtype = loose.dtype;
        match (dtype, dtype.kind()) {
            _ if dtype.size() == Carrier::of(dtype).size() => loose,
            (DType::F16, _) => self.apply(Function::RoundToF16, &[loose], dtype),
            (DType::BF16, _) => self.apply(Function::RoundToBf16, &[loose], dtype),
            (_, Kind::Float | Kind::Complex) => {
                let stored = self.narrow(loose);
                self.widen(stored, dtype)
            }
            (_, kind) => {
                let mask = self.constant((1 << dtype.bits()) - 1, DType::I32);
                let low = self.apply(Function::AndI32, &[loose, mask], dtype);
                if kind != Kind::Signed {
                    return low;
                }
                let sign = self.constant(1 << (dtype.bits() - 1), DType::I32);
                let flipped = self.apply(Function::XorI32, &[low, sign], dtype);
                self.apply(Function::SubtractI32, &[flipped, sign], dtype)
            }
        }
    }

    /// Converts as [`Scalar::to_bits`] does.
    pub(super) fn convert(&mut self, operand: Carried, dtype: DType) -> Result<Carried> {
        let (from, to) = (Carrier::of(operand.dtype), Carrier::of(dtype));
        if operand.dtype == dtype || (from == to && to.dtype() == dtype) {
            return Ok(Carried { dtype, ..operand });
        }
        if dtype == DType::Bool {
            let zero = self.constant(0, from.dtype());
            return self.compare(Comparison::NotEqual, operand, zero);
        }
        if from == Carrier::F32 && is_byte(dtype) {
            return Ok(self.quantized(operand, dtype));
        }
        // Rounding to the carrier and then to a narrower float would round twice.
        let rounds_twice =
            dtype.is_float() && to.dtype() != dtype && from != to && operand.dtype.bits() > 16;
        let cast = match (from, to) {
            _ if from == to => None,
            _ if rounds_twice || [from, to].contains(&Carrier::C128) => {
                let convert = plain::convert_slowly(from.dtype(), dtype, to.dtype());
                return Ok(self.push(Operation::Plain(convert), &[operand], dtype));
            }
            (Carrier::F32, Carrier::I32) => Some(Operation::Apply(Function::ToI32)),
            (Carrier::I32, Carrier::F32) => Some(Operation::Apply(Function::FromI32)),
            _ => with_real!(from, A => with_real!(to, B => Some(Operation::Plain(cast::<A, B>())))),
        };
        let loose = match cast {
            Some(cast) => self.push(cast, &[operand], dtype),
            None => Carried { dtype, ..operand },
        };
        Ok(match dtype.integer_range() {
            Some((least, greatest)) if operand.dtype.is_float() && to.dtype() != dtype => {
                let [least, greatest] = [least, greatest].map(|end| self.constant(end, dtype));
                let raised = self.apply(Function::MaximumI32, &[loose, least], dtype);
                self.apply(Function::MinimumI32, &[raised, greatest], dtype)
            }
            _ => self.fit(loose),
        })
    }
}

fn cast<A: bytemuck::Pod + num_traits::AsPrimitive<B>, B: bytemuck::Pod>()
-> opscope_kernels::tiles::Plain {
    plain::unary(A::as_)
}
