//! Fourier transforms against their definition.

use std::f64::consts::TAU;

use num_complex::Complex64;
use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{Fourier, Op};
use opscope_runtime::{PlanKind, Result};

use crate::harness::Model;

fn by_definition(fourier: Fourier, line: &[Complex64]) -> Vec<Complex64> {
    let Fourier { length, is_real, is_inverse } = fourier;
    let given = |at: usize| line.get(at).copied().unwrap_or_else(|| line[length - at].conj());
    let (turn, scale) = if is_inverse { (TAU, 1.0 / length as f64) } else { (-TAU, 1.0) };
    let element = |to: usize| {
        let term =
            |at| given(at) * Complex64::cis(turn * (at * to % length) as f64 / length as f64);
        let sum = (0..length).map(term).sum::<Complex64>() * scale;
        if is_real && is_inverse { sum.re.into() } else { sum }
    };
    (0..if is_real && !is_inverse { length / 2 + 1 } else { length }).map(element).collect()
}

#[test]
fn every_kind_of_transform_matches_its_definition_at_its_own_precision() -> Result<()> {
    let kinds = [(false, false), (false, true), (true, false), (true, true)];
    for (length, lines) in [(1, 3), (2, 1), (7, 2), (12, 5), (59, 2), (64, 300)] {
        for (complex, tolerance) in [(DType::C64, 1e-4), (DType::C128, 1e-12)] {
            for (is_real, is_inverse) in kinds {
                let (fourier, mut m) = (Fourier { length, is_real, is_inverse }, Model::new(1));
                let dtype = if is_real && !is_inverse { complex.real() } else { complex };
                let given = if is_real && is_inverse { length / 2 + 1 } else { length };
                let numbers =
                    (0..lines * given).map(|_| Complex64::new(m.random.f64(), m.random.f64()));
                let input = Tensor::from_scalars(TensorType::new(dtype, [lines, given]), numbers);
                let numbers: Vec<_> = input.scalars().map(|number| number.to_complex()).collect();
                let x = m.given(input);
                let y = m.op("FFT").compute(Op::Fourier(fourier), &[x])?;
                let mut session = m.session(&[y], 3)?;
                let plan = session.plan(PlanKind::Fused)?;
                session.run(&plan, |_| ())?;
                let found = session.results(&plan)?.remove(0);
                let expected: Vec<_> =
                    numbers.chunks(given).flat_map(|line| by_definition(fourier, line)).collect();
                assert_eq!(
                    (found.dtype().real(), found.ty().count()),
                    (complex.real(), expected.len())
                );
                assert!(!plan.steps[0].slow);
                for (found, expected) in found.scalars().zip(expected) {
                    assert!(
                        (found.to_complex() - expected).norm() < tolerance,
                        "{fourier:?} of {dtype}"
                    );
                }
            }
        }
    }
    Ok(())
}
