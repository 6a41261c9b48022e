//! What the fuser finds, and what it says of the fusions that it cannot make.

use std::f64::consts::FRAC_1_SQRT_2;

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{Convolution, Padding, WindowAxis};
use opscope_runtime::{
    Binary, Comparison, ContractionAxes, Lifetime, OriginId, Reducer, Result, Rewrite, Unary,
    ValueId,
};

use crate::harness::{Model, agree};

/// Both plans agree, and the fused one has so many steps and these rewrites.
#[track_caller]
fn check(build: impl Fn(&mut Model) -> Result<Vec<ValueId>>, steps: usize, expected: &[&str]) {
    let mut model = Model::new(1);
    let results = build(&mut model).unwrap();
    let [as_written, fused] = model.run(&results).unwrap();
    assert!(
        agree(&as_written.results, &fused.results),
        "{:?}, not {:?}",
        fused.results,
        as_written.results
    );
    let name = |origin: &OriginId| fused.plan.graph.origins[*origin].op.to_string();
    let describe = |rewrite: &Rewrite| {
        let ops: Vec<_> = rewrite.origins.iter().map(name).collect();
        let activation = rewrite.activation.map(|activation| format!(" ({})", activation.name()));
        let obstacle = rewrite
            .obstacle
            .map(|o| format!(": {:?} {}", o.reason, o.culprit.as_ref().map_or("-".into(), name)));
        format!(
            "{:?}{} {}{}",
            rewrite.kind,
            activation.unwrap_or_default(),
            ops.join(" "),
            obstacle.unwrap_or_default()
        )
    };
    let found: Vec<_> = fused.plan.rewrites.iter().map(describe).collect();
    assert_eq!(
        (fused.plan.steps.len(), found),
        (steps, expected.iter().map(|text| text.to_string()).collect())
    );
}

fn dense(m: &mut Model, x: ValueId) -> Result<ValueId> {
    let (weights, bias) = (m.constant(&[8, 8]), m.constant(&[8]));
    let product = m.op("MatMul").matmul(x, weights)?;
    m.op("BiasAdd").add(product, bias)
}

fn relu(m: &mut Model, x: ValueId) -> Result<ValueId> {
    m.op("Relu").with_number(Binary::Maximum, x, 0)
}

fn mean(m: &mut Model, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let sum = m.op("Mean").reduce_keeping(Reducer::Sum, x, axes)?;
    m.b.with_number(Binary::Multiply, sum, 0.125)
}

fn root_mean_square(m: &mut Model, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let square = m.op("Square").multiply(x, x)?;
    let variance = mean(m, square, axes)?;
    let inverse = m.op("Rsqrt").unary(Unary::Rsqrt, variance)?;
    m.op("Mul").multiply(x, inverse)
}

fn softmax(m: &mut Model, x: ValueId) -> Result<ValueId> {
    let last = [m.b.rank(x) - 1];
    let most = m.op("Max").reduce_keeping(Reducer::Maximum, x, &last)?;
    let shifted = m.op("Sub").subtract(x, most)?;
    let weights = m.op("Exp").unary(Unary::Exp, shifted)?;
    let total = m.op("Sum").reduce_keeping(Reducer::Sum, weights, &last)?;
    m.op("Div").divide(weights, total)
}

#[test]
fn a_convolution_takes_in_its_pad_batch_norm_residual_and_activation() {
    let build = |m: &mut Model| {
        let (x, edge, none) = (m.argument(&[1, 5, 5, 4]), Padding::edges(1, 1), Padding::default());
        let zero = m.op("Pad").scalar(DType::F32, 0);
        let padded = m.b.pad(x, zero, &[none, edge, edge, none])?;
        let filter = m.constant(&[3, 3, 4, 4]);
        let y = m.op("Conv2D").convolve(
            Convolution::new(vec![WindowAxis::valid(7, 3, 1, 1); 2], 1),
            [padded, filter],
        )?;
        let [mean, scale, offset] = [(); 3].map(|()| m.constant(&[4]));
        let y = m.op("Sub").subtract(y, mean)?;
        let y = m.op("Mul").multiply(scale, y)?;
        let y = m.op("Add").add(y, offset)?;
        let y = m.op("Add").add(x, y)?;
        Ok(vec![relu(m, y)?])
    };
    check(build, 1, &["Epilogue (Relu) Pad Conv2D Sub Mul Add Add Relu"]);
}

