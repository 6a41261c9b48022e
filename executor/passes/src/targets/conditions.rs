//! Whether a target takes an op, and if not, why.

use std::fmt;

use opscope_ir::{Attribute, Attributes};
use opscope_runtime::OpKind;
use toml::Spanned;

use super::file::{Allowed, Literal, Rule};
use super::parameters::Kind;
use super::words::Element;
use super::{Target, op_key};
use crate::placement::Value;

/// A list of values in a condition is of axes or sizes. Longer tensors are data.
const MOST_VALUES: usize = 64;

/// All that conditions can ask of an op. What is unknown is taken to meet them.
pub(crate) struct Subject<'a> {
    pub op: &'a str,
    pub attributes: &'a Attributes,
    pub kind: Option<&'a OpKind>,
    pub operands: Vec<&'a Value>,
    pub results: Vec<&'a Value>,
    /// The types of the ops that give its operands, and of those that use its results.
    pub producers: Vec<&'a str>,
    pub users: Vec<&'a str>,
    /// The positions of the results that an op uses.
    pub used_results: Vec<usize>,
}

/// A clause in lower case.
type Verdict = Result<(), String>;

impl Target {
    /// Of several rules for an op, the one that it comes nearest to gives the reason.
    pub(crate) fn refusal(&self, op: &Subject) -> Option<String> {
        let (rules, kind) = (&self.file.takes, op.kind.and_then(Kind::of));
        let named = self.by_op.get(&op_key(op.op)).into_iter().flatten().map(|&at| &rules[at]);
        let of_kind = rules.iter().filter(|rule| kind.is_some_and(|own| rule.kinds.contains(&own)));
        let (mut nearest, mut types) = (None, Vec::new());
        for rule in named.chain(of_kind) {
            match (rule.check_types(op), rule.check_form(op)) {
                (Ok(()), Ok(())) => {
                    let all = &self.file.all;
                    return all.check_types(op).and_then(|()| all.check_form(op)).err();
                }
                (Ok(()), Err(reason)) => nearest = nearest.or(Some(reason)),
                (Err(reason), _) => types.push(reason),
            }
        }
        let unknown = || format!("{} does not have this op", self.name());
        Some(nearest.or(types.pop()).unwrap_or_else(unknown))
    }
}

fn require(holds: bool, reason: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(reason()) }
}

fn check_element(value: &Value, allowed: &[Element], what: &str) -> Verdict {
    let Some(element) = &value.element else { return Ok(()) };
    require(allowed.iter().any(|one| one.0 == *element), || format!("{what} {element}"))
}

impl Rule {
    fn check_types(&self, op: &Subject) -> Verdict {
        for (position, allowed) in &self.operand_types {
            let what = format!("it is not taken when operand {} is", position.0);
            op.operands.get(position.0).map_or(Ok(()), |one| check_element(one, allowed, &what))?;
        }
        let check = |allowed: &Option<Vec<_>>, value, what| {
            allowed.as_ref().map_or(Ok(()), |allowed| check_element(value, allowed, what))
        };
        for operand in op.operands.iter().filter(|operand| !operand.is_constant) {
            check(&self.types, operand, "it is not taken in")?;
        }
        op.results.iter().try_for_each(|result| {
            check(&self.types, result, "it is not taken in")?;
            check(&self.result_types, result, "it is not taken with a result in")
        })
    }

