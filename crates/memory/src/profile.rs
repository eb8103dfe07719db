//! What a run did with each of its named arrays.

mod file;

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, json};

/// How far from 1 the shares may sum, since people round them.
const ROUNDING: f64 = 0.0101;

/// What a run did with each of its named arrays.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// One entry for each name.
    pub objects: Vec<Object>,
}

/// All the arrays of one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// The name that the program gave them.
    pub name: String,
    /// The most bytes alive at once on one node.
    pub bytes: u64,
    /// When they were alive, in seconds: sorted, disjoint, and without their ends. Empty means always.
    pub lifetimes: Vec<[f64; 2]>,
    /// Elements read.
    pub reads: u64,
    /// Elements written.
    pub writes: u64,
    /// The size of one element.
    pub element_bytes: u32,
    /// How many threads used them.
    pub threads: u32,
    /// Operations per byte, if the program declared it.
    pub intensity: Option<f64>,
    /// How the accesses divide among patterns.
    pub shares: Shares,
    /// The share of accesses made through long plain slices, each counted as one pass in order.
    pub assumed: f64,
}

/// The share of accesses in each pattern. They sum to 1, or are all 0 if there were no accesses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shares {
    /// One element after another.
    pub stream: f64,
    /// At a fixed distance from the last.
    pub stride: f64,
    /// At fixed distances around a point that moves in order.
    pub stencil: f64,
    /// Scattered, at places known in advance.
    pub gather: f64,
    /// Scattered, each place given by the value read before.
    pub chase: f64,
}

/// Whether hardware can foresee an object's accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// At least three quarters are streams, strides or stencils.
    Regular,
    /// At most a quarter are.
    Irregular,
    /// In between.
    Mixed,
}

impl Shares {
    /// The name of the largest share, or `untouched`.
    pub fn kind(&self) -> &'static str {
        let larger = |best: (_, f64), next: (_, f64)| if next.1 > best.1 { next } else { best };
        self.named().into_iter().fold(("untouched", 0.0), larger).0
    }

    /// The share of streams, strides and stencils.
    pub fn regular(&self) -> f64 {
        self.stream + self.stride + self.stencil
    }

    fn named(&self) -> [(&'static str, f64); 5] {
        [
            ("stream", self.stream),
            ("stride", self.stride),
            ("stencil", self.stencil),
            ("gather", self.gather),
            ("chase", self.chase),
        ]
    }
}

impl Object {
    /// Whether its accesses are regular.
    pub fn pattern(&self) -> Pattern {
        // A sum of decimal shares can miss a boundary by its last bit.
        match (self.shares.regular() * 1e9).round() / 1e9 {
            0.75.. => Pattern::Regular,
            ..=0.25 => Pattern::Irregular,
            _ => Pattern::Mixed,
        }
    }

    /// Says which key is wrong, and how.
    fn check(&self) -> Result<(), String> {
        let mut shares = self.shares.named().into_iter().chain([("assumed", self.assumed)]);
        if let Some((key, value)) = shares.find(|(_, share)| !(0.0..=1.0 + 1e-9).contains(share)) {
            return Err(format!("`{key}` is {value}, but a share must be from 0 to 1"));
        }
        let sum: f64 = self.shares.named().iter().map(|(_, share)| share).sum();
        let is_untouched = self.reads == 0 && self.writes == 0 && sum == 0.0;
        if !is_untouched && (sum - 1.0).abs() > ROUNDING {
            return Err(format!(
                "`shares` sum to {sum:.3}; make them sum to 1, as in {{\"stream\": 0.9, \"gather\": 0.1}}"
            ));
        }
        let is_amount = |value: &f64| (0.0..f64::MAX).contains(value);
        if let Some(value) = self.intensity.filter(|value| !is_amount(value)) {
            return Err(format!("`intensity` is {value}, but must be finite and not negative"));
        }
        for &[birth, death] in &self.lifetimes {
            let why = match () {
                () if !is_amount(&birth) || !is_amount(&death) => {
                    "times must be finite and not negative"
                }
                () if death < birth => "it ends before it starts; write [start, end]",
                () => continue,
            };
            return Err(format!("`lifetimes` has [{birth}, {death}], but {why}"));
        }
        Ok(())
    }
}

impl Profile {
    /// Reads a profile of at most 16 MiB. Lifetimes are sorted, and merged where they overlap.
    ///
    /// # Errors
    /// If the file cannot be read or is malformed. The error names the object and the key.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let what = format!("profile {}", path.as_ref().display());
        json::load::<file::File>(path, "profile")?.profile(&what)
    }

    /// Writes the profile. Beyond 100,000 lifetimes in all, the shortest gaps between them are
    /// closed, so objects may seem to live longer than they did, but never less long.
    ///
    /// # Errors
    /// If the profile is malformed, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.check("profile")?;
        json::save(path, "profile", &file::File::of(self, file::MOST_LIFETIMES))
    }

    /// Errors start with `the {what}`.
    pub(crate) fn check(&self, what: &str) -> Result<()> {
        let mut names = BTreeSet::new();
        for object in &self.objects {
            let checked = match names.insert(&object.name) {
                true => object.check(),
                false => Err("its `name` is repeated; give each object one entry".into()),
            };
            let name = || json::brief(&object.name);
            checked.map_err(|why| Error::new(format!("the {what}: object `{}`: {why}", name())))?;
        }
        Ok(())
    }
}

/// Valid lifetimes, sorted and disjoint. One too short for the clock still takes an instant.
pub(crate) fn merged(lifetimes: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let whole = |&[birth, death]: &[f64; 2]| [birth.abs(), death.max(birth.next_up())];
    let mut lifetimes = Vec::from_iter(lifetimes.iter().map(whole));
    lifetimes.sort_by(|a, b| a[0].total_cmp(&b[0]));
    close_gaps(&mut lifetimes, 0.0);
    lifetimes
}

/// Joins sorted lifetimes that are at most `gap` apart.
fn close_gaps(lifetimes: &mut Vec<[f64; 2]>, gap: f64) {
    lifetimes.dedup_by(|next, last| {
        let is_near = next[0] - last[1] <= gap;
        if is_near {
            last[1] = last[1].max(next[1]);
        }
        is_near
    });
}
