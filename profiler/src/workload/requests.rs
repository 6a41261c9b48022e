//! Several requests, which the runs of one plan take in turn.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use opscope_datasets::Request;
use opscope_ir::Tensor;
use opscope_runtime::{Graph, InputId, Role};

use super::given::match_inputs;
use crate::{Error, Result};

/// The requests that have the `stated` shapes. They must agree in all others, since a plan is for one
/// set of shapes.
pub(super) fn of_one_shape(
    mut requests: Vec<Request>,
    stated: &BTreeMap<String, Vec<usize>>,
) -> Result<Vec<Request>> {
    const MOST_LISTED: usize = 10;
    let fits = |request: &Request| {
        request
            .iter()
            .all(|(name, tensor)| stated.get(name).is_none_or(|shape| shape == tensor.shape()))
    };
    // If none fits, lowering says how the first differs.
    if requests.iter().any(fits) {
        requests.retain(fits);
    }
    let mut kinds = IndexMap::<String, usize>::new();
    for request in &requests {
        let flag = |(name, tensor): (&String, &Tensor)| {
            let sizes: Vec<_> = tensor.shape().iter().map(usize::to_string).collect();
            let value = format!("{name}={}", sizes.join("x"));
            format!("--shape {}", shlex::try_quote(&value).unwrap_or_default())
        };
        *kinds.entry(request.iter().map(flag).collect::<Vec<_>>().join(" ")).or_default() += 1;
    }
    if kinds.len() <= 1 {
        return Ok(requests);
    }
    kinds.sort_by(|_, first, _, second| second.cmp(first));
    let lines = kinds
        .iter()
        .take(MOST_LISTED)
        .map(|(flags, count)| format!("\n  {flags} ({count} of them)"));
    Err(Error::invalid(format!(
        "its requests have {} different shapes, and one measurement is of one. Choose them by adding one of:{}",
        kinds.len(),
        lines.collect::<String>()
    )))
}

/// The arguments of each request, if there are several. The graph was lowered for the first.
pub(super) fn cycle(
    graph: &Graph,
    requests: &[Request],
    first: &BTreeMap<InputId, Tensor>,
) -> Result<Vec<Vec<(InputId, Tensor)>>> {
    let arguments = |(number, request): (usize, &Request)| {
        let in_request = |error: Error| error.in_file(format!("request {number}"));
        let inputs = match_inputs(graph, request, &mut Vec::new()).map_err(in_request)?;
        let (arguments, fixed): (Vec<_>, Vec<_>) =
            inputs.into_iter().partition(|(id, _)| graph.inputs[*id].role == Role::Argument);
        match fixed.iter().find(|(id, tensor)| first.get(id) != Some(tensor)) {
            Some((id, _)) => Err(in_request(Error::invalid(format!(
                "it changes {}, which is frozen or a variable",
                graph.inputs[*id].name
            )))),
            None => Ok(arguments),
        }
    };
    (1..).zip(requests).filter(|_| requests.len() > 1).map(arguments).collect()
}
