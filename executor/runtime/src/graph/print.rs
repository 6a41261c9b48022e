//! The graph as text, one node a line, for tests and for debugging. Nothing reads it back.

use std::fmt::{self, Debug, Display, Formatter};

use opscope_ir::Scalar;

use super::{BlockId, Graph, Lifetime, NodeId, OriginId, ValueType};
use crate::ops::{
    Convolution, Epilogue, Op, QuantizedConvolution, QuantizedResult, View, WindowAxis,
};
use crate::{Instruction, Program};

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (id, input) in self.inputs.iter() {
            writeln!(f, "{id}: {} = {} {:?}", input.ty, word(input.role), input.name)?;
        }
        for (id, variable) in self.variables.iter() {
            write!(f, "{id}: {} = ", variable.ty)?;
            match variable.lifetime {
                Lifetime::Persistent(Some(input)) => writeln!(f, "persistent {input}")?,
                Lifetime::Persistent(None) => writeln!(f, "persistent")?,
                Lifetime::Local => writeln!(f, "local")?,
            }
        }
        // Blocks follow each other, so that the text does not grow with their depth.
        let mut pending = vec![Graph::MAIN];
        pending.extend(Some(Graph::SETUP).filter(|&block| !self.blocks[block].nodes.is_empty()));
        while let Some(block) = pending.pop() {
            writeln!(f, "{}:", block_name(block))?;
            let nodes = &self.blocks[block].nodes;
            nodes.iter().try_for_each(|&id| writeln!(f, "  {}", self.node_text(id)))?;
            if block == Graph::MAIN {
                writeln!(f, "  return {}", listed(&self.results))?;
            }
            pending.extend(nodes.iter().flat_map(|&id| self[id].op.blocks()).rev());
        }
        Ok(())
    }
}

impl Graph {
    pub(super) fn node_text(&self, id: NodeId) -> String {
        let node = &self[id];
        let outputs =
            node.outputs.iter().map(|&value| format!("{value}: {}", self.values[value].ty));
        let mut text = listed(outputs);
        text += if text.is_empty() { "" } else { " = " };
        text += if node.folded { "folded " } else { "" };
        text += &node.op.to_string();
        if !node.inputs.is_empty() {
            text += &format!(" {}", listed(&node.inputs));
        }
        match self.origins.get(node.origin).filter(|_| node.origin != OriginId::INTERNAL) {
            Some(origin) => format!("{text}  ; {origin}"),
            None => text,
        }
    }
}

impl Display for ValueType {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            ValueType::Tensor(ty) => write!(f, "{ty}"),
            ValueType::Object => f.write_str("object"),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Op::Constant(tensor) => match tensor.splat_value() {
                Some(number) => write!(f, "constant {}", number_text(number)),
                None => f.write_str("constant"),
            },
            Op::Input(input) => write!(f, "{input}"),
            Op::Read(variable) => write!(f, "read {variable}"),
            Op::Write(variable) => write!(f, "write {variable}"),
            Op::View(View::Reshape(_)) => f.write_str("reshape"),
            Op::View(View::Bitcast(_)) => f.write_str("bitcast"),
            Op::View(View::Broadcast { axes, .. }) => write!(f, "broadcast {axes:?}"),
            Op::View(View::Permute(axes)) => write!(f, "permute {axes:?}"),
            Op::View(View::Slice(axes)) => {
                let axes = axes.iter().map(|axis| format!("{}::{}", axis.start, axis.step));
                write!(f, "slice [{}]", listed(axes))
            }
            Op::Copy => f.write_str("copy"),
            Op::Loop([condition, body]) => write!(f, "loop [{condition}, {body}]"),
            Op::Case(branches) => write!(f, "case [{}]", listed(branches)),
            Op::Routine(_) => f.write_str("routine"),
            Op::Map(op) => write!(f, "map {}", op.program),
            Op::Reduce(op) => {
                write!(f, "reduce {} {:?} {}", word(op.reducer), op.axes, op.prologue)
            }
            Op::Contraction(op) => {
                write!(f, "contract batch={} depth={}", op.batch_axes, op.depth_axes)?;
                op.block.iter().try_for_each(|block| write!(f, " block={block}"))?;
                let rounding = if op.may_quantize_left { " may_quantize_left" } else { "" };
                write!(f, "{rounding}{}", op.epilogue)
            }
            Op::Attention(op) => write!(f, "attention batch={} {}", op.batch_axes, op.scores),
            Op::Convolution(op) => write!(f, "{op}"),
            Op::Bands(op) => {
                let gated = if op.ends.is_gated { " gated" } else { "" };
                let pooled = if op.ends.is_pooled { " pooled" } else { "" };
                write!(f, "bands{gated}{pooled} [{}]", listed(&op.stages))
            }
            Op::QuantizedConvolution(op) => write!(f, "{op}"),
            Op::Resample(op) => write!(f, "resample axis={}", op.axis),
            Op::Scan(op) => op.fmt(f),
            Op::Pool(op) => op.fmt(f),
            Op::PoolGradient(op) => op.fmt(f),
            Op::QuantizedPool(op) => op.fmt(f),
            Op::Pad(op) => op.fmt(f),
            Op::Concatenate(op) => op.fmt(f),
            Op::Reverse(op) => op.fmt(f),
            Op::Fourier(op) => op.fmt(f),
            Op::Gather(op) => op.fmt(f),
            Op::Scatter(op) => op.fmt(f),
            Op::ArgSort(op) => op.fmt(f),
            Op::Iota(op) => op.fmt(f),
            Op::Random(op) => op.fmt(f),
        }
    }
}

