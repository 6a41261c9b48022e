//! Gives a filter of 16-bit floats to a kernel that packs only `f32`.

use crate::matrix::{Multiplier, Operands, Precision};
use crate::{Finish, Pool};

pub(super) struct Widened {
    pub kernel: Box<dyn Multiplier>,
    pub precision: Precision,
}

impl Multiplier for Widened {
    fn packed_len(&self) -> usize {
        self.kernel.packed_len()
    }

    fn pack(&self, pool: &Pool, right: &[u8], scale: Option<&[f32]>, packed: &mut [f32]) {
        let widen = |bytes: &[u8; 2]| match self.precision {
            Precision::Bf16 => half::bf16::from_ne_bytes(*bytes).to_f32(),
            _ => half::f16::from_ne_bytes(*bytes).to_f32(),
        };
        let wide: Vec<_> = right.as_chunks().0.iter().map(widen).collect();
        self.kernel.pack(pool, bytemuck::cast_slice(&wide), scale, packed);
    }

    fn scratch_len(&self) -> usize {
        self.kernel.scratch_len()
    }

    fn run(&self, pool: &Pool, operands: Operands, finish: &Finish) {
        self.kernel.run(pool, operands, finish);
    }
}
