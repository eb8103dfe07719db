//! A type's structure as text, by which separately built programs see that their types agree.
//!
//! It has the names that serde gives to types, fields and variants, and no path of a module or a
//! crate. Plain data shows serde nothing, so the elements of a `Buf` have only a name and a size.

mod probe;

use probe::{Layer, Parts};
use serde::de::DeserializeOwned;

/// Describes `T`, as in `Hit { at: [f32; 3], tags: [String], kind: Kind { Noise, Track(u32) } }`.
///
/// A part that lies behind a value which cannot be made up, such as one that is checked as it is
/// read, is shown as `?`.
pub(crate) fn of<T: DeserializeOwned>() -> String {
    Walk { look: probe::look::<T>, path: Vec::new(), within: Vec::new() }.describe()
}

/// `type_name`'s text without its paths.
fn bare(name: &str) -> String {
    let pieces: Vec<_> = name.split("::").collect();
    let (last, before) = pieces.split_last().unwrap_or((&"", &[]));
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    before.iter().map(|piece| piece.trim_end_matches(is_name)).chain([*last]).collect()
}

struct Walk {
    look: fn(&[usize]) -> Option<Layer>,
    /// Which part to enter at each layer, to get to the one being described.
    path: Vec<usize>,
    /// The named types that the path leads through.
    within: Vec<&'static str>,
}

impl Walk {
    fn part(&mut self, place: usize) -> String {
        self.path.push(place);
        let text = self.describe();
        self.path.pop();
        text
    }

    fn list(&mut self, len: usize, mut label: impl FnMut(usize) -> String) -> String {
        (0..len).map(|place| label(place) + &self.part(place)).collect::<Vec<_>>().join(", ")
    }

    fn describe(&mut self) -> String {
        match (self.look)(&self.path) {
            None => "?".into(),
            Some(Layer::Leaf(name)) => name.into(),
            Some(Layer::Buf(element)) => format!("Buf<{}>", bare(&element)),
            Some(Layer::Option) => format!("Option<{}>", self.part(0)),
            Some(Layer::List) => format!("[{}]", self.part(0)),
            Some(Layer::Array(len)) => format!("[{}; {len}]", self.part(0)),
            Some(Layer::Map) => format!("Map<{}, {}>", self.part(0), self.part(1)),
            Some(Layer::Group { name: "", parts, .. }) => self.parts(parts),
            Some(Layer::Group { name, rust, .. }) if self.within.contains(&rust) => name.into(),
            Some(Layer::Group { name, rust, parts }) => {
                self.within.push(rust);
                let parts = self.parts(parts);
                self.within.pop();
                format!("{name}{parts}")
            }
        }
    }

    fn parts(&mut self, parts: Parts) -> String {
        match parts {
            Parts::Numbered(len) => format!("({})", self.list(len, |_| String::new())),
            Parts::Fields(names) => {
                format!(" {{ {} }}", self.list(names.len(), |place| format!("{}: ", names[place])))
            }
            Parts::Variants(names) => {
                format!(" {{ {} }}", self.list(names.len(), |place| names[place].into()))
            }
        }
    }
}

#[cfg(test)]
#[allow(dead_code)]
mod tests {
    use super::*;
    use imbrex_core::Buf;
    use serde::Deserialize;
    use std::collections::HashMap;
    use std::num::NonZeroU8;

    #[derive(Deserialize)]
    enum Kind<T> {
        Noise,
        Track(T),
        Pair(u8, bool),
        Jet { width: f32 },
    }

    #[test]
    fn every_layer_is_shown() {
        #[derive(Deserialize)]
        struct Hit {
            at: [[f32; 3]; 2],
            tags: HashMap<String, Vec<(char, i128)>>,
            kind: Option<Kind<Kind<()>>>,
        }
        let kind = |track| {
            format!("Kind {{ Noise, Track({track}), Pair(u8, bool), Jet {{ width: f32 }} }}")
        };
        let kind = kind(kind("()".into()));
        let fields = "at: [[f32; 3]; 2], tags: Map<String, [(char, i128)]>";
        assert_eq!(of::<Hit>(), format!("Hit {{ {fields}, kind: Option<{kind}> }}"));
    }

    #[test]
    fn a_buf_shows_its_element_without_paths() {
        let text = of::<(Buf<f64>, Option<Buf<[std::num::Wrapping<u8>; 3]>>)>();
        assert_eq!(text, "(Buf<f64, 8 B each>, Option<Buf<[Wrapping<u8>; 3], 3 B each>>)");
    }

    #[test]
    fn a_recursive_type_ends_and_hides_nothing_after_it() {
        #[derive(Deserialize)]
        enum Tree {
            Fork(Box<Tree>, Box<Tree>),
            Leaf(Buf<u8>, NonZeroU8),
        }
        let tree = "Tree { Fork(Tree, Tree), Leaf(Buf<u8, 1 B each>, u8) }";
        assert_eq!(of::<(Tree, u16)>(), format!("({tree}, u16)"));
    }

    #[test]
    fn a_checked_value_hides_only_the_rest_of_its_tuple() {
        #[derive(Deserialize)]
        #[serde(try_from = "u64")]
        struct Never(u8);
        impl TryFrom<u64> for Never {
            type Error = &'static str;
            fn try_from(_: u64) -> Result<Self, Self::Error> {
                Err("out of range")
            }
        }
        #[derive(Deserialize)]
        struct Record {
            pair: (Never, u8),
            last: i8,
        }
        assert_eq!(of::<Record>(), "Record { pair: (u64, ?), last: i8 }");
    }
}
