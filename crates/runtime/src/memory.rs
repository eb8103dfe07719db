//! The job's part in memory tiers: its files, and what its ranks saw of the arrays.

use crate::settings::{MEMORY_PROFILE, MemoryFiles};
use crate::{Error, Result};
use imbrex_core::Bytes;
use imbrex_core::wire::Parcel;
use imbrex_memory::{Arena, Scope};
use imbrex_team::Team;
use std::fmt;
use std::fs::{self, File};
use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) struct Memory(Option<Arc<Arena>>);

impl Memory {
    pub(crate) fn open(files: &MemoryFiles) -> Result<Self> {
        let (machine, plan) = (files.machine.as_deref(), files.plan.as_deref());
        let arena = Arena::open(machine, plan, files.profile.is_some(), crate::host::warn);
        Ok(Self(Some(arena.map_err(Error::usage)?)))
    }

    /// For the rank that will write the profile, so that a bad path costs no run.
    pub(crate) fn check_output(files: &MemoryFiles) -> Result<()> {
        let Some(path) = &files.profile else { return Ok(()) };
        let refuse = |why| Error::usage(format!("{MEMORY_PROFILE}={}: {why}", path.display()));
        let Ok(real) = path.canonicalize() else {
            let tried = File::create_new(path).and_then(|_| fs::remove_file(path));
            let fix = "name a file in a folder that exists and can be written";
            return tried.map_err(|cause| refuse(format!("{cause}; {fix}")));
        };
        let mut inputs = files.machine.iter().chain(&files.plan);
        if real.is_dir()
            || inputs.any(|input| input.canonicalize().is_ok_and(|input| input == real))
        {
            return Err(refuse("that is a folder, or an input of this job; name another".into()));
        }
        Ok(())
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn share_among(&self, processes: usize) {
        self.0.iter().for_each(|arena| arena.share_among(processes));
    }

    /// Until the result is dropped, arrays made on this thread are the job's.
    pub(crate) fn enter(&self, team: &Team, fail: impl Fn(&Error) + 'static) -> Option<Scope> {
        let fail = move |error: &imbrex_memory::Error| fail(&error.clone().into());
        self.0.as_ref().map(|arena| arena.enter(Some(team.clone()), fail))
    }

    /// What this process saw, for [`conclude`](Self::conclude).
    pub(crate) fn report(&self, node: u32) -> Vec<u8> {
        let report = self.0.as_ref().and_then(|arena| Parcel::of(&arena.report(node)).ok());
        report.unwrap_or_default().body.to_vec()
    }

    /// Writes the profile and checks the plan. It draws every report.
    pub(crate) fn conclude(
        &self,
        files: &MemoryFiles,
        reports: impl Iterator<Item = Vec<u8>>,
    ) -> Result<()> {
        let open =
            |bytes: Vec<u8>| Parcel { body: Bytes::copy_of(&bytes), bulk: Vec::new() }.open(0);
        let reports = reports.filter_map(|bytes| open(bytes).ok());
        let Some(arena) = &self.0 else { return Ok(()) };
        arena.conclude(reports, files.profile.as_deref()).map_err(Error::usage)
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memory")
    }
}

impl From<imbrex_memory::Error> for Error {
    fn from(cause: imbrex_memory::Error) -> Self {
        Self::new(cause)
    }
}