#[test]
fn an_activation_is_named_by_its_values() {
    let gelu = |m: &mut Model| {
        let x = m.argument(&[3, 8]);
        let y = dense(m, x)?;
        let half = m.op("Mul").with_number(Binary::Multiply, y, 0.5)?;
        let scaled = m.op("Mul").with_number(Binary::Multiply, y, -FRAC_1_SQRT_2)?;
        let tail = m.op("Erfc").unary(Unary::Erfc, scaled)?;
        Ok(vec![m.op("Mul").multiply(half, tail)?])
    };
    check(gelu, 1, &["Epilogue (GELU) MatMul BiasAdd Mul Mul Erfc Mul"]);
    let hard_swish = |m: &mut Model| {
        let x = m.argument(&[3, 8]);
        let y = m.op("Add").with_number(Binary::Add, x, 3)?;
        let y = relu(m, y)?;
        let y = m.op("Min").with_number(Binary::Minimum, y, 6)?;
        let y = m.op("Div").with_number(Binary::Divide, y, 6)?;
        Ok(vec![m.op("Mul").multiply(x, y)?])
    };
    check(hard_swish, 1, &["ElementwiseChain (hard swish) Add Relu Min Div Mul"]);
}

#[test]
fn siblings_become_one_product_if_their_weights_are_constant() {
    let constant = |m: &mut Model| {
        let x = m.argument(&[1, 8]);
        Ok(vec![dense(m, x)?, dense(m, x)?])
    };
    check(constant, 1, &["SiblingContractions MatMul BiasAdd MatMul BiasAdd"]);
    let given = |m: &mut Model| {
        let [x, first, second] = [(); 3].map(|()| m.argument(&[8, 8]));
        Ok(vec![m.op("MatMul").matmul(x, first)?, m.op("MatMul").matmul(x, second)?])
    };
    check(given, 2, &["SiblingContractions MatMul MatMul: WeightsNotConstant -"]);
}

#[test]
fn normalisations_take_one_pass() {
    let of_rows = |body: fn(&mut Model, ValueId) -> Result<ValueId>| {
        move |m: &mut Model| {
            let x = m.argument(&[2, 3, 8]);
            Ok(vec![body(m, x)?])
        }
    };
    check(of_rows(softmax), 1, &["Softmax Max Sub Exp Sum Div"]);
    check(of_rows(|m, x| root_mean_square(m, x, &[2])), 1, &["RmsNorm Square Mean Rsqrt Mul"]);
    let layer_norm = of_rows(|m, x| {
        let mean = mean(m, x, &[1, 2])?;
        let centred = m.op("Sub").subtract(x, mean)?;
        root_mean_square(m, centred, &[1, 2])
    });
    check(layer_norm, 1, &["LayerNorm Mean Sub Square Mean Rsqrt Mul"]);
}

/// Operands are `[batch, positions, heads, depth]`, and both products take them as JAX and Keras do.
fn attention(m: &mut Model, is_key_first: bool) -> Result<[ValueId; 2]> {
    let (queries, keys, values) =
        (m.argument(&[2, 5, 3, 4]), m.argument(&[2, 7, 3, 4]), m.argument(&[2, 7, 3, 6]));
    let heads = |operand, depth| ContractionAxes { operand, batch: &[0, 2], depth };
    let scores = if is_key_first {
        let scores = m.op("Dot").contract(heads(keys, &[3]), heads(queries, &[3]))?;
        m.b.permute(scores, &[0, 1, 3, 2])?
    } else {
        m.op("Dot").contract(heads(queries, &[3]), heads(keys, &[3]))?
    };
    let (mask, padding) = (m.argument(&[2, 1, 1, 7]), m.argument(&[5, 7]));
    let scores = m.op("Mul").with_number(Binary::Multiply, scores, 0.5)?;
    let scores = m.op("Add").add(scores, mask)?;
    let (zero, least) = (m.op("Select").like(scores, 0), m.b.like(scores, -1e9));
    let is_seen = m.b.compare(Comparison::Greater, padding, zero)?;
    let scores = m.b.select(is_seen, scores, least)?;
    let weights = softmax(m, scores)?;
    let spread = ContractionAxes { operand: weights, batch: &[0, 1], depth: &[3] };
    let result = m.op("Dot").contract(heads(values, &[1]), spread)?;
    let result = m.op("Transpose").permute(result, &[0, 3, 1, 2])?;
    let result = m.b.copy(result);
    Ok([m.op("Reshape").reshape(result, &[2, 5, 18])?, weights])
}

