use fastrand::Rng;

use super::*;
use crate::tiles::Block;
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
    let output = match rng.u8(..4) {
        0 => Output::Floats,
        1 => Output::Sums,
        _ => Output::Bytes { encoding: encoded, least, greatest },
    };
    let sizes = [groups * depth, groups * width, groups];
    Convolution::new(&window, sizes, rng.bool(), encoding(rng), output).unwrap()
}

#[test]
fn a_convolution_whose_output_would_wrap_around_is_refused() {
    let axis = Axis { input: 1, output: 1 << 32, size: 1, stride: 1, dilation: 1, before: 0 };
    let window = Window { batch: 1, axes: vec![axis; 2] };
    let filter = Encoding { is_signed: true, zero: 0 };
    let refusal = Convolution::new(&window, [8, 8, 1], true, filter, Output::Floats).err();
    assert_eq!(refusal, Some(InvalidShape::TooLarge));
}

fn naive_sums(shape: &Convolution, input: &[u8], zero: u8, filter: &[u8]) -> Vec<i32> {
    let encoding = Encoding { is_signed: shape.is_signed, zero: stored(shape.is_signed, zero) };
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
                    *sum += value(encoding, x) * value(shape.filter, w);
                }
            }
        });
    }
    sums
}

/// Runs every unit of this processor, and gives each output with its unit.
fn run_all(
    rng: &mut Rng,
    shape: Convolution,
    filter: &[u8],
    operands: &Operands,
) -> Vec<(Unit, Vec<u8>)> {
    static POOLS: std::sync::LazyLock<[std::sync::Mutex<Pool>; 2]> =
        std::sync::LazyLock::new(|| [1, 3].map(|threads| Pool::new(threads).into()));
    let run = |unit| {
        let (packed, pool) =
            (shape.pack_for(unit, filter).unwrap(), POOLS[rng.usize(..2)].lock().unwrap());
        let len = shape.pixels() * shape.features * shape.output.element_bytes();
        let [mut scratch, mut output] = [shape.scratch_bytes(pool.threads()), len + 256]
            .map(|len| Buffer::zeroed(len).unwrap());
        scratch.fill(0xa5);
        output.fill(0x5a);
        packed.run(&pool, operands, &mut output[..len], &mut scratch);
        assert_eq!(output[len..], [0x5a; 256], "{unit:?} wrote past the end of {shape:?}");
        (unit, output[..len].to_vec())
    };
    Unit::available(*Isa::available().last().unwrap(), &shape).into_iter().map(run).collect()
}

#[test]
fn convolutions_match_the_definition() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let shape = convolution(rng);
        let input =
            bytes(rng, shape.batch * shape.axes[0].input * shape.axes[1].input * shape.channels);
        let (filter, zero) = (bytes(rng, shape.features * shape.depth()), rng.u8(..));
        let bias: Vec<_> = (0..shape.features).map(|_| rng.i32(-5000..5000)).collect();
        let typical = 0.01 / (shape.depth() as f32 + 1.0).sqrt();
        let scale = |_| if rng.u8(..50) == 0 { 1e9 } else { typical * (0.5 + rng.f32()) };
        let scales: Vec<_> = (0..shape.features).map(scale).collect();
        let sums = naive_sums(&shape, &input, zero, &filter);
        let (input, finish) = (&input, Finish::default());
        let operands = Operands { input, zero, bias: &bias, scales: &scales, finish, table: None };

        for (unit, output) in run_all(rng, shape, &filter, &operands) {
            for (at, sum) in sums.iter().enumerate() {
                let (sum, scale) = (sum + bias[at % shape.features], scales[at % shape.features]);
                let is_right = match shape.output {
                    Output::Sums => i32::from_ne_bytes(output.as_chunks().0[at]) == sum,
                    Output::Floats => {
                        f32::from_ne_bytes(output.as_chunks().0[at]) == sum as f32 * scale
                    }
                    Output::Bytes { encoding, least, greatest } => {
                        let exact = f64::from(sum) * f64::from(scale) + f64::from(encoding.zero);
                        let actual = f64::from(stored(encoding.is_signed, output[at]));
                        (actual - exact.clamp(least.into(), greatest.into())).abs() < 0.5001
                    }
                };
                assert!(is_right, "seed {seed}, {unit:?}: element {at} of {shape:?}");
            }
        }
    }
}

/// All numbers are whole and small, so that every result is exact.
#[test]
fn every_element_is_finished_once() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let mut shape = convolution(rng);
        if seed % 4 == 0 {
            // Large enough for several threads, and to be finished in parts.
            (shape.groups, shape.channels, shape.features) = (1, 9, rng.usize(300..700));
        }
        let encoding = Encoding { is_signed: true, zero: 0 };
        let as_bytes = Output::Bytes { encoding, least: -128, greatest: 127 };
        (shape.filter, shape.output) =
            (encoding, if rng.bool() { as_bytes } else { Output::Floats });
        let pixels = shape.batch * shape.axes[0].input * shape.axes[1].input;
        let [input, filter] = [pixels * shape.channels, shape.features * shape.depth()]
            .map(|count| Vec::from_iter((0..count).map(|_| rng.u8(..3))));
        let (sums, features) = (naive_sums(&shape, &input, 1, &filter), shape.features);
        let [scales, factors, terms, residual] = [features, features, features, sums.len()]
            .map(|count| Vec::from_iter((0..count).map(|_| f32::from(rng.i8(-3..4)))));
        let tail = |mut block: Block| {
            let region = block.region();
            for row in 0..region.rows {
                let first = (region.first_row + row) * features + region.first_column;
                (first..).zip(block.row(row)).for_each(|(at, value)| *value += at as f32);
            }
        };
        let finish = Finish {
            scale: Some(&factors),
            bias: Some(&terms),
            residual: Residual::Apart(&residual),
            clamp: Some((-20.0, 30.0)),
            tail: Some(&tail),
        };
        let entries = std::array::from_fn(|_| rng.u8(..));
        let (table, bias) = (Table::new(Isa::best(), entries), vec![2; features]);
        let (input, table) = (&input, Some(&table));
        let operands = Operands { input, zero: 1, bias: &bias, scales: &scales, finish, table };
        let expected = sums.iter().enumerate().flat_map(|(at, sum)| {
            let column = at % features;
            let value = (sum + 2) as f32 * scales[column] * factors[column] + terms[column];
            match shape.output {
                Output::Floats => {
                    ((value + residual[at]).clamp(-20.0, 30.0) + at as f32).to_ne_bytes().to_vec()
                }
                _ => vec![entries[usize::from(value as i8 as u8)]],
            }
        });
        let expected: Vec<_> = expected.collect();
        for (unit, output) in run_all(rng, shape, &filter, &operands) {
            assert!(output == expected, "seed {seed}, {unit:?}: {shape:?}");
        }
    }
}

#[test]
fn a_table_gives_each_byte_its_entry() {
    let rng = &mut Rng::with_seed(1);
    let entries = std::array::from_fn(|_| rng.u8(..));
    for isa in Isa::available() {
        let mut bytes: Vec<_> = (0..=255).chain(0..45).collect();
        Table::new(isa, entries).apply(&mut bytes);
        assert_eq!(bytes, [&entries[..], &entries[..45]].concat(), "{isa:?}");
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
