//! Running one test under the simulator many times.

use crate::{Builder, Error, Result, panics};
use std::env;
use std::ops::Range;

/// Runs a program under the simulator with many seeds and numbers of ranks, in a `cargo test`.
///
/// The program gets a [`Builder`] that is set up for one of them. It registers its actors, and may
/// add settings such as [`workers`](Builder::workers) or [`sim_faults`](Builder::sim_faults). When
/// `IMBREX_SIM_SEED` or `IMBREX_RANKS` is set, only that seed or that number is run.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::*;
///
/// # struct Echo;
/// # impl Actor for Echo {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self) }
/// # }
/// impl Handle<()> for Echo {
///     type Reply = usize;
///     fn handle(&mut self, (): (), cx: &Cx<Self>) -> Result<usize> {
///         Ok(cx.index().key())
///     }
/// }
///
/// Seeds::new(0..3).ranks([1, 4]).check(|builder| {
///     builder.register(kind::<Echo>("echo", 1).handles::<()>()).drive(|rt| {
///         let echoes = rt.spawn::<Echo>("echoes", Shape::line(4), ())?;
///         assert_eq!(rt.gather(echoes, ())?, [0, 1, 2, 3]);
///         Ok(())
///     })
/// })?;
/// # Ok::<(), imbrex::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Seeds {
    seeds: Range<u64>,
    ranks: Vec<usize>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Seeds {
    /// Each of `seeds`, on 1, 2, 3 and 5 ranks.
    pub fn new(seeds: Range<u64>) -> Self {
        Self { seeds, ranks: vec![1, 2, 3, 5] }
    }

    /// Runs each seed on these numbers of ranks instead.
    pub fn ranks(self, ranks: impl IntoIterator<Item = usize>) -> Self {
        Self { ranks: ranks.into_iter().collect(), ..self }
    }

    /// Stops at the first run that returns an error or panics. The error then gives that failure,
    /// its seed, and the command that replays it.
    pub fn check<T>(&self, mut program: impl FnMut(Builder) -> Result<T>) -> Result<()> {
        if self.seeds.is_empty() || self.ranks.is_empty() {
            return Err(Error::usage(
                "`Seeds` would run nothing; give it a seed and a number of ranks",
            ));
        }
        // The builder reads these too, and refuses a bad value.
        let (one_seed, one_size) = (variable("IMBREX_SIM_SEED"), variable("IMBREX_RANKS"));
        if one_seed.as_ref().is_some_and(|seed| seed.eq_ignore_ascii_case("none")) {
            return Err(Error::usage(
                "IMBREX_SIM_SEED=none would keep `Seeds` from simulating; unset it",
            ));
        }
        let most = |only: &Option<String>| if only.is_some() { 1 } else { usize::MAX };
        for seed in self.seeds.clone().take(most(&one_seed)) {
            for &ranks in self.ranks.iter().take(most(&one_size)) {
                let builder = Builder::new().sim_seed(seed).ranks(ranks);
                if let Err(error) = panics::catch(|| program(builder)) {
                    let seed = one_seed.unwrap_or(seed.to_string());
                    let ranks = one_size.unwrap_or(ranks.to_string());
                    return Err(Error::new(format!(
                        "seed {seed} fails with IMBREX_RANKS={ranks}: {error}\nreplay it with\n  \
                         IMBREX_SIM_SEED={seed} IMBREX_RANKS={ranks} {}",
                        command()
                    )));
                }
            }
        }
        Ok(())
    }
}

/// What runs the calling test again, with the other settings that it has now.
fn command() -> String {
    let quote = |word: &str| {
        let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=:,./".contains(c);
        if word.chars().all(plain) {
            word.into()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    let is_other = |name: &str| {
        name.starts_with("IMBREX_") && !["IMBREX_SIM_SEED", "IMBREX_RANKS"].contains(&name)
    };
    let mut words: Vec<String> = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| is_other(name))
        .map(|(name, value)| format!("{name}={}", quote(&value)))
        .collect();
    words.sort();
    // The test runner names each test's thread after it.
    match (std::thread::current().name().filter(|&name| name != "main"), variable("CARGO_PKG_NAME"))
    {
        (Some(test), Some(package)) => {
            let target = test_target().map_or(String::new(), |target| format!(" {target}"));
            words.push(format!(
                "cargo test -p {package}{target} -- --exact {} --include-ignored --nocapture",
                quote(test)
            ));
        }
        (test, _) => {
            let mut arguments = env::args_os().map(|word| quote(&word.to_string_lossy()));
            words.extend(arguments.next());
            match test {
                Some(test) => {
                    words.push(format!("--exact {} --include-ignored --nocapture", quote(test)))
                }
                None => words.extend(arguments),
            }
        }
    }
    words.join(" ")
}

/// `cargo test` leaves an example's tests out unless it is named.
fn test_target() -> Option<String> {
    let program = env::current_exe().ok()?;
    let (name, _hash) = program.file_stem()?.to_str()?.rsplit_once('-')?;
    program.parent()?.ends_with("examples").then(|| format!("--example {name}"))
}
