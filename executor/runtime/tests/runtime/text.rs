//! Graphs as text, before and after their rewrites, and what the verifier says of broken ones.

use expect_test::expect;
use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{Convolution, Op, WindowAxis};
use opscope_runtime::{
    Binary, Builder, Comparison, Graph, Instruction, NodeId, Reducer, Result, Unary, ValueId,
};

use crate::harness::Model;

#[test]
fn a_convolution_with_channels_first_takes_its_bias_and_clamp() -> Result<()> {
    let mut m = Model::new(1);
    let (x, filter, bias) =
        (m.argument(&[1, 4, 6, 6]), m.constant(&[3, 3, 4, 8]), m.constant(&[8, 1, 1]));
    let b = m.op("Conv");
    let (x, window) = (b.permute(x, &[0, 2, 3, 1])?, vec![WindowAxis::valid(6, 3, 1, 1); 2]);
    let y = b.convolve(Convolution::new(window, 1), [x, filter])?;
    let y = b.permute(y, &[0, 3, 1, 2])?;
    let y = m.op("Add").add(y, bias)?;
    let y = m.op("Relu").with_number(Binary::Maximum, y, 0)?;
    let [_, fused] = m.run(&[y])?;
    expect![[r#"
        input0: 1x4x6x6xf32 = argument "arg0"
        main:
          v1: 3x3x4x8xf32 = constant  ; Const
          v2: 8x1x1xf32 = constant  ; Const
          v6: 1x8x4x4xf32 = broadcast [1, 2, 3] v2  ; Add
          v11: 1x4x4x8xf32 = permute [0, 2, 3, 1] v6  ; Add
          v12: 1x4x4x8xf32 = reshape v11  ; Add
          v13: 1x1x1x8xf32 = slice [0::1, 0::1, 0::1, 0::1] v12  ; Add
          v14: 8xf32 = reshape v13  ; Add
          v0: 1x4x6x6xf32 = input0
          v3: 1x6x6x4xf32 = permute [0, 2, 3, 1] v0  ; Conv
          v15: 1x4x4x8xf32 = convolve forward [3/1/1 0+0, 3/1/1 0+0] groups=1 bias clamp=[0, inf] v3, v1, v14  ; Conv
          v16: 4x4x8xf32 = reshape v15  ; Conv
          v17: 1x8x4x4xf32 = broadcast [2, 3, 1] v16  ; Conv
          v10: 1x8x4x4xf32 = reshape v17  ; Conv
          return v10
    "#]].assert_eq(&fused.plan.graph.to_string());
    Ok(())
}

#[test]
fn a_softmax_in_pieces_becomes_one_map() -> Result<()> {
    let mut m = Model::new(1);
    let x = m.argument(&[4, 32]);
    let y = m.op("Exp").unary(Unary::Exp, x)?;
    let total = m.op("Sum").reduce_keeping(Reducer::Sum, y, &[1])?;
    let y = m.op("Div").binary(Binary::Divide, y, total)?;
    let [_, fused] = m.run(&[y])?;
    expect![[r#"
        input0: 4x32xf32 = argument "arg0"
        main:
          v0: 4x32xf32 = input0
          v5: 4x32xf32 = map {r1 = exp $0; r2 = row_sum r1; r3 = divide r1 r2; r3} v0  ; Div
          return v5
    "#]]
    .assert_eq(&fused.plan.graph.to_string());
    Ok(())
}

fn doubling() -> Result<Graph> {
    let mut m = Model::new(1);
    let x = m.given(Tensor::scalar(DType::F32, 3));
    let limit = m.op("Square").multiply(x, x)?;
    let test = |b: &mut Builder, y| b.compare(Comparison::Less, y, limit);
    let y = m.repeat(x, test, |b, y| b.add(y, y))?;
    Ok(m.b.finish(vec![y]))
}

#[test]
fn a_loop_is_followed_by_its_blocks() -> Result<()> {
    expect![[r#"
        input0: f32 = argument "arg0"
        variable0: f32 = local
        main:
          v0: f32 = input0
          v1: f32 = map {r2 = multiply $0 $1; r2} v0, v0  ; Square
          write variable0 v0  ; While
          loop [block2, block3] v3  ; While
          v6: f32 = read variable0  ; While
          return v6
        block2:
          v2: f32 = read variable0  ; While
          v3: i1 = map {r2 = less $0 $1; r2} v2, v1  ; Test
        block3:
          v4: f32 = read variable0  ; Body
          v5: f32 = map {r2 = add $0 $1; r2} v4, v4  ; Body
          write variable0 v5  ; Body
    "#]]
    .assert_eq(&doubling()?.to_string());
    Ok(())
}

#[test]
fn the_verifier_names_the_node_and_its_fault() -> Result<()> {
    let [square, in_body] = [1, 6].map(NodeId::from_u32);
    let damages: [&dyn Fn(&mut Graph); 7] = [
        &|graph| graph.blocks[Graph::MAIN].nodes.swap(0, 1),
        &|graph| graph.blocks[Graph::MAIN].nodes.push(square),
        &|graph| graph.results = graph[in_body].outputs.clone(),
        &|graph| graph[square].folded = true,
        &|graph| graph.values[ValueId::from_u32(1)].ty = TensorType::new(DType::F32, [2]).into(),
        &|graph| graph[square].inputs.truncate(1),
        &|graph| {
            let Op::Map(map) = &mut graph[square].op else { panic!("it is a map") };
            map.program.instructions[2].0 = Instruction::Binary(Binary::Xor, 0, 1);
        },
    ];
    let valid = doubling()?;
    valid.verify()?;
    let message = |damage: &dyn Fn(&mut Graph)| {
        let mut graph = valid.clone();
        damage(&mut graph);
        format!("{}\n", graph.verify().unwrap_err())
    };
    expect![[r#"
        `v1: f32 = map {r2 = multiply $0 $1; r2} v0, v0  ; Square`: v0 is not defined here
        `v1: f32 = map {r2 = multiply $0 $1; r2} v0, v0  ; Square`: the node runs twice
        the end of block0: v5 is not defined here
        `v1: f32 = folded map {r2 = multiply $0 $1; r2} v0, v0  ; Square`: it cannot be folded
        `v1: 2xf32 = map {r2 = multiply $0 $1; r2} v0, v0  ; Square`: the op gives f32
        `v1: f32 = map {r2 = multiply $0 $1; r2} v0  ; Square`: r1 is ill typed
        `v1: f32 = map {r2 = xor $0 $1; r2} v0, v0  ; Square`: r2 is ill typed
    "#]]
    .assert_eq(&damages.map(message).concat());
    Ok(())
}
