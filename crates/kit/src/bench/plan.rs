//! The command line of a bench that runs named comparisons.

use std::fmt::Display;
use std::process;

use super::Rounds;
use crate::program;

/// What to run, and for how long. Flatten it into a bench's own flags.
#[derive(Clone, Debug, clap::Args)]
pub struct Plan {
    /// Run only the comparisons whose names contain one of these
    filters: Vec<String>,
    /// One short repeat, to see that everything works
    #[arg(long, alias = "test")]
    quick: bool,
    /// How many times to run each contender
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: Option<u32>,
    /// Print the names of the comparisons
    #[arg(long)]
    list: bool,
    /// Cargo adds this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Plan {
    /// The comparisons that pass a filter, each announced as it is taken.
    ///
    /// Exits if a filter passes none, if only their names are wanted, or as
    /// [`refuse_settings`](super::refuse_settings) does.
    pub fn choose<'a, T>(&self, all: &'a [(&str, T)]) -> impl Iterator<Item = &'a T> {
        let mut filters = self.filters.iter().map(String::as_str);
        if let Some(idle) = filters.find(|filter| !all.iter().any(|it| it.0.contains(filter))) {
            let names = Vec::from_iter(all.iter().map(|(name, _)| *name)).join(", ");
            program::refuse(format_args!(
                "no comparison has `{idle}` in its name; there are {names}"
            ));
        }
        let passes = |name: &str| self.filters.iter().any(|filter| name.contains(filter));
        let chosen =
            Vec::from_iter(all.iter().filter(|it| self.filters.is_empty() || passes(it.0)));
        if self.list {
            chosen.iter().for_each(|(name, _)| program::line(format_args!("{name}: benchmark")));
            process::exit(0);
        }
        super::refuse_settings();
        chosen.into_iter().map(|(name, comparison)| {
            program::note(format_args!("running {name}"));
            comparison
        })
    }

    /// `full`, or `quick` if the bench need only be seen to work.
    pub fn sized<T>(&self, full: T, quick: T) -> T {
        if self.quick || !self.bench { quick } else { full }
    }

    /// The number of repeats: `usual`, unless the command line says otherwise.
    pub fn repeats(&self, usual: u32) -> u32 {
        self.sized(self.repeats.unwrap_or(usual), 1)
    }

    /// Prints a title for the tables that follow.
    pub fn heading(&self, title: impl Display) {
        let caveat = self.sized("", " (quick run: the figures mean little)");
        program::line(format_args!("\n## {title}{caveat}\n"));
    }
}

/// Runs `contenders` in turn, `repeats` times each. A run gives its result and a checksum.
///
/// Exits, naming the contender, if a run fails or its checksum is not that of the first.
pub fn interleave<C: Display, T, E: Display>(
    repeats: u32,
    contenders: &[C],
    mut run: impl FnMut(&C) -> Result<(T, u64), E>,
) -> Rounds<T> {
    let (mut rounds, mut first) = (Rounds::new(contenders.len()), None);
    for _ in 0..repeats {
        rounds.play(|number| {
            let contender = &contenders[number];
            let (result, checksum) = run(contender)
                .unwrap_or_else(|cause| program::fail(format_args!("`{contender}`: {cause}")));
            let (other, expected) = *first.get_or_insert((contender, checksum));
            if checksum != expected {
                program::fail(format_args!(
                    "`{contender}`: its checksum is {checksum:016x}, but `{other}` gave \
                     {expected:016x}"
                ));
            }
            result
        });
    }
    rounds
}