impl Display for Convolution {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Convolution { direction, groups, epilogue, .. } = self;
        write!(f, "convolve {} {} groups={groups}{epilogue}", word(direction), window(&self.window))
    }
}

impl Display for QuantizedConvolution {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let QuantizedConvolution { groups, filter_zero, epilogue, .. } = self;
        write!(f, "quantized_convolve {} groups={groups}", window(&self.window))?;
        write!(f, " filter_zero={filter_zero}{epilogue}")?;
        if let QuantizedResult::Bytes(to) = self.result {
            write!(f, " zero={} range={:?}", to.zero, to.range)?;
        }
        self.table.as_ref().map_or(Ok(()), |table| write!(f, " table={table}"))
    }
}

/// Each part that is present, after a space.
impl Display for Epilogue {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let parts = [(self.scale, " scale"), (self.bias, " bias"), (self.residual, " residual")];
        parts.iter().filter(|part| part.0).try_for_each(|part| f.write_str(part.1))?;
        self.clamp.map_or(Ok(()), |(low, high)| write!(f, " clamp=[{low}, {high}]"))?;
        self.tail.as_ref().map_or(Ok(()), |tail| write!(f, " tail={tail}"))
    }
}

/// `{r2 = add $0 $1; r2}`, where `$0` is the first input, and the outputs come last.
impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let name = |register: usize| match self.instructions.get(register) {
            Some((Instruction::Input(input), _)) => format!("${input}"),
            Some((Instruction::Constant(number), _)) => number_text(*number),
            _ => format!("r{register}"),
        };
        f.write_str("{")?;
        for (register, &(instruction, dtype)) in self.instructions.iter().enumerate() {
            let function = match instruction {
                Instruction::Input(_) | Instruction::Constant(_) => continue,
                Instruction::Unary(function, _) => word(function),
                Instruction::Binary(function, ..) => word(function),
                Instruction::Compare(how, ..) => word(how),
                Instruction::Select(..) => "select".into(),
                Instruction::Convert(_) => dtype.to_string(),
                Instruction::Reduce(reducer, _) => format!("row_{}", word(reducer)),
            };
            let operands: Vec<_> = instruction.operands().map(name).collect();
            write!(f, "r{register} = {function} {}; ", operands.join(" "))?;
        }
        write!(f, "{}}}", listed(self.outputs.iter().map(|&register| name(register))))
    }
}

/// For each axis: size / stride / dilation, and the padding.
fn window(axes: &[WindowAxis]) -> String {
    let text =
        |a: &WindowAxis| format!("{}/{}/{} {}+{}", a.size, a.stride, a.dilation, a.before, a.after);
    format!("[{}]", listed(axes.iter().map(text)))
}

fn number_text(number: Scalar) -> String {
    match number {
        Scalar::Int(number) => number.to_string(),
        Scalar::Float(number) => format!("{number:?}"),
        Scalar::Complex(number) => number.to_string(),
    }
}

fn block_name(block: BlockId) -> String {
    match block {
        Graph::MAIN => "main".into(),
        Graph::SETUP => "setup".into(),
        _ => block.to_string(),
    }
}

fn word(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn listed(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
