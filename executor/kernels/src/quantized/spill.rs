//! Makes AVX2's product of bytes exact.
//!
//! It adds neighbouring products in 16 bits, which holds any input only while the positive weights of
//! such a sum come to at most 128, and the negative ones too. Weights that share one scale seldom
//! exceed that. Where they do, the excess is spilled into a further step over the same inputs.

/// 255 times this fits an `i16`.
const BUDGET: i16 = 128;

/// The further steps of all panels.
#[derive(Default)]
pub(super) struct Spills {
    /// The step whose inputs each one reads again.
    pub steps: Vec<usize>,
    pub words: Vec<i32>,
}

impl Spills {
    /// Takes the excess out of a panel, whose steps have `words` rows of `width` words.
    pub fn take_from(&mut self, panel: &mut [i32], width: usize, words: usize) {
        for (step, weights) in panel.chunks_exact_mut(words * width).enumerate() {
            let mut excess = take_excess(weights, width);
            while let Some(mut further) = excess {
                excess = take_excess(&mut further, width);
                self.steps.push(step);
                self.words.extend(further);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.steps[..]) + size_of_val(&self.words[..])
    }
}

/// The greatest total of the positive or of the negative weights in any 16-bit sum of a step.
fn heaviest(step: &[i32], width: usize) -> i16 {
    let (first, second) = step.split_at(width);
    let parts = |pair: i16| {
        let [a, b] = [pair << 8 >> 8, pair >> 8];
        [a.max(0) + b.max(0), -(a.min(0) + b.min(0))]
    };
    let first = bytemuck::cast_slice::<i32, i16>(first).iter().map(|&pair| parts(pair));
    if second.is_empty() {
        return first.fold(0, |most, [up, down]| most.max(up.max(down)));
    }
    let second = bytemuck::cast_slice::<i32, i16>(second).iter().map(|&pair| parts(pair));
    first.zip(second).fold(0, |most, (a, b)| most.max((a[0] + b[0]).max(a[1] + b[1])))
}

/// Leaves in a step what fits, and gives the rest if there is any.
fn take_excess(step: &mut [i32], width: usize) -> Option<Vec<i32>> {
    if heaviest(step, width) <= BUDGET {
        return None;
    }
    let mut excess = vec![0; step.len()];
    let [kept, rest] = [step, &mut excess].map(bytemuck::cast_slice_mut::<i32, i8>);
    for pair in (0..4 * width).step_by(2) {
        let (mut least, mut most) = (-BUDGET, BUDGET);
        for at in (pair..kept.len()).step_by(4 * width).flat_map(|at| [at, at + 1]) {
            let part = i16::from(kept[at]).clamp(least, most);
            (least, most) = (least - part.min(0), most - part.max(0));
            (kept[at], rest[at]) = (part as i8, kept[at] - part as i8);
        }
    }
    Some(excess)
}

/// The steps of `words` words that an average panel would have with its spills, from a few panels.
#[cfg(target_arch = "x86_64")]
pub(super) fn likely_steps(shape: &super::Convolution, filter: &[u8], words: usize) -> usize {
    const WIDTH: usize = 16;
    const SAMPLES: usize = 4;
    let depth = shape.depth().max(1);
    let (steps, panels) = (depth.div_ceil(4 * words), filter.chunks(WIDTH * depth));
    let sampled = panels.clone().step_by(panels.len().div_ceil(SAMPLES).max(1));
    let (count, mut total) = (sampled.len().max(1), 0);
    for features in sampled {
        let mut panel = vec![0; steps * words * WIDTH];
        let bytes = bytemuck::cast_slice_mut(&mut panel);
        super::panels::lay_out::<4>(shape.filter, features, depth, WIDTH, bytes);
        let needed = |step| (heaviest(step, WIDTH) as usize).div_ceil(BUDGET as usize).max(1);
        total += panel.chunks(words * WIDTH).map(needed).sum::<usize>();
    }
    total.div_ceil(count)
}
