//! What an op must say about itself to be counted, planned and run.

use bytes::Bytes;
use opscope_ir::TensorType;
use opscope_kernels::Pool;

use super::{ConstantId, PackedWeights};
use crate::{Error, Result, strides};

pub(crate) trait Rule {
    /// Checks the inputs, and gives the types of the outputs.
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>>;

    /// Checks what [`Rule::infer`] takes on trust: the programs and epilogues that the fuser makes.
    fn verify(&self, _inputs: &[&TensorType], _outputs: &[TensorType]) -> Result<()> {
        Ok(())
    }

    /// The arithmetic of one call, by the textbook formula.
    fn work(&self, inputs: &[&TensorType], outputs: &[&TensorType]) -> Work;

    /// Chooses a kernel, and does whatever need not be repeated in each run.
    fn prepare(&self, site: &Site) -> Result<Prepared>;

    /// Whether the kernel can read input `index` with the strides that it has. If not, the planner
    /// makes a row-major copy; row-major inputs are always accepted.
    fn accepts(&self, _index: usize, _inputs: &[Operand]) -> bool {
        false
    }

    /// Whether a constant at `index` is sure to be absorbed, by code that needs no alignment. Most
    /// weights lie unaligned in their files, and an aligned copy would only be thrown away.
    fn packs(&self, _index: usize, _inputs: &[Operand]) -> bool {
        false
    }

    /// The strides of an output, which must leave no gaps. The default is row-major.
    fn output_strides(&self, _inputs: &[Operand], output: &TensorType) -> Vec<usize> {
        strides::row_major(&output.shape)
    }

    /// Whether the kernel only changes its first input, which it then finds in its first output.
    fn updates_first_input(&self) -> bool {
        false
    }

    /// Whether an output may take the memory of an input with the same size and strides.
    fn may_overwrite(&self, _input: usize, _output: usize) -> bool {
        false
    }
}

/// A multiply-add counts as one MAC and as two FLOPs. Counts saturate at `u64::MAX`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub macs: u64,
    pub flops: u64,
    /// Evaluations of exp, tanh, sqrt and their kin, and random numbers, as XLA counts them. Unlike
    /// XLA, `flops` has one for each of them too.
    pub transcendentals: u64,
}

impl Work {
    /// The work of an op that only moves data.
    pub const NONE: Work = Work { macs: 0, flops: 0, transcendentals: 0 };

    pub fn macs(count: usize, each: usize) -> Work {
        let macs = (count as u64).saturating_mul(each as u64);
        Work { macs, flops: macs.saturating_mul(2), ..Work::NONE }
    }

    pub fn flops(count: usize, each: u64) -> Work {
        Work { flops: (count as u64).saturating_mul(each), ..Work::NONE }
    }

    pub fn times(self, calls: u64) -> Work {
        Work {
            macs: self.macs.saturating_mul(calls),
            flops: self.flops.saturating_mul(calls),
            transcendentals: self.transcendentals.saturating_mul(calls),
        }
    }
}

impl std::ops::Add for Work {
    type Output = Work;

    fn add(self, other: Work) -> Work {
        Work {
            macs: self.macs.saturating_add(other.macs),
            flops: self.flops.saturating_add(other.flops),
            transcendentals: self.transcendentals.saturating_add(other.transcendentals),
        }
    }
}

/// An input or output, as it lies in memory.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub ty: TensorType,
    pub strides: Vec<usize>,
    /// Whether the value is the same in every run.
    pub is_constant: bool,
}

impl Operand {
    pub fn shape(&self) -> &[usize] {
        &self.ty.shape
    }

    pub fn is_row_major(&self) -> bool {
        strides::is_row_major(&self.ty.shape, &self.strides)
    }
}

/// One use of an op in a plan. At least one output has elements; inputs may be empty.
pub(crate) struct Site<'a> {
    pub inputs: &'a [Operand],
    pub outputs: &'a [Operand],
    /// The aligned bytes of each constant input, as [`Io::inputs`] will have them.
    pub constants: &'a [Option<Bytes>],
    /// Tells apart the constant inputs, and no others, of all the sites of a plan.
    pub constant_ids: &'a [Option<ConstantId>],
    pub packed: &'a PackedWeights,
    /// Pairs of an input and the output that overwrites it. The kernel finds it in that output.
    pub overwritten: &'a [(usize, usize)],
    pub pool: &'a Pool,
}

/// The memory of one call. Each slice runs from a value's first element to its last, and is aligned
/// for its type. Inputs that are overwritten or absorbed are empty.
pub(crate) struct Io<'a, 'memory> {
    pub inputs: &'a [&'memory [u8]],
    pub outputs: &'a mut [&'memory mut [u8]],
    /// Aligned to 64 bytes, with arbitrary contents.
    pub scratch: &'a mut [u8],
    pub pool: &'a Pool,
}

pub(crate) type Kernel = Box<dyn Fn(Io) -> Result<()> + Send + Sync>;

pub(crate) struct Prepared {
    pub kernel: Kernel,
    pub scratch_bytes: usize,
    /// Constant inputs that the kernel has packed, and no longer needs.
    pub absorbed: Vec<usize>,
    /// A general path, whose time says more about opscope than about the model.
    pub slow: bool,
}

impl Prepared {
    pub fn new(kernel: impl Fn(Io) -> Result<()> + Send + Sync + 'static) -> Prepared {
        let kernel = Box::new(kernel);
        Prepared { kernel, scratch_bytes: 0, absorbed: Vec::new(), slow: false }
    }

    pub fn slow_if(self, slow: bool) -> Prepared {
        Prepared { slow, ..self }
    }
}

/// The first `N` inputs of an op.
pub(crate) fn leading<'a, const N: usize>(
    inputs: &[&'a TensorType],
) -> Result<[&'a TensorType; N]> {
    let too_few = || Error::invalid(format!("expected {N} operands, found {}", inputs.len()));
    inputs.first_chunk().copied().ok_or_else(too_few)
}
