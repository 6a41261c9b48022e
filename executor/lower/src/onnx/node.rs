//! Operands that may be omitted, and attributes that have defaults.

use opscope_import::onnx::element_type;
use opscope_ir::{Attribute, DType, Type};
use opscope_runtime::{Builder, Error, Result, ValueId};

use crate::lowerer::Lowerer;
use crate::source::{Source, axis_of, sizes_of};
use crate::table::Rule;
use crate::value::Value;

pub(super) trait Node<'m> {
    fn has(&self, operand: usize) -> bool;

    fn optional(&self, operand: usize) -> Result<Option<ValueId>>;

    /// The first `N` operands, of which none may be omitted.
    fn leading<const N: usize>(&self) -> Result<[ValueId; N]>;

    /// Whether the node has a place for this result.
    fn wants(&self, result: usize) -> bool;

    fn int_or(&self, name: &str, default: i64) -> i64;

    fn float_or(&self, name: &str, default: f64) -> f64;

    fn str_or(&self, name: &str, default: &'static str) -> &'m str;

    /// A list of sizes that is `default` for each of `count` axes unless it is given.
    fn sizes_or(&self, name: &str, default: usize, count: usize) -> Result<Vec<usize>>;

    /// The attribute `axis`, among `rank` axes.
    fn axis(&self, default: i64, rank: usize) -> Result<usize>;

    /// An element type by its number, in which 0 stands for none.
    fn dtype(&self, name: &str) -> Result<Option<DType>>;

    /// Integers that older versions take as an attribute, and newer ones as an operand.
    fn list(&self, b: &mut Builder, name: &str, operand: usize) -> Result<Option<Vec<i64>>>;

    fn required_list(&self, b: &mut Builder, name: &str, operand: usize) -> Result<Vec<i64>> {
        self.list(b, name, operand)?.ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
    }

    /// Refuses the operands, and the attributes other than 0, that the rule does not know.
    fn refuse(&self, operands: &[(usize, &str)], attributes: &[&str]) -> Result<()>;
}

impl<'m> Node<'m> for Source<'m> {
    fn has(&self, operand: usize) -> bool {
        self.inputs.get(operand).is_some_and(|input| *input != Value::Token)
    }

    fn optional(&self, operand: usize) -> Result<Option<ValueId>> {
        self.has(operand).then(|| self.input(operand)).transpose()
    }

    fn leading<const N: usize>(&self) -> Result<[ValueId; N]> {
        let given = (0..N).map(|operand| self.input(operand)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|operand| given[operand]))
    }

    fn wants(&self, result: usize) -> bool {
        result < self.result_types.len()
    }

    fn int_or(&self, name: &str, default: i64) -> i64 {
        self.attributes.int(name).unwrap_or(default)
    }

    fn float_or(&self, name: &str, default: f64) -> f64 {
        self.attributes.float(name).unwrap_or(default)
    }

    fn str_or(&self, name: &str, default: &'static str) -> &'m str {
        self.attributes.str(name).filter(|text| !text.is_empty()).unwrap_or(default)
    }

    fn sizes_or(&self, name: &str, default: usize, count: usize) -> Result<Vec<usize>> {
        match self.attributes.ints(name).filter(|given| !given.is_empty()) {
            Some(given) if given.len() == count => sizes_of(&given),
            Some(given) => Err(Error::invalid(format!("{name} is {given:?}, not {count} numbers"))),
            None => Ok(vec![default; count]),
        }
    }

    fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        axis_of(self.int_or("axis", default), rank)
    }

    fn dtype(&self, name: &str) -> Result<Option<DType>> {
        let known = |code| element_type(code).ok_or_else(|| unknown(name, code));
        self.attributes.int(name).filter(|&code| code != 0).map(known).transpose()
    }

    fn list(&self, b: &mut Builder, name: &str, operand: usize) -> Result<Option<Vec<i64>>> {
        match self.has(operand) {
            true => self.constant_ints(b, operand).map(Some),
            false => Ok(self.attributes.ints(name)),
        }
    }

    fn refuse(&self, operands: &[(usize, &str)], attributes: &[&str]) -> Result<()> {
        let is_set =
            |name: &&&str| self.attributes.get(name).and_then(Attribute::as_bool) == Some(true);
        let given = operands.iter().filter(|(operand, _)| self.has(*operand)).map(|(_, name)| name);
        match given.chain(attributes.iter().filter(is_set)).next() {
            Some(name) => Err(Error::unsupported(format!("`{name}` is not supported"))),
            None => Ok(()),
        }
    }
}

pub(super) fn unknown(attribute: &str, value: impl std::fmt::Debug) -> Error {
    Error::unsupported(format!("{attribute} {value:?} is not supported"))
}

/// Lowers a part of an op by a plain rule on other operands, whose sizes may depend on data.
pub(super) fn apply_to<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    rule: Rule,
    inputs: Vec<Value>,
) -> Result<Vec<Value>> {
    let input_types = vec![Type::Unknown; inputs.len()];
    lowerer.apply(rule, &Source { inputs, input_types, ..op.clone() })
}

/// Adds a bias that may be omitted.
pub(super) fn plus(b: &mut Builder, x: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
    let Some(bias) = bias else { return Ok(x) };
    let bias = b.convert(bias, b.dtype(x))?;
    b.add(x, bias)
}
