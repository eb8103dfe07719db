//! The JSON of machine files, profiles and plans.
//!
//! A file is read in two passes. The first makes keys lower-case, drops each `note` and refuses a
//! repeated key, and its errors name the line. The version is checked next. The second pass fills
//! in the caller's type, and its errors name the entry and the key.
//!
//! The caller's types need neither `deny_unknown_fields` nor a `version` field. `what` is a bare
//! noun, such as `plan`.

mod quantity;
mod typed;

use std::fmt;
use std::path::Path;

use imbrex_core::file;
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Result};
pub(crate) use quantity::{Bandwidth, Bytes, Latency};

const VERSION: u32 = 1;
const MOST_BYTES: u64 = 16 << 20;

/// Reads a file. Errors start with `the {what} {path}`.
pub(crate) fn load<T: DeserializeOwned>(path: impl AsRef<Path>, what: &str) -> Result<T> {
    let what = format!("{what} {}", path.as_ref().display());
    let text = file::read_text(path.as_ref(), MOST_BYTES, "UTF-8");
    parse(&text.map_err(|why| Error::new(format!("the {what} {why}")))?, &what)
}

/// Reads a file's text. Errors start with `the {what}`.
pub(crate) fn parse<T: DeserializeOwned>(text: &str, what: &str) -> Result<T> {
    let refuse = |why: &str| Error::new(format!("the {what} {why}"));
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(refuse("is empty; it should be JSON that starts with {\"version\": 1"));
    }
    let Tidy(root) =
        serde_json::from_str(text).map_err(|why| refuse(&format!("is not valid JSON: {why}")))?;
    let Some(version) = root.get("version") else {
        return Err(refuse("has no version; it should start with {\"version\": 1"));
    };
    match version.as_f64() {
        Some(version) if version == f64::from(VERSION) => {}
        Some(version) if version > f64::from(VERSION) => {
            return Err(refuse(&format!(
                "has version {version}, which is newer than this imbrex reads ({VERSION}); \
                 upgrade imbrex"
            )));
        }
        _ => {
            return Err(refuse(
                "has a version that is not known; write \"version\": 1, with no quotes round the 1",
            ));
        }
    }
    typed::read(&root).map_err(|why| Error::new(format!("the {what}: {why}")))
}

/// Replaces a file, pretty-printed. The version is added, unless `body` has one.
pub(crate) fn save(path: impl AsRef<Path>, what: &str, body: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        #[serde(skip_serializing_if = "Option::is_none")]
        version: Option<u32>,
        #[serde(flatten)]
        body: T,
    }
    let path = path.as_ref();
    let refuse = |why: &dyn fmt::Display| {
        Error::new(format!("the {what} {} cannot be written: {why}", path.display()))
    };
    let bare = serde_json::to_value(body).map_err(|why| refuse(&why))?.get("version").is_none();
    let whole = Versioned { version: bare.then_some(VERSION), body };
    let text = serde_json::to_string_pretty(&whole).map_err(|why| refuse(&why))? + "\n";
    if text.len() as u64 > MOST_BYTES {
        return Err(refuse(&format!("it would pass the limit of {} MiB", MOST_BYTES >> 20)));
    }
    file::replace(path, |out| out.write_all(text.as_bytes())).map_err(|why| refuse(&why))
}

/// A value whose keys are lower-case and were each given once, without its notes.
struct Tidy(Value);

impl<'de> Deserialize<'de> for Tidy {
    fn deserialize<D: de::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Tidier).map(Self)
    }
}

struct Tidier;

impl<'de> de::Visitor<'de> for Tidier {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(Tidy(item)) = items.next_element()? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let key = key.trim().to_lowercase();
            if map.contains_key(&key) {
                return Err(de::Error::custom(format!("the key `{}` is repeated", brief(&key))));
            }
            let Tidy(value) = entries.next_value()?;
            if key != "note" {
                map.insert(key, value);
            }
        }
        Ok(map.into())
    }
}

/// A user's text, made short and printable for a message.
pub(crate) fn brief(text: &str) -> String {
    let start: String = text.chars().take(64).collect();
    format!("{}{}", start.escape_debug(), if start.len() < text.len() { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Shelf {
        items: Vec<Item>,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Item {
        name: String,
        count: Option<u32>,
    }

    fn shelf() -> Shelf {
        Shelf { items: vec![Item { name: "U \"x\"".into(), count: Some(1000) }] }
    }

    #[test]
    fn letter_case_of_keys_and_notes_make_no_difference() {
        let text = r#"{"Version": 1.0, "note": 1, "NOTE": [], "ITEMS":
            [{"Name": "U \"x\"", "count": 1e3, "note": {"a": 1}}]}"#;
        assert_eq!(parse(text, "shelf"), Ok(shelf()));
    }

    #[test]
    fn errors_name_the_line_or_the_entry() {
        let items = |items: &str| format!("{{\"version\": 1,\n\"items\": [{items}]}}");
        for (text, expected) in [
            (" \n".into(), "the shelf is empty"),
            ("[1]".into(), "has no version"),
            (r#"{"other": 1, "version": 2}"#.into(), "version 2, which is newer"),
            (r#"{"version": "1"}"#.into(), "write \"version\": 1"),
            ("[".repeat(100_000), "recursion limit"),
            (items("{},"), "trailing comma at line 2"),
            (items(r#"{"name": "a", "NAME": "b"}"#), "`name` is repeated at line 2"),
            (items(r#"{"name": "a"}, {}"#), "entry 2 of `items`: the key `name` is missing"),
            (
                items(r#"{"name": "a", "cont": 1}"#),
                "(`a`): unknown key `cont`; did you mean `count`",
            ),
            (items(r#"{"name": "a", "count": 1.5}"#), "`count` in entry 1 of `items` (`a`): "),
            (items(r#"{"name": "a", "count": -1}"#), "expected a whole number"),
            (items(r#"{"name": "a", "version": 1}"#), "unknown key `version`"),
            (items(r#"["a", 1]"#), "expected {...} with the keys name, count"),
        ] {
            let error = parse::<Shelf>(&text, "shelf").unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[cfg(not(miri))]
    #[test]
    fn a_saved_file_has_a_version_and_a_large_one_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("s.json");
        save(&path, "shelf", &shelf()).unwrap();
        assert_eq!(load(&path, "shelf"), Ok(shelf()));
        std::fs::File::create(&path).unwrap().set_len(MOST_BYTES + 1).unwrap();
        let error = load::<Shelf>(&path, "shelf").unwrap_err().to_string();
        assert!(error.ends_with("s.json is too large; the limit is 16 MiB"), "{error}");
    }
}
