//! Constants: `dense<..>`, `sparse<..>`, `opaque<..>` and `array<..>`.

use std::sync::Arc;

use bytes::Bytes;
use opscope_ir::{Attribute, DType, Kind, Scalar, Tensor, TensorData, TensorType, Type};

use super::parser::{Parser, Step, clipped, counted, fail};

/// The elements of a literal, as they are read.
struct Elements {
    dtype: DType,
    numbers: Vec<u8>,
    strings: Vec<Bytes>,
}

impl Elements {
    fn new(dtype: DType) -> Elements {
        Elements { dtype, numbers: Vec::new(), strings: Vec::new() }
    }

    fn into_data(self, numbers: fn(Bytes) -> TensorData) -> TensorData {
        match self.dtype {
            DType::String => TensorData::Strings(self.strings.into()),
            _ => numbers(self.numbers.into()),
        }
    }
}

fn checked(ty: TensorType, data: TensorData, start: usize) -> Step<Tensor> {
    Tensor::new(ty, data).or_else(|error| fail(start, clipped(error)))
}

/// A tensor from bytes in MLIR's own storage form, which may hold one element for all.
pub fn from_storage(ty: TensorType, mut bytes: Bytes, start: usize) -> Step<Tensor> {
    let (dtype, count) = (ty.dtype, ty.count());
    // Older versions pack eight booleans into a byte.
    if dtype == DType::Bool && count > 1 && bytes.len() == count.div_ceil(8) {
        bytes = (0..count).map(|index| bytes[index / 8] >> (index % 8) & 1).collect();
    } else if dtype.bits() < 8 && !dtype.is_float() {
        let extended = |&byte: &u8| Scalar::from_bits(dtype, byte.into()).to_bits(dtype) as u8;
        bytes = bytes.iter().map(extended).collect();
    }
    let is_splat = bytes.len() == dtype.size();
    checked(ty, if is_splat { TensorData::Splat(bytes) } else { TensorData::Dense(bytes) }, start)
}

/// The bytes of `0x..`. `start` is its place, for errors.
pub fn decode_hex(digits: &str, start: usize) -> Step<Vec<u8>> {
    match digits.starts_with("0x").then(|| const_hex::decode(digits)) {
        Some(Ok(bytes)) => Ok(bytes),
        _ => fail(start, "expected `0x` and pairs of hexadecimal digits in this string"),
    }
}

