//! A node's scope and call stack, from its name and from what `torch.onnx.export` records.

use bytes::Bytes;
use opscope_ir::{Location, LocationId, Locations};
use rustc_hash::FxHashMap;

use super::schema::Node;

#[derive(Default)]
pub struct Provenance {
    /// The stack of each recorded text, since the nodes of one call share it.
    stacks: FxHashMap<Bytes, LocationId>,
}

impl Provenance {
    /// A node without a name goes by its first output's.
    pub fn locate(&mut self, node: &Node, locations: &mut Locations) -> LocationId {
        let recorded = |key: &str| {
            node.metadata.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
        };
        let own = [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty());
        let scopes = recorded("pkg.torch.onnx.name_scopes");
        let scope = scopes.map(|list| scope(&String::from_utf8_lossy(list))).unwrap_or_default();
        let name = (scope + own.unwrap_or(&node.op_type)).into();

        let text = recorded("pkg.torch.onnx.stack_trace").unwrap_or(&node.doc_string);
        let read = || stack(&String::from_utf8_lossy(text), locations);
        let child = *self.stacks.entry(text.clone()).or_insert_with(read);
        locations.add(Location::Named { name, child })
    }
}

/// `['', 'net', 'net.layers.0', 'relu']` is `net/layers.0/`: the last item is the op itself.
fn scope(list: &str) -> String {
    let mut modules: Vec<_> = list.split('\'').skip(1).step_by(2).collect();
    modules.pop();
    let (mut scope, mut parent) = (String::new(), "");
    for module in modules.into_iter().filter(|module| !module.is_empty()) {
        scope +=
            module.strip_prefix(parent).and_then(|own| own.strip_prefix('.')).unwrap_or(module);
        scope.push('/');
        parent = module;
    }
    scope
}

fn stack(text: &str, locations: &mut Locations) -> LocationId {
    let mut frames: Vec<_> = text.lines().filter_map(traceback_frame).collect();
    if frames.is_empty() {
        frames = text.lines().rev().filter_map(tracer_frame).collect();
    }
    let called = |caller: Option<LocationId>, (file, line, function): (&str, u32, &str)| {
        let child = locations.add(Location::File { file: file.into(), line, column: 0 });
        let callee = locations.add(Location::Named { name: function.into(), child });
        Some(caller.map_or(callee, |caller| locations.add(Location::CallSite { callee, caller })))
    };
    frames.into_iter().fold(None, called).unwrap_or_default()
}

/// `File "model.py", line 41, in forward`, outermost first.
fn traceback_frame(line: &str) -> Option<(&str, u32, &str)> {
    let (file, rest) = line.trim().strip_prefix("File \"")?.split_once("\", line ")?;
    let (number, function) = rest.split_once(", in ")?;
    Some((file, number.parse().ok()?, function))
}

/// `model.py(41): forward`, innermost first, as the TorchScript exporter writes with `verbose`.
fn tracer_frame(line: &str) -> Option<(&str, u32, &str)> {
    let (place, function) = line.split_once("): ")?;
    let (file, number) = place.rsplit_once('(')?;
    Some((file, number.parse().ok()?, function))
}
