//! Where an array is asked to be.

use serde::{Deserialize, Serialize};

/// Where an array should lie.
///
/// A tier is named as `imbrex doctor` shows it, or as `fast`, `ordinary` or `slow`, which every
/// machine has.
// Checkpoints hold these by position, so a new variant goes last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Placement {
    /// Wherever the system puts it, which is near the threads that touch it first.
    #[default]
    Anywhere,
    /// In this tier. What does not fit spills to the others, with a warning.
    Prefer(String),
    /// Wholly in this tier, or else it is an error.
    Strict(String),
    /// Page by page over these tiers, so that their bandwidths add.
    Interleave(Vec<String>),
    /// In ordinary memory, behind a memory-side cache if the machine was booted with one.
    Cached,
}

impl Placement {
    /// [`Placement::Prefer`].
    pub fn prefer(tier: &str) -> Self {
        Self::Prefer(tier.into())
    }

    /// [`Placement::Strict`].
    pub fn strict(tier: &str) -> Self {
        Self::Strict(tier.into())
    }

    /// [`Placement::Interleave`].
    pub fn interleave<'a>(tiers: impl IntoIterator<Item = &'a str>) -> Self {
        Self::Interleave(tiers.into_iter().map(Into::into).collect())
    }

    /// The tiers that it names.
    pub(crate) fn tiers(&self) -> &[String] {
        match self {
            Self::Anywhere | Self::Cached => &[],
            Self::Prefer(tier) | Self::Strict(tier) => std::slice::from_ref(tier),
            Self::Interleave(tiers) => tiers,
        }
    }
}
