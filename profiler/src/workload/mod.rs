//! A model that is ready to run: lowered, with a value for every input.

mod gaps;
mod given;
mod refusal;
mod requests;

use std::path::Path;
use std::time::{Duration, Instant};

use cranelift_entity::EntityRef;
use opscope_datasets::{Usage, synthesise, usages};
use opscope_ir::{Name, Tensor};
use opscope_lower::Lowered;
use opscope_reports::Note;
use opscope_runtime::{Environment, Graph, Input, InputId, Plan, Role, Session};

use self::given::{Given, match_inputs};
use self::refusal::refuse_failures;
pub(crate) use self::refusal::refuse_stand_ins;
use self::requests::cycle;
use crate::stats::parameters::{freeze_weights, stored, unstored};
use crate::{Error, Model, Result, Settings};

/// How long a loop that synthetic values steer may go on before it is suspect.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Workload {
    /// As lowered, before any rewrite.
    pub graph: Graph,
    pub entry: Name,
    pub session: Session,
    pub notes: Vec<Note>,
    /// With several requests, the arguments of each. Runs take them in turn.
    pub requests: Vec<Vec<(InputId, Tensor)>>,
    /// One for each input of the graph.
    pub values: Vec<Tensor>,
    /// The synthetic inputs that stand for a part of the model: its weights, or a skipped op's results.
    pub stand_ins: Vec<InputId>,
    /// The names that `--dim` can bind.
    pub dimensions: Vec<Name>,
    pub has_synthetic_values: bool,
    runs: usize,
}

impl Workload {
    pub fn new(model: &Model, settings: &Settings) -> Result<Workload> {
        let mut environment = Environment::new(
            settings.thread_count(),
            settings.memory_limit(),
            settings.stop.clone(),
        );
        environment.release_sources = opscope_import::release_mapped_pages;
        let mut options = settings.lowering();
        options.folder = Path::new(&model.name).parent().map(Path::to_owned).unwrap_or_default();
        let in_model = |error: opscope_runtime::Error| Error::from(error).in_file(&model.name);
        let entry = opscope_lower::entry_name(&model.module, &options).map_err(in_model)?;
        let mut given = Given::read(settings, &entry, &environment)?;
        options.given_strings = given.strings();
        if given.has_listed_numbers() {
            options.given = given.types();
            let untyped = opscope_lower::lower(&model.module, &options).map_err(in_model)?;
            given.type_listed_numbers(&untyped, settings)?;
        }
        options.given = given.types();
        let lowered = opscope_lower::lower(&model.module, &options).map_err(in_model)?;
        refuse_failures(&lowered, settings).map_err(|error| error.in_file(&model.name))?;
        let Lowered { mut graph, entry, notices, mut stand_ins, dimensions, .. } = lowered;
        given.close_gaps(&graph)?;
        let mut warnings = [model.warnings.clone(), notices, given.warnings.clone()].concat();

        if !settings.precisions.is_empty()
            && settings.freeze.is_empty()
            && settings.freeze_except.is_empty()
        {
            warnings.extend(freeze_weights(&mut graph, &stored(&model.module)).then(|| {
                "Only constant weights can be narrow, so the arguments that look like weights are constants in every plan.".into()
            }));
        }

        let requests = given.requests(&graph)?;
        let given = match_inputs(&graph, &requests[0], &mut warnings)?;
        let requests = cycle(&graph, &requests, &given)?;
        let is_missing =
            |id: &InputId| !given.contains_key(id) && graph.inputs[*id].stored.is_none();
        let synthetic: Vec<_> = graph.inputs.keys().filter(is_missing).collect();
        let bytes = synthetic.iter().map(|&id| graph.inputs[id].ty.byte_size());
        environment.check_memory(bytes.fold(0, usize::saturating_add)).map_err(in_model)?;
        let usages = usages(&graph);
        let value = |(id, input): (InputId, &Input)| match given.get(&id).or(input.stored.as_ref())
        {
            Some(tensor) => Ok(tensor.clone()),
            None => synthesise(
                &graph,
                input,
                usages[id],
                settings.seed.rotate_left(32) ^ id.index() as u64,
                &environment,
            ),
        };
        let values: Vec<_> = graph
            .inputs
            .iter()
            .map(value)
            .collect::<opscope_runtime::Result<_>>()
            .map_err(in_model)?;

        let mut notes: Vec<_> =
            warnings.into_iter().map(|message| Note::Warning { message }).collect();
        let names = synthetic.iter().map(|&id| graph.inputs[id].name.to_string()).collect();
        notes.extend(
            (!synthetic.is_empty()).then_some(Note::SyntheticInputs { names, seed: settings.seed }),
        );
        // Beside the weights that a file stores, arguments such as a KV cache only look like more.
        let lacks_weights = |_: &Note| !unstored(&graph, &stored(&model.module)).is_empty();
        notes.extend(freezing_hint(&graph, |id| usages[id]).filter(lacks_weights));
        stand_ins.retain(|id| !given.contains_key(id));
        let dimensions = dimensions.into_iter().map(|(name, _)| name).collect();
        let mut session = Session::new(&graph, values.clone(), environment).map_err(in_model)?;
        let has_synthetic_values = !synthetic.is_empty();
        session.watch_loops(&graph, synthetic, PATIENCE);
        Ok(Workload {
            graph,
            entry,
            session,
            notes,
            requests,
            values,
            stand_ins,
            dimensions,
            has_synthetic_values,
            runs: 0,
        })
    }

