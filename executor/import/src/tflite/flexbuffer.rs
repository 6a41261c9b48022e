//! FlexBuffers, the schemaless form of an operator's options.
//!
//! The `flexbuffers` crate panics on bytes of another form, which custom options often are, and
//! refuses the strings of Flex operators, which are not UTF-8.

use bytes::Bytes;
use opscope_ir::{Attribute, Attributes, DType};

use crate::limits::NESTING;

/// Values may be shared, so that a small buffer could be read without end.
const MOST_READINGS: usize = 16;

const NULL: u8 = 0;
const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const KEY: u8 = 4;
const STRING: u8 = 5;
const INDIRECT_INT: u8 = 6;
const INDIRECT_FLOAT: u8 = 8;
const MAP: u8 = 9;
const VECTOR: u8 = 10;
const VECTOR_INT: u8 = 11;
const VECTOR_KEY: u8 = 14;
const VECTOR_STRING: u8 = 15;
const VECTOR_INT2: u8 = 16;
const VECTOR_FLOAT4: u8 = 24;
const BLOB: u8 = 25;
const BOOL: u8 = 26;
const VECTOR_BOOL: u8 = 36;

/// The root value, which the buffer ends with; `None` if the bytes are no FlexBuffer.
pub fn read(bytes: &Bytes) -> Option<Attribute> {
    let (rest, &[packed, width]) = bytes.split_last_chunk()?;
    let root = Slot { at: rest.len().checked_sub(width.into())?, width: width.into() };
    Reader { bytes, allowance: bytes.len().saturating_mul(MOST_READINGS) }.value(root, packed, 0)
}

/// Holds a number, or the distance back to a larger value.
#[derive(Clone, Copy)]
struct Slot {
    at: usize,
    width: usize,
}

impl Slot {
    fn neighbour(self, steps: isize) -> Option<Slot> {
        let at = self.at.checked_add_signed(steps.checked_mul(self.width as isize)?)?;
        Some(Slot { at, ..self })
    }
}

struct Reader<'a> {
    bytes: &'a Bytes,
    allowance: usize,
}

impl Reader<'_> {
    fn spend(&mut self, amount: usize) -> Option<()> {
        self.allowance = self.allowance.checked_sub(amount)?;
        Some(())
    }

    fn bits(&self, Slot { at, width }: Slot) -> Option<u64> {
        let bytes =
            self.bytes.get(at..)?.get(..width).filter(|_| matches!(width, 1 | 2 | 4 | 8))?;
        Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    fn size(&self, slot: Slot) -> Option<usize> {
        self.bits(slot)?.try_into().ok()
    }

    fn follow(&self, slot: Slot, width: usize) -> Option<Slot> {
        Some(Slot { at: slot.at.checked_sub(self.size(slot)?)?, width })
    }

    /// The low two bits of `packed` give the width of what a slot refers to, and the rest its type.
    fn value(&mut self, slot: Slot, packed: u8, depth: usize) -> Option<Attribute> {
        self.spend(1).filter(|()| depth < NESTING)?;
        let (ty, bits) = (packed >> 2, self.bits(slot)?);
        let unused = 64 - 8 * slot.width;
        Some(match (ty, slot.width) {
            (NULL, _) => Attribute::Unit,
            (BOOL, _) => Attribute::Bool(bits != 0),
            (INT, _) => Attribute::int((bits << unused) as i64 >> unused),
            (UINT, _) => Attribute::Int(bits as i64, DType::U64),
            (FLOAT, 4) => Attribute::Float(f32::from_bits(bits as u32).into(), DType::F32),
            (FLOAT, 8) => Attribute::Float(f64::from_bits(bits), DType::F64),
            _ => self.referred(self.follow(slot, 1 << (packed & 3))?, ty, depth + 1)?,
        })
    }

    /// `start` is the value's first slot. Where it has a length, that stands in the slot before.
    fn referred(&mut self, start: Slot, ty: u8, depth: usize) -> Option<Attribute> {
        let length = start.neighbour(-1).and_then(|slot| self.size(slot));
        let rest = self.bytes.get(start.at..)?;
        let (element, length) = match ty {
            KEY => {
                let length = memchr::memchr(0, rest)?;
                self.spend(length)?;
                return Some(Attribute::String(self.bytes.slice_ref(&rest[..length])));
            }
            STRING | BLOB => {
                return Some(Attribute::String(self.bytes.slice_ref(rest.get(..length?)?)));
            }
            INDIRECT_INT..=INDIRECT_FLOAT => {
                return self.value(start, (ty - INDIRECT_INT + INT) << 2, depth);
            }
            MAP => return self.map(start, length?, depth).map(Attribute::Dictionary),
            VECTOR => (None, length?),
            VECTOR_INT..=VECTOR_KEY => (Some(ty - VECTOR_INT + INT), length?),
            // The width of these strings' lengths is not stored, so they are read up to their zero.
            VECTOR_STRING => (Some(KEY), length?),
            VECTOR_INT2..=VECTOR_FLOAT4 => {
                (Some((ty - VECTOR_INT2) % 3 + INT), usize::from((ty - VECTOR_INT2) / 3 + 2))
            }
            VECTOR_BOOL => (Some(BOOL), length?),
            _ => return None,
        };
        self.items(start, length, element, depth).map(Attribute::List)
    }

    /// Without one type for every `element`, a byte for each follows them.
    fn items(
        &mut self,
        start: Slot,
        length: usize,
        element: Option<u8>,
        depth: usize,
    ) -> Option<Vec<Attribute>> {
        let types = self.bytes.get(start.neighbour(length.try_into().ok()?)?.at..)?;
        let item = |index: usize| {
            let packed = element.map(|ty| ty << 2).or_else(|| types.get(index).copied())?;
            self.value(start.neighbour(index as isize)?, packed, depth)
        };
        (0..length).map(item).collect()
    }

    /// A vector of values, before whose length stand the place and the width of a vector of keys.
    fn map(&mut self, start: Slot, length: usize, depth: usize) -> Option<Attributes> {
        let keys = self.follow(start.neighbour(-3)?, self.size(start.neighbour(-2)?)?)?;
        let keys = self.items(keys, length, Some(KEY), depth)?;
        let entries = keys.iter().zip(self.items(start, length, None, depth)?);
        let set = entries.filter(|(_, value)| *value != Attribute::Unit);
        set.map(|(key, value)| Some((key.as_str()?, value))).collect()
    }
}
