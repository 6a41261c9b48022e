//! Invented runs with the look of real ones.

use crate::*;

/// Markup, a formula, a terminal code and a mention in one name.
pub const HOSTILE: &str = "=</script><img src=x onerror=alert(1)>\x1b[2J;|`@all\n\"名前\"";

/// A residual network of `blocks` blocks of four ops, with every table filled.
pub fn network(blocks: u32) -> Run {
    let mut random = fastrand::Rng::with_seed(7);
    let mut run = Run::default();
    for block in 0..blocks {
        let (side, channels) = (56 >> (block % 4), 64 << (block % 4));
        let (shape, elements) = (format!("1x{side}x{side}x{channels}xf32"), side * side * channels);
        let scope = format!("resnet50/stage{}/block{block}", block % 4 + 1);
        for (op, line) in [("Conv2D", 41), ("BiasAdd", 41), ("AddV2", 44), ("Relu", 45)] {
            let id = run.ops.len() as u32;
            let macs = if op == "Conv2D" { elements * channels * 9 } else { 0 };
            let time_ms = (macs as f64 / 8e7 + elements as f64 / 3e6) * (1.0 + random.f64());
            let stack = [
                "keras/src/layers/layer.py:900 in __call__",
                &format!("app/model.py:{line} in block"),
                "app/export.py:12 in main",
            ];
            run.ops.push(Op {
                id,
                op: format!("tf.{op}"),
                name: format!("{scope}/{op}"),
                scope: scope.clone(),
                function: "main".into(),
                call_path: vec!["main".into()],
                stack: stack.iter().map(|frame| frame.parse().unwrap()).collect(),
                line: Some(id + 3),
                inputs: vec![shape.clone()],
                outputs: vec![shape.clone()],
                calls: 1,
                time_ms,
                spread_ms: Some(time_ms * 0.05 * random.f64()),
                start_ms: Some(run.summary.latency_ms),
                macs: Some(macs),
                flops: Some(elements.max(2 * macs)),
                bytes_read: Some(4 * (elements + macs / side / side)),
                bytes_written: Some(4 * elements),
                tfrt_key: Some(id.into()),
                tfrt_cost: Some(elements as i64 + 1),
                producers: id
                    .checked_sub(1)
                    .into_iter()
                    .chain(id.checked_sub(3).filter(|_| op == "AddV2"))
                    .collect(),
                ..Op::default()
            });
            run.summary.latency_ms += time_ms;
            run.steps.push(Step {
                variant: variant::AS_WRITTEN.into(),
                kernel: String::new(),
                ops: vec![id],
                times_ms: vec![time_ms * 0.98, time_ms, time_ms * 1.03],
            });
            let live = LiveMemory {
                plan: Plan::AsWritten,
                step: id,
                op_id: Some(id),
                bytes: elements * if op == "AddV2" { 12 } else { 8 },
            };
            run.memory.extend((op == "Conv2D").then(|| LiveMemory {
                plan: Plan::Fused,
                step: block,
                ..live.clone()
            }));
            run.memory.push(live);
        }
    }
    add_findings(&mut run, blocks);
    let (latency_ms, saved_ms) = (run.summary.latency_ms, run.findings[0].saved_ms);
    run.samples = [
        samples(variant::AS_WRITTEN, false, &[latency_ms; 3]),
        samples(variant::AS_WRITTEN, true, &[latency_ms; 3]),
        samples(variant::FUSED, false, &[latency_ms - saved_ms; 3]),
    ]
    .concat();
    let alive =
        |plan| PeakTensor { plan, op_id: Some(1), shape: "1x56x56x64xf32".into(), bytes: 802_816 };
    run.peak_tensors = vec![alive(Plan::AsWritten), alive(Plan::Fused)];
    run.batches = vec![Batch {
        function: "tower".into(),
        requests: 3,
        size: 6,
        padded_size: 8,
        batches: 2,
        time_ms: 2.0,
    }];
    run.summary = summary(latency_ms, saved_ms);
    run
}

pub fn samples(variant: &str, instrumented: bool, times_ms: &[f64]) -> Vec<Sample> {
    let sample = |(&time_ms, round)| Sample {
        round,
        variant: variant.into(),
        instrumented,
        time_ms,
        kept: true,
    };
    times_ms.iter().zip(0..).map(sample).collect()
}

/// `run`, with a runtime that joins the four ops of each block, as the fused plan does. It takes
/// twice as long as that on the second block, and has one kernel that is tied to no op.
pub fn deployed(mut run: Run, kernel: &str) -> Run {
    let step = |variant: &str, kernel: &str, ops: Vec<u32>, ms: f64| Step {
        variant: variant.into(),
        kernel: kernel.into(),
        ops,
        times_ms: vec![ms; 3],
    };
    let blocks = run.ops.len() as u32 / 4;
    for block in 0..blocks {
        let ops = || (4 * block..4 * block + 4).collect();
        run.steps.push(step(variant::FUSED, "", ops(), 2.0));
        run.steps.push(step(
            variant::RUNTIME,
            "FusedConv",
            ops(),
            if block == 1 { 4.0 } else { 2.25 },
        ));
    }
    run.steps.push(step(variant::RUNTIME, kernel, Vec::new(), 0.5));
    let runtime_ms = 2.25 * f64::from(blocks) + 2.25;
    run.samples.extend(samples(variant::FUSED, true, &[2.0 * f64::from(blocks); 3]));
    run.samples.extend(samples(variant::RUNTIME, false, &[runtime_ms; 3]));
    run.samples.extend(samples(variant::RUNTIME, true, &[runtime_ms * 1.5; 3]));
    run.summary.runtime =
        Some(RuntimeSummary { version: "1.0".into(), ..RuntimeSummary::default() });
    run.estimate().unwrap();
    run.ops.iter_mut().for_each(|op| op.least_ms = op.fused_ms.map(|ms| ms / 2.0));
    run
}

