//! Each op against the most that the machine can do.

use crate::frame::words;
use crate::run::{Ceilings, Group, GroupBy, Op, Run};

/// A call with less work than this is ruled by the fixed cost of starting it.
const OVERHEAD_MS: f64 = 0.001;

words! {
    pub(crate) enum Bound {
        Compute = "compute",
        Memory = "memory",
        Overhead = "overhead",
    }
}

/// What sets the least time that some work could take, and how far it is from that.
#[derive(Clone, Copy)]
pub(crate) struct Roof {
    pub bound: Bound,
    /// Zero above the roof.
    pub lost_ms: f64,
}

impl Ceilings {
    /// The time of the arithmetic alone, and of the memory traffic alone.
    pub fn times_ms(&self, flops: u64, bytes: u64) -> [f64; 2] {
        [flops as f64 / self.gflop_per_s / 1e6, bytes as f64 / self.gb_per_s / 1e6]
    }

    fn roof(&self, flops: u64, bytes: u64, calls: u64, time_ms: f64) -> Option<Roof> {
        let [compute_ms, memory_ms] = self.times_ms(flops, bytes);
        let least_ms = compute_ms.max(memory_ms);
        let bound = if least_ms < OVERHEAD_MS * calls as f64 {
            Bound::Overhead
        } else if compute_ms >= memory_ms {
            Bound::Compute
        } else {
            Bound::Memory
        };
        let measured = time_ms > 0.0 && self.gflop_per_s > 0.0 && self.gb_per_s > 0.0;
        measured.then_some(Roof { bound, lost_ms: (time_ms - least_ms).max(0.0) })
    }
}

impl Run {
    pub(crate) fn roof(&self, op: &Op) -> Option<Roof> {
        self.summary.ceilings?.roof(op.flops?, op.bytes()?, op.calls, op.time_ms)
    }

    /// The ops of each type and shape, those that lose most time to the roof first.
    pub(crate) fn roofline(&self) -> crate::Result<Vec<(Group, Roof)>> {
        let with_roof = |group: Group| {
            let roof = self.summary.ceilings?.roof(
                group.flops?,
                group.bytes?,
                group.calls,
                group.time_ms,
            )?;
            Some((group, roof))
        };
        let mut points: Vec<_> =
            self.grouped(GroupBy::Shape)?.into_iter().filter_map(with_roof).collect();
        points.sort_by(|(_, a), (_, b)| b.lost_ms.total_cmp(&a.lost_ms));
        Ok(points)
    }
}

/// Billions a second: GFLOP/s or GB/s.
pub(crate) fn rate(amount: Option<u64>, time_ms: f64) -> Option<f64> {
    amount.filter(|amount| *amount > 0 && time_ms > 0.0).map(|amount| amount as f64 / time_ms / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slower_ceiling_is_the_bound() {
        let machine = Ceilings { gflop_per_s: 100.0, gb_per_s: 10.0 };
        let roof = |flops, bytes, calls| {
            machine.roof(flops, bytes, calls, 3.0).map(|roof| (roof.bound, roof.lost_ms))
        };
        assert_eq!(roof(200_000_000, 10_000_000, 1), Some((Bound::Compute, 1.0)));
        assert_eq!(roof(200_000_000, 40_000_000, 1), Some((Bound::Memory, 0.0)));
        assert_eq!(roof(200_000_000, 0, 10_000), Some((Bound::Overhead, 1.0)));
    }
}
