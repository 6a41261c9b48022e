//! What comparing needs of a run. It is small enough to keep for every commit.

mod baseline;
mod placed;
mod stored;
mod times;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use self::times::Stretches;
use crate::Result;
use crate::run::variant::{AS_WRITTEN, CALIBRATION, FUSED, RUNTIME};
use crate::run::{FindingKind, Host, Note, Op, Run, Runtime, Verdict};

pub(crate) use baseline::write_baseline;
pub use placed::{LeftOut, Placed};
pub(crate) use stored::{DIGESTS, pack, unpack};
pub use stored::{Stored, Subject};
pub use times::Times;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    /// The pieces of work that remain after fusion: a fused site is one.
    pub kernels: u64,
    /// Whether the two plans gave the same results. Format version 1 does not say.
    pub plans_agree: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placed: Option<Placed>,
    /// A baseline has none.
    pub measured: Option<Measured>,
    pub ops: Vec<DigestOp>,
}

/// What holds only for one host and thread count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub host: Host,
    pub threads: u32,
    pub started: String,
    pub peak_bytes: u64,
    pub fused_peak_bytes: u64,
    pub waiting_share: Option<f64>,
    pub latency_ms: Times,
    pub fused_ms: Times,
    pub calibration_ms: Times,
    /// The user's runtime, if it took turns in the same rounds.
    pub runtime: Option<RuntimeTimes>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RuntimeTimes {
    pub name: Runtime,
    pub version: String,
    pub latency_ms: Times,
}

/// One op; in a baseline, all ops of one type and shapes, named after the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DigestOp {
    pub op: String,
    pub shapes: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub count: u64,
    pub calls: u64,
    pub macs: Option<u64>,
    pub flops: Option<u64>,
    /// Format version 1 has none.
    pub transcendentals: Option<u64>,
    pub bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skipped: bool,
    /// The rewrites of which it is the op with the most work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<Site>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<Hindrance>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inserted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub producers: Vec<usize>,
    /// As written.
    #[serde(default, skip_serializing_if = "Times::is_empty")]
    pub times_ms: Times,
    /// Of the kernels that it leads.
    #[serde(default, skip_serializing_if = "Times::is_empty")]
    pub fused_ms: Times,
    #[serde(default, skip_serializing_if = "Times::is_empty")]
    pub runtime_ms: Times,
    /// The position of the op that leads its kernel, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fused_leader: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_leader: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub rule: String,
    pub pattern: Vec<String>,
    pub count: u64,
    /// The mean over the sites of its finding, if that is a measured saving.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_ms: Option<f64>,
}

/// Why an op, or the site that it leads, is not fused further.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hindrance {
    pub reason: String,
    /// A position in [`Digest::ops`].
    pub culprit: Option<usize>,
}

