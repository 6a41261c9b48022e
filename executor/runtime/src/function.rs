//! A small graph as a function of tensors, for routines that call back into the core.

use opscope_ir::Tensor;

use crate::machine::Machine;
use crate::{Datum, Environment, Graph, Plan, PlanKind, Result, ensure, rewrite};

/// A graph without persistent variables, planned once and called many times.
pub struct Function {
    plan: Plan,
    machine: Machine,
}

impl Function {
    /// Every call must get the same environment.
    pub fn new(mut graph: Graph, environment: &Environment) -> Result<Function> {
        rewrite::rewrite(&mut graph, PlanKind::AsWritten)?;
        Function::without_rewrites(graph, environment)
    }

    pub(crate) fn without_rewrites(graph: Graph, environment: &Environment) -> Result<Function> {
        let (plan, mut machine) = (Plan::new(graph, environment, 0)?, Machine::new(environment)?);
        machine.fit(&plan, environment)?;
        Ok(Function { plan, machine })
    }

    /// `arguments` has one tensor for each input of the graph.
    pub fn call(&mut self, arguments: &[Tensor], environment: &Environment) -> Result<Vec<Datum>> {
        let inputs = &self.plan.graph.inputs;
        ensure!(arguments.len() == inputs.len(), "expected {} arguments", inputs.len());
        for ((id, input), argument) in inputs.iter().zip(arguments) {
            ensure!(input.ty == *argument.ty(), "expected {}, found {}", input.ty, argument.ty());
            self.machine.inputs[id] = environment.dense_bytes(argument)?;
        }
        if environment.meter.is_on() {
            let costs = self.machine.run_counting(&self.plan, environment)?;
            costs.values().for_each(|&cost| environment.meter.add(cost));
        } else {
            self.machine.run(&self.plan, environment, |_, _| Ok(()))?;
        }
        self.machine.load(&self.plan.results, environment)
    }
}
