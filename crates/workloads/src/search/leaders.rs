//! The best keys so far: a search's partial and merged results.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A key and its exact energy. Lower is better, and ties go to the lower key, so the winner does
/// not depend on how the range was split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub energy: i128,
    pub key: u64,
}

/// What a search looks for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Goal {
    /// How many of the best keys.
    pub top: usize,
    /// The energy at or below which the lowest key ends the search.
    pub target: Option<i128>,
}

/// What was found in some keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub entries: BTreeSet<Entry>,
    /// The lowest key that reaches the target.
    pub hit: Option<Entry>,
}

impl Findings {
    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        self.entries.iter().chain(&self.hit).copied()
    }
}

/// Collects findings. A key may be offered more than once.
#[derive(Clone, Debug)]
pub struct Leaders {
    goal: Goal,
    /// An entry that is known to be no better than the last of the final list.
    bar: Option<Entry>,
    pub findings: Findings,
}

impl Leaders {
    pub fn new(goal: Goal, bar: Option<Entry>) -> Self {
        Self { goal, bar, findings: Findings::default() }
    }

    /// No findings yet, but the bar that these have reached.
    pub fn with_same_bar(&self) -> Self {
        Self::new(self.goal, self.bar())
    }

    /// The worst entry that could still make the list.
    pub fn bar(&self) -> Option<Entry> {
        let entries = &self.findings.entries;
        let last = entries.last().filter(|_| entries.len() >= self.goal.top);
        last.copied().or(self.bar)
    }

    /// The highest energy that is of interest in a key from `first_key` on.
    pub fn limit(&self, first_key: u64) -> i128 {
        let listed =
            self.bar().map_or(i128::MAX, |bar| bar.energy - i128::from(first_key > bar.key));
        listed.max(self.goal.target.unwrap_or(i128::MIN))
    }

    /// The first key that a hit has made needless.
    pub fn cutoff(&self) -> Option<u128> {
        self.findings.hit.map(|hit| u128::from(hit.key) + 1)
    }

    pub fn offer(&mut self, entry: Entry) {
        if Some(entry.energy) <= self.goal.target
            && self.findings.hit.is_none_or(|hit| entry.key < hit.key)
        {
            self.findings.hit = Some(entry);
        }
        if self.bar().is_none_or(|bar| entry <= bar) {
            let entries = &mut self.findings.entries;
            entries.insert(entry);
            if entries.len() > self.goal.top {
                entries.pop_last();
            }
        }
    }
}
