//! A profile as JSON.

use serde::{Deserialize, Serialize};

use super::{Object, Profile, Shares, close_gaps, merged};
use crate::Result;
use crate::json::Bytes;

/// So many fill about half of the largest file that can be read.
pub(super) const MOST_LIFETIMES: usize = 100_000;

#[derive(Serialize, Deserialize)]
pub(super) struct File {
    objects: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: String,
    bytes: Bytes,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lifetimes: Vec<[f64; 2]>,
    reads: u64,
    writes: u64,
    #[serde(default = "size_of_f64")]
    element_bytes: u32,
    threads: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    intensity: Option<f64>,
    #[serde(default)]
    shares: Shares,
    #[serde(default)]
    assumed: f64,
}

fn size_of_f64() -> u32 {
    8
}

impl File {
    /// Keeps at most `most` lifetimes, or one for each object if that is more.
    pub(super) fn of(profile: &Profile, most: usize) -> Self {
        let entry = |object: &Object| Entry {
            name: object.name.clone(),
            bytes: Bytes(object.bytes),
            lifetimes: merged(&object.lifetimes),
            reads: object.reads,
            writes: object.writes,
            element_bytes: object.element_bytes,
            threads: object.threads,
            intensity: object.intensity,
            shares: object.shares,
            assumed: object.assumed,
        };
        let mut objects = Vec::from_iter(profile.objects.iter().map(entry));
        let count: usize = objects.iter().map(|entry| entry.lifetimes.len()).sum();
        let pairs = objects.iter().flat_map(|entry| entry.lifetimes.windows(2));
        let mut gaps = Vec::from_iter(pairs.map(|pair| pair[1][0] - pair[0][1]));
        if let Some(last) = count.saturating_sub(most).min(gaps.len()).checked_sub(1) {
            let gap = *gaps.select_nth_unstable_by(last, f64::total_cmp).1;
            objects.iter_mut().for_each(|entry| close_gaps(&mut entry.lifetimes, gap));
        }
        Self { objects }
    }

    pub(super) fn profile(self, what: &str) -> Result<Profile> {
        let object = |entry: Entry| Object {
            name: entry.name,
            bytes: entry.bytes.0,
            lifetimes: entry.lifetimes,
            reads: entry.reads,
            writes: entry.writes,
            element_bytes: entry.element_bytes,
            threads: entry.threads,
            intensity: entry.intensity,
            shares: entry.shares,
            assumed: entry.assumed,
        };
        let mut profile = Profile { objects: self.objects.into_iter().map(object).collect() };
        profile.check(what)?;
        profile.objects.iter_mut().for_each(|object| object.lifetimes = merged(&object.lifetimes));
        Ok(profile)
    }
}

#[cfg(all(test, not(miri)))]
mod tests {
    use super::*;
    use crate::{Pattern, json};

    const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/profile-v1.json");

    fn with(keys: &str) -> Result<Profile> {
        let text = format!(
            r#"{{"version": 1, "objects": [{{"name": "u", "bytes": 8, "writes": 0, "threads": 1, {keys}}}]}}"#
        );
        json::parse::<File>(&text, "profile")?.profile("profile")
    }

    #[test]
    fn the_sample_reads_and_survives_saving() {
        let profile = Profile::load(SAMPLE).unwrap();
        let summary = |o: &Object| (o.bytes >> 30, o.pattern(), o.shares.kind(), o.lifetimes.len());
        assert_eq!(
            Vec::from_iter(profile.objects.iter().map(summary)),
            [
                (8, Pattern::Regular, "stencil", 0),
                (4, Pattern::Irregular, "gather", 1),
                (6, Pattern::Regular, "stream", 2)
            ]
        );
        let folder = tempfile::tempdir().unwrap();
        profile.save(folder.path().join("p.json")).unwrap();
        assert_eq!(Profile::load(folder.path().join("p.json")), Ok(profile));
    }

    #[test]
    fn lifetimes_are_sorted_and_merged() {
        let profile = with(r#""reads": 0, "lifetimes": [[5, 6], [1, 2], [0, 3], [3, 4], [8, 8]]"#);
        let object = &profile.unwrap().objects[0];
        assert_eq!(object.lifetimes, [[0.0, 4.0], [5.0, 6.0], [8.0, 8f64.next_up()]]);
        assert_eq!(object.shares.kind(), "untouched");
    }

    #[test]
    fn too_many_lifetimes_lose_their_shortest_gaps() {
        let profile =
            with(r#""reads": 0, "lifetimes": [[0, 1], [2, 3], [9, 10], [12, 13]]"#).unwrap();
        let kept = |most| File::of(&profile, most).objects.remove(0).lifetimes;
        assert_eq!(kept(4), profile.objects[0].lifetimes);
        assert_eq!(kept(2), [[0.0, 3.0], [9.0, 13.0]]);
        assert_eq!(kept(0), [[0.0, 13.0]]);
    }

    #[test]
    fn errors_name_the_object_and_the_key() {
        let twice =
            r#""reads": 0}, {"name": "u", "bytes": 1, "reads": 0, "writes": 0, "threads": 1"#;
        for (keys, expected) in [
            (r#""reads": -1"#, "`reads`"),
            (r#""reeds": 1"#, "did you mean `reads`"),
            (r#""reads": 1"#, "`shares` sum to 0.000"),
            (r#""reads": 1, "shares": {"stream": 0.5, "chase": 0.4}"#, "`shares` sum to 0.900"),
            (r#""reads": 1, "shares": {"stream": 1, "chase": -0.001}"#, "`chase` is -0.001"),
            (r#""reads": 1, "shares": {"steam": 1}"#, "did you mean `stream`"),
            (r#""reads": 0, "assumed": 80"#, "`assumed` is 80"),
            (r#""reads": 0, "intensity": -2"#, "`intensity` is -2"),
            (r#""reads": 0, "intensity": "NaN""#, "`intensity`"),
            (r#""reads": 0, "lifetimes": [[2, 1]]"#, "`lifetimes` has [2, 1], but it ends before"),
            (r#""reads": 0, "lifetimes": [[-1, 1]]"#, "`lifetimes` has [-1, 1]"),
            (r#""reads": 0, "lifetimes": [[1, 2, 3]]"#, "`lifetimes`"),
            (twice, "`name` is repeated"),
        ] {
            let error = with(keys).unwrap_err().to_string();
            assert!(error.contains(expected) && error.contains("`u`"), "{error}");
        }
    }
}
