//! Writes narrow panels.

use std::ops::Range;

use super::{Blocks, Format};
use crate::Pool;
use crate::matrix::{Matrices, Product};

/// The scales and zero points of integers, as matrices with a row for each block.
pub struct BlockParameters<'a> {
    pub scales: (&'a Matrices, &'a [f32]),
    pub zeros: (&'a Matrices, &'a [f32]),
}

/// Where the columns of a panel start.
fn starts(matrices: &Matrices, item: usize, columns: &Range<usize>) -> Vec<isize> {
    columns.clone().map(|column| matrices.item(item) + matrices.columns.offset(column)).collect()
}

impl Product {
    /// Copies floats of 16 bits.
    pub(in crate::matrix) fn pack_halves(&self, pool: &Pool, right: &[u8], packed: &mut [f32]) {
        self.for_each_panel(pool, packed, |item, columns, stride, panel| {
            let starts = starts(&self.right, item, &columns);
            panel.fill(0.0);
            let lines = bytemuck::cast_slice_mut::<f32, [u8; 2]>(panel).chunks_exact_mut(stride);
            let (halves, _) = right.as_chunks::<2>();
            for (step, line) in lines.take(self.blocking.sizes.depth).enumerate() {
                let row = self.right.rows.offset(step);
                for (half, start) in line.iter_mut().zip(&starts) {
                    *half = halves[(start + row) as usize];
                }
            }
        });
    }

    /// What [`super::super::Multiplier::pack`] is to floats, for a product [`Product::of_blocks`].
    pub fn pack_blocks(
        &self,
        pool: &Pool,
        values: &[u8],
        parameters: &BlockParameters,
        packed: &mut [f32],
    ) {
        let Format::Integers(blocks) = self.format else { panic!("the weights are floats") };
        let depth = self.blocking.sizes.depth;
        let rows: Vec<_> = (0..depth).map(|step| self.right.rows.offset(step)).collect();
        self.for_each_panel(pool, packed, |item, columns, stride, panel| {
            let header = [(parameters.scales, 0.0), (parameters.zeros, blocks.middle())]
                .map(|(part, origin)| (starts(part.0, item, &columns), part, origin));
            let starts = starts(&self.right, item, &columns);
            panel.fill(0.0);
            let mut lines = panel.chunks_exact_mut(stride);
            for (block, rows) in rows.chunks(blocks.size).enumerate() {
                for (part, line) in header[..blocks.header_lines()].iter().zip(&mut lines) {
                    let (starts, (matrices, numbers), origin) = part;
                    let row = matrices.rows.offset(block);
                    for (number, start) in line.iter_mut().zip(starts) {
                        *number = numbers[(start + row) as usize] - origin;
                    }
                }
                for (rows, line) in rows.chunks(blocks.word_steps()).zip(&mut lines) {
                    let is_adjacent =
                        rows.len() == 8 && rows.windows(2).all(|pair| pair[1] == pair[0] + 1);
                    for (word, start) in bytemuck::cast_slice_mut(line).iter_mut().zip(&starts) {
                        let mut bytes = [0; 8];
                        if is_adjacent {
                            bytes.copy_from_slice(&values[(start + rows[0]) as usize..][..8]);
                        } else {
                            for (byte, row) in bytes.iter_mut().zip(rows) {
                                *byte = values[(start + row) as usize];
                            }
                        }
                        *word = blocks.word(u64::from_le_bytes(bytes));
                    }
                }
            }
        });
    }
}

impl Blocks {
    /// From a byte for each step.
    fn word(self, bytes: u64) -> u32 {
        let signs = if self.is_signed { u64::from_le_bytes([self.half_range(); 8]) } else { 0 };
        let (low, high) = ((bytes ^ signs) as u32, ((bytes ^ signs) >> 32) as u32);
        if self.is_nibbles { low & 0x0f0f_0f0f | (high & 0x0f0f_0f0f) << 4 } else { low }
    }
}
