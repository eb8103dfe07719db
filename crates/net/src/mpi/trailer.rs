//! A packet's header as it travels: after the body, so that adding and removing it copies nothing.
//!
//! | Field | Bytes, little-endian | Present |
//! |---|---|---|
//! | the piece's start, end and buffer length | 3 × 8 | with `HAS_PIECE` |
//! | priority | 8 | with `HAS_PRIORITY` |
//! | worker, credit | 2 × 4 | always |
//! | flags, with the kind in the low three bits | 1 | always |

use crate::Lane;
use crate::link::{Kind, Packet, Piece, Plain};
use imbrex_core::{Bytes, Priority};

/// The longest trailer.
pub(super) const LONGEST: usize = 3 * 8 + 8 + 2 * 4 + 1;

const KINDS: [Kind; 6] =
    [Kind::Credit, Kind::Part, Kind::Last, Kind::LastOfBody, Kind::Bundle, Kind::Receipt];
const IS_DATA: u8 = 1 << 3;
const HAS_PRIORITY: u8 = 1 << 4;
const HAS_PIECE: u8 = 1 << 5;
const ASKS: u8 = 1 << 6;
const PLAIN: u8 = Kind::Last as u8 | IS_DATA;

/// Takes the packet's body, and returns it with the trailer added.
#[inline]
pub(super) fn encode(packet: &mut Packet) -> Bytes {
    let Packet { kind, asks, lane, worker, credit, .. } = *packet;
    let mut body = std::mem::take(&mut packet.body);
    let mut flags = kind as u8 | if asks { ASKS } else { 0 };
    if let Some(Piece { range, total, .. }) = &packet.piece {
        flags |= HAS_PIECE;
        let fields = [range.start, range.end, *total].map(|n| (n as u64).to_le_bytes());
        body.extend_from_slice(fields.as_flattened());
    }
    if let Lane::Data(priority) = lane {
        flags |= IS_DATA;
        if priority != Priority::NORMAL {
            flags |= HAS_PRIORITY;
            body.extend_from_slice(&priority.0.to_le_bytes());
        }
    }
    end(&mut body, Plain { worker, credit }, flags);
    body
}

#[inline(always)]
pub(super) fn encode_plain(body: &mut Bytes, head: Plain) {
    end(body, head, PLAIN);
}

#[inline(always)]
fn end(body: &mut Bytes, Plain { worker, credit }: Plain, flags: u8) {
    let mut fixed = [flags; 9];
    fixed[..4].copy_from_slice(&worker.to_le_bytes());
    fixed[4..8].copy_from_slice(&credit.to_le_bytes());
    body.extend_from_slice(&fixed);
}

/// Takes the trailer off a plain packet, and leaves any other as it is.
#[inline(always)]
pub(super) fn decode_plain(body: &mut Bytes) -> Option<Plain> {
    let (rest, &[a, b, c, d, e, f, g, h, PLAIN]) = body.split_last_chunk()? else { return None };
    let [worker, credit] = [[a, b, c, d], [e, f, g, h]].map(u32::from_le_bytes);
    body.truncate(rest.len());
    Some(Plain { worker, credit })
}

/// Reads what `encode` wrote. A piece comes back with an empty buffer.
#[inline]
pub(super) fn decode(mut body: Bytes) -> Packet {
    let rest = &mut &*body;
    let [flags] = pop(rest);
    let credit = u32::from_le_bytes(pop(rest));
    let worker = u32::from_le_bytes(pop(rest));
    let lane = match (flags & IS_DATA, flags & HAS_PRIORITY) {
        (0, _) => Lane::Control,
        (_, 0) => Lane::Data(Priority::NORMAL),
        _ => Lane::Data(Priority(i64::from_le_bytes(pop(rest)))),
    };
    let piece = (flags & HAS_PIECE != 0).then(|| {
        let [total, end, start] = [(); 3].map(|()| u64::from_le_bytes(pop(rest)) as usize);
        Piece { buffer: Bytes::default(), range: start..end, total }
    });
    let len = rest.len();
    body.truncate(len);
    let kind = *KINDS.get(usize::from(flags & 7)).expect("only this link uses its communicator");
    Packet { kind, asks: flags & ASKS != 0, lane, worker, credit, body, piece }
}

#[inline]
fn pop<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (rest, last) = bytes.split_last_chunk().expect("only this link uses its communicator");
    *bytes = rest;
    *last
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn every_field_comes_back_and_the_body_stays_in_place() {
        let lanes = [Lane::Control, Lane::Data(Priority::NORMAL), Lane::Data(Priority(i64::MIN))];
        for (kind, lane) in KINDS.into_iter().flat_map(|kind| lanes.map(|lane| (kind, lane))) {
            for range in [None, Some(usize::MAX - 9..usize::MAX - 1)] {
                let piece =
                    range.map(|range| Piece { buffer: Bytes::default(), range, total: usize::MAX });
                let body = Bytes::copy_of(b"body");
                let mut packet = Packet {
                    credit: 7,
                    asks: piece.is_some(),
                    body,
                    piece,
                    ..Packet::new(kind, lane, u32::MAX)
                };
                let (expected, address) = (format!("{packet:?}"), packet.body.as_ptr());
                let bytes = encode(&mut packet);
                assert!(bytes.len() <= 4 + LONGEST);
                let (mut rest, mut plain) = (bytes.clone(), Bytes::copy_of(b"body"));
                encode_plain(&mut plain, Plain { worker: u32::MAX, credit: 7 });
                let short = decode_plain(&mut rest).map(|head| format!("{:?}", head.packet(rest)));
                assert_eq!(short.as_ref(), (plain == bytes).then_some(&expected));
                let back = decode(bytes);
                assert_eq!(format!("{back:?}"), expected);
                assert_eq!((&*back.body, back.body.as_ptr()), (&b"body"[..], address));
            }
        }
    }

    #[test]
    fn fuzz_trailers() {
        let piece = Some(Piece { buffer: Bytes::default(), range: 3..9, total: 9 });
        let mut long = Packet { piece, ..Packet::new(Kind::Part, Lane::Data(Priority(7)), 2) };
        let samples = [encode(&mut long), encode(&mut Packet::new(Kind::Last, Lane::Control, 1))];
        imbrex_fuzz::fuzz("trailer", &samples.each_ref().map(|it| &it[..]), 1000, |bytes, _| {
            let read = || decode(Bytes::copy_of(bytes));
            let packet = imbrex_fuzz::unless_stopped("only this link uses its communicator", read);
            let Some(mut packet) = packet else { return false };
            assert_eq!(format!("{packet:?}"), format!("{:?}", decode(encode(&mut packet))));
            true
        });
    }
}
