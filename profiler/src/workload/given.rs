//! The tensors that the user gives, and the inputs that they are for.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use bytes::Bytes;
use opscope_datasets::{Gap, Inputs, Request, listed_numbers, read_inputs};
use opscope_ir::{DType, Kind, Scalar, Tensor, TensorType, Type};
use opscope_lower::Lowered;
use opscope_runtime::{Environment, Graph, Input, InputId, Role};

use super::requests::of_one_shape;
use crate::{Error, Result, Settings};

/// What the files of `--inputs` hold.
#[derive(Default)]
pub(super) struct Given {
    /// The requests of each file.
    pub files: Vec<Vec<Request>>,
    /// The arrays whose types the files leave open.
    pub gaps: Vec<(String, Gap)>,
    /// Strings that wait for the shape of their input, with its name if that is stated.
    records: Vec<(Option<String>, Vec<Bytes>)>,
    /// Numbers that wait for the type of their input, with its name.
    listed: Vec<(String, Vec<Scalar>)>,
    pub warnings: Vec<String>,
}

impl Given {
    /// Of logged requests, takes those that call `entry`, if there are any.
    pub fn read(settings: &Settings, entry: &str, environment: &Environment) -> Result<Given> {
        let mut given = Given::default();
        for path in &settings.inputs {
            let named =
                path.to_str().filter(|_| !path.exists()).and_then(|text| text.split_once('='));
            let (name, path) =
                named.map_or((None, &**path), |(n, path)| (Some(n), Path::new(path)));
            let numbers = path.to_str().filter(|_| !path.exists()).and_then(listed_numbers);
            if let Some((name, numbers)) = name.zip(numbers) {
                given.listed.push((name.to_owned(), numbers));
                continue;
            }
            let in_file = |error: Error| error.in_file(path.display());
            let requests = match read_inputs(path, environment).map_err(Error::invalid) {
                Err(error) => return Err(in_file(error)),
                Ok(Inputs::Arrays(request)) => vec![request],
                Ok(Inputs::PartlyTyped(request, gaps)) => {
                    // A stated name is for the file's one array that can be read, if it has one.
                    let own = |(own, gap): (String, Gap)| match name {
                        Some(name) if request.is_empty() || request.contains_key(&own) => {
                            (name.into(), gap)
                        }
                        _ => (own, gap),
                    };
                    given.gaps.extend(gaps.into_iter().map(own));
                    if request.is_empty() {
                        continue;
                    }
                    vec![request]
                }
                Ok(Inputs::Logged(mut logged)) => {
                    let has_entry = logged.iter().any(|(signature, _)| signature == entry);
                    let all = logged.len();
                    logged.retain(|(signature, _)| signature == entry || !has_entry);
                    let requests = logged.into_iter().map(|(_, request)| request).collect();
                    let requests = of_one_shape(requests, &settings.shapes).map_err(in_file)?;
                    given.warnings.extend((requests.len() < all).then(|| {
                        let used = requests.len();
                        format!("{used} of {all} requests are for this signature and these shapes, and are used.")
                    }));
                    requests
                }
                Ok(Inputs::Records(records)) if records.is_empty() => {
                    return Err(in_file(Error::invalid("it holds no record")));
                }
                Ok(Inputs::Records(records)) => {
                    given.records.push((name.map(String::from), records));
                    continue;
                }
            };
            let renamed = requests.into_iter().map(|request| renamed(request, name));
            given.files.push(renamed.collect::<Result<_>>().map_err(in_file)?);
        }
        Ok(given)
    }

    pub fn has_listed_numbers(&self) -> bool {
        !self.listed.is_empty()
    }

    /// Makes tensors of the listed numbers. `lowered` says what the model declares of its inputs.
    pub fn type_listed_numbers(&mut self, lowered: &Lowered, settings: &Settings) -> Result<()> {
        for (name, numbers) in std::mem::take(&mut self.listed) {
            // Lowering will refuse a name that is no input's, and suggest one that is.
            let declared = lowered.declared.get(name.as_str()).unwrap_or(&Type::Unknown);
            let shape = settings
                .shapes
                .get(&name)
                .cloned()
                .unwrap_or_else(|| shape_for(declared, numbers.len()));
            let ty = TensorType::new(declared.dtype().unwrap_or(DType::F32), shape);
            let holds = |number: &Scalar| match (number, ty.dtype.integer_range()) {
                (Scalar::Int(whole), Some((least, greatest))) => (least..=greatest).contains(whole),
                (_, range) => range.is_none() && ty.dtype != DType::String,
            };
            let mistake = if ty.count() != numbers.len() {
                format!("has {} element(s), not {}", ty.count(), numbers.len())
            } else if let Some(number) = numbers.iter().find(|number| !holds(number)) {
                format!("cannot hold {}", number.to_f64())
            } else {
                self.files.push(vec![[(name, Tensor::from_scalars(ty, numbers))].into()]);
                continue;
            };
            return Err(Error::invalid(format!("{name} is {ty} in the model, which {mistake}")));
        }
        Ok(())
    }

    /// The types of the first request, for which the model is lowered.
    pub fn types(&self) -> BTreeMap<String, TensorType> {
        let tensors = self.files.iter().flat_map(|requests| &requests[0]);
        tensors.map(|(name, tensor)| (name.clone(), tensor.ty().clone())).collect()
    }