impl Digest {
    pub fn of(run: &Run) -> Result<Digest> {
        let summary = &run.summary;
        let mut ops: Vec<_> = run.ops.iter().map(|op| DigestOp::of(op, run.ops.len())).collect();
        let stretches = Stretches::of(run);
        let runtime = run.live_runtime();
        let (mut written, mut fused) = (stretches.by_op(AS_WRITTEN)?, stretches.by_op(FUSED)?);
        let (fused_leaders, runtime_leaders) = (run.leaders(FUSED), run.leaders(RUNTIME));
        let mut deployed =
            runtime.map(|_| stretches.by_op(RUNTIME)).transpose()?.unwrap_or_default();
        for (digest, op) in ops.iter_mut().zip(&run.ops) {
            let times = |ms, all: &mut HashMap<_, _>| Times {
                ms,
                stretches: all.remove(&op.id).unwrap_or_default(),
            };
            digest.times_ms = times(op.time_ms, &mut written);
            let other = |leaders: &HashMap<u32, u32>| {
                leaders
                    .get(&op.id)
                    .filter(|&&leader| leader != op.id)
                    .map(|&leader| leader as usize)
            };
            (digest.fused_leader, digest.runtime_leader) =
                (other(&fused_leaders), other(&runtime_leaders));
            digest.fused_ms = times(op.fused_ms.unwrap_or(0.0), &mut fused);
            digest.runtime_ms = times(op.runtime_ms.unwrap_or(0.0), &mut deployed);
        }
        let mut leaders = vec![None; ops.len()];
        let mut kernels = 0;
        for found in &run.findings {
            let saved_ms = found.saved_ms / found.sites.len() as f64;
            for site in &found.sites {
                let members = || site.iter().filter_map(|&id| run.op(id));
                let Some(leader) = members().rev().max_by_key(|op| op.macs) else { continue };
                members().for_each(|op| leaders[op.id as usize] = Some(leader.id as usize));
                kernels += u64::from(found.kind == FindingKind::Fusion);
                ops[leader.id as usize].sites.push(Site {
                    rule: found.rule.clone(),
                    pattern: members().map(|op| op.op.clone()).collect(),
                    count: 1,
                    saved_ms: (run.verdict(found) == Verdict::Saves).then_some(saved_ms),
                });
            }
        }
        let alone = ops.iter().zip(&leaders).filter(|(_, leader)| leader.is_none());
        kernels += alone.filter(|(op, _)| !op.inserted && op.bytes != Some(0)).count() as u64;
        for blocked in &run.blocked {
            for (site, culprit) in blocked.sites.iter().zip(&blocked.culprits) {
                let culprit = culprit.and_then(|id| run.op(id)).map(|op| op.id as usize);
                let hindrance = Hindrance { reason: blocked.reason.clone(), culprit };
                for id in site.iter().filter_map(|&id| Some(run.op(id)?.id as usize)) {
                    let obstacles = &mut ops[leaders[id].unwrap_or(id)].obstacles;
                    if obstacles.last() != Some(&hindrance) {
                        obstacles.push(hindrance.clone());
                    }
                }
            }
        }
        let measured = Measured {
            host: summary.host.clone(),
            threads: summary.threads,
            started: summary.started.clone(),
            peak_bytes: summary.peak_bytes,
            fused_peak_bytes: summary.fused_peak_bytes,
            waiting_share: summary.waiting_share,
            latency_ms: stretches.whole(AS_WRITTEN, Some(summary.latency_ms)),
            fused_ms: stretches.whole(FUSED, Some(summary.fused_ms)),
            calibration_ms: stretches.whole(CALIBRATION, summary.calibration_ms),
            runtime: runtime.map(|runtime| RuntimeTimes {
                name: runtime.name,
                version: runtime.version.clone(),
                latency_ms: stretches.whole(RUNTIME, Some(runtime.latency_ms)),
            }),
        };
        let disagree = summary.notes.iter().any(|note| matches!(note, Note::PlansDisagree { .. }));
        let placed = summary.placement.as_ref().map(Placed::of);
        Ok(Digest { kernels, plans_agree: Some(!disagree), placed, measured: Some(measured), ops })
    }

    /// The counts that every host agrees on, with ops of one type and shapes together.
    pub fn portable(&self) -> Digest {
        let (mut ops, mut places) = (Vec::<DigestOp>::new(), HashMap::new());
        let own = || self.ops.iter().filter(|op| !op.inserted);
        for op in own() {
            let place = *places.entry((&op.op, &op.shapes)).or_insert_with(|| {
                let (op, shapes, name) = (op.op.clone(), op.shapes.clone(), op.name.clone());
                let [macs, flops, transcendentals, bytes] = [Some(0); 4];
                let none = DigestOp::default();
                ops.push(DigestOp {
                    op,
                    shapes,
                    name,
                    macs,
                    flops,
                    transcendentals,
                    bytes,
                    ..none
                });
                ops.len() - 1
            });
            ops[place].absorb(op);
        }
        for op in own() {
            let place = |op: &DigestOp| places.get(&(&op.op, &op.shapes)).copied();
            let obstacles = op.obstacles.iter().map(|obstacle| Hindrance {
                reason: obstacle.reason.clone(),
                culprit: obstacle.culprit.and_then(|id| place(self.ops.get(id)?)),
            });
            ops[places[&(&op.op, &op.shapes)]].obstacles.extend(obstacles);
        }
        Digest {
            kernels: self.kernels,
            plans_agree: self.plans_agree,
            placed: self.placed.clone(),
            measured: None,
            ops,
        }
    }

