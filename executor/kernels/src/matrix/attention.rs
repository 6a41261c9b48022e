//! Two products with a computation on whole rows between them, a cache-sized block of rows at a time.

use super::{Matrices, Pointers, Precision, Product, Setting, Walk, share};
use crate::extent::{InvalidShape, fits};
use crate::finish::Target;
use crate::tiles::{Block, Region};
use crate::{Isa, Pool};

/// The scores that one thread holds at a time.
const SCORES: usize = 64 << 10;

/// `weigh(queries x keys) x values`, without storing the scores. No size is zero.
#[derive(Debug)]
pub struct Attention {
    scores: Product,
    result: Product,
    threads: usize,
    batch: usize,
    rows: usize,
    keys: usize,
    row_blocks: usize,
}

impl Attention {
    /// The output's columns are contiguous.
    pub fn new(
        isa: Isa,
        threads: usize,
        [queries, keys, values, output]: [Matrices; 4],
    ) -> Result<Attention, InvalidShape> {
        let setting = Setting { isa, threads: 1, is_packed: false, precision: Precision::F32 };
        let [batch, rows, count] = [&queries.batch, &queries.rows, &keys.columns].map(Walk::count);
        fits([batch, rows, count])?;
        let by_size = rows.div_ceil((SCORES / count).clamp(48, 384));
        let row_blocks = by_size.max(threads.div_ceil(batch).min(rows.div_ceil(8)));
        let scores = Product::new(setting, queries, keys);
        let width = values.columns.count();
        let result = Product::into_part(
            setting,
            [Matrices::dense(batch, rows, count), values, output],
            width,
        );
        Ok(Attention { scores, result, threads, batch, rows, keys: count, row_blocks })
    }

    fn block_len(&self) -> usize {
        (self.rows.div_ceil(self.row_blocks) * self.keys).next_multiple_of(16)
    }

    fn thread_scratch_len(&self) -> usize {
        self.block_len() + self.scores.thread_scratch_len().max(self.result.thread_scratch_len())
    }

    pub fn scratch_len(&self) -> usize {
        self.thread_scratch_len() * self.threads
    }

    /// `weigh` changes blocks of whole rows of the scores in place.
    pub fn run(
        &self,
        pool: &Pool,
        [queries, keys, values]: [&[f32]; 3],
        output: &mut [f32],
        scratch: &mut [f32],
        weigh: &(dyn Fn(Block) + Sync),
    ) {
        let [keys, values] = [keys, values].map(bytemuck::cast_slice::<f32, u8>);
        self.scores.check(queries.len(), keys, usize::MAX);
        self.result.check(usize::MAX, values, output.len());
        let output = &Target::plain(output.as_mut_ptr());
        let scratch = &mut scratch[..self.thread_scratch_len() * pool.threads()];
        pool.run_with(self.batch * self.row_blocks, scratch, |index, scratch| {
            let (item, rows) = (
                index / self.row_blocks,
                share(self.rows, self.row_blocks, index % self.row_blocks),
            );
            let (block, scratch) = scratch.split_at_mut(self.block_len());
            let first_row = item * self.rows + rows.start;
            // Where the scores would start, for these rows of them to fall into the block.
            let origin = |block: &mut [f32]| block.as_mut_ptr().wrapping_sub(first_row * self.keys);
            let first = Pointers {
                left: queries.as_ptr(),
                right: keys.as_ptr(),
                target: Target::plain(origin(block)),
            };
            // SAFETY: the operands were checked, and the task's scores lie in this thread's block.
            unsafe {
                self.scores.run_block(
                    &first,
                    &self.scores.whole_rows(item, rows.clone()),
                    None,
                    scratch,
                )
            };
            let region =
                Region { first_row, rows: rows.len(), first_column: 0, columns: self.keys };
            weigh(Block::new(block, region, self.keys));
            let second = Pointers { left: origin(block), right: values.as_ptr(), target: *output };
            // SAFETY: as above, and each task has rows of the output to itself.
            unsafe {
                self.result.run_block(&second, &self.result.whole_rows(item, rows), None, scratch)
            };
        });
    }
}
