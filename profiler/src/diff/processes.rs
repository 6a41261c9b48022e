//! The measurements of both sides, each by a process of its own.

use opscope_reports::{Digest, Measured, Times, mean, quieter_half};

use super::evidence::Evidence;

pub(super) struct Processes<'a>(pub [Vec<(&'a Digest, &'a Measured)>; 2]);

/// Picks the times that are to be added up from a process, given its side.
pub(super) trait Parts<'a>: Fn(&'a Digest, &'a Measured, usize) -> Vec<&'a Times> {}

impl<'a, F: Fn(&'a Digest, &'a Measured, usize) -> Vec<&'a Times>> Parts<'a> for F {}

impl<'a> Processes<'a> {
    /// Of each side, those that ran the same program as its last, in the same runtime.
    pub fn new(sides: [Vec<&'a Digest>; 2]) -> Option<Processes<'a>> {
        let processes = sides.map(|digests| {
            let runtime = |digest: &Digest| Some(digest.measured.as_ref()?.runtime.as_ref()?.name);
            let is_alike = |digest: &&'a Digest| {
                digests.last().is_some_and(|last| {
                    last.has_work_of(digest) && runtime(last) == runtime(digest)
                })
            };
            let alike = digests.iter().copied().filter(is_alike);
            let measured = alike.filter_map(|digest| Some((digest, digest.measured.as_ref()?)));
            measured.filter(|(_, measured)| measured.stretches() > 0).collect::<Vec<_>>()
        });
        processes.iter().all(|side| !side.is_empty()).then_some(Processes(processes))
    }

    pub fn latest(&self) -> [(&'a Digest, &'a Measured); 2] {
        self.0.each_ref().map(|side| side[side.len() - 1])
    }

    pub fn evidence(&self, parts: impl Parts<'a>) -> Evidence {
        const NANOSECOND: f64 = 1e-6;
        Evidence([0, 1].map(|side| {
            let process = |&(digest, measured): &(&'a Digest, &'a Measured)| {
                let parts = parts(digest, measured, side);
                let time =
                    |at| parts.iter().filter_map(|times| times.stretches.get(at)).sum::<f64>();
                (0..measured.stretches()).map(|at| time(at).max(NANOSECOND).ln()).collect()
            };
            self.0[side].iter().map(process).collect()
        }))
    }

    /// The runs' own figures: on each side, the mean over the quieter half of the processes.
    pub fn figures(&self, parts: impl Parts<'a>) -> [f64; 2] {
        [0, 1].map(|side| {
            let all = &self.0[side];
            let quiet = quieter_half(&Vec::from_iter(all.iter().map(|(_, m)| m.latency_ms.ms)), 0);
            let sum = |(digest, measured)| parts(digest, measured, side).iter().map(|t| t.ms).sum();
            mean(quiet.into_iter().map(|process| sum(all[process as usize]))).unwrap_or(0.0)
        })
    }
}
