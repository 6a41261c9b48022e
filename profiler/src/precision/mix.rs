//! Finds what error each layer adds, and which layers to keep in float.

use std::collections::BTreeSet;
use std::time::Duration;

use indexmap::IndexMap;
use opscope_ir::Tensor;
use opscope_lower::precision::{Narrowing, Switches};
use opscope_runtime::{OriginId, Plan, PlanKind};

use super::{compared_requests, error_of};
use crate::Result;
use crate::workload::Workload;

/// A ranking that nothing depends on is left out if it would take longer.
const LONGEST_RANKING: Duration = Duration::from_secs(60);

pub(super) struct Mixer<'a> {
    workload: &'a mut Workload,
    narrowing: &'a Narrowing,
    switches: Switches,
    plan: Plan,
    /// The source ops that can be narrow, with their arithmetic.
    macs: IndexMap<OriginId, u64>,
    /// The results of each request with every layer in float, and the time of a run.
    float: Vec<Vec<Tensor>>,
    run_time: Duration,
}

impl<'a> Mixer<'a> {
    pub fn new(workload: &'a mut Workload, narrowing: &'a Narrowing) -> Result<Mixer<'a>> {
        let (switches, mut macs) = (Switches::default(), IndexMap::<_, u64>::new());
        narrowing.layers().for_each(|layer| *macs.entry(layer.origin).or_default() += layer.macs);
        let plan = workload.session.plan_of(narrowing.switched(&switches)?, PlanKind::Fused)?;
        let float = results(workload, &plan, compared_requests(workload))?;
        let run_time = workload.time(&plan)?;
        Ok(Mixer { workload, narrowing, switches, plan, macs, float, run_time })
    }

    pub fn is_quick(&self) -> bool {
        self.run_time.mul_f64(self.macs.len() as f64) < LONGEST_RANKING
    }

    /// The error on the first request with each source op alone narrow.
    pub fn rank(&mut self, progress: &mut dyn FnMut(f64)) -> Result<Vec<(OriginId, f64)>> {
        let mut errors = Vec::new();
        for &origin in self.macs.keys() {
            self.switches.set([origin]);
            errors.push((origin, error_of(&results(self.workload, &self.plan, 1)?, &self.float)));
            progress(errors.len() as f64 / self.macs.len() as f64);
        }
        Ok(errors)
    }

    /// The source ops to keep in float, so that the error is at most `most`.
    ///
    /// Independent errors add up as squares. Arithmetic stands for the time that a layer saves, so
    /// that every command finds the same mix.
    pub fn keep_within(
        &mut self,
        most: f64,
        errors: &[(OriginId, f64)],
    ) -> Result<BTreeSet<OriginId>> {
        let harm = |(origin, error): &(OriginId, f64)| error * error / self.macs[origin] as f64;
        let mut worst_first = errors.to_vec();
        worst_first.sort_by(|a, b| harm(b).total_cmp(&harm(a)));
        let worst_first = Vec::from_iter(worst_first.into_iter().map(|(origin, _)| origin));
        let (mut fewest, mut enough) = (0, worst_first.len());
        while fewest < enough {
            // Most often nothing needs keeping, so that is tried first.
            let count = if fewest == 0 { 0 } else { fewest.midpoint(enough) };
            self.switches.set(worst_first[count..].iter().copied());
            match error_of(&results(self.workload, &self.plan, self.float.len())?, &self.float)
                <= most
            {
                true => enough = count,
                false => fewest = count + 1,
            }
        }
        // The plan that will run fuses more, and so rounds in other places.
        for count in enough..worst_first.len() {
            let kept = BTreeSet::from_iter(worst_first[..count].iter().copied());
            let graph = self.narrowing.graph(|origin| !kept.contains(&origin))?;
            let plan = self.workload.session.plan_of(graph, PlanKind::Fused)?;
            if error_of(&results(self.workload, &plan, self.float.len())?, &self.float) <= most {
                return Ok(kept);
            }
        }
        Ok(BTreeSet::from_iter(worst_first))
    }
}

fn results(workload: &mut Workload, plan: &Plan, requests: usize) -> Result<Vec<Vec<Tensor>>> {
    workload.rewind();
    let of_next = |_| workload.time(plan).and_then(|_| Ok(workload.session.results(plan)?));
    (0..requests).map(of_next).collect()
}
