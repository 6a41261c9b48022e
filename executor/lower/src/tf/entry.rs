//! What the `tf` and `tf_saved_model` dialects say of entries, their arguments and initializers.

use opscope_ir::{Attribute, Module, Name, Op, OpId};

use crate::arguments::{Argument, Binding};
use crate::lowerer::endpoint;

/// Restoring is not among them, since the variables have their values already.
pub(super) fn initializers(module: &Module) -> Vec<OpId> {
    let symbols = module.symbols();
    let top_level =
        module.roots.iter().flat_map(|&root| module[root].children()).map(|id| &module[id]);
    let lists = top_level.filter(|op| &*op.name == "tf_saved_model.session_initializer");
    let names = lists
        .flat_map(|op| op.attributes.get("initializers").and_then(Attribute::as_list))
        .flatten();
    let functions = names.filter_map(|name| symbols.get(name.as_symbol()?).copied());
    let restores = |id: OpId| {
        module[id].attributes.str("tf_saved_model.initializer_type") == Some("restore_op")
    };
    functions.filter(|&id| !restores(id)).collect()
}

pub(super) fn exported_names(function: &Op) -> impl Iterator<Item = &str> {
    let names = function.attributes.get("tf_saved_model.exported_names");
    names.and_then(Attribute::as_list).unwrap_or_default().iter().filter_map(Attribute::as_str)
}

pub(super) fn describe_arguments(function: &Op, arguments: &mut [Argument]) {
    let feeds = function.attributes.get("tf.entry_function").and_then(Attribute::as_fields);
    let mut feeds = feeds.and_then(|fields| fields.str("inputs")).unwrap_or_default().split(',');
    for (index, argument) in arguments.iter_mut().enumerate() {
        if argument.binding == Binding::Token {
            continue;
        }
        let attribute = |key| function.argument_attributes(index)?.get(key);
        let path = attribute("tf_saved_model.index_path").and_then(|path| path.as_list()?.last());
        let stated = [path, attribute("tf.resource_name"), attribute("tf._user_specified_name")];
        let stated = stated.into_iter().filter_map(|name| name?.as_str());
        argument
            .names
            .extend(stated.chain(feeds.next().map(|feed| endpoint(feed).0)).map(Name::from));
        if let Some(global) = attribute("tf_saved_model.bound_input").and_then(Attribute::as_symbol)
        {
            argument.binding = Binding::Global(global.into());
        }
    }
}

pub(super) fn result_name(function: &Op, index: usize) -> Option<&str> {
    let path = || function.result_attributes(index)?.get("tf_saved_model.index_path")?.as_list();
    let fetches = || function.attributes.get("tf.entry_function")?.as_fields()?.str("outputs");
    path().and_then(|path| path.last()?.as_str()).or_else(|| fetches()?.split(',').nth(index))
}
