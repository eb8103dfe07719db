//! Table 10.1 of Peng's thesis: where one object would best lie, if it were alone.

use super::Options;
use crate::{Machine, Object, Pattern};

/// A row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    /// The table has no row for an object that nothing read or wrote.
    Untouched,
    R1,
    R2,
    R3,
    R4,
    R5,
    R6,
    R7,
    R8,
}

/// The decision tree. The machine's first tier is the table's FAST.
///
/// The thesis leaves these cases open:
/// - An object of exactly the size of FAST fits (R4, R8), and one of exactly β times that is still
///   cached (R5). Exactly γ threads on a core are enough (R8).
/// - A mixed pattern counts as irregular. A scattered access moves a whole cache line, so a quarter
///   of the accesses already make most of the traffic.
/// - An irregular object with many threads that is larger than FAST stays under R8. Of the choices
///   left, that row puts ordinary memory first.
pub(super) fn classify(object: &Object, machine: &Machine, options: &Options) -> Rule {
    let fast = machine.tiers[0].capacity;
    let is_alone = object.threads <= 1;
    if object.reads == 0 && object.writes == 0 {
        Rule::Untouched
    } else if is_alone && !fast_is_prompt(machine) {
        Rule::R1
    } else if object.intensity.is_some_and(|intensity| intensity > options.alpha) {
        Rule::R2
    } else if object.bytes < machine.last_cache {
        Rule::R3
    } else if is_alone {
        // Here R1 asks for scarce memory, so the rules that say it would not help come first.
        Rule::R1
    } else if object.pattern() != Pattern::Regular {
        if threads_per_core(object, machine) < options.gamma { Rule::R7 } else { Rule::R8 }
    } else if object.bytes <= fast {
        Rule::R4
    } else if object.bytes <= options.cacheable(fast) {
        Rule::R5
    } else {
        Rule::R6
    }
}

/// The hardware threads of each core that work on the object.
pub(super) fn threads_per_core(object: &Object, machine: &Machine) -> f64 {
    let each = f64::from(object.threads) / f64::from(machine.cores.max(1));
    each.min(machine.threads_per_core.into()).max(1.0)
}

/// The tier for what the fast one does not take: the ordinary one, or the next if that is the fast.
pub(super) fn other_tier(machine: &Machine) -> usize {
    machine.ordinary().max(1).min(machine.tiers.len() - 1)
}

/// Whether the fast tier also answers as soon as the other. The table assumes that it does not.
///
/// Without figures, a tier faster than ordinary memory is taken to be like HBM, and a slower one
/// to be farther away.
pub(super) fn fast_is_prompt(machine: &Machine) -> bool {
    let latencies = machine.tiers[0].latency.zip(machine.tiers[other_tier(machine)].latency);
    machine.tiers.len() > 1
        && latencies.map_or(machine.ordinary() == 0, |(fast, other)| fast <= other)
}

impl Rule {
    pub(super) fn name(self) -> &'static str {
        ["none", "R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8"][self as usize]
    }

    /// The scores of fast memory, cache mode and ordinary memory: 1 is preferred, -1 a penalty.
    pub(super) fn scores(self, machine: &Machine) -> (Option<i8>, i8, i8) {
        let is_prompt = fast_is_prompt(machine);
        match self {
            // Moving such an object out of ordinary memory gains nothing while there is room.
            _ if self.is_indifferent() && machine.ordinary() == 0 => (Some(1), 0, 0),
            // These two rows seek the lowest latency.
            Self::R1 if is_prompt => (Some(1), 0, 0),
            Self::R7 if is_prompt => (Some(1), -1, 0),
            Self::Untouched | Self::R1 | Self::R2 | Self::R3 => (Some(0), 0, 1),
            Self::R4 => (Some(1), 0, -1),
            Self::R5 => (None, 1, 0),
            Self::R6 => (None, -1, 1),
            Self::R7 => (Some(0), -1, 1),
            Self::R8 => (Some(1), -1, 0),
        }
    }

    /// Whether the object hardly waits for any memory.
    pub(super) fn is_indifferent(self) -> bool {
        matches!(self, Self::Untouched | Self::R2 | Self::R3)
    }

    /// Whether bandwidth limits the object, so that a large enough cache helps it.
    pub(super) fn is_streamed(self) -> bool {
        matches!(self, Self::R4 | Self::R5 | Self::R6)
    }
}
