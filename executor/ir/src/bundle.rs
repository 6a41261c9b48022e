//! What a model file carries beside its program.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Name, Tensor, Type};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bundle {
    pub signatures: Vec<Signature>,
    /// By an input's name, the size of each of its axes as the file writes it: `batch`, `past + 1`,
    /// or nothing.
    pub dimension_names: BTreeMap<Name, Vec<Name>>,
    /// Checkpoint values, by the name of the graph node that stands for the variable.
    pub variables: BTreeMap<Name, Tensor>,
    pub assets: Vec<Asset>,
    /// Graph nodes that run once before any signature does, such as those that fill tables.
    pub initializers: Vec<Name>,
    /// The files of weights that the model names, relative to its folder; also missing ones.
    pub external_files: Vec<PathBuf>,
}

/// A named way to call the model.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub name: Name,
    /// The function that holds the endpoints.
    pub function: Name,
    pub inputs: Vec<Port>,
    /// In the order of `out0`, `out1`, ...
    pub outputs: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: Name,
    /// `node:index` in a graph. `None` when ports are the function's arguments or results, in order.
    pub endpoint: Option<Name>,
    pub ty: Type,
}

/// A file whose path is fed to a graph node.
#[derive(Clone, Debug, PartialEq)]
pub struct Asset {
    /// `node:index`.
    pub endpoint: Name,
    pub path: PathBuf,
}
