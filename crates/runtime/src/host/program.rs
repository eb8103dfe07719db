//! Turning a program and its settings into what each rank's threads share.

use super::hub::{Hub, Poller, Quarter};
use super::job::Job;
use super::plane::Plane;
use crate::registry::Registry;
use crate::roster::Roster;
use crate::settings::Settings;
use crate::worker::{Charter, Mailbox};
use crate::{Error, Result};
use imbrex_core::Rank;
use imbrex_net::{Clock, Endpoint, Options, Ring};
use imbrex_team::{Bell, Guild, Layout, Machine, Wish};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

pub(crate) struct Program {
    pub(crate) settings: Settings,
    pub(crate) registry: Registry,
    /// What to tell the other programs under the launcher, if this one expects any.
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    pub(crate) greeting: Option<Vec<u8>>,
}

impl Settings {
    pub(super) fn plan(
        &self,
        machine: &Machine,
        masks: &[Vec<usize>],
        me: usize,
    ) -> Result<Layout> {
        let wish = Wish { workers: self.workers, spread: self.spread, reserved: self.comm_threads };
        Layout::plan(machine, masks, me, wish).map_err(Error::usage)
    }

    /// Lays out ranks that share this process. A lone rank has no network for a thread to drive.
    pub(super) fn plan_in_process(&mut self, machine: &Machine) -> Result<Vec<Layout>> {
        if self.ranks == 1 {
            self.comm_threads = 0;
        }
        let masks = vec![machine.allowed(); self.ranks as usize];
        (0..masks.len()).map(|rank| self.plan(machine, &masks, rank)).collect()
    }

    pub(crate) fn net(&self, clock: Clock) -> Options {
        Options {
            clock,
            link: self.link.clone(),
            network: self.wiring.network.clone(),
            stagger: self.policy.stagger,
            aggregate: self.policy.aggregate,
            planes: self.comm_threads.max(1),
            shared_memory: self.shared_memory,
        }
    }
}

/// The parts of a rank that exist before its links do.
pub(super) struct Premises {
    pub(super) layout: Layout,
    guild: Guild,
    mailboxes: Vec<Arc<Mailbox>>,
    /// One for each communication thread.
    comm_bells: Vec<Arc<Bell>>,
}

impl Premises {
    pub(super) fn new(layout: Layout, settings: &Settings, origin: Instant) -> Self {
        let mailboxes: Vec<_> = (0..layout.workers()).map(|_| Mailbox::new()).collect();
        let bells = mailboxes.iter().map(|mailbox| mailbox.bell.clone()).collect();
        let guild = Guild::new(&layout, bells, settings.trace.as_ref().map(|_| origin));
        let comm_bells = (0..settings.comm_threads).map(|_| Arc::default()).collect();
        Self { layout, guild, mailboxes, comm_bells }
    }

    pub(super) fn bells(&self) -> impl Iterator<Item = Arc<Bell>> {
        self.mailboxes.iter().map(|mailbox| &mailbox.bell).chain(&self.comm_bells).cloned()
    }

    /// Wakes a thread that can poll `plane`. Any worker can, so one that is woken is enough.
    pub(super) fn ring(&self, plane: usize) -> Ring {
        let bells: Vec<_> = match self.comm_bells.get(plane) {
            Some(bell) => vec![bell.clone()],
            None => self.bells().collect(),
        };
        Arc::new(move || _ = bells.iter().any(|bell| bell.ring()))
    }

    pub(super) fn charter(
        &self,
        registry: Registry,
        settings: &Settings,
        roster: Roster,
        spmd: bool,
    ) -> Charter {
        Charter {
            modes: self.guild.modes().to_vec(),
            #[cfg(feature = "tokio")]
            bridge: Some(crate::bridge::Bridge::new(&self.layout)),
            ..Charter::new(registry, settings, roster, spmd)
        }
    }

    pub(super) fn hub(
        self,
        rank: Rank,
        quarter: Quarter,
        job: &Arc<Job>,
        links: Vec<Endpoint>,
        poller: Poller,
    ) -> Arc<Hub> {
        let Self { layout, guild, mailboxes, comm_bells } = self;
        let bells = comm_bells.into_iter().chain([mailboxes[0].bell.clone()]);
        let planes =
            links.into_iter().zip(bells).map(|(link, bell)| Plane::new(link, bell)).collect();
        let (job, polled) = (job.clone(), AtomicBool::new(true));
        Arc::new(Hub { rank, quarter, job, layout, guild, mailboxes, planes, poller, polled })
    }
}
