//! Several programs under one launcher, each a job of its own, on one link.

use super::hub::{Hub, Quarter};
use super::patience;
use crate::abroad::{Abroad, Partner};
use crate::settings::Settings;
use crate::{Error, Result};
use imbrex_core::Bytes;
use imbrex_core::Rank;
use imbrex_core::wire::{append, read};
use imbrex_net::Idle;
use imbrex_net::mpi::World;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;
use std::ops::Range;

/// What the first rank of a program tells all the others. The first three fields must stay as they
/// are, so that any two versions can tell each other apart.
#[derive(Default, Serialize, Deserialize)]
struct Card {
    program: String,
    version: String,
    couples: bool,
    /// The settings that shape the link, by name.
    link: Vec<(String, String)>,
    /// Stand for the paths of the trace and of the memory profile.
    outputs: [Option<u64>; 2],
    greeting: Vec<u8>,
}

impl Card {
    fn new(settings: &Settings, greeting: Option<Vec<u8>>) -> Self {
        let link = [
            ("IMBREX_POLICY", settings.policy.to_string()),
            ("IMBREX_LINK", settings.link.as_ref().map_or("none".into(), ToString::to_string)),
            ("IMBREX_COMM_THREADS", settings.comm_threads.to_string()),
        ];
        Self {
            program: super::program_name(),
            version: env!("CARGO_PKG_VERSION").into(),
            couples: greeting.is_some(),
            link: link.map(|(name, value)| (name.into(), value)).into(),
            outputs: [&settings.trace, &settings.memory_files.profile]
                .map(|path| path.as_ref().map(|path| FxBuildHasher.hash_one(path))),
            greeting: greeting.unwrap_or_default(),
        }
    }

    fn encode(&self) -> Bytes {
        let mut bytes = Bytes::default();
        append(&mut bytes, self).expect("text and numbers encode");
        bytes
    }

    fn decode(bytes: &[u8]) -> Self {
        read(bytes, &mut 0).unwrap_or_else(|_| {
            let (program, version, couples) = read(bytes, &mut 0).unwrap_or_default();
            Self { program, version, couples, ..Self::default() }
        })
    }

    /// Says why the two programs cannot share a link, if they cannot.
    fn check(&self, other: &Self) -> Result<()> {
        let (this, that) = (&self.program, &other.program);
        let differing = self.link.iter().zip(&other.link).find(|(mine, theirs)| mine != theirs);
        let why = if self.couples && !other.couples {
            format!(
                "`{this}` was started to stream to or from another program, but `{that}` neither \
                 imports nor exports a channel; start `{this}` with the program that has the other \
                 ends of its channels"
            )
        } else if self.version != other.version {
            format!(
                "`{this}` was built with imbrex {} and `{that}` with {}; build both with one version",
                self.version, other.version
            )
        } else if let Some(((name, mine), (_, theirs))) = differing.filter(|_| self.couples) {
            format!(
                "`{this}` has {name}={mine} and `{that}` has {name}={theirs}, but they share one \
                 link; export the same value for both"
            )
        } else {
            return Ok(());
        };
        Err(Error::usage(why))
    }
}

/// The programs that a launcher has started, and this one's place among them.
pub(super) struct Coupling {
    /// This program's ranks.
    pub(super) world: World,
    programs: Vec<(Range<Rank>, Card)>,
    own: usize,
}

impl Coupling {
    /// `None` if the launcher has started only one program. Collective.
    pub(super) fn find(
        whole: &World,
        settings: &Settings,
        greeting: Option<Vec<u8>>,
    ) -> Option<Self> {
        let (numbers, mut end) = (whole.gather_all(whole.program()), 0);
        let ranks = numbers.chunk_by(|a, b| a == b).map(|run| {
            end += run.len() as Rank;
            end - run.len() as Rank..end
        });
        let ranks: Vec<_> = ranks.collect();
        if ranks.len() == 1 {
            return None;
        }
        let own = ranks.partition_point(|ranks| ranks.end <= whole.rank());
        let world = whole.split(own as u32);
        let card = (world.rank() == 0).then(|| Card::new(settings, greeting).encode());
        let cards = whole.gather_bytes(&card.unwrap_or_default());
        let with_card =
            |ranks: Range<Rank>| (ranks.clone(), Card::decode(&cards[ranks.start as usize]));
        Some(Self { world, programs: ranks.into_iter().map(with_card).collect(), own })
    }

