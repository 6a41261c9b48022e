//! A module's computations and their instructions.

use std::collections::BTreeMap;
use std::sync::Arc;

use opscope_ir::{
    Attribute, Attributes, Block, Domain, FunctionType, Location, LocationId, Module, Name, Op,
    OpId, Span, Tensor, Type, ValueId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::attributes::Translation;
use super::cursor::Cursor;
use super::header::Header;
use super::literals::ELIDED;
use super::metadata::Stacks;
use super::shapes::Layout;
use super::{CALLED, INSTRUCTION, PARTITIONED};
use crate::error::quoted;
use crate::{Result, skeleton};

/// The instructions whose result, if it is a tuple, is one value in their twins too.
const KEEP_TUPLES: &[&str] = &[
    "add-dependency",
    "call",
    "conditional",
    "constant",
    "copy",
    "domain",
    "get-tuple-element",
    "opt-barrier",
    "parameter",
    "tuple",
    "while",
];

/// The place of a called computation among the twin's regions, by the attribute that names it.
fn region_of(key: &str) -> Option<usize> {
    match key {
        "branch_computations" | "called_computations" | "calls" | "to_apply" => Some(0),
        "condition" | "select" | "true_computation" => Some(0),
        "body" | "scatter" | "false_computation" => Some(1),
        _ => None,
    }
}

#[derive(Default)]
struct Computation<'a> {
    ops: Vec<OpId>,
    parameters: BTreeMap<usize, ValueId>,
    values: FxHashMap<&'a str, (ValueId, Layout<'a>)>,
    depth: usize,
}

pub(super) struct Reader<'a> {
    cursor: Cursor<'a>,
    module: Module,
    domain: Arc<Domain>,
    stacks: Stacks,
    functions: Vec<OpId>,
    /// The computations so far, by their names in the file.
    named: FxHashMap<&'a str, OpId>,
    contents: FxHashMap<OpId, Attribute>,
    /// The start of the last instruction, and its line.
    counted: (usize, usize),
}

