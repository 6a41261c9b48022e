//! From a recipe's values to steps: at what size each is computed, how often, and where it is kept.

use super::chain::{Chain, Kept};
use super::grid::{COLUMNS, Grid, ROWS};
use super::step::{Action, Extent, MAX_OPERANDS, Place, Single, Slot, Step};
use super::{Fold, Memory, Operation, Recipe, Traversal, Value};
use crate::copy::is_disjoint;

/// With fewer columns, a row is too short for a loop of its own.
const NARROW: usize = 32;

/// A stream with so many bytes may well have left the second-level cache.
const LONG_STREAM: usize = 1 << 18;

/// When a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// Before the first tile of an accumulator.
    Start,
    /// Whenever more than the rows have changed.
    Columns,
    Tile,
    /// For each further thread that took part in an accumulator.
    Merge,
    Finish,
}

pub(super) struct Steps {
    pub phases: [Vec<Step>; 5],
    pub constants: Vec<u128>,
    pub register_bytes: usize,
    /// About the cost for each element, counting a vectorised addition as one.
    pub cost: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Home {
    Register,
    Fixed(Place),
    /// The register of an accumulator.
    Shared(usize),
    /// The same, in another thread.
    Merged(usize),
}

struct Node {
    action: Option<Action>,
    operands: Vec<usize>,
    size: usize,
    extent: Extent,
    span: Extent,
    phase: Phase,
    home: Home,
}

struct Compiler<'a> {
    grid: &'a Grid,
    /// The directions in which a tile has more than one element.
    full: Extent,
    nodes: Vec<Node>,
    constants: Vec<u128>,
    /// The nodes that read an output's old contents, with that output.
    overwritten: Vec<(usize, usize)>,
}

/// The streams of `grid` are the recipe's loads and then its outputs.
pub(super) fn compile(recipe: &Recipe, grid: &Grid, prefetches: bool) -> Steps {
    let full = Extent { rows: grid.axes[ROWS].size > 1, columns: grid.axes[COLUMNS].size > 1 };
    let mut compiler =
        Compiler { grid, full, nodes: Vec::new(), constants: Vec::new(), overwritten: Vec::new() };
    let is_load = |value: &&Value| matches!(value.operation, Operation::Load(..));
    let mut nodes = vec![0; recipe.values.len()];
    for (index, stream) in schedule(recipe, grid) {
        let Value { operation, operands, size } = &recipe.values[index];
        assert!(size.is_power_of_two() && *size <= 16, "there is no element of {size} bytes");
        let operands: Vec<usize> = operands.iter().map(|&value| nodes[value]).collect();
        let sizes: Vec<_> = operands.iter().map(|&node| compiler.nodes[node].size).collect();
        nodes[index] = match operation {
            Operation::Load(memory, _) => compiler.load(*memory, stream, *size),
            Operation::Constant(bits) => compiler.constant(*bits, *size),
            Operation::Apply(function) => {
                let (action, wanted, result) = function.implementation();
                assert!(wanted == sizes && result == *size, "{function:?} has other operands");
                compiler.apply(action, operands, *size)
            }
            Operation::Plain(function) => {
                assert!(operands.len() <= MAX_OPERANDS, "a function has too many operands");
                compiler.apply(Action::Plain(function.clone()), operands, *size)
            }
            Operation::FoldRows(fold) => {
                assert!(sizes == [*size] && matches!(recipe.traversal, Traversal::Rows(_)));
                compiler.fold_rows(fold, operands[0])
            }
            Operation::Accumulate(fold) => {
                assert!(sizes == [*size] && matches!(recipe.traversal, Traversal::Reducing(_)));
                compiler.accumulate(fold, operands[0])
            }
        };
    }
    let stored: Vec<_> = recipe.outputs.iter().map(|output| nodes[output.value]).collect();
    compiler.store(&stored, recipe.values.iter().filter(is_load).count());
    let mut steps = compiler.allocate();
    for step in &mut steps.phases[Phase::Tile as usize] {
        if let Step::Chain(chain) = step {
            chain.prefetch(|stream| prefetches && is_long(grid, stream));
        }
    }
    steps
}

