//! A point in time that a real clock or a virtual one can supply.

use std::ops::{Add, Sub};
use std::time::{Duration, Instant};

/// Nanoseconds since the job's clock started. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    /// Reads the real clock that started at `origin`.
    #[inline]
    pub fn since(origin: Instant) -> Self {
        Self(0) + origin.elapsed()
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
