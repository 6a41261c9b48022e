//! The memory of a run, and the one loop that runs a plan.

use std::ops::Range;

use bytes::Bytes;
use cranelift_entity::SecondaryMap;
use opscope_ir::TensorType;

use crate::allowance::Allocation;
use crate::ops::{Datum, Io, Kernel, Routine};
use crate::plan::{Code, Slot};
use crate::{Environment, Error, InputId, Plan, Result, ensure};

pub(crate) struct Machine {
    pub arena: Allocation,
    scratch: Allocation,
    pub inputs: SecondaryMap<InputId, Bytes>,
    /// A variable's object has the variable's number.
    pub objects: Vec<Option<Datum>>,
    spare: Borrows<'static>,
}

/// The memory of one step. The lists are empty between steps, and kept so that no run allocates.
#[derive(Default)]
struct Borrows<'a> {
    read: Vec<&'a [u8]>,
    written: Vec<&'a mut [u8]>,
    /// The parts of the arena around what is written, with their offsets.
    gaps: Vec<(usize, &'a [u8])>,
}

impl Machine {
    pub fn new(environment: &Environment) -> Result<Machine> {
        let (arena, scratch) = (environment.allocate(0)?, environment.allocate(0)?);
        Ok(Machine {
            arena,
            scratch,
            inputs: SecondaryMap::new(),
            objects: Vec::new(),
            spare: Borrows::default(),
        })
    }

    /// The memory that a further plan can share.
    pub fn held_bytes(&self) -> usize {
        self.arena.len() + self.scratch.len()
    }

    /// Makes room for a plan. The arena may lose its contents.
    pub fn fit(&mut self, plan: &Plan, environment: &Environment) -> Result<()> {
        let needs = [(&mut self.arena, plan.arena_bytes), (&mut self.scratch, plan.scratch_bytes)];
        for (buffer, bytes) in needs.into_iter().filter(|(buffer, bytes)| buffer.len() < *bytes) {
            // Freed first, so that the two are never held together.
            *buffer = environment.allocate(0)?;
            *buffer = environment.allocate(bytes)?;
        }
        self.objects.resize(self.objects.len().max(plan.objects), None);
        Ok(())
    }

    /// Runs a plan once, telling `observer` of each step that has finished. It may end the run.
    pub fn run(
        &mut self,
        plan: &Plan,
        environment: &Environment,
        mut observer: impl FnMut(usize, &Machine) -> Result<()>,
    ) -> Result<()> {
        let mut step = 0;
        while let Some(code) = plan.code.get(step) {
            let next = self
                .execute(code, step, environment)
                .map_err(|error| error.at(&plan.graph.origins[plan.steps[step].origin]))?;
            observer(step, self)?;
            step = next;
        }
        Ok(())
    }

    /// Runs one step, and gives the next.
    fn execute(&mut self, code: &Code, step: usize, environment: &Environment) -> Result<usize> {
        environment.check_stop()?;
        match code {
            Code::Kernel { kernel, inputs, outputs } => {
                self.kernel(kernel, inputs, outputs, environment)?
            }
            Code::Routine { routine, inputs, outputs } => {
                self.routine(&**routine, inputs, outputs, environment)?;
            }
            Code::MoveObject(from, to) => self.objects[*to] = self.objects[*from].clone(),
            Code::Jump(target) => return Ok(*target),
            Code::Branch(index, targets) => {
                let index = match *self.bytes(index) {
                    [boolean] => usize::from(boolean),
                    [a, b, c, d] => u32::from_le_bytes([a, b, c, d]) as usize,
                    _ => usize::MAX,
                };
                return Ok(targets[index.min(targets.len() - 1)]);
            }
        }
        Ok(step + 1)
    }

    fn kernel(
        &mut self,
        kernel: &Kernel,
        inputs: &[Slot],
        outputs: &[Range<usize>],
        environment: &Environment,
    ) -> Result<()> {
        let mut borrows = std::mem::take(&mut self.spare);
        borrows.split(&mut self.arena, outputs);
        let Borrows { read, written, gaps } = &mut borrows;
        for slot in inputs {
            read.push(match slot {
                Slot::Arena(range) => {
                    let gap = gaps.iter().rfind(|(start, _)| *start <= range.start);
                    let (start, bytes) = gap.expect("the first gap starts the arena");
                    &bytes[range.start - start..range.end - start]
                }
                other => outside_arena(other, &self.inputs),
            });
        }
        let (scratch, pool) = (&mut self.scratch, &environment.pool);
        let outcome = kernel(Io { inputs: read, outputs: written, scratch, pool });
        self.spare = borrows.released();
        outcome
    }

