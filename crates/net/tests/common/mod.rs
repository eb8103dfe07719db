//! Traffic that every link must carry.

use imbrex_core::wire::Parcel;
use imbrex_core::{Bytes, Priority, Rank, Time};
use imbrex_net::{Endpoint, Frame, Lane, Options};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const NORMAL: Lane = Lane::Data(Priority::NORMAL);

/// Both policies are on.
pub(crate) fn options(origin: Instant, link: Option<&str>) -> Options {
    let (clock, link) =
        (Arc::new(move || Time::since(origin)), link.map(|text| text.parse().unwrap()));
    Options {
        clock,
        link,
        network: None,
        stagger: true,
        aggregate: true,
        planes: 1,
        shared_memory: true,
    }
}

/// Bytes with a period that divides no piece's length, so that a misplaced piece shows.
pub(crate) fn pattern(len: usize, seed: u32) -> Bytes {
    let period: Vec<u8> = (0..4099u32).map(|i| ((i + seed * 131) * 7919 % 251) as u8).collect();
    let mut bytes = Bytes::scratch(len);
    for chunk in bytes.make_mut().chunks_mut(period.len()) {
        chunk.copy_from_slice(&period[..chunk.len()]);
    }
    bytes
}

pub(crate) fn frame(worker: u32, lane: Lane, body: usize, bulk: &[usize]) -> Frame {
    let bulk = bulk.iter().zip(worker + 1..).map(|(&len, seed)| pattern(len, seed)).collect();
    Frame { worker, lane, parcel: Parcel { body: pattern(body, worker), bulk } }
}

/// Polls until `count` frames have arrived and nothing is under way.
pub(crate) fn receive(end: &mut Endpoint, origin: Instant, count: usize) -> Vec<(Rank, Frame)> {
    let (mut frames, start) = (Vec::new(), Instant::now());
    while frames.len() < count || end.is_busy() {
        assert!(start.elapsed() < Duration::from_secs(100), "stuck at {} frames", frames.len());
        end.poll(Time::since(origin), &mut |from, frame| frames.push((from, frame)));
        std::thread::yield_now();
    }
    assert_eq!(frames.len(), count);
    frames
}

/// Sends frames of every shape to every rank, this one too, and checks what they all send back.
pub(crate) fn all_to_all(end: &mut Endpoint, rank: Rank, ranks: u32, origin: Instant) {
    let lanes = [NORMAL, Lane::Control, Lane::Data(Priority(-5)), Lane::Data(Priority::BACKGROUND)];
    let shapes: [(usize, &[usize]); 9] = [
        (8, &[2 * MIB + 1, 0, 16 << 10]),
        (0, &[]),
        (8 << 10, &[]),
        ((32 << 10) - 64, &[MIB]),
        ((32 << 10) - 63, &[]),
        (8, &[]),
        (MIB + 5, &[20_000]),
        (0, &[0]),
        (100, &[]),
    ];
    let sent_by = |from: Rank| -> Vec<Frame> {
        let shaped = shapes.iter().flat_map(|&shape| lanes.map(|lane| (lane, shape)));
        let burst = (0..600).map(|i| (lanes[i % 4], (i % 7, &[][..])));
        let mut templates = HashMap::new();
        let make = |((lane, (body, bulk)), worker)| {
            let template = || frame(from, lane, body, bulk).parcel;
            let parcel = templates.entry((body, bulk)).or_insert_with(template).clone();
            Frame { worker, lane, parcel }
        };
        shaped.chain(burst).zip(0..).map(make).collect()
    };
    let mine = sent_by(rank);
    for frame in &mine {
        (0..ranks).for_each(|to| end.send(to, frame.clone(), Time(0)));
    }
    let arrived = receive(end, origin, mine.len() * ranks as usize);
    for from in 0..ranks {
        let sent = sent_by(from);
        for lane in lanes {
            let found = arrived.iter().filter(|(source, f)| (*source, f.lane) == (from, lane));
            let expected = sent.iter().filter(|frame| frame.lane == lane);
            assert!(found.map(|(_, frame)| frame).eq(expected), "{lane:?} from {from}");
        }
    }
}

/// Rank 0 queues an urgent frame behind much bulk, and rank 1 checks that it passes most of it.
pub(crate) fn urgent_overtakes(end: &mut Endpoint, rank: Rank, origin: Instant) {
    if rank == 0 {
        let bulk = frame(0, NORMAL, 8, &[MIB]);
        (0..24).for_each(|_| end.send(1, bulk.clone(), Time(0)));
        end.send(1, frame(1, Lane::Data(Priority::URGENT), 8, &[]), Time(0));
        receive(end, origin, 0);
    } else if rank == 1 {
        let position = receive(end, origin, 25).iter().position(|(_, frame)| frame.worker == 1);
        assert!(position.unwrap() <= 5, "{position:?}");
    }
}
