//! Where a series steps to another level.

use crate::analysis::Sorted;

/// A level of times needs this many points, so that one disturbed run is no step.
const SHORTEST_LEVEL: usize = 2;
const SMALLEST_STEP: f64 = 0.05;
/// The noise that is assumed of a single result, however steady the others were.
const LEAST_NOISE: f64 = 0.02;
/// Fewer results say nothing about how much a time varies by itself.
pub(super) const FEWEST_POINTS: usize = 3;
/// A step must be this many standard errors high.
const SIGNIFICANT: f64 = 5.0;

/// The position of the first point of a new level, and the change as a share.
pub(super) type Step = (usize, f64);

/// Counts are exact, so every change is a step.
pub(super) fn of_counts(counts: &[f64]) -> Vec<Step> {
    let changes = counts.windows(2).enumerate().filter(|(_, pair)| pair[0] != pair[1]);
    changes.map(|(index, pair)| (index + 1, pair[1] / pair[0].max(1.0) - 1.0)).collect()
}

/// Binary segmentation. A step that the calibration takes too is the machine's, and is left out.
pub(super) fn of_times(times: &[f64], calibration: &[f64]) -> Vec<Step> {
    let logarithms = |values: &[f64]| values.iter().map(|v| v.max(1e-9).ln()).collect::<Vec<_>>();
    let (values, calibration) = (logarithms(times), logarithms(calibration));
    // For normal noise the median difference of neighbours is 0.954 standard deviations.
    let noise =
        Sorted::of(values.windows(2).map(|pair| (pair[1] - pair[0]).abs())).median() / 0.954;
    let (mut bounds, mut open) = (vec![0, values.len()], vec![(0, values.len())]);
    while let Some((start, end)) = open.pop() {
        if let Some(at) = best_split(&values[start..end], noise) {
            bounds.push(start + at);
            open.extend([(start, start + at), (start + at, end)]);
        }
    }
    bounds.sort_unstable();
    // The newest point is no level yet, but it is the one that its author looks for.
    let (start, last) = (bounds[bounds.len() - 2], values.len().saturating_sub(1));
    if values.len() >= FEWEST_POINTS && last - start >= SHORTEST_LEVEL {
        let earlier = values[..last].windows(2).map(|pair| (pair[1] - pair[0]).abs());
        let noise = (Sorted::of(earlier).median() / 0.954).max(LEAST_NOISE);
        if height(&values[start..], last - start) >= SIGNIFICANT * noise {
            bounds.insert(bounds.len() - 1, last);
        }
    }
    let step = |bounds: &[usize]| {
        let height = |values: &[f64]| height(&values[bounds[0]..bounds[2]], bounds[1] - bounds[0]);
        let (own, machine) = (height(&values), height(&calibration));
        let stands = own.abs() >= SMALLEST_STEP && (own - machine) / own >= 0.5;
        stands.then(|| (bounds[1], own.exp_m1()))
    };
    bounds.windows(3).filter_map(step).collect()
}

fn height(values: &[f64], at: usize) -> f64 {
    // Other programs only add time, so of two points the lower is the level.
    let level = |values: &[f64]| {
        Sorted::of(values.iter().copied()).quantile(if values.len() > 2 { 0.5 } else { 0.0 })
    };
    level(&values[at..]) - level(&values[..at])
}

/// The split that best parts two means, if the step there stands out.
fn best_split(values: &[f64], noise: f64) -> Option<usize> {
    let middle = Sorted::of(values.iter().copied()).median();
    // Clipping keeps an outlier from drawing the split to itself.
    let reach = Sorted::of(values.iter().map(|value| (value - middle).abs())).quantile(0.95);
    let clipped: Vec<_> =
        values.iter().map(|value| (value - middle).clamp(-reach, reach)).collect();
    let mean = clipped.iter().sum::<f64>() / values.len() as f64;
    let error = |at: usize| (1.0 / at as f64 + 1.0 / (values.len() - at) as f64).sqrt();
    let sums = clipped.iter().scan(0.0, |sum, value| {
        *sum += value - mean;
        Some(*sum)
    });
    let splits = (1..)
        .zip(sums)
        .filter(|&(at, _)| at >= SHORTEST_LEVEL && at + SHORTEST_LEVEL <= values.len());
    let (at, _) =
        splits.map(|(at, sum)| (at, sum.abs() * error(at))).max_by(|a, b| a.1.total_cmp(&b.1))?;
    (height(values, at).abs() >= SMALLEST_STEP.max(SIGNIFICANT * noise * error(at))).then_some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noisy(levels: &[(usize, f64)], seed: u64) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let points = levels.iter().flat_map(|&(count, level)| std::iter::repeat_n(level, count));
        points.map(|level| level * (1.0 + 0.04 * random.f64())).collect()
    }

    fn places(times: &[f64], calibration: &[f64]) -> Vec<usize> {
        of_times(times, calibration).into_iter().map(|(at, _)| at).collect()
    }

    #[test]
    fn steps_are_found_where_they_are_and_nowhere_else() {
        for seed in 0..50 {
            let steady = [1.0; 40];
            assert_eq!(places(&noisy(&[(40, 10.0)], seed), &steady), [0; 0]);
            assert_eq!(places(&noisy(&[(20, 10.0), (1, 30.0), (19, 10.0)], seed), &steady), [0; 0]);
            assert_eq!(
                places(&noisy(&[(12, 10.0), (20, 12.0), (8, 9.0)], seed), &steady),
                [12, 32]
            );
        }
    }

    #[test]
    fn a_slowdown_in_the_newest_entry_is_marked() {
        for earlier in [2, 5, 30] {
            assert_eq!(
                places(&noisy(&[(earlier, 10.0), (1, 14.0)], 1), &vec![1.0; earlier + 1]),
                [earlier]
            );
        }
    }

    #[test]
    fn a_slower_machine_is_no_step() {
        let levels = [(10, 10.0), (10, 13.0)];
        assert_eq!(places(&noisy(&levels, 1), &noisy(&levels, 2)), [0; 0]);
    }
}
