//! Comparisons of invented digests, whose times come from a seeded generator and no clock.

use opscope_reports::{DigestOp, Hindrance, Measured, RuntimeTimes, Site, Times};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

/// Each op feeds the next. An op is `TYPE` or `TYPE:NAME`.
fn chain(ops: &str) -> Digest {
    let op = |(id, word): (usize, &str)| {
        let (op, name) = word.split_once(':').unwrap_or((word, ""));
        DigestOp {
            op: op.into(),
            name: name.into(),
            shapes: "8xf32 → 8xf32".into(),
            count: 1,
            calls: 1,
            macs: Some(if op == "Conv" { 1000 } else { 0 }),
            flops: Some(100),
            transcendentals: Some(u64::from(op == "Tanh")),
            bytes: Some(64),
            line: Some(id as u32),
            producers: id.checked_sub(1).into_iter().collect(),
            ..DigestOp::default()
        }
    };
    let ops: Vec<_> = ops.split_whitespace().enumerate().map(op).collect();
    Digest {
        placed: None,
        kernels: ops.len() as u64,
        plans_agree: Some(true),
        measured: Some(Measured::default()),
        ops,
    }
}

fn compared(old: &[Digest], new: &[Digest], budgets: &[&str]) -> ModelDiff {
    let mut gate = Gate::default();
    budgets.iter().for_each(|budget| gate.allow(budget).unwrap());
    let [old, new] =
        [old, new].map(|digests| Subject { digests: digests.into(), ..Subject::default() });
    compare(&old, &new, &gate)
}

/// Each regression as `METRIC TYPE NAME`.
fn blamed(compared: &ModelDiff) -> Vec<String> {
    let words = |c: &Change| [Some(c.metric.to_string()), c.op.clone(), c.name.clone()];
    compared
        .regressions()
        .map(|c| words(c).into_iter().flatten().collect::<Vec<_>>().join(" "))
        .collect()
}

fn unpaired(old: &Digest, new: &Digest) -> [Vec<u32>; 2] {
    let matching = Matching::new([old, new]);
    [0, 1].map(|side| {
        matching
            .all()
            .filter(|pair| pair[1 - side].is_none())
            .filter_map(|pair| pair[side]?.line)
            .collect()
    })
}

#[test]
fn inserted_ops_shift_nothing_in_a_chain_of_like_layers() {
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..100 {
        let mut words: Vec<_> =
            "Conv Add Relu ".repeat(12).split_whitespace().map(String::from).collect();
        let old = chain(&words.join(" "));
        let mut places = [random.random_range(0..=18), random.random_range(19..=37)];
        places.iter().for_each(|&place| words.insert(place as usize, "Transpose".into()));
        let new = chain(&words.join(" "));
        places.sort_unstable();
        assert_eq!(unpaired(&old, &new), [vec![], places.to_vec()]);
        assert!(Matching::new([&old, &new]).ids().is_sorted(), "{places:?}");
    }
}

#[test]
fn names_that_were_numbered_anew_do_not_mislead() {
    let old = chain("Conv:a Add:add Conv:b Relu:r Conv:c Add:add_1 Tanh:t Add:add_2");
    let new = chain("Conv:a Add:add Conv:b Add:add_1 Relu:r Conv:c Add:add_2 Tanh:t Add:add_3");
    assert_eq!(unpaired(&old, &new), [vec![], vec![3]]);
}

#[test]
fn names_tell_which_of_like_layers_is_gone() {
    let old = chain("Conv:a Relu:ra Conv:b Relu:rb Conv:c Relu:rc Conv:d Relu:rd");
    let new = chain("Conv:a Relu:ra Conv:c Relu:rc Conv:d Relu:rd");
    assert_eq!(unpaired(&old, &new), [vec![2, 3], vec![]]);
}

