use fastrand::Rng;

use super::LANES;
use crate::matrix::blocking::Supply;
use crate::matrix::tests::{check_product, naive, scattered};
use crate::matrix::{Matrices, Multiplier, Operands, Precision, Product, Setting};
use crate::testing::{pools, values};
use crate::{Finish, Isa, Pool};

const ROWS: usize = 45;
const DEPTH: usize = 272;
const COLUMNS: usize = 277;

/// Compares each element of the product of two row-major matrices with its true sum and the size of
/// its terms, on every instruction set. Says how many pairs of panels were summed where they can be.
fn compare(a: &[f32], b: &[f32], is_right: impl Fn(f64, f64, f64) -> bool) -> Option<usize> {
    let (left, right) = (Matrices::dense(1, ROWS, DEPTH), Matrices::dense(1, DEPTH, COLUMNS));
    let (sums, pool, mut summed) = (naive((&left, a), (&right, b)), Pool::new(1), None);
    for isa in Isa::available() {
        let setting = Setting { isa, threads: 1, is_packed: true, precision: Precision::F32 };
        let kernel = Product::new(setting, left.clone(), right.clone());
        assert_eq!(kernel.supply == Supply::Strassen, isa.lanes() == LANES);
        if kernel.supply == Supply::Paired {
            continue;
        }
        let mut packed = vec![f32::NAN; kernel.packed_len()];
        kernel.pack(&pool, bytemuck::cast_slice(b), None, &mut packed);
        if kernel.supply == Supply::Strassen {
            let verdicts = &packed[kernel.panels_len()..][..kernel.pairs()];
            summed = Some(verdicts.iter().filter(|&&verdict| verdict != 0.0).count());
        }
        let (mut found, scratch) =
            (vec![f32::NAN; ROWS * COLUMNS], &mut vec![f32::NAN; kernel.scratch_len()]);
        let operands =
            Operands { left: a, right: bytemuck::cast_slice(&packed), output: &mut found, scratch };
        kernel.run(&pool, operands, &Finish::default());
        for (found, &(sum, size)) in found.into_iter().zip(&sums) {
            assert!(is_right(found.into(), sum, size), "{isa:?}: {found} is not {sum}");
        }
    }
    summed
}

fn is_close(found: f64, sum: f64, size: f64) -> bool {
    let is_near = sum.is_finite() && (found - sum).abs() <= 1e-6 * size;
    is_near || found == sum || (found.is_nan() && sum.is_nan())
}

#[test]
fn large_products_of_any_layout_match_naive_sums() {
    let (rng, pools) = (&mut Rng::with_seed(9), pools());
    for round in 0..12 {
        // In turn, each size is large enough to be cut into blocks.
        let most = [[130, 18, 140], [24, 56, 140], [24, 18, 800]][round % 3];
        let [rows, vectors, columns] = [0, 1, 2].map(|at| rng.usize([20, 16, 128][at]..=most[at]));
        let (batch, depth) = (rng.usize(1..=2), vectors * LANES);
        let left = scattered(rng, [batch, 2, rows, 2, depth]);
        let right = scattered(rng, [batch, 2, depth, 2, columns]);
        let (a, mut b) = (values(rng, left.reach()), values(rng, right.reach()));
        if round % 4 == 0 {
            // Some blocks are then multiplied plainly.
            b[..right.reach() / 5].fill(0.0);
        }
        let plan = |setting| Product::new(setting, left.clone(), right.clone());
        check_product(rng, &pools, [(&left, &a), (&right, &b)], plan);
    }
}

#[test]
fn rows_of_any_size_keep_their_precision() {
    let rng = &mut Rng::with_seed(10);
    let (mut a, b) = (values(rng, ROWS * DEPTH), values(rng, DEPTH * COLUMNS));
    for (row, power) in a.chunks_mut(DEPTH).zip(values(rng, ROWS)) {
        row.iter_mut().for_each(|input| *input *= 1e30f32.powf(power));
    }
    a[3 * DEPTH..4 * DEPTH].fill(0.0);
    assert!(compare(&a, &b, is_close).is_none_or(|summed| summed == COLUMNS / 32));
}

#[test]
fn uneven_weights_are_not_summed() {
    let rng = &mut Rng::with_seed(11);
    let (mut a, mut b) = (values(rng, ROWS * DEPTH), values(rng, DEPTH * COLUMNS));
    for (column, factor) in [(0, 0.0), (40, 1e-6), (90, 1e6)] {
        b[column..].iter_mut().step_by(COLUMNS).for_each(|weight| *weight *= factor);
    }
    (b[7 * COLUMNS + 100], b[9 * COLUMNS + 130]) = (f32::NAN, f32::INFINITY);
    assert!(compare(&a, &b, is_close).is_none_or(|summed| summed == COLUMNS / 32 - 5));
    a[5..].iter_mut().step_by(DEPTH).for_each(|input| *input *= 1e6);
    b[5 * COLUMNS..6 * COLUMNS].iter_mut().for_each(|weight| *weight *= 1e-6);
    assert!(compare(&a, &b, is_close).is_none_or(|summed| summed == 0));
}

#[test]
fn whole_numbers_stay_exact() {
    let rng = &mut Rng::with_seed(12);
    let a: Vec<f32> = (0..ROWS * DEPTH).map(|_| f32::from(rng.u8(..)) * 61.0).collect();
    let b: Vec<f32> = (0..DEPTH * COLUMNS).map(|_| f32::from(rng.i8(-3..=3))).collect();
    assert!(compare(&a, &b, |found, sum, _| found == sum).is_none_or(|summed| summed == 0));
}

#[test]
fn an_infinity_or_a_nan_stays_in_its_row() {
    let rng = &mut Rng::with_seed(13);
    let b = values(rng, DEPTH * COLUMNS);
    for (row, spoiled) in [(0, f32::NAN), (7, f32::INFINITY), (ROWS - 1, f32::NEG_INFINITY)] {
        let mut a = values(rng, ROWS * DEPTH);
        a[row * DEPTH + rng.usize(..DEPTH)] = spoiled;
        compare(&a, &b, is_close);
    }
}