    pub fn request_count(&self) -> usize {
        self.requests.len().max(1)
    }

    /// Gives the arguments the values of the next request, if there are several.
    pub fn feed_next(&mut self) -> Result<()> {
        if !self.requests.is_empty() {
            for (input, tensor) in &self.requests[self.runs % self.requests.len()] {
                self.session.feed(*input, tensor)?;
            }
        }
        self.runs += 1;
        Ok(())
    }

    /// Makes the first request the next.
    pub fn rewind(&mut self) {
        self.runs = 0;
    }

    /// Prepares a run that starts from the initial state, and whose prints nobody reads.
    pub fn restart(&mut self, plan: &Plan) -> Result<()> {
        self.session.environment().take_prints();
        self.session.reset(plan)?;
        self.feed_next()
    }

    /// Times one run from the initial state.
    pub fn time(&mut self, plan: &Plan) -> Result<Duration> {
        self.restart(plan)?;
        let start = Instant::now();
        self.session.run(plan, |_| ())?;
        Ok(start.elapsed())
    }
}

/// The flags that make constants of the arguments that look like weights.
fn freezing_hint(graph: &Graph, usage: impl Fn(InputId) -> Usage) -> Option<Note> {
    const MOST_FLAGS: usize = 4;
    let arguments = graph.inputs.iter().filter(|(_, input)| input.role == Role::Argument);
    let (weights, data): (Vec<_>, Vec<_>) =
        arguments.partition(|(id, _)| usage(*id).is_parameter());
    weights.iter().find(|(id, _)| matches!(usage(*id), Usage::Weight { .. }))?;
    let flags = |flag: &str, inputs: &[(InputId, &Input)]| {
        let quoted = inputs.iter().filter_map(|(_, input)| shlex::try_quote(&input.name).ok());
        quoted.map(|name| format!("{flag} {name}")).collect::<Vec<_>>().join(" ")
    };
    let flag = match data.len() {
        1..=MOST_FLAGS if data.len() < weights.len() => flags("--freeze-except", &data),
        _ if weights.len() <= MOST_FLAGS => flags("--freeze", &weights),
        _ => "--freeze with a pattern for their names".into(),
    };
    Some(Note::FreezeWeights { count: weights.len() as u64, flag })
}

/// A caveat if any result holds a NaN or an infinity.
pub(crate) fn finiteness(graph: &Graph, results: &[Tensor]) -> Option<Note> {
    let is_suspect = |tensor: &Tensor| match tensor.values::<f32>() {
        Some(values) => !values.iter().all(|value| value.is_finite()),
        None => {
            !tensor.dtype().is_integer()
                && !tensor.scalars().all(|value| value.to_complex().is_finite())
        }
    };
    let suspect = results.iter().enumerate().filter(|(_, tensor)| is_suspect(tensor));
    let outputs: Vec<_> = suspect.map(|(index, _)| graph.result_key(index)).collect();
    (!outputs.is_empty()).then_some(Note::NonFinite { outputs })
}
