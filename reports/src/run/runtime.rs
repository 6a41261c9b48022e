//! The user's runtime in a run: what is known of it, and the sentences and tables that show it.

use serde::{Deserialize, Serialize};

use crate::analysis::layers::Layer;
use crate::frame::words;
use crate::run::variant::RUNTIME;
use crate::run::{GroupBy, Op, Run, ratio};
use crate::table::{Column, Table};
use crate::text::{duration, integer, percent, shorten};

words! {
    /// A runtime that models are deployed on.
    pub enum Runtime {
        OnnxRuntime = "onnxruntime",
        LiteRt = "litert",
        TensorFlow = "tensorflow",
        Xla = "xla",
    }
}

impl Runtime {
    pub fn product(self) -> &'static str {
        match self {
            Runtime::OnnxRuntime => "ONNX Runtime",
            Runtime::LiteRt => "LiteRT",
            Runtime::TensorFlow => "TensorFlow",
            Runtime::Xla => "XLA",
        }
    }
}

/// What was measured of the user's runtime, as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RuntimeSummary {
    pub name: Runtime,
    /// Empty if a trace does not say.
    pub version: String,
    /// Its times come from a file, and so perhaps from another machine.
    pub traced: bool,
    /// A run with its profiler off; of a trace, with it on.
    pub latency_ms: f64,
    /// A run with its profiler on; `None` if its kernels could not be timed.
    pub instrumented_ms: Option<f64>,
    /// The largest, over the results, of the L2 distance between its result and opscope's, over the
    /// norm of its own. `None` if they could not be compared.
    pub difference: Option<f64>,
}

impl RuntimeSummary {
    /// Such as `LiteRT 2.4.1`.
    pub fn title(&self) -> String {
        format!("{} {}", self.name.product(), self.version).trim_end().into()
    }
}

/// Whose time a picture shows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Whose {
    Ours,
    Runtime,
}

impl Whose {
    pub fn time_ms(self, op: &Op) -> f64 {
        match self {
            Whose::Ours => op.time_ms,
            Whose::Runtime => op.runtime_ms.unwrap_or(0.0),
        }
    }
}

impl Run {
    pub(crate) fn has_runtime_steps(&self) -> bool {
        self.steps.iter().any(|step| step.variant == RUNTIME)
    }

    /// The user's runtime, if it ran on this machine and is not read from a trace.
    pub fn live_runtime(&self) -> Option<&RuntimeSummary> {
        self.summary.runtime.as_ref().filter(|runtime| !runtime.traced)
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.summary.runtime.as_ref().is_some_and(|runtime| runtime.traced)
    }

    /// The time that is nearest to what is deployed.
    pub(crate) fn headline(&self) -> Whose {
        if self.has_runtime_steps() { Whose::Runtime } else { Whose::Ours }
    }

    /// Such as `in LiteRT`.
    pub(crate) fn place_of(&self, whose: Whose) -> String {
        match (whose, &self.summary.runtime) {
            (Whose::Runtime, Some(runtime)) => format!("in {}", runtime.name.product()),
            _ => "as written, on opscope's kernels".into(),
        }
    }

    /// The least that the machine allows for a run, if it is known for every op that ran.
    pub(crate) fn least_ms(&self) -> Option<f64> {
        self.ops.iter().filter(|op| !op.skipped).map(|op| op.least_ms).sum()
    }

    /// The runtime's latency, against opscope's and the machine's limit.
    pub(crate) fn runtime_sentence(&self) -> Option<String> {
        let runtime = self.summary.runtime.as_ref()?;
        let (title, latency) = (runtime.title(), duration(runtime.latency_ms));
        if runtime.traced {
            return Some(format!(
                "In the trace, {title} takes {latency} with its profiler on. That may be another \
                 machine, so its times are not set against opscope's or against this machine's limit."
            ));
        }
        let (fused, partial) = (duration(self.summary.fused_ms), self.partial_time());
        let least = self.least_ms().map(|ms| {
            format!(", and this machine allows no less than about {}{partial}", duration(ms))
        });
        Some(format!(
            "{title} takes {latency}. opscope's kernels take {fused}{partial}{}.",
            least.unwrap_or_default()
        ))
    }

    /// Where the runtime loses most. `layers` are single ones.
    pub(crate) fn layer_sentence(&self, layers: &[Layer]) -> Option<String> {
        let first = layers.first()?;
        let place = [&first.types, &first.source].map(|text| shorten(text, 60));
        let place: Vec<_> = place.into_iter().filter(|text| !text.is_empty()).collect();
        let name = match shorten(&first.key, 80) {
            key if place.is_empty() => format!("{key}, which is tied to no op of the model"),
            key => format!("{key} ({})", place.join(", ")),
        };
        let time = duration(first.runtime_ms);
        Some(match (first.gain_ms, first.fused_ms) {
            (None, _) => format!("Its slowest layer is {name}, with {time}."),
            (Some(..=0.0), _) => "It is as fast as opscope's kernels on every layer.".into(),
            (Some(_), ours) => {
                let ours = ours.map(|ms| format!(", where opscope takes {}", duration(ms)));
                format!("It could gain most on {name}: {time}{}.", ours.unwrap_or_default())
            }
        })
    }

    /// How the runtime's kernels add up to its run. `layers` are all of them, in any grouping.
    pub(crate) fn runtime_method_line(&self, layers: &[Layer]) -> Option<String> {
        let runtime = self.summary.runtime.as_ref()?;
        let agreement = runtime.difference.map(|share| match share {
            0.0 => " Its results equal opscope's.".into(),
            _ => format!(" Its results differ from opscope's by {share:.0e} of their size."),
        });
        let (profiled_ms, all_ms) = (runtime.instrumented_ms?, Layer::total(layers).runtime_ms);
        let tied_ms: f64 = self.ops.iter().filter_map(|op| op.runtime_ms).sum();
        Some(format!(
            "With its profiler on, a run of {} takes {}. Its kernels take {}, of which {} is tied to the model's ops.{}",
            runtime.name.product(),
            duration(profiled_ms),
            duration(all_ms),
            percent(ratio(tied_ms, all_ms)),
            agreement.unwrap_or_default(),
        ))
    }

    pub(crate) fn layers_table(&self, by: GroupBy, layers: &[Layer], top: usize) -> Table {
        let key = match by {
            GroupBy::Type | GroupBy::Shape => "Op types",
            GroupBy::Op => "Layer",
            GroupBy::Scope => "Scope",
            GroupBy::Source => "Source line",
        };
        let product = self.summary.runtime.as_ref().map_or("", |runtime| runtime.name.product());
        let mut table = Table::new([
            Column::name(key),
            Column::name("Op types").optional(),
            Column::name("Source").optional(),
            Column::number(product),
            Column::number(if self.is_traced() { "opscope, here" } else { "opscope" }),
            Column::number("Least"),
            Column::number("Could gain").optional(),
            Column::number("Share").optional(),
            Column::number("Layers").optional(),
            Column::name("Its kernels").optional(),
        ]);
        let all_ms = Layer::total(layers).runtime_ms;
        for layer in Layer::with_rest(layers, top) {
            let time = |ms: Option<f64>| ms.map(duration).unwrap_or_default();
            table.row([
                layer.key,
                layer.types,
                layer.source,
                duration(layer.runtime_ms),
                time(layer.fused_ms),
                time(layer.least_ms),
                time(layer.gain_ms),
                percent(ratio(layer.runtime_ms, all_ms)),
                if by == GroupBy::Op || layer.count == 0 {
                    String::new()
                } else {
                    integer(layer.count)
                },
                layer.kernels,
            ]);
        }
        table
    }
}
