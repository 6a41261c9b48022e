//! What a new result is compared with: counts from any host, and times from its own.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Entry, History, Standing};
use crate::Result;
use crate::digest::{Digest, Subject};

/// A new result's times are set against this many earlier ones.
const REMEMBERED: usize = 5;

impl History {
    /// For each of these models that the history has: its latest result from any host, last, and
    /// before it those whose times can be compared.
    pub fn reference_for(&self, names: &[&str], new: &[Subject]) -> Result<Vec<Subject>> {
        let conditions =
            new.iter().filter_map(|s| Some((&*s.name, s.digests.last()?.measured.as_ref()?)));
        let mut timed: HashMap<_, _> =
            conditions.map(|(name, like)| (name, (like, REMEMBERED))).collect();
        let mut uncounted: HashSet<_> = names.iter().copied().collect();
        let mut found = BTreeMap::<String, Vec<Digest>>::new();
        for (number, entry) in self.usable() {
            let mut wanted = HashSet::new();
            for model in &entry.models {
                if let Some((like, left @ 1..)) = timed.get_mut(&*model.name)
                    && model.conditions.runs_like(like)
                {
                    *left = if entry.standing == Standing::Accepted { 0 } else { *left - 1 };
                    wanted.insert(&model.name);
                }
                wanted.extend(uncounted.remove(&*model.name).then_some(&model.name));
            }
            if !wanted.is_empty() {
                for subject in
                    self.subjects(number)?.into_iter().filter(|s| wanted.contains(&s.name))
                {
                    found.entry(subject.name).or_default().splice(..0, subject.digests);
                }
            }
        }
        let subject = |(name, digests)| Subject { name, digests, failure: None };
        Ok(found.into_iter().map(subject).collect())
    }

    /// The models that a new batch must have: those of the latest entry that shares one with it.
    /// So one history can serve several suites.
    pub fn jobs_expected_of(&self, new: &[Subject]) -> Vec<&str> {
        let names: HashSet<_> = new.iter().map(|subject| &subject.name).collect();
        let shares =
            |(_, entry): &(_, &Entry)| entry.models.iter().any(|m| names.contains(&m.name));
        let latest = self.usable().find(shares).or(self.usable().next());
        latest.iter().flat_map(|(_, entry)| &entry.models).map(|model| &*model.name).collect()
    }

    /// The latest first.
    fn usable(&self) -> impl Iterator<Item = (u64, &Entry)> {
        let entries = self.entries.iter().rev().map(|(&number, entry)| (number, entry));
        entries.filter(|(_, entry)| entry.standing != Standing::Rejected)
    }
}