/// Whether a stream is large, and is walked in the order of its memory.
fn is_long(grid: &Grid, stream: usize) -> bool {
    let [columns, rows] = [COLUMNS, ROWS].map(|axis| &grid.axes[axis]);
    let reach = grid.axes.iter().map(|axis| axis.size.saturating_mul(axis.strides[stream]));
    columns.strides[stream] == 4
        && (rows.size == 1 || rows.strides[stream] == 4 * columns.size)
        && reach.max() >= Some(LONG_STREAM)
}

/// The values, each with the number of loads before it, in an order that makes for long chains: after
/// each round of folds come the values that are the same along a row, and then the others.
fn schedule(recipe: &Recipe, grid: &Grid) -> Vec<(usize, usize)> {
    let (mut keys, mut order, mut loads) = (Vec::<(usize, bool)>::new(), Vec::new(), 0);
    for (index, Value { operation, operands, .. }) in recipe.values.iter().enumerate() {
        let folds = operands.iter().map(|&operand| keys[operand].0).max().unwrap_or(0);
        keys.push(match operation {
            Operation::Load(..) => (0, grid.axes[COLUMNS].strides[loads] > 0),
            Operation::FoldRows(_) | Operation::Accumulate(_) => (folds + 1, false),
            _ => (folds, operands.iter().any(|&operand| keys[operand].1)),
        });
        order.push((index, loads));
        loads += usize::from(matches!(operation, Operation::Load(..)));
    }
    order.sort_by_key(|&(index, _)| keys[index]);
    order
}

