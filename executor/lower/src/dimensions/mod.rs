//! The sizes that a file leaves open. They have names, and `--dim` or the given inputs bind them.
//!
//! An axis without a name answers to `INPUT.AXIS`, and to `batch` if it is an argument's first.

mod expression;

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use opscope_ir::Name;
use opscope_runtime::{Error, Result, ensure};

use self::expression::Expression;
use crate::entry::suggestion;
use crate::options::{Options, only_value};

const BATCH: &str = "batch";

pub(crate) struct Dimensions<'m> {
    options: &'m Options,
    /// Every name that `--dim` may bind, in the order met, with its size once that is known.
    sizes: IndexMap<Name, Option<usize>>,
    /// Other spellings that `--dim` has used: whole expressions, and axes by their number.
    used: HashSet<String>,
    /// The names of each input's axes, by the input's own name.
    axes: IndexMap<Name, Vec<Name>>,
    /// The names that stand anywhere but alone on a first axis.
    inner: HashSet<Name>,
    has_named_batch: bool,
    /// The names that are needed and have no size, each with an input that has it.
    unbound: IndexMap<Name, String>,
    /// The inputs of unknown rank that nothing gives a shape.
    unranked: IndexSet<Name>,
    /// The names whose sizes nobody has given, and that were taken to be the usual ones.
    assumed: Vec<Name>,
}

impl<'m> Dimensions<'m> {
    pub fn new(options: &'m Options) -> Dimensions<'m> {
        let mut dimensions = Dimensions {
            options,
            sizes: IndexMap::new(),
            used: HashSet::new(),
            axes: IndexMap::new(),
            unbound: IndexMap::new(),
            unranked: IndexSet::new(),
            assumed: Vec::new(),
            inner: HashSet::new(),
            has_named_batch: false,
        };
        let shaped = Vec::from_iter(options.named_shapes.keys().map(|name| Name::from(&**name)));
        dimensions.learn(shaped.chunks(1).map(|names| (names, &[][..])));
        dimensions
    }

    /// Takes in the inputs, each with its names and those that the file has for its axes. This comes
    /// before any is declared, since a later one may be given and tell the sizes of an earlier one.
    pub fn learn<'a>(&mut self, inputs: impl Iterator<Item = (&'a [Name], &'a [Name])>) {
        let (options, mut equations) = (self.options, Vec::new());
        for (names, in_file) in inputs.filter(|(names, _)| !names.is_empty()) {
            let of_user = names.iter().find_map(|name| options.named_shapes.get(&**name));
            let axes = of_user.map_or(in_file, Vec::as_slice);
            let shape = names.iter().find_map(|name| options.shape_of(name)).unwrap_or_default();
            for (index, axis) in axes.iter().enumerate().filter(|(_, axis)| !axis.is_empty()) {
                for name in Expression::of(axis).names() {
                    self.sizes.entry(name.into()).or_insert(options.dims.get(name).copied());
                    self.inner.extend((index > 0 || **axis != *name).then(|| name.into()));
                    self.has_named_batch |= is_called_batch(name);
                }
                let size = options.dims.get(&**axis).or(shape.get(index));
                equations.extend(size.map(|&size| (axis.clone(), size)));
            }
            self.axes.insert(names[0].clone(), axes.to_vec());
        }
        // Plain names first. Given inputs may disagree on one, as runtimes allow; the first counts.
        let mut equations: Vec<_> =
            equations.iter().map(|(text, size)| (Expression::of(text), *size)).collect();
        equations.sort_by_key(|(expression, _)| !matches!(expression, Expression::Name(_)));
        let mut has_progressed = true;
        while std::mem::take(&mut has_progressed) {
            for (expression, size) in &equations {
                if let Some((name, size)) = expression.solve(*size, &|name| self.size(name)) {
                    self.sizes.insert(name.into(), Some(size));
                    has_progressed = true;
                }
            }
        }
    }

    fn size(&self, name: &str) -> Option<usize> {
        self.sizes.get(name).copied().flatten()
    }

    /// A dimension that no input has as an axis, such as the height of a picture in a string.
    pub fn size_or(&mut self, name: &str, usual: usize) -> usize {
        let stated = self.options.dims.get(name).copied();
        *self.sizes.entry(name.into()).or_insert(stated).get_or_insert_with(|| {
            self.assumed.push(name.into());
            usual
        })
    }

    /// A dimension that is called so; or, where none is, one that only ever stands first.
    fn is_batch(&self, name: &str) -> bool {
        is_called_batch(name) || !self.has_named_batch && !self.inner.contains(name)
    }

    fn name_of_axis(&self, names: &[Name], index: usize) -> Option<Name> {
        let of_user = || names.iter().find_map(|name| self.options.named_shapes.get(&**name));
        let axes = of_user().or(self.axes.get(&names[0]))?;
        axes.get(index).filter(|axis| !axis.is_empty()).cloned()
    }

    /// What `--dim` says of this very axis, by its number or by its whole text.
    fn stated(&mut self, names: &[Name], index: usize) -> Result<Option<usize>> {
        let mut keys: Vec<_> = names.iter().map(|name| format!("{name}.{index}")).collect();
        keys.extend(self.name_of_axis(names, index).map(|axis| axis.to_string()));
        keys.retain(|key| self.options.dims.contains_key(key));
        self.used.extend(keys.iter().cloned());
        Ok(only_value(&keys, &self.options.dims, "--dim")?.copied())
    }

