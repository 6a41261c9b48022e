//! Turns tasks into steps that can run: constants are computed, and kernels chosen.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use cranelift_entity::SecondaryMap;
use opscope_ir::{Tensor, TensorData, TensorType};
use rustc_hash::FxHashMap;

use super::draft::{Action, BufferId, Draft, Place, Storage, Task};
use super::lives::Life;
use super::memory::Addresses;
use crate::fold::Folder;
use crate::ops::{self, ConstantId, Kernel, Op, Operand, PackedWeights, Prepared, Routine, Site};
use crate::{Environment, Graph, InputId, Result, strides};

/// The bytes that are packed between two calls of [`Environment::release_sources`].
const RELEASE_INTERVAL: usize = 16 << 20;

/// Where a step finds a value when it runs.
#[derive(Clone, Debug)]
pub(crate) enum Slot {
    Arena(Range<usize>),
    Constant(Bytes),
    Input(InputId, Range<usize>),
    Object(usize),
}

pub(crate) enum Code {
    Kernel {
        kernel: Kernel,
        inputs: Vec<Slot>,
        outputs: Vec<Range<usize>>,
    },
    Routine {
        routine: Arc<dyn Routine>,
        inputs: Vec<(Slot, TensorType)>,
        outputs: Vec<(Slot, TensorType)>,
    },
    MoveObject(usize, usize),
    Jump(usize),
    Branch(Slot, Vec<usize>),
}

pub(super) struct Preparer<'a> {
    pub graph: &'a Graph,
    pub draft: &'a Draft,
    pub lives: &'a SecondaryMap<BufferId, Life>,
    pub addresses: &'a Addresses,
    pub environment: &'a Environment,
    /// The position of each task among the steps.
    pub step_of: Vec<usize>,
    pub folder: Folder,
    /// Constants that a later task still needs. Dropping the others frees weights once packed.
    pub constants: FxHashMap<BufferId, Bytes>,
    /// The copies of constants that steps read, with their sizes.
    pub copies: FxHashMap<BufferId, usize>,
    pub packed: PackedWeights,
    /// The packed bytes when the sources were last released.
    pub released_at: usize,
    pub scratch_bytes: usize,
}

