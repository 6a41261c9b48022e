//! Calls an entry function with the graph's inputs, and the variables that the file binds to it.

use opscope_ir::{Attribute, Module, Name, OpId, Signature, Tensor, Type};
use opscope_runtime::{Lifetime, Result, Role};

use crate::inputs::is_token;
use crate::lowerer::Lowerer;
use crate::resource::{Resource, held_type};
use crate::table::front_ends;
use crate::value::Value;

/// An argument of an entry function, as the file describes it.
pub(crate) struct Argument {
    /// `argN` first; none for a token.
    pub names: Vec<Name>,
    pub declared: Type,
    /// The names of its axes, if the file has any.
    pub axes: Vec<Name>,
    pub binding: Binding,
}

/// Where an argument's value comes from.
#[derive(Clone, PartialEq)]
pub(crate) enum Binding {
    Input,
    Token,
    /// The global of this name.
    Global(Name),
    /// A variable, which takes the result of this index after each step.
    Donated(usize),
}

pub(crate) fn arguments(module: &Module, function: OpId) -> Vec<Argument> {
    let parameters = module[function].block(0).map_or(&[][..], |body| &body.arguments);
    let mut numbers = (0..).map(|number: usize| Name::from(format!("arg{number}")));
    let plain = |&parameter: &opscope_ir::ValueId| {
        let declared = module[parameter].ty.clone();
        let (names, binding) = match is_token(&declared) {
            true => (Vec::new(), Binding::Token),
            false => (Vec::from_iter(numbers.next()), Binding::Input),
        };
        Argument { names, declared, axes: Vec::new(), binding }
    };
    let mut arguments: Vec<_> = parameters.iter().map(plain).collect();
    front_ends().for_each(|dialect| dialect.describe_arguments(module, function, &mut arguments));
    for (argument, &parameter) in arguments.iter_mut().zip(parameters) {
        let located = module.locations.name(module[parameter].location);
        argument.names.extend(located.filter(|_| argument.binding != Binding::Token).cloned());
        argument.names.retain(|name| !name.is_empty());
    }
    arguments
}

pub(crate) fn call_with_inputs(
    lowerer: &mut Lowerer,
    function: OpId,
    signature: Option<&Signature>,
) -> Result<Vec<Value>> {
    let module = lowerer.frame.module;
    let mut arguments = arguments(module, function);
    for (argument, port) in arguments.iter_mut().zip(signature.iter().flat_map(|all| &all.inputs)) {
        argument.names.insert(0, port.name.clone());
        if let Some(axes) = module.bundle.dimension_names.get(&port.name) {
            argument.axes.clone_from(axes);
        }
    }
    lowerer.dimensions.learn(arguments.iter().map(|input| (&input.names[..], &input.axes[..])));
    let (mut values, mut donated) = (Vec::new(), Vec::new());
    for Argument { names, declared, binding, .. } in arguments {
        let value = match (binding, declared.element()) {
            (Binding::Token, _) => Ok(Value::Token),
            (Binding::Global(global), _) => bound(lowerer, &global, &declared),
            (_, Type::Resource(_)) => resource(lowerer, names, &declared),
            (Binding::Donated(result), _) => {
                lowerer.declare(names, &declared, Role::Variable).map(|input| {
                    let ty = lowerer.b.graph().inputs[input].ty.clone();
                    let variable = lowerer.b.add_variable(ty, Lifetime::Persistent(Some(input)));
                    donated.push((variable, result));
                    Value::Tensor(lowerer.b.read(variable))
                })
            }
            (Binding::Input, _) => Ok(tensor_or_tuple(lowerer, names, &declared)),
        };
        values.push(value.unwrap_or_else(|error| lowerer.fail_input(error)));
    }
    let results = lowerer.inline(module, function, values)?;
    for (variable, result) in donated {
        if let Some(Value::Tensor(value)) = results.get(result) {
            lowerer.b.write(variable, *value)?;
        }
    }
    Ok(results)
}

/// The members of a tuple `arg0` are the inputs `arg0.0`, `arg0.1`, ...
fn tensor_or_tuple(lowerer: &mut Lowerer, names: Vec<Name>, declared: &Type) -> Value {
    let Type::Tuple(members) = declared else {
        return if is_token(declared) { Value::Token } else { lowerer.argument(names, declared) };
    };
    let member = |(index, ty)| {
        let names = names.iter().map(|name| format!("{name}.{index}").into());
        tensor_or_tuple(lowerer, names.collect(), ty)
    };
    Value::Tuple(members.iter().enumerate().map(member).collect())
}

fn resource(lowerer: &mut Lowerer, names: Vec<Name>, declared: &Type) -> Result<Value> {
    let is_given = names.iter().any(|name| lowerer.options.given.contains_key(&**name));
    lowerer.resources.arguments.extend(names.first().cloned());
    let handle =
        lowerer.resource(Resource { names, declared: held_type(declared), ..Resource::default() });
    // A value that is given must find its input, even if no op uses the variable.
    if is_given {
        lowerer.variable(&handle, &Type::Unknown)?;
    }
    Ok(handle)
}

/// A global tensor or an asset that an argument is bound to.
fn bound(lowerer: &mut Lowerer, name: &str, declared: &Type) -> Result<Value> {
    let module = lowerer.frame.module;
    let global = &module[lowerer.symbol(module, name)?].attributes;
    if let Some(path) = global.get("filename").and_then(Attribute::as_bytes) {
        return Ok(Value::Tensor(lowerer.b.constant(Tensor::from_strings([], [path.clone()])?)));
    }
    let handle = lowerer.resource(Resource {
        names: vec![name.into()],
        declared: held_type(declared),
        stored: global.get("value").and_then(Attribute::as_tensor).cloned(),
        ..Resource::default()
    });
    match declared.element() {
        Type::Resource(_) => Ok(handle),
        _ => lowerer.read_variable(&handle).map(Value::Tensor),
    }
}
