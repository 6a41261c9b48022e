//! Loops and branches, for every dialect.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{Op, routine};
use opscope_runtime::{Builder, Error, Lifetime, Result, ValueId, ValueType, VariableId, ensure};

use crate::failure::keep;
use crate::lowerer::Lowerer;
use crate::objects::facts::Facts;
use crate::objects::list::List;
use crate::value::Value;

/// What holds of a value on every path that leads to one point.
#[derive(Clone, Debug, PartialEq)]
enum Form {
    /// It is always this one, which therefore stays constant if it is.
    Same(Value),
    Tensor(TensorType),
    Dynamic,
    List(Facts),
    Tuple(Vec<Form>),
}

impl Form {
    fn join(&self, b: &Builder, value: &Value) -> Result<Form> {
        Ok(match (self, value) {
            (Form::Same(same), _) if same == value => self.clone(),
            (Form::Same(Value::Unknown), _) | (_, Value::Unknown) => Form::Same(Value::Unknown),
            (Form::Same(same), _) => Form::general(b, same)?.join(b, value)?,
            (Form::Tensor(ty), Value::Tensor(other)) if ty == b.graph().ty(*other) => self.clone(),
            (Form::Tensor(_) | Form::Dynamic, Value::Tensor(_) | Value::Dynamic(_)) => {
                Form::Dynamic
            }
            (Form::List(facts), Value::List(_, other)) => Form::List(facts.join(other)),
            (Form::Tuple(forms), Value::Tuple(values)) => {
                // An empty optional lacks the members of a full one.
                let common = forms.len().min(values.len());
                let mut joined = join_all(b, &forms[..common], &values[..common])?;
                for form in forms[common..]
                    .iter()
                    .cloned()
                    .chain(values[common..].iter().cloned().map(Form::Same))
                {
                    joined.push(form.carried(b)?);
                }
                Form::Tuple(joined)
            }
            _ => return Err(Error::invalid("a value is of different kinds on different paths")),
        })
    }

    /// The form in which a value can leave the only path that has it.
    fn carried(self, b: &Builder) -> Result<Form> {
        let is_constant = |value| matches!(b.graph().producer(value).op, Op::Constant(_));
        match self {
            Form::Same(Value::Tensor(value)) if is_constant(value) => Ok(self),
            Form::Same(Value::Resource(_) | Value::Token | Value::Unknown) => Ok(self),
            Form::Same(value) => Form::general(b, &value)?.carried(b),
            Form::Tuple(forms) => forms
                .into_iter()
                .map(|form| form.carried(b))
                .collect::<Result<_>>()
                .map(Form::Tuple),
            general => Ok(general),
        }
    }

    fn general(b: &Builder, value: &Value) -> Result<Form> {
        Ok(match value {
            Value::Tensor(tensor) => Form::Tensor(b.ty(*tensor)),
            Value::Dynamic(_) => Form::Dynamic,
            Value::List(_, facts) => Form::List(facts.clone()),
            Value::Tuple(members) => Form::Tuple(members.iter().cloned().map(Form::Same).collect()),
            _ => return Err(Error::unsupported("a variable or table that is chosen by data")),
        })
    }
}

fn join_all(b: &Builder, forms: &[Form], values: &[Value]) -> Result<Vec<Form>> {
    ensure!(
        forms.len() == values.len(),
        "one path gives {} values, another {}",
        forms.len(),
        values.len()
    );
    forms.iter().zip(values).map(|(form, value)| form.join(b, value)).collect()
}

/// Takes a value of some [`Form`] from one block to another.
enum Carrier {
    Same(Value),
    Tensor(VariableId),
    Dynamic(VariableId),
    List(VariableId, Facts),
    Tuple(Vec<Carrier>),
}

impl Carrier {
    fn all(b: &mut Builder, forms: &[Form]) -> Vec<Carrier> {
        let carrier = |form: &Form| match form.clone() {
            Form::Same(value) => Carrier::Same(value),
            Form::Tensor(ty) => Carrier::Tensor(b.add_variable(ty, Lifetime::Local)),
            Form::Dynamic => Carrier::Dynamic(b.add_variable(ValueType::Object, Lifetime::Local)),
            Form::List(facts) => {
                Carrier::List(b.add_variable(facts.held_type(), Lifetime::Local), facts)
            }
            Form::Tuple(forms) => Carrier::Tuple(Carrier::all(b, &forms)),
        };
        forms.iter().map(carrier).collect()
    }

