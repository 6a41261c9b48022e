//! Products with packed weights of each width, on one thread: one row, with weights that come from
//! memory as in a decode step, and many rows.
//!
//! `cargo bench -p opscope-kernels --bench weights`

use std::time::Instant;

use opscope_kernels::matrix::{
    BlockParameters, Blocks, Matrices, Multiplier, Operands, Precision, Product, Setting,
};
use opscope_kernels::{Buffer, Finish, Isa, Pool};

const DEPTH: usize = 576;
const COLUMNS: usize = 1536;
const BLOCK: usize = 32;

/// More than any cache holds.
const STREAMED_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
enum Weights {
    Floats(Precision),
    Integers { is_nibbles: bool, quantizes_left: bool },
}

fn packed(weights: Weights, rows: usize, pool: &Pool) -> (Product, Vec<f32>) {
    let (left, right) = (Matrices::dense(1, rows, DEPTH), Matrices::dense(1, DEPTH, COLUMNS));
    let setting = |precision| Setting { isa: Isa::best(), threads: 1, is_packed: true, precision };
    let stored = vec![0x3c; 4 * DEPTH * COLUMNS];
    match weights {
        Weights::Floats(precision) => {
            let product = Product::new(setting(precision), left, right);
            let mut packed = vec![0.0; product.packed_len()];
            product.pack(pool, &stored, None, &mut packed);
            (product, packed)
        }
        Weights::Integers { is_nibbles, quantizes_left } => {
            let blocks = Blocks {
                is_nibbles,
                is_signed: true,
                size: BLOCK,
                has_zeros: false,
                quantizes_left,
            };
            let product = Product::of_blocks(setting(Precision::F32), left, right, blocks);
            let layout = Matrices::dense(1, DEPTH / BLOCK, COLUMNS);
            let scales = (&layout, &vec![0.5; DEPTH / BLOCK * COLUMNS][..]);
            let mut packed = vec![0.0; product.packed_len()];
            product.pack_blocks(
                pool,
                &stored,
                &BlockParameters { scales, zeros: scales },
                &mut packed,
            );
            (product, packed)
        }
    }
}

/// The least seconds of a product, as the mean over copies of the weights, and their bytes.
fn time(weights: Weights, rows: usize, is_cached: bool) -> (f64, usize) {
    let pool = Pool::new(1);
    let (product, packed) = packed(weights, rows, &pool);
    let bytes = size_of_val(&packed[..]);
    let (copies, rounds) = if is_cached { (1, 60) } else { (STREAMED_BYTES / bytes, 4) };
    let mut memory = Buffer::zeroed(copies * bytes).expect("there is memory for the weights");
    memory.as_mut_slice().chunks_mut(packed.len()).for_each(|copy| copy.copy_from_slice(&packed));
    let (left, output) = (&vec![0.25; rows * DEPTH], &mut vec![0.0; rows * COLUMNS]);
    let mut scratch = Buffer::zeroed(4 * product.scratch_len()).expect("there is scratch memory");
    let round = |_| {
        let start = Instant::now();
        for right in memory.chunks(bytes) {
            let operands = Operands { left, right, output, scratch: scratch.as_mut_slice() };
            product.run(&pool, operands, &Finish::default());
        }
        start.elapsed().as_secs_f64() / copies as f64
    };
    ((0..rounds).map(round).fold(f64::MAX, f64::min), bytes)
}

fn main() {
    let integers = |is_nibbles, quantizes_left| Weights::Integers { is_nibbles, quantizes_left };
    println!("{DEPTH} x {COLUMNS} weights  1 row from memory | in cache, GFLOP/s by rows");
    println!("{:20}{:>8}{:>9} |{:7}{:7}{:7}{:7}{:7}", "", "us", "GB/s", 1, 4, 12, 32, 128);
    for (name, weights) in [
        ("f32", Weights::Floats(Precision::F32)),
        ("bf16", Weights::Floats(Precision::Bf16)),
        ("f16", Weights::Floats(Precision::F16)),
        ("int8", integers(false, false)),
        ("int8, 8-bit rows", integers(false, true)),
        ("int4", integers(true, false)),
        ("int4, 8-bit rows", integers(true, true)),
    ] {
        let (seconds, bytes) = time(weights, 1, false);
        print!("{name:20}{:8.1}{:9.1} |", seconds * 1e6, bytes as f64 / seconds / 1e9);
        for rows in [1, 4, 12, 32, 128] {
            print!(
                "{:7.1}",
                (2 * rows * DEPTH * COLUMNS) as f64 / time(weights, rows, true).0 / 1e9
            );
        }
        println!();
    }
}
