//! A graph or a function's body, as a block.

use std::sync::Arc;

use opscope_ir::{Attribute, Block, DType, Domain, Module, Name, Op, OpId, Tensor, Type, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::provenance::Provenance;
use super::schema::{self, kind};
use super::tensor::Tensors;
use super::{
    CALLEE, DEFAULT_DOMAIN, DIALECT, NODE_NAME, REFERENCE, domain_name, function_name, order, types,
};
use crate::error::quoted;
use crate::limits::NESTING;
use crate::protobuf::decode;
use crate::{Error, Result, skeleton};

/// A module in the making.
#[derive(Default)]
pub struct Reader {
    pub module: Module,
    pub tensors: Tensors,
    /// The names of the model's functions.
    pub functions: FxHashSet<String>,
    /// With the versions of the function that is being read.
    pub domains: FxHashMap<Name, Arc<Domain>>,
    provenance: Provenance,
    /// The graphs that are being read, outermost first.
    scopes: Vec<Scope>,
}

#[derive(Default)]
struct Scope {
    /// Each value, with the number of the node that gives it.
    values: FxHashMap<String, (ValueId, Option<usize>)>,
    /// The nodes whose results the present node has used, itself or in its subgraphs.
    needs: Vec<usize>,
    constants: Vec<OpId>,
    no_value: Option<ValueId>,
}

impl Reader {
    /// The block ends with an op named `terminator`, whose operands are the graph's outputs.
    pub fn block(&mut self, graph: schema::Graph, terminator: &str) -> Result<Block> {
        if self.scopes.len() == NESTING {
            return Err(Error::invalid(format!("graphs are nested over {NESTING} levels deep")));
        }
        self.scopes.push(Scope::default());
        let block = self.block_in_scope(graph, terminator);
        self.scopes.pop();
        block
    }

    fn block_in_scope(&mut self, graph: schema::Graph, terminator: &str) -> Result<Block> {
        self.initializers(graph.initializers, graph.sparse_initializers)?;
        // Old files list every initializer as an input too. It keeps its stored value.
        let mut inputs = graph.inputs;
        inputs.retain(|input| !self.scope().values.contains_key(&input.name));
        let inputs =
            inputs.iter().map(|input| self.define(&input.name, types::declared(&input.ty), None));
        let arguments = inputs.collect::<Result<_>>()?;

        let decoded = graph.nodes.into_iter().enumerate();
        let decoded = decoded.map(|(number, node)| decode(format_args!("node {number}"), node));
        let nodes: Vec<schema::Node> = decoded.collect::<Result<_>>()?;
        let declared = graph.value_info.iter().chain(&graph.outputs);
        let declared: FxHashMap<_, _> = declared.map(|info| (&*info.name, &info.ty)).collect();
        let mut results = Vec::new();
        for (number, node) in nodes.iter().enumerate() {
            let define = |name: &String| {
                let ty = declared.get(&**name).map_or(Type::Unknown, |ty| types::declared(ty));
                self.define(name, ty, Some(number))
            };
            let defined: Result<Vec<_>> = trimmed(&node.outputs).iter().map(define).collect();
            results.push(defined.map_err(|error| error.within(place(number, node)))?);
        }

        let (mut ops, mut needs) = (Vec::new(), Vec::new());
        for (number, (mut node, results)) in nodes.into_iter().zip(results).enumerate() {
            let op = self.node(&mut node, results);
            ops.push(op.map_err(|error| self.within(error, place(number, &node)))?);
            needs.push(std::mem::take(&mut self.scope().needs));
        }
        let order = order::sorted(&needs).map_err(|number| {
            let name = quoted(self.module.node_name(ops[number]).map_or("", |name| name));
            Error::invalid(format!("node {number} {name} depends on its own result"))
        })?;
        let outputs = graph.outputs.iter().map(|output| self.operand(&output.name));
        let operands = outputs.collect::<Result<_>>().map_err(|error| error.within("outputs"))?;
        let end = self.module.add_op(Op { operands, ..skeleton::op(terminator) });

        let mut all = std::mem::take(&mut self.scope().constants);
        all.extend(order.into_iter().map(|number| ops[number]).chain([end]));
        Ok(Block { arguments, ops: all })
    }

    /// Names the place of an error, but not every graph around it, which could be a hundred.
    fn within(&self, error: Error, place: String) -> Error {
        const NAMED_LEVELS: usize = 3;
        if self.scopes.len() <= NAMED_LEVELS { error.within(place) } else { error }
    }

    fn op(&self, domain: &str, op_type: &str) -> Op {
        let known = self.domains.get(domain).cloned();
        let domain = known.unwrap_or_else(|| Domain::new(DIALECT, domain, 0));
        Op::in_domain(format!("{}.{op_type}", domain.name), &domain)
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a graph is being read")
    }

    fn define(&mut self, name: &str, ty: Type, node: Option<usize>) -> Result<ValueId> {
        let value = self.module.add_value(ty);
        if name.is_empty() {
            return Ok(value);
        }
        self.module[value].location = self.module.locations.named(name);
        match self.scope().values.insert(name.into(), (value, node)) {
            Some(_) => Err(Error::invalid(format!("{} is defined twice", quoted(name)))),
            None => Ok(value),
        }
    }

    fn operand(&mut self, name: &str) -> Result<ValueId> {
        if name.is_empty() {
            return Ok(self.no_value());
        }
        for scope in self.scopes.iter_mut().rev() {
            if let Some(&(value, node)) = scope.values.get(name) {
                scope.needs.extend(node);
                return Ok(value);
            }
        }
        Err(Error::invalid(format!("nothing defines {}", quoted(name))))
    }

    fn no_value(&mut self) -> ValueId {
        self.scope().no_value.unwrap_or_else(|| {
            let value = self.module.add_value(Type::Other("none".into()));
            let op = self.op(DEFAULT_DOMAIN, "NoValue");
            self.add_constant(Op { results: vec![value], synthetic: true, ..op });
            *self.scope().no_value.insert(value)
        })
    }

    fn add_constant(&mut self, op: Op) {
        let op = self.module.add_op(op);
        self.scope().constants.push(op);
    }

    fn initializers(
        &mut self,
        dense: Vec<bytes::Bytes>,
        sparse: Vec<schema::SparseTensor>,
    ) -> Result<()> {
        let within = |name: &str, error: Error| error.within(format!("tensor {}", quoted(name)));
        for (number, encoded) in dense.into_iter().enumerate() {
            let tensor: schema::Tensor = decode(format_args!("initializer {number}"), encoded)?;
            let name = tensor.name.clone();
            let read = self.tensors.read(tensor).map_err(|error| within(&name, error))?;
            self.initializer(&name, read)?;
        }
        for tensor in sparse {
            let name = tensor.values.name.clone();
            let tensor = self.tensors.sparse(tensor).map_err(|error| within(&name, error))?;
            self.initializer(&name, tensor)?;
        }
        Ok(())
    }

    fn initializer(&mut self, name: &str, tensor: Tensor) -> Result<()> {
        let value = self.define(name, tensor.ty().into(), None)?;
        let mut op =
            Op { results: vec![value], synthetic: true, ..self.op(DEFAULT_DOMAIN, "Constant") };
        op.location = self.module[value].location;
        op.attributes.set("value", Attribute::tensor(tensor));
        self.add_constant(op);
        Ok(())
    }

    fn node(&mut self, node: &mut schema::Node, results: Vec<ValueId>) -> Result<OpId> {
        if node.op_type.is_empty() {
            return Err(Error::invalid("it has no op type"));
        }
        let domain = domain_name(&node.domain);
        let mut op = Op { results, ..self.op(domain, &node.op_type) };
        let callee = function_name(domain, &node.op_type, &node.overload);
        if self.functions.contains(&callee) {
            op.attributes.set(CALLEE, Attribute::Symbol(callee.into()));
        }
        let operands = trimmed(&node.inputs).iter().map(|name| self.operand(name));
        op.operands = operands.collect::<Result<_>>()?;
        op.location = self.provenance.locate(node, &mut self.module.locations);
        for attribute in std::mem::take(&mut node.attributes) {
            let name = Name::from(&*attribute.name);
            let value = self.attribute(attribute, &mut op);
            let value = value.map_err(|error| self.within(error, quoted(&name)))?;
            op.attributes.extend([(name, value)]);
        }
        op.attributes.extend([(NODE_NAME, Attribute::string(&node.name))]);
        Ok(self.module.add_op(op))
    }

    /// A graph becomes a region of `op`, and the attribute is that region's number.
    pub fn attribute(&mut self, attribute: schema::Attribute, op: &mut Op) -> Result<Attribute> {
        if !attribute.reference.is_empty() {
            return Ok(Attribute::Enum {
                name: REFERENCE.into(),
                case: attribute.reference.into(),
            });
        }
        Ok(match attribute.kind {
            kind::FLOAT => Attribute::Float(attribute.float.into(), DType::F32),
            kind::INT => Attribute::int(attribute.int),
            kind::STRING => Attribute::String(attribute.string),
            kind::TENSOR => {
                Attribute::tensor(self.tensors.read(*attribute.tensor.unwrap_or_default())?)
            }
            kind::GRAPH => {
                let block = self.block(decode("graph", attribute.graph)?, "onnx.Yield")?;
                op.regions.push(block.into());
                Attribute::int(op.regions.len() as i64 - 1)
            }
            kind::FLOATS => {
                let floats = attribute.floats;
                Attribute::Array(Arc::new(Tensor::from_vec([floats.len()], floats)))
            }
            kind::INTS => Attribute::int_array(attribute.ints),
            kind::STRINGS => {
                Attribute::List(attribute.strings.into_iter().map(Attribute::String).collect())
            }
            kind::SPARSE_TENSOR => {
                Attribute::tensor(self.tensors.sparse(*attribute.sparse.unwrap_or_default())?)
            }
            kind::TYPE => Attribute::Type(types::declared(&attribute.ty.unwrap_or_default())),
            // Lists of tensors, graphs or types, which no standard op takes.
            9 | 10 | 12 | 14 => Attribute::Unit,
            other => return Err(Error::invalid(format!("there is no attribute type {other}"))),
        })
    }
}

/// Omitted operands and results at the end need no place.
fn trimmed(names: &[String]) -> &[String] {
    &names[..names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)]
}

fn place(number: usize, node: &schema::Node) -> String {
    let name = if node.name.is_empty() { &node.op_type } else { &node.name };
    format!("node {number} {}", quoted(name))
}