    fn routine(
        &mut self,
        routine: &dyn Routine,
        inputs: &[(Slot, TensorType)],
        outputs: &[(Slot, TensorType)],
        environment: &Environment,
    ) -> Result<()> {
        let results = routine.call(&self.load(inputs, environment)?, environment)?;
        ensure!(
            results.len() == outputs.len(),
            "gave {} results, not {}",
            results.len(),
            outputs.len()
        );
        for ((slot, ty), result) in outputs.iter().zip(results) {
            match slot {
                Slot::Object(index) => self.objects[*index] = Some(result),
                Slot::Arena(range) => {
                    let tensor = result.tensor()?;
                    ensure!(tensor.ty() == ty, "gave {}, where {ty} is expected", tensor.ty());
                    self.arena[range.clone()].copy_from_slice(&environment.dense_bytes(tensor)?);
                }
                Slot::Constant(_) | Slot::Input(..) => unreachable!("no step writes these"),
            }
        }
        Ok(())
    }

    /// Row-major values, as tensors of their own.
    pub fn load(
        &self,
        values: &[(Slot, TensorType)],
        environment: &Environment,
    ) -> Result<Vec<Datum>> {
        let load = |(slot, ty): &(Slot, TensorType)| {
            let bytes = match slot {
                Slot::Arena(range) => environment.copy_of(&self.arena[range.clone()])?,
                Slot::Constant(bytes) => bytes.clone(),
                Slot::Input(input, range) => self.inputs[*input].slice(range.clone()),
                Slot::Object(index) => {
                    let unset = || Error::invalid("uses a table or list that was never filled");
                    return self.objects[*index].clone().ok_or_else(unset);
                }
            };
            environment.tensor(ty, bytes).map(Datum::Tensor)
        };
        values.iter().map(load).collect()
    }

    fn bytes<'a>(&'a self, slot: &'a Slot) -> &'a [u8] {
        match slot {
            Slot::Arena(range) => &self.arena[range.clone()],
            other => outside_arena(other, &self.inputs),
        }
    }
}

fn outside_arena<'a>(slot: &'a Slot, inputs: &'a SecondaryMap<InputId, Bytes>) -> &'a [u8] {
    match slot {
        Slot::Constant(bytes) => bytes,
        Slot::Input(input, range) => &inputs[*input][range.clone()],
        Slot::Arena(_) | Slot::Object(_) => &[],
    }
}

impl<'a> Borrows<'a> {
    /// Borrows disjoint ranges mutably, and the gaps around them immutably.
    #[inline(always)]
    fn split(&mut self, arena: &'a mut [u8], ranges: &[Range<usize>]) {
        self.written.extend(ranges.iter().map(|_| Default::default()));
        let (mut rest, mut offset) = (arena, 0);
        let next = |offset| {
            let remaining =
                ranges.iter().enumerate().filter(|(_, r)| r.start >= offset && !r.is_empty());
            remaining.min_by_key(|(_, range)| range.start)
        };
        while let Some((index, range)) = next(offset) {
            let (gap, tail) = rest.split_at_mut(range.start - offset);
            (self.written[index], rest) = tail.split_at_mut(range.len());
            self.gaps.push((offset, gap));
            offset = range.end;
        }
        self.gaps.push((offset, rest));
    }

    #[inline(always)]
    fn released(self) -> Borrows<'static> {
        /// Collecting into elements of the same size keeps the allocation.
        fn emptied<A, B>(mut list: Vec<A>) -> Vec<B> {
            list.clear();
            list.into_iter().map(|_| unreachable!("the list is empty")).collect()
        }
        Borrows {
            read: emptied(self.read),
            written: emptied(self.written),
            gaps: emptied(self.gaps),
        }
    }
}
