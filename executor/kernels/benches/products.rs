//! The speed of products and convolutions at common sizes: `cargo bench -p opscope-kernels [WORD]`.
//!
//! Each call takes another copy of its weights, from more than any cache holds, as a network does.

use std::time::{Duration, Instant};

use opscope_kernels::convolution::{self, Direction, Geometry};
use opscope_kernels::matrix::{Matrices, Multiplier, Operands, Precision, Product, Setting};
use opscope_kernels::{Axis, Buffer, Finish, Isa, Pool, Window};

const WEIGHT_BYTES: usize = 96 << 20;

/// Side, window, stride, channels, features and groups.
const CONVOLUTIONS: &[[usize; 6]] = &[
    [224, 7, 2, 3, 64, 1],
    [56, 1, 1, 64, 256, 1],
    [56, 1, 1, 256, 64, 1],
    [56, 3, 1, 64, 64, 1],
    [28, 1, 1, 128, 512, 1],
    [28, 1, 1, 512, 128, 1],
    [28, 3, 1, 128, 128, 1],
    [14, 1, 1, 256, 1024, 1],
    [14, 1, 1, 1024, 256, 1],
    [14, 3, 1, 256, 256, 1],
    [7, 1, 1, 512, 2048, 1],
    [7, 1, 1, 2048, 512, 1],
    [7, 3, 1, 512, 512, 1],
    [224, 3, 2, 3, 32, 1],
    [112, 1, 1, 32, 16, 1],
    [112, 1, 1, 16, 96, 1],
    [56, 1, 1, 144, 24, 1],
    [28, 1, 1, 32, 192, 1],
    [14, 1, 1, 64, 384, 1],
    [14, 1, 1, 384, 64, 1],
    [14, 1, 1, 576, 96, 1],
    [7, 1, 1, 160, 960, 1],
    [7, 1, 1, 960, 160, 1],
    [112, 3, 1, 32, 32, 32],
    [112, 3, 2, 96, 96, 96],
    [56, 3, 1, 144, 144, 144],
    [14, 3, 1, 384, 384, 384],
    [7, 3, 1, 960, 960, 960],
];

/// Rows, depth and columns.
const PRODUCTS: &[[usize; 3]] =
    &[[128, 768, 768], [128, 768, 3072], [128, 3072, 768], [1, 2048, 1000]];

fn filled(len: usize) -> Buffer {
    let mut buffer = Buffer::zeroed(4 * len).expect("memory for a benchmark");
    buffer.as_mut_slice::<f32>().fill(0.01);
    buffer
}

/// `lens` are those of the left operand, the right one and the result.
fn measure(
    name: &str,
    macs: usize,
    lens: [usize; 3],
    is_packed: bool,
    plan: impl Fn(Setting) -> Box<dyn Multiplier>,
) {
    let name = format!("{name}, {}", if is_packed { "packed" } else { "unpacked" });
    if std::env::args().skip(1).any(|word| !word.starts_with('-') && !name.contains(&word)) {
        return;
    }
    print!("{name:52}");
    for pool in [1, 2].map(Pool::new) {
        let kernel = plan(Setting {
            isa: Isa::best(),
            threads: pool.threads(),
            is_packed,
            precision: Precision::F32,
        });
        let right_len = if is_packed { kernel.packed_len() } else { lens[1] }.next_multiple_of(16);
        let [left, mut weights, mut output, mut scratch] =
            [lens[0], right_len.max(WEIGHT_BYTES / 4), lens[2], kernel.scratch_len()].map(filled);
        if is_packed {
            let plain = filled(lens[1]);
            for packed in weights.as_mut_slice().chunks_exact_mut(right_len) {
                kernel.pack(&pool, &plain, None, packed);
            }
        }
        let (mut seconds, end) = (Vec::new(), Instant::now() + Duration::from_millis(100));
        for right in
            weights.chunks_exact(4 * right_len).cycle().take_while(|_| Instant::now() < end)
        {
            let (output, scratch, start) =
                (output.as_mut_slice(), scratch.as_mut_slice(), Instant::now());
            kernel.run(
                &pool,
                Operands { left: left.as_slice(), right, output, scratch },
                &Finish::default(),
            );
            seconds.push(start.elapsed().as_secs_f64());
        }
        seconds.sort_by(f64::total_cmp);
        let median = seconds[seconds.len() / 2];
        print!("{:8.0} us {:4.0} GFLOP/s", median * 1e6, 2.0 * macs as f64 / median / 1e9);
    }
    println!();
}

fn main() {
    println!("{:52}{:>24}{:>24}", Isa::best().name(), "one thread", "two threads");
    for is_packed in [true, false] {
        for &[rows, depth, columns] in PRODUCTS {
            let (left, right) =
                (Matrices::dense(1, rows, depth), Matrices::dense(1, depth, columns));
            let (name, lens) = (
                format!("product {rows}x{depth}x{columns}"),
                [rows * depth, depth * columns, rows * columns],
            );
            measure(&name, rows * depth * columns, lens, is_packed, |setting| {
                Box::new(Product::new(setting, left.clone(), right.clone()))
            });
        }
    }
    let uses = [
        (Direction::Forward, 1, true),
        (Direction::Forward, 1, false),
        (Direction::InputGradient, 8, false),
        (Direction::FilterGradient, 8, false),
    ];
    for (direction, batch, is_packed) in uses {
        for &[input, size, stride, channels, features, groups] in CONVOLUTIONS {
            let axis =
                Axis { input, output: input / stride, size, stride, dilation: 1, before: size / 2 };
            let (window, depth) = (Window { batch, axes: vec![axis; 2] }, channels / groups);
            let [input_len, filter_len, output_len] = [
                window.input_pixels() * channels,
                window.taps() * depth * features,
                window.output_pixels() * features,
            ];
            let lens = match direction {
                Direction::Forward => [input_len, filter_len, output_len],
                Direction::InputGradient => [output_len, filter_len, input_len],
                Direction::FilterGradient => [input_len, output_len, filter_len],
            };
            let (macs, filter_strides) = (
                window.output_pixels() * filter_len,
                vec![size * depth * features, depth * features, features, 1],
            );
            let geometry =
                Geometry::new(direction, window, [channels, features, groups], filter_strides)
                    .unwrap();
            let name = format!(
                "{direction:?} {input} {size}x{size}/{stride} {channels}>{features}/{groups}"
            );
            measure(&name, macs, lens, is_packed, |setting| {
                convolution::plan(setting, geometry.clone())
            });
        }
    }
}