#[test]
fn other_shapes_everywhere_leave_every_op_paired() {
    let old = chain(&"Conv Add Relu ".repeat(5));
    let mut new = old.clone();
    new.ops.iter_mut().for_each(|op| op.shapes = "16xf32 → 16xf32".into());
    let compared = compared(&[old], &[new], &[]);
    assert_eq!((compared.reshaped.len(), compared.added.len()), (15, 0));
}

#[test]
fn one_more_mac_fails_unless_it_is_in_the_budget() {
    let old = [chain("Conv:a Relu Conv:b")];
    let mut new = old.clone();
    new[0].ops[2].macs = Some(1001);
    assert_eq!(blamed(&compared(&old, &new, &[])), ["macs", "macs Conv b"]);
    assert_eq!(compared(&new, &old, &[]).verdict(), Ruling::Better);
    for budget in ["macs=1", "macs=0.05%", "macs=any"] {
        assert_eq!(compared(&old, &new, &[budget]).verdict(), Ruling::Allowed, "{budget}");
    }
    assert_eq!(compared(&old, &new, &["macs=0.04%", "bytes=any"]).verdict(), Ruling::Regression);
}

#[test]
fn more_ops_for_less_work_pass() {
    let (old, mut new) = (chain("Conv"), chain("Depthwise Pointwise"));
    new.ops.iter_mut().for_each(|op| (op.flops, op.bytes) = (Some(50), Some(32)));
    assert_eq!(compared(&[old], &[new], &[]).verdict(), Ruling::Allowed);
}

#[test]
fn a_lost_fusion_names_its_cause_also_against_a_baseline() {
    let site = |pattern: &[&str]| Site {
        pattern: pattern.iter().map(|&op| op.into()).collect(),
        count: 1,
        ..Site::default()
    };
    let (mut old, mut new) =
        (chain("Conv:block3/conv Add Relu"), chain("Conv:block3/conv Transpose:t Add Relu"));
    (old.kernels, old.ops[0].sites) = (1, vec![site(&["Conv", "Add", "Relu"])]);
    (new.kernels, new.ops[2].sites) = (2, vec![site(&["Add", "Relu"])]);
    new.ops[0].obstacles =
        vec![Hindrance { reason: "the layout changes".into(), culprit: Some(1) }];
    for old in [old.portable(), old] {
        let (old, new) = ([old], [new.clone()]);
        let worse = compared(&old, &new, &["ops=any", "flops=any", "bytes=any"]);
        assert_eq!(blamed(&worse), ["kernels", "kernels Conv block3/conv"]);
        let cause = worse.fusions_lost[0].cause.as_deref();
        assert_eq!(cause, Some("a new Transpose (t) blocks Conv + Add + Relu: the layout changes"));
        assert_eq!(compared(&new, &old, &[]).verdict(), Ruling::Better);
    }
}

/// Ten ops of 0.1 ms. `factor` gives each op's speed, and that of the calibration as op 10.
fn timed(seed: u64, second: usize, factor: impl Fn(usize) -> f64) -> Digest {
    let mut random = StdRng::seed_from_u64(seed);
    let mut times = |op| {
        let level = 0.1 * factor(op) * random.random_range(0.99..1.01);
        (0..16).map(|_| level * random.random_range(0.99..1.02)).collect::<Vec<f64>>()
    };
    let mut digest = chain("Conv:a Conv:b Conv:c Conv:d Add Relu Tanh Pool Pad Mean");
    digest.ops.iter_mut().enumerate().for_each(|(id, op)| {
        op.times_ms = times(id).into();
        op.fused_ms = op.times_ms.clone();
    });
    let whole: Vec<f64> =
        (0..16).map(|at| digest.ops.iter().map(|op| op.times_ms.stretches[at]).sum()).collect();
    digest.measured = Some(Measured {
        started: format!("2030-01-01T00:00:{second:02}Z"),
        latency_ms: whole.clone().into(),
        fused_ms: whole.into(),
        calibration_ms: times(10).into(),
        ..Measured::default()
    });
    digest
}

