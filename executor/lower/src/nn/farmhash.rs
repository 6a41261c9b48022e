//! FarmHash's `Fingerprint64`. The `farmhash` crate gives other bits for 128, 192, ... bytes.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);

fn number(bytes: &[u8]) -> Word {
    let mut padded = [0; 8];
    padded[..bytes.len()].copy_from_slice(bytes);
    Wrapping(u64::from_le_bytes(padded))
}

fn rotated(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn mixed(word: Word) -> Word {
    word ^ (word >> 47)
}

fn merged(first: Word, second: Word, factor: Word) -> Word {
    mixed((second ^ mixed((first ^ second) * factor)) * factor) * factor
}

pub(crate) fn fingerprint(text: &[u8]) -> u64 {
    let (length, count) = (text.len(), Wrapping(text.len() as u64));
    let (word, factor) = (|at: usize| number(&text[at..at + 8]), K2 + count + count);
    // Sixteen bytes from each end, as two sums.
    let ends = |[a, b, c, d]: [Word; 4], addend: Word| {
        (rotated(a + b, 43) + rotated(c, 30) + d, a + rotated(b + addend, 18) + c)
    };
    let outer = |scale: Word| {
        ends([word(0) * scale, word(8), word(length - 8) * factor, word(length - 16) * K2], K2)
    };
    let hash = match length {
        0 => K2,
        1..4 => {
            let [a, b, c] = [0, length / 2, length - 1].map(|at| number(&text[at..=at]));
            mixed(((a + (b << 8)) * K2) ^ ((count + (c << 2)) * K0)) * K2
        }
        4..8 => merged(count + (number(&text[..4]) << 3), number(&text[length - 4..]), factor),
        8..=16 => {
            let (a, b) = (word(0) + K2, word(length - 8));
            merged(rotated(b, 37) * factor + a, (rotated(a, 25) + b) * factor, factor)
        }
        17..=32 => {
            let (first, second) = outer(K1);
            merged(first, second, factor)
        }
        33..=64 => {
            let (y, rest) = outer(K2);
            let z = merged(y, rest, factor);
            let (g, h) = ((y + word(length - 32)) * factor, (z + word(length - 24)) * factor);
            let (first, second) = ends([word(16) * factor, word(24), g, h], word(0) * K2);
            merged(first, second, factor)
        }
        _ => long(text),
    };
    hash.0
}

/// Takes blocks of 64 bytes, and then the last 64 with another factor.
fn long(text: &[u8]) -> Word {
    let seed = Wrapping(81);
    let (mut x, mut y) = (seed * K2 + number(&text[..8]), seed * K1 + Wrapping(113));
    let mut z = mixed(y * K2 + Wrapping(113)) * K2;
    let (mut v, mut w, mut factor) = ([Wrapping(0); 2], [Wrapping(0); 2], K1);
    let blocks = text[..text.len() - 1].chunks_exact(64).map(|block| (block, false));
    for (block, is_last) in blocks.chain([(&text[text.len() - 64..], true)]) {
        let word = |index: usize| number(&block[8 * index..][..8]);
        let half = |first: usize, a: Word, b: Word| {
            let (a, last) = (a + word(first), word(first + 3));
            let sum = a + word(first + 1) + word(first + 2);
            [sum + last, rotated(b + a + last, 21) + rotated(sum, 44) + a]
        };
        let weight = Wrapping(if is_last { 9 } else { 1 });
        if is_last {
            factor = K1 + ((z & Wrapping(0xff)) << 1);
            w[0] += (text.len() as u64 - 1) & 63;
            v[0] += w[0];
            w[0] += v[0];
        }
        x = (rotated(x + y + v[0] + word(1), 37) * factor) ^ (w[1] * weight);
        y = rotated(y + v[1] + word(6), 42) * factor + v[0] * weight + word(5);
        z = rotated(z + w[0], 33) * factor;
        (v, w) = (half(0, v[1] * factor, x + w[0]), half(4, z + w[1], y + word(2)));
        (x, z) = (z, x);
    }
    merged(merged(v[0], w[0], factor) + mixed(y) * K0 + z, merged(v[1], w[1], factor) + x, factor)
}
