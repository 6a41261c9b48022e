//! A TFRT program's guessed costs against measured times, and the work that batching pads.

use crate::run::{Op, Run, ratio};

pub(crate) struct Audit<'a> {
    /// The ops that have a `cost(N)` and ran, the worst misjudged first.
    pub ops: Vec<Judged<'a>>,
    /// Spearman's, of cost and time for a call. `None` if either is the same for all ops.
    pub rank_correlation: Option<f64>,
    /// The slowest chain of ops that wait for each other, in order.
    pub critical_path: Vec<&'a Op>,
    pub critical_ms: f64,
    /// What a unit of cost would take if all costs were right.
    pub ms_per_cost: f64,
    /// The most that running ops side by side could speed up the run.
    pub speedup_limit: f64,
}

pub(crate) struct Judged<'a> {
    pub op: &'a Op,
    pub cost: f64,
    pub call_ms: f64,
    /// The op's share of the cost of all ops, and of their time.
    pub cost_share: f64,
    pub time_share: f64,
}

impl Run {
    /// `None` unless the model is a TFRT program.
    pub(crate) fn audit(&self) -> Option<Audit<'_>> {
        let ran = self.ops.iter().filter(|op| op.calls > 0);
        let costed: Vec<_> = ran.filter_map(|op| Some((op, op.tfrt_cost?.max(0) as f64))).collect();
        if costed.is_empty() {
            return None;
        }
        let all_cost = costed.iter().map(|(op, cost)| cost * op.calls as f64).sum();
        let all_ms = costed.iter().map(|(op, _)| op.time_ms).sum();
        let judged = costed.into_iter().map(|(op, cost)| Judged {
            op,
            cost,
            call_ms: op.time_ms / op.calls as f64,
            cost_share: ratio(cost * op.calls as f64, all_cost),
            time_share: ratio(op.time_ms, all_ms),
        });
        let mut ops: Vec<_> = judged.collect();
        let error = |op: &Judged| (op.time_share - op.cost_share).abs();
        ops.sort_by(|a, b| error(b).total_cmp(&error(a)));

        let (costs, times): (Vec<_>, Vec<_>) = ops.iter().map(|op| (op.cost, op.call_ms)).unzip();
        let critical_path = critical_path(&self.ops);
        let critical_ms = critical_path.iter().map(|op| op.time_ms).sum();
        Some(Audit {
            ops,
            rank_correlation: correlation(&ranks(&costs), &ranks(&times)),
            critical_path,
            critical_ms,
            ms_per_cost: ratio(all_ms, all_cost),
            speedup_limit: ratio(self.op_time_ms(), critical_ms).max(1.0),
        })
    }

    /// The share of batched rows that are padding, and their part of the batches' time.
    pub fn padding(&self) -> (f64, f64) {
        let (mut padded_rows, mut rows, mut lost_ms) = (0.0, 0.0, 0.0);
        for batch in &self.batches {
            padded_rows += batch.padding() * batch.padded_size as f64 * batch.batches as f64;
            rows += batch.padded_size as f64 * batch.batches as f64;
            lost_ms += batch.padding() * batch.time_ms;
        }
        (ratio(padded_rows, rows), lost_ms)
    }
}

impl crate::Batch {
    /// The share of its rows that are padding.
    pub(crate) fn padding(&self) -> f64 {
        ratio(self.padded_size.saturating_sub(self.size) as f64, self.padded_size as f64)
    }
}

/// A producer that comes later is a loop's back edge, and is not followed.
fn critical_path(ops: &[Op]) -> Vec<&Op> {
    let mut finish: Vec<(f64, Option<usize>)> = Vec::with_capacity(ops.len());
    let latest = |finish: &[(f64, Option<usize>)], among: &mut dyn Iterator<Item = usize>| {
        among.filter(|id| *id < finish.len()).max_by(|a, b| finish[*a].0.total_cmp(&finish[*b].0))
    };
    for op in ops {
        let after = latest(&finish, &mut op.producers.iter().map(|id| *id as usize));
        finish.push((after.map_or(0.0, |id| finish[id].0) + op.time_ms, after));
    }
    let backwards = std::iter::successors(latest(&finish, &mut (0..ops.len())), |id| finish[*id].1);
    let mut path: Vec<_> = backwards.map(|id| &ops[id]).filter(|op| op.time_ms > 0.0).collect();
    path.reverse();
    path
}

/// Equal values share the mean of their ranks.
fn ranks(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = |value: &f64| {
        let below = sorted.partition_point(|other| other < value);
        (below + sorted.partition_point(|other| other <= value) + 1) as f64 / 2.0
    };
    values.iter().map(rank).collect()
}

fn correlation(x: &[f64], y: &[f64]) -> Option<f64> {
    let covariance = |a: &[f64], b: &[f64]| {
        let [mean_a, mean_b] =
            [a, b].map(|values| values.iter().sum::<f64>() / values.len() as f64);
        a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f64>()
    };
    let scale = (covariance(x, x) * covariance(y, y)).sqrt();
    (scale > 0.0).then(|| covariance(x, y) / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rank_correlation_agrees_with_scipy() {
        // scipy.stats.spearmanr([1, 2, 3, 4, 5], [5, 6, 7, 8, 7]).statistic
        let found =
            correlation(&ranks(&[1.0, 2.0, 3.0, 4.0, 5.0]), &ranks(&[5.0, 6.0, 7.0, 8.0, 7.0]));
        assert!((found.unwrap() - 0.820_782_681_668_123_3).abs() < 1e-12);
        assert_eq!(correlation(&ranks(&[1.0, 1.0]), &ranks(&[1.0, 2.0])), None);
    }

    #[test]
    fn the_critical_path_takes_the_slower_branch() {
        let op = |id, time_ms, producers: &[u32]| Op {
            id,
            time_ms,
            producers: producers.into(),
            ..Op::default()
        };
        let ops = [
            op(0, 1.0, &[3]),
            op(1, 5.0, &[0]),
            op(2, 2.0, &[0]),
            op(3, 1.0, &[1, 2]),
            op(4, 6.0, &[]),
        ];
        assert_eq!(critical_path(&ops).iter().map(|op| op.id).collect::<Vec<_>>(), [0, 1, 3]);
    }
}