fn time_of(seed: u64, factor: impl Fn(usize) -> f64) -> ModelDiff {
    compared(&[timed(seed, 0, |_| 1.0)], &[timed(seed + 1000, 9, factor)], &[])
}

#[test]
fn a_slow_op_and_a_slow_kernel_are_named() {
    for seed in 0..20 {
        assert_eq!(time_of(seed, |_| 1.0).verdict(), Ruling::Unchanged);
        assert_eq!(
            blamed(&time_of(seed, |op| if op == 1 { 1.15 } else { 1.0 })),
            ["fused_time Conv b"]
        );
        let kernel = blamed(&time_of(seed, |op| if op < 4 { 1.2 } else { 1.0 }));
        assert!(kernel.contains(&"fused_time Conv".into()), "{kernel:?}");
    }
}

#[test]
fn a_few_small_ops_do_not_vouch_for_a_machine_that_got_slower() {
    let blame = |seed, calibration| {
        let size = |op| if op < 4 { 8.0 } else { 1.0 };
        let slowdown = |op| match op {
            0..4 => 1.45,
            10 => calibration,
            _ => 1.1,
        };
        let new = timed(seed + 1000, 9, |op| size(op) * slowdown(op));
        blamed(&compared(&[timed(seed, 0, size)], &[new], &[]))
    };
    for seed in 0..20 {
        assert_eq!(blame(seed, 1.35), [""; 0]);
        assert!(blame(seed, 1.0).contains(&"fused_time Conv".into()));
    }
}

#[test]
fn a_short_call_must_slow_down_by_more_than_its_place_in_memory_can_explain() {
    let verdicts = |scale: f64, calls, slowdown| {
        let mut sides = [1.0, slowdown]
            .map(|factor| [timed(1, 0, |op| scale * if op == 1 { factor } else { 1.0 })]);
        sides.iter_mut().flat_map(|side| &mut side[0].ops).for_each(|op| op.calls = calls);
        compared(&sides[0], &sides[1], &[]).verdict()
    };
    assert_eq!(verdicts(1.0, 1, 1.15), Ruling::Regression);
    for (scale, calls) in [(0.02, 1), (1.0, 50)] {
        assert_eq!(verdicts(scale, calls, 1.15), Ruling::Inconclusive);
        assert_eq!(verdicts(scale, calls, 1.5), Ruling::Regression);
    }
}

#[test]
fn a_slower_machine_and_faster_ops_fail_nothing() {
    for seed in 0..20 {
        let uneven = |op: usize| 1.2 + 0.02 * op as f64;
        let mostly_faster = |op| if op < 8 { 0.6 } else { 1.0 };
        let moved = |op| [0.5, 1.3].get(op).copied().unwrap_or(1.0);
        for compared in [
            time_of(seed, |_| 1.5),
            time_of(seed, uneven),
            time_of(seed, mostly_faster),
            time_of(seed, moved),
        ] {
            assert_eq!(blamed(&compared), [""; 0]);
        }
    }
}

#[test]
fn a_slowdown_of_everything_needs_turns_to_be_told_from_drift() {
    let slower = |op| if op < 10 { 1.12 } else { 1.0 };
    assert_eq!(time_of(1, slower).verdict(), Ruling::Inconclusive);
    let old: Vec<_> = (0..6).map(|turn| timed(turn, 2 * turn as usize, |_| 1.0)).collect();
    let new: Vec<_> = (0..6).map(|turn| timed(turn + 9, 2 * turn as usize + 1, slower)).collect();
    assert!(blamed(&compared(&old, &new, &[])).contains(&"fused_time".into()));
    assert_eq!(blamed(&compared(&old, &new, &["time=20%"])), [""; 0]);
}