#[test]
fn attention_is_found_whichever_operand_comes_first() {
    for is_key_first in [false, true] {
        let expected = "Attention Dot Mul Add Select Max Sub Exp Sum Div Dot Transpose";
        check(|m| Ok(vec![attention(m, is_key_first)?[0]]), 2, &[expected]);
    }
    let expected =
        ["Softmax Mul Add Select Max Sub Exp Sum Div", "Attention Dot Div Dot: Fetched Div"];
    check(|m| Ok(attention(m, false)?.into()), 5, &expected);
}

#[test]
fn keys_are_neither_scaled_nor_repeated_for_the_heads_of_a_group() {
    for (groups, rows, is_copied) in [(2, 1, true), (2, 5, false), (1, 2, false)] {
        let build = |m: &mut Model| {
            let (queries, mask) = (m.argument(&[2, 6, rows, 4]), m.argument(&[2, 6, 1, 7]));
            let mut repeated = || {
                let cache = m.argument(&[2, groups, 1, 7, 4]);
                let all = m.op("Expand").broadcast(cache, &[2, groups, 6 / groups, 7, 4])?;
                let all = if is_copied { m.b.copy(all) } else { all };
                m.b.reshape(all, &[2, 6, 7, 4])
            };
            let (keys, values) = (repeated()?, repeated()?);
            let keys = m.op("Mul").permute(keys, &[0, 1, 3, 2])?;
            let keys = m.b.with_number(Binary::Multiply, keys, 0.3)?;
            let scores = m.op("Dot").matmul(queries, keys)?;
            let scores = m.op("Add").add(scores, mask)?;
            let weights = softmax(m, scores)?;
            Ok(vec![m.op("Dot").matmul(weights, values)?])
        };
        let copies = if is_copied { "Expand Expand " } else { "" };
        check(build, 1, &[&format!("Attention {copies}Mul Dot Add Max Sub Exp Sum Div Dot")]);
    }
}

#[test]
fn attention_is_found_where_batch_and_heads_are_merged() {
    let build = |m: &mut Model| {
        let (queries, keys, values) =
            (m.argument(&[6, 5, 4]), m.argument(&[6, 4, 7]), m.argument(&[6, 7, 4]));
        let (scores, mask) = (m.op("Dot").matmul(queries, keys)?, m.argument(&[2, 1, 5, 7]));
        let scores = m.op("Add").reshape(scores, &[2, 3, 5, 7])?;
        let scores = m.b.add(scores, mask)?;
        let weights = softmax(m, scores)?;
        let weights = m.op("Dot").reshape(weights, &[6, 5, 7])?;
        Ok(vec![m.b.matmul(weights, values)?])
    };
    check(build, 1, &["Attention Dot Add Max Sub Exp Sum Div Dot"]);
}

#[test]
fn a_formula_that_is_nearly_gelu_is_computed_as_it_stands() {
    let build = |m: &mut Model| {
        let x = m.argument(&[64]);
        let scaled = m.op("Mul").with_number(Binary::Multiply, x, -0.7)?;
        let tail = m.op("Erfc").unary(Unary::Erfc, scaled)?;
        let half = m.op("Mul").with_number(Binary::Multiply, x, 0.5)?;
        Ok(vec![m.op("Mul").multiply(half, tail)?])
    };
    check(build, 1, &["ElementwiseChain Mul Erfc Mul Mul"]);
}

#[test]
fn narrow_weights_are_widened_by_the_product_itself() {
    let build = |m: &mut Model| {
        let weights = Tensor::from_scalars(TensorType::new(DType::BF16, [3, 8]), 0..24);
        let (x, weights) = (m.argument(&[4, 8]), m.given(weights));
        let wide = m.op("Cast").convert(weights, DType::F32)?;
        let wide = m.op("MatMul").permute(wide, &[1, 0])?;
        Ok(vec![m.b.matmul(x, wide)?])
    };
    check(build, 1, &["Epilogue Cast MatMul"]);
}

#[test]
fn reversals_cancel_only_along_the_same_axes() {
    let around = |axis| {
        move |m: &mut Model| {
            let x = m.argument(&[3, 3]);
            let y = m.op("Reverse").reverse(x, &[0])?;
            let y = m.op("Reverse").permute(y, &[1, 0])?;
            Ok(vec![m.b.reverse(y, &[axis])?])
        }
    };
    check(around(1), 1, &["TransposePair Reverse Reverse"]);
    check(around(0), 2, &[]);
}