fn add_findings(run: &mut Run, blocks: u32) {
    let pattern = |ops: &[&str]| ops.iter().map(|op| format!("tf.{op}")).collect();
    let sites: Vec<Vec<u32>> =
        (1..blocks).map(|block| (4 * block..4 * block + 4).collect()).collect();
    let ops = || sites.iter().flatten().map(|id| &run.ops[*id as usize]);
    let before_ms: f64 = ops().map(|op| op.time_ms).sum();
    let saved_ms: f64 = ops().filter(|op| op.op != "tf.Conv2D").map(|op| op.time_ms).sum();
    let fusion = Finding {
        rule: "contraction with its epilogue".into(),
        pattern: pattern(&["Conv2D", "BiasAdd", "AddV2", "Relu"]),
        sites,
        before_ms,
        after_ms: before_ms - saved_ms,
        saved_ms,
        low_ms: Some(saved_ms * 0.9),
        high_ms: Some(saved_ms * 1.1),
        verdict: Verdict::Saves,
        bytes_avoided: Some(9_633_792),
        in_baseline: InBaseline::Yes,
        baseline_ms: saved_ms,
        excerpt: "%4 = \"tf.Conv2D\"(%3, %w)\n%5 = \"tf.BiasAdd\"(%4, %b)".into(),
        ..Finding::default()
    };
    let loss = Finding {
        rule: "elementwise chain".into(),
        pattern: pattern(&["AddV2", "Relu"]),
        sites: vec![vec![2, 3]],
        before_ms: 0.2,
        after_ms: 0.25,
        saved_ms: -0.05,
        low_ms: Some(-0.06),
        high_ms: Some(-0.04),
        verdict: Verdict::Loses,
        ..Finding::default()
    };
    run.blocked = vec![Blocked {
        rule: fusion.rule.clone(),
        pattern: pattern(&["Conv2D", "BiasAdd"]),
        sites: vec![vec![0, 1]],
        reason: "the intermediate result has a second consumer".into(),
        culprits: vec![Some(2)],
        time_ms: run.ops[0].time_ms + run.ops[1].time_ms,
        ..Blocked::default()
    }];
    run.findings = vec![fusion, loss];
    run.advice = vec![Advice {
        text: "Each run transposes 3 MB at model.py:45; store it in the order in which it is read."
            .into(),
        op_id: Some(3),
        saves_ms: 1.0,
        of_ms: 20.0,
        whose: "opscope's fused plan".into(),
        ..Advice::default()
    }];
}

fn summary(latency_ms: f64, saved_ms: f64) -> Summary {
    let text = String::from;
    Summary {
        model: Model {
            name: text("models/resnet.mlir"),
            dialect: text("tf"),
            entry: text("main"),
            ..Model::default()
        },
        host: Host {
            cpu: text("Example CPU"),
            instruction_set: text("AVX-512"),
            ..Host::default()
        },
        command: ["opscope", "profile", "models/resnet.mlir"].map(text).into(),
        threads: 1,
        setup_ms: 120.0,
        latency_ms,
        instrumented_ms: latency_ms * 1.004,
        fused_ms: latency_ms - saved_ms,
        peak_bytes: 2_408_448,
        fused_peak_bytes: 1_605_632,
        constant_bytes: 50_000_000,
        ceilings: Some(Ceilings { gflop_per_s: 190.0, gb_per_s: 14.0, ..Ceilings::default() }),
        baseline: Baseline::TensorFlow,
        notes: vec![Note::SyntheticInputs { names: vec![text("image")], seed: 0 }],
        ..Summary::default()
    }
}

/// A run with `name` wherever a model can put text.
pub fn named(name: &str) -> Run {
    let mut run = network(4);
    let model = &mut run.summary.model;
    let (op, found, blocked) = (&mut run.ops[4], &mut run.findings[0], &mut run.blocked[0]);
    op.time_ms = 50.0;
    let frame = &mut op.stack[1];
    let texts = [
        &mut model.name,
        &mut model.entry,
        &mut op.op,
        &mut op.name,
        &mut op.scope,
        &mut op.inputs[0],
        &mut op.outputs[0],
        &mut frame.function,
        &mut found.pattern[0],
        &mut found.excerpt,
        &mut blocked.pattern[0],
        &mut blocked.reason,
        &mut run.batches[0].function,
        &mut run.advice[0].text,
        &mut run.peak_tensors[0].shape,
    ];
    texts.into_iter().for_each(|text| *text = name.into());
    run.summary.command.push(name.into());
    run.summary.notes.push(Note::NonFinite { outputs: vec![name.into()] });
    run
}

/// One op without a location or a known cost.
pub fn single_op() -> Run {
    let op = Op {
        op: "stablehlo.sort".into(),
        outputs: vec!["8xf32".into()],
        calls: 1,
        time_ms: 0.001,
        ..Op::default()
    };
    let mut run = Run { summary: summary(0.001, 0.0), ops: vec![op], ..Run::default() };
    run.summary.model.dialect = "stablehlo".into();
    run
}
