//! What a resource handle stands for. Handles are resolved while lowering, and cost nothing.

use opscope_ir::{Name, Tensor, Type};
use opscope_runtime::ops::Op;
use opscope_runtime::{
    Error, Graph, InputId, Lifetime, Result, Role, ValueId, ValueType, VariableId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::control::hold_as;
use crate::lowerer::Lowerer;
use crate::value::Value;

#[derive(Clone, Debug, Default)]
pub(crate) struct Resource {
    /// What users may call it; the first is its own name.
    pub names: Vec<Name>,
    /// The type of what it holds, as far as the file says.
    pub declared: Type,
    pub stored: Option<Tensor>,
    /// A TF1 variable, which ops that want a tensor read without being told.
    pub is_reference: bool,
    /// Made at the first use, since only that may tell the type.
    pub variable: Option<VariableId>,
}

/// The variables and tables met so far; a [`Value::Resource`] is an index into these.
#[derive(Default)]
pub(crate) struct Resources {
    all: Vec<Resource>,
    by_name: FxHashMap<Name, usize>,
    /// The own names of those that arrive as arguments of the entry.
    pub arguments: FxHashSet<Name>,
}

impl Resources {
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.all.iter().flat_map(|resource| &resource.names)
    }
}

/// The type that a handle of this type refers to.
pub(crate) fn held_type(handle: &Type) -> Type {
    match handle.element() {
        Type::Resource(held) => held.first().cloned().unwrap_or_default(),
        _ => handle.clone(),
    }
}

impl Lowerer<'_> {
    /// The handle of the resource with this first name, which is added if it is new.
    pub fn resource(&mut self, resource: Resource) -> Value {
        let state = &mut self.resources;
        let name = resource.names.first().cloned().unwrap_or_default();
        Value::Resource(*state.by_name.entry(name).or_insert_with(|| {
            state.all.push(resource);
            state.all.len() - 1
        }))
    }

    /// See [`crate::Lowered::stand_ins`].
    pub fn stand_ins(&self) -> Vec<InputId> {
        let (graph, Resources { all, arguments, .. }) = (self.b.graph(), &self.resources);
        let own =
            all.iter().filter(|own| own.names.first().is_none_or(|name| !arguments.contains(name)));
        let weights = own.filter_map(|own| match graph.variables[own.variable?].lifetime {
            Lifetime::Persistent(input) => {
                input.filter(|&input| graph.inputs[input].stored.is_none())
            }
            Lifetime::Local => None,
        });
        let is_left_out =
            |&id: &InputId| matches!(graph.inputs[id].role, Role::Elided | Role::Substitute);
        weights.chain(graph.inputs.keys().filter(is_left_out)).collect()
    }

    pub fn resource_of(&mut self, handle: &Value) -> Result<&mut Resource> {
        match handle {
            Value::Resource(index) => Ok(&mut self.resources.all[*index]),
            _ => Err(Error::invalid("expected a variable or a table")),
        }
    }

    /// The variable behind a handle. `hint` gives its type if nothing else does.
    pub fn variable(&mut self, handle: &Value, hint: &Type) -> Result<VariableId> {
        if let Some(variable) = self.resource_of(handle)?.variable {
            return Ok(variable);
        }
        let Resource { names, declared, stored, .. } = self.resource_of(handle)?.clone();
        let declared = match &stored {
            Some(tensor) => tensor.ty().into(),
            None if declared.static_type().is_some() => declared,
            None if hint.static_type().is_some() || declared.dtype().is_none() => hint.clone(),
            None => declared,
        };
        let input = self.declare(names, &declared, Role::Variable)?;
        self.b.input_mut(input).stored = stored.filter(|tensor| !tensor.is_elided());
        let ty = self.b.graph().inputs[input].ty.clone();
        let variable = self.b.add_variable(ty, Lifetime::Persistent(Some(input)));
        Ok(*self.resource_of(handle)?.variable.insert(variable))
    }

    /// The variable that holds a table, or another object, behind a handle.
    pub fn object_variable(&mut self, handle: &Value) -> Result<VariableId> {
        if let Some(variable) = self.resource_of(handle)?.variable {
            return Ok(variable);
        }
        let variable = self.b.add_variable(ValueType::Object, Lifetime::Persistent(None));
        Ok(*self.resource_of(handle)?.variable.insert(variable))
    }

    pub fn read_variable(&mut self, handle: &Value) -> Result<ValueId> {
        let variable = self.variable(handle, &Type::Unknown)?;
        Ok(self.b.read(variable))
    }

    pub fn write_variable(&mut self, handle: &Value, mut value: ValueId) -> Result<()> {
        // A constant that an initializer assigns is the file's value, which needs no synthetic one.
        if let (Graph::SETUP, Op::Constant(tensor)) =
            (self.b.block(), self.b.graph().producer(value).op.clone())
            && let resource @ Resource { variable: None, .. } = self.resource_of(handle)?
        {
            resource.stored = Some(tensor);
            return Ok(());
        }
        let is_dynamic = self.b.graph().is_object(value);
        let hint = if is_dynamic { Type::Unknown } else { self.b.graph().ty(value).into() };
        let variable = self.variable(handle, &hint)?;
        if is_dynamic {
            let held = self.b.graph().variables[variable].ty.clone();
            value = hold_as(&mut self.b, value, held);
        }
        self.b.write(variable, value)
    }

    /// Whether a value is a reference variable, and so stands for its contents.
    pub fn is_reference(&self, value: &Value) -> bool {
        matches!(value, Value::Resource(index) if self.resources.all[*index].is_reference)
    }

    /// The same values, with reference variables read.
    pub fn dereferenced(&mut self, values: &[Value]) -> Result<Vec<Value>> {
        let read = |value: &Value| match self.is_reference(value) {
            true => self.read_variable(value).map(Value::Tensor),
            false => Ok(value.clone()),
        };
        values.iter().map(read).collect()
    }
}
