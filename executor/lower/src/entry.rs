//! Chooses what to run, and connects it to the graph's results.

use std::sync::Arc;

use opscope_ir::{Module, Name, OpId, Port, Type};
use opscope_runtime::{Error, Result, ensure};

use crate::arguments::{Binding, arguments, call_with_inputs};
use crate::inputs::is_token;
use crate::lowerer::Lowerer;
use crate::options::{Failure, Lowered, Options};
use crate::results;
use crate::table::front_ends;

/// A way to call a model: a signature, a public function, or the whole of a graph.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: Name,
    pub inputs: Vec<(Name, Type)>,
    pub outputs: Vec<(Name, Type)>,
}

/// Something that `--entry` can name.
#[derive(Clone)]
pub(crate) struct Target<'m> {
    /// The first is the one that is shown.
    pub names: Vec<&'m str>,
    function: OpId,
    signature: Option<&'m opscope_ir::Signature>,
    pub is_public: bool,
}

fn prepared(module: &Arc<Module>) -> Arc<Module> {
    front_ends().fold(module.clone(), |module, dialect| dialect.prepare(&module).unwrap_or(module))
}

pub fn entries(module: &Arc<Module>) -> Vec<Entry> {
    let module = &prepared(module);
    let entry = |target: Target| {
        let typed = |ports: &[Port]| {
            ports.iter().map(|port| (port.name.clone(), port.ty.clone())).collect()
        };
        let [inputs, outputs] = match target.signature {
            Some(signature) => [typed(&signature.inputs), typed(&signature.outputs)],
            None => own_ports(module, &target).unwrap_or_else(|| ports(module, target.function)),
        };
        Entry { name: target.names[0].into(), inputs, outputs }
    };
    targets(module).into_iter().filter(|target| target.is_public).map(entry).collect()
}

/// The ports of an entry that has neither a signature nor arguments.
fn own_ports(module: &Arc<Module>, target: &Target) -> Option<[Vec<(Name, Type)>; 2]> {
    let mut dialects = front_ends().filter(|_| target.signature.is_none());
    dialects.find_map(|dialect| dialect.ports(module, target.function))
}

fn ports(module: &Module, function: OpId) -> [Vec<(Name, Type)>; 2] {
    let op = &module[function];
    let Some(declared) = op.function_type() else { return Default::default() };
    let inputs = arguments(module, function).into_iter();
    let inputs = inputs.filter(|argument| !matches!(argument.binding, Binding::Global(_)));
    let outputs = declared.results.iter().zip(results::names(module, function, None));
    let outputs = outputs.filter(|(ty, _)| !is_token(ty)).enumerate();
    [
        inputs.filter_map(|input| Some((input.names.first()?.clone(), input.declared))).collect(),
        outputs
            .map(|(at, (ty, name))| (name.unwrap_or_else(|| format!("out{at}").into()), ty.clone()))
            .collect(),
    ]
}

/// The name of the entry that [`lower`] would take.
pub fn entry_name(module: &Module, options: &Options) -> Result<Name> {
    choose(module, options).map(|target| target.names[0].into())
}

pub fn lower(module: &Arc<Module>, options: &Options) -> Result<Lowered> {
    let module = &prepared(module);
    let target = choose(module, options)?;
    let mut lowerer = Lowerer::new(module, options);
    let initializers = front_ends().flat_map(|dialect| dialect.initializers(module));
    for function in initializers.filter(|&function| function != target.function) {
        lowerer.in_setup(|lowerer| call_with_inputs(lowerer, function, None))?;
    }
    let Target { function, signature, .. } = target;
    let mut values = front_ends()
        .find_map(|dialect| dialect.call_entry(&mut lowerer, function, signature))
        .unwrap_or_else(|| call_with_inputs(&mut lowerer, function, signature))?;
    values.append(&mut lowerer.sinks);
    let names = if !options.fetches.is_empty() {
        values = options.fetches.iter().map(|fetch| lowerer.fetch(fetch)).collect::<Result<_>>()?;
        options.fetches.iter().map(|fetch| Some(fetch.as_str().into())).collect()
    } else if let Some([_, outputs]) = own_ports(module, &target) {
        outputs.into_iter().map(|(name, _)| Some(name)).collect()
    } else {
        results::names(module, function, signature)
    };
    let (results, result_names) = lowerer.results(&values, names)?;
    lowerer.check_limit()?;
    check_names(&lowerer)?;

    let stand_ins = lowerer.stand_ins();
    let Lowerer { b, declared, dimensions, notices, mut failures, calls, .. } = lowerer;
    let requests = dimensions.requests();
    failures
        .splice(..0, requests.map(|error| Failure { op: None, cause: error.to_string(), error }));
    let mut graph = b.finish(results);
    graph.result_names = result_names;
    Ok(Lowered {
        graph,
        entry: target.names[0].into(),
        notices: dimensions.notices().chain(notices).collect(),
        failures,
        dimensions: dimensions.all(),
        unbound: dimensions.unbound(),
        copies: calls.copies(),
        declared,
        stand_ins,
    })
}

