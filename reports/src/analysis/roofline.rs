//! Each op against the most that the machine can do.

use crate::Precision;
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
    /// The ceilings for products of 8-bit integers, if `is_integer`.
    pub fn for_integers(self, is_integer: bool) -> Ceilings {
        let speed = self.int8_gop_per_s.filter(|_| is_integer);
        Ceilings { gflop_per_s: speed.unwrap_or(self.gflop_per_s), ..self }
    }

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
        let ceilings =
            self.summary.ceilings?.for_integers(multiplies_bytes(op.macs, &op.signature()));
        ceilings.roof(op.flops?, op.bytes()?, op.calls, op.time_ms)
    }

    /// The speeds of the narrow precisions that the model has, or was tried at.
    pub(crate) fn narrow_ceilings(&self) -> Vec<(&'static str, f64)> {
        let ceilings = self.summary.ceilings.unwrap_or_default();
        let tried = |wanted: &[Precision]| {
            self.summary.precisions.iter().any(|row| wanted.contains(&row.name))
        };
        let has_bytes = self.ops.iter().any(|op| multiplies_bytes(op.macs, &op.signature()));
        let all = [
            (
                "int8",
                ceilings.int8_gop_per_s,
                has_bytes || tried(&[Precision::Int8, Precision::Int8Dynamic]),
            ),
            ("int4", ceilings.int4_gop_per_s, tried(&[Precision::Int4Weights])),
            ("bf16", ceilings.bf16_gflop_per_s, tried(&[Precision::Bf16])),
        ];
        all.into_iter()
            .filter_map(|(name, speed, is_shown)| Some((name, speed.filter(|_| is_shown)?)))
            .collect()
    }

    /// The ops of each type and shape, those that lose most time to the roof first.
    pub(crate) fn roofline(&self) -> crate::Result<Vec<(Group, Roof)>> {
        let with_roof = |group: Group| {
            let is_integer = multiplies_bytes(group.macs, &group.detail);
            let roof = self.summary.ceilings?.for_integers(is_integer).roof(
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

/// Whether an op is a product of 8-bit integers. `signature` is as [`Op::signature`] gives it.
fn multiplies_bytes(macs: Option<u64>, signature: &str) -> bool {
    macs > Some(0) && signature.split([',', ' ']).next().is_some_and(|first| first.ends_with("i8"))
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
        let machine = Ceilings { gflop_per_s: 100.0, gb_per_s: 10.0, ..Ceilings::default() };
        let roof = |flops, bytes, calls| {
            machine.roof(flops, bytes, calls, 3.0).map(|roof| (roof.bound, roof.lost_ms))
        };
        assert_eq!(roof(200_000_000, 10_000_000, 1), Some((Bound::Compute, 1.0)));
        assert_eq!(roof(200_000_000, 40_000_000, 1), Some((Bound::Memory, 0.0)));
        assert_eq!(roof(200_000_000, 0, 10_000), Some((Bound::Overhead, 1.0)));
    }
}