#[test]
fn two_sums_of_one_chain_store_nothing_else() {
    let mut m = Model::new(1);
    let (x, centre) = (m.argument(&[64, 16]), m.argument(&[16]));
    let deviation = m.op("Sub").subtract(x, centre).unwrap();
    let first = m.op("Sum").reduce(Reducer::Sum, deviation, &[0]).unwrap();
    let square = m.op("Square").multiply(deviation, deviation).unwrap();
    let second = m.op("Sum").reduce(Reducer::Sum, square, &[0]).unwrap();
    let [as_written, fused] = m.run(&[first, second]).unwrap();
    assert!(agree(&as_written.results, &fused.results));
    assert_eq!((fused.plan.steps.len(), fused.plan.arena_bytes), (1, 2 * 16 * 4));
}

#[test]
fn training_steps_read_each_tensor_once() {
    let forward = |m: &mut Model| {
        let x = m.argument(&[8, 4]);
        let mean = mean(m, x, &[0])?;
        let centred = m.b.subtract(x, mean)?;
        Ok(vec![relu(m, centred)?])
    };
    check(forward, 3, &["BatchNormActivation (Relu) Mean Relu"]);
    let backward = |m: &mut Model| {
        let [x, y, gradient] = [(); 3].map(|()| m.argument(&[8, 4]));
        let zero = m.op("ReluGrad").like(y, 0);
        let is_active = m.b.compare(Comparison::Greater, y, zero)?;
        let gradient = m.b.select(is_active, gradient, zero)?;
        let first = m.op("BatchNormGrad").reduce(Reducer::Sum, gradient, &[0])?;
        let product = m.b.multiply(gradient, x)?;
        let second = m.b.reduce(Reducer::Sum, product, &[0])?;
        let centred = m.b.subtract(gradient, first)?;
        Ok(vec![m.b.multiply(centred, second)?])
    };
    check(backward, 2, &["BatchNormGradient ReluGrad BatchNormGrad"]);
    let update = |m: &mut Model| {
        let (weight, momentum, gradient) =
            (m.variable(&[8, 4]), m.variable(&[8, 4]), m.argument(&[8, 4]));
        let old = m.op("Read").read(weight);
        let decay = m.op("Mul").with_number(Binary::Multiply, old, 0.01)?;
        let gradient = m.op("AddN").add(gradient, decay)?;
        let (old, speed) = (m.op("Apply").read(weight), m.b.read(momentum));
        let speed = m.b.subtract(speed, gradient)?;
        m.b.write(momentum, speed)?;
        let new = m.b.add(old, speed)?;
        m.b.write(weight, new)?;
        Ok(Vec::new())
    };
    check(update, 1, &["OptimizerUpdate Mul AddN Apply"]);
}

#[test]
fn simplifications_are_findings_of_their_own() {
    let build = |m: &mut Model| {
        let (x, constant, frozen) = (m.argument(&[4, 8]), m.constant(&[8]), m.variable(&[8]));
        let folded = m.op("Exp").unary(Unary::Exp, constant)?;
        let weight = m.op("Read").read(frozen);
        let hoisted = m.op("Tanh").unary(Unary::Tanh, weight)?;
        let [first, second] =
            [m.op("Sin").unary(Unary::Sin, x)?, m.op("Sin").unary(Unary::Sin, x)?];
        let wide = m.op("Cast").convert(x, DType::F64)?;
        let narrow = m.op("Cast").convert(wide, DType::F32)?;
        let packed = m.op("Pack").stack(&[x], 0)?;
        let three = m.op("Const").like(x, 3);
        let third = m.op("Div").divide(x, three)?;
        let (unused, yes) = (m.op("Cos").unary(Unary::Cos, x)?, m.b.scalar(DType::Bool, 1));
        let chosen = m.op("Select").select(yes, x, unused)?;
        let mut turned = x;
        for _ in 0..2 {
            turned = m.op("Transpose").permute(turned, &[1, 0])?;
            turned = m.b.copy(turned);
        }
        Ok(vec![folded, hoisted, first, second, narrow, packed, third, chosen, turned])
    };
    let expected = [
        "ConstantFolding Exp",
        "HoistedWeights Tanh",
        "CommonSubexpression Sin",
        "CastPair Cast Cast",
        "SingleInput Pack",
        "DivisionByConstant Div",
        "DeadCode Cos",
        "Identity Select",
        "TransposePair Transpose Transpose",
    ];
    check(build, 2, &expected);
}

