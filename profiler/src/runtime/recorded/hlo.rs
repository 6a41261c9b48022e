//! A program that XLA has compiled, in the form that its profiles hold: an `HloModuleProto`.

use std::collections::HashMap;

use bytes::Bytes;
use prost::Message;

use crate::{Error, Result};

/// The instructions of the entry, and of its fusions, loops and branches, each after its operands.
#[derive(Default)]
pub struct Program {
    pub instructions: Vec<Instruction>,
}

#[derive(Default)]
pub struct Instruction {
    pub name: String,
    pub opcode: String,
    /// What it was made from, in the framework's words.
    pub op_name: String,
    /// Of its result; of a tuple, of the first member.
    pub elements: usize,
    /// Data flows into a fusion through its parameters, and out of a computation through its caller.
    pub operands: Vec<usize>,
    pub users: Vec<usize>,
    /// The instructions inside a fusion stand just before it, and begin here.
    pub first_inside: usize,
}

const DEEPEST: usize = 100;

impl Program {
    /// From an `HloProto`, which wraps the module.
    pub fn from_wrapped(content: Bytes) -> Result<Program> {
        Program::from_module(Wrapped::decode(content).map_err(damaged)?.module)
    }

    pub fn from_module(content: Bytes) -> Result<Program> {
        let module = Module::decode(content).map_err(damaged)?;
        let mut unread = module.computations.into_iter().map(|each| (each.id, each)).collect();
        let mut program = Program::default();
        program.add(module.entry, &[], &mut unread, 0);
        for index in 0..program.instructions.len() {
            for operand in program.instructions[index].operands.clone() {
                program.instructions[operand].users.push(index);
            }
        }
        Ok(program)
    }

    /// Adds a computation, if this is its first call, and gives its root.
    fn add(
        &mut self,
        id: i64,
        arguments: &[usize],
        unread: &mut HashMap<i64, Computation>,
        depth: usize,
    ) -> Option<usize> {
        let computation = unread.remove(&id).filter(|_| depth < DEEPEST)?;
        // The upper half of an id, where there is one, is the computation's.
        let mut places = HashMap::<u32, usize>::new();
        for each in computation.instructions {
            let known = each.operands.iter().filter_map(|&id| places.get(&(id as u32)));
            let (mut operands, first_inside): (Vec<_>, _) =
                (known.copied().collect(), self.instructions.len());
            match &*each.opcode {
                "parameter" => operands.extend(arguments.get(each.parameter as usize)),
                "fusion" | "call" | "while" | "conditional" => {
                    let inner = |&id: &i64| self.add(id, &operands, unread, depth + 1);
                    operands = each.called.iter().filter_map(inner).collect();
                }
                _ => {}
            }
            let shape = each.shape.members.first().unwrap_or(&each.shape);
            places.insert(each.id as u32, self.instructions.len());
            self.instructions.push(Instruction {
                elements: shape
                    .sizes
                    .iter()
                    .fold(1, |count, &size| count.saturating_mul(size as usize)),
                name: each.name,
                opcode: each.opcode,
                op_name: each.metadata.op_name,
                operands,
                users: Vec::new(),
                first_inside,
            });
        }
        places.get(&(computation.root as u32)).copied()
    }
}

fn damaged(cause: prost::DecodeError) -> Error {
    Error::invalid(format!("XLA's program cannot be read: {cause}"))
}

#[derive(Message)]
struct Wrapped {
    #[prost(bytes = "bytes", tag = "1")]
    module: Bytes,
}

#[derive(Message)]
struct Module {
    #[prost(message, repeated, tag = "3")]
    computations: Vec<Computation>,
    #[prost(int64, tag = "6")]
    entry: i64,
}

#[derive(Message)]
struct Computation {
    #[prost(message, repeated, tag = "2")]
    instructions: Vec<Declared>,
    #[prost(int64, tag = "5")]
    id: i64,
    #[prost(int64, tag = "6")]
    root: i64,
}

#[derive(Message)]
struct Declared {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    opcode: String,
    #[prost(message, required, tag = "3")]
    shape: Shape,
    #[prost(message, required, tag = "7")]
    metadata: Metadata,
    #[prost(int64, tag = "9")]
    parameter: i64,
    #[prost(int64, tag = "35")]
    id: i64,
    #[prost(int64, repeated, tag = "36")]
    operands: Vec<i64>,
    #[prost(int64, repeated, tag = "38")]
    called: Vec<i64>,
}

#[derive(Message)]
struct Shape {
    #[prost(int64, repeated, tag = "3")]
    sizes: Vec<i64>,
    #[prost(message, repeated, tag = "4")]
    members: Vec<Shape>,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "2")]
    op_name: String,
}
