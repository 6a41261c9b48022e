//! A graph with values for its inputs, its variables, and the memory that its plans share.

use std::time::Duration;

use cranelift_entity::{EntityRef, SecondaryMap};
use opscope_ir::{Scalar, Tensor};

use crate::bind::State;
use crate::machine::Machine;
use crate::plan::{Code, Slot};
use crate::runaway::Watch;
use crate::{
    Change, Costs, Datum, Environment, Graph, InputId, OriginId, Plan, PlanKind, Result, Role,
    ValueId, ensure, rewrite,
};

pub struct Session {
    graph: Graph,
    /// The variables before the first step.
    initial: State,
    machine: Machine,
    environment: Environment,
    watch: Option<Watch>,
}

impl Session {
    /// Runs the graph's set-up. `values` has one tensor for each of its inputs.
    pub fn new(graph: &Graph, values: Vec<Tensor>, environment: Environment) -> Result<Session> {
        ensure!(values.len() == graph.inputs.len(), "expected {} inputs", graph.inputs.len());
        for (input, value) in graph.inputs.values().zip(&values) {
            ensure!(input.ty == *value.ty(), "{} is {}, not {}", input.name, input.ty, value.ty());
        }
        let mut state = graph.initial_state(|input| values[input.index()].clone());
        if !graph.blocks[Graph::SETUP].nodes.is_empty() {
            let (setup, written) = graph.setup();
            let mut session = Session::bound(setup, &values, state.clone(), environment)?;
            let plan = session.plan(PlanKind::AsWritten)?;
            session.run(&plan, |_| ())?;
            let results = session.machine.load(&plan.results, &session.environment)?;
            written.into_iter().zip(results).for_each(|(id, value)| state[id] = Some(value));
            return Session::bound(graph.clone(), &values, state, session.environment);
        }
        Session::bound(graph.clone(), &values, state, environment)
    }

