//! Message priorities.

use serde::{Deserialize, Serialize};

/// How soon a message is sent and handled: the lower the number, the sooner.
///
/// Messages from one sender to one receiver keep their order only within one priority. No
/// priority waits for ever: every queue serves its oldest message now and then.
///
/// ```
/// # use imbrex_core as imbrex;
/// use imbrex::Priority;
///
/// // Send with one through `cx.with_priority` or `rt.with_priority`.
/// assert!(Priority(-5) < Priority::URGENT && Priority(-5).is_urgent());
/// assert!(Priority::NORMAL < Priority(3) && Priority(3) < Priority::BACKGROUND);
/// ```
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Priority(pub i64);

impl Priority {
    /// Ahead of ordinary messages. Every negative priority is urgent.
    pub const URGENT: Self = Self(-1);
    /// What a message has unless it asks for another.
    pub const NORMAL: Self = Self(0);
    /// Behind ordinary messages.
    pub const BACKGROUND: Self = Self(i64::MAX);

    /// Whether this goes ahead of ordinary messages.
    #[inline]
    pub fn is_urgent(self) -> bool {
        self < Self::NORMAL
    }
}
