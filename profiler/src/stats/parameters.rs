//! The weights of a model: what its file stores, each buffer once, at its real width.

use std::collections::{BTreeMap, HashSet};

use opscope_datasets::usages;
use opscope_ir::{Attribute, DType, Module, Tensor, TensorType};
use opscope_reports::Parameters;
use opscope_runtime::{Graph, Role};

/// Constants other than scalars, and the values of variables.
pub(crate) fn stored(module: &Module) -> Vec<Parameters> {
    let mut tensors = Vec::from_iter(module.bundle.variables.values());
    add_constants(module, &mut tensors);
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
    let size = |rows: &[Parameters]| rows.iter().map(|row| row.bytes).fold(0, u64::saturating_add);
    if size(&rows) > size(stored) { rows } else { Vec::new() }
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