/// Whatever the user has named must be there.
fn check_names(lowerer: &Lowerer) -> Result<()> {
    let inputs = lowerer.b.graph().inputs.values();
    let of_inputs = inputs.flat_map(|input| input.aliases.iter().chain([&input.name]));
    // A variable becomes an input when it is used, which an op that fails may not get to.
    let unused = lowerer.resources.names().filter(|_| !lowerer.failures.is_empty());
    let names = lowerer.declared.keys().chain(of_inputs).chain(unused);
    let names: indexmap::IndexSet<&str> = names.map(|name| &**name).collect();
    for name in lowerer.options.input_names() {
        ensure!(
            names.contains(&**name),
            "there is no input {name:?}{}",
            suggestion(name, names.iter().copied())
        );
    }
    lowerer.options.check_patterns(&Vec::from_iter(names))?;
    lowerer.dimensions.check_flags()
}

fn targets(module: &Module) -> Vec<Target<'_>> {
    let (symbols, signatures) = (module.symbols(), &module.bundle.signatures);
    let is_whole_graph = symbols.contains_key(Module::GRAPH);
    let of_signature =
        |signature: &opscope_ir::Signature| symbols.get(&*signature.function).copied();
    let mut targets = Vec::new();
    for signature in signatures {
        targets.extend(of_signature(signature).map(|function| Target {
            names: vec![&signature.name],
            function,
            signature: Some(signature),
            is_public: true,
        }));
    }
    for function in module.definitions().into_iter().filter(|&id| module[id].is_function()) {
        let op = &module[function];
        let is_public = signatures.is_empty()
            && op.attributes.str("sym_visibility") != Some("private")
            && (!is_whole_graph || op.symbol_name() == Some(Module::GRAPH));
        let names = Vec::from_iter(op.symbol_name());
        let mut target = Target { names, function, signature: None, is_public };
        front_ends().for_each(|dialect| dialect.describe_entry(op, &mut target));
        targets.extend(op.block(0).map(|_| target));
    }
    targets
}

fn choose<'m>(module: &'m Module, options: &Options) -> Result<Target<'m>> {
    let all = targets(module);
    let public: Vec<_> = all.iter().filter(|target| target.is_public).collect();
    ensure!(!all.is_empty(), "the file has no function to run");
    let named = |name: &str| all.iter().find(|target| target.names.contains(&name)).cloned();
    match (&options.entry, &public[..], &all[..]) {
        (Some(name), ..) => named(name).ok_or_else(|| {
            let suggestion = suggestion(name, all.iter().flat_map(|target| target.names.clone()));
            Error::invalid(format!("there is no entry {name:?}{suggestion}"))
        }),
        (None, &[only], _) | (None, _, [only]) => Ok(only.clone()),
        _ => named("serving_default").or_else(|| named("main")).ok_or_else(|| {
            let choices = all.iter().filter(|target| target.is_public || public.is_empty());
            Error::invalid(format!(
                "add --entry with one of: {}",
                listed(choices.map(|target| target.names[0]))
            ))
        }),
    }
}

/// The end of a message about a name that matches nothing.
pub(crate) fn suggestion<'a>(mistyped: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.collect();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(mistyped, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!("; did you mean {name:?}?"),
        Some(_) => format!("; there are: {}", listed(known.into_iter())),
        None => String::new(),
    }
}

fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<_> =
        names.by_ref().take(SHOWN).map(|name| name.escape_debug().to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{}, and {more} more", shown.join(", ")),
    }
}
