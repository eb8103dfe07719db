//! The records that a bundle is a row of.
//!
//! | Field | Bytes, little-endian | Present |
//! |---|---|---|
//! | the body's length, under the way and `HAS_PRIORITY` | 2 | always |
//! | worker, or a fence's count | 4 | always |
//! | priority | 8 | with `HAS_PRIORITY` |
//! | the far rank, and the count of direct frames | 2 × 4 | unless direct or a fence |
//! | body | its length | always |

use crate::{Frame, Lane};
use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Priority, Rank};

/// The longest body of a record.
pub(super) const SMALL: usize = 1 << 10;
pub(super) const LONGEST_HEADER: usize = 2 + 4 + 8 + 2 * 4;

const WAY_SHIFT: u32 = 14;
const HAS_PRIORITY: u16 = 1 << 13;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Record<'a> {
    pub(super) way: Way,
    pub(super) worker: u32,
    pub(super) priority: Priority,
    pub(super) body: &'a [u8],
}

/// `after` is how many frames the source had sent the destination directly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    Direct,
    /// Not a frame. In place of a worker it has how many frames were relayed before it.
    Fence,
    ToRelay {
        to: Rank,
        after: u32,
    },
    FromRelay {
        from: Rank,
        after: u32,
    },
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub(super) fn write(&self, bundle: &mut Bytes) {
        let (way, far) = match self.way {
            Way::Direct => (0, None),
            Way::Fence => (1, None),
            Way::ToRelay { to, after } => (2, Some([to, after])),
            Way::FromRelay { from, after } => (3, Some([from, after])),
        };
        let has_priority = self.priority != Priority::NORMAL;
        let flags = way << WAY_SHIFT | if has_priority { HAS_PRIORITY } else { 0 };
        let mut fixed = [0; 6];
        fixed[..2].copy_from_slice(&(flags | self.body.len() as u16).to_le_bytes());
        fixed[2..].copy_from_slice(&self.worker.to_le_bytes());
        bundle.extend_from_slice(&fixed);
        if has_priority {
            bundle.extend_from_slice(&self.priority.0.to_le_bytes());
        }
        if let Some(far) = far {
            bundle.extend_from_slice(far.map(u32::to_le_bytes).as_flattened());
        }
        bundle.extend_from_slice(self.body);
    }

    /// Reads what `write` wrote, from the front of `rest`.
    #[inline]
    pub(super) fn read(rest: &mut &'a [u8]) -> Self {
        let flags = u16::from_le_bytes(pop(rest));
        let worker = u32::from_le_bytes(pop(rest));
        let priority = match flags & HAS_PRIORITY {
            0 => Priority::NORMAL,
            _ => Priority(i64::from_le_bytes(pop(rest))),
        };
        let mut word = || u32::from_le_bytes(pop(rest));
        let way = match flags >> WAY_SHIFT {
            0 => Way::Direct,
            1 => Way::Fence,
            2 => Way::ToRelay { to: word(), after: word() },
            _ => Way::FromRelay { from: word(), after: word() },
        };
        let len = usize::from(flags & (HAS_PRIORITY - 1));
        let body = rest.split_off(..len).expect("a bundle holds whole records");
        Self { way, worker, priority, body }
    }

    #[inline]
    pub(super) fn to_frame(self) -> Frame {
        let parcel = Parcel { body: Bytes::copy_of(self.body), bulk: Vec::new() };
        Frame { worker: self.worker, lane: Lane::Data(self.priority), parcel }
    }
}

#[inline]
fn pop<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_first_chunk().expect("a bundle holds whole records");
    *bytes = rest;
    *first
}

#[cfg(all(test, not(loom), not(miri)))]
#[test]
fn fuzz_bundles() {
    let mut sample = Bytes::default();
    let far = [Way::ToRelay { to: 2, after: 3 }, Way::FromRelay { from: 4, after: 5 }];
    for (way, priority) in [Way::Direct, Way::Fence].into_iter().chain(far).zip(-1..) {
        Record { way, worker: 1, priority: Priority(priority), body: b"body" }.write(&mut sample);
    }
    imbrex_fuzz::fuzz("bundle", &[&*sample], 1000, |mut rest, _| {
        let read_all = || {
            while !rest.is_empty() {
                let (record, mut again) = (Record::read(&mut rest), Bytes::default());
                record.write(&mut again);
                assert_eq!(Record::read(&mut &*again), record);
            }
        };
        imbrex_fuzz::unless_stopped("a bundle holds whole records", read_all).is_some()
    });
}
