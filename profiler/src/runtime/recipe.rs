//! The lines of Python that convert a model with its runtime's own quantizer.

use opscope_import::onnx::NODE_NAME;
use opscope_reports::{Precision, Runtime};
use opscope_runtime::Origin;

use crate::{Error, ErrorKind, Result};

/// Which ops a quantizer may convert.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    AllOps,
    /// The layers that opscope converts, and so knows the errors of.
    Products,
}

pub(crate) struct Recipe {
    /// A whole program, which is run as it is stored.
    pub script: String,
    /// Its name in a run folder, and that of the model that it writes.
    pub script_file: String,
    pub model_file: String,
}

impl Recipe {
    /// `keep_in_float` has names from [`quantizers_name`].
    pub fn new(
        runtime: Runtime,
        precision: Precision,
        reach: Reach,
        keep_in_float: &[String],
    ) -> Result<Recipe> {
        let (template, extension) = match (runtime, precision) {
            (Runtime::TensorFlow | Runtime::Xla, _) | (_, Precision::Bf16) => {
                let product = runtime.product();
                let message = format!("{product} has no tool that converts a model to {precision}");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            (Runtime::OnnxRuntime, _) => (include_str!("driver/convert_onnxruntime.py"), "onnx"),
            (Runtime::LiteRt, _) => (include_str!("driver/convert_litert.py"), "tflite"),
        };
        // A string of JSON is one of Python too.
        let names = serde_json::to_string_pretty(keep_in_float).map_err(Error::invalid)?;
        let only_products = if reach == Reach::Products { "True" } else { "False" };
        let script = template
            .replacen("PRODUCTS = False", &format!("PRODUCTS = {only_products}"), 1)
            .replacen("PRECISION = \"int8\"", &format!("PRECISION = \"{precision}\""), 1)
            .replacen("list[str] = []", &format!("list[str] = {names}"), 1);
        Ok(Recipe {
            script,
            script_file: format!("convert-{precision}.py"),
            model_file: format!("model-{precision}.{extension}"),
        })
    }
}

/// What a quantizer calls an op. An ONNX node without a name goes by its first result.
pub(crate) fn quantizers_name(origin: &Origin) -> Option<String> {
    let source = origin.source.as_ref()?;
    let (module, op) = (&source.module, &source.module[source.op]);
    match op.attributes.str(NODE_NAME) {
        Some("") => {
            module.locations.name(module[*op.results.first()?].location).map(ToString::to_string)
        }
        Some(name) => Some(name.to_owned()),
        None => origin.name().map(ToString::to_string),
    }
}
