//! The list of dialects, and the way from an op to the function that lowers it.

use std::cmp::Reverse;
use std::sync::LazyLock;

use opscope_ir::Op;
use opscope_runtime::{Builder, Result, ValueId};
use rustc_hash::FxHashMap;

use crate::dialect::FrontEnd;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::value::Value;

/// How an op is lowered.
///
/// `One` and `Many` see only tensors of known shape. If an operand's size depends on data, or one
/// that they need as a constant is not, they are called when the model runs instead.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    One(fn(&mut Builder, &Source) -> Result<ValueId>),
    Many(fn(&mut Builder, &Source) -> Result<Vec<ValueId>>),
    /// For ops with state, regions, callees or values other than tensors.
    General(for<'m> fn(&mut Lowerer<'m>, &Source<'m>) -> Result<Vec<Value>>),
}

/// The ops of one family, by name.
pub(crate) type Family = &'static [(&'static str, Rule)];

macro_rules! dialects {
    ($($name:ident => $front_end:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Dialect {
            $($name,)*
        }

        impl Dialect {
            pub const ALL: &[Dialect] = &[$(Dialect::$name,)*];

            pub(crate) fn front_end(self) -> &'static dyn FrontEnd {
                match self {
                    $(Dialect::$name => &$front_end,)*
                }
            }
        }
    };
}

dialects! {
    TensorFlow => crate::tf::TensorFlow,
    StableHlo => crate::hlo::StableHlo,
    LiteRt => crate::tfl::LiteRt,
    Onnx => crate::onnx::Onnx,
    Tfrt => crate::tfrt::Tfrt,
    Builtin => crate::builtin::Builtin,
}

/// The rules of one op with their first versions, the newest first.
type Versions = Vec<(u32, Rule)>;

/// Splits the row `Softmax-13` into the op and its first version.
fn name_and_version(row: &str) -> (&str, u32) {
    let versioned = row.rsplit_once('-').and_then(|(name, from)| Some((name, from.parse().ok()?)));
    versioned.unwrap_or((row, 0))
}

impl Dialect {
    /// MLIR's own dialect takes the ops that no other does, and has no rule for them.
    pub fn of(op: &Op) -> Dialect {
        let name = op.dialect();
        let owner = Dialect::ALL.iter().find(|dialect| dialect.front_end().names().contains(&name));
        owner.copied().unwrap_or(Dialect::Builtin)
    }

    pub fn title(self) -> &'static str {
        self.front_end().title()
    }

    fn rows(self) -> impl Iterator<Item = (&'static str, Rule)> {
        self.front_end().families().into_iter().flatten().copied()
    }

    fn table(self) -> FxHashMap<&'static str, Versions> {
        let mut table = FxHashMap::<_, Versions>::default();
        for (row, rule) in self.rows() {
            let (name, first) = name_and_version(row);
            table.entry(name).or_default().push((first, rule));
        }
        table.values_mut().for_each(|rules| rules.sort_by_key(|&(first, _)| Reverse(first)));
        table
    }

    /// The newest rule for a name as this dialect's tables have it.
    pub(crate) fn rule(self, name: &str) -> Option<Rule> {
        self.rule_at(name, u32::MAX)
    }

    pub(crate) fn rule_at(self, name: &str, version: u32) -> Option<Rule> {
        static TABLES: LazyLock<Vec<FxHashMap<&str, Versions>>> =
            LazyLock::new(|| Dialect::ALL.iter().map(|dialect| dialect.table()).collect());
        in_force(TABLES[self as usize].get(name)?, version)
    }
}

fn in_force<T: Copy>(newest_first: &[(u32, T)], version: u32) -> Option<T> {
    newest_first.iter().find(|&&(first, _)| first <= version).map(|&(_, rule)| rule)
}

pub(crate) fn front_ends() -> impl Iterator<Item = &'static dyn FrontEnd> {
    Dialect::ALL.iter().map(|dialect| dialect.front_end())
}

pub(crate) fn front_end_of(op: &Op) -> &'static dyn FrontEnd {
    Dialect::of(op).front_end()
}

pub(crate) fn rule_of(op: &Op) -> Option<Rule> {
    front_end_of(op).rule(op)
}

/// Whether an op has a lowering. It may still refuse some attributes.
pub fn is_supported(op: &Op) -> bool {
    front_end_of(op).supports(op)
}

/// The ops in a dialect's tables, sorted.
pub fn supported_ops(dialect: Dialect) -> Vec<&'static str> {
    let mut names: Vec<_> = dialect.table().into_keys().collect();
    names.sort_unstable();
    names
}

#[cfg(test)]
mod tests {
    use opscope_ir::Domain;

    use super::*;

    #[test]
    fn no_op_has_two_rows() {
        for (name, rules) in Dialect::ALL.iter().flat_map(|dialect| dialect.table()) {
            assert!(rules.windows(2).all(|pair| pair[0].0 != pair[1].0), "{name}");
        }
    }

    #[test]
    fn a_row_holds_from_its_version_to_the_next_row() {
        assert_eq!(["Clip", "Clip-11"].map(name_and_version), [("Clip", 0), ("Clip", 11)]);
        let found = [6, 7, 12, 13, 20].map(|version| in_force(&[(13, 'b'), (7, 'a')], version));
        assert_eq!(found, [None, Some('a'), Some('a'), Some('b'), Some('b')]);
    }

    #[test]
    fn the_domain_decides_and_not_the_spelling() {
        let has_rule = |name: &str, dialect, domain: &str| {
            is_supported(&Op::in_domain(name, &Domain::new(dialect, domain, 0)))
        };
        assert!(has_rule("ADD", "tfl", Domain::BUILTIN) && has_rule("FFT", "tf", Domain::NODES));
        assert!(has_rule("FlexErf", "tfl", Domain::FLEX));
        assert!(!has_rule("ADD", "tf", Domain::NODES) && !has_rule("ADD", "tfl", Domain::CUSTOM));
        assert!(!has_rule("stablehlo.add", "tfl", Domain::CUSTOM));
        let op = Op::in_domain("com.vendor.Gelu", &Domain::new("other", "com.vendor", 1));
        assert_eq!((op.dialect(), op.short_name(), op.version()), ("other", "Gelu", 1));
    }
}