    pub(super) fn name(&self) -> &str {
        &self.programs[self.own].1.program
    }

    /// Every rank comes to the same verdict.
    pub(super) fn check(&self) -> Result<()> {
        let cards = || self.programs.iter().map(|(_, card)| card);
        let coupled = cards().find(|card| card.couples);
        coupled.map_or(Ok(()), |coupled| cards().try_for_each(|card| coupled.check(card)))
    }

    fn partners(&self) -> impl Iterator<Item = &(Range<Rank>, Card)> {
        self.programs[..self.own].iter().chain(&self.programs[self.own + 1..])
    }

    pub(super) fn separate_outputs(&self, settings: &mut Settings) {
        self.separate(0, "trace", &mut settings.trace);
        self.separate(1, "memory profile", &mut settings.memory_files.profile);
    }

    /// Programs inherit their settings, so each puts its name into that of a file that another
    /// would write too, and its number if the name is not its own either.
    fn separate(&self, output: usize, what: &str, path: &mut Option<std::path::PathBuf>) {
        let (own, Some(path)) = (&self.programs[self.own].1, path) else { return };
        let rivals =
            || self.partners().filter(|(_, card)| card.outputs[output] == own.outputs[output]);
        if rivals().next().is_none() {
            return;
        }
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!(".{}", own.program));
        if rivals().any(|(_, card)| card.program == own.program) {
            name.push(format!("-{}", self.own));
        }
        if let Some(extension) = path.extension() {
            name.extend([".".as_ref(), extension]);
        }
        path.set_file_name(name);
        if self.world.rank() == 0 {
            super::say(&format!(
                "note: the {what} of `{}` goes to {}",
                own.program,
                path.display()
            ));
        }
    }

    pub(super) fn quarter(&self) -> Quarter {
        Quarter {
            first: self.programs[self.own].0.start,
            program: Some(self.name().into()),
            partner_ends: self.partners().map(|(ranks, _)| ranks.end).collect(),
        }
    }

    /// Finds how many workers the partners have. Collective.
    pub(super) fn abroad(&self, whole: &World, workers: u32) -> Abroad {
        let (workers, mut abroad) = (whole.gather_all(workers), Abroad::default());
        for (ranks, card) in self.partners() {
            let partner = Partner {
                program: card.program.clone(),
                greeting: card.greeting.clone(),
                workers_by_rank: workers[ranks.start as usize..ranks.end as usize].into(),
            };
            abroad.add(partner, ranks.start.wrapping_sub(self.programs[self.own].0.start));
        }
        abroad
    }
}

/// Drives the link of a job that has ended until every program has, since the others may wait for
/// what this rank has sent or must relay, and may fail. Collective.
pub(super) fn linger(whole: &World, hub: &Hub) {
    let (mut idle_since, mut packets) = (hub.now(), 0);
    whole.meet(|| {
        let (now, mut sent, mut busy) = (hub.now(), 0, false);
        for plane in &hub.planes {
            plane.drive(now, |link| {
                link.poll(now, &mut |_, frame| {
                    idle_since = now;
                    hub.discard(frame);
                });
                link.flush(now);
                sent += link.counters().packets;
                busy |= link.is_busy();
            });
        }
        if std::mem::replace(&mut packets, sent) != sent {
            idle_since = now;
        }
        let nap = patience::sleep((Idle::Poll, busy), None, (idle_since, now), true);
        std::thread::sleep(nap.unwrap_or_default());
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_of_another_version_is_refused_by_name() {
        let mut bytes = Bytes::default();
        append(&mut bytes, &("later", "99.0.0", true, [u64::MAX; 3])).unwrap();
        let own = Card::new(&Settings::default(), Some(vec![7]));
        assert!(own.check(&Card::decode(&own.encode())).is_ok());
        let error = own.check(&Card::decode(&bytes)).unwrap_err();
        assert!(error.is_usage() && error.to_string().contains("`later` with 99.0.0"), "{error}");
    }
}