impl<'a> Reader<'a> {
    pub fn new(cursor: Cursor<'a>) -> Reader<'a> {
        Reader {
            cursor,
            module: Module::default(),
            domain: Domain::new("hlo", "hlo", 0),
            stacks: Stacks::default(),
            functions: Vec::new(),
            named: FxHashMap::default(),
            contents: FxHashMap::default(),
            counted: (0, 1),
        }
    }

    pub fn module(mut self) -> Result<Module> {
        let mut header = Header::read(&mut self.cursor)?;
        self.stacks = Stacks::read(&mut self.cursor, &mut self.module.locations)?;
        let (mut marked, mut last) = (None, None);
        while !self.cursor.rest().is_empty() {
            let start = self.cursor.at;
            let is_entry = self.cursor.eat_word("ENTRY");
            if is_entry && marked.is_some() || self.cursor.eat_word("HloModule") {
                return Err(self.cursor.error(start, "a second module starts here; keep one"));
            }
            let name = match is_entry && self.cursor.sees("{") {
                true => "",
                false => self.cursor.name("a computation")?,
            };
            let function = self.computation(name, 0)?;
            if self.named.insert(name, function).is_some() {
                return Err(self.cursor.error(start, format!("{} is defined twice", quoted(name))));
            }
            while self.cursor.eat(",") {
                self.cursor.key().and_then(|_| self.cursor.value())?;
            }
            last = Some((name, function));
            marked = marked.or(last.filter(|_| is_entry));
        }
        let (name, entry) = marked
            .or(last.filter(|_| !header.describes_entry))
            .ok_or_else(|| self.cursor.expected("the ENTRY computation"))?;
        self.make_entry(entry, &header);
        if header.is_scheduled || name.ends_with("_spmd") {
            header.attributes.set(PARTITIONED, Attribute::Unit);
        }
        skeleton::add_root(&mut self.module, self.functions);
        let root = self.module.roots[0];
        self.module[root].attributes = header.attributes;
        Ok(self.module)
    }

    /// The entry gives the members of its tuple, and says which parameters are donated.
    fn make_entry(&mut self, entry: OpId, header: &Header) {
        let Block { arguments, mut ops } = self.module[entry].regions.remove(0).blocks.remove(0);
        let terminator = ops.pop().expect("a computation ends in a return");
        let mut results = self.module[terminator].operands.clone();
        if let Type::Tuple(members) = self.module[results[0]].ty.clone() {
            let tuple = results.remove(0);
            results.extend((0..members.len()).map(|index| self.member(tuple, index, &mut ops)));
        }
        let mut properties = vec![Attributes::default(); arguments.len()];
        for (number, name, value) in &header.donations {
            properties.get_mut(*number).into_iter().for_each(|all| all.set(*name, value.clone()));
        }
        let mut function = self.function("main", arguments, ops, results);
        let properties = properties.into_iter().map(Attribute::Dictionary).collect();
        function.attributes.set("arg_attrs", Attribute::List(properties));
        self.module[entry] = function;
    }

    fn function(
        &mut self,
        name: &str,
        arguments: Vec<ValueId>,
        mut ops: Vec<OpId>,
        results: Vec<ValueId>,
    ) -> Op {
        let types = |all: &[ValueId]| all.iter().map(|&one| self.module[one].ty.clone()).collect();
        let ty = FunctionType { inputs: types(&arguments), results: types(&results) };
        ops.push(self.module.add_op(Op { operands: results, ..skeleton::op("func.return") }));
        skeleton::function(name, ty, Block { arguments, ops })
    }

    fn op(&self, opcode: &str) -> Op {
        Op::in_domain(format!("hlo.{opcode}"), &self.domain)
    }

    fn synthetic(&mut self, opcode: &str, operands: Vec<ValueId>, result: Type) -> Op {
        let results = vec![self.module.add_value(result)];
        Op { operands, results, synthetic: true, ..self.op(opcode) }
    }

    /// Adds the op that takes a member from a tuple.
    fn member(&mut self, tuple: ValueId, index: usize, ops: &mut Vec<OpId>) -> ValueId {
        let ty = match &self.module[tuple].ty {
            Type::Tuple(members) => members.get(index).cloned(),
            _ => None,
        };
        let mut op = self.synthetic("get-tuple-element", vec![tuple], ty.unwrap_or_default());
        op.attributes.set("index", Attribute::int(index as i64));
        let member = op.results[0];
        ops.push(self.module.add_op(op));
        member
    }

    /// An optional signature, and instructions in braces.
    fn computation(&mut self, name: &str, depth: usize) -> Result<OpId> {
        if self.cursor.sees("(") {
            self.cursor.list("()", |cursor| {
                cursor.name("a parameter")?;
                cursor.expect(":").and_then(|()| cursor.shape(0))
            })?;
            self.cursor.expect("->").and_then(|()| self.cursor.shape(0))?;
        }
        let (start, mut root) = (self.cursor.at, None);
        let mut body = Computation { depth: self.cursor.deeper(depth)?, ..Computation::default() };
        self.cursor.expect("{")?;
        let result = loop {
            let (at, is_root) = (self.cursor.at, self.cursor.eat_word("ROOT"));
            let value = self.instruction(&mut body)?;
            if is_root && root.replace(value).is_some() {
                return Err(self.cursor.error(at, "this is the computation's second ROOT"));
            }
            if self.cursor.eat("}") {
                break root.unwrap_or(value);
            }
        };
        if let Some(gap) = (0..body.parameters.len()).find(|n| !body.parameters.contains_key(n)) {
            return Err(self
                .cursor
                .error(start, format!("this computation lacks parameter {gap}")));
        }
        // `main` is kept for the entry.
        let symbol = match name {
            "" | "main" => format!("%{name}{}", self.functions.len()),
            _ => name.into(),
        };
        let arguments = body.parameters.into_values().collect();
        let mut function = self.function(&symbol, arguments, body.ops, vec![result]);
        function.attributes.set("sym_visibility", Attribute::string("private"));
        let function = self.module.add_op(function);
        self.functions.push(function);
        Ok(function)
    }

    /// `name = shape opcode(operands), attributes`.
    fn instruction(&mut self, body: &mut Computation<'a>) -> Result<ValueId> {
        let start = self.cursor.at;
        let line = self.counted.1 + self.cursor.lines_since(self.counted.0);
        self.counted = (start, line);
        let name = self.cursor.name("an instruction")?;
        self.cursor.expect("=")?;
        let (ty, layout) = self.cursor.shape(0)?;
        let opcode = self.cursor.name("an opcode")?;

        let (mut op, mut translation) = (self.op(opcode), Translation::new(opcode));
        match opcode {
            "parameter" => op.operands.push(self.parameter(&ty, body)?),
            "constant" => {
                self.cursor.expect("(")?;
                let is_elided = self.cursor.eat(ELIDED);
                self.constant(&ty, is_elided, &mut op, body)?;
                self.cursor.expect(")")?;
            }
            _ => {
                let operands = self.cursor.list("()", |cursor| operand(cursor, &body.values))?;
                if let ("bitcast" | "copy", [(_, _, source)]) = (opcode, &operands[..]) {
                    for (side, layout) in [("source", *source), ("result", &layout)] {
                        let axes = Attribute::int_array(layout.minor_to_major.clone());
                        translation.set(&format!("{side}_layout"), axes);
                        translation.set(&format!("{side}_tiles"), Attribute::string(layout.tiles));
                    }
                }
                for (value, path, _) in operands {
                    let member = |tuple, index| self.member(tuple, index, &mut body.ops);
                    op.operands.push(path.into_iter().fold(value, member));
                }
            }
        }
        op.location = self.attributes(name, &mut translation, body.depth)?;
        op.attributes.extend(translation.finish());
        op.span = Span { start, end: self.cursor.end, line: line as u32 };
        if opcode == "parameter" {
            self.module[op.operands[0]].location = op.location;
        }

        let spread = match &ty {
            Type::Tuple(members) if !KEEP_TUPLES.contains(&opcode) => Some(members.to_vec()),
            _ => None,
        };
        let types = spread.clone().unwrap_or_else(|| vec![ty.clone()]);
        op.results = types.into_iter().map(|ty| self.module.add_value(ty)).collect();
        let tuple = spread.map(|_| self.synthetic("tuple", op.results.clone(), ty));
        let value = tuple.as_ref().unwrap_or(&op).results[0];
        body.ops.extend([op].into_iter().chain(tuple).map(|op| self.module.add_op(op)));
        match body.values.insert(name, (value, layout)) {
            None => Ok(value),
            Some(_) => Err(self.cursor.error(start, format!("{} is defined twice", quoted(name)))),
        }
    }

    fn parameter(&mut self, ty: &Type, body: &mut Computation) -> Result<ValueId> {
        self.cursor.expect("(")?;
        let (start, number) = (self.cursor.at, self.cursor.integer()?);
        let argument = self.module.add_value(ty.clone());
        if body.parameters.insert(number, argument).is_some() {
            return Err(self.cursor.error(start, format!("there is a parameter {number} already")));
        }
        self.cursor.expect(")").map(|()| argument)
    }

    /// Gives `op` its value. The members of a tuple become its operands.
    fn constant(
        &mut self,
        ty: &Type,
        is_elided: bool,
        op: &mut Op,
        body: &mut Computation,
    ) -> Result<()> {
        let Type::Tuple(members) = ty else {
            let ty = ty.static_type();
            let ty =
                ty.ok_or_else(|| self.cursor.error(self.cursor.at, "no constant has this shape"))?;
            let tensor = if is_elided { Tensor::elided(ty) } else { self.cursor.literal(ty)? };
            op.attributes.set("value", Attribute::tensor(tensor));
            return Ok(());
        };
        let mark = |cursor: &mut Cursor, mark| if is_elided { Ok(()) } else { cursor.expect(mark) };
        mark(&mut self.cursor, "(")?;
        for ty in members.iter() {
            if !op.operands.is_empty() {
                mark(&mut self.cursor, ",")?;
            }
            let mut member = self.synthetic("constant", Vec::new(), ty.clone());
            self.constant(ty, is_elided, &mut member, body)?;
            op.operands.extend(&member.results);
            body.ops.push(self.module.add_op(member));
        }
        mark(&mut self.cursor, ")")
    }

    /// Reads all that follows an instruction's operands, and gives its location.
    fn attributes(
        &mut self,
        name: &str,
        into: &mut Translation,
        depth: usize,
    ) -> Result<LocationId> {
        let (mut called, mut op_name, mut stack) = (Vec::new(), String::new(), LocationId::UNKNOWN);
        while self.cursor.eat(",") {
            let key = self.cursor.key()?;
            if key == "metadata" {
                (op_name, stack) =
                    self.stacks.metadata(&mut self.cursor, &mut self.module.locations)?;
            } else if let Some(region) = region_of(key) {
                let is_list = key.ends_with("computations") && self.cursor.eat("{");
                while !(is_list && self.cursor.eat("}")) {
                    called.push((region, self.callee(depth)?));
                    if !is_list {
                        break;
                    }
                    self.cursor.eat(",");
                }
            } else {
                into.read(&mut self.cursor, key)?;
            }
        }
        called.sort_by_key(|&(region, _)| region);
        let symbol = |&(_, function): &(usize, OpId)| {
            Attribute::Symbol(self.module[function].symbol_name().unwrap_or_default().into())
        };
        if !called.is_empty() {
            into.set(CALLED, Attribute::List(called.iter().map(symbol).collect()));
        }
        if let ([(_, body)], true) = (&called[..], into.opcode == "fusion") {
            into.set("fused_ops", self.contents(*body));
        }
        into.set(INSTRUCTION, Attribute::string(name));
        let name: Name = if op_name.is_empty() { name.into() } else { op_name.into() };
        Ok(self.module.locations.add(Location::Named { name, child: stack }))
    }

    /// The kinds of work in a fusion's body, each once.
    fn contents(&mut self, body: OpId) -> Attribute {
        const MOST: usize = 32;
        let list = || {
            let ops = self.module[body].children().map(|id| &self.module[id]);
            let mut seen =
                FxHashSet::from_iter(["constant", "get-tuple-element", "parameter", "tuple"]);
            let opcodes = ops.filter(|op| !op.synthetic).map(Op::short_name);
            let distinct = opcodes.filter(|opcode| seen.insert(opcode)).take(MOST);
            Attribute::List(distinct.map(Attribute::string).collect())
        };
        self.contents.entry(body).or_insert_with(list).clone()
    }

    /// The name of an earlier computation, or in the canonical style the computation itself.
    fn callee(&mut self, depth: usize) -> Result<OpId> {
        if self.cursor.sees("{") {
            return self.computation("", depth);
        }
        let (start, name) = (self.cursor.at, self.cursor.name("a computation")?);
        let unknown = || format!("there is no computation {} before this", quoted(name));
        self.named.get(name).copied().ok_or_else(|| self.cursor.error(start, unknown()))
    }
}

/// `f32[2] %tuple#1`: a value, the way to the member that is meant, and the layout of that.
fn operand<'a, 'b>(
    cursor: &mut Cursor<'a>,
    values: &'b FxHashMap<&'a str, (ValueId, Layout<'a>)>,
) -> Result<(ValueId, Vec<usize>, &'b Layout<'a>)> {
    if cursor.sees_shape() {
        cursor.shape(0)?;
    }
    let (start, name) = (cursor.at, cursor.name("an operand")?);
    let unknown = || format!("there is no instruction {} before this", quoted(name));
    let (value, whole) = values.get(name).ok_or_else(|| cursor.error(start, unknown()))?;
    let (mut path, mut layout) = (Vec::new(), whole);
    while cursor.eat("#") {
        let index: usize = cursor.integer()?;
        let absent = || cursor.error(start, format!("{} has no member {index}", quoted(name)));
        layout = layout.members.get(index).ok_or_else(absent)?;
        path.push(index);
    }
    Ok((*value, path, layout))
}
