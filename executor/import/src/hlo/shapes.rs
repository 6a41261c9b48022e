//! Shapes, such as `f32[2,3]{0,1}`, and tuples of them.

use opscope_ir::{DType, Type};

use super::cursor::Cursor;
use crate::Result;
use crate::error::quoted;

/// How an array lies in memory. Only `bitcast` and `copy` depend on it.
#[derive(Clone, Default)]
pub(super) struct Layout<'a> {
    /// The axes from the one that varies fastest.
    pub minor_to_major: Vec<i64>,
    /// An accelerator's tiles, such as `(8,128)(2,1)`.
    pub tiles: &'a str,
    /// Those of a tuple's members.
    pub members: Vec<Layout<'a>>,
}

fn dtype_of(name: &str) -> Option<DType> {
    match (name, name.split_at_checked(1)?) {
        ("pred", _) => Some(DType::Bool),
        ("c64", _) => Some(DType::C64),
        ("c128", _) => Some(DType::C128),
        (_, ("s", bits)) => {
            DType::from_name(&format!("i{bits}")).filter(|found| found.is_integer())
        }
        (_, ("u", bits)) => DType::from_name(&format!("ui{bits}")),
        _ => DType::ALL
            .iter()
            .copied()
            .find(|dtype| dtype.is_float() && dtype.name().eq_ignore_ascii_case(name)),
    }
}

impl<'a> Cursor<'a> {
    pub fn sees_shape(&self) -> bool {
        let after = self.rest().trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        self.sees("(") || after.starts_with('[')
    }

    pub fn shape(&mut self, depth: usize) -> Result<(Type, Layout<'a>)> {
        if self.sees("(") {
            let depth = self.deeper(depth)?;
            let shapes = self.list("()", |cursor| cursor.shape(depth))?;
            let (types, members): (Vec<_>, _) = shapes.into_iter().unzip();
            return Ok((Type::Tuple(types.into()), Layout { members, ..Layout::default() }));
        }
        let (start, name) = (self.at, self.name("a shape, such as `f32[2,3]`")?);
        let element = match name {
            "token" | "opaque" | "s1" | "u1" => Type::Other(format!("!hlo.{name}").into()),
            _ => Type::Scalar(dtype_of(name).ok_or_else(|| {
                self.error(start, format!("{} is not an element type", quoted(name)))
            })?),
        };
        let sizes = self.list("[]", Self::size)?;
        let layout = self.layout(sizes.len())?;
        Ok((if name == "token" { element } else { Type::tensor(Some(sizes), element) }, layout))
    }

    /// `None` for a size that depends on data, with or without a bound.
    fn size(&mut self) -> Result<Option<usize>> {
        if self.eat("?") {
            return Ok(None);
        }
        let is_bound = self.eat("<=");
        Ok(Some(self.integer()?).filter(|_| !is_bound))
    }

    fn layout(&mut self, rank: usize) -> Result<Layout<'a>> {
        let row_major = (0..rank as i64).rev().collect();
        let (start, mut layout) =
            (self.at, Layout { minor_to_major: row_major, ..Layout::default() });
        // The brace after a computation's signature opens its body.
        let mut ahead = self.clone();
        if !ahead.eat("{") || !ahead.rest().starts_with(|c| matches!(c, '0'..='9' | ':' | '}')) {
            return Ok(layout);
        }
        *self = ahead;
        if !self.sees(":") && !self.sees("}") {
            layout.minor_to_major = self.separated(",", Self::integer)?;
        }
        if self.eat(":") {
            let details = self.value()?;
            let tiles = details.split_once('T').map_or("", |(_, tiles)| tiles);
            layout.tiles = tiles.split(char::is_alphabetic).next().unwrap_or_default();
        }
        self.expect("}")?;
        let mut axes = layout.minor_to_major.clone();
        axes.sort_unstable();
        match axes.into_iter().eq(0..rank as i64) {
            true => Ok(layout),
            false => Err(self.error(start, "this layout does not name each axis once")),
        }
    }
}
