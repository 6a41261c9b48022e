//! What JAX says of an entry's arguments.

use std::collections::BTreeSet;

use opscope_ir::{Attribute, Module, OpId};

use crate::arguments::{Argument, Binding};

/// Gives each donated argument the result that takes its memory. Where JAX leaves the choice to the
/// compiler, that is the first free result of its type.
pub(super) fn find_donations(module: &Module, function: OpId, arguments: &mut [Argument]) {
    let op = &module[function];
    let attribute = |index, name| op.argument_attributes(index)?.get(name);
    let stated = |index| Some(attribute(index, "tf.aliasing_output")?.as_int()? as usize);
    let results = op.function_type().map_or(&[][..], |ty| &ty.results);
    let mut free: BTreeSet<_> = (0..results.len()).collect();
    (0..arguments.len()).filter_map(stated).for_each(|result| _ = free.remove(&result));
    for (index, argument) in arguments.iter_mut().enumerate() {
        let successor = match attribute(index, "jax.buffer_donor") {
            Some(Attribute::Bool(true)) => {
                let found = free.iter().copied().find(|&at| results[at] == argument.declared);
                found.inspect(|result| _ = free.remove(result))
            }
            _ => stated(index),
        };
        if let (Some(result), Binding::Input) = (successor, &argument.binding) {
            argument.binding = Binding::Donated(result);
        }
    }
}