impl Compiler<'_> {
    fn push(
        &mut self,
        action: Option<Action>,
        operands: Vec<usize>,
        size: usize,
        extent: Extent,
    ) -> usize {
        let least = if extent.rows || !self.full.rows { Phase::Tile } else { Phase::Columns };
        let phase = operands.iter().map(|&node| self.nodes[node].phase).fold(least, Phase::max);
        self.nodes.push(Node {
            action,
            operands,
            size,
            extent,
            span: extent,
            phase,
            home: Home::Register,
        });
        self.nodes.len() - 1
    }

    fn constant(&mut self, bits: u128, size: usize) -> usize {
        let node = self.push(None, Vec::new(), size, Extent::default());
        self.nodes[node].home = Home::Fixed(Place::Constant(self.constants.len()));
        self.constants.push(bits);
        node
    }

    /// A stream's extent, and whether functions can use its memory as it is.
    fn stream(&self, stream: usize, size: usize) -> (Extent, bool) {
        let [columns, rows] = [COLUMNS, ROWS].map(|axis| self.grid.axes[axis].strides[stream]);
        let along = if columns > 0 { columns } else { rows };
        (Extent { rows: rows > 0, columns: columns > 0 }, along <= size)
    }

    fn load(&mut self, memory: Memory, stream: usize, size: usize) -> usize {
        let (extent, is_dense) = self.stream(stream, size);
        let node = self.push(None, Vec::new(), size, extent);
        self.nodes[node].home = Home::Fixed(Place::Stream(stream));
        if let Memory::Output(output) = memory {
            self.overwritten.push((node, output));
        }
        if is_dense { node } else { self.copy(node, extent) }
    }

    fn copy(&mut self, node: usize, extent: Extent) -> usize {
        self.push(Some(Action::Copy), vec![node], self.nodes[node].size, extent)
    }

    /// The same value, written out along the directions of `extent`.
    fn spread(&mut self, node: usize, extent: Extent) -> usize {
        let Node { extent: own, phase, .. } = self.nodes[node];
        if own.or(extent) == own {
            return node;
        }
        let copy = self.copy(node, own.or(extent));
        self.nodes[copy].phase = phase;
        copy
    }

    fn apply(&mut self, action: Action, mut operands: Vec<usize>, size: usize) -> usize {
        let extent =
            operands.iter().fold(Extent::default(), |all, &at| all.or(self.nodes[at].extent));
        let is_late = |node: &Node| node.phase == Phase::Finish;
        let finishes = operands.iter().any(|&node| is_late(&self.nodes[node]));
        let is_narrow = extent == self.full && self.grid.axes[COLUMNS].size < NARROW;
        let along = Extent { rows: extent.is_per_row(), columns: extent.columns };
        for operand in &mut operands {
            let node = &self.nodes[*operand];
            let is_constant = matches!(node.home, Home::Fixed(Place::Constant(_)));
            assert!(!finishes || is_late(node) || is_constant, "a total meets an element");
            let takes_repeats = matches!(action, Action::Lanewise(_));
            let wanted = match (takes_repeats, node.extent.columns) {
                (false, _) | (true, true) if is_narrow => extent,
                (false, _) => along,
                (true, _) => node.extent,
            };
            let spread = self.spread(*operand, wanted);
            if finishes && spread != *operand {
                self.nodes[spread].phase = Phase::Finish;
            }
            *operand = spread;
        }
        self.push(Some(action), operands, size, extent)
    }

    /// Folds `node` along its lines, which leaves `extent`.
    fn fold_lines(&mut self, fold: &Fold, node: usize, extent: Extent) -> usize {
        let Node { size, extent: span, .. } = self.nodes[node];
        let folded = self.push(Some(fold.folding(size).rows), vec![node], size, extent);
        self.nodes[folded].span = span;
        folded
    }

    fn fold_rows(&mut self, fold: &Fold, node: usize) -> usize {
        if !self.full.columns {
            return node;
        }
        let node = self.spread(node, Extent { rows: false, columns: true });
        self.fold_lines(fold, node, Extent { columns: false, ..self.nodes[node].extent })
    }

    fn accumulate(&mut self, fold: &Fold, node: usize) -> usize {
        let Node { size, phase, .. } = self.nodes[node];
        assert!(phase <= Phase::Tile, "a total cannot be accumulated again");
        let [across, down] = [COLUMNS, ROWS].map(|axis| self.grid.axes[axis].is_reduced);
        let mut node = self.spread(node, self.full);
        if across {
            node = self.fold_rows(fold, node);
        }
        if across && down {
            node = self.fold_lines(fold, node, Extent::default());
        }
        let span = self.nodes[node].extent;
        let extent = Extent { rows: span.rows && !down, ..span };
        let folding = fold.folding(size);
        let identity = self.constant(folding.identity, folding.total_size);
        let totals = self.copy(identity, extent);
        self.nodes[totals].phase = Phase::Start;
        let mut update = |action, operands, span, phase, home| {
            let size = folding.total_size;
            self.nodes.push(Node { action, operands, size, extent, span, phase, home });
            self.nodes.len() - 1
        };
        let home = Home::Shared(totals);
        update(Some(folding.accumulate), vec![node, totals], span, Phase::Tile, home);
        let others = update(None, Vec::new(), extent, Phase::Merge, Home::Merged(totals));
        update(Some(folding.merge), vec![others, totals], extent, Phase::Merge, home);
        let finished = update(None, Vec::new(), extent, Phase::Finish, home);
        folding
            .finish
            .map_or(finished, |finish| self.push(Some(finish), vec![finished], size, extent))
    }

    /// Each node's last reader, or the node itself.
    fn last_uses(&self) -> Vec<usize> {
        let mut last: Vec<_> = (0..self.nodes.len()).collect();
        for (index, node) in self.nodes.iter().enumerate() {
            node.operands.iter().for_each(|&operand| last[operand] = index);
        }
        last
    }

    /// Lets each value be computed straight into its output, or else copies it there at the end.
    fn store(&mut self, stored: &[usize], first_stream: usize) {
        let mut stored = stored.to_vec();
        for node in &mut stored {
            if self.overwritten.iter().any(|(load, _)| load == node) {
                *node = self.copy(*node, self.nodes[*node].extent);
            }
        }
        let last_uses = self.last_uses();
        for (output, &index) in stored.iter().enumerate() {
            let (node, stream) = (&self.nodes[index], first_stream + output);
            let (extent, is_dense) = self.stream(stream, node.size);
            assert!(node.extent.or(extent) == extent, "an output is smaller than its value");
            let written = self.grid.axes.iter().enumerate().filter(|(at, axis)| {
                let is_folded = axis.is_reduced && node.phase == Phase::Finish;
                axis.strides[stream] > 0 || !(is_folded || (*at == COLUMNS && axis.count == 1))
            });
            let written = written.map(|(_, axis)| (axis.size, axis.strides[stream]));
            assert!(is_disjoint(node.size, written), "an output overlaps itself");
            let is_read_in_time = |&(load, _): &(usize, usize)| {
                let may_overwrite =
                    matches!(node.action, Some(Action::Lanewise(_) | Action::InPlace(_)));
                last_uses[load] < index || last_uses[load] == index && may_overwrite
            };
            let is_direct = is_dense
                && node.home == Home::Register
                && node.extent == extent
                && node.phase >= Phase::Tile
                && self.overwritten.iter().filter(|pair| pair.1 == output).all(is_read_in_time);
            let writer = if is_direct { index } else { self.copy(index, extent) };
            let writer = &mut self.nodes[writer];
            (writer.home, writer.phase) =
                (Home::Fixed(Place::Stream(stream)), writer.phase.max(Phase::Tile));
        }
    }

    fn allocate(self) -> Steps {
        let last_uses = self.last_uses();
        let (mut phases, mut register_bytes, mut cost) = (<[Vec<Step>; 5]>::default(), 0, 0);
        // Only registers of the tile phase are used twice: the others outlive a pass over the steps.
        // Within a chain, a register can only pass to a value whose elements lie in the same places.
        let mut free: Vec<(usize, usize, Extent)> = Vec::new();
        let mut readers = vec![0; self.nodes.len()];
        self.nodes.iter().flat_map(|node| &node.operands).for_each(|&at| readers[at] += 1);
        let mut slots: Vec<Slot> = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let mut dying: Vec<_> = node.operands.clone();
            dying.sort_unstable();
            dying.dedup();
            dying.retain(|&at| {
                let Node { home, phase, .. } = self.nodes[at];
                last_uses[at] == index && home == Home::Register && phase == Phase::Tile
            });
            let offset = |at: usize| match slots[at].place {
                Place::Register(offset, _) => offset,
                _ => unreachable!("the node has a register"),
            };
            let place = match node.home {
                Home::Fixed(place) => place,
                Home::Shared(totals) => slots[totals].place,
                Home::Merged(totals) => Place::Merged(offset(totals), node.extent),
                Home::Register => {
                    let is_lanewise = matches!(node.action, Some(Action::Lanewise(_)));
                    let same = |&at: &usize| is_lanewise && self.nodes[at].extent == node.extent;
                    let fits = |&(_, size, extent): &(usize, usize, Extent)| {
                        (size, extent) == (node.size, node.extent) && node.phase == Phase::Tile
                    };
                    let offset = if let Some(at) = dying.iter().position(same) {
                        offset(dying.remove(at))
                    } else if let Some(at) = free.iter().rposition(fits) {
                        free.remove(at).0
                    } else {
                        // The odd line keeps the registers out of each other's cache sets.
                        let bytes = self.grid.capacity().saturating_mul(node.size);
                        let bytes = bytes.checked_next_multiple_of(64).unwrap_or(usize::MAX) | 64;
                        let end = bytes.saturating_add(register_bytes);
                        std::mem::replace(&mut register_bytes, end)
                    };
                    Place::Register(offset, node.extent)
                }
            };
            free.extend(
                dying.iter().map(|&at| (offset(at), self.nodes[at].size, self.nodes[at].extent)),
            );
            slots.push(Slot { place, size: node.size });
            let Some(action) = node.action.clone() else { continue };
            if node.span == self.full && node.phase == Phase::Tile {
                cost += match action {
                    Action::Lanewise(_) | Action::Copy => 1,
                    Action::Dense(_) | Action::InPlace(_) => 4,
                    Action::Plain(_) | Action::Combine { .. } => 16,
                };
            }
            let (span, joins_rows) = (node.span, node.span == node.extent);
            let steps = &mut phases[node.phase as usize];
            let Action::Lanewise(function) = action else {
                let (result, operands) =
                    (slots[index], node.operands.iter().map(|&at| slots[at]).collect());
                steps.push(Step::Single(Single { action, span, joins_rows, result, operands }));
                continue;
            };
            let continues = |chain: &Chain| {
                chain.span == span && chain.joins_rows && joins_rows && chain.has_room()
            };
            if !matches!(steps.last(), Some(Step::Chain(chain)) if continues(chain)) {
                steps.push(Step::Chain(Chain::new(span, joins_rows)));
            }
            let kept = |value: usize| {
                let readers = (self.nodes[value].home == Home::Register).then_some(readers[value]);
                Kept { value, slot: slots[value], readers }
            };
            if let Some(Step::Chain(chain)) = steps.last_mut() {
                let operands: Vec<_> = node.operands.iter().copied().map(kept).collect();
                chain.push(function, &operands, kept(index));
            }
        }
        Steps { phases, constants: self.constants, register_bytes, cost }
    }
}
