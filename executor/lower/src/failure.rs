//! Going on past an op that cannot be lowered, so that it takes nothing else with it.

use cranelift_entity::EntityRef;
use opscope_ir::Type;
use opscope_runtime::ops::Op;
use opscope_runtime::{Builder, Error, Input, Lifetime, OriginId, Role};

use crate::inputs::is_token;
use crate::lowerer::Lowerer;
use crate::options::Failure;
use crate::source::Source;
use crate::table::{front_end_of, rule_of};
use crate::value::Value;

/// Why an op is left out when the cause lies before it, and is reported there.
pub(crate) const UNKNOWN_SHAPE: &str = "the shape of an input is unknown";

/// Has a value computed though nothing uses it, because its user is left out.
///
/// It goes to a variable of its own, which no rewrite removes and which costs no copy.
pub(crate) fn keep(b: &mut Builder, value: &Value) {
    if let Value::Tuple(members) | Value::Shards(members) = value {
        return members.iter().for_each(|member| keep(b, member));
    }
    let Ok(value) = value.held().map(|value| b.graph().viewed(value)) else { return };
    let is_computed = match b.graph().producer(value).op {
        Op::Constant(_) | Op::Input(_) => false,
        Op::Read(variable) => b.graph().variables[variable].lifetime == Lifetime::Local,
        _ => true,
    };
    if is_computed {
        let variable =
            b.add_variable(b.graph().values[value].ty.clone(), Lifetime::Persistent(None));
        b.write(variable, value).expect("the variable has the value's type");
    }
}

impl<'m> Lowerer<'m> {
    /// Records that an op is left out, and gives what stands for its results.
    pub fn fail(&mut self, origin: OriginId, source: &Source<'m>, error: Error) -> Vec<Value> {
        let (op, cause) = (source.op(), error.to_string());
        let follows_from_another = cause == UNKNOWN_SHAPE
            || source.inputs.iter().any(Value::is_unknown) && rule_of(op).is_some();
        self.b.origin_mut(origin).skipped =
            Some(if follows_from_another { UNKNOWN_SHAPE.into() } else { cause.clone() });
        if !follows_from_another {
            let origin = &self.b.graph().origins[origin];
            self.failures.push(Failure {
                op: Some(origin.op.clone()),
                cause,
                error: error.at(origin),
            });
        }
        // What it had lowered of its regions or callees is lost with it.
        self.leave_out_from(OriginId::new(origin.index() + 1), "the op that holds it is left out");
        self.b.set_origin(origin);
        source.inputs.iter().for_each(|input| keep(&mut self.b, input));

        let are_hints = !self.is_resized && !front_end_of(op).declares_exact_shapes(op);
        let hint = |index: usize| op.results.get(index).map(|&result| &source.module[result].ty);
        let types = source.result_types.iter().enumerate();
        types
            .map(|(at, ty)| self.substitute(hint(at).filter(|_| are_hints).unwrap_or(ty)))
            .collect()
    }

    /// Marks the ops from `first` on as not counted.
    pub fn leave_out_from(&mut self, first: OriginId, reason: &str) {
        for origin in (first.index()..self.b.graph().origins.len()).map(OriginId::new) {
            self.b.origin_mut(origin).skipped.get_or_insert_with(|| reason.into());
        }
    }

    /// Records a problem with an input, and gives the value that stands for it.
    pub fn fail_input(&mut self, error: Error) -> Value {
        let cause = error.to_string();
        self.failures.extend((cause != UNKNOWN_SHAPE).then_some(Failure {
            op: None,
            cause,
            error,
        }));
        Value::Unknown
    }

    /// What stands for a result that is not computed.
    pub fn substitute(&mut self, declared: &Type) -> Value {
        match (declared, declared.static_type()) {
            (_, Some(ty)) => {
                let name = format!("skipped{}", self.b.graph().inputs.len()).into();
                let input =
                    Input { name, aliases: Vec::new(), ty, role: Role::Substitute, stored: None };
                let input = self.b.add_input(input);
                Value::Tensor(self.b.input(input))
            }
            (Type::Tuple(members), _) => {
                Value::Tuple(members.iter().map(|member| self.substitute(member)).collect())
            }
            _ if is_token(declared) => Value::Token,
            _ => Value::Unknown,
        }
    }
}
