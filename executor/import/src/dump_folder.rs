//! The folders that `--xla_dump_to` and `JAX_DUMP_IR_TO` fill with a file for each compilation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// JAX compiles each array operation outside `jit` on its own, and names the module after it.
/// These are the ones with which programs make, convert and inspect their inputs.
const HOUSEKEEPING: &[&str] = &[
    "add",
    "arange",
    "broadcast_in_dim",
    "concatenate",
    "convert_element_type",
    "copy",
    "divide",
    "dynamic_slice",
    "gather",
    "iota",
    "multiply",
    "reshape",
    "slice",
    "squeeze",
    "stage",
    "subtract",
    "transpose",
    "true_divide",
    "_bernoulli",
    "_identity_fn",
    "_multi_slice",
    "_normal",
    "_randint",
    "_threefry_fold_in",
    "_threefry_seed",
    "_threefry_split",
    "_truncated_normal",
    "_uniform",
    "_unstack",
];

/// The stages of a module that are taken, the first by preference.
const STAGES: [&str; 3] =
    [".before_optimizations.txt", "_after_optimizations.txt", "_compile.mlir"];

const LISTED: usize = 12;

struct Dump {
    file: String,
    name: String,
    bytes: u64,
}

/// The number of the compilation, the module's name and the stage, from a name such as
/// `module_0004.jit_f.before_optimizations.txt` or `jax_ir0000_jit_f_compile.mlir`.
fn parts(file: &str) -> Option<(&str, &str, usize)> {
    let file = file.strip_suffix(".gz").unwrap_or(file);
    let stage = STAGES.iter().position(|ending| file.ends_with(ending))?;
    let stem = file.strip_suffix(STAGES[stage])?;
    let (number, name) = match stem.strip_prefix("jax_ir") {
        Some(rest) => rest.split_once('_')?,
        None => stem.split_once("module_")?.1.split_once('.')?,
    };
    Some((number, name.split('.').next()?, stage))
}

/// The file of the folder's one real module, and a sentence that says so; `None` if it is no dump.
pub(crate) fn only_module(folder: &Path) -> Result<Option<(PathBuf, String)>> {
    let mut stages = BTreeMap::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy().into_owned();
        if let Some((number, name, stage)) = parts(&file) {
            let (key, name) = ((number.to_owned(), name.to_owned(), stage), name.to_owned());
            stages.insert(key, Dump { file, name, bytes: entry.path().metadata()?.len() });
        }
    }
    let mut stages = Vec::from_iter(stages);
    stages.dedup_by(|(later, _), (first, _)| (&later.0, &later.1) == (&first.0, &first.1));
    let mut dumps: Vec<_> = stages.into_iter().map(|(_, dump)| dump).collect();
    let is_real = |dump: &Dump| !HOUSEKEEPING.contains(&dump.name.trim_start_matches("jit_"));
    dumps.sort_by_key(|dump| std::cmp::Reverse((is_real(dump), dump.bytes)));
    match &dumps[..] {
        [] => Ok(None),
        [only, others @ ..] if others.is_empty() || is_real(only) && !is_real(&others[0]) => {
            let notice = format!("Of this dump, {} is read.", only.file.escape_debug());
            Ok(Some((folder.join(&only.file), notice)))
        }
        _ => {
            let mut message = format!("this dump has {} modules; give one of them:", dumps.len());
            for Dump { file, bytes, .. } in dumps.iter().take(LISTED) {
                let path = folder.join(file).display().to_string().replace(char::is_control, " ");
                message += &format!("\n  {path} ({} kB)", bytes.div_ceil(1000));
            }
            if dumps.len() > LISTED {
                message += &format!("\n  and {} more", dumps.len() - LISTED);
            }
            Err(Error::Invalid(message))
        }
    }
}