#[test]
fn an_invariant_leaves_its_loop() {
    let build = |m: &mut Model| {
        let (x, b) = (m.argument(&[]), m.op("While"));
        let (total, zero, limit) =
            (b.add_variable(b.ty(x), Lifetime::Local), b.like(x, 0), b.like(x, 9));
        b.write(total, zero)?;
        let (condition, body) = (b.add_block(), b.add_block());
        let (outer, sum) = (b.switch_to(condition), b.read(total));
        let predicate = b.compare(Comparison::Less, sum, limit)?;
        b.switch_to(body);
        let step = m.op("Exp").unary(Unary::Exp, x)?;
        let sum = m.op("Add").read(total);
        let sum = m.b.add(sum, step)?;
        m.b.write(total, sum)?;
        m.b.switch_to(outer);
        m.b.add_loop(condition, predicate, body)?;
        Ok(vec![m.b.read(total)])
    };
    check(build, 6, &["LoopInvariant Exp"]);
}

#[test]
fn a_blocked_fusion_names_its_reason_and_culprit() {
    let between = |obstacle: fn(&mut Model, ValueId) -> Result<Vec<ValueId>>| {
        move |m: &mut Model| {
            let [x, weights] = [(); 2].map(|()| m.argument(&[8, 8]));
            let product = m.op("MatMul").matmul(x, weights)?;
            obstacle(m, product)
        }
    };
    check(between(|m, y| Ok(vec![relu(m, y)?, y])), 2, &["Epilogue MatMul Relu: Fetched MatMul"]);
    let shared = between(|m, y| Ok(vec![relu(m, y)?, m.op("Reverse").reverse(y, &[0])?]));
    check(shared, 3, &["Epilogue MatMul Relu: SecondConsumer Reverse"]);
    let within = between(|m, y| {
        let bias = m.argument(&[8]);
        let y = m.op("BiasAdd").add(y, bias)?;
        let z = m.op("Exp").unary(Unary::Exp, y)?;
        Ok(vec![relu(m, z)?, y])
    });
    let expected = [
        "Epilogue MatMul BiasAdd",
        "ElementwiseChain (Relu) Exp Relu",
        "Epilogue MatMul BiasAdd Exp: Fetched BiasAdd",
    ];
    check(within, 2, &expected);
    let cast = between(|m, y| Ok(vec![m.op("Cast").convert(y, DType::BF16)?]));
    check(cast, 2, &["Epilogue MatMul Cast: Cast Cast"]);
    let sliced = between(|m, y| {
        let part = m.op("Slice").narrow(y, 0, 1, 4)?;
        Ok(vec![relu(m, part)?])
    });
    check(sliced, 2, &["Epilogue MatMul Relu: LayoutChange Slice"]);
    let awaited = between(|m, y| {
        m.b.origin_mut(m.b.origin()).has_control_successor = true;
        Ok(vec![relu(m, y)?])
    });
    check(awaited, 2, &["Epilogue MatMul Relu: ControlDependency MatMul"]);
    let stored = between(|m, y| {
        let variable = m.variable(&[8, 8]);
        m.op("Assign").write(variable, y)?;
        Ok(vec![relu(m, y)?])
    });
    check(stored, 2, &["Epilogue MatMul Relu: WrittenVariable Assign"]);
}

#[test]
fn a_narrow_product_is_rounded_only_after_its_epilogue() {
    let layers = |m: &mut Model| {
        // Small integers, which every order of rounding keeps exact.
        let narrow = |shape: &[usize]| {
            Tensor::from_scalars(TensorType::new(DType::BF16, shape), (0..).map(|n| n % 3 - 1))
        };
        let mut x = m.given(narrow(&[2, 4]));
        for _ in 0..2 {
            let [weights, bias] =
                [narrow(&[4, 4]), narrow(&[4])].map(|t| m.op("Const").constant(t));
            let product = m.op("MatMul").matmul(x, weights)?;
            let sum = m.op("BiasAdd").add(product, bias)?;
            x = relu(m, sum)?;
        }
        Ok(vec![x])
    };
    // Widening the argument, two products, and rounding the result.
    check(layers, 4, &["Epilogue (Relu) MatMul BiasAdd Relu"; 2]);
}
