//! Places a model's ops on a target, and says so in the user's terms.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use opscope_lower::Lowered;
use opscope_passes::{self as passes, Placed, PlacedOp, Speed};
use opscope_reports::{Cut, CutTensor, Estimate, Op, OpSite, Part, Placement, Refusal, Without};
use opscope_runtime::{Cost, Costs, Graph, OriginId};

use crate::profile::describe;
use crate::{Error, Model, Result, Settings};

/// What a converter, a delegate or an accelerator takes.
#[derive(Clone, Debug)]
pub struct Target {
    rules: Arc<passes::Target>,
    /// As the user gave it.
    pub(crate) path: PathBuf,
}

impl Target {
    /// A built-in target by its name, or else a target file.
    pub fn open(path: impl AsRef<Path>) -> Result<Target> {
        let path = path.as_ref().to_owned();
        Ok(Target { rules: passes::Target::open(&path)?.into(), path })
    }

    pub fn name(&self) -> &str {
        self.rules.name()
    }
}

impl Model {
    /// `counted` may have one call stand for many, and placement needs them all.
    pub(crate) fn placement(
        &self,
        counted: &Lowered,
        settings: &Settings,
    ) -> Result<Option<Placement>> {
        let on = |graph: &Graph| {
            placement(graph, &|| graph.costs_as_written().unwrap_or_default(), settings, None)
        };
        let placed = match counted.graph.origins.keys().any(|origin| counted.copies[origin] > 1) {
            false => on(&counted.graph),
            true if settings.target.is_none() => Ok(None),
            true => opscope_lower::lower(&self.module, &settings.lowering())
                .map_err(Error::from)
                .and_then(|whole| on(&whole.graph)),
        };
        placed.map_err(|error| error.in_file(&self.name))
    }
}

/// The row of a run that each origin has.
type Rows<'a> = &'a dyn Fn(OriginId) -> Option<&'a Op>;

/// On the target, or without one as the file states. `rows` are of a run, if there was one.
pub(crate) fn placement<'a>(
    graph: &'a Graph,
    costs: &dyn Fn() -> Costs,
    settings: &'a Settings,
    rows: Option<Rows<'a>>,
) -> Result<Option<Placement>> {
    let target = settings.target.as_ref().map(|target| &*target.rules);
    let placed = match target {
        Some(target) => {
            Some(passes::place(graph, &costs(), target, settings.lowering().states_sizes())?)
        }
        None => passes::place_as_stated(graph, costs),
    };
    Ok(placed.map(|placed| Wording { graph, placed, target, rows }.placement()))
}

struct Wording<'a> {
    graph: &'a Graph,
    placed: Placed,
    target: Option<&'a passes::Target>,
    rows: Option<Rows<'a>>,
}

