//! Fills in a type from a JSON value, and says where in the value a mistake lies.

use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};
use serde_json::Value;

use super::brief;
use crate::error::suggest;

pub(super) fn read<T: DeserializeOwned>(root: &Value) -> Result<T, Mistake> {
    T::deserialize(At { value: root, step: Step::Root })
}

#[derive(Debug)]
pub(super) struct Mistake {
    why: String,
    /// Such as "`capacity` in entry 2 of `tiers`". It grows as the error travels outwards.
    place: String,
    /// Whether `place` ends with an entry, whose list is yet to be named.
    in_entry: bool,
    /// That entry's `name`.
    name: Option<String>,
}

impl Mistake {
    fn within(mut self, at: At) -> Self {
        let step = match at.step {
            Step::Root => return self,
            Step::Key(key) => format!("`{}`", brief(key)),
            Step::Entry(index) => format!("entry {}", index + 1),
        };
        if !self.place.is_empty() {
            self.place += if self.in_entry { " of " } else { " in " };
        }
        self.place += &step;
        self.place.extend(self.name.take().map(|name| format!(" (`{name}`)")));
        self.in_entry = matches!(at.step, Step::Entry(_));
        self.name = at.value["name"].as_str().filter(|_| self.in_entry).map(brief);
        self
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.place, if self.place.is_empty() { "" } else { ": " }, self.why)
    }
}

impl std::error::Error for Mistake {}

impl de::Error for Mistake {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Self { why: why.to_string(), place: String::new(), in_entry: false, name: None }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Str(text) => format!("the text \"{}\"", brief(text)),
            Unexpected::Unit => "null".into(),
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "{...}".into(),
            other => other.to_string(),
        };
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "u32" => "a whole number from 0 to 2^32 - 1",
            "u64" | "usize" => "a whole number from 0 to 2^64 - 1",
            "f64" => "a number",
            "a boolean" => "true or false",
            "a string" => "text in quotes",
            "a sequence" => "a list in [...]",
            other => other,
        };
        Self::custom(format!("expected {expected}, but found {found}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing"))
    }
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Root,
    Key(&'a str),
    Entry(usize),
}

/// A value, and how it is reached from the one that holds it.
#[derive(Clone, Copy)]
struct At<'a> {
    value: &'a Value,
    step: Step<'a>,
}

impl<'a> At<'a> {
    /// `keys` are those that an object may have, if they are known.
    fn visit<V: Visitor<'a>>(self, keys: Option<&[&str]>, to: V) -> Result<V::Value, Mistake> {
        let refuse = |why: String| Err(de::Error::custom(why));
        match (self.value, keys) {
            (Value::Object(map), _) => {
                let known = |key: &str| keys.is_none_or(|keys| keys.contains(&key));
                let version = |key: &str| key == "version" && matches!(self.step, Step::Root);
                if let Some(key) = map.keys().find(|key| !known(key) && !version(key)) {
                    let (key, keys) = (brief(key), keys.unwrap_or_default().iter().copied());
                    return refuse(format!("unknown key `{key}`{}", suggest(&key, keys)));
                }
                let entries = map.iter().filter(|(key, _)| known(key));
                let at =
                    |(key, value): (&'a String, _)| (&**key, At { value, step: Step::Key(key) });
                to.visit_map(MapDeserializer::new(entries.map(at)))
            }
            (_, Some(keys)) => {
                refuse(format!("expected {{...}} with the keys {}", keys.join(", ")))
            }
            (Value::Array(list), _) => {
                let at = |(index, value)| At { value, step: Step::Entry(index) };
                let list = SeqDeserializer::new(list.iter().enumerate().map(at));
                de::Deserializer::deserialize_any(list, to)
            }
            (Value::Null, _) => to.visit_unit(),
            (Value::Bool(value), _) => to.visit_bool(*value),
            (Value::String(text), _) => to.visit_borrowed_str(text),
            (Value::Number(number), _) => {
                let real = number.as_f64().unwrap_or(f64::NAN);
                // `1e9` and `4.0` are whole numbers too.
                let whole = (real as u64 as f64 == real && real < 1e19).then_some(real as u64);
                match (number.as_u64().or(whole), number.as_i64()) {
                    (Some(whole), _) => to.visit_u64(whole),
                    (_, Some(negative)) => to.visit_i64(negative),
                    _ => to.visit_f64(real),
                }
            }
        }
    }
}

impl<'a> IntoDeserializer<'a, Mistake> for At<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> de::Deserializer<'a> for At<'a> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'a>>(self, to: V) -> Result<V::Value, Mistake> {
        self.visit(None, to).map_err(|mistake| mistake.within(self))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        to: V,
    ) -> Result<V::Value, Mistake> {
        self.visit(Some(keys), to).map_err(|mistake| mistake.within(self))
    }

    fn deserialize_option<V: Visitor<'a>>(self, to: V) -> Result<V::Value, Mistake> {
        if self.value.is_null() { to.visit_none() } else { to.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        to: V,
    ) -> Result<V::Value, Mistake> {
        to.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map enum identifier ignored_any
    }
}
