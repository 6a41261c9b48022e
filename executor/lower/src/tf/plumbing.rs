//! Ops that bring values in or pass them on, and those that only check or print.

use opscope_ir::{Attribute, DType, Name, Tensor, Type};
use opscope_runtime::ops::Routine;
use opscope_runtime::{Datum, Environment, Error, InputId, Result};
use rustc_hash::FxHashMap;

use super::variables::type_in_attributes;
use crate::lowerer::Lowerer;
use crate::resource::Resource;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("Const", General(constant)),
    ("HostConst", General(constant)),
    ("Placeholder", General(placeholder)),
    ("PlaceholderV2", General(placeholder)),
    ("_Arg", General(placeholder)),
    ("PlaceholderWithDefault", General(identity)),
    ("_Retval", General(identity)),
    ("Identity", General(identity)),
    ("IdentityN", General(identity)),
    ("RefIdentity", General(|_, op| Ok(op.inputs.clone()))),
    ("Snapshot", General(identity)),
    ("StopGradient", General(identity)),
    ("PreventGradient", General(identity)),
    ("GuaranteeConst", General(identity)),
    ("DebugIdentityV2", General(identity)),
    ("EnsureShape", General(ensure_shape)),
    ("XlaSharding", General(identity)),
    ("XlaOptimizationBarrier", General(identity)),
    ("NoOp", General(|_, _| Ok(Vec::new()))),
    ("Assert", General(|lowerer, op| effect(lowerer, op, Assert, Vec::new()))),
    ("CheckNumerics", General(check_numerics)),
    ("CheckNumericsV2", General(check_numerics)),
    ("Print", General(|lowerer, op| print(lowerer, op, 1))),
    ("PrintV2", General(|lowerer, op| print(lowerer, op, 0))),
];

fn constant<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    match op.attribute("value")?.as_tensor() {
        Some(tensor) => Ok(vec![lowerer.constant(op, tensor)]),
        None => Err(Error::unsupported("a constant that is not a plain tensor")),
    }
}

fn identity(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    lowerer.dereferenced(&op.inputs)
}

/// The type that a node which is fed says that it has.
pub(super) fn fed_type(op: &Source) -> Type {
    let stated = type_in_attributes(op, "dtype", "shape")
        .or_else(|| type_in_attributes(op, "T", "_output_shapes"));
    match (stated, op.result_type(0)) {
        (Some(stated), declared) if stated.dimensions().is_none() => {
            Type::tensor(declared.dimensions().map(<[_]>::to_vec), stated.element().clone())
        }
        (Some(stated), _) => stated,
        (None, declared) => declared.clone(),
    }
}

#[derive(Default)]
struct Placeholders(FxHashMap<Name, InputId>);

fn placeholder(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let unnamed = || Name::from(format!("input{}", op.id.as_u32()));
    let name = op.module.node_name(op.id).cloned().unwrap_or_else(unnamed);
    let declared = fed_type(op);
    if let Type::Resource(_) = declared.element() {
        let declared =
            type_in_attributes(op, "_handle_dtypes", "_handle_shapes").unwrap_or_default();
        return Ok(vec![lowerer.resource(Resource {
            names: vec![name],
            declared,
            ..Resource::default()
        })]);
    }
    // A loop's body may be lowered several times.
    if let Some(&input) = lowerer.state::<Placeholders>().0.get(&name) {
        return Ok(vec![Value::Tensor(lowerer.b.input(input))]);
    }
    let next = lowerer.b.graph().inputs.next_key();
    let value = lowerer.argument(vec![name.clone(), format!("{name}:0").into()], &declared);
    if value != Value::Unknown {
        lowerer.state::<Placeholders>().0.insert(name, next);
    }
    Ok(vec![value])
}

/// Brings a tensor whose size depends on data back to a known shape.
fn ensure_shape<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let stated = type_in_attributes(op, "T", "shape").and_then(|ty| ty.static_type());
    match (op.value(0)?, stated.or_else(|| op.result_type(0).static_type())) {
        (Value::Dynamic(object), Some(ty)) => Ok(vec![Value::Tensor(lowerer.fixed(*object, ty))]),
        _ => lowerer.apply(One(super::ops::shape::ensure_shape), op),
    }
}

/// Runs a routine on the op's operands for its effect, and gives `results`.
fn effect(
    lowerer: &mut Lowerer,
    op: &Source,
    routine: impl Routine + 'static,
    results: Vec<Value>,
) -> Result<Vec<Value>> {
    let inputs =
        lowerer.dereferenced(&op.inputs)?.iter().map(Value::held).collect::<Result<Vec<_>>>()?;
    lowerer.b.routine(routine, &inputs, Vec::new());
    Ok(results)
}

/// A string as itself, and any other tensor by its first elements.
fn shown(data: &[Datum]) -> Result<String> {
    let show = |tensor: &Tensor| match tensor.strings().next() {
        Some(text) if tensor.count() == 1 => String::from_utf8_lossy(text).into_owned(),
        _ => format!("{tensor:?}"),
    };
    Ok(data.iter().map(|datum| datum.tensor().map(show)).collect::<Result<Vec<_>>>()?.join(" "))
}

struct Assert;

impl Routine for Assert {
    fn call(&self, inputs: &[Datum], _: &Environment) -> Result<Vec<Datum>> {
        match inputs.split_first() {
            Some((holds, data)) if holds.tensor()?.to_i64s().contains(&0) => {
                Err(Error::CheckFailed(format!("assertion failed: {}", shown(data)?)))
            }
            _ => Ok(Vec::new()),
        }
    }

    fn has_effect(&self) -> bool {
        true
    }

    fn is_slow(&self) -> bool {
        false
    }
}

fn check_numerics(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (b, value) = (&mut lowerer.b, op.input(0)?);
    let finite = b.unary(opscope_runtime::Unary::IsFinite, value)?;
    let all =
        b.reduce(opscope_runtime::Reducer::And, finite, &(0..b.rank(value)).collect::<Vec<_>>())?;
    let message =
        format!("{}: a value is not finite", op.attributes.str("message").unwrap_or_default());
    let message = b.constant(Tensor::from_strings([], [message])?);
    b.routine(Assert, &[all, message], Vec::new());
    Ok(vec![Value::Tensor(value)])
}

/// Prints its message, and its operands from `first` on.
struct Print {
    message: String,
    first: usize,
}

impl Routine for Print {
    fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>> {
        let data = shown(inputs.get(self.first..).unwrap_or_default())?;
        environment.print(format!("{}{data}", self.message));
        Ok(Vec::new())
    }

    fn has_effect(&self) -> bool {
        true
    }
}

fn print(lowerer: &mut Lowerer, op: &Source, first: usize) -> Result<Vec<Value>> {
    let message =
        op.attributes.get("message").and_then(Attribute::as_str).unwrap_or_default().into();
    effect(lowerer, op, Print { message, first }, op.inputs.iter().take(first).cloned().collect())
}

/// TensorFlow's truth of a tensor: a scalar that is not zero or empty, or any tensor with elements.
pub(crate) fn truth(lowerer: &mut Lowerer, value: &Value) -> Result<Value> {
    let (b, &Value::Tensor(tensor)) = (&mut lowerer.b, value) else { return Ok(value.clone()) };
    let ty = b.ty(tensor);
    Ok(Value::Tensor(match ty.dtype {
        _ if ty.rank() > 0 => b.scalar(DType::Bool, ty.count() > 0),
        DType::Bool => tensor,
        _ => {
            let zero = b.like(tensor, 0);
            b.compare(opscope_runtime::Comparison::NotEqual, tensor, zero)?
        }
    }))
}
