use std::sync::Arc;

use fastrand::Rng;
use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::{
    Builder, Environment, Graph, Input, InputId, Lifetime, Origin, Plan, PlanKind, Result, Role,
    Session, ValueId, VariableId,
};

/// A graph under construction, with values for its inputs.
pub struct Model {
    pub b: Builder,
    pub random: Rng,
    values: Vec<Tensor>,
}

pub struct Outcome {
    pub plan: Plan,
    pub results: Vec<Tensor>,
}

impl Model {
    pub fn new(seed: u64) -> Model {
        Model { b: Builder::default(), random: Rng::with_seed(seed), values: Vec::new() }
    }

    /// Starts a source op.
    pub fn op(&mut self, name: &str) -> &mut Builder {
        let origin = self.b.add_origin(Origin::new(name.into(), self.b.block()));
        self.b.set_origin(origin);
        &mut self.b
    }

    fn numbers(&mut self, shape: &[usize]) -> Tensor {
        let ty = TensorType::new(DType::F32, shape);
        let numbers: Vec<_> = (0..ty.count()).map(|_| self.random.f32() * 2.0 - 1.0).collect();
        Tensor::from_scalars(ty, numbers)
    }

    fn input(&mut self, value: Tensor, role: Role) -> InputId {
        let (name, ty) = (format!("arg{}", self.values.len()).into(), value.ty().clone());
        self.values.push(value);
        self.b.add_input(Input { name, aliases: Vec::new(), ty, role, stored: None })
    }

    pub fn given(&mut self, value: Tensor) -> ValueId {
        let input = self.input(value, Role::Argument);
        self.b.input(input)
    }

    pub fn argument(&mut self, shape: &[usize]) -> ValueId {
        let value = self.numbers(shape);
        self.given(value)
    }

    pub fn constant(&mut self, shape: &[usize]) -> ValueId {
        let value = self.numbers(shape);
        self.op("Const").constant(value)
    }

    pub fn variable(&mut self, shape: &[usize]) -> VariableId {
        let value = self.numbers(shape);
        let (ty, input) = (value.ty().clone(), self.input(value, Role::Variable));
        self.b.add_variable(ty, Lifetime::Persistent(Some(input)))
    }

    pub fn session(self, results: &[ValueId], threads: usize) -> Result<Session> {
        Ok(self.start(results, Environment::new(threads, 1 << 30, Arc::default()))?.1)
    }

    pub fn start(self, results: &[ValueId], environment: Environment) -> Result<(Graph, Session)> {
        let graph = self.b.finish(results.to_vec());
        let session = Session::new(&graph, self.values, environment)?;
        Ok((graph, session))
    }

    /// `while test(x) { x = next(x) }`, which gives the last `x`.
    pub fn repeat(
        &mut self,
        start: ValueId,
        test: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
        next: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let b = self.op("While");
        let (own, carried) = (b.origin(), b.add_variable(b.ty(start), Lifetime::Local));
        b.write(carried, start)?;
        let (condition, body) = (b.add_block(), b.add_block());
        let (outer, x) = (b.switch_to(condition), b.read(carried));
        let predicate = test(self.op("Test"), x)?;
        self.b.switch_to(body);
        let b = self.op("Body");
        let x = b.read(carried);
        let x = next(b, x)?;
        b.write(carried, x)?;
        b.switch_to(outer);
        b.set_origin(own);
        b.add_loop(condition, predicate, body)?;
        Ok(b.read(carried))
    }

    /// The second step of the as-written plan, and of the fused one.
    pub fn run(self, results: &[ValueId]) -> Result<[Outcome; 2]> {
        let mut session = self.session(results, 1)?;
        let mut outcome = |kind| -> Result<Outcome> {
            let plan = session.plan(kind)?;
            (0..2).try_for_each(|_| session.run(&plan, |_| ()))?;
            Ok(Outcome { results: session.results(&plan)?, plan })
        };
        Ok([outcome(PlanKind::AsWritten)?, outcome(PlanKind::Fused)?])
    }
}

/// Whether two lists of tensors agree to four digits of their largest elements.
pub fn agree(first: &[Tensor], second: &[Tensor]) -> bool {
    let is_close = |(first, second): (&Tensor, &Tensor)| {
        let largest = first.to_f64s().into_iter().map(f64::abs).fold(1.0, f64::max);
        let mut pairs = first.to_f64s().into_iter().zip(second.to_f64s());
        first.ty() == second.ty()
            && largest.is_finite()
            && pairs.all(|(a, b)| (a - b).abs() <= 1e-4 * largest)
    };
    first.len() == second.len() && first.iter().zip(second).all(is_close)
}
