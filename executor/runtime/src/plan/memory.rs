//! Gives every buffer an address in the arena, reusing what is no longer needed.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;

use super::draft::{BufferId, Draft, Storage};
use super::lives::Life;
use crate::Graph;

const ALIGNMENT: usize = 64;

pub(super) struct Addresses {
    pub offsets: SecondaryMap<BufferId, usize>,
    pub arena_bytes: usize,
    /// The bytes in use during each task.
    pub live_bytes: Vec<usize>,
}

/// The bytes that a buffer takes in the arena.
pub(super) fn arena_size(graph: &Graph, storage: &Storage) -> usize {
    let bytes = match storage {
        Storage::Temporary { bytes } => *bytes,
        Storage::Variable(variable) => graph.variables[*variable].ty.tensor().byte_size(),
        _ => 0,
    };
    bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)
}

/// Persistent variables come first, so they have the same addresses in every plan of a graph.
pub(super) fn assign(
    graph: &Graph,
    draft: &Draft,
    lives: &SecondaryMap<BufferId, Life>,
) -> Addresses {
    let size = |buffer| arena_size(graph, &draft.buffers[buffer]);
    let (mut free, mut offsets, mut live) = (FreeList::default(), SecondaryMap::new(), 0usize);
    let (mut born, mut dying) = (Vec::new(), Vec::new());
    for buffer in draft.buffers.keys().filter(|&buffer| size(buffer) > 0) {
        if draft.persists(graph, buffer) {
            offsets[buffer] = free.take(size(buffer));
            live = live.saturating_add(size(buffer));
        } else if lives[buffer].is_used() {
            born.push((lives[buffer].first, buffer));
            dying.push((lives[buffer].last, buffer));
        }
    }
    let [mut born, mut dying] = [born, dying].map(|mut events| {
        events.sort_unstable();
        events.into_iter().peekable()
    });
    let mut live_bytes = Vec::new();
    for position in 0..=draft.tasks.len() {
        while let Some((_, buffer)) = born.next_if(|event| event.0 == position) {
            offsets[buffer] = free.take(size(buffer));
            live = live.saturating_add(size(buffer));
        }
        live_bytes.push(live);
        while let Some((_, buffer)) = dying.next_if(|event| event.0 == position) {
            free.give_back(offsets[buffer], size(buffer));
            live = live.saturating_sub(size(buffer));
        }
    }
    Addresses { offsets, arena_bytes: free.end, live_bytes }
}

/// A best-fit allocator of addresses.
#[derive(Default)]
struct FreeList {
    end: usize,
    by_start: BTreeMap<usize, usize>,
    by_size: BTreeSet<(usize, usize)>,
}

impl FreeList {
    fn take(&mut self, bytes: usize) -> usize {
        let fitting = self.by_size.range((bytes, 0)..).next().map(|&(_, start)| start);
        let start = fitting.or_else(|| self.gap_ending_at(self.end)).unwrap_or(self.end);
        let size = self.remove(start);
        if size > bytes {
            self.insert(start + bytes, size - bytes);
        }
        self.end = self.end.max(start.saturating_add(bytes));
        start
    }

    fn give_back(&mut self, start: usize, bytes: usize) {
        let end = start.saturating_add(bytes);
        let end = end + self.remove(end);
        let start = self.gap_ending_at(start).unwrap_or(start);
        self.remove(start);
        self.insert(start, end - start);
    }

    fn gap_ending_at(&self, end: usize) -> Option<usize> {
        let (&start, &size) = self.by_start.range(..end).next_back()?;
        (start + size == end).then_some(start)
    }

    fn insert(&mut self, start: usize, size: usize) {
        self.by_start.insert(start, size);
        self.by_size.insert((size, start));
    }

    /// Removes the gap at `start`, if there is one, and gives its size.
    fn remove(&mut self, start: usize) -> usize {
        let size = self.by_start.remove(&start).unwrap_or(0);
        self.by_size.remove(&(size, start));
        size
    }
}