#[test]
fn long_ops_on_a_busy_machine_are_inconclusive() {
    let lengths = |op| if op == 0 { 100.0 } else { 5.0 };
    let old = [timed(1, 0, lengths)];
    let mut new = [timed(2, 9, |op| lengths(op) * if op == 0 { 2.0 } else { 1.0 })];
    assert!(blamed(&compared(&old, &new, &[])).contains(&"fused_time Conv a".into()));
    new[0].measured.as_mut().unwrap().waiting_share = Some(0.5);
    assert_eq!(compared(&old, &new, &[]).verdict(), Ruling::Inconclusive);
}

#[test]
fn times_of_another_host_or_thread_count_are_not_gated() {
    let changes: [fn(&mut Measured); 2] = [|m| m.host.name = "other".into(), |m| m.threads = 4];
    for change in changes {
        let mut new = [timed(2, 9, |op| if op == 1 { 3.0 } else { 1.0 })];
        change(new[0].measured.as_mut().unwrap());
        assert_eq!(compared(&[timed(1, 0, |_| 1.0)], &new, &[]).verdict(), Ruling::NotGated);
    }
}

#[test]
fn a_costlier_function_fails_though_every_other_count_is_equal() {
    let (relu, tanh) = ([chain("Conv Relu")], [chain("Conv Tanh:t")]);
    assert_eq!(blamed(&compared(&relu, &tanh, &[])), ["transcendentals", "transcendentals Tanh t"]);
    assert_eq!(compared(&tanh, &relu, &[]).verdict(), Ruling::Better);
}

#[test]
fn an_op_that_is_no_longer_counted_is_no_improvement() {
    let (old, mut new) = ([chain("Conv Relu")], [chain("Mystery:m Relu")]);
    let op = &mut new[0].ops[0];
    (op.macs, op.flops, op.transcendentals, op.bytes, op.skipped) = (None, None, None, None, true);
    let compared = compared(&old, &new, &[]);
    assert_eq!(blamed(&compared), ["uncounted", "uncounted Mystery m"]);
    let macs = compared.changes.iter().find(|change| change.metric == Metric::Macs).unwrap();
    assert_eq!((macs.verdict, macs.partial), (Ruling::NotGated, [false, true]));
}

#[test]
fn plans_that_begin_to_disagree_fail_and_their_fused_time_is_not_judged() {
    let (old, mut new) = ([timed(1, 0, |_| 1.0)], [timed(2, 9, |_| 1.0)]);
    new[0].plans_agree = Some(false);
    let worse = compared(&old, &new, &[]);
    assert_eq!(blamed(&worse), ["failures"]);
    let fused = worse.changes.iter().find(|change| change.metric == Metric::FusedTime).unwrap();
    assert_eq!(fused.verdict, Ruling::NotGated);
    assert_eq!(blamed(&compared(&new, &new, &[])), [""; 0]);
}

#[test]
fn counts_are_gated_against_the_latest_result_and_times_against_this_hosts() {
    let mut elsewhere = timed(3, 5, |_| 9.0);
    elsewhere.measured.as_mut().unwrap().host.name = "other".into();
    let mut new = [timed(2, 9, |op| if op == 1 { 1.5 } else { 1.0 })];
    new[0].ops[0].macs = Some(1001);
    let found = blamed(&compared(&[timed(1, 0, |_| 1.0), elsewhere.clone()], &new, &[]));
    assert!(
        found.contains(&"fused_time Conv b".into()) && found.contains(&"macs".into()),
        "{found:?}"
    );
    assert_eq!(blamed(&compared(&[elsewhere], &new, &[])), ["macs", "macs Conv a"]);
}

