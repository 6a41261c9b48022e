//! Figures add up, however the machine behaved. Times come from a seeded generator.

use super::fixture::{network, samples};
use crate::variant::{AS_WRITTEN, FUSED};
use crate::*;

/// Two blocks, each fused into one step. In a third of the rounds some steps are interrupted.
fn on_a_busy_machine(seed: u64, rounds: usize) -> Run {
    let (mut random, mut run) = (fastrand::Rng::with_seed(seed), network(2));
    let is_busy: Vec<_> = (0..rounds).map(|round| round % 3 == 1).collect();
    let mut step = |variant: &str, ops: Vec<u32>, ms: f64| {
        let time = |&is_busy: &bool| {
            ms * (1.0 + 0.01 * random.f64()) + if is_busy { 4.0 * random.f64() } else { 0.0 }
        };
        let times_ms = is_busy.iter().map(time).collect();
        Step { variant: variant.into(), kernel: String::new(), ops, times_ms }
    };
    run.steps = (0..8).map(|op| step(AS_WRITTEN, vec![op], 1.0)).collect();
    run.steps.extend([0, 4].map(|first| step(FUSED, (first..first + 4).collect(), 2.5)));
    run.samples.clear();
    for variant in [AS_WRITTEN, FUSED] {
        let steps = || run.steps.iter().filter(|step| step.variant == variant);
        let totals: Vec<_> = (0..rounds)
            .map(|round| steps().map(|step| step.times_ms[round]).sum::<f64>() + 0.1)
            .collect();
        run.samples
            .extend([false, true].map(|clocked| samples(variant, clocked, &totals)).concat());
    }
    keep_quiet_rounds(&mut run.samples);
    run.estimate().unwrap();
    run
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, margin: f64) {
    assert!((actual - expected).abs() <= margin, "{actual} is not {expected}");
}

#[test]
fn ops_add_up_to_their_run_and_sites_to_their_finding() {
    for seed in 0..5 {
        let run = on_a_busy_machine(seed, 24);
        assert_near(run.op_time_ms(), 8.04, 0.02);
        assert_near(run.summary.unattributed_ms, 0.1, 1e-9);
        let sites = [vec![0, 1, 2, 3], vec![4, 5, 6, 7]];
        let saving = run.savings(&[sites.concat()], [AS_WRITTEN, FUSED]).unwrap()[0];
        assert_near(saving.before_ms, sites.iter().map(|site| run.site_ms(site)).sum(), 1e-9);
        assert_near(saving.after_ms, run.ops.iter().filter_map(|op| op.fused_ms).sum(), 1e-9);
        let gain_ms = run.summary.latency_ms - run.summary.fused_ms;
        assert_near(saving.before_ms - saving.after_ms, gain_ms, 1e-9);
    }
}

#[test]
fn the_interval_is_that_of_a_paired_t_test() {
    let mut run = on_a_busy_machine(0, 3);
    run.samples.iter_mut().for_each(|sample| sample.kept = true);
    run.steps[0].times_ms = vec![5.0, 7.0, 9.0];
    (run.steps[8].ops, run.steps[8].times_ms) = (vec![0], vec![4.0, 5.0, 6.0]);
    let (low, high) = run.savings(&[vec![0]], [AS_WRITTEN, FUSED]).unwrap()[0].interval_ms.unwrap();
    // scipy.stats.ttest_rel([5, 7, 9], [4, 5, 6]).confidence_interval()
    assert_near(low, -0.484_137_7, 1e-6);
    assert_near(high, 4.484_137_7, 1e-6);
}

#[test]
fn one_run_has_no_spread_and_no_interval() {
    let mut run = on_a_busy_machine(0, 1);
    assert!(run.ops.iter().all(|op| op.spread_ms.is_none()));
    assert_eq!(run.savings(&[vec![0]], [AS_WRITTEN, FUSED]).unwrap()[0].interval_ms, None);
    run.summary.notes.push(Note::FewRuns { runs: 1 });
    let page = crate::report::Report::new(&run).unwrap().page().unwrap();
    assert!(page.contains("not measured") && !page.contains("within noise"));
}

#[test]
fn nothing_is_claimed_when_the_plans_disagree_or_the_clocks_do() {
    let doubts = [
        Note::PlansDisagree { output: "out0".into(), op: None },
        Note::Unreconciled { ops_ms: 71.3, run_ms: 97.9 },
    ];
    for doubt in doubts {
        let mut run = network(4);
        let says = |run: &Run| String::from_utf8(run.export(Export::Markdown).unwrap()).unwrap();
        assert!(says(&run).contains("savings add up") && says(&run).contains("times as fast"));
        run.summary.notes.push(doubt);
        let text = says(&run);
        assert!(!text.contains("savings add up") && !text.contains("times as fast"), "{text}");
        assert!(text.contains("No saving from fusion is claimed"), "{text}");
        let sites = Digest::of(&run).unwrap().ops.into_iter().flat_map(|op| op.sites);
        assert_eq!(sites.map(|site| site.saved_ms).collect::<Vec<_>>(), [None; 4]);
    }
}
