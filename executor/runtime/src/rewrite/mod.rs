//! The fuser, for both plans. For the as-written plan it joins only nodes of one source op.
//!
//! Each pass is one walk over the graph that looks a bounded distance around each node.

mod access;
mod attention;
mod bands;
mod blocked;
mod compose;
mod constants;
mod duplicates;
mod editor;
mod epilogue;
mod excite;
mod finding;
mod integer;
mod invariants;
mod layout;
mod ledger;
mod naming;
mod narrow;
mod pad;
mod region;
mod siblings;
mod simplify;
mod tables;
mod tail;
mod unrounded;

pub use finding::{Activation, Obstacle, Reason, Rewrite, RewriteKind};

use self::editor::Editor;
pub(crate) use self::naming::activation;
use crate::{Graph, PlanKind, Result};

/// With its name, for the verifier's message.
type Pass = (&'static str, fn(&mut Editor));

macro_rules! passes {
    ($($pass:path,)*) => { &[$((stringify!($pass), $pass)),*] };
}

const AS_WRITTEN: &[Pass] = passes![
    constants::fold_set_up,
    integer::use_integer_kernels,
    tables::make_tables,
    tables::fuse_tables,
    pad::fold_pads,
    epilogue::fuse_epilogues,
    region::fuse_regions,
    siblings::join_reductions,
    attention::fuse_attention,
    tail::fuse_tails,
    narrow::read_narrow_weights,
];

const FUSED: &[Pass] = passes![
    simplify::simplify,
    integer::use_integer_kernels,
    tables::make_tables,
    tables::fuse_tables,
    unrounded::skip_roundings,
    invariants::hoist_invariants,
    layout::remove_copies,
    pad::fold_pads,
    epilogue::fuse_epilogues,
    region::fuse_regions,
    siblings::join_reductions,
    attention::fuse_attention,
    tail::fuse_tails,
    siblings::join_contractions,
    bands::join_bands,
    excite::fold_gates,
    narrow::read_narrow_weights,
    // An attention lays out its result as the transpose after it would.
    layout::remove_copies,
];

/// Rewrites the main block of a graph whose constants are bound. Values that survive keep their ids.
pub(crate) fn rewrite(graph: &mut Graph, kind: PlanKind) -> Result<Vec<Rewrite>> {
    graph.prune();
    let mut editor = Editor::new(graph, kind);
    let edges = (kind == PlanKind::Fused).then(|| blocked::Edges::of(&editor));
    for (name, pass) in if kind == PlanKind::Fused { FUSED } else { AS_WRITTEN } {
        pass(&mut editor);
        editor.commit();
        editor.graph.debug_verify(name);
    }
    let Some(edges) = edges else { return Ok(Vec::new()) };
    let blocked = blocked::find_blocked(&editor, &edges);
    Ok([editor.ledger.into_rewrites(editor.graph), blocked].concat())
}