#[test]
fn with_a_runtime_its_time_decides() {
    let deployed = |seed, ours: f64, theirs: f64| {
        let slower = |factor| move |op| if op == 1 { factor } else { 1.0 };
        let (mut digest, runtime) =
            (timed(seed, seed as usize, slower(ours)), timed(seed + 9, 0, slower(theirs)));
        digest.ops.iter_mut().zip(runtime.ops).for_each(|(op, its)| op.runtime_ms = its.times_ms);
        let latency_ms = runtime.measured.unwrap().latency_ms;
        digest.measured.as_mut().unwrap().runtime =
            Some(RuntimeTimes { latency_ms, ..Default::default() });
        [digest]
    };
    let old = deployed(1, 1.0, 1.0);
    assert_eq!(blamed(&compared(&old, &deployed(2, 3.0, 1.0), &[])), [""; 0]);
    let found = blamed(&compared(&old, &deployed(2, 1.0, 3.0), &[]));
    assert_eq!(found[..2], ["runtime_time", "runtime_time Conv b"]);
}

/// Ops with the given times as written, none of them fused.
fn with_times(ops: &str, times_ms: &[f64], second: usize) -> Digest {
    let (mut digest, steady) = (chain(ops), |ms: f64| Times::from(vec![ms; 16]));
    for (op, &ms) in digest.ops.iter_mut().zip(times_ms) {
        (op.times_ms, op.fused_ms) = (steady(ms), steady(ms));
        op.macs = Some(if op.op.ends_with("Conv") { 1000 } else { 0 });
    }
    let whole = steady(times_ms.iter().sum());
    digest.measured = Some(Measured {
        started: format!("2030-01-01T00:00:{second:02}Z"),
        latency_ms: whole.clone(),
        fused_ms: whole,
        calibration_ms: steady(1.0),
        ..Measured::default()
    });
    digest
}

#[test]
fn a_split_op_is_blamed_on_what_adds_the_time_and_the_causes_add_up() {
    let old =
        with_times("Pad FusedConv Add Pool FusedConv Mean", &[5.0, 10.0, 1.0, 5.0, 10.0, 5.0], 0);
    let new = with_times(
        "Pad Conv Bias Relu Add Pool Conv Bias Relu Mean",
        &[5.0, 9.5, 3.0, 2.0, 1.3, 5.0, 9.5, 3.0, 2.0, 5.0],
        9,
    );
    let compared = compared(&[old], &[new], &[]);
    let first = compared.regressions().find(|change| change.op.is_some()).unwrap();
    assert_eq!(first.op.as_deref(), Some("Bias"));
    let cause = &compared.causes[0];
    assert_eq!(
        (&*cause.change, cause.added_ms),
        ("2 FusedConv became 2 Bias, 2 Conv and 2 Relu", 9.0)
    );
    let added: f64 = compared.causes.iter().map(|cause| cause.added_ms).sum();
    assert!((added - compared.deciding_time().unwrap().added_ms.unwrap()).abs() < 1e-9);
}

#[test]
fn a_surely_faster_model_fails_only_on_the_users_own_budget() {
    let old = [with_times("Pad Conv Pool Mean", &[2.0, 30.0, 2.0, 2.0], 0)];
    let new = [with_times("Pad ThinConv ThinConv Pool Mean", &[2.0, 3.0, 3.0, 2.6, 2.0], 9)];
    let faster = compared(&old, &new, &[]);
    assert_eq!((faster.verdict(), blamed(&faster)), (Ruling::Allowed, Vec::new()));
    assert_eq!(blamed(&compared(&old, &new, &["macs=10%"]))[0], "macs");
}

#[test]
fn a_product_of_another_type_is_blamed_for_the_time_that_it_adds() {
    let old = with_times("Pad Quantize IntegerConv Scale Mean", &[5.0, 1.0, 10.0, 1.0, 5.0], 0);
    let new = with_times("Pad Conv Bias Mean", &[5.0, 30.0, 2.5, 5.0], 9);
    let compared = compared(&[old], &[new], &[]);
    let first = compared.regressions().find(|change| change.op.is_some()).unwrap();
    assert_eq!(first.op.as_deref(), Some("Conv"));
}
