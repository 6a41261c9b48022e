//! The tensors that come from outside: arguments, variables and elided constants.

use std::sync::Arc;

use opscope_ir::{DType, Name, Tensor, TensorType, Type};
use opscope_runtime::{Error, Input, InputId, Result, Role, ensure};

use crate::failure::UNKNOWN_SHAPE;
use crate::lowerer::{Lowerer, admits};
use crate::options::only_value;
use crate::source::Source;
use crate::table::front_end_of;
use crate::value::Value;

impl<'m> Lowerer<'m> {
    /// An argument of the entry, known to users by any of `names`, the first being its own.
    pub fn argument(&mut self, names: Vec<Name>, declared: &Type) -> Value {
        let role = if self.options.freezes(&names) { Role::Frozen } else { Role::Argument };
        match self.declare(names, declared, role) {
            Ok(input) => Value::Tensor(self.b.input(input)),
            Err(error) => self.fail_input(error),
        }
    }

    /// Adds an input. Its type comes from the file, the tensor that is given for it, or `--shape`.
    pub fn declare(
        &mut self,
        mut names: Vec<Name>,
        declared: &Type,
        role: Role,
    ) -> Result<InputId> {
        let ty = self.input_type(&names, declared, role)?;
        let name = names.remove(0);
        Ok(self.b.add_input(Input { name, aliases: names, ty, role, stored: None }))
    }

    fn input_type(&mut self, names: &[Name], declared: &Type, role: Role) -> Result<TensorType> {
        let name = &names[0];
        self.declared.extend(names.iter().map(|name| (name.clone(), declared.clone())));
        let given =
            only_value(names, &self.options.given, "--inputs").or_else(|e| self.give_up(e))?;
        let dtype = match (declared.dtype(), declared.element(), given) {
            (Some(dtype), ..) => dtype,
            (None, Type::Unknown, Some(given)) => given.dtype,
            (None, Type::Unknown, None) => {
                self.notice(format!("The type of {name} is not stated, so it is taken to be f32."));
                DType::F32
            }
            _ => return Err(Error::unsupported(format!("the input {name} of type {declared}"))),
        };
        let options = self.options;
        let is_shaped = |name: &Name| {
            options.shape_of(name).is_some() || options.named_shapes.contains_key(&**name)
        };
        let is_shaped = names.iter().any(is_shaped);
        if declared.dimensions().is_none() && !is_shaped {
            self.dimensions.note_unranked(name);
            return Err(Error::invalid(UNKNOWN_SHAPE));
        }
        // What the user has said wrongly ends the lowering, where a gap in the file does not.
        let shape = self.input_shape(names, declared, given, role).or_else(|e| self.give_up(e))?;
        let ty = TensorType { dtype, shape: shape.ok_or_else(|| Error::invalid(UNKNOWN_SHAPE))? };
        let has_rank = declared.dimensions().is_some_and(|sizes| sizes.len() == ty.rank());
        if !admits(declared, &ty) && has_rank && self.may_be_resized() {
            self.is_resized = true;
        } else if !admits(declared, &ty) {
            let message = format!("{name} is {declared} in the model, so it cannot be {ty}");
            return self.give_up(Error::Invalid(message));
        }
        Ok(ty)
    }

    fn may_be_resized(&self) -> bool {
        let module = self.frame.module;
        self.is_resized || module.walk().any(|id| front_end_of(&module[id]).may_be_resized())
    }

    /// `None` if it has a dimension that nothing binds.
    fn input_shape(
        &mut self,
        names: &[Name],
        declared: &Type,
        given: Option<&TensorType>,
        role: Role,
    ) -> Result<Option<Vec<usize>>> {
        let (name, options) = (&names[0], self.options);
        let stated = only_value(names, &options.shapes, "--shape")?;
        let named = only_value(names, &options.named_shapes, "--shape")?;
        if let (Some(given), Some(stated)) = (given, stated) {
            ensure!(
                given.shape == *stated,
                "{name} is given as {given}, but --shape says {stated:?}"
            );
        }
        if let Some(shape) = stated.or(given.map(|given| &given.shape)) {
            self.dimensions.check(names, shape)?;
            return Ok(Some(shape.clone()));
        }
        let sizes = match (declared.dimensions(), named) {
            (Some(sizes), None) => sizes.to_vec(),
            (Some(sizes), Some(named)) if sizes.len() == named.len() => sizes.to_vec(),
            (_, named) => vec![None; named.map_or(0, Vec::len)],
        };
        self.dimensions.shape(names, &sizes, role != Role::Variable)
    }

    /// The constant that an op holds. If the file leaves its values out, they become an input.
    pub fn constant(&mut self, source: &Source<'m>, tensor: &Tensor) -> Value {
        if !tensor.is_elided() {
            return Value::Tensor(self.b.constant(tensor.clone()));
        }
        let number = self.elided.len();
        let input =
            *self.elided.entry((Arc::as_ptr(source.module), source.id)).or_insert_with(|| {
                self.b.add_input(Input {
                    name: format!("constant{number}").into(),
                    aliases: source.module.node_name(source.id).into_iter().cloned().collect(),
                    ty: tensor.ty().clone(),
                    role: Role::Elided,
                    stored: None,
                })
            });
        Value::Tensor(self.b.input(input))
    }
}

/// Whether values of this type only order ops.
pub(crate) fn is_token(ty: &Type) -> bool {
    let is_ordering =
        |name: &str| [".token", ".chain", ".control"].iter().any(|end| name.ends_with(end));
    matches!(ty, Type::Other(name) if &**name == "none" || is_ordering(name))
}