impl Preparer<'_> {
    /// The code of a task, and whether it is slow; `None` for a task with nothing to do.
    pub fn code(&mut self, position: usize) -> Result<Option<(Code, bool)>> {
        let task = &self.draft.tasks[position];
        let code = match &task.action {
            Action::Nothing => return Ok(None),
            Action::Jump(target) => (Code::Jump(self.step_of[*target]), false),
            Action::Branch(targets) => {
                let targets = targets.iter().map(|&target| self.step_of[target]).collect();
                (Code::Branch(self.slot(&task.inputs[0])?, targets), false)
            }
            Action::MoveObject => {
                (Code::MoveObject(object(&task.inputs[0]), object(&task.outputs[0])), false)
            }
            Action::Copy(_) => self.kernel(
                task,
                ops::copy(&task.inputs[0].operand, &task.outputs[0].operand),
                &[],
            )?,
            Action::Compute(node, overwritten) => {
                let rule = self.graph[*node].op.rule().expect("only ops with kernels are computed");
                let (inputs, mut constants) = (operands(&task.inputs), Vec::new());
                for (index, place) in task.inputs.iter().enumerate() {
                    constants.push(
                        match self.stored(place).filter(|_| rule.packs(index, &inputs)) {
                            Some(bytes) => Some(bytes.slice(place.span())),
                            None => self.constant(place)?,
                        },
                    );
                }
                let prepared = rule.prepare(&Site {
                    inputs: &inputs,
                    outputs: &operands(&task.outputs),
                    constants: &constants,
                    constant_ids: &task
                        .inputs
                        .iter()
                        .map(|p| self.constant_id(p))
                        .collect::<Vec<_>>(),
                    packed: &self.packed,
                    overwritten,
                    pool: &self.environment.pool,
                })?;
                self.kernel(task, prepared, overwritten)?
            }
            Action::Routine(node) => {
                let Op::Routine(routine) = &self.graph[*node].op else { return Ok(None) };
                let (inputs, outputs) = (self.typed(&task.inputs)?, self.typed(&task.outputs)?);
                (Code::Routine { routine: routine.clone(), inputs, outputs }, routine.is_slow())
            }
        };
        for place in task.inputs.iter().filter(|place| self.lives[place.buffer].last <= position) {
            self.constants.remove(&place.buffer);
        }
        Ok(Some(code))
    }

    fn kernel(
        &mut self,
        task: &Task,
        prepared: Prepared,
        overwritten: &[(usize, usize)],
    ) -> Result<(Code, bool)> {
        let mut inputs = Vec::new();
        for (index, place) in task.inputs.iter().enumerate() {
            let gone =
                prepared.absorbed.contains(&index) || overwritten.iter().any(|p| p.0 == index);
            inputs.push(if gone { Slot::Arena(0..0) } else { self.slot(place)? });
        }
        if self.packed.bytes() - self.released_at >= RELEASE_INTERVAL {
            (self.environment.release_sources)();
            self.released_at = self.packed.bytes();
        }
        self.scratch_bytes = self.scratch_bytes.max(prepared.scratch_bytes);
        let outputs = task.outputs.iter().map(|place| self.in_arena(place)).collect();
        Ok((Code::Kernel { kernel: prepared.kernel, inputs, outputs }, prepared.slow))
    }

    pub fn typed(&mut self, places: &[Place]) -> Result<Vec<(Slot, TensorType)>> {
        places.iter().map(|place| Ok((self.slot(place)?, place.operand.ty.clone()))).collect()
    }

    fn slot(&mut self, place: &Place) -> Result<Slot> {
        // Kernels cast their slices, and of empty ones only the arena's is sure to be aligned.
        if place.operand.ty.count() == 0 {
            return Ok(Slot::Arena(0..0));
        }
        if let Some(bytes) = self.constant(place)? {
            let whole = &self.constants[&place.buffer];
            if self.stored(place).is_none_or(|stored| stored.as_ptr() != whole.as_ptr()) {
                self.copies.insert(place.buffer, whole.len());
            }
            return Ok(Slot::Constant(bytes));
        }
        Ok(match self.draft.buffers[place.buffer] {
            Storage::Input(input) => Slot::Input(input, place.span()),
            Storage::Object(_) => Slot::Object(object(place)),
            _ => Slot::Arena(self.in_arena(place)),
        })
    }

    fn in_arena(&self, place: &Place) -> Range<usize> {
        let (base, span) = (self.addresses.offsets[place.buffer], place.span());
        if span.is_empty() { 0..0 } else { base + span.start..base + span.end }
    }

    fn constant(&mut self, place: &Place) -> Result<Option<Bytes>> {
        if place.operand.ty.count() == 0 {
            return Ok(None);
        }
        if !self.constants.contains_key(&place.buffer) {
            let bytes = match &self.draft.buffers[place.buffer] {
                Storage::Constant(value) => match &self.graph.producer(*value).op {
                    Op::Constant(tensor) => self.environment.stored_bytes(tensor)?,
                    _ => {
                        let tensor = self.folder.evaluate(self.graph, *value, self.environment)?;
                        self.environment.dense_bytes(&tensor)?
                    }
                },
                Storage::Rearranged(view) => self.rearranged(view)?,
                _ => return Ok(None),
            };
            self.constants.insert(place.buffer, bytes);
        }
        Ok(Some(self.constants[&place.buffer].slice(place.span())))
    }

    /// All the bytes of a constant, as the model holds them.
    fn stored(&self, place: &Place) -> Option<&Bytes> {
        let Storage::Constant(value) = self.draft.buffers[place.buffer] else { return None };
        let Op::Constant(tensor) = &self.graph.producer(value).op else { return None };
        tensor_bytes(tensor)
    }

    fn constant_id(&self, place: &Place) -> Option<ConstantId> {
        // Each read of a constant variable is a node of its own, but they all hold the same bytes.
        let by_address = self
            .stored(place)
            .map(|bytes| ConstantId::Address(bytes.as_ptr().addr() + place.offset));
        let by_buffer = ConstantId::Buffer(place.buffer.as_u32(), place.offset);
        place.operand.is_constant.then(|| by_address.unwrap_or(by_buffer))
    }

    fn rearranged(&mut self, view: &Place) -> Result<Bytes> {
        let Operand { ty, strides: given, .. } = &view.operand;
        let source = self.constant(view)?.unwrap_or_default();
        self.constants.remove(&view.buffer);
        let (mut copy, dense) =
            (self.environment.allocate(ty.byte_size())?, strides::row_major(&ty.shape));
        let pool = &self.environment.pool;
        opscope_kernels::copy(pool, ty.dtype.size(), &ty.shape, &source, given, &mut copy, &dense);
        Ok(copy.shared())
    }
}

/// The numbers that a tensor holds: one, for a splat.
pub(super) fn tensor_bytes(tensor: &Tensor) -> Option<&Bytes> {
    match tensor.data() {
        TensorData::Dense(bytes) | TensorData::Splat(bytes) => Some(bytes),
        TensorData::Strings(_) | TensorData::Elided => None,
    }
}

fn operands(places: &[Place]) -> Vec<Operand> {
    places.iter().map(|place| place.operand.clone()).collect()
}

fn object(place: &Place) -> usize {
    place.buffer.as_u32() as usize
}