    pub fn strings(&self) -> Vec<Bytes> {
        let tensors = self.files.iter().flatten().flat_map(Request::values);
        let records = self.records.iter().flat_map(|(_, records)| records);
        tensors.flat_map(Tensor::strings).chain(records).cloned().collect()
    }

    /// The files' tensors together: as many requests as the file with the most has, and at least one.
    pub fn requests(mut self, graph: &Graph) -> Result<Vec<Request>> {
        for (name, records) in &self.records {
            self.files.push(batches(records, string_input(graph, name.as_deref())?)?);
        }
        let count = self.files.iter().map(Vec::len).max().unwrap_or(1);
        let request = |turn: usize| {
            let mut request = Request::new();
            for (name, tensor) in self.files.iter().flat_map(|file| &file[turn % file.len()]) {
                if request.insert(name.clone(), tensor.clone()).is_some() {
                    return Err(Error::invalid(format!("{name} is given twice by --inputs")));
                }
            }
            Ok(request)
        };
        (0..count).map(request).collect()
    }
}

/// The declared shape, with its last unknown size made to hold `count` elements and the others 1.
fn shape_for(declared: &Type, count: usize) -> Vec<usize> {
    let Some(sizes) = declared.dimensions() else {
        return if count == 1 { Vec::new() } else { vec![count] };
    };
    let mut shape: Vec<_> = sizes.iter().map(|size| size.unwrap_or(1)).collect();
    if let Some(open) = sizes.iter().rposition(Option::is_none) {
        shape[open] = count.div_ceil(opscope_ir::element_count(&shape).max(1));
    }
    shape
}

fn renamed(mut request: Request, name: Option<&str>) -> Result<Request> {
    let Some(name) = name else { return Ok(request) };
    let only = request.pop_first().filter(|_| request.is_empty());
    let several = || Error::invalid(format!("only a file of one array can be given to {name}"));
    Ok([(name.to_owned(), only.ok_or_else(several)?.1)].into())
}

fn string_input<'a>(graph: &'a Graph, name: Option<&str>) -> Result<&'a Input> {
    let fits = |input: &&Input| {
        let mut names = input.aliases.iter().chain([&input.name]);
        (input.role, input.ty.dtype) == (Role::Argument, DType::String)
            && name.is_none_or(|name| names.any(|own| **own == *name))
    };
    match (&graph.inputs.values().filter(fits).collect::<Vec<_>>()[..], name) {
        ([only], _) => Ok(only),
        ([first, ..], _) => Err(Error::invalid(format!(
            "several inputs take strings; say which the records are for, as in --inputs {}=FILE",
            first.name
        ))),
        ([], Some(name)) => Err(Error::invalid(format!("{name:?} is no input of strings"))),
        ([], None) => Err(Error::invalid("no input takes strings, which is what records are")),
    }
}

/// The last batch is filled up from the start.
fn batches(records: &[Bytes], Input { name, ty, .. }: &Input) -> Result<Vec<Request>> {
    let batch = |start: usize| {
        let strings = (start..start + ty.count()).map(|at| records[at % records.len()].clone());
        let tensor = Tensor::from_strings(ty.shape.clone(), strings).map_err(Error::invalid)?;
        Ok([(name.to_string(), tensor)].into())
    };
    (0..records.len()).step_by(ty.count().max(1)).map(batch).collect()
}

/// Finds the input for each given tensor. One of another precision is converted, with a warning.
pub(super) fn match_inputs(
    graph: &Graph,
    request: &Request,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<InputId, Tensor>> {
    let mut by_name = HashMap::<&str, Vec<InputId>>::new();
    for (id, input) in graph.inputs.iter() {
        for name in input.aliases.iter().chain([&input.name]).map(|name| &**name) {
            let ids = by_name.entry(name).or_default();
            ids.extend((!ids.contains(&id)).then_some(id));
        }
    }
    let mut matched = BTreeMap::new();
    for (name, tensor) in request {
        let &[id] = by_name.get(name.as_str()).map_or(&[][..], Vec::as_slice) else {
            return Err(Error::invalid(format!("{name:?} is not the name of exactly one input")));
        };
        let Input { ty, name: own, .. } = &graph.inputs[id];
        let converted = converted(tensor, ty).ok_or_else(|| {
            Error::invalid(format!("{name} is {ty} in the model, but is given as {}", tensor.ty()))
        })?;
        if tensor.dtype() != ty.dtype {
            warnings.push(format!(
                "{name} is given as {}, and was converted to {}.",
                tensor.dtype(),
                ty.dtype
            ));
        }
        if matched.insert(id, converted).is_some() {
            return Err(Error::invalid(format!("{own} is given twice, the second time as {name}")));
        }
    }
    Ok(matched)
}

/// NumPy's defaults are wider than most models' types. Floats may round; integers must fit.
fn converted(tensor: &Tensor, ty: &TensorType) -> Option<Tensor> {
    let convertible = match (tensor.dtype().kind(), ty.dtype.kind(), ty.dtype.integer_range()) {
        _ if tensor.ty() == ty => return Some(tensor.clone()),
        (Kind::Float, Kind::Float, _) | (Kind::Complex, Kind::Complex, _) => true,
        (Kind::Signed | Kind::Unsigned | Kind::Bool, _, Some((least, greatest))) => {
            tensor.scalars().all(|value| (least..=greatest).contains(&value.to_i128()))
        }
        _ => false,
    };
    (convertible && tensor.shape() == ty.shape)
        .then(|| Tensor::from_scalars(ty.clone(), tensor.scalars()))
}
