use fastrand::Rng;

use super::*;
use crate::matrix::tests::{element, naive, scattered};
use crate::matrix::{Matrices, Multiplier, Operands, Product, Setting};
use crate::simd::DotUnit;
use crate::testing::{pools, values};
use crate::{Finish, Isa, Pool};

/// Integers with their scales and zero points, for a right matrix.
struct Weights {
    blocks: Blocks,
    right: Matrices,
    stored: Vec<u8>,
    scales: Vec<f32>,
    zeros: Vec<f32>,
}

impl Weights {
    fn layout(&self) -> Matrices {
        let blocks = self.right.rows.count().div_ceil(self.blocks.size);
        Matrices::dense(self.right.batch.count(), blocks, self.right.columns.count())
    }

    /// The numbers that they stand for, each where its integer lies.
    fn real(&self) -> Vec<f32> {
        let (mut real, layout) = (vec![f32::NAN; self.stored.len()], self.layout());
        for item in 0..self.right.batch.count() {
            for step in 0..self.right.rows.count() {
                for column in 0..self.right.columns.count() {
                    let at = element(&self.right, item, step, column);
                    let block = element(&layout, item, step / self.blocks.size, column);
                    let byte = self.stored[at];
                    let value =
                        if self.blocks.is_signed { (byte as i8).into() } else { f32::from(byte) };
                    real[at] = (value - self.zeros[block]) * self.scales[block];
                }
            }
        }
        real
    }

    /// The product on each instruction set, with and without its instruction for dot products.
    fn products(&self, pool: &Pool, left: &Matrices, a: &[f32]) -> Vec<(DotUnit, Vec<f32>)> {
        let units = |isa| [(isa, DotUnit::Plain(isa)), (isa, DotUnit::available(isa))];
        let multiply = |(isa, dot_unit)| {
            let (threads, precision) = (pool.threads(), Precision::F32);
            let setting = Setting { isa, threads, is_packed: true, precision };
            let product =
                Product::of_blocks(setting, left.clone(), self.right.clone(), self.blocks);
            let (product, layout) = (Product { dot_unit, ..product }, &self.layout());
            let parameters =
                BlockParameters { scales: (layout, &self.scales), zeros: (layout, &self.zeros) };
            let mut packed = vec![f32::NAN; product.packed_len()];
            product.pack_blocks(pool, &self.stored, &parameters, &mut packed);
            let mut output = vec![f32::NAN; product.output.reach()];
            let (right, scratch) =
                (bytemuck::cast_slice(&packed), &mut vec![f32::NAN; product.scratch_len()]);
            let operands = Operands { left: a, right, output: &mut output, scratch };
            product.run(pool, operands, &Finish::default());
            (dot_unit, output)
        };
        Isa::available().into_iter().flat_map(units).map(multiply).collect()
    }
}

/// Each block of each row, on a grid of 127 steps up to its largest magnitude.
fn rounded(rows: &[f32], depth: usize, size: usize) -> Vec<f32> {
    let round = |block: &[f32]| {
        let largest = block.iter().fold(0.0, |largest, value| value.abs().max(largest));
        let step = |value: &f32| (value * (127.0 / largest)).round_ties_even() * (largest / 127.0);
        block.iter().map(step).collect::<Vec<_>>()
    };
    rows.chunks(depth).flat_map(|row| row.chunks(size)).flat_map(round).collect()
}

#[test]
fn products_with_blocks_match_those_with_the_numbers_that_they_stand_for() {
    let (rng, pools) = (&mut Rng::with_seed(3), pools());
    for round in 0..240 {
        let most = [[4, 200, 150], [9, 60, 70], [40, 30, 40], [12, 900, 20]][round % 4];
        let [rows, depth, columns] = most.map(|most| rng.usize(1..=most));
        let (batch, halves) = (rng.usize(1..=2), rng.usize(1..=2));
        let depth = if rng.bool() { depth.next_multiple_of(8) } else { depth };
        let blocks = Blocks {
            is_nibbles: rng.bool(),
            is_signed: rng.bool(),
            size: [8, 16, 32, 40, 128, halves * depth][rng.usize(..6)],
            has_zeros: rng.bool(),
            quantizes_left: rng.bool(),
        };
        let left = match blocks.quantizes_left || rng.bool() {
            true => Matrices::dense(batch, rows, halves * depth),
            false => scattered(rng, [batch, 1, rows, halves, depth]),
        };
        let right = scattered(rng, [batch, halves, depth, 1, columns]);
        let half = i16::from(blocks.half_range());
        let integer = |rng: &mut Rng| rng.i16(-half..half) + blocks.middle() as i16;
        let count = batch * (halves * depth).div_ceil(blocks.size) * columns;
        let zero = |_| if blocks.has_zeros { integer(rng).into() } else { blocks.middle() };
        let zeros = (0..count).map(zero).collect();
        let stored = (0..right.reach()).map(|_| integer(rng) as u8).collect();
        let weights = Weights { blocks, right, stored, scales: values(rng, count), zeros };

        let a = values(rng, left.reach());
        let used = match blocks.quantizes_left {
            true => rounded(&a, halves * depth, blocks.size),
            false => a.clone(),
        };
        let sums = naive((&left, &used), (&weights.right, &weights.real()));
        for (unit, output) in weights.products(&pools[round % 3], &left, &a) {
            for (at, (found, (sum, size))) in output.into_iter().zip(&sums).enumerate() {
                assert!(
                    (f64::from(found) - sum).abs() <= 1e-6 * size,
                    "round {round}, {blocks:?} on {unit:?}: {found} at {at}, not {sum}"
                );
            }
        }
    }
}

/// One column of the greatest unsigned value, with a scale of 1 and a zero point of 0.
fn greatest(is_nibbles: bool) -> Weights {
    let blocks =
        Blocks { is_nibbles, is_signed: false, size: 64, has_zeros: true, quantizes_left: true };
    let stored = vec![if is_nibbles { 15 } else { 255 }; 64];
    let right = Matrices::dense(1, 64, 1);
    Weights { blocks, right, stored, scales: vec![1.0], zeros: vec![0.0] }
}

#[test]
fn the_largest_integer_sums_do_not_saturate() {
    let rows = [[127.0; 64], [-127.0; 64], [0.0; 64]];
    for weights in [true, false].map(greatest) {
        let (sum, left) = (64.0 * 127.0 * f32::from(weights.stored[0]), Matrices::dense(1, 3, 64));
        for (unit, output) in weights.products(&Pool::new(1), &left, rows.as_flattened()) {
            assert_eq!(output, [sum, -sum, 0.0], "{unit:?}");
        }
    }
}

#[test]
fn rounding_a_row_does_not_hide_a_number_that_is_not_finite() {
    let (mut rows, left) = ([[1.0; 64]; 2], Matrices::dense(1, 2, 64));
    (rows[0][3], rows[1][40]) = (f32::NAN, f32::INFINITY);
    for (unit, output) in greatest(true).products(&Pool::new(1), &left, rows.as_flattened()) {
        assert!(output.iter().all(|sum| !sum.is_finite()), "{unit:?}: {output:?}");
    }
}