    fn load(b: &mut Builder, carriers: &[Carrier]) -> Vec<Value> {
        let load = |carrier: &Carrier| match carrier {
            Carrier::Same(value) => value.clone(),
            Carrier::Tensor(variable) => Value::Tensor(b.read(*variable)),
            Carrier::Dynamic(variable) => Value::Dynamic(b.read(*variable)),
            Carrier::List(variable, facts) => Value::List(b.read(*variable), facts.clone()),
            Carrier::Tuple(members) => Value::Tuple(Carrier::load(b, members).into()),
        };
        carriers.iter().map(load).collect()
    }

    fn store(b: &mut Builder, carriers: &[Carrier], values: &[Value]) -> Result<()> {
        for (carrier, value) in carriers.iter().zip(values) {
            match (carrier, value) {
                (Carrier::Dynamic(variable), Value::Tensor(tensor)) => {
                    let object = hold_as(b, *tensor, ValueType::Object);
                    b.write(*variable, object)?;
                }
                (Carrier::List(variable, facts), _) => {
                    let list = List::of(value)?.held_as(b, facts);
                    b.write(*variable, list)?;
                }
                (Carrier::Tensor(v) | Carrier::Dynamic(v), _) => {
                    b.write(*v, value.held()?)?;
                }
                (Carrier::Tuple(members), Value::Tuple(values)) => {
                    Carrier::store(b, members, values)?;
                    members.iter().skip(values.len()).try_for_each(|absent| absent.fill(b))?;
                }
                (Carrier::Same(Value::Unknown), _) => keep(b, value),
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives a member that an empty optional lacks some value, so that it can be passed on.
    fn fill(&self, b: &mut Builder) -> Result<()> {
        match self {
            Carrier::Dynamic(variable) | Carrier::List(variable, _)
                if b.graph().variables[*variable].ty == ValueType::Object =>
            {
                let nothing = b.scalar(DType::Bool, false);
                let object = hold_as(b, nothing, ValueType::Object);
                b.write(*variable, object)
            }
            Carrier::Tuple(members) => members.iter().try_for_each(|member| member.fill(b)),
            _ => Ok(()),
        }
    }
}

/// Moves a tensor into or out of planned memory. Going in, it is reshaped and its type checked.
pub(crate) fn hold_as(b: &mut Builder, tensor: ValueId, ty: ValueType) -> ValueId {
    let wanted = ty.clone();
    let pass = routine(move |tensors| match &wanted {
        ValueType::Tensor(ty) => Ok(vec![tensors[0].reshaped(ty.shape.clone())?]),
        ValueType::Object => Ok(tensors.to_vec()),
    });
    b.routine(pass, &[tensor], vec![ty])[0]
}

/// Lowers a condition or a body, given the values that go round the loop.
pub(crate) type Part<'a, 'm, T> = &'a mut dyn FnMut(&mut Lowerer<'m>, Vec<Value>) -> Result<T>;

impl<'m> Lowerer<'m> {
    /// A while loop. `condition` gives one boolean.
    ///
    /// Every value is first assumed to be invariant. The body is lowered again for as long as it
    /// proves an assumption wrong, so that as much as possible stays constant and of known shape.
    pub fn repeat(
        &mut self,
        initial: Vec<Value>,
        condition: Part<'_, 'm, Value>,
        body: Part<'_, 'm, Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let mut forms: Vec<_> = initial.iter().cloned().map(Form::Same).collect();
        let (start, mut causes) = (self.checkpoint(), Vec::new());
        loop {
            let carriers = Carrier::all(&mut self.b, &forms);
            Carrier::store(&mut self.b, &carriers, &initial)?;
            let (test, step) = (self.b.add_block(), self.b.add_block());
            let outer = self.b.switch_to(step);
            let carried = Carrier::load(&mut self.b, &carriers);
            let next = body(self, carried)?;
            let joined = join_all(&self.b, &forms, &next)?;
            if joined != forms {
                // What fails on known values may only follow from unknown ones in the next try.
                let failures = self.roll_back(start);
                if causes.is_empty() && next.iter().any(Value::is_unknown) {
                    causes = failures;
                }
                forms = joined;
                continue;
            }
            if !causes.is_empty() {
                self.failures.truncate(start.failures);
                self.failures.append(&mut causes);
            }
            Carrier::store(&mut self.b, &carriers, &next)?;

            self.b.switch_to(test);
            let carried = Carrier::load(&mut self.b, &carriers);
            let predicate = condition(self, carried)?;
            // On a synthetic condition the loop might never end.
            let predicate = if predicate == Value::Unknown {
                self.leave_out_from(start.first, "the condition of its loop is unknown");
                self.b.scalar(DType::Bool, false)
            } else {
                self.selector(&predicate, DType::Bool)?
            };
            self.b.switch_to(outer);
            self.b.add_loop(test, predicate, step)?;
            return Ok(Carrier::load(&mut self.b, &carriers));
        }
    }

    /// Runs one of `count` branches: the last if `index` is out of range. A boolean is 0 or 1.
    pub fn choose(
        &mut self,
        index: &Value,
        count: usize,
        branch: &mut dyn FnMut(&mut Lowerer<'m>, usize) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        ensure!(count > 0, "there is no branch");
        let index = self.selector(index, DType::I32)?;
        if let Some(known) = self.b.known(index)?.and_then(|tensor| tensor.get(0)) {
            return branch(self, (known.to_i64() as usize).min(count - 1));
        }
        if count == 1 {
            return branch(self, 0);
        }
        let (outer, mut branches) = (self.b.block(), Vec::new());
        for number in 0..count {
            let block = self.b.add_block();
            self.b.switch_to(block);
            branches.push((block, branch(self, number)?));
        }
        let first: Vec<_> = branches[0].1.iter().cloned().map(Form::Same).collect();
        let forms =
            branches.iter().try_fold(first, |forms, (_, next)| join_all(&self.b, &forms, next))?;
        let carriers = Carrier::all(&mut self.b, &forms);
        for (block, results) in &branches {
            self.b.switch_to(*block);
            Carrier::store(&mut self.b, &carriers, results)?;
        }
        self.b.switch_to(outer);
        self.b.add_case(index, branches.into_iter().map(|(block, _)| block).collect())?;
        Ok(Carrier::load(&mut self.b, &carriers))
    }

    /// Runs `body` if a boolean is true. Its results mean nothing if it is not.
    pub fn when(
        &mut self,
        predicate: ValueId,
        body: &mut dyn FnMut(&mut Lowerer<'m>) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let index = self.b.convert(predicate, DType::I32)?;
        let (skip, run) = (self.b.add_block(), self.b.add_block());
        let (outer, first_inside) = (self.b.switch_to(run), self.b.graph().values.next_key());
        let results = body(self)?;
        self.b.switch_to(outer);
        let mut forms = Vec::new();
        for result in &results {
            forms.push(match result.held() {
                Ok(value) if value >= first_inside => {
                    match self.b.graph().producer(value).op.clone() {
                        Op::Constant(tensor) if result.tensor().is_ok() => {
                            Form::Same(Value::Tensor(self.b.constant(tensor)))
                        }
                        _ => Form::general(&self.b, result)?,
                    }
                }
                _ => Form::Same(result.clone()),
            });
        }
        let carriers = Carrier::all(&mut self.b, &forms);
        self.b.switch_to(run);
        Carrier::store(&mut self.b, &carriers, &results)?;
        self.b.switch_to(outer);
        self.b.add_case(index, vec![skip, run])?;
        Ok(Carrier::load(&mut self.b, &carriers))
    }

    /// A tensor in planned memory, given the type that it must have if its size depends on data.
    pub fn fixed(&mut self, tensor: ValueId, ty: TensorType) -> ValueId {
        if self.b.graph().is_object(tensor) {
            hold_as(&mut self.b, tensor, ty.into())
        } else {
            tensor
        }
    }

    /// A predicate or a branch index, as a scalar in planned memory.
    pub fn selector(&mut self, value: &Value, dtype: DType) -> Result<ValueId> {
        let ty = TensorType::new(dtype, []);
        match value {
            Value::Dynamic(object) => {
                let result = ty.clone();
                let only = routine(move |tensors| {
                    ensure!(tensors[0].count() == 1, "a condition is {}", tensors[0].ty());
                    Ok(vec![opscope_ir::Tensor::from_scalars(result.clone(), tensors[0].scalars())])
                });
                Ok(self.b.routine(only, &[*object], vec![ty.into()])[0])
            }
            // Lowering goes on, to find what else cannot be run.
            Value::Unknown => self.substitute(&(&ty).into()).tensor(),
            other => {
                let scalar = self.b.reshape(other.tensor()?, &[])?;
                self.b.convert(scalar, dtype)
            }
        }
    }
}
