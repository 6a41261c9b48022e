//! Pairing is asked for by name, so that it is tested wherever the vectors are wide enough.

use fastrand::Rng;

use super::{LANES, Supply};
use crate::matrix::narrow::Format;
use crate::matrix::tests::{check_product, naive, scattered};
use crate::matrix::{Matrices, Multiplier, Operands, Precision, Product, Setting};
use crate::testing::{pools, values};
use crate::{Finish, Isa, Pool};

fn paired(setting: Setting, left: &Matrices, right: &Matrices) -> Product {
    let columns = right.columns.count();
    let output = Matrices::dense(left.batch.count(), left.rows.count(), columns);
    let product = Product::planned(
        setting,
        [left.clone(), right.clone(), output],
        columns,
        Format::F32,
        true,
    );
    let can_pair = setting.is_packed && setting.isa.lanes() == LANES && left.columns.step() == 1;
    assert_eq!(product.supply == Supply::Paired, can_pair);
    product
}

const ROWS: usize = 45;
const DEPTH: usize = 200;
const COLUMNS: usize = 199;

/// Each element of the product of two row-major matrices, with its true sum and the size of its terms.
fn multiplied(a: &[f32], b: &[f32]) -> impl Iterator<Item = (f64, (f64, f64))> + use<> {
    let (left, right) = (Matrices::dense(1, ROWS, DEPTH), Matrices::dense(1, DEPTH, COLUMNS));
    let setting =
        Setting { isa: Isa::best(), threads: 1, is_packed: true, precision: Precision::F32 };
    let (kernel, pool) = (paired(setting, &left, &right), Pool::new(1));
    let mut packed = vec![f32::NAN; kernel.packed_len()];
    kernel.pack(&pool, bytemuck::cast_slice(b), None, &mut packed);
    let (mut found, scratch) =
        (vec![f32::NAN; ROWS * COLUMNS], &mut vec![0.0; kernel.scratch_len()]);
    let operands =
        Operands { left: a, right: bytemuck::cast_slice(&packed), output: &mut found, scratch };
    kernel.run(&pool, operands, &Finish::default());
    found.into_iter().map(f64::from).zip(naive((&left, a), (&right, b)))
}

#[test]
fn paired_products_of_any_layout_match_naive_sums() {
    let (rng, pools) = (&mut Rng::with_seed(3), pools());
    for round in 0..15 {
        // In turn, each size is large enough to be cut into blocks.
        let most = [[130, 56, 110], [24, 1100, 100], [30, 100, 300]][round % 3];
        let [rows, depth, columns] = [0, 1, 2].map(|at| rng.usize([20, 48, 96][at]..=most[at]));
        let batch = rng.usize(1..=2);
        let left = scattered(rng, [batch, 2, rows, 2, depth]);
        let right = scattered(rng, [batch, 2, depth, 2, columns]);
        let (a, mut b) = (values(rng, left.reach()), values(rng, right.reach()));
        if round % 4 == 0 {
            // Some blocks are then multiplied plainly.
            b[..right.reach() * 2 / 5].fill(0.0);
        }
        let plan = |setting| paired(setting, &left, &right);
        check_product(rng, &pools, [(&left, &a), (&right, &b)], plan);
    }
}

#[test]
fn rows_steps_and_columns_of_any_size_keep_their_precision() {
    let rng = &mut Rng::with_seed(4);
    let [rows, steps, columns] = [ROWS, DEPTH, COLUMNS].map(|len| {
        values(rng, len).into_iter().map(|power| 1e8f32.powf(power)).collect::<Vec<_>>()
    });
    let (mut a, mut b) = (values(rng, ROWS * DEPTH), values(rng, DEPTH * COLUMNS));
    for (at, input) in a.iter_mut().enumerate() {
        *input = input.max(0.0) * rows[at / DEPTH] * steps[at % DEPTH];
    }
    for (at, weight) in b.iter_mut().enumerate() {
        *weight *= columns[at % COLUMNS] / steps[at / COLUMNS];
    }
    for (found, (sum, size)) in multiplied(&a, &b) {
        assert!((found - sum).abs() <= 1e-6 * size, "{found} is not {sum}");
    }
}

#[test]
fn weights_that_select_or_add_up_do_so_exactly() {
    let rng = &mut Rng::with_seed(5);
    let a: Vec<f32> = (0..ROWS * DEPTH).map(|_| f32::from(rng.u16(..))).collect();
    let patterns: [fn(usize, usize) -> f32; 2] = [
        |step, column| if step == column + 9 { 0.5 } else { 0.0 },
        |step, column| f32::from(step >= column),
    ];
    for weight in patterns {
        let b: Vec<f32> =
            (0..DEPTH * COLUMNS).map(|at| weight(at / COLUMNS, at % COLUMNS)).collect();
        multiplied(&a, &b).for_each(|(found, (sum, _))| assert_eq!(found, sum));
    }
}

#[test]
fn zeros_and_nans_stay_in_their_rows_and_columns() {
    let rng = &mut Rng::with_seed(6);
    let (mut a, mut b) = (values(rng, ROWS * DEPTH), values(rng, DEPTH * COLUMNS));
    a[3 * DEPTH..4 * DEPTH].fill(0.0);
    a[5 * DEPTH + 9] = f32::NAN;
    b.iter_mut().step_by(COLUMNS).for_each(|weight| *weight = 0.0);
    for spoiled in [0.25, f32::NAN, f32::INFINITY] {
        b[7 * COLUMNS + 20] = spoiled;
        for (found, (sum, size)) in multiplied(&a, &b) {
            let is_close = found == sum || (found - sum).abs() <= 1e-6 * size;
            assert!(is_close || (found.is_nan() && sum.is_nan()), "{found} is not {sum}");
        }
    }
}
