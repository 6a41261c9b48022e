//! The regions of reductions, scatters, sorts and maps, which are functions of single elements.
//!
//! A body is lowered once, on scalars, to learn its terms. They are then either recognised as
//! something that a kernel does, or applied to whole tensors.

use opscope_import::hlo::CALLED;
use opscope_ir::{Block, DType, TensorType, element_count};
use opscope_runtime::{Builder, Error, Lifetime, Reducer, Result, ValueId, ensure};

use super::indexing::{slice_at, with_slice_at};
use super::terms::{TermId, Terms};
use super::{as_tensors, as_values, control, each};
use crate::lowerer::Lowerer;
use crate::nn::mark_slow;
use crate::options::Options;
use crate::source::Source;
use crate::table::{Rule, rule_of};
use crate::value::Value;

/// Lowers an op that has a body now, or when it runs if the size of an operand depends on data.
pub(super) fn when_sized<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    lower: fn(&mut Lowerer<'m>, &Source<'m>) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let is_sized = !op.inputs.iter().any(|input| matches!(input, Value::Dynamic(_)));
    if is_sized { lower(lowerer, op) } else { lowerer.apply(Rule::Many(on_its_own), op) }
}

fn on_its_own(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let rule =
        rule_of(op.op()).ok_or_else(|| Error::unsupported("this op cannot be part of another"))?;
    let options = Options::default();
    let mut lowerer = Lowerer::new(op.module, &options);
    std::mem::swap(b, &mut lowerer.b);
    let results = lowerer.apply(rule, op);
    *b = lowerer.b;
    as_tensors(&results?)
}

/// The function that HLO, a custom call or a TFLite operator has in place of a region.
fn callee<'m>(op: &Source<'m>, index: usize) -> Result<&'m str> {
    let listed = op.attributes.get(CALLED).and_then(|all| all.as_list()?.get(index)?.as_symbol());
    let mut names = ["body", "update_computation", "comparator"].into_iter();
    listed
        .or_else(|| names.find_map(|name| op.attributes.symbol(name)))
        .ok_or_else(|| Error::invalid(format!("region {index} is missing")))
}

/// The block of one of an op's regions, or of the function in its place.
pub(super) fn region<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    index: usize,
) -> Result<&'m Block> {
    let Some(block) = op.op().block(index) else {
        let function = &op.module[lowerer.symbol(op.module, callee(op, index)?)?];
        return function.block(0).ok_or_else(|| Error::invalid("the function has no body"));
    };
    Ok(block)
}

/// Lowers that region or function on whole tensors.
pub(super) fn run_region<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    index: usize,
    arguments: Vec<Value>,
) -> Result<Vec<Value>> {
    match op.op().regions.is_empty() {
        true => lowerer.call(callee(op, index)?, arguments),
        false => lowerer.region(op, index, arguments),
    }
}

/// The results of a body, which in HLO are one tuple if they are several.
fn elements(results: &[Value]) -> Result<Vec<ValueId>> {
    match results {
        [Value::Tuple(members)] => as_tensors(members),
        _ => as_tensors(results),
    }
}

pub(super) struct Body<'m> {
    block: &'m Block,
    pub argument_types: Vec<DType>,
    pub result_types: Vec<DType>,
    /// `None` if the body has control flow, or handles more than single elements.
    pub terms: Option<Terms>,
}

impl<'m> Body<'m> {
    pub fn of(lowerer: &mut Lowerer<'m>, block: &'m Block) -> Result<Self> {
        let dtype = |&parameter: &opscope_ir::ValueId| {
            let ty = &lowerer.frame.module[parameter].ty;
            ty.dtype().ok_or_else(|| Error::unsupported(format!("a body that takes {ty}")))
        };
        let argument_types = block.arguments.iter().map(dtype).collect::<Result<Vec<_>>>()?;

        let (start, trial) = (lowerer.checkpoint(), lowerer.b.add_block());
        lowerer.b.switch_to(trial);
        let unknown = |&dtype: &DType| {
            let variable = lowerer.b.add_variable(TensorType::new(dtype, []), Lifetime::Local);
            lowerer.b.read(variable)
        };
        let arguments: Vec<_> = argument_types.iter().map(unknown).collect();
        let results = lowerer.block(block, as_values(arguments.clone()));
        if let Some(failure) = lowerer.roll_back(start).into_iter().next() {
            return Err(failure.error);
        }

        let (b, results) = (&lowerer.b, elements(&results?)?);
        let is_scalar = |&result: &ValueId| b.rank(result) == 0;
        ensure!(results.iter().all(is_scalar), "the body must give single elements");
        let nodes = &b.graph().blocks[trial].nodes[arguments.len()..];
        let terms = Terms::of(b, nodes, &arguments, &results);
        let result_types = results.iter().map(|&result| b.dtype(result)).collect();
        Ok(Body { block, argument_types, result_types, terms })
    }