    fn check_form(&self, op: &Subject) -> Verdict {
        let tensors = || op.operands.iter().chain(&op.results).filter(|value| value.is_data);
        let computed = || tensors().filter(|value| !value.is_constant);
        if let Some(rank) = computed().filter_map(|value| value.rank()).max() {
            let (least, most) = (self.min_rank.unwrap_or(0), self.max_rank.unwrap_or(usize::MAX));
            require(rank <= most, || format!("its rank is {rank}, and the most is {most}"))?;
            require(rank >= least, || format!("its rank is {rank}, and the least is {least}"))?;
        }
        let rank = computed().filter_map(|value| value.squeezed_rank()).max().unwrap_or(0);
        let most = self.max_squeezed_rank.unwrap_or(usize::MAX);
        require(rank <= most, || {
            format!("its rank is {rank} without leading ones, and the most is {most}")
        })?;
        for (what, values, most) in [
            ("operands", &op.operands, self.max_operands),
            ("results", &op.results, self.max_results),
        ] {
            let count = values.iter().filter(|value| value.is_data).count();
            let most = most.unwrap_or(usize::MAX);
            require(count <= most, || format!("it has {count} {what}, and the most is {most}"))?;
        }
        require(
            !self.static_shapes || !tensors().any(|value| value.is_dynamic || value.is_open),
            || "its shapes are not known before it runs".into(),
        )?;
        let schemes = Vec::from_iter(tensors().filter_map(|value| value.quantization));
        require(!self.same_quantization || schemes.windows(2).all(|two| two[0] == two[1]), || {
            "its tensors differ in scale or zero point".into()
        })?;
        if let Some(position) = self.unused_results.iter().find(|at| op.used_results.contains(at)) {
            return Err(format!("its result {position} is used"));
        }
        for &position in &self.symmetric {
            let scheme = op.operands.get(position).and_then(|operand| operand.quantization);
            require(scheme.is_none_or(|(_, zero)| zero == 0), || {
                format!("the zero point of operand {position} is not 0")
            })?;
        }
        for &position in self.constant.iter().chain(self.values.keys().map(|at| &at.0)) {
            let is_fixed =
                op.operands.get(position).is_none_or(|one| one.is_constant || !one.is_data);
            require(is_fixed, || format!("operand {position} is not a constant"))?;
        }
        for (position, allowed) in &self.values {
            let stored = op.operands.get(position.0).and_then(|operand| operand.stored.as_ref());
            let values = stored.filter(|tensor| tensor.count() <= MOST_VALUES);
            let values = values.into_iter().flat_map(|tensor| tensor.to_f64s());
            allowed.check(&format!("operand {}", position.0), values.map(Literal::Number))?;
        }
        for (name, allowed) in &self.attributes {
            allowed.check(name, op.attributes.get(name).into_iter().flat_map(literals))?;
        }
        for (parameter, allowed) in &self.parameters {
            let values = op.kind.into_iter().flat_map(|kind| parameter.values(kind));
            allowed.check(parameter.title(), values)?;
        }
        check_neighbours(&self.after, &op.producers, "after")?;
        check_neighbours(&self.before, &op.users, "before")
    }
}

fn check_neighbours(allowed: &[Spanned<String>], found: &[&str], side: &str) -> Verdict {
    let is_allowed = |op: &&str| allowed.iter().any(|one| op_key(one.get_ref()) == op_key(op));
    require(allowed.is_empty() || (!found.is_empty() && found.iter().all(is_allowed)), || {
        let names: Vec<_> = allowed.iter().map(|name| name.get_ref().as_str()).collect();
        format!("it is taken only {side} {}", names.join(" or "))
    })
}

fn literals(attribute: &Attribute) -> Vec<Literal> {
    match attribute {
        Attribute::Bool(flag) => vec![Literal::Flag(*flag)],
        Attribute::Int(number, _) => vec![Literal::Number(*number as f64)],
        Attribute::Float(number, _) => vec![Literal::Number(*number)],
        Attribute::List(members) => members.iter().flat_map(literals).collect(),
        Attribute::Array(tensor) | Attribute::Tensor(tensor, _)
            if tensor.count() <= MOST_VALUES =>
        {
            tensor.to_f64s().into_iter().map(Literal::Number).collect()
        }
        other => Vec::from_iter(other.as_str().map(|word| Literal::Word(word.into()))),
    }
}

impl Allowed {
    fn check(&self, name: &str, mut values: impl Iterator<Item = Literal>) -> Verdict {
        match values.find(|value| !self.admits(value)) {
            Some(value) => Err(format!("its {name} is {value}, and must be {self}")),
            None => Ok(()),
        }
    }

    /// Files hold most real attributes in 32 bits.
    fn admits(&self, value: &Literal) -> bool {
        match (self, value) {
            (Allowed::OneOf(all), Literal::Number(number)) => all
                .iter()
                .any(|one| matches!(one, Literal::Number(own) if *own as f32 == *number as f32)),
            (Allowed::OneOf(all), _) => all.contains(value),
            (Allowed::Range { min, max }, Literal::Number(number)) => {
                min.is_none_or(|min| *number as f32 >= min as f32)
                    && max.is_none_or(|max| *number as f32 <= max as f32)
            }
            (Allowed::Range { .. }, _) => false,
        }
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (words, joint): (Vec<_>, _) = match self {
            Allowed::OneOf(all) => (all.iter().map(Literal::to_string).collect(), " or "),
            Allowed::Range { min, max } => {
                let (min, max) =
                    (min.map(|n| format!("at least {n}")), max.map(|n| format!("at most {n}")));
                (min.into_iter().chain(max).collect(), " and ")
            }
        };
        f.write_str(if words.is_empty() { "absent" } else { "" })?;
        f.write_str(&words.join(joint))
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Literal::Flag(flag) => write!(f, "{flag}"),
            Literal::Number(number) => write!(f, "{}", *number as f32),
            Literal::Word(word) => f.write_str(word),
        }
    }
}
