//! How frames begin.
//!
//! Calls and inputs have heads that are written by hand, since serde would take a fifth of a small
//! message's journey over them. An input's head is kept short, so that a small one fills one line
//! of the ring between ranks.

use crate::array::{ArrayId, Ordinal};
use crate::letter::Target;
use crate::roster::WorkerId;
use imbrex_core::{Bytes, Priority};

/// A frame's first byte. After `NOTE` comes an encoded `Note`.
const CALL: u8 = 0;
const INPUT: u8 = 1;
pub(super) const NOTE: u8 = 2;

/// A `Target` and a letter follow.
pub(super) struct CallHead {
    pub(super) origin: WorkerId,
    pub(super) epoch: u64,
    pub(super) priority: Priority,
}

impl CallHead {
    pub(super) const LEN: usize = 21;

    #[inline(always)]
    pub(super) fn to_body(&self, target: Target) -> Bytes {
        let (mut body, target) = (Bytes::scratch(256), target.to_bytes());
        let bytes = &mut body.make_mut()[..Self::LEN + size_of_val(&target)];
        bytes[0] = CALL;
        bytes[1..5].copy_from_slice(&self.origin.to_le_bytes());
        bytes[5..13].copy_from_slice(&self.epoch.to_le_bytes());
        bytes[13..Self::LEN].copy_from_slice(&self.priority.0.to_le_bytes());
        bytes[Self::LEN..].copy_from_slice(target.as_flattened());
        body.truncate(Self::LEN + size_of_val(&target));
        body
    }

    #[inline(always)]
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let (origin, rest) = body.strip_prefix(&[CALL])?.split_first_chunk()?;
        let (epoch, rest) = rest.split_first_chunk()?;
        let priority = Priority(i64::from_le_bytes(*rest.first_chunk()?));
        Some(Self {
            origin: u32::from_le_bytes(*origin),
            epoch: u64::from_le_bytes(*epoch),
            priority,
        })
    }
}

/// The value follows. `tag` stands for its type.
#[derive(Debug, PartialEq)]
pub(crate) struct InputHead<'a> {
    pub(crate) array: ArrayId,
    pub(crate) ordinal: Ordinal,
    pub(crate) step: u64,
    pub(crate) slot: u64,
    pub(crate) tag: u32,
    /// The port's name.
    pub(crate) port: &'a [u8],
}

impl<'a> InputHead<'a> {
    /// The first byte, the tag, and five numbers of seven bits to a byte.
    const LONGEST: usize = 5 + 5 * 10;

    #[inline(always)]
    pub(super) fn to_body(&self) -> Bytes {
        let mut body = Bytes::scratch(256);
        let (bytes, mut len) = (&mut body.make_mut()[..Self::LONGEST], 5);
        bytes[0] = INPUT;
        bytes[1..5].copy_from_slice(&self.tag.to_le_bytes());
        let Self { array, ordinal, step, slot, port, .. } = *self;
        for mut number in [array.into(), ordinal.into(), step, slot, port.len() as u64] {
            while number >= 0x80 {
                bytes[len] = number as u8 | 0x80;
                (number, len) = (number >> 7, len + 1);
            }
            bytes[len] = number as u8;
            len += 1;
        }
        body.truncate(len);
        body.extend_from_slice(port);
        body
    }

    /// The head, and where the value starts.
    #[inline(always)]
    pub(crate) fn read(body: &'a [u8]) -> Option<(Self, usize)> {
        let (tag, mut rest) = body.strip_prefix(&[INPUT])?.split_first_chunk()?;
        let mut next = || {
            let (mut number, mut shift) = (0, 0);
            loop {
                let byte = *rest.split_off_first()?;
                number |= u64::from(byte & 0x7f).wrapping_shl(shift);
                if byte < 0x80 {
                    return Some(number);
                }
                shift += 7;
            }
        };
        let (array, ordinal) = (next()? as ArrayId, next()? as Ordinal);
        let (step, slot, len) = (next()?, next()?, next()? as usize);
        let (port, value) = rest.split_at_checked(len)?;
        let head = Self { array, ordinal, step, slot, tag: u32::from_le_bytes(*tag), port };
        Some((head, body.len() - value.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_inputs_head_comes_back(words: [u64; 5], shift in 0..64, port in ".{0,300}") {
            let [array, ordinal, step, slot, tag] = words.map(|word| word >> shift);
            let (array, ordinal, tag) = (array as u32, ordinal as u32, tag as u32);
            let head = InputHead { array, ordinal, step, slot, tag, port: port.as_bytes() };
            let body = head.to_body();
            prop_assert_eq!(InputHead::read(&body), Some((head, body.len())));
        }
    }

    #[test]
    #[cfg(not(miri))]
    fn fuzz_heads() {
        let input =
            InputHead { array: 1, ordinal: 300, step: 1 << 40, slot: 2, tag: 3, port: b"u" };
        let call = CallHead { origin: 1, epoch: 2, priority: Priority::URGENT };
        let to = Target { array: 3, route: 4, ordinal: 5 };
        let samples = [input.to_body().to_vec(), call.to_body(to).to_vec()];
        imbrex_fuzz::fuzz("head", &samples, 2000, |bytes, _| {
            if let Some(call) = CallHead::read(bytes) {
                let Some(to) = Target::read(bytes, &mut { CallHead::LEN }) else { return false };
                assert!(bytes.starts_with(&call.to_body(to)));
                return true;
            }
            let Some((input, value)) = InputHead::read(bytes) else { return false };
            assert!(bytes[..value].ends_with(input.port));
            assert_eq!(InputHead::read(&input.to_body()).unwrap().0, input);
            true
        });
    }
}
