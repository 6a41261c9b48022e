//! A size as exporters write it: `past + 1`, `2*s0`, `floor(height/8)`.

use std::iter::Peekable;

/// Longer text is taken for a name, which also bounds the nesting.
const LONGEST: usize = 400;

#[derive(Debug, PartialEq)]
pub(super) enum Expression<'t> {
    Number(f64),
    Name(&'t str),
    /// An operator or a function, in lower case.
    Apply(String, Vec<Expression<'t>>),
}

impl<'t> Expression<'t> {
    /// Text that is no expression, such as `batch size`, is one name.
    pub fn of(text: &'t str) -> Expression<'t> {
        let parsed = (text.len() <= LONGEST).then(|| {
            let mut tokens = Tokens(text).peekable();
            sum(&mut tokens).filter(|_| tokens.next().is_none())
        });
        parsed.flatten().unwrap_or(Expression::Name(text))
    }

    pub fn names(&self) -> Vec<&'t str> {
        match self {
            Expression::Number(_) => Vec::new(),
            Expression::Name(name) => vec![name],
            Expression::Apply(_, operands) => operands.iter().flat_map(Expression::names).collect(),
        }
    }

    /// `None` if a name has no value.
    pub fn value(&self, value_of: &dyn Fn(&str) -> Option<usize>) -> Option<f64> {
        match self {
            Expression::Number(number) => Some(*number),
            Expression::Name(name) => value_of(name).map(|size| size as f64),
            Expression::Apply(function, operands) => {
                let operands = operands.iter().map(|operand| operand.value(value_of));
                apply(function, &operands.collect::<Option<Vec<_>>>()?)
            }
        }
    }

    /// The one name without a value, and the value that makes the whole `size`, if it is linear.
    pub fn solve(
        &self,
        size: usize,
        value_of: &dyn Fn(&str) -> Option<usize>,
    ) -> Option<(&'t str, usize)> {
        let unknown = self.names().into_iter().find(|name| value_of(name).is_none())?;
        let at = |guess| self.value(&|name| value_of(name).or((name == unknown).then_some(guess)));
        let (start, size) = (at(0)?, size as f64);
        let guess = (size - start) / (at(1)? - start);
        (guess.is_finite() && at(guess as usize)? == size).then_some((unknown, guess as usize))
    }
}

/// The spellings are those of SymPy, which PyTorch and ONNX Runtime use, and of JAX.
fn apply(function: &str, operands: &[f64]) -> Option<f64> {
    Some(match (function, operands) {
        ("+", [a, b]) => a + b,
        ("-", [a, b]) => a - b,
        ("-", [a]) => -a,
        ("*", [a, b]) => a * b,
        ("/", [a, b]) => a / b,
        ("//" | "floordiv", [a, b]) => (a / b).floor(),
        ("%" | "mod" | "pythonmod", [a, b]) => a - b * (a / b).floor(),
        ("**" | "^", [a, b]) => a.powf(*b),
        ("floor" | "floortoint", [a]) => a.floor(),
        ("ceiling" | "ceil" | "ceiltoint", [a]) => a.ceil(),
        ("max", _) => operands.iter().copied().reduce(f64::max)?,
        ("min", _) => operands.iter().copied().reduce(f64::min)?,
        _ => return None,
    })
}

struct Tokens<'t>(&'t str);

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '.')
}

impl<'t> Iterator for Tokens<'t> {
    type Item = &'t str;

    fn next(&mut self) -> Option<&'t str> {
        let text = self.0.trim_start();
        let first = text.chars().next()?;
        // `batch-size` is a name; a difference of two names has spaces.
        let is_hyphen = |at: usize| {
            first.is_alphabetic()
                && text[at..].strip_prefix('-').is_some_and(|s| s.starts_with(char::is_alphabetic))
        };
        let length = if is_in_word(first) {
            let end = text.char_indices().find(|&(at, c)| !is_in_word(c) && !is_hyphen(at));
            end.map_or(text.len(), |(at, _)| at)
        } else if text.starts_with("//") || text.starts_with("**") {
            2
        } else {
            first.len_utf8()
        };
        self.0 = &text[length..];
        Some(&text[..length])
    }
}

type Stream<'t> = Peekable<Tokens<'t>>;

fn chain<'t>(
    tokens: &mut Stream<'t>,
    operators: &[&str],
    operand: fn(&mut Stream<'t>) -> Option<Expression<'t>>,
) -> Option<Expression<'t>> {
    let mut left = operand(tokens)?;
    while let Some(operator) = tokens.next_if(|token| operators.contains(token)) {
        left = Expression::Apply(operator.into(), vec![left, operand(tokens)?]);
    }
    Some(left)
}

fn sum<'t>(tokens: &mut Stream<'t>) -> Option<Expression<'t>> {
    chain(tokens, &["+", "-"], |tokens| chain(tokens, &["*", "/", "//", "%"], signed))
}

fn signed<'t>(tokens: &mut Stream<'t>) -> Option<Expression<'t>> {
    match tokens.next_if_eq(&"-") {
        Some(minus) => Some(Expression::Apply(minus.into(), vec![signed(tokens)?])),
        None => chain(tokens, &["**", "^"], atom),
    }
}

fn atom<'t>(tokens: &mut Stream<'t>) -> Option<Expression<'t>> {
    match tokens.next()? {
        "(" => sum(tokens).filter(|_| tokens.next() == Some(")")),
        word if !word.starts_with(is_in_word) => None,
        word if tokens.next_if_eq(&"(").is_some() => {
            let mut operands = vec![sum(tokens)?];
            while tokens.next_if_eq(&",").is_some() {
                operands.push(sum(tokens)?);
            }
            let function = word.to_lowercase();
            apply(&function, &vec![1.0; operands.len()])?;
            tokens.next_if_eq(&")").map(|_| Expression::Apply(function, operands))
        }
        word => {
            Some(word.parse().map_or(Expression::Name(word), |n: u64| Expression::Number(n as f64)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(name: &str) -> Option<usize> {
        [("h", 20), ("past", 5)].into_iter().find(|(own, _)| *own == name).map(|(_, size)| size)
    }

    #[test]
    fn sizes_are_computed_as_python_does() {
        let cases = [
            ("past+1", 6.0),
            ("h - past - 1", 14.0),
            ("2*past + h", 30.0),
            ("(((h - 1)//8)) + 1", 3.0),
            ("floor(h/8 - 1/2) + 1", 3.0),
            ("Max(1, past, 3)", 5.0),
            ("mod(-past, 3)", 1.0),
            ("2*past**2", 50.0),
        ];
        for (text, size) in cases {
            assert_eq!(Expression::of(text).value(&known), Some(size), "{text}");
        }
    }

    #[test]
    fn other_text_is_one_name() {
        let deep = "(".repeat(100_000);
        for text in ["batch size", "batch-size", "Add:0_dim_0", "p2o.Dim.0", "f(h)", "?", &deep] {
            assert_eq!(Expression::of(text), Expression::Name(text));
        }
    }

    #[test]
    fn one_unknown_is_solved_for_if_a_whole_size_fits() {
        let solve = |text, size| Expression::of(text).solve(size, &known);
        assert_eq!(solve("past + new", 8), Some(("new", 3)));
        assert_eq!(solve("2*n + 1", 7), Some(("n", 3)));
        assert_eq!([solve("2*n", 7), solve("past + new", 4), solve("a + b", 4)], [None; 3]);
    }
}
