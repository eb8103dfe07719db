//! One event of a Chrome trace, with its fields still as text.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub(super) struct Event<'a> {
    pub(super) ph: char,
    #[serde(borrow, default)]
    pub(super) name: Cow<'a, str>,
    #[serde(borrow, default)]
    pub(super) cat: Cow<'a, str>,
    #[serde(borrow)]
    pid: Option<&'a RawValue>,
    tid: Option<&'a RawValue>,
    ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    args: Option<&'a RawValue>,
}

impl<'a> Event<'a> {
    /// Its process, which some tools give as a name.
    pub(super) fn process(&self) -> &'a str {
        self.pid.map_or("0", unquoted)
    }

    /// Its thread, likewise.
    pub(super) fn thread(&self) -> &'a str {
        self.tid.map_or("0", unquoted)
    }

    /// Its time in nanoseconds.
    pub(super) fn at(&self) -> Option<u64> {
        nanos(unquoted(self.ts?))
    }

    /// Its beginning and end in nanoseconds.
    pub(super) fn stretch(&self) -> Option<(u64, u64)> {
        let begin = self.at()?;
        Some((begin, begin.checked_add(nanos(unquoted(self.dur?))?)?))
    }

    pub(super) fn id(&self) -> Option<u64> {
        u64::from_str_radix(unquoted(self.id?).strip_prefix("0x")?, 16).ok()
    }

    pub(super) fn args<T: Deserialize<'a>>(&self) -> Option<T> {
        serde_json::from_str(self.args.map_or("{}", RawValue::get)).ok()
    }
}

fn unquoted(value: &RawValue) -> &str {
    value.get().trim_matches('"')
}

/// Microseconds as nanoseconds. Up to three decimals are read exactly, which a double cannot do.
pub(super) fn nanos(micros: &str) -> Option<u64> {
    let (whole, decimals) = micros.split_once('.').unwrap_or((micros, "0"));
    if let (Ok(whole), Ok(part), places @ 1..=3) =
        (whole.parse::<u64>(), decimals.parse::<u64>(), decimals.len() as u32)
    {
        return whole.checked_mul(1000)?.checked_add(part * 10_u64.pow(3 - places));
    }
    let nanos = (micros.parse::<f64>().ok()? * 1000.0).round();
    (0.0..u64::MAX as f64).contains(&nanos).then_some(nanos as u64)
}
