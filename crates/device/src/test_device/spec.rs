//! What a test device is like, and how that is written.

use imbrex_core::units::{self, bytes_in, nanoseconds_in};
use std::str::FromStr;
use std::time::Duration;

const MOST_DEVICES: u64 = 64;

/// What a test device is like. It parses from text such as `count=2,memory=64MiB`, in which the
/// keys are the fields' names. Times are at most a minute.
///
/// The device has three engines: one copies in, one copies out, and one runs kernels. Each does one
/// operation at a time, which takes as long as the model says, or as the host needs if that is more.
#[derive(Clone, Debug, PartialEq)]
pub struct TestSpec {
    /// How many such devices there are, from 1 (the default) to 64.
    pub count: usize,
    /// The bytes of memory in each. The default is 1 GiB.
    pub memory: u64,
    /// Picks the order of streams and of blocks.
    pub seed: u64,
    /// What every launch and copy takes, whatever its size: `latency=5us`.
    pub latency: Duration,
    /// Bytes a second, each way: `bandwidth=2GB/s`. The default is infinite.
    pub bandwidth: f64,
    /// The seconds that each thread adds to its launch: `thread=0.5ns`.
    pub thread: f64,
    /// Each operation first waits for a random part of this, so that streams overtake each other.
    pub jitter: Duration,
    /// With `run=off`, kernels take their time but do nothing, and new memory is zero.
    pub run: bool,
    /// With `log=on`, the device keeps a [`log`](super::TestDevice::take_log).
    pub log: bool,
}

impl Default for TestSpec {
    fn default() -> Self {
        Self {
            count: 1,
            memory: 1 << 30,
            seed: 0,
            latency: Duration::ZERO,
            bandwidth: f64::INFINITY,
            thread: 0.0,
            jitter: Duration::ZERO,
            run: true,
            log: false,
        }
    }
}

impl FromStr for TestSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut spec = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let lower = part.to_lowercase();
            let (key, value) = lower.split_once('=').unwrap_or((&lower, ""));
            let value = value.trim();
            let wants = |what: &str| format!("`{part}` needs {what}");
            let size = |value| quantity(value, bytes_in).filter(|&bytes| bytes >= 1.0);
            let time = || {
                let time = quantity(value, nanoseconds_in).map(|nanos| nanos / 1e9);
                let time = time.or((value == "0").then_some(0.0));
                time.filter(|&time| time <= 60.0).ok_or(wants("a time of up to 60s, such as 5us"))
            };
            let switch = || match value {
                "on" | "off" => Ok(value == "on"),
                _ => Err(wants("`on` or `off`")),
            };
            match key.trim() {
                "count" => {
                    let count = value.parse().ok().filter(|n| (1..=MOST_DEVICES).contains(n));
                    spec.count = count.ok_or(wants("a number from 1 to 64"))? as usize;
                }
                "memory" => spec.memory = size(value).ok_or(wants("a size such as 64MiB"))? as u64,
                "seed" => spec.seed = value.parse().map_err(|_| wants("a whole number"))?,
                "latency" => spec.latency = Duration::from_secs_f64(time()?),
                "bandwidth" => {
                    let rate = value.strip_suffix("/s").and_then(size);
                    spec.bandwidth = rate.ok_or(wants("a rate such as 2GB/s"))?;
                }
                "thread" => spec.thread = time()?,
                "jitter" => spec.jitter = Duration::from_secs_f64(time()?),
                "run" => spec.run = switch()?,
                "log" => spec.log = switch()?,
                _ => {
                    return Err(format!(
                        "the test device has no setting `{part}`; it has count, memory, seed, \
                         latency, bandwidth, thread, jitter, run and log"
                    ));
                }
            }
        }
        Ok(spec)
    }
}

fn quantity(text: &str, scale: fn(&str) -> Option<f64>) -> Option<f64> {
    let (number, unit) = units::split(text);
    Some(number? * scale(unit)?).filter(|value| (0.0..f64::INFINITY).contains(value))
}
