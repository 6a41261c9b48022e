//! Measured times in the place of TFRT's guessed costs.

use opscope_ir::Module;
use opscope_runtime::{Error, Result, ensure};
use rustc_hash::FxHashMap;

use crate::Written;
use crate::program::{Place, Program, Spot};

/// A row of a run's table of ops.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    pub function: String,
    pub op: String,
    pub name: String,
    pub line: Option<u32>,
    /// Of an `executeop`.
    pub key: Option<i64>,
    pub calls: u64,
    /// Of all its calls.
    pub nanoseconds: f64,
}

/// The time of one call; `None` if there was none. TFRT takes no cost below 1.
fn mean(timings: &[&Timing]) -> Option<u64> {
    let calls: f64 = timings.iter().map(|timing| timing.calls as f64).sum();
    let all: f64 = timings.iter().map(|timing| timing.nanoseconds).sum();
    (calls > 0.0).then(|| ((all / calls).round() as u64).clamp(1, i64::MAX as u64))
}

/// The cost of each `executeop` that ran, by its function and its key.
pub(crate) fn by_key(timings: &[Timing]) -> FxHashMap<(&str, i64), u64> {
    let mut rows = FxHashMap::<_, Vec<_>>::default();
    for timing in timings {
        if let Some(key) = timing.key {
            rows.entry((&*timing.function, key)).or_default().push(timing);
        }
    }
    rows.into_iter().filter_map(|(key, rows)| Some((key, mean(&rows)?))).collect()
}

/// Gives each node the time of its source op. Where a function is inlined several times, the run has
/// as many rows for each of its ops, in the same order.
pub(crate) fn attach(program: &mut Program, timings: &[Timing]) {
    let mut rows = FxHashMap::<Place, Vec<&Timing>>::default();
    for timing in timings.iter().filter(|timing| timing.key.is_none()) {
        let spot = timing.line.map_or_else(|| Spot::Name(timing.name.as_str().into()), Spot::Line);
        let place = Place {
            function: timing.function.as_str().into(),
            op: timing.op.as_str().into(),
            spot,
        };
        rows.entry(place).or_default().push(timing);
    }
    let mut instances = FxHashMap::<_, Vec<_>>::default();
    for node in program.functions.values_mut().flat_map(|function| &mut function.nodes) {
        if let Some(place) = node.place.as_ref().filter(|place| rows.contains_key(place)) {
            instances.entry(place.clone()).or_default().push(&mut node.nanoseconds);
        }
    }
    for (place, instances) in instances {
        let (rows, count) = (&rows[&place], instances.len());
        let of_all = mean(rows);
        for (index, time) in instances.into_iter().enumerate() {
            *time = if count == rows.len() { mean(&rows[index..=index]) } else { of_all };
        }
    }
}

/// Turns the guessed cost of an op that was not timed into nanoseconds, so that all have one unit.
#[derive(Clone, Copy)]
pub(crate) struct Rate(f64);

impl Rate {
    /// The median, over the ops that were timed, of their time by their guessed cost.
    pub fn of(costs: &[(u64, Option<u64>)]) -> Result<Rate> {
        let rate = |&(guess, time): &(u64, Option<u64>)| Some(time? as f64 / guess.max(1) as f64);
        let mut rates: Vec<_> = costs.iter().filter_map(rate).collect();
        ensure!(costs.is_empty() || !rates.is_empty(), "the run has timed none of these ops");
        rates.sort_by(f64::total_cmp);
        Ok(Rate(rates.get(rates.len() / 2).copied().unwrap_or(1.0)))
    }

    pub fn nanoseconds(self, guess: u64) -> u64 {
        ((guess as f64 * self.0).round() as u64).clamp(1, i64::MAX as u64)
    }
}

/// `costs` has each op's guess, and its time if it has one.
pub(crate) fn unmeasured_notice(costs: &[(u64, Option<u64>)]) -> Option<String> {
    let (unmeasured, all) = (costs.iter().filter(|(_, time)| time.is_none()).count(), costs.len());
    (unmeasured > 0).then(|| {
        format!(
            "{unmeasured} of {all} ops were not in a timed step. Their nanoseconds are estimated \
             from their static costs, at the median rate of the others."
        )
    })
}

/// The text of a TFRT program, with nothing changed but its costs.
pub fn with_measured_costs(module: &Module, timings: &[Timing]) -> Result<Written> {
    let text = str::from_utf8(&module.text).ok().filter(|text| !text.is_empty());
    let text = text.ok_or_else(|| Error::unsupported("costs can be replaced in MLIR text only"))?;
    if timings.is_empty() {
        return Ok(Written { text: text.into(), notices: Vec::new(), missing_weights: Vec::new() });
    }
    let (times, mut edits) = (by_key(timings), Vec::new());
    for function in module.definitions() {
        let name = module[function].symbol_name().unwrap_or_default();
        let ops = module.walk_from(function).map(|id| &module[id]);
        for op in ops.filter(|op| op.name.starts_with("tfrt_fallback_async.executeop")) {
            let time = op.attributes.int("op_key").and_then(|key| times.get(&(name, key)));
            let guess = op.attributes.int("_tfrt_cost").unwrap_or(1).max(1) as u64;
            if let Some((start, end)) = text.get(op.span.start..op.span.end).and_then(cost_digits) {
                edits.push((op.span.start + start, op.span.start + end, (guess, time.copied())));
            }
        }
    }
    edits.sort_unstable();
    let costs: Vec<_> = edits.iter().map(|&(_, _, costs)| costs).collect();
    let (rate, mut written, mut done) = (Rate::of(&costs)?, String::with_capacity(text.len()), 0);
    for (start, end, (guess, time)) in edits {
        written += &text[done..start];
        written += &time.unwrap_or_else(|| rate.nanoseconds(guess)).to_string();
        done = end;
    }
    Ok(Written {
        text: written + &text[done..],
        notices: Vec::from_iter(unmeasured_notice(&costs)),
        missing_weights: Vec::new(),
    })
}

/// Where the number is, in `cost(N)` or in the generic form's `_tfrt_cost = N`.
fn cost_digits(op: &str) -> Option<(usize, usize)> {
    op.match_indices("cost").find_map(|(at, word)| {
        let is_word = op[..at].ends_with(|c: char| c.is_whitespace() || c == ')')
            || op[..at].ends_with("_tfrt_");
        let number = op[at + word.len()..].trim_start().strip_prefix(['(', '='])?.trim_start();
        let length = number.find(|c: char| !c.is_ascii_alphanumeric() && c != '-')?;
        let start = op.len() - number.len();
        (is_word && length > 0).then_some((start, start + length))
    })
}