impl Parser<'_> {
    pub fn hex_string(&mut self) -> Step<Vec<u8>> {
        let start = self.at;
        decode_hex(self.raw_string()?, start)
    }

    /// `<i64: 1, 2>`.
    pub fn array(&mut self, start: usize) -> Step<Attribute> {
        self.expect("<")?;
        let Some(dtype) = self.ty()?.dtype().filter(|&dtype| dtype != DType::String) else {
            return fail(start, "an array holds integers or floats");
        };
        let mut elements = Elements::new(dtype);
        self.eat(":");
        self.until(">", |parser| parser.element(&mut elements))?;
        let ty = TensorType::new(dtype, [elements.numbers.len() / dtype.size()]);
        Ok(Attribute::Array(Arc::new(checked(ty, elements.into_data(TensorData::Dense), start)?)))
    }

    pub fn dense(&mut self, start: usize) -> Step<Attribute> {
        self.typed_literal(start, Self::literal)
    }

    pub fn sparse(&mut self, start: usize) -> Step<Attribute> {
        self.typed_literal(start, Self::sparse_literal)
    }

    /// The old `<"dialect", "0x..">`, which also stood for an elided constant.
    pub fn opaque(&mut self, start: usize) -> Step<Attribute> {
        self.expect("<")?;
        let dialect = self.raw_string()?;
        self.expect(",")?;
        let bytes = self.hex_string()?;
        self.expect(">")?;
        match dialect {
            "tf" => self.bytes_attribute("tf_type.tensor_proto", bytes),
            "tfl" => self.bytes_attribute("tfl.const_bytes", bytes),
            _ => self.constant_of_type(start, |_, ty| Ok(Tensor::elided(ty))),
        }
    }

    /// `<literal> : type`. The literal is read second, once its type is known.
    fn typed_literal(
        &mut self,
        start: usize,
        read: fn(&mut Self, TensorType) -> Step<Tensor>,
    ) -> Step<Attribute> {
        self.expect("<")?;
        let literal = self.at;
        self.skip_literal(start)?;
        self.constant_of_type(start, |parser, ty| {
            parser.detour(literal, |parser| {
                let tensor = read(parser, ty)?;
                parser.expect(">")?;
                Ok(tensor)
            })
        })
    }

    fn skip_literal(&mut self, start: usize) -> Step {
        while let Some(found) = memchr::memchr3(b'>', b'"', b'/', self.rest()) {
            self.seek(self.at + found);
            match self.peek() {
                b'>' => return self.expect(">"),
                b'"' => self.seek(self.string_end(self.at)?),
                b'/' => return self.expected("an element"),
                _ => {}
            }
        }
        fail(start, "this constant has no closing `>`")
    }

    /// Reads `: type`, and makes a constant of it. One that no tensor can hold stays text.
    pub fn constant_of_type(
        &mut self,
        start: usize,
        make: impl FnOnce(&mut Self, TensorType) -> Step<Tensor>,
    ) -> Step<Attribute> {
        self.expect(":")?;
        let type_start = self.at;
        let declared = self.ty()?;
        let dtype = match (&declared, declared.element()) {
            (Type::Other(_), _) => return Ok(self.spelled_attribute(start)),
            (_, Type::Other(name)) if !name.starts_with('!') => {
                return Ok(self.spelled_attribute(start));
            }
            // The elements of any dialect's type are written as strings.
            _ => declared.dtype().unwrap_or(DType::String),
        };
        let (Type::Tensor(_), Some(shape)) = (&declared, declared.static_shape()) else {
            return fail(type_start, "a constant needs a tensor type with a static shape");
        };
        Ok(Attribute::Tensor(Arc::new(make(self, TensorType::new(dtype, shape))?), declared))
    }

    /// Nothing, a hexadecimal string, one element for all, or nested lists.
    fn literal(&mut self, ty: TensorType) -> Step<Tensor> {
        let start = self.at;
        let mut elements = Elements::new(ty.dtype);
        let data = match self.peek() {
            b'>' => elements.into_data(TensorData::Dense),
            b'"' if ty.dtype != DType::String => {
                return from_storage(ty, self.hex_string()?.into(), start);
            }
            b'[' => {
                self.rows(&ty, 0, &mut elements)?;
                elements.into_data(TensorData::Dense)
            }
            _ => {
                self.element(&mut elements)?;
                elements.into_data(TensorData::Splat)
            }
        };
        checked(ty, data, start)
    }

    fn rows(&mut self, ty: &TensorType, axis: usize, elements: &mut Elements) -> Step {
        let start = self.at;
        let size = match (ty.shape.get(axis), self.eat("[")) {
            (None, false) => return self.element(elements),
            (Some(&size), true) => size,
            _ => {
                let ty = clipped(ty);
                return fail(
                    start,
                    format!("the lists of this constant do not have the rank of {ty}"),
                );
            }
        };
        let mut found = 0;
        self.nested(|parser| {
            parser.until("]", |parser| {
                found += 1;
                parser.rows(ty, axis + 1, elements)
            })
        })?;
        if found != size {
            let (ty, found) = (clipped(ty), counted(found, "item"));
            return fail(start, format!("this list has {found}, but the shape {ty} needs {size}"));
        }
        Ok(())
    }

    fn element(&mut self, elements: &mut Elements) -> Step {
        let dtype = elements.dtype;
        let bits = match dtype.kind() {
            Kind::String => return self.string().map(|string| elements.strings.push(string)),
            Kind::Bool => self.boolean()?.into(),
            Kind::Complex => {
                self.expect("(")?;
                let real = self.number()?.bits(dtype.real())?;
                self.expect(",")?;
                let imaginary = self.number()?.bits(dtype.real())?;
                self.expect(")")?;
                real | imaginary << dtype.real().bits()
            }
            _ => self.number()?.bits(dtype)?,
        };
        elements.numbers.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        Ok(())
    }

    /// `indices, values`, with zeros elsewhere.
    fn sparse_literal(&mut self, ty: TensorType) -> Step<Tensor> {
        if self.peek() == b'>' {
            return Ok(Tensor::splat(ty, Scalar::Int(0)));
        }
        let start = self.at;
        self.imply_bytes(ty.byte_size())?;
        let indices = match self.peek() {
            b'[' => self.list("[]", |parser| match parser.peek() {
                b'[' => parser.integers(),
                _ => Ok(vec![parser.integer()?]),
            })?,
            _ => vec![vec![self.integer()?; ty.rank()]],
        };
        self.expect(",")?;
        let values = self.literal(TensorType::new(ty.dtype, [indices.len()]))?;
        let position = |index: &Vec<i64>| {
            let mut axes = index.iter().zip(&ty.shape);
            let position = axes.try_fold(0, |position: usize, (&index, &size)| {
                let index = usize::try_from(index).ok().filter(|&index| index < size)?;
                position.checked_mul(size)?.checked_add(index)
            });
            position.filter(|_| index.len() == ty.rank())
        };
        let positions = indices.iter().map(position).collect::<Option<_>>();
        match positions.and_then(|positions| Tensor::sparse(ty.clone(), positions, values)) {
            Some(tensor) => Ok(tensor),
            None => fail(start, format!("a sparse index lies outside the shape {}", clipped(&ty))),
        }
    }
}