    /// A body that joins two elements of each of `count` tensors into one.
    pub fn combining(lowerer: &mut Lowerer<'m>, block: &'m Block, count: usize) -> Result<Self> {
        let body = Body::of(lowerer, block)?;
        ensure!(
            body.result_types.len() == count && body.argument_types == body.result_types.repeat(2),
            "the body must take {count} element(s) twice, and give as many of the same types"
        );
        Ok(body)
    }

    /// Converts tensors to the types in which a combining body works, which may be wider.
    pub fn promote(&self, b: &mut Builder, values: &[ValueId]) -> Result<Vec<ValueId>> {
        values.iter().zip(&self.result_types).map(|(&value, &to)| b.convert(value, to)).collect()
    }

    /// What a combining body does to each tensor, if it treats them apart and in ways known.
    pub fn reducers(&self) -> Option<Vec<Reducer>> {
        use Reducer::*;
        let terms = self.terms.as_ref()?;
        let count = terms.results.len();
        let reducer = |(index, &result): (usize, &TermId)| {
            let gives = |known: &Reducer| {
                terms.find_either(known.binary(), index, count + index) == Some(result)
            };
            [Sum, Product, Maximum, Minimum, And, Or, Xor].into_iter().find(gives)
        };
        terms.results.iter().enumerate().map(reducer).collect()
    }

    /// Whether a combining body just gives its second operands.
    pub fn replaces(&self) -> bool {
        let count = self.result_types.len();
        self.terms.as_ref().is_some_and(|terms| terms.results.iter().copied().eq(count..2 * count))
    }

    /// Applies the body to each element of tensors that broadcast together.
    pub fn apply(&self, lowerer: &mut Lowerer<'m>, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let given: Vec<_> = arguments.iter().map(|&argument| lowerer.b.dtype(argument)).collect();
        ensure!(given == self.argument_types, "the body does not take the operands' element types");
        let arguments = lowerer.b.broadcast_together(arguments)?;
        let shape = arguments.first().map_or(Vec::new(), |&first| lowerer.b.shape(first));
        match &self.terms {
            Some(terms) => terms.evaluate(&mut lowerer.b, &terms.results, &arguments, &shape),
            None => self.apply_in_turn(lowerer, &arguments, &shape),
        }
    }

    pub fn combine(
        &self,
        lowerer: &mut Lowerer<'m>,
        first: &[ValueId],
        second: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        self.apply(lowerer, &[first, second].concat())
    }

    /// Applies a body that gives one boolean.
    pub fn test(&self, lowerer: &mut Lowerer<'m>, arguments: &[ValueId]) -> Result<ValueId> {
        ensure!(self.result_types == [DType::Bool], "the body must give one boolean");
        Ok(self.apply(lowerer, arguments)?[0])
    }

    fn apply_in_turn(
        &self,
        lowerer: &mut Lowerer<'m>,
        arguments: &[ValueId],
        shape: &[usize],
    ) -> Result<Vec<ValueId>> {
        let (b, count) = (&mut lowerer.b, element_count(shape));
        mark_slow(b);
        let lines = each(arguments, |argument| b.reshape(argument, &[count]))?;
        let blank = |&dtype: &DType| b.splat(TensorType::new(dtype, [count]), 0);
        let blanks = self.result_types.iter().map(blank).collect();
        let results = control::count_to(lowerer, count, blanks, &mut |lowerer, index, results| {
            let arguments = each(&lines, |line| slice_at(&mut lowerer.b, line, 0, index))?;
            let found = elements(&lowerer.block(self.block, as_values(arguments))?)?;
            let put = |(&all, one)| with_slice_at(&mut lowerer.b, [all, one], 0, index);
            results.iter().zip(found).map(put).collect()
        })?;
        each(&results, |result| lowerer.b.reshape(result, shape))
    }
}
