//! Where each named array should lie in the next run.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize, de};

use crate::{Error, Placement, Result, json};

/// The tier name that stands for [`Placement::Cached`].
pub(crate) const CACHE: &str = "cache";

/// Placements by array name. They override those in the program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Where the arrays of each name go.
    pub arrays: BTreeMap<String, Placement>,
}

impl Plan {
    /// Reads a plan of at most 16 MiB. Its tiers are checked against the machine when a job starts.
    ///
    /// An array's `tier` is a name, `cache`, a list to interleave over, or `null` for anywhere.
    ///
    /// # Errors
    /// If the file cannot be read or is malformed. The error names the array.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let what = format!("plan {}", path.as_ref().display());
        json::load::<File>(path, "plan")?.plan(&what)
    }

    /// Writes the plan.
    ///
    /// # Errors
    /// If the file cannot be written, or would not read back.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), self.arrays.iter().map(|(name, place)| (&**name, place.clone(), None)))
    }
}

/// Writes each array's name, placement and reason.
pub(crate) fn save<'a>(
    path: &Path,
    arrays: impl Iterator<Item = (&'a str, Placement, Option<&'a str>)>,
) -> Result<()> {
    let entry = |(name, placement, reason): (&str, Placement, Option<&str>)| Entry {
        name: name.into(),
        strict: matches!(placement, Placement::Strict(_)),
        tier: match placement {
            Placement::Anywhere => Tiers::Any,
            Placement::Prefer(tier) | Placement::Strict(tier) => Tiers::One(tier),
            Placement::Interleave(tiers) => Tiers::Many(tiers),
            Placement::Cached => Tiers::One(CACHE.into()),
        },
        reason: reason.map(Into::into),
    };
    let file = File { arrays: arrays.map(entry).collect() };
    file.plan("plan")?;
    json::save(path, "plan", &file)
}

#[derive(Serialize, Deserialize)]
struct File {
    arrays: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: String,
    tier: Tiers,
    #[serde(default)]
    strict: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Tiers {
    Any,
    One(String),
    Many(Vec<String>),
}

impl File {
    fn plan(&self, what: &str) -> Result<Plan> {
        let mut arrays = BTreeMap::new();
        for entry in &self.arrays {
            let refuse = |why: &str| {
                Error::new(format!("the {what}: array `{}`: {why}", json::brief(&entry.name)))
            };
            if arrays.insert(entry.name.clone(), entry.placement().map_err(refuse)?).is_some() {
                return Err(refuse("its `name` is repeated; give each array one entry"));
            }
        }
        Ok(Plan { arrays })
    }
}

impl Entry {
    fn placement(&self) -> Result<Placement, &'static str> {
        let tidy = |tier: &String| tier.trim().to_lowercase();
        let placement = match &self.tier {
            Tiers::Any => Placement::Anywhere,
            Tiers::One(tier) if tidy(tier) == CACHE => Placement::Cached,
            Tiers::One(tier) if self.strict => Placement::Strict(tidy(tier)),
            Tiers::One(tier) => Placement::Prefer(tidy(tier)),
            Tiers::Many(tiers) => Placement::Interleave(tiers.iter().map(tidy).collect()),
        };
        let tiers = placement.tiers();
        if tiers.iter().any(String::is_empty) || placement == Placement::Interleave(Vec::new()) {
            Err("`tier` is empty; name a tier, such as \"fast\"")
        } else if tiers.iter().any(|tier| tier == CACHE) {
            Err("`cache` cannot be interleaved; take it out of `tier`")
        } else if self.strict && !matches!(placement, Placement::Strict(_)) {
            Err("only a single tier, and not `cache`, can be `strict`; leave that key out")
        } else {
            Ok(placement)
        }
    }
}

impl<'de> Deserialize<'de> for Tiers {
    fn deserialize<D: de::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(TiersReader)
    }
}

struct TiersReader;

impl<'de> de::Visitor<'de> for TiersReader {
    type Value = Tiers;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a tier's name, or a list of names")
    }

    fn visit_unit<E>(self) -> Result<Tiers, E> {
        Ok(Tiers::Any)
    }

    fn visit_str<E>(self, name: &str) -> Result<Tiers, E> {
        Ok(Tiers::One(name.into()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, names: A) -> Result<Tiers, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(names)).map(Tiers::Many)
    }
}

#[cfg(all(test, not(miri)))]
mod tests {
    use super::*;

    #[test]
    fn the_sample_reads_and_survives_saving() {
        let plan = Plan::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/plan-v1.json"));
        let arrays = [
            ("u", Placement::prefer("hbm")),
            ("Table", Placement::strict("dram")),
            ("t", Placement::Cached),
            ("w", Placement::interleave(["hbm", "dram"])),
            ("log", Placement::Anywhere),
        ];
        let expected = Plan { arrays: arrays.map(|(name, place)| (name.into(), place)).into() };
        assert_eq!(plan.as_ref(), Ok(&expected));
        let folder = tempfile::tempdir().unwrap();
        expected.save(folder.path().join("p.json")).unwrap();
        assert_eq!(Plan::load(folder.path().join("p.json")), plan);
    }

    #[test]
    fn errors_name_the_array() {
        for (keys, expected) in [
            (r#""strict": true"#, "`tier` is missing"),
            (r#""tier": 1"#, "expected a tier's name"),
            (r#""tier": " ""#, "`tier` is empty"),
            (r#""tier": []"#, "`tier` is empty"),
            (r#""tier": ["hbm", "Cache"]"#, "cannot be interleaved"),
            (r#""tier": ["hbm", "dram"], "strict": true"#, "only a single tier"),
            (r#""tier": "hbm", "strikt": true"#, "did you mean `strict`"),
            (r#""tier": "hbm"}, {"name": "u", "tier": "hbm""#, "`name` is repeated"),
        ] {
            let text = format!(r#"{{"version": 1, "arrays": [{{"name": "u", {keys}}}]}}"#);
            let plan = json::parse::<File>(&text, "plan").and_then(|file| file.plan("plan"));
            let error = plan.unwrap_err().to_string();
            assert!(error.contains(expected) && error.contains("`u`"), "{error}");
        }
    }
}
