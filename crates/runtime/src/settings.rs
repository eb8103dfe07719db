//! The `IMBREX_*` settings.

use crate::{Error, Result};
use imbrex_net::LinkSpec;
use std::ffi::OsString;

/// The most in-process ranks, each of which has threads of its own.
const MOST_RANKS: u64 = 1024;
const MOST_THREADS: u64 = 4096;

/// How messages are ordered and sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Policy {
    /// What crosses ranks is sent at once, handled first and computed first.
    pub(crate) remote_first: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) ranks: u32,
    pub(crate) workers: Option<usize>,
    pub(crate) spread: usize,
    pub(crate) link: Option<LinkSpec>,
    pub(crate) policy: Policy,
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    pub(crate) shared_memory: bool,
    pub(crate) mailbox_limit: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ranks: 1,
            workers: None,
            spread: 1,
            link: None,
            policy: Policy { remote_first: true },
            shared_memory: true,
            mailbox_limit: 1 << 25,
        }
    }
}

type Setter = fn(&mut Settings, &str) -> Result<(), String>;

const SETTINGS: &[(&str, Setter)] = &[
    ("IMBREX_RANKS", |s, text| count(text, MOST_RANKS).map(|n| s.ranks = n as u32)),
    ("IMBREX_WORKERS", |s, text| count(text, MOST_THREADS).map(|n| s.workers = Some(n as usize))),
    ("IMBREX_SPREAD", |s, text| count(text, MOST_THREADS).map(|n| s.spread = n as usize)),
    ("IMBREX_LINK", |s, text| link(text).map(|link| s.link = link)),
    ("IMBREX_POLICY", |s, text| policy(text).map(|policy| s.policy = policy)),
    ("IMBREX_SHARED_MEMORY", |s, text| switch(text).map(|on| s.shared_memory = on)),
    ("IMBREX_MAILBOX_LIMIT", |s, text| count(text, u64::MAX).map(|n| s.mailbox_limit = n)),
];

impl Settings {
    /// Applies what the builder was given, and then the environment. An empty value is no value.
    pub(crate) fn resolve(
        given: &[(&'static str, String)],
        environment: impl Iterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        let lossy = |text: OsString| text.to_string_lossy().into_owned();
        let mut environment: Vec<_> = environment
            .map(|(name, value)| (lossy(name), lossy(value)))
            .filter(|(name, _)| name.to_ascii_uppercase().starts_with("IMBREX_"))
            .collect();
        environment.sort();
        let mut settings = Self::default();
        for (name, value) in given {
            let method = name.trim_start_matches("IMBREX_").to_lowercase();
            settings
                .set(name, value)
                .map_err(|why| Error::usage(format!("`{method}({value})`: {why}")))?;
        }
        for (name, value) in environment.iter().filter(|(_, value)| !value.trim().is_empty()) {
            settings
                .set(name, value)
                .map_err(|why| Error::usage(format!("{name}={value}: {why}")))?;
        }
        Ok(settings)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match SETTINGS.iter().find(|(known, _)| *known == name) {
            Some((_, set)) => set(self, value.trim()),
            None => {
                let names: Vec<_> = SETTINGS.iter().map(|(name, _)| *name).collect();
                Err(format!("there is no such setting{}", suggest(name, &names)))
            }
        }
    }
}

fn suggest(wrong: &str, right: &[&str]) -> String {
    let distance =
        |name: &&&str| strsim::damerau_levenshtein(&wrong.to_lowercase(), &name.to_lowercase());
    let nearest = right.iter().min_by_key(distance).unwrap_or(&"");
    format!("; did you mean {nearest}? The choices are {}", right.join(", "))
}

fn count(text: &str, most: u64) -> Result<u64, String> {
    text.parse().ok().filter(|n| (1..=most).contains(n)).ok_or_else(|| {
        let nearest = text.parse::<f64>().map_or(1, |n| (n.round() as u64).clamp(1, most));
        let range =
            if most == u64::MAX { "of 1 or more".into() } else { format!("from 1 to {most}") };
        format!("give a whole number {range}, such as {nearest}")
    })
}

fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err(format!("this is not a switch's value{}", suggest(text, &["on", "off"]))),
    }
}

fn link(text: &str) -> Result<Option<LinkSpec>, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|error: imbrex_net::NetError| error.to_string())
}

fn policy(text: &str) -> Result<Policy, String> {
    let mut policy = Policy { remote_first: false };
    let text = text.to_ascii_lowercase();
    let words: Vec<_> = text.split(',').map(str::trim).collect();
    for &word in &words {
        match word {
            "remote-first" => policy.remote_first = true,
            "none" if words.len() == 1 => {}
            "none" => return Err("`none` stands alone; remove it or the others".into()),
            _ => {
                return Err(format!(
                    "`{word}` is no policy{}",
                    suggest(word, &["none", "remote-first"])
                ));
            }
        }
    }
    Ok(policy)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(given: &[(&'static str, String)], name: &str, value: &str) -> Result<Settings> {
        Settings::resolve(given, [(name.into(), value.into())].into_iter())
    }

    #[test]
    fn the_environment_wins_unless_it_is_empty() {
        let given = [("IMBREX_RANKS", "3".into())];
        assert_eq!(resolve(&given, "IMBREX_RANKS", " 5\r").unwrap().ranks, 5);
        assert_eq!(resolve(&given, "IMBREX_RANKS", "").unwrap().ranks, 3);
    }

    #[test]
    fn a_mistake_is_named_with_the_nearest_right_choice() {
        for (name, value, advice) in [
            ("IMBREX_WORKER", "2", "did you mean IMBREX_WORKERS?"),
            ("imbrex_ranks", "2", "did you mean IMBREX_RANKS?"),
            ("IMBREX_POLICY", "remote_first", "did you mean remote-first?"),
            ("IMBREX_POLICY", "none,remote-first", "stands alone"),
            ("IMBREX_RANKS", "0", "such as 1"),
            ("IMBREX_SPREAD", "2.2", "such as 2"),
            ("IMBREX_LINK", "latancy=5us", "latency"),
        ] {
            let error = resolve(&[], name, value).unwrap_err();
            let text = error.to_string();
            assert!(error.is_usage() && text.contains(name) && text.contains(advice), "{text}");
        }
    }
}
