//! Advice on where each array of a profile should lie.
//!
//! It follows chapter 10 of Ivy Bo Peng's doctoral thesis (KTH, 2017). The rules of Table 10.1 say
//! where each object would best lie if it were alone. Algorithm 1 then shares out the fast memory,
//! by impact and by when each object is alive.

mod layout;
mod model;
mod pack;
mod reason;
mod rules;
#[cfg(all(test, not(miri)))]
mod tests;

use std::path::Path;

use crate::{Error, Machine, Placement, Plan, Profile, Result, plan};
use layout::Case;
use pack::Method;

/// The thresholds of Table 10.1, and how hard to search.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// Above this many operations per byte, an object is bound by computing. The default is 10.
    pub alpha: f64,
    /// A cache helps objects of up to this many times its size. The default is 1.25, as measured
    /// in section 9.4 of the thesis.
    pub beta: f64,
    /// This many hardware threads on each core hide the fast memory's latency. The default is 2.
    pub gamma: f64,
    /// How to choose among objects that do not all fit.
    pub solver: Solver,
}

impl Default for Options {
    fn default() -> Self {
        Self { alpha: 10.0, beta: 1.25, gamma: 2.0, solver: Solver::Auto }
    }
}

impl Options {
    fn check(&self) -> Result<()> {
        let limits =
            [("alpha", self.alpha, 0.0), ("beta", self.beta, 1.0), ("gamma", self.gamma, 1.0)];
        match limits.iter().find(|(_, value, least)| !(*least..f64::INFINITY).contains(value)) {
            Some((name, value, least)) => Err(Error::new(format!(
                "{name} is {value}; it must be a finite number of at least {least}"
            ))),
            None => Ok(()),
        }
    }

    /// The most bytes that a cache of this size helps.
    fn cacheable(&self, cache: u64) -> u64 {
        (self.beta * cache as f64) as u64
    }
}

/// How to choose among objects that do not all fit. None ever fills a memory beyond its capacity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Solver {
    /// Algorithm 1 and a pass that improves on it. If at most 24 objects compete, a short exact
    /// search follows.
    #[default]
    Auto,
    /// Algorithm 1 alone.
    Thesis,
    /// The greatest total impact, by branch and bound. It is an error if more than 64 objects
    /// compete, or the search needs more than 100 million steps.
    Exact,
}

/// The kind of memory that an object is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// The machine's fastest tier.
    Fast,
    /// Ordinary memory behind a memory-side cache.
    Cache,
    /// Ordinary memory. If that is full, or is itself the fastest tier, this means a slower one.
    Ordinary,
}

/// Where one object should lie, and why.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// The object's name.
    pub name: String,
    /// The kind of memory.
    pub memory: Memory,
    /// The tier's name, or `cache`.
    pub tier: String,
    /// Its row of Table 10.1, from `R1` to `R8`, or `none` if nothing read or wrote it.
    pub rule: &'static str,
    /// Its share of all objects' impact, from 0 to 1. Impact grows with references, with the share
    /// of writes and with the length of life, and is slight under R2 and R3.
    pub impact: f64,
    /// One sentence, with the numbers behind the choice.
    pub reason: String,
}

/// A place for each object of a profile.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Advice {
    /// In the order of the profile.
    pub choices: Vec<Choice>,
    /// The most bytes that lie in the fast tier at once.
    pub fast_peak: u64,
    /// Time spent on memory without the plan, over that with it, by the model that the notes
    /// state. There is none for one tier, or without each tier's bandwidth and latency.
    pub modelled_speedup: Option<f64>,
    /// `thesis` for Algorithm 1, `improved` for that and the improving pass, or `exact`.
    pub solver: &'static str,
    /// What else the reader should know.
    pub notes: Vec<String>,
}

impl Advice {
    /// The plan that applies this advice. Its placements are preferences, so a larger run spills.
    pub fn plan(&self) -> Plan {
        let entry = |choice: &Choice| (choice.name.clone(), choice.placement());
        Plan { arrays: self.choices.iter().map(entry).collect() }
    }

    /// Writes the plan, with the reason for each choice.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save_plan(&self, path: impl AsRef<Path>) -> Result<()> {
        let entries = self.choices.iter().map(|c| (&*c.name, c.placement(), Some(&*c.reason)));
        plan::save(path.as_ref(), entries)
    }
}

impl Choice {
    fn placement(&self) -> Placement {
        match self.memory {
            Memory::Cache => Placement::Cached,
            Memory::Fast | Memory::Ordinary => Placement::prefer(&self.tier),
        }
    }
}

/// Chooses a memory for each object. The same inputs always give the same advice.
///
/// # Errors
/// If the profile is malformed, an option is out of range, or the case is too large for
/// [`Solver::Exact`].
pub fn advise(profile: &Profile, machine: &Machine, options: &Options) -> Result<Advice> {
    options.check()?;
    profile.check("profile")?;
    if machine.tiers.len() <= machine.ordinary() {
        return Err(Error::new("the machine has no ordinary memory tier; keep it among `tiers`"));
    }
    let case = Case::new(profile, machine, options);
    let layout = case.best_layout()?;
    let modelled_speedup = match machine.tiers.len() {
        1 => None,
        _ => model::speedup(&case, &case.unplanned_layout()?, &layout),
    };
    let choice = |(index, seat): (usize, &layout::Seat)| Choice {
        name: profile.objects[index].name.clone(),
        memory: seat.memory,
        tier: match seat.memory {
            Memory::Cache => plan::CACHE.into(),
            Memory::Fast | Memory::Ordinary => machine.tiers[seat.tier].name.clone(),
        },
        rule: case.rules[index].name(),
        impact: case.impacts[index],
        reason: reason::sentence(&case, &layout, index),
    };
    Ok(Advice {
        choices: layout.seats.iter().enumerate().map(choice).collect(),
        fast_peak: case.peak(&layout, |seat| seat.memory == Memory::Fast),
        modelled_speedup,
        solver: match layout.method {
            Method::Thesis => "thesis",
            Method::Improved => "improved",
            Method::Exact => "exact",
        },
        notes: reason::notes(&case, &layout, modelled_speedup),
    })
}
