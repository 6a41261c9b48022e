//! From calls that nest and overlap to times that add up.

use std::collections::{BTreeSet, HashMap};

use super::events::Event;

/// One call of a kernel.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub name: &'a str,
    /// The runtime's word for its kind.
    pub word: &'a str,
    pub start: f64,
    pub end: f64,
    /// It is a loop, a branch or a call, and so other kernels run within its time.
    pub encloses: bool,
    pub event: &'a Event,
}

/// All calls of a kernel.
pub struct Tally<'a> {
    pub first: Call<'a>,
    /// The tally of the kernel that it runs inside, which comes before it.
    pub within: Option<usize>,
    /// Its own time in each run.
    pub times_ms: Vec<f64>,
}

/// The time from the first start to the last end.
pub fn extent<'a>(calls: impl IntoIterator<Item = &'a Call<'a>>) -> std::ops::Range<f64> {
    let widen =
        |all: std::ops::Range<f64>, call: &Call| all.start.min(call.start)..all.end.max(call.end);
    calls.into_iter().fold(f64::INFINITY..f64::NEG_INFINITY, widen)
}

/// The kernels of some runs, in the order in which they were first called.
///
/// Kernels that run at once share that time equally. One that encloses others has only the time in
/// which none of them runs.
pub fn tally<'a>(runs: &[Vec<Call<'a>>]) -> Vec<Tally<'a>> {
    let (mut tallies, mut known) = (Vec::<Tally>::new(), HashMap::new());
    for (run, calls) in runs.iter().enumerate() {
        let mut calls: Vec<_> = calls.iter().collect();
        calls.sort_by(|a, b| {
            a.start.total_cmp(&b.start).then(b.encloses.cmp(&a.encloses)).then(match a.encloses {
                true => b.end.total_cmp(&a.end),
                false => a.end.total_cmp(&b.end),
            })
        });
        let mut open = Vec::<(f64, usize)>::new();
        for (call, time) in calls.iter().zip(own_times(&calls)) {
            open.retain(|&(end, _)| end > call.start);
            let within = open.last().map(|&(_, tally)| tally);
            let index = *known.entry((within, call.name)).or_insert_with(|| {
                tallies.push(Tally { first: **call, within, times_ms: vec![0.0; runs.len()] });
                tallies.len() - 1
            });
            tallies[index].times_ms[run] += time;
            open.extend(call.encloses.then_some((call.end, index)));
        }
    }
    tallies
}

/// `calls` are in the order of their starts.
fn own_times(calls: &[&Call]) -> Vec<f64> {
    let edges = calls
        .iter()
        .enumerate()
        .flat_map(|(at, call)| [(call.start, false, at), (call.end, true, at)]);
    let mut edges: Vec<_> = edges.collect();
    edges.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let (mut times, mut enclosing) = (vec![0.0; calls.len()], BTreeSet::new());
    // `share` is what a kernel would have had by now, had it run from the start.
    let (mut running, mut share, mut before) = (0, 0.0, 0.0);
    for (now, is_end, at) in edges {
        match (running, enclosing.last()) {
            (0, Some(&innermost)) => times[innermost] += now - before,
            (0, None) => {}
            _ => share += (now - before) / f64::from(running),
        }
        before = now;
        match (calls[at].encloses, is_end) {
            (true, false) => _ = enclosing.insert(at),
            (true, true) => _ = enclosing.remove(&at),
            (false, false) => (running, times[at]) = (running + 1, share),
            (false, true) => (running, times[at]) = (running - 1, share - times[at]),
        }
    }
    times
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_loses_its_body_and_kernels_that_overlap_share() {
        let event = Event::default();
        let call = |name, start, end| Call {
            name,
            word: name,
            start,
            end,
            encloses: name == "while",
            event: &event,
        };
        let calls = vec![
            call("body", 1.0, 3.0),
            call("while", 0.0, 10.0),
            call("body", 4.0, 8.0),
            call("left", 10.0, 16.0),
            call("right", 12.0, 20.0),
        ];
        let tallies = tally(&[calls]);
        let found: Vec<_> =
            tallies.iter().map(|t| (t.first.name, t.within, t.times_ms[0])).collect();
        let expected = [
            ("while", None, 4.0),
            ("body", Some(0), 6.0),
            ("left", None, 4.0),
            ("right", None, 6.0),
        ];
        assert_eq!(found, expected);
    }
}