impl Wording<'_> {
    fn placement(&self) -> Placement {
        let text = |of: fn(&passes::Target) -> &str, stated: &str| {
            self.target.map_or(stated, of).to_owned()
        };
        let parts: Vec<_> = self.placed.parts.iter().map(|part| self.part(part)).collect();
        Placement {
            target: text(passes::Target::name, Placement::AS_STATED),
            version: text(passes::Target::version, ""),
            source: text(passes::Target::source, ""),
            checked: self.target.is_some_and(passes::Target::is_checked),
            host: text(passes::Target::host, "the host"),
            refusals: self.placed.refused.iter().map(|refused| self.refusal(refused)).collect(),
            cuts: self.cuts(),
            folded: self.placed.folded,
            assumed: self.placed.assumed,
            estimate: self.speed().map(|speed| self.estimate(speed, &parts)),
            parts,
        }
    }

    fn speed(&self) -> Option<Speed> {
        self.target?.speed()
    }

    fn time_ms(&self, ops: &[usize]) -> Option<f64> {
        let origins = ops.iter().flat_map(|&op| &self.placed.ops[op].origins);
        let rows = self.rows?;
        Some(origins.filter_map(|&origin| rows(origin)).fold(0.0, |sum, op| sum + op.time_ms))
    }

    fn row(&self, id: OriginId) -> Op {
        let origin = &self.graph.origins[id];
        describe(self.graph, origin, origin.caller.map(|caller| self.row(caller)).as_ref())
    }

    fn site(&self, op: usize) -> OpSite {
        let PlacedOp { source, origins, .. } = &self.placed.ops[op];
        let line = Some(source.module[source.op].span.line).filter(|&line| line > 0);
        let in_file = line.map(|line| format!("line {line}"));
        match origins.first() {
            Some(&origin) => {
                let row = self.row(origin);
                OpSite {
                    source: row.source().map(|frame| frame.short()).or(in_file),
                    op_id: self.rows.and_then(|rows| Some(rows(origin)?.id)),
                    name: row.name,
                }
            }
            None => {
                let name = source.module.node_name(source.op).map(ToString::to_string);
                OpSite { name: name.unwrap_or_default(), source: in_file, op_id: None }
            }
        }
    }

    /// Its name, or else its type.
    fn label(&self, op: usize) -> String {
        match self.site(op) {
            OpSite { name, .. } if !name.is_empty() => name,
            OpSite { source: Some(source), .. } => {
                format!("{} at {source}", self.placed.ops[op].op)
            }
            _ => self.placed.ops[op].op.to_string(),
        }
    }

    fn part(&self, part: &passes::Part) -> Part {
        let ops = || part.ops.iter().map(|&op| &self.placed.ops[op]);
        let mut histogram = BTreeMap::new();
        ops().for_each(|op| *histogram.entry(op.op.to_string()).or_default() += 1);
        let costs = || ops().filter_map(|op| op.cost);
        let traffic = |cost: Cost| cost.bytes_read.saturating_add(cost.bytes_written);
        let total = costs().fold(Cost::default(), Cost::plus);
        let estimate = |speed: Speed| {
            costs().fold(0.0, |sum, cost| sum + speed.op_ms(cost.work.flops, traffic(cost)))
        };
        Part {
            device: part.device.clone(),
            inside: part.inside.map(|holder| self.label(holder)),
            ops: histogram,
            macs: total.work.macs,
            flops: total.work.flops,
            bytes: traffic(total),
            partial: ops().any(|op| op.cost.is_none()),
            time_ms: self.time_ms(&part.ops),
            estimated_ms: self.speed().filter(|_| part.device.is_some()).map(estimate),
        }
    }

    fn refusal(&self, refused: &passes::Refused) -> Refusal {
        let op = &self.placed.ops[refused.ops[0]].op;
        let replacement =
            self.target.filter(|_| !refused.is_cut_off).and_then(|own| own.replacement(op));
        Refusal {
            op: op.to_string(),
            reason: refused.reason.clone(),
            replacement: replacement.map(String::from),
            cut_off: refused.is_cut_off,
            sites: refused.ops.iter().map(|&op| self.site(op)).collect(),
            time_ms: self.time_ms(&refused.ops),
            without: refused.gain.as_ref().map(|gain| Without {
                partitions: gain.partitions as u64,
                crossing_bytes: gain.crossing_bytes,
                joined_ops: gain.joined_ops.len() as u64,
                joined_ms: self.time_ms(&gain.joined_ops),
            }),
        }
    }

    fn cuts(&self) -> Vec<Cut> {
        let tensor = |crossing: &passes::Crossing| CutTensor {
            producer: self.label(crossing.producer),
            shape: crossing.shape.clone(),
            bytes: crossing.bytes,
        };
        let cuts = self.placed.crossings.chunk_by(|a, b| (a.from, a.to) == (b.from, b.to));
        cuts.map(|all| Cut {
            from: all[0].from,
            to: all[0].to,
            tensors: all.iter().map(tensor).collect(),
        })
        .collect()
    }

    fn estimate(&self, speed: Speed, parts: &[Part]) -> Estimate {
        let partitions = || self.placed.parts.iter().filter(|part| part.device.is_some());
        let crossings = || self.placed.crossings.iter().map(|crossing| crossing.bytes);
        let moved = crossings().flatten().chain(partitions().map(|part| part.port_bytes));
        let calls = partitions().map(|part| part.calls.unwrap_or(1)).fold(0, u64::saturating_add);
        Estimate {
            compute_ms: parts
                .iter()
                .filter_map(|part| part.estimated_ms)
                .fold(0.0, |sum, ms| sum + ms),
            handover_ms: speed.handover_ms(calls, moved.fold(0, u64::saturating_add)),
            partial: parts.iter().any(|part| part.partial && part.device.is_some())
                || crossings().any(|bytes| bytes.is_none())
                || partitions().any(|part| part.calls.is_none()),
        }
    }
}