    /// Holds a shape that is given or stated to what `--dim` and a shape with names say.
    pub fn check(&mut self, names: &[Name], shape: &[usize]) -> Result<()> {
        let (name, options) = (&names[0], self.options);
        let of_user = names.iter().find_map(|name| options.named_shapes.get(&**name));
        ensure!(
            of_user.is_none_or(|axes| axes.len() == shape.len()),
            "{name} has the shape {shape:?}, but --shape gives it another rank"
        );
        for (index, &size) in shape.iter().enumerate() {
            let axis = self.name_of_axis(names, index);
            let of_flags =
                |axis: &Name| Expression::of(axis).value(&|name| options.dims.get(name).copied());
            let stated = self.stated(names, index)?.map(|size| size as f64);
            if let Some(stated) = stated.or(axis.as_ref().and_then(of_flags)) {
                ensure!(
                    stated == size as f64,
                    "{name} has the shape {shape:?}, but its axis {index}{} is set to {stated}",
                    axis.map(|axis| format!(", {axis:?},")).unwrap_or_default()
                );
            }
        }
        Ok(())
    }

    /// The shape of an input that is not given; `None` if a name has no size, which is recorded.
    pub fn shape(
        &mut self,
        names: &[Name],
        declared: &[Option<usize>],
        has_batch: bool,
    ) -> Result<Option<Vec<usize>>> {
        let (mut sizes, mut spelled, mut unbound) = (Vec::new(), Vec::new(), Vec::new());
        for (index, &fixed) in declared.iter().enumerate() {
            let (named, stated) = (self.name_of_axis(names, index), self.stated(names, index)?);
            let is_nameless = named.is_none() && stated.or(fixed).is_none();
            let axis = match (named, stated.or(fixed)) {
                (Some(axis), _) if stated.is_none() => axis,
                (_, Some(size)) => size.to_string().into(),
                _ if index == 0 && has_batch => BATCH.into(),
                _ => format!("{}.{index}", names[0]).into(),
            };
            let expression =
                if is_nameless { Expression::Name(&axis) } else { Expression::of(&axis) };
            for name in expression.names() {
                let stated = self.options.dims.get(name).copied();
                if self.sizes.entry(name.into()).or_insert(stated).is_some() || fixed.is_some() {
                    continue;
                }
                if name == BATCH || !is_nameless && self.is_batch(name) {
                    self.sizes.insert(name.into(), Some(1));
                    self.assumed.push(name.into());
                } else {
                    unbound.push(Name::from(name));
                }
            }
            let size = expression.value(&|name| self.size(name)).map(f64::floor);
            ensure!(
                size.is_none_or(|size| (0.0..=usize::MAX as f64).contains(&size)),
                "{axis:?} is no size for {} with these dimensions",
                names[0]
            );
            // A float would round a large number.
            sizes.push(axis.parse().ok().or(size.map(|size| size as usize)).or(fixed));
            spelled.push(axis.escape_debug().to_string());
        }
        for name in unbound {
            let input = || format!("{} is [{}]", names[0].escape_debug(), spelled.join(", "));
            self.unbound.entry(name).or_insert_with(input);
        }
        Ok(sizes.into_iter().collect())
    }

    /// Every `--dim` must have named something.
    pub fn check_flags(&self) -> Result<()> {
        let is_idle =
            |name: &&String| !self.sizes.contains_key(name.as_str()) && !self.used.contains(*name);
        let Some(name) = self.options.dims.keys().find(is_idle) else { return Ok(()) };
        Err(Error::invalid(match suggestion(name, self.sizes.keys().map(|name| &**name)) {
            none if none.is_empty() => {
                format!("there is no dimension {name:?}: every input has its whole shape already")
            }
            others => format!("there is no dimension {name:?}{others}"),
        }))
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.assumed.iter().map(|name| {
            let (size, flag) = (self.size(name).unwrap_or(1), flag(name));
            format!("The dimension {name} is taken to be {size}; change it with --dim {flag}.")
        })
    }

    pub fn unbound(&self) -> Vec<Name> {
        self.unbound.keys().cloned().collect()
    }

    pub fn note_unranked(&mut self, input: &Name) {
        self.unranked.insert(input.clone());
    }

    /// Asks for the names that are unbound, and then for the shapes that are unknown.
    pub fn requests(&self) -> impl Iterator<Item = Error> {
        let shapes = self.unranked.first().map(|name| {
            let others = match self.unranked.len() - 1 {
                0 => String::new(),
                count => format!(" ({} such inputs)", count + 1),
            };
            let remedy = format!("add --shape {name}=2x3 with its sizes, or give it with --inputs");
            Error::invalid(format!("the shape of {name} is unknown: {remedy}{others}"))
        });
        self.request_for_names().into_iter().chain(shapes)
    }

    fn request_for_names(&self) -> Option<Error> {
        let inputs: IndexSet<_> = self.unbound.values().map(String::as_str).collect();
        let flags = self.unbound.keys().map(|name| format!(" --dim {}", flag(name)));
        let (inputs, flags) = (Vec::from_iter(inputs).join(", and "), String::from_iter(flags));
        (!flags.is_empty()).then(|| Error::invalid(format!("{inputs}: add{flags}")))
    }

    pub fn all(&self) -> Vec<(Name, Option<usize>)> {
        self.sizes.clone().into_iter().collect()
    }
}

fn is_called_batch(name: &str) -> bool {
    name.to_lowercase().contains(BATCH)
}

/// `NAME=N`, quoted for a shell.
fn flag(name: &str) -> String {
    format!("{}=N", shlex::try_quote(name).unwrap_or_default())
}
