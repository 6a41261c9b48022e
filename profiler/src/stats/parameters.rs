//! The weights of a model: what its file stores, each buffer once, at its real width.

use std::collections::{BTreeMap, HashSet};

use opscope_datasets::usages;
use opscope_ir::{Attribute, DType, Module, Tensor, TensorType};
use opscope_reports::Parameters;
use opscope_runtime::ops::Op;
use opscope_runtime::{Graph, Role};

/// Constants other than scalars, and the values of variables.
pub(crate) fn stored(module: &Module) -> Vec<Parameters> {
    let mut tensors = Vec::from_iter(module.bundle.variables.values());
    add_constants(module, &mut tensors);
    distinct(tensors)
}

/// The bytes of the constants that a run of a bound graph reads.
pub(crate) fn held_bytes(graph: &Graph) -> u64 {
    let constants = graph.walk(Graph::MAIN).filter_map(|id| match &graph[id].op {
        Op::Constant(tensor) if !tensor.is_splat() && !tensor.shape().is_empty() => Some(tensor),
        _ => None,
    });
    total_bytes(&distinct(constants.collect()))
}

pub(crate) fn total_bytes(rows: &[Parameters]) -> u64 {
    rows.iter().map(|row| row.bytes).fold(0, u64::saturating_add)
}

fn distinct(tensors: Vec<&Tensor>) -> Vec<Parameters> {
    let mut seen = HashSet::new();
    let is_new = |tensor: &&Tensor| {
        tensor.storage_address().is_none_or(|at| seen.insert((at, bytes(tensor.ty()))))
    };
    by_element_type(tensors.into_iter().filter(is_new).map(Tensor::ty))
}

fn add_constants<'m>(module: &'m Module, tensors: &mut Vec<&'m Tensor>) {
    for op in module.walk().map(|id| &module[id]) {
        op.embedded_modules().for_each(|inner| add_constants(inner, tensors));
        let is_state = op.attributes.bool("tfl.is_variable") == Some(true);
        let value = op.attributes.get("value").and_then(Attribute::as_tensor);
        tensors.extend(value.filter(|tensor| !is_state && !tensor.shape().is_empty()));
        let types = op.results.iter().filter(|_| value.is_some()).map(|&result| &module[result].ty);
        for blocks in types.filter_map(|ty| ty.quantization()?.blocks.as_ref()) {
            tensors.extend([&blocks.scales].into_iter().chain(&blocks.zero_points));
        }
    }
}

/// Variables that the file only declares, and arguments that are used as weights. Where the file
/// stores more than those, they are its inputs and its state.
pub(crate) fn unstored(graph: &Graph, stored: &[Parameters]) -> Vec<Parameters> {
    let usages = usages(graph);
    let weights = graph.inputs.iter().filter(|(id, input)| match input.role {
        Role::Variable => input.stored.is_none(),
        Role::Argument | Role::Frozen => usages[*id].is_parameter(),
        Role::Elided | Role::Substitute => false,
    });
    let rows = by_element_type(weights.map(|(_, input)| &input.ty));
    if total_bytes(&rows) > total_bytes(stored) { rows } else { Vec::new() }
}

/// Makes constants of the arguments that stand for the weights which a file lacks. Says if any did.
pub(crate) fn freeze_weights(graph: &mut Graph, stored: &[Parameters]) -> bool {
    let (usages, lacks_weights) = (usages(graph), !unstored(graph, stored).is_empty());
    let weights = graph.inputs.iter_mut().filter(|(id, input)| {
        lacks_weights && input.role == Role::Argument && usages[*id].is_parameter()
    });
    weights.map(|(_, input)| input.role = Role::Frozen).count() > 0
}

/// Files pack what is narrower than a byte, but for booleans.
fn bytes(ty: &TensorType) -> u64 {
    let bits = if ty.dtype == DType::Bool { 8 } else { ty.dtype.bits() };
    (ty.count() as u128 * u128::from(bits)).div_ceil(8).try_into().unwrap_or(u64::MAX)
}

fn by_element_type<'a>(tensors: impl Iterator<Item = &'a TensorType>) -> Vec<Parameters> {
    let mut rows = BTreeMap::<DType, Parameters>::new();
    for ty in tensors.filter(|ty| ty.dtype != DType::String) {
        let row = rows
            .entry(ty.dtype)
            .or_insert_with(|| Parameters { dtype: ty.dtype.to_string(), ..Parameters::default() });
        row.tensors += 1;
        row.elements = row.elements.saturating_add(ty.count() as u64);
        row.bytes = row.bytes.saturating_add(bytes(ty));
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
    rows
}
