//! What JAX says of an entry's arguments.

use std::collections::BTreeSet;

use opscope_ir::{Attribute, Module, Name, OpId};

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

/// JAX keeps symbolic shapes in the message of each assertion on them, in the order of the arguments
/// that have one: `specifications: args[0].shape = (b, 4),args[1].shape = (2*b,). Obtained`.
pub(super) fn name_dimensions(module: &Module, function: OpId, arguments: &mut [Argument]) {
    let ops = module[function].children().map(|id| &module[id].attributes);
    let mut messages = ops
        .filter(|op| op.str("call_target_name") == Some("shape_assertion"))
        .filter_map(|op| op.str("error_message")?.split_once("shapes specifications: "));
    let Some((_, message)) = messages.next() else { return };
    let listed = message.split(". ").next().unwrap_or(message);
    let shapes: Vec<_> = listed.split(".shape = (").skip(1).map(sizes).collect();
    let rank = |argument: &Argument| argument.declared.dimensions().map(<[_]>::len);
    let open =
        arguments.iter_mut().filter(|a| rank(a).is_some() && a.declared.static_shape().is_none());
    let open: Vec<_> = open.collect();
    if open.iter().map(|argument| rank(argument)).eq(shapes.iter().map(|shape| Some(shape.len()))) {
        open.into_iter().zip(shapes).for_each(|(argument, shape)| argument.axes = shape);
    }
}

/// The members of a Python tuple, from after its opening parenthesis.
fn sizes(text: &str) -> Vec<Name> {
    let (mut sizes, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (at, c) in text.char_indices() {
        match (c, depth) {
            (',' | ')', 0) => {
                sizes
                    .extend(Some(text[start..at].trim()).filter(|s| !s.is_empty()).map(Name::from));
                start = at + 1;
                if c == ')' {
                    break;
                }
            }
            ('(', _) => depth += 1,
            (')', _) => depth -= 1,
            _ => {}
        }
    }
    sizes
}
