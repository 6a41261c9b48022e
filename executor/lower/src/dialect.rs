//! What a dialect gives to the lowering. It needs a row in [`crate::table`], and nothing else.

use std::sync::Arc;

use opscope_ir::{Block, Module, Name, Op, OpId, Signature, Type};
use opscope_runtime::Result;

use crate::arguments::Argument;
use crate::entry::Target;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::{Family, Rule};
use crate::value::Value;

/// One file may mix dialects. So each op goes to its own, and all are asked about a whole module,
/// function or block, in the order of their rows.
///
/// What a dialect must remember during a lowering, it keeps in [`Lowerer::state`].
pub(crate) trait FrontEnd {
    /// Its heading in the list of supported ops.
    fn title(&self) -> &'static str;

    /// The values of [`Op::dialect`] that it answers to.
    fn names(&self) -> &'static [&'static str];

    /// Its tables. A row `Softmax-13` takes over from the row `Softmax` at version 13.
    fn families(&self) -> Vec<Family>;

    fn rule(&self, op: &Op) -> Option<Rule>;

    /// Whether an op has a lowering, looking into any op that it wraps.
    fn supports(&self, op: &Op) -> bool {
        self.rule(op).is_some()
    }

    /// Whether the shapes that an op declares for its results bind it. If not, rules never see
    /// them, and they serve only to replace the results of an op that fails.
    fn declares_exact_shapes(&self, _: &Op) -> bool {
        true
    }

    /// Whether its runtime derives all shapes again, so that an input may have another size than it
    /// declares. Declared shapes then hold only until one proves wrong.
    fn may_be_resized(&self) -> bool {
        false
    }

    /// Lowers an op whose plain rule would not do for these operands; `None` if it does.
    fn overload<'m>(
        &self,
        _: &mut Lowerer<'m>,
        _: Rule,
        _: &Source<'m>,
    ) -> Result<Option<Vec<Value>>> {
        Ok(None)
    }

    /// The module as the rules need it; `None` if it is so already.
    fn prepare(&self, _: &Arc<Module>) -> Option<Arc<Module>> {
        None
    }

    /// The functions that run once before the entry does.
    fn initializers(&self, _: &Module) -> Vec<OpId> {
        Vec::new()
    }

    /// Adds the names under which a function is exported, or hides it.
    fn describe_entry<'m>(&self, _: &'m Op, _: &mut Target<'m>) {}

    /// Adds what the dialect's attributes say of the arguments of a function that is an entry.
    fn describe_arguments(&self, _: &Module, _: OpId, _: &mut [Argument]) {}

    /// The name that the dialect's attributes give to a function's result.
    fn result_name<'m>(&self, _: &'m Op, _: usize) -> Option<&'m str> {
        None
    }

    /// The inputs and results of an entry that has them in place of arguments and a terminator.
    fn ports(&self, _: &Arc<Module>, _: OpId) -> Option<[Vec<(Name, Type)>; 2]> {
        None
    }

    /// Lowers such an entry.
    fn call_entry(
        &self,
        _: &mut Lowerer,
        _: OpId,
        _: Option<&Signature>,
    ) -> Option<Result<Vec<Value>>> {
        None
    }

    /// Lowers a block whose ops do not run in their written order, and gives its results.
    fn walk<'m>(&self, _: &mut Lowerer<'m>, _: &'m Block) -> Option<Result<Vec<Value>>> {
        None
    }
}
