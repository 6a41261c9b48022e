//! The model as the user's runtime converts it.

use opscope_ir::Tensor;
use opscope_reports::{Precision, Runtime};

use super::{error_of, results_of};
use crate::runtime::{Deployed, Reach, Recipe};
use crate::workload::Workload;
use crate::{Model, Result, Settings};

pub(crate) struct Conversion<'a> {
    pub runtime: Runtime,
    pub model: &'a Model,
    pub workload: &'a Workload,
    pub settings: &'a Settings,
    /// What the original gives in that runtime, for each request that is compared.
    pub float: &'a [Vec<Tensor>],
}

impl Conversion<'_> {
    /// The converted model, how it was made, and its error. The quantizer takes every op that it can,
    /// which is fastest, unless that passes `--max-error`.
    pub fn to(
        &self,
        precision: Precision,
        keep_in_float: &[String],
    ) -> Result<(Deployed, Recipe, f64)> {
        let attempt = |reach| {
            let recipe = Recipe::new(self.runtime, precision, reach, keep_in_float)?;
            let mut deployed = Deployed::converted(
                self.runtime,
                self.model,
                self.workload,
                self.settings,
                &recipe,
            )?;
            let error = error_of(&results_of(&mut deployed, self.float.len())?, self.float);
            Ok((deployed, recipe, error))
        };
        let first: (_, _, f64) = attempt(Reach::AllOps)?;
        // 4-bit weights are for products alone anyway.
        if precision == Precision::Int4Weights
            || self.settings.max_error.is_none_or(|most| first.2 <= most)
        {
            return Ok(first);
        }
        drop(first);
        attempt(Reach::Products)
    }
}
