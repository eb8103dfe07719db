//! A deserializer that reads nothing, and reports what a type asks of it.
//!
//! It follows a path into the type, notes the layer at the end, and stops there with an error. So
//! it has to make up only the values that come earlier in a tuple or a map.

use serde::de::value::{Error, StrDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error as _, Expected, MapAccess,
    SeqAccess, VariantAccess, Visitor,
};
use std::any::type_name;
use std::cell::Cell;

/// A made-up value may be refused or never end, so each attempt makes it of other variants.
const ATTEMPTS: usize = 16;
/// The most layers of a made-up value.
const DEEPEST: usize = 32;
/// The name under which a `Buf` asks for its bytes. What it expects is its element.
const BUF: &str = "imbrex::Buf";

type Names = &'static [&'static str];

/// The outermost layer of a type.
pub(super) enum Layer {
    Leaf(&'static str),
    Buf(String),
    Option,
    List,
    Array(usize),
    Map,
    /// A tuple and the contents of a variant have an empty `name`. `rust` tells types apart.
    Group {
        name: &'static str,
        rust: &'static str,
        parts: Parts,
    },
}

pub(super) enum Parts {
    Numbered(usize),
    Fields(Names),
    Variants(Names),
}

/// The layer of `T` that `path` leads to, if it can be reached.
pub(super) fn look<T: DeserializeOwned>(path: &[usize]) -> Option<Layer> {
    (0..ATTEMPTS).find_map(|attempt| {
        let found = Cell::new(None);
        let _ = T::deserialize(Probe { path: Some(path), attempt, depth: 0, found: &found });
        found.take()
    })
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// Without one, it makes up a value.
    path: Option<&'a [usize]>,
    attempt: usize,
    depth: usize,
    found: &'a Cell<Option<Layer>>,
}

impl Probe<'_> {
    /// Stops at the path's end. Before it, gives the place of the part that the path enters.
    fn arrive(self, layer: Layer) -> Result<Option<usize>, Error> {
        match self.path {
            Some([]) => self.found.set(Some(layer)),
            Some([place, ..]) => return Ok(Some(*place)),
            None if self.depth < DEEPEST => return Ok(None),
            None => {}
        }
        Err(Error::custom("the probe has stopped"))
    }

    fn group<T>(self, name: &'static str, parts: Parts) -> Result<Option<usize>, Error> {
        self.arrive(Layer::Group { name, rust: type_name::<T>(), parts })
    }

    fn part(self, place: usize) -> Self {
        match self.path {
            Some([next, rest @ ..]) if *next == place => Self { path: Some(rest), ..self },
            _ => Self { path: None, depth: self.depth + 1, ..self },
        }
    }
}

macro_rules! leaves {
    ($($ask:ident $name:literal $answer:ident($($value:expr)?);)*) => {$(
        fn $ask<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.arrive(Layer::Leaf($name))?;
            visitor.$answer($($value)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    // Numbers are 1, which suits those that must not be zero.
    leaves! {
        deserialize_bool "bool" visit_bool(false);
        deserialize_i8 "i8" visit_i8(1);
        deserialize_i16 "i16" visit_i16(1);
        deserialize_i32 "i32" visit_i32(1);
        deserialize_i64 "i64" visit_i64(1);
        deserialize_i128 "i128" visit_i128(1);
        deserialize_u8 "u8" visit_u8(1);
        deserialize_u16 "u16" visit_u16(1);
        deserialize_u32 "u32" visit_u32(1);
        deserialize_u64 "u64" visit_u64(1);
        deserialize_u128 "u128" visit_u128(1);
        deserialize_f32 "f32" visit_f32(1.0);
        deserialize_f64 "f64" visit_f64(1.0);
        deserialize_char "char" visit_char('1');
        deserialize_str "String" visit_str("1");
        deserialize_string "String" visit_str("1");
        deserialize_identifier "String" visit_str("1");
        deserialize_bytes "bytes" visit_bytes(&[]);
        deserialize_byte_buf "bytes" visit_bytes(&[]);
        deserialize_unit "()" visit_unit();
        deserialize_any "any" visit_unit();
        deserialize_ignored_any "any" visit_unit();
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.arrive(Layer::Option)? {
            Some(place) => visitor.visit_some(self.part(place)),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let len = self.arrive(Layer::List)?.map_or(0, |_| 1);
        visitor.visit_seq(Row(self, 0..len))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let len = self.arrive(Layer::Map)?.map_or(0, |_| 2);
        visitor.visit_map(Row(self, 0..len))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        if len > 0 && type_name::<V::Value>().starts_with('[') {
            self.arrive(Layer::Array(len))?;
        }
        self.deserialize_tuple_struct("", len, visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.arrive(Layer::Leaf(name))?;
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == BUF {
            self.arrive(Layer::Buf((&visitor as &dyn Expected).to_string()))?;
            // Its first variant holds the bytes themselves.
            return visitor.visit_newtype_struct(Self { attempt: 0, ..self });
        }
        self.group::<V::Value>(name, Parts::Numbered(1))?;
        visitor.visit_newtype_struct(self.part(0))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.group::<V::Value>(name, Parts::Numbered(len))?;
        visitor.visit_seq(Row(self, 0..len))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.group::<V::Value>(name, Parts::Fields(fields))? {
            // Most structs can be entered by a field's name, with no value made up.
            Some(place) if self.attempt == 0 => {
                visitor.visit_map(Named(self.part(place), fields[place]))
            }
            _ => visitor.visit_seq(Row(self, 0..fields.len())),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let place = self.group::<V::Value>(name, Parts::Variants(variants))?;
        let place = place.or(self.attempt.checked_rem(variants.len()));
        let place = place.ok_or_else(|| Error::custom("the enum has no variant"))?;
        visitor.visit_enum(Named(self.part(place), variants[place]))
    }
}

/// The parts of a layer that are still to come, in order.
struct Row<'a>(Probe<'a>, std::ops::Range<usize>);

impl<'de> SeqAccess<'de> for Row<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.1.next().map(|place| seed.deserialize(self.0.part(place))).transpose()
    }
}

impl<'de> MapAccess<'de> for Row<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.next_element_seed(seed)?.ok_or_else(|| Error::custom("the map has ended"))
    }
}

/// One field or variant, and its name.
struct Named<'a>(Probe<'a>, &'static str);

impl<'de> MapAccess<'de> for Named<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let name = Some(std::mem::take(&mut self.1)).filter(|name| !name.is_empty());
        name.map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.0)
    }
}

impl<'de, 'a> EnumAccess<'de> for Named<'a> {
    type Error = Error;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Probe<'a>), Error> {
        Ok((seed.deserialize(StrDeserializer::<Error>::new(self.1))?, self.0))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        self.arrive(Layer::Leaf("")).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.group::<S::Value>("", Parts::Numbered(1))?;
        seed.deserialize(self.part(0))
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple_struct("", len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}
