//! The description of an emulated link, and its text form.

use crate::NetError;
use imbrex_core::hint;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

const EXAMPLE: &str = "latency=50us,bandwidth=1GB/s";
const LONGEST_LATENCY: Duration = Duration::from_secs(3600);

/// Units and their sizes.
type Units = [(&'static str, f64)];
/// In nanoseconds.
const TIMES: &Units = &[("s", 1e9), ("ms", 1e6), ("us", 1e3), ("ns", 1.0)];
/// In bytes per second.
const RATES: &Units = &[
    ("GB/s", 1e9),
    ("MB/s", 1e6),
    ("kB/s", 1e3),
    ("B/s", 1.0),
    ("GiB/s", (1 << 30) as f64),
    ("MiB/s", (1 << 20) as f64),
    ("KiB/s", (1 << 10) as f64),
    ("Gbit/s", 1e9 / 8.0),
    ("Mbit/s", 1e6 / 8.0),
    ("kbit/s", 1e3 / 8.0),
];

/// The speed of an emulated link.
///
/// As text it is `latency=50us,bandwidth=1GB/s`, or either half alone. Times are in `ns`, `us`
/// (or `µs`), `ms` or `s`. Rates are in `B/s`, `kB/s`, `MB/s`, `GB/s`, `KiB/s`, `MiB/s`, `GiB/s`,
/// `kbit/s`, `Mbit/s` or `Gbit/s`. Letter case is free, except that spellings such as `Gb/s`,
/// which some write for bits and some for bytes, are refused.
///
/// With `ranks-per-node=4`, each four consecutive ranks are a node. They share one outgoing link,
/// and what they send each other skips it. Transfers that are on a link at once share it equally.
///
/// As on a real link, a rank has about 4 MiB of data under way to another at most, so a pair gets
/// no more than that per round trip.
///
/// ```
/// let link: imbrex_net::LinkSpec = "bandwidth = 8 Gbit/s, latency = 0.05 ms".parse()?;
/// assert_eq!(link.to_string(), "latency=50us,bandwidth=1GB/s");
/// # Ok::<(), imbrex_net::NetError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct LinkSpec {
    /// The one-way delay: at most an hour.
    pub latency: Duration,
    /// The bytes per second that each node can send: at least 1, or `None` for no limit.
    pub bandwidth: Option<f64>,
    /// How many consecutive ranks share one outgoing link: at least 1.
    pub ranks_per_node: u32,
}

impl Default for LinkSpec {
    fn default() -> Self {
        Self { latency: Duration::ZERO, bandwidth: None, ranks_per_node: 1 }
    }
}

impl LinkSpec {
    /// Checks the limits of the fields. Parsing does so already.
    pub fn check(&self) -> Result<(), NetError> {
        if self.latency > LONGEST_LATENCY {
            return Err(NetError("a link's latency can be at most an hour (3600s)".into()));
        }
        if self.ranks_per_node == 0 {
            return Err(NetError("a link's ranks-per-node must be at least 1".into()));
        }
        match self.bandwidth {
            Some(rate) if !(rate >= 1.0 && rate.is_finite()) => Err(NetError(format!(
                "a link's bandwidth must be finite and at least 1B/s, not {rate}B/s; \
                 leave it out for no limit"
            ))),
            _ => Ok(()),
        }
    }
}

impl FromStr for LinkSpec {
    type Err = NetError;

    fn from_str(text: &str) -> Result<Self, NetError> {
        let spec = parse(text).map_err(|why| NetError(format!("in the link {text:?}: {why}")))?;
        spec.check().map(|()| spec)
    }
}

fn parse(text: &str) -> Result<LinkSpec, String> {
    let (mut latency, mut bandwidth, mut ranks) = (None, None, None);
    let settings = text.trim_start_matches('\u{feff}').split([',', ';', '\n']).map(str::trim);
    for setting in settings.filter(|setting| !setting.is_empty()) {
        let Some((key, value)) = setting.split_once('=').filter(|(_, rest)| !rest.contains('='))
        else {
            return Err(format!("`{setting}` is not one key=value; write it like {EXAMPLE}"));
        };
        let (key, value) = (key.trim().to_lowercase().replace('_', "-"), value.trim());
        let is_repeated = match key.as_str() {
            "latency" => latency.replace(quantity(&key, value, TIMES)?).is_some(),
            "bandwidth" => bandwidth.replace(quantity(&key, value, RATES)?).is_some(),
            "ranks-per-node" => ranks.replace(count(&key, value)?).is_some(),
            _ => return Err(unknown("key", &key, &["latency", "bandwidth", "ranks-per-node"])),
        };
        if is_repeated {
            return Err(format!("{key} is given twice; keep one"));
        }
    }
    if latency.is_none() && bandwidth.is_none() && ranks.is_none() {
        return Err(format!("there is no latency or bandwidth; write it like {EXAMPLE}"));
    }
    let latency = Duration::from_nanos(latency.unwrap_or(0.0).round() as u64);
    Ok(LinkSpec { latency, bandwidth, ranks_per_node: ranks.unwrap_or(1) })
}

fn count(key: &str, text: &str) -> Result<u32, String> {
    let most = u32::MAX;
    let fix = || format!("{key} needs a whole number from 1 to {most}, as in {key}=4");
    text.parse().ok().filter(|&count| count > 0).ok_or_else(fix)
}

/// Reads a number and one of `units`.
fn quantity(key: &str, text: &str, units: &Units) -> Result<f64, String> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && !".eE+-".contains(c));
    let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
    let Some(number) = number.parse::<f64>().ok().filter(|number| *number >= 0.0) else {
        return Err(format!("{key} needs a number that is not negative, as in {EXAMPLE}"));
    };
    let unit: String = unit.split_whitespace().collect();
    // The micro sign and the Greek letter look alike.
    let folded = unit.to_lowercase().replace(['\u{b5}', '\u{3bc}'], "u");
    let names: Vec<&str> = units.iter().map(|&(name, _)| name).collect();
    match units.iter().find(|(name, _)| name.eq_ignore_ascii_case(&folded)) {
        Some((name, _)) if *name != unit && name.replace('B', "b") == unit => {
            Err(format!("`{unit}` could be bits or bytes; write {name} for bytes, or use Mbit/s"))
        }
        Some((_, size)) => Ok(number * size),
        None if unit.is_empty() && number == 0.0 => Ok(0.0),
        None if unit.is_empty() => Err(format!("{key} needs a unit: {}", names.join(", "))),
        None => Err(unknown("unit", &unit, &names)),
    }
}

fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    // "Gbps" means Gbit/s, though it looks more like GB/s.
    let meant = hint::likest(&word.replace("bps", "bit/s"), known.iter().copied(), 0.6);
    let hint = meant.map(|at| format!(" (did you mean `{}`?)", known[at])).unwrap_or_default();
    format!("`{word}` is not a {what}{hint}; the {what}s are {}", known.join(", "))
}

impl fmt::Display for LinkSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "latency={}", shortest(self.latency.as_nanos() as f64, TIMES))?;
        if let Some(rate) = self.bandwidth {
            write!(f, ",bandwidth={}", shortest(rate, RATES))?;
        }
        if self.ranks_per_node != 1 {
            write!(f, ",ranks-per-node={}", self.ranks_per_node)?;
        }
        Ok(())
    }
}

/// `value` in the unit that needs the fewest digits and reads back exactly.
fn shortest(value: f64, units: &Units) -> String {
    let exact = units.iter().filter(|(_, size)| value / size * size == value || *size == 1.0);
    let written = exact.map(|(name, size)| ((value / size).to_string(), name));
    let (number, name) = written.min_by_key(|(number, _)| number.len()).expect("one unit is 1");
    number + name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read_and_written_back() {
        let cases = [
            ("latency=50us,bandwidth=1GB/s", 50_000, Some(1e9)),
            ("\u{feff} BANDWIDTH = 2 gb/s ; Latency = 1.5 MS\r\n", 1_500_000, Some(2e9)),
            ("latency=3\u{b5}s,", 3000, None),
            ("latency=3\u{3bc}s", 3000, None),
            ("latency=0", 0, None),
            ("latency=1e-3s", 1_000_000, None),
            ("latency=1234567ns,bandwidth=1.1kB/s", 1_234_567, Some(1.1 * 1e3)),
            ("bandwidth=30Mbit/s", 0, Some(3.75e6)),
            ("bandwidth=3KiB/s", 0, Some(3072.0)),
        ];
        for (text, nanos, bandwidth) in cases {
            let spec =
                LinkSpec { latency: Duration::from_nanos(nanos), bandwidth, ranks_per_node: 1 };
            assert_eq!(text.parse(), Ok(spec.clone()), "{text}");
            assert_eq!(spec.to_string().parse(), Ok(spec));
        }
        let shared: LinkSpec = " Ranks_Per_Node = 4, bandwidth=1GB/s".parse().unwrap();
        assert_eq!(shared.to_string(), "latency=0s,bandwidth=1GB/s,ranks-per-node=4");
        assert_eq!(shared.to_string().parse(), Ok(shared));
    }

    #[test]
    fn a_mistake_is_named_with_its_fix() {
        let cases = [
            ("", EXAMPLE),
            ("50us", "not one key=value"),
            ("latency=1us bandwidth=1GB/s", EXAMPLE),
            ("latancy=1us", "did you mean `latency`"),
            ("bandwith=1GB/s", "did you mean `bandwidth`"),
            ("bandwidth=1Gbps", "did you mean `Gbit/s`"),
            ("bandwidth=1MB", "did you mean `MB/s`"),
            ("latency=1usec", "did you mean `us`"),
            ("bandwidth=1Gb/s", "bits or bytes"),
            ("latency=1,5ms", "needs a unit"),
            ("latency=-1us", "not negative"),
            ("bandwidth=NaN", "needs a number"),
            ("latency=1us,latency=2us", "twice"),
            ("ranks-per-node=0", "from 1 to"),
            ("ranks-per-node=2.5", "whole number"),
            ("ranks-per-node=2,ranks-per-node=2", "twice"),
            ("ranks=2", "did you mean `ranks-per-node`"),
            ("latency=1e99s", "at most an hour"),
            ("bandwidth=0GB/s", "leave it out"),
            ("bandwidth=1e999GB/s", "finite"),
        ];
        for (text, fix) in cases {
            let error = text.parse::<LinkSpec>().unwrap_err().to_string();
            assert!(error.contains(fix), "{text}: {error}");
        }
    }
}
