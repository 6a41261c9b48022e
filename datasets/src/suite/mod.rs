//! Suites: the models to profile together, from a TOML file or by searching a folder.

mod folder;
mod schema;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use opscope_import::Content;

pub use self::schema::Options;
use self::schema::SuiteFile;
use crate::{Error, Result};

const MOST_CASES: usize = 10_000;
const THREADS: &str = "threads";

/// One model with one choice of everything that is swept.
#[derive(Clone, Debug, Default)]
pub struct Case {
    /// Unique in its suite, such as `resnet[batch=8]`.
    pub name: String,
    /// The name without the swept values.
    pub model: String,
    pub sweep: BTreeMap<String, u64>,
    pub path: PathBuf,
    /// Each file, with the input that it is for if it holds a bare array.
    pub inputs: Vec<(Option<String>, PathBuf)>,
    /// Inputs that are given as numbers, each as `NAME=0.6,0.7`.
    pub values: Vec<String>,
    pub shapes: BTreeMap<String, String>,
    /// The sizes of named dimensions.
    pub dims: BTreeMap<String, u64>,
    pub threads: Option<u16>,
    /// The name of a built-in target, or the path of a target file.
    pub target: Option<PathBuf>,
    pub options: Options,
}

pub fn read_suite(path: &Path) -> Result<Vec<Case>> {
    let cases = match path.is_dir() {
        true => folder::search(path)?,
        false => match opscope_import::content_of(path)? {
            Content::Text(text) => {
                parse(&String::from_utf8_lossy(&text), path.parent().unwrap_or(path))?
            }
            Content::Binary(_) => {
                return Err(Error::Invalid(
                    "a suite is a folder or TOML text, and this is neither".into(),
                ));
            }
        },
    };
    let mut names = HashSet::new();
    match cases.iter().find(|case| !names.insert(&case.name)) {
        Some(twin) => {
            Err(Error::Invalid(format!("two jobs are named {}; give each model a name", twin.name)))
        }
        None if cases.is_empty() => Err(Error::Invalid("it holds no model".into())),
        None => Ok(cases),
    }
}

fn too_many() -> Error {
    Error::Invalid(format!("a suite can have at most {MOST_CASES} jobs"))
}

/// Paths are relative to `base`.
fn parse(text: &str, base: &Path) -> Result<Vec<Case>> {
    let file: SuiteFile =
        toml::from_str(text).map_err(|error| Error::Invalid(error.to_string()))?;
    if file.defaults.name.is_some() || file.defaults.path.is_some() {
        return Err(Error::Invalid("[defaults] can have no name or path".into()));
    }
    let mut cases = Vec::new();
    for (options, number) in file.model.into_iter().zip(1..) {
        let options = options.or(&file.defaults);
        let in_model = |error| Error::Invalid(format!("[[model]] number {number}: {error}"));
        for sweep in combinations(&options, MOST_CASES - cases.len()).map_err(in_model)? {
            cases.push(case(&options, sweep, base).map_err(in_model)?);
        }
    }
    Ok(cases)
}

/// Whether a swept name stands as `{name}` in a shape or a path. Any other is a named dimension.
fn is_spelled(options: &Options, name: &str) -> bool {
    let shapes = options.shape.iter().flat_map(BTreeMap::values);
    let mut texts = shapes.chain(options.inputs.iter().flatten()).chain(&options.path);
    texts.any(|text| text.contains(&format!("{{{name}}}")))
}

/// A list of thread counts is a sweep like any other.
fn combinations(options: &Options, most: usize) -> Result<Vec<BTreeMap<String, u64>>> {
    let mut dimensions = options.sweep.clone().unwrap_or_default();
    if dimensions.contains_key(THREADS) {
        return Err(Error::Invalid("to sweep over threads, write threads = [1, 2]".into()));
    }
    if let Some(schema::Threads::Several(counts)) = &options.threads {
        dimensions.insert(THREADS.into(), counts.iter().map(|count| count.get().into()).collect());
    }
    match dimensions.values().map(Vec::len).fold(1, usize::saturating_mul) {
        0 => return Err(Error::Invalid("a sweep has no values".into())),
        count if count > most => return Err(too_many()),
        _ => {}
    }
    let mut all = vec![BTreeMap::new()];
    for (name, values) in &dimensions {
        let with = |before: &BTreeMap<_, _>, value: &u64| {
            before.clone().into_iter().chain([(name.clone(), *value)]).collect()
        };
        all = all
            .iter()
            .flat_map(|before| values.iter().map(move |value| with(before, value)))
            .collect();
    }
    Ok(all)
}

