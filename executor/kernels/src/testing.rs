//! Random operands and epilogues, and the comparison of a kernel with its naive sums.

use fastrand::Rng;

use crate::matrix::{Multiplier, Operands, Precision, Setting};
use crate::tiles::Block;
use crate::{Finish, Isa, Pool, Residual};

pub fn values(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

/// A result's elements, each with the sum of the sizes of its terms, which bounds its rounding error.
pub type Sums = Vec<(f64, f64)>;

pub fn add_term(sum: &mut (f64, f64), first: f32, second: f32) {
    let term = f64::from(first) * f64::from(second);
    *sum = (sum.0 + term, sum.1 + term.abs());
}

pub struct Case<'a> {
    pub left: &'a [f32],
    pub right: &'a [u8],
    pub precision: Precision,
    pub sums: &'a Sums,
    pub width: usize,
    pub takes_finish: bool,
    /// Relative to the sum of the sizes of an element's terms.
    pub tolerance: f64,
}

/// Runs a kernel on every instruction set, packed or not, on one to three threads, with random finishes.
pub fn check(
    rng: &mut Rng,
    pools: &[Pool],
    case: &Case,
    label: &str,
    plan: impl Fn(Setting) -> Box<dyn Multiplier>,
) {
    for (isa, is_packed) in Isa::available().into_iter().flat_map(|isa| [(isa, false), (isa, true)])
    {
        let pool = &pools[rng.usize(..pools.len())];
        let setting =
            Setting { isa, threads: pool.threads(), is_packed, precision: case.precision };
        let kernel = plan(setting);
        let mut part = |len| (case.takes_finish && rng.bool()).then(|| values(rng, len));
        let (scale, bias, residual) = (part(case.width), part(case.width), part(case.sums.len()));
        let (clamp, has_tail) = (part(0).map(|_| (-0.5, 2.0)), part(0).is_some());
        let may_fold = is_packed && case.precision == Precision::F32;
        let (is_folded, is_in_place) = (may_fold && rng.bool(), rng.bool());

        let mut packed = vec![f32::NAN; if is_packed { kernel.packed_len() } else { 0 }];
        if is_packed {
            kernel.pack(pool, case.right, scale.as_deref().filter(|_| is_folded), &mut packed);
        }
        let mut output =
            residual.clone().filter(|_| is_in_place).unwrap_or(vec![f32::NAN; case.sums.len()]);
        let position = |index: usize| (index % 7) as f32;
        let tail = |mut block: Block| {
            let region = block.region();
            for row in 0..region.rows {
                let first = (region.first_row + row) * case.width + region.first_column;
                block
                    .row(row)
                    .iter_mut()
                    .zip(first..)
                    .for_each(|(value, index)| *value += position(index));
            }
        };
        let finish = Finish {
            scale: scale.as_deref().filter(|_| !is_folded),
            bias: bias.as_deref(),
            residual: match &residual {
                Some(_) if is_in_place => Residual::InPlace,
                Some(residual) => Residual::Apart(residual),
                None => Residual::None,
            },
            clamp,
            tail: has_tail.then_some(&tail as _),
        };
        let right = if is_packed { bytemuck::cast_slice(&packed) } else { case.right };
        let scratch = &mut vec![f32::NAN; kernel.scratch_len()];
        kernel.run(
            pool,
            Operands { left: case.left, right, output: &mut output, scratch },
            &finish,
        );

        for (index, (&(sum, size), &found)) in case.sums.iter().zip(&output).enumerate() {
            let of = |part: &Option<Vec<f32>>, absent| {
                part.as_ref().map_or(absent, |part| part[index % part.len()])
            };
            let linear = sum as f32 * of(&scale, 1.0) + of(&bias, 0.0) + of(&residual, 0.0);
            let clamped = clamp.map_or(linear, |(low, high)| linear.clamp(low, high));
            let expected = clamped + if has_tail { position(index) } else { 0.0 };
            let error = f64::from(found - expected).abs();
            assert!(
                error <= case.tolerance * (size + 4.0),
                "{label}, {setting:?}: {found} at {index}, not {expected}"
            );
        }
    }
}

pub fn pools() -> Vec<Pool> {
    (1..=3).map(Pool::new).collect()
}
