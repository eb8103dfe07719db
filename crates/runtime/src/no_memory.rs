//! What stands in for `memory.rs` without the `memory` feature.

use crate::settings::MemoryFiles;
use crate::{Error, Result};
use imbrex_team::Team;

#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {}

impl Memory {
    pub(crate) fn open(files: &MemoryFiles) -> Result<Self> {
        if !files.need_reports() {
            return Ok(Self {});
        }
        Err(Error::usage(
            "this program has no arrays in memory tiers, since it was built without imbrex's \
             `memory` feature; unset IMBREX_MEMORY_PLAN and IMBREX_MEMORY_PROFILE",
        ))
    }

    pub(crate) fn check_output(_: &MemoryFiles) -> Result<()> {
        Ok(())
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn share_among(&self, _: usize) {}

    pub(crate) fn enter(&self, _: &Team, _: impl Fn(&Error)) -> Self {
        Self {}
    }

    pub(crate) fn report(&self, _: u32) -> Vec<u8> {
        Vec::new()
    }

    pub(crate) fn conclude(&self, _: &MemoryFiles, _: impl Iterator<Item = Vec<u8>>) -> Result<()> {
        Ok(())
    }
}
