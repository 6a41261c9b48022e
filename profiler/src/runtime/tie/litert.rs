//! LiteRT's kernels. Its own say which operator they are. XNNPACK's say only their kind, so they are
//! aligned with the remaining operators, which run in the same order.

use std::collections::{BTreeMap, HashMap, HashSet};

use opscope_runtime::OriginId;

use super::source::SourceOp;
use super::{Kernel, SourceOps};
use crate::runtime::recorded::benchmark::Row;

/// The operators that XNNPACK's kinds stand for, where its word is not the operator's own.
const OPERATORS: &[(&str, &[&str])] = &[
    ("Convolution", &["CONV_2D", "DEPTHWISE_CONV_2D"]),
    ("Deconvolution", &["TRANSPOSE_CONV", "Convolution2DTransposeBias"]),
    ("Fully Connected", &["FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL"]),
    ("Dynamic Fully Connected", &["FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL"]),
    ("Batch Matrix Multiply", &["BATCH_MATMUL", "FULLY_CONNECTED"]),
    ("Average Pooling", &["AVERAGE_POOL_2D"]),
    ("Global Average Pooling", &["MEAN", "AVERAGE_POOL_2D"]),
    ("Max Pooling", &["MAX_POOL_2D"]),
    ("Subtract", &["SUB"]),
    ("Multiply", &["MUL"]),
    ("Divide", &["DIV"]),
    ("Negate", &["NEG"]),
    ("Ceiling", &["CEIL"]),
    ("Bankers Rounding", &["ROUND"]),
    ("Sine", &["SIN"]),
    ("Cosine", &["COS"]),
    ("Sigmoid", &["LOGISTIC"]),
    ("ApproxGELU", &["GELU"]),
    ("Square Root", &["SQRT"]),
    ("Reciprocal Square Root", &["RSQRT"]),
    ("Clamp", &["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "MAXIMUM", "MINIMUM"]),
    ("Convert", &["QUANTIZE", "DEQUANTIZE", "CAST"]),
    ("Constant Pad", &["PAD", "PADV2"]),
    ("Slice", &["SLICE", "STRIDED_SLICE"]),
    ("Transpose", &["TRANSPOSE", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH"]),
    ("Static Reshape", &["RESHAPE", "SQUEEZE", "EXPAND_DIMS"]),
    ("Copy", &["RESHAPE", "SQUEEZE", "EXPAND_DIMS", "CONCATENATION", "SPLIT"]),
];

/// What XNNPACK adds before a kernel. All else that it adds finishes the kernel before.
const PREPARATIONS: [&str; 3] = ["Convert", "Pack LH", "Static Reshape"];

pub fn kernels(rows: &[Row], source: &SourceOps) -> Vec<Kernel> {
    let kernel = |row: &Row| Kernel {
        word: row.word.clone(),
        reaches_back: row.node.is_none(),
        times_ms: row.times_ms.clone(),
        ..Kernel::default()
    };
    let mut kernels: Vec<_> = rows.iter().map(kernel).collect();
    let mut subgraphs = BTreeMap::<_, Vec<_>>::new();
    rows.iter()
        .enumerate()
        .for_each(|(at, row)| subgraphs.entry(row.subgraph).or_default().push(at));
    let (module, functions) = (&source.module, source.module.definitions());
    let origins = source.by(|_, op| op.origin.source.as_ref().map(|source| source.op));
    let mut callers = Vec::new();
    for (subgraph, places) in subgraphs {
        let Some(&function) = functions.get(subgraph) else { continue };
        let written = module[function].children().filter(|&op| !module[op].synthetic);
        let operators: Vec<_> = written.map(|op| Some(origins.get(&op)?[0])).collect();
        for &at in &places {
            let op = rows[at].node.and_then(|node| *operators.get(node)?);
            kernels[at].ops.extend(op.filter(|&op| is_spelled(&rows[at].word, source[op].kind())));
        }
        let delegated: Vec<_> =
            places.iter().copied().filter(|&at| rows[at].node.is_none()).collect();
        let ops = delegated_ops(&operators, &places, &kernels, source);
        let fit = |row: usize, op: usize| fit(&rows[delegated[row]].word, &source[ops[op]]);
        for (row, op) in align(delegated.len(), ops.len(), fit) {
            kernels[delegated[row]].ops.push(ops[op]);
        }
        for (index, &at) in
            delegated.iter().enumerate().filter(|(_, at)| !is_product(&rows[**at].word))
        {
            let (before, after) = (
                index.checked_sub(1).map(|index| delegated[index]),
                delegated.get(index + 1).copied(),
            );
            let prepares = PREPARATIONS.contains(&kind(&rows[at].word));
            let follows_one = before.is_some_and(|before| {
                kernels[before].serves != Some(at) || !kernels[before].ops.is_empty()
            });
            kernels[at].serves = if prepares || !follows_one { after.or(before) } else { before };
        }
        callers.extend(
            operators
                .iter()
                .flatten()
                .next()
                .and_then(|&op| source[op].origin.caller)
                .map(|op| (op, places)),
        );
    }
    for (caller, places) in callers {
        if let Some(outer) = kernels.iter_mut().find(|kernel| kernel.ops == [caller]) {
            for row in places.iter().map(|&at| &rows[at]) {
                outer
                    .times_ms
                    .iter_mut()
                    .zip(&row.times_ms)
                    .for_each(|(own, inner)| *own = (*own - inner).max(0.0));
            }
        }
    }
    kernels
}

/// The operators that are left to XNNPACK, in its order: a partition takes all that are ready.
fn delegated_ops(
    operators: &[Option<OriginId>],
    places: &[usize],
    kernels: &[Kernel],
    source: &SourceOps,
) -> Vec<OriginId> {
    let (mut partitions, mut partition, mut was_delegated) = (HashMap::new(), 0, false);
    for kernel in places.iter().map(|&at| &kernels[at]) {
        partition += usize::from(was_delegated && !kernel.reaches_back);
        was_delegated = kernel.reaches_back;
        partitions.extend(kernel.ops.iter().map(|&op| (op, partition)));
    }
    let own: HashSet<_> = partitions.keys().copied().collect();
    let is_left = |op: &OriginId| !own.contains(op) && !source[*op].is_constant;
    let mut ops: Vec<_> = operators.iter().flatten().copied().filter(is_left).collect();
    for &op in &ops {
        let after = source[op].producers.iter().filter_map(|producer| partitions.get(producer));
        partitions.insert(op, after.max().copied().unwrap_or(0));
    }
    ops.sort_by_key(|op| partitions[op]);
    ops
}

/// `Convolution` of `Convolution (NHWC, F32) IGEMM`.
fn kind(word: &str) -> &str {
    word.split(" (").next().unwrap_or(word)
}

fn is_product(word: &str) -> bool {
    OPERATORS[..5].iter().any(|(product, _)| *product == kind(word))
}

/// Whether two names differ only in case and punctuation.
fn is_spelled(a: &str, b: &str) -> bool {
    let letters = |name: &str| {
        name.bytes()
            .filter(u8::is_ascii_alphanumeric)
            .map(|c| c.to_ascii_lowercase())
            .collect::<Vec<_>>()
    };
    letters(a) == letters(b)
}

/// How much speaks for a kernel being an operator's; 0 if it cannot be.
fn fit(word: &str, op: &SourceOp) -> u32 {
    let listed = OPERATORS.iter().find(|(listed, _)| *listed == kind(word));
    let is_listed = listed.is_some_and(|(_, operators)| operators.contains(&op.kind()));
    if !is_product(word) {
        return match is_listed || is_spelled(kind(word), op.kind()) {
            true => 3,
            false => u32::from(listed.is_none() && op.macs == 0),
        };
    }
    let is_float = op.result.as_ref().map(|ty| ty.dtype.is_float());
    let filter =
        op.written().and_then(|(module, op)| module[*op.operands.get(1)?].ty.static_shape());
    let is_usual = match (kind(word), op.kind()) {
        ("Convolution", operator) => word.contains("DWConv") == (operator == "DEPTHWISE_CONV_2D"),
        (_, "CONV_2D") => matches!(filter.as_deref(), Some([_, 1, 1, _])),
        _ => true,
    };
    match is_listed && is_float != Some(!word.contains("F32") && !word.contains("F16")) {
        true if is_usual => 12,
        true if kind(word) == "Convolution" => 6,
        _ => 0,
    }
}

/// The pairs, rising in both members, that fit best in sum. Only those near the diagonal are tried.
fn align(rows: usize, columns: usize, fit: impl Fn(usize, usize) -> u32) -> Vec<(usize, usize)> {
    const BAND: usize = 300;
    // Each pair, with the pair before it; and for each number of columns, the best sum and last pair.
    let mut pairs = Vec::<(usize, usize, Option<usize>)>::new();
    let mut best = vec![(0, None); columns + 1];
    for row in 0..rows {
        let middle = row * columns / rows;
        let band = middle.saturating_sub(BAND)..columns.min(middle + BAND);
        let mut diagonal = best[band.start];
        for column in band {
            let above = best[column + 1];
            let without = if above.0 >= best[column].0 { above } else { best[column] };
            let sum = diagonal.0 + fit(row, column);
            best[column + 1] = without;
            if sum > without.0.max(diagonal.0) {
                pairs.push((row, column, diagonal.1));
                best[column + 1] = (sum, Some(pairs.len() - 1));
            }
            diagonal = above;
        }
    }
    let last = best.into_iter().max_by_key(|&(sum, _)| sum).and_then(|(_, last)| last);
    std::iter::successors(last, |&at| pairs[at].2).map(|at| (pairs[at].0, pairs[at].1)).collect()
}