    /// Whether the two have the same ops, with the same shapes and as often.
    pub fn has_work_of(&self, other: &Digest) -> bool {
        fn work(op: &DigestOp) -> (&str, &str, u64, u64) {
            (&op.op, &op.shapes, op.count, op.calls)
        }
        self.ops.iter().map(work).eq(other.ops.iter().map(work))
    }

    /// The sum of a count over the model's own ops, where it is known.
    pub fn total(&self, count: impl Fn(&DigestOp) -> Option<u64>) -> u64 {
        self.ops.iter().filter(|op| !op.inserted).filter_map(count).fold(0, u64::saturating_add)
    }
}

impl DigestOp {
    fn of(op: &Op, ops: usize) -> DigestOp {
        DigestOp {
            op: op.op.clone(),
            shapes: op.signature(),
            name: op.name.clone(),
            count: 1,
            calls: op.calls,
            macs: op.macs,
            flops: op.flops,
            transcendentals: op.transcendentals,
            bytes: op.bytes(),
            skipped: op.skipped,
            line: op.line,
            inserted: op.inserted,
            producers: op.producers.iter().map(|&id| id as usize).filter(|&id| id < ops).collect(),
            ..DigestOp::default()
        }
    }

    fn absorb(&mut self, other: &DigestOp) {
        let sum = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        self.count = self.count.saturating_add(other.count);
        self.calls = self.calls.saturating_add(other.calls);
        self.macs = sum(self.macs, other.macs);
        self.flops = sum(self.flops, other.flops);
        self.transcendentals = sum(self.transcendentals, other.transcendentals);
        self.bytes = sum(self.bytes, other.bytes);
        self.skipped |= other.skipped;
        for site in &other.sites {
            let alike = |own: &&mut Site| (&own.rule, &own.pattern) == (&site.rule, &site.pattern);
            match self.sites.iter_mut().find(alike) {
                Some(own) => own.count = own.count.saturating_add(site.count),
                None => self.sites.push(Site { saved_ms: None, ..site.clone() }),
            }
        }
    }

    /// What to call it, beside its type: its name, or else its line or its shapes.
    pub fn label(&self) -> String {
        let label = match self.line {
            _ if !self.name.is_empty() => self.name.clone(),
            Some(line) => return format!("line {line}"),
            None => return self.shapes.clone(),
        };
        if self.count > 1 { format!("{label} or one like it") } else { label }
    }
}

impl Measured {
    /// Format version 1 stored the host's name.
    pub(crate) fn migrate(&mut self) {
        self.host.name = crate::private::host_digest(&self.host.name);
    }

    /// How many stretches each of its times has.
    pub fn stretches(&self) -> usize {
        self.latency_ms.stretches.len().max(self.calibration_ms.stretches.len())
    }

    /// Whether the two plan memory alike.
    pub fn plans_like(&self, other: &Measured) -> bool {
        self.threads == other.threads && self.host.instruction_set == other.host.instruction_set
    }

    /// Whether the times of the two can be set against each other.
    pub fn runs_like(&self, other: &Measured) -> bool {
        let (own, host) = (&self.host, &other.host);
        self.plans_like(other)
            && (&own.name, &own.cpu, own.cores) == (&host.name, &host.cpu, host.cores)
    }
}
