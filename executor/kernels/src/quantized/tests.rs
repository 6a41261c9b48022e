use fastrand::Rng;

use super::*;
use crate::{Buffer, Window};

fn axis(rng: &mut Rng, longest: usize) -> Axis {
    let (input, size) = (rng.usize(1..=longest), [1, 1, 2, 3, 3, 3, 4, 5][rng.usize(..8)]);
    let (stride, dilation) = ([1, 1, 2, 3][rng.usize(..4)], [1, 1, 1, 2][rng.usize(..4)]);
    let span = (size - 1) * dilation + 1;
    let (before, after) = (rng.usize(..=span), rng.usize(..span));
    let output = (input + before + after).saturating_sub(span) / stride + 1;
    Axis { input, output, size, stride, dilation, before }
}

fn encoding(rng: &mut Rng) -> Encoding {
    let is_signed = rng.bool();
    let zero = if rng.bool() { 128 } else { rng.i32(0..256) };
    Encoding { is_signed, zero: if is_signed { zero - 128 } else { zero } }
}

fn stored(is_signed: bool, byte: u8) -> i32 {
    if is_signed { (byte as i8).into() } else { byte.into() }
}

/// Often the extremes, at which a product of bytes would saturate.
fn bytes(rng: &mut Rng, count: usize) -> Vec<u8> {
    let extremes = rng.u8(..4) == 0;
    (0..count)
        .map(|_| if extremes { [0, 127, 128, 255][rng.usize(..4)] } else { rng.u8(..) })
        .collect()
}

fn convolution(rng: &mut Rng) -> Convolution {
    let mut axes = [axis(rng, 7), axis(rng, 20)];
    let (groups, depth, width) = match rng.u8(..5) {
        0 | 1 => (rng.usize(2..320), 1, 1),
        2 => (rng.usize(1..4), rng.usize(1..20), rng.usize(1..40)),
        3 => (1, rng.usize(1..8), rng.usize(1..70)),
        _ => {
            axes = axes.map(|Axis { input, .. }| Axis {
                input,
                output: input,
                size: 1,
                stride: 1,
                dilation: 1,
                before: 0,
            });
            (1, rng.usize(0..30) * rng.usize(1..=4), rng.usize(1..200))
        }
    };
    let encoded = encoding(rng);
    let lowest = if encoded.is_signed { -128 } else { 0 };
    let (least, greatest) = (lowest + rng.i32(0..2) * 50, lowest + 255 - rng.i32(0..2) * 70);
    let window = Window { batch: rng.usize(1..3), axes: axes.to_vec() };
    let encodings = [encoding(rng), encoding(rng)];
    let output = match rng.u8(..3) {
        0 => Output::Floats,
        _ => Output::Bytes { encoding: encoded, least, greatest },
    };
    Convolution::new(&window, [groups * depth, groups * width, groups], encodings, output).unwrap()
}

#[test]
fn a_convolution_whose_output_would_wrap_around_is_refused() {
    let axis = Axis { input: 1, output: 1 << 32, size: 1, stride: 1, dilation: 1, before: 0 };
    let window = Window { batch: 1, axes: vec![axis; 2] };
    let encodings = [Encoding { is_signed: true, zero: 0 }; 2];
    let refusal = Convolution::new(&window, [8, 8, 1], encodings, Output::Floats).err();
    assert_eq!(refusal, Some(InvalidShape::TooLarge));
}

fn naive_sums(shape: &Convolution, input: &[u8], filter: &[u8]) -> Vec<i32> {
    let window = Window { batch: shape.batch, axes: shape.axes.to_vec() };
    let (depth, width) = (shape.channels / shape.groups, shape.features / shape.groups);
    let value = |encoding: Encoding, byte| stored(encoding.is_signed, byte) - encoding.zero;
    let mut sums = vec![0; window.output_pixels() * shape.features];
    for (pixel, sums) in sums.chunks_mut(shape.features).enumerate() {
        window.for_each_tap(pixel, &mut |tap, source| {
            for (feature, sum) in sums.iter_mut().enumerate() {
                for channel in 0..depth {
                    let x = input[source * shape.channels + feature / width * depth + channel];
                    let w = filter[(feature * window.taps() + tap) * depth + channel];
                    *sum += value(shape.input, x) * value(shape.filter, w);
                }
            }
        });
    }
    sums
}

