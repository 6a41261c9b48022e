//! The values of constants.

use opscope_ir::{DType, Scalar, Tensor, TensorData, TensorType};

use super::cursor::Cursor;
use crate::Result;

/// What XLA prints in place of a large constant.
pub(super) const ELIDED: &str = "{...}";

impl Cursor<'_> {
    pub fn literal(&mut self, ty: TensorType) -> Result<Tensor> {
        if self.eat(ELIDED) {
            return Ok(Tensor::elided(ty));
        }
        let mut bytes = Vec::new();
        self.rows(ty.dtype, &ty.shape, 0, &mut bytes)?;
        Ok(Tensor::new(ty, TensorData::Dense(bytes.into()))?)
    }

    fn rows(
        &mut self,
        dtype: DType,
        shape: &[usize],
        depth: usize,
        all: &mut Vec<u8>,
    ) -> Result<()> {
        let Some((&size, inner)) = shape.split_first() else {
            return self.element(dtype, all);
        };
        let (start, depth) = (self.at, self.deeper(depth)?);
        match self.list("{}", |cursor| cursor.rows(dtype, inner, depth, all))?.len() {
            found if found == size => Ok(()),
            found => Err(self.error(start, format!("this axis has {size} items, not {found}"))),
        }
    }

    fn element(&mut self, dtype: DType, all: &mut Vec<u8>) -> Result<()> {
        if dtype.is_complex() {
            for mark in ["(", ","] {
                self.expect(mark).and_then(|()| self.element(dtype.real(), all))?;
            }
            return self.expect(")");
        }
        all.extend_from_slice(&self.number(dtype)?.to_bits(dtype).to_le_bytes()[..dtype.size()]);
        Ok(())
    }

    fn number(&mut self, dtype: DType) -> Result<Scalar> {
        let start = self.at;
        let Some((least, greatest)) = dtype.integer_range() else {
            return self.float().map(Scalar::Float);
        };
        let number = match dtype {
            DType::Bool if self.eat_word("true") => 1,
            DType::Bool if self.eat_word("false") => 0,
            _ => self.integer()?,
        };
        match (least..=greatest).contains(&number) {
            true => Ok(Scalar::Int(number)),
            false => Err(self.error(start, format!("{number} is not a value of {dtype}"))),
        }
    }

    pub fn float(&mut self) -> Result<f64> {
        let before = self.clone();
        let spelled = self.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let number: f64 = spelled.parse().map_err(|_| before.expected("a number"))?;
        // A payload, as in `nan(0x1)`.
        if number.is_nan() && self.sees("(") {
            self.value()?;
        }
        Ok(number)
    }
}
