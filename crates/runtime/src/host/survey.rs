//! What a job would get if it started here, for `imbrex doctor`.

use crate::Result;
use crate::settings::Settings;
use imbrex_team::{Layout, Machine};

/// The layouts that the environment's settings give.
pub struct Survey {
    /// One for each rank on this machine.
    pub layouts: Vec<Layout>,
    /// As `IMBREX_POLICY` spells it.
    pub policy: String,
    /// Communication threads on each rank.
    pub comm_threads: usize,
}

impl Survey {
    /// Plans for `ranks` ranks that share this process's CPUs, or else for `IMBREX_RANKS`.
    pub fn of(machine: &Machine, ranks: Option<u32>) -> Result<Self> {
        let mut settings = Settings::resolve(Settings::default(), &[], std::env::vars_os())?;
        settings.ranks = ranks.unwrap_or(settings.ranks);
        if settings.seed.is_some() {
            // The simulator has one thread, however many ranks it holds.
            settings =
                Settings { workers: Some(1), policy: settings.policy, ..Settings::default() };
        }
        let layouts = settings.plan_in_process(machine)?;
        Ok(Self {
            layouts,
            policy: settings.policy.to_string(),
            comm_threads: settings.comm_threads,
        })
    }
}
