use bytemuck::cast_slice;
use fastrand::Rng;

use super::*;
use crate::Window;
use crate::convolution::{plan, row_major};
use crate::matrix::Operands;
use crate::testing::{pools, values};

/// A random chain. Every other one has a small image, and enough channels for several slices.
fn chain(rng: &mut Rng, is_small: bool) -> (Vec<Geometry>, Ends) {
    let (side, wide) = if is_small { (3..21, 2..700) } else { (8..60, 2..200) };
    let (mut sides, batch) = ([(); 2].map(|()| rng.usize(side.clone())), rng.usize(1..3));
    let (wide, has_before, has_after) = (rng.usize(wide), rng.bool(), rng.bool());
    let ends = Ends { is_gated: !has_before && rng.bool(), is_pooled: !has_after && rng.bool() };
    let mut channels = if has_before { rng.usize(2..5) } else { wide };
    let mut stage = |rng: &mut Rng, most_size: usize, features: Option<usize>| {
        let size = rng.usize(1..=most_size);
        let (stride, dilation) = (rng.usize(1..=size.min(3)), [1, 1, 2][rng.usize(..3)]);
        let before = rng.usize(..=(size - 1) * dilation);
        let along = |input: usize| Axis {
            input,
            output: input.div_ceil(stride),
            size,
            stride,
            dilation,
            before,
        };
        let window = Window { batch, axes: sides.map(along).to_vec() };
        let (groups, features) = features.map_or((channels, channels), |features| (1, features));
        let (sizes, strides) =
            ([channels, features, groups], row_major(&[size, size, channels / groups, features]));
        (sides, channels) = (sides.map(|side| side.div_ceil(stride)), features);
        Geometry::new(Direction::Forward, window, sizes, strides).unwrap()
    };
    let before = has_before.then(|| stage(rng, 3, Some(wide)));
    let (depthwise, features) = (stage(rng, 5, None), rng.usize(1..30));
    let after = has_after.then(|| stage(rng, 1, Some(features)));
    ([before, Some(depthwise), after].into_iter().flatten().collect(), ends)
}

/// One stage by itself, an image at a time. Each image has its own filter if there are several.
fn alone(
    setting: Setting,
    geometry: &Geometry,
    input: &[f32],
    filters: &[f32],
    len: usize,
) -> Vec<f32> {
    let (mut single, batch) = (geometry.clone(), geometry.window.batch);
    single.window.batch = 1;
    let kernel = plan(Setting { threads: 1, is_packed: false, ..setting }, single.clone());
    let images = input.chunks(input.len() / batch).zip(filters.chunks(len).cycle());
    let convolve = |(left, filter): (&[f32], &[f32])| {
        let mut output = vec![f32::NAN; single.window.output_pixels() * single.features];
        let (right, scratch) = (cast_slice(filter), &mut vec![0.0; kernel.scratch_len()]);
        let operands = Operands { left, right, output: &mut output, scratch };
        kernel.run(&Pool::new(1), operands, &Finish::default());
        output
    };
    images.flat_map(convolve).collect()
}

#[test]
fn bands_give_what_their_stages_give_in_turn() {
    let (rng, pools) = (&mut Rng::with_seed(7), pools());
    let mut cuts = std::collections::HashSet::new();
    for (round, isa) in Isa::available().into_iter().cycle().take(160).enumerate() {
        let pool = &pools[rng.usize(..pools.len())];
        let setting =
            Setting { isa, threads: pool.threads(), is_packed: true, precision: Precision::F32 };
        let (geometries, ends) = chain(rng, round % 3 > 0);
        let bands = Bands::new(setting, &geometries, ends);
        let Cut { bands_per_image, groups, ref slices } = bands.cut;
        cuts.insert([bands_per_image > 1, groups > 1, slices.len() > groups]);

        let (input, residual) = (values(rng, bands.input_len), values(rng, bands.output_len()));
        let (bias, scale, has_tail) = (values(rng, 700), values(rng, 700), rng.bool());
        let shift = |row: usize, column: usize| ((row * 3 + column) % 7) as f32 / 8.0;
        let tail = |mut block: Block| {
            let Region { first_row, rows, first_column, .. } = block.region();
            for row in 0..rows {
                let values = block.row(row).iter_mut().zip(first_column..);
                values.for_each(|(value, column)| *value += shift(first_row + row, column));
            }
        };
        let (mut expected, mut stages) = (input.clone(), Vec::new());
        for (index, geometry) in geometries.iter().enumerate() {
            let (width, is_gate) = (geometry.features, ends.is_gated && index == 0);
            let len = geometry.window.taps() * geometry.channels / geometry.groups * width;
            let mut filter = values(rng, if is_gate { bands.batch * len } else { len });
            let has_residual = index + 1 == geometries.len() && rng.bool();
            expected = alone(setting, geometry, &expected, &filter, len);
            for (at, value) in expected.iter_mut().enumerate() {
                let sum = *value * scale[at % width] + bias[at % width];
                *value = (sum + if has_residual { residual[at] } else { 0.0 }).clamp(-1.0, 6.0);
                *value += if has_tail { shift(at / width, at % width) } else { 0.0 };
            }
            let is_folded = !is_gate && rng.bool();
            if !is_gate {
                let mut packed = vec![f32::NAN; bands.stage(index).packed_len()];
                let scale = is_folded.then_some(&scale[..]);
                bands.stage(index).pack(pool, cast_slice(&filter), scale, &mut packed);
                filter = packed;
            }
            let finish = Finish {
                scale: (!is_folded).then_some(&scale),
                bias: Some(&bias),
                residual: if has_residual { Residual::Apart(&residual) } else { Residual::None },
                clamp: Some((-1.0, 6.0)),
                tail: has_tail.then_some(&tail as _),
            };
            stages.push((filter, finish));
        }
        let stages: Vec<_> =
            stages.iter().map(|(filter, finish)| (cast_slice(filter), *finish)).collect();
        let width = bands.last().features;
        let [mut output, mut sums, mut scratch] =
            [expected.len(), bands.batch * width, bands.scratch_len()]
                .map(|len| vec![f32::NAN; len]);
        bands.run(pool, &input, &stages, [&mut output, &mut sums], &mut scratch);
        let label = format!("{geometries:?} {ends:?} {:?}", bands.cut);
        assert!(output.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4), "{label}");
        for (at, &found) in sums.iter().enumerate().filter(|_| ends.is_pooled) {
            let image = output.chunks(output.len() / bands.batch).nth(at / width).unwrap();
            let terms = image[at % width..].iter().step_by(width).map(|&term| f64::from(term));
            let size: f64 = terms.clone().map(f64::abs).sum();
            assert!((f64::from(found) - terms.sum::<f64>()).abs() <= 1e-5 * size, "{label}");
        }
    }
    assert!(
        cuts.contains(&[true, false, false]) && cuts.contains(&[false, true, true]),
        "{cuts:?}"
    );
}
