//! `custom_call`, and the targets that JAX uses for shapes and top-k.

use opscope_ir::{Attributes, DType, Name};
use opscope_runtime::ops::{Routine, Work};
use opscope_runtime::{Builder, Datum, Environment, Error, Result, ValueId, ensure};

use super::sort::top_k;
use crate::builtin::pass_on;
use crate::lowerer::Lowerer;
use crate::source::{Source, size_of};
use crate::table::Rule::{General, Many};
use crate::table::{Dialect, Family};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("custom_call", General(custom_call)),
    ("@LayoutConstraint", General(pass_on)),
    ("@annotate_device_placement", General(pass_on)),
    ("@shape_assertion", Many(shape_assertion)),
    ("@stablehlo.dynamic_top_k", Many(dynamic_top_k)),
    ("@stablehlo.shape_refinement_operand_wrapper", General(pass_on)),
    ("@xla_ffi_python_cpu_callback", General(python_callback)),
    ("@xla_python_cpu_callback", General(python_callback)),
];

fn custom_call<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let target = op.str("call_target_name")?;
    let unknown = || Error::unsupported(format!("the custom call {target:?} is not supported"));
    // An op that StableHLO lacks travels as a call, with its attributes in one dictionary.
    if let Some(name) = target.strip_prefix("mhlo.") {
        let rule =
            Dialect::StableHlo.rule(name).filter(|_| name != "custom_call").ok_or_else(unknown)?;
        let attributes = dictionary(op, "mhlo.attributes").unwrap_or(op.attributes);
        return lowerer.apply(rule, &Source { attributes, ..op.clone() });
    }
    let rule = Dialect::StableHlo.rule(&format!("@{}", super::lapack::without_type(target)));
    lowerer.apply(rule.ok_or_else(unknown)?, op)
}

/// The function is not in the file. One that gives no data, as `jax.debug.print`, is not needed.
fn python_callback(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    if op.result_types.iter().any(|ty| !ty.to_string().ends_with("hlo.token")) {
        return Err(Error::unsupported("a callback into Python that gives results"));
    }
    lowerer.notice("Callbacks into Python, such as jax.debug.print, are left out.");
    Ok(vec![Value::Token; op.result_types.len()])
}

fn dictionary<'m>(op: &Source<'m>, name: &str) -> Option<&'m Attributes> {
    op.attributes.get(name)?.as_fields()
}

/// The settings of a call's target.
pub(super) fn backend_options<'m>(op: &Source<'m>) -> Result<&'m Attributes> {
    let options = dictionary(op, "mhlo.backend_config").or(dictionary(op, "backend_config"));
    options.ok_or_else(|| Error::invalid("backend_config is missing, or is not a dictionary"))
}

fn dynamic_top_k(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let count = size_of(op.constant_scalar(b, 1)?.to_i64())?;
    top_k(b, op.input(0)?, count, true)
}

/// Holds a model with symbolic sizes to the constraints with which it was exported.
fn shape_assertion(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let holds = op.input(0)?;
    ensure!(b.dtype(holds) == DType::Bool, "a condition must be boolean, not {}", b.dtype(holds));
    assert(b, &op.tensors()?, op.str("error_message")?)
}

/// Fails unless the first operand is true: now if that is known, or else when the model runs.
pub(super) fn assert(b: &mut Builder, operands: &[ValueId], message: &str) -> Result<Vec<ValueId>> {
    let assertion = Assertion(message.into());
    let known = operands.iter().map(|&operand| Ok(b.known(operand)?.map(Datum::Tensor)));
    match known.collect::<Result<Option<Vec<_>>>>()? {
        Some(constants) => {
            assertion.violation(&constants)?.map_or(Ok(Vec::new()), |why| Err(Error::Invalid(why)))
        }
        None => Ok(b.routine(assertion, operands, Vec::new())),
    }
}

/// A message, in which `{0}` stands for the first operand after the condition.
struct Assertion(Name);

impl Assertion {
    fn violation(&self, inputs: &[Datum]) -> Result<Option<String>> {
        if inputs[0].tensor()?.scalars().all(|holds| holds.to_i64() != 0) {
            return Ok(None);
        }
        let mut message = self.0.to_string();
        for (index, size) in inputs[1..].iter().enumerate() {
            let size = size.tensor()?.get(0).map(|size| size.to_string()).unwrap_or_default();
            message = message.replace(&format!("{{{index}}}"), &size);
        }
        Ok(Some(message.replace(char::is_control, " ")))
    }
}

impl Routine for Assertion {
    fn call(&self, inputs: &[Datum], _: &Environment) -> Result<Vec<Datum>> {
        self.violation(inputs)?.map_or(Ok(Vec::new()), |why| Err(Error::CheckFailed(why)))
    }

    fn has_effect(&self) -> bool {
        true
    }

    fn is_slow(&self) -> bool {
        false
    }

    fn work(&self) -> Option<Work> {
        Some(Work::NONE)
    }
}
