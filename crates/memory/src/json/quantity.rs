//! Quantities in a file: plain numbers, or text with a unit. None is negative.

use std::fmt;

use imbrex_core::units;
use serde::de::{self, Deserialize, Deserializer};
use serde::{Serialize, Serializer};

use super::brief;

/// A size. `16GB` is decimal and `16GiB` binary. It is written exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Bytes(pub(crate) u64);

/// Bytes per second, such as `77GB/s`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bandwidth(pub(crate) f64);

/// Seconds. In a file, a plain number is in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Latency(pub(crate) f64);

fn bytes_in(unit: &str) -> Option<f64> {
    // `Gb` means bits to some people and bytes to others. `gb` can only be `GB` in lower case.
    let is_unclear = unit.ends_with('b') && unit.starts_with(char::is_uppercase);
    units::bytes_in(unit).filter(|_| !is_unclear)
}

/// Reads one kind of quantity, in the unit of its plain numbers.
struct Quantity<T> {
    expected: &'static str,
    unit: fn(&str) -> Option<f64>,
    whole: fn(u64) -> T,
    real: fn(f64) -> T,
}

impl<T> de::Visitor<'_> for Quantity<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_u64<E>(self, value: u64) -> Result<T, E> {
        Ok((self.whole)(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        match value {
            0.0..1e19 => Ok((self.real)(value)),
            ..0.0 => Err(E::custom(format!("it is negative; write {}", self.expected))),
            _ => Err(E::custom(format!("it is too large; write {}", self.expected))),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        let text = text.trim();
        let (number, unit) = units::split(text);
        let scale = if unit.is_empty() { Some(1.0) } else { (self.unit)(unit) };
        match (number, scale) {
            (Some(number), Some(scale)) => self.visit_f64(number * scale),
            _ => {
                Err(E::custom(format!("cannot read \"{}\"; write {}", brief(text), self.expected)))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Quantity {
            expected: "a number of bytes, or a size such as \"16GiB\" or \"1.5GB\"",
            unit: bytes_in,
            whole: Self,
            real: |bytes| Self(bytes.round() as u64),
        })
    }
}

impl<'de> Deserialize<'de> for Bandwidth {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Quantity {
            expected: "a number of bytes per second, or a rate such as \"77GB/s\"",
            unit: |unit| bytes_in(unit.strip_suffix("/s").or(unit.strip_suffix("/S"))?),
            whole: |rate| Self(rate as f64),
            real: Self,
        })
    }
}

impl<'de> Deserialize<'de> for Latency {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Quantity {
            expected: "a number of nanoseconds, or a time such as \"130ns\"",
            unit: units::nanoseconds_in,
            whole: |time| Self(time as f64 / 1e9),
            real: |time| Self(time / 1e9),
        })
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
        match units.iter().find(|(bits, _)| self.0 > 0 && self.0.trailing_zeros() >= *bits) {
            Some((bits, unit)) => to.collect_str(&format_args!("{}{unit}", self.0 >> bits)),
            None => to.serialize_u64(self.0),
        }
    }
}

impl Serialize for Bandwidth {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{}GB/s", (self.0 / 1e3).round() / 1e6))
    }
}

impl Serialize for Latency {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{}ns", (self.0 * 1e12).round() / 1e3))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{from_str, to_string};

    #[test]
    fn units_are_read_or_refused() {
        for text in ["2048", "2.048e3", r#"" 2 KiB ""#, r#""2kib""#, r#""2.048KB""#, r#""2048""#] {
            assert_eq!(from_str::<Bytes>(text).unwrap(), Bytes(2048), "{text}");
        }
        for text in ["-1", "1e30", r#""16G""#, r#""16Gb""#, r#""1,5GB""#, r#""NaN B""#, r#""GB""#] {
            assert!(from_str::<Bytes>(text).unwrap_err().to_string().contains("16GiB"), "{text}");
        }
        assert_eq!(from_str::<Bandwidth>(r#""77 gb/s""#).unwrap(), Bandwidth(77e9));
        assert!(from_str::<Bandwidth>(r#""77Gb/s""#).is_err());
        assert!(from_str::<Bandwidth>(r#""77GB""#).is_err());
        for text in ["250", r#""250ns""#, r#""0.25µs""#] {
            assert_eq!(from_str::<Latency>(text).unwrap(), Latency(250e-9));
        }
    }

    #[test]
    fn sizes_are_written_exactly() {
        for bytes in [0, 1, 1025, 3 << 20, (5 << 40) + 1024, u64::MAX].map(Bytes) {
            assert_eq!(from_str::<Bytes>(&to_string(&bytes).unwrap()).unwrap(), bytes);
        }
    }
}