#[test]
fn convolutions_match_the_definition() {
    let pools = [Pool::new(1), Pool::new(3)];
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let shape = convolution(rng);
        let input =
            bytes(rng, shape.batch * shape.axes[0].input * shape.axes[1].input * shape.channels);
        let filter = bytes(rng, shape.features * shape.depth());
        let bias: Vec<_> = (0..shape.features).map(|_| rng.i32(-5000..5000)).collect();
        let typical = 0.01 / (shape.depth() as f32 + 1.0).sqrt();
        let scale = |_| if rng.u8(..50) == 0 { 1e9 } else { typical * (0.5 + rng.f32()) };
        let scales: Vec<_> = (0..shape.features).map(scale).collect();
        let sums = naive_sums(&shape, &input, &filter);

        for isa in Isa::available() {
            let (packed, pool) =
                (shape.pack(isa, &filter, &bias, &scales).unwrap(), &pools[rng.usize(..2)]);
            let mut scratch = Buffer::zeroed(shape.scratch_bytes(pool.threads())).unwrap();
            scratch.fill(0xa5);
            let len = sums.len() * shape.output.element_bytes();
            let mut output = vec![0x5a; len + 256];
            packed.run(pool, &input, &mut output[..len], &mut scratch);
            assert_eq!(output[len..], [0x5a; 256], "seed {seed}, {isa:?}: wrote past the end");
            for (at, sum) in sums.iter().enumerate() {
                let (sum, scale) = (sum + bias[at % shape.features], scales[at % shape.features]);
                let is_right = match shape.output {
                    Output::Floats => {
                        f32::from_ne_bytes(output.as_chunks().0[at]) == sum as f32 * scale
                    }
                    Output::Bytes { encoding, least, greatest } => {
                        let exact = f64::from(sum) * f64::from(scale) + f64::from(encoding.zero);
                        let actual = f64::from(stored(encoding.is_signed, output[at]));
                        (actual - exact.clamp(least.into(), greatest.into())).abs() < 0.5001
                    }
                };
                assert!(is_right, "seed {seed}, {isa:?}: element {at} of {shape:?}");
            }
        }
    }
}

#[test]
fn pools_match_the_definition() {
    let threads = Pool::new(2);
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (axes, channels, is_signed) =
            ([axis(rng, 9), axis(rng, 9)], rng.usize(1..150), rng.bool());
        let pooling = if rng.bool() { Pooling::Maximum } else { Pooling::Average };
        let window = Window { batch: 2, axes: axes.to_vec() };
        let input = bytes(rng, window.input_pixels() * channels);
        let naive = |at: usize| {
            let mut taps = Vec::new();
            window.for_each_tap(at / channels, &mut |_, source| {
                taps.push(stored(is_signed, input[source * channels + at % channels]))
            });
            let (sum, count) = (taps.iter().sum::<i32>(), taps.len().max(1) as i32);
            match pooling {
                Pooling::Maximum => taps.into_iter().max().unwrap_or(0) as u8,
                Pooling::Average => ((sum + sum.signum() * (count / 2)) / count) as u8,
            }
        };
        let expected: Vec<_> = (0..window.output_pixels() * channels).map(naive).collect();
        for isa in Isa::available() {
            let (mut output, on, shape) =
                (vec![0x5a; expected.len()], (isa, &threads), (axes, channels));
            match is_signed {
                true => pool::<i8>(
                    on,
                    pooling,
                    shape,
                    bytemuck::cast_slice(&input),
                    bytemuck::cast_slice_mut(&mut output),
                ),
                false => pool::<u8>(on, pooling, shape, &input, &mut output),
            }
            assert!(output == expected, "seed {seed}, {isa:?}");
        }
    }
}