    fn bound(
        mut graph: Graph,
        values: &[Tensor],
        mut initial: State,
        environment: Environment,
    ) -> Result<Session> {
        graph.bind(|input| values[input.index()].clone(), &mut initial);
        let mut machine = Machine::new(&environment)?;
        for ((id, input), value) in graph.inputs.iter().zip(values) {
            if matches!(input.role, Role::Argument | Role::Substitute) {
                machine.inputs[id] = environment.dense_bytes(value)?;
            }
        }
        Ok(Session { graph, initial, machine, environment, watch: None })
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// With its constants bound.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Rewrites the graph, chooses kernels and packs weights. The variables start again.
    pub fn plan(&mut self, kind: PlanKind) -> Result<Plan> {
        self.plan_of(self.graph.clone(), kind)
    }

    /// The fused plan of the model as it would be after a change.
    pub fn plan_changed(&mut self, change: &Change) -> Result<Plan> {
        let mut graph = self.graph.clone();
        let argument = |id: InputId| {
            self.environment.tensor(&self.graph.inputs[id].ty, self.machine.inputs[id].clone())
        };
        let donated = graph.apply(change, argument)?;
        let mut plan = self.plan_of(graph, PlanKind::Fused)?;
        plan.donated = donated;
        self.reset(&plan)?;
        Ok(plan)
    }

    /// The plan of an edited copy of [`Session::graph`].
    pub fn plan_of(&mut self, mut graph: Graph, kind: PlanKind) -> Result<Plan> {
        let rewrites = rewrite::rewrite(&mut graph, kind)?;
        let mut plan = Plan::new(graph, &self.environment, self.machine.held_bytes())?;
        plan.rewrites = rewrites;
        self.machine.fit(&plan, &self.environment)?;
        // Refused now, and not after a long run, if its results could not be taken out.
        let copied = plan.results.iter().filter(|(slot, _)| matches!(slot, Slot::Arena(_)));
        let bytes = copied.map(|(_, ty)| ty.byte_size()).fold(0, usize::saturating_add);
        self.environment.check_memory(bytes)?;
        self.reset(&plan)?;
        Ok(plan)
    }

    /// Gives the variables, and so the random state, the values that they had before the first step.
    pub fn reset(&mut self, plan: &Plan) -> Result<()> {
        for &(variable, input) in &plan.donated {
            let value = self.machine.inputs[input].clone();
            self.machine.arena[plan.variables[variable].clone()].copy_from_slice(&value);
        }
        for (id, value) in self.initial.iter() {
            match value {
                Some(Datum::Tensor(tensor))
                    if self.graph.variables[id].ty != crate::ValueType::Object =>
                {
                    let bytes = self.environment.dense_bytes(tensor)?;
                    self.machine.arena[plan.variables[id].clone()].copy_from_slice(&bytes);
                }
                object if id.index() < self.machine.objects.len() => {
                    self.machine.objects[id.index()] = object.clone();
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Changes an argument for the runs to come.
    pub fn feed(&mut self, id: InputId, value: &Tensor) -> Result<()> {
        let input = &self.graph.inputs[id];
        ensure!(input.role == Role::Argument, "{} is constant, and cannot change", input.name);
        ensure!(input.ty == *value.ty(), "{} is {}, not {}", input.name, input.ty, value.ty());
        self.machine.inputs[id] = self.environment.dense_bytes(value)?;
        Ok(())
    }

    /// Runs one of this session's plans once. `observer` gets the index of each step that finishes.
    pub fn run(&mut self, plan: &Plan, mut observer: impl FnMut(usize)) -> Result<()> {
        let Some(mut watch) = self.watch.take() else {
            return self.machine.run(plan, &self.environment, |step, _| {
                observer(step);
                Ok(())
            });
        };
        self.machine.run(plan, &self.environment, |step, _| {
            observer(step);
            watch.after(plan, step)
        })
    }

    /// Makes the next run end with [`crate::Error::Runaway`] if the `synthetic` inputs steer a loop that
    /// has no bound, and it goes on for long past `patience`. `graph` is the session's, as lowered.
    pub fn watch_loops(&mut self, graph: &Graph, synthetic: Vec<InputId>, patience: Duration) {
        self.watch = Watch::new(graph, synthetic, patience);
    }

    /// What each source op costs in one whole run, given how often each step ran. If the work of a step
    /// depends on data, the plan is run once more to count it.
    pub fn costs(&mut self, plan: &Plan, step_calls: &[u64]) -> Result<Costs> {
        let is_unknown =
            |code: &Code| matches!(code, Code::Routine { routine, .. } if routine.work().is_none());
        if !plan.code.iter().any(is_unknown) {
            return Ok(plan.total_costs(step_calls, &Default::default()));
        }
        self.reset(plan)?;
        self.machine.run_counting(plan, &self.environment)
    }

    /// The results of the plan that ran last.
    pub fn results(&self, plan: &Plan) -> Result<Vec<Tensor>> {
        let results = self.machine.load(&plan.results, &self.environment)?;
        results.iter().map(|result| result.tensor().cloned()).collect()
    }

    /// Runs both plans from the initial state, and finds the first source op for which the second
    /// computes a value that differs by more than `tolerance`, relative to its magnitude.
    pub fn first_divergence(
        &mut self,
        plans: [&Plan; 2],
        tolerance: f64,
    ) -> Result<Option<OriginId>> {
        let mut expected = SecondaryMap::<ValueId, Option<Digest>>::new();
        self.digests(plans[0])?
            .into_iter()
            .for_each(|(value, digest)| expected[value] = Some(digest));
        let differs = |(value, digest): &(ValueId, Digest)| {
            expected[*value].is_some_and(|expected| !expected.is_close_to(*digest, tolerance))
        };
        let first = self.digests(plans[1])?.into_iter().find(differs);
        Ok(first.map(|(value, _)| self.graph.producer(value).origin))
    }

    /// A digest of each value of the original graph, from the first time that it is computed.
    fn digests(&mut self, plan: &Plan) -> Result<Vec<(ValueId, Digest)>> {
        self.reset(plan)?;
        let (mut digests, mut seen) = (Vec::new(), vec![false; plan.steps.len()]);
        self.machine.run(plan, &self.environment, |step, machine| {
            if let (Some(node), Code::Kernel { outputs, .. }) =
                (plan.steps[step].node, &plan.code[step])
                && !std::mem::replace(&mut seen[step], true)
            {
                let values = plan.graph[node].outputs.iter().zip(outputs);
                for (&value, range) in
                    values.filter(|(value, _)| self.graph.values.is_valid(**value))
                {
                    let dtype = plan.graph.ty(value).dtype;
                    let elements = machine.arena[range.clone()].chunks(dtype.size());
                    digests.push((
                        value,
                        Digest::of(elements.map(|e| Scalar::read(dtype, e).to_f64())),
                    ));
                }
            }
            Ok(())
        })?;
        Ok(digests)
    }
}

/// What can be compared of two tensors without keeping either, whatever their layouts.
#[derive(Clone, Copy, Debug, Default)]
struct Digest {
    sum: f64,
    magnitude: f64,
    not_finite: usize,
}

impl Digest {
    fn of(values: impl Iterator<Item = f64>) -> Digest {
        values.fold(Digest::default(), |digest, value| match value.is_finite() {
            true => Digest {
                sum: digest.sum + value,
                magnitude: digest.magnitude + value.abs(),
                ..digest
            },
            false => Digest { not_finite: digest.not_finite + 1, ..digest },
        })
    }

    fn is_close_to(self, other: Digest, tolerance: f64) -> bool {
        let distance = (self.sum - other.sum).abs().max((self.magnitude - other.magnitude).abs());
        self.not_finite == other.not_finite && distance <= tolerance * self.magnitude
    }
}