fn case(options: &Options, sweep: BTreeMap<String, u64>, base: &Path) -> Result<Case> {
    let fill = |text: &str| {
        let put = |text: String, (name, value): (&String, &u64)| {
            text.replace(&format!("{{{name}}}"), &value.to_string())
        };
        sweep.iter().fold(text.to_owned(), put)
    };
    let written = options.path.as_ref().ok_or_else(|| Error::Invalid("it has no path".into()))?;
    let model = options.name.as_ref().unwrap_or(written).clone();
    let values: Vec<_> = sweep.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let is_listed = |text: &String| {
        let numbers = text.rsplit_once('=').map(|(_, numbers)| numbers);
        numbers
            .is_some_and(|text| crate::listed_numbers(text).is_some() && !base.join(text).exists())
    };
    let (listed, files): (Vec<_>, Vec<_>) =
        options.inputs.iter().flatten().map(|text| fill(text)).partition(is_listed);
    let input = |text: String| match text.split_once('=').filter(|_| !base.join(&text).exists()) {
        Some((name, file)) => (Some(name.to_owned()), base.join(file)),
        None => (None, base.join(text)),
    };
    let shapes: BTreeMap<_, _> =
        options.shape.iter().flatten().map(|(name, shape)| (name.clone(), fill(shape))).collect();
    if let Some(open) = shapes.values().find(|shape| shape.contains('{')) {
        return Err(Error::Invalid(format!(
            "the shape {open} has a size that is not in its sweep"
        )));
    }
    let mut dims = options.dim.clone().unwrap_or_default();
    let swept = sweep.iter().filter(|(name, _)| *name != THREADS && !is_spelled(options, name));
    dims.extend(swept.map(|(name, size)| (name.clone(), *size)));
    Ok(Case {
        name: if values.is_empty() {
            model.clone()
        } else {
            format!("{model}[{}]", values.join(","))
        },
        model,
        path: if written.starts_with("zoo:") {
            fill(written).into()
        } else {
            base.join(fill(written))
        },
        inputs: files.into_iter().map(input).collect(),
        values: listed,
        shapes,
        dims,
        threads: match options.threads {
            Some(schema::Threads::One(count)) => Some(count.get()),
            _ => sweep.get(THREADS).map(|&count| count as u16),
        },
        target: options.target.as_ref().map(|target| match target.contains(['.', '/']) {
            true => base.join(target),
            false => target.into(),
        }),
        options: options.clone(),
        sweep,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_multiply_and_defaults_fill_gaps() {
        let text = "\u{feff}[defaults]\r\nthreads = 2\r\nseed = 7\r\n
            [[model]]
            name = 'net'
            path = 'net.mlir'
            threads = [1, 4]
            inputs = ['ids=ids-{batch}.npy', 'limits=0.5,{batch}']
            shape.image = '{batch}x8'
            sweep.batch = [1, 16]
            [[model]]
            path = 'zoo:resnet50'";
        let cases = parse(text, Path::new("suites")).unwrap();
        let names: Vec<_> =
            cases.iter().map(|case| (case.name.as_str(), case.threads.unwrap())).collect();
        let expected = [
            ("net[batch=1,threads=1]", 1),
            ("net[batch=1,threads=4]", 4),
            ("net[batch=16,threads=1]", 1),
            ("net[batch=16,threads=4]", 4),
            ("zoo:resnet50", 2),
        ];
        assert_eq!(names, expected);
        assert_eq!((&*cases[2].shapes["image"], cases[2].options.seed), ("16x8", Some(7)));
        assert_eq!(cases[2].values, ["limits=0.5,16"]);
        assert_eq!(cases[2].inputs, [(Some("ids".into()), "suites/ids-16.npy".into())]);
        assert_eq!(
            [&cases[0].path, &cases[4].path],
            ["suites/net.mlir", "zoo:resnet50"].map(Path::new)
        );
    }

    #[test]
    fn a_sweep_that_no_text_spells_is_over_a_dimension() {
        let text = "[[model]]\npath = '{a}'\nsweep.a = [1]\nsweep.batch = [8]\ndim.length = 5";
        let dims = parse(text, Path::new("")).unwrap().remove(0).dims;
        assert_eq!(dims, [("batch".into(), 8), ("length".into(), 5)].into());
    }

    #[test]
    fn a_mistake_is_named() {
        let wide: Vec<_> = (0..200).collect();
        let wide = format!("path = '{{a}}{{b}}'\nsweep.a = {wide:?}\nsweep.b = {wide:?}");
        let mistakes = [
            ("name = 'a'", "no path"),
            ("path = 'a'\nthread = 1", "unknown field `thread`"),
            ("path = 'a'\nthreads = 0", "a number of threads"),
            ("path = 'a'\nseconds = -1", "positive number of seconds"),
            ("path = 'a'\nsweep.threads = [1]", "write threads = [1, 2]"),
            ("path = 'a'\nshape.x = '{batch}x2'", "not in its sweep"),
            ("path = '{a}'\nsweep.a = []", "no values"),
            (&wide, "at most 10000 jobs"),
        ];
        for (model, cause) in mistakes {
            let message =
                parse(&format!("[[model]]\n{model}"), Path::new("")).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
