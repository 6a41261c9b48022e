//! A subgraph, as a function.

use std::sync::Arc;

use opscope_ir::{
    Attribute, Block, Domain, FunctionType, Location, LocationId, Module, Op, OpId, Type, ValueId,
};

use super::debug_metadata::Stacks;
use super::{File, item, options, slots, tensor};
use crate::error::quoted;
use crate::flatbuffer::Table;
use crate::{Error, Result, skeleton};

/// The index that stands for an operand that is left out.
const OMITTED: i32 = -1;

/// The attributes that hold the types of a quantized LSTM's inner values.
const INTERMEDIATES: [&str; 5] = [
    "input_to_input_intermediate",
    "input_to_forget_intermediate",
    "input_to_cell_intermediate",
    "input_to_output_intermediate",
    "effective_hidden_scale_intermediate",
];

/// A module in the making.
#[derive(Default)]
pub struct Builder {
    pub module: Module,
    pub stacks: Stacks,
}

#[derive(Clone, Copy)]
enum State {
    Unseen,
    Constant(ValueId),
    Written(ValueId),
}

struct Reader<'a> {
    file: &'a File<'a>,
    builder: &'a mut Builder,
    tensors: Vec<Table<'a>>,
    states: Vec<State>,
    no_value: Option<ValueId>,
    ops: Vec<OpId>,
}

pub fn read(file: &File, index: usize, is_entry: bool, builder: &mut Builder) -> Result<OpId> {
    let subgraph = file.subgraphs[index];
    let tensors = subgraph.tables(slots::subgraph::TENSORS)?;
    let states = vec![State::Unseen; tensors.len()];
    let mut reader = Reader { file, builder, tensors, states, no_value: None, ops: Vec::new() };

    let inputs = subgraph.scalars(slots::subgraph::INPUTS)?;
    let arguments = inputs.into_iter().map(|input| reader.argument(input, is_entry));
    let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
    let debug_index = subgraph.scalar(slots::subgraph::DEBUG_INDEX, -1)?;
    for (index, operator) in subgraph.tables(slots::subgraph::OPERATORS)?.into_iter().enumerate() {
        reader
            .operator(operator, debug_index)
            .map_err(|error| error.within(format_args!("operator {index}")))?;
    }
    let results = reader.operands(subgraph, slots::subgraph::OUTPUTS)?;

    let types = |values: &[ValueId]| -> Vec<_> {
        values.iter().map(|&value| reader.builder.module[value].ty.clone()).collect()
    };
    let ty = FunctionType { inputs: types(&arguments), results: types(&results) };
    reader.push(Op { operands: results, ..skeleton::op("func.return") });
    let body = Block { arguments, ops: reader.ops };
    let mut function = skeleton::function(&file.subgraph_names[index], ty, body);
    if !is_entry {
        function.attributes.set("sym_visibility", Attribute::string("private"));
    }
    Ok(builder.module.add_op(function))
}

impl Reader<'_> {
    fn push(&mut self, op: Op) {
        self.ops.push(self.builder.module.add_op(op));
    }

    fn name(&self, index: i32) -> Result<String> {
        item(&self.tensors, index, "tensor")?.string(slots::tensor::NAME)
    }

    fn in_tensor(&self, index: i32, error: Error) -> Error {
        error.within(format_args!("tensor {}", quoted(&self.name(index).unwrap_or_default())))
    }

    fn declared_type(&self, index: i32, is_ranked: bool) -> Result<Type> {
        item(&self.tensors, index, "tensor")?;
        tensor::declared_type(self.file, &self.tensors, index, is_ranked)
            .map_err(|error| self.in_tensor(index, error))
    }

    /// The converter joins the names of the ops that it fused with semicolons.
    fn location(&mut self, index: i32) -> Result<LocationId> {
        let name = self.name(index)?;
        let locations = &mut self.builder.module.locations;
        let parts = name.split(';').filter(|part| !part.is_empty());
        let parts: Vec<_> = parts.map(|part| locations.named(part)).collect();
        Ok(match parts[..] {
            [] => LocationId::UNKNOWN,
            [only] => only,
            _ => locations.add(Location::Fused(parts)),
        })
    }

    fn write(&mut self, index: i32, is_ranked: bool) -> Result<ValueId> {
        let ty = self.declared_type(index, is_ranked)?;
        let value = self.builder.module.add_value(ty);
        let state = std::mem::replace(&mut self.states[index as usize], State::Written(value));
        if matches!(state, State::Constant(_))
            && !tensor::is_variable(self.tensors[index as usize])?
        {
            return Err(self.in_tensor(index, Error::invalid("it is read before it is written")));
        }
        Ok(value)
    }

    fn argument(&mut self, index: i32, is_entry: bool) -> Result<ValueId> {
        let value = self.write(index, is_entry)?;
        self.builder.module[value].location = self.location(index)?;
        Ok(value)
    }

    fn operands(&mut self, table: Table, slot: usize) -> Result<Vec<ValueId>> {
        table.scalars(slot)?.into_iter().map(|index| self.operand(index)).collect()
    }

    fn operand(&mut self, index: i32) -> Result<ValueId> {
        if index == OMITTED {
            return Ok(self.no_value());
        }
        match *item(&self.states, index, "tensor")? {
            State::Constant(value) | State::Written(value) => Ok(value),
            State::Unseen => self.constant(index),
        }
    }

    fn no_value(&mut self) -> ValueId {
        self.no_value.unwrap_or_else(|| {
            let value = self.builder.module.add_value(Type::Other("none".into()));
            self.push(Op { results: vec![value], ..skeleton::op("tfl.no_value") });
            *self.no_value.insert(value)
        })
    }

    fn constant(&mut self, index: i32) -> Result<ValueId> {
        let declared = self.declared_type(index, true)?;
        let table = self.tensors[index as usize];
        let zero = declared.quantization().and_then(|scheme| scheme.zero_points.first().copied());
        let tensor = tensor::constant(self.file, table, zero.unwrap_or(0));
        let tensor = tensor.map_err(|error| self.in_tensor(index, error))?;

        let shape = tensor.shape().iter().copied().map(Some).collect();
        let ty = Type::tensor(Some(shape), declared.element().clone());
        let value = self.builder.module.add_value(ty.clone());
        let mut op = Op { results: vec![value], ..skeleton::op("tfl.pseudo_const") };
        op.location = self.location(index)?;
        op.attributes.set("value", Attribute::Tensor(Arc::new(tensor), ty));
        if tensor::is_variable(table)? {
            op.attributes.set("tfl.is_variable", Attribute::Bool(true));
        }
        self.push(op);
        self.states[index as usize] = State::Constant(value);
        Ok(value)
    }

    fn operator(&mut self, operator: Table, subgraph_debug_index: i32) -> Result<()> {
        let code = operator.scalar(slots::operator::CODE_INDEX, 0u32)?;
        let code = item(&self.file.codes, code, "operator code")?;
        let mut op = Op::in_domain(code.name.clone(), &code.domain);
        op.operands = self.operands(operator, slots::operator::INPUTS)?;
        let outputs: Vec<i32> = operator.scalars(slots::operator::OUTPUTS)?;
        op.results =
            outputs.iter().map(|&index| self.write(index, false)).collect::<Result<_>>()?;
        if let Some(&first) = outputs.first() {
            op.location = self.location(first)?;
        }
        let debug_index = operator.scalar(slots::operator::DEBUG_INDEX, -1)?;
        if let Some(&stack) = self.builder.stacks.get(&(subgraph_debug_index, debug_index)) {
            op.location =
                self.builder.module.locations.add(Location::Fused(vec![op.location, stack]));
        }

        if !op.is_in("tfl", Domain::BUILTIN) {
            let options = self.file.buffers.custom_options(operator)?;
            self.file.flatbuffer.spend(options.len())?;
            op.attributes = options::custom_attributes(&code.custom_code, &options)?;
            op.attributes.set("custom_code", Attribute::String(code.custom_code.clone()));
            op.attributes.set("custom_option", Attribute::String(options));
        } else {
            let options = operator.table(slots::operator::OPTIONS)?;
            let options = options.or(operator.table(slots::operator::NEWER_OPTIONS)?);
            let options = options.unwrap_or(self.file.flatbuffer.empty_table());
            op.attributes = options::attributes(&op.name, options, &self.file.subgraph_names)?;
        }
        let intermediates = operator.scalars(slots::operator::INTERMEDIATES)?;
        for (name, index) in INTERMEDIATES.into_iter().zip(intermediates) {
            op.attributes.set(name, Attribute::Type(self.declared_type(index, true)?));
        }
        self.push(op);
        Ok(())
    }
}
