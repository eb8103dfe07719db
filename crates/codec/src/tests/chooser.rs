//! The chooser's decisions, on a machine whose clock moves only as a table of costs says.

use super::{bytes, joined};
use crate::chooser::Machine;
use crate::{Chooser, Codec, Conditions, Encoded, Framing, Type, decode};
use imbrex_core::Bytes;
use imbrex_kit::fields;
use std::cell::{Cell, RefCell};

const CHUNK: usize = 1 << 20;
const SLOW: f64 = 59e6;
const FAST: f64 = 1.34e9;

/// The codecs by name, each with its bytes a second and its ratio.
type Costs = [(&'static str, f64, f64); 7];

const fn costs(speeds: [f64; 3], ratios: [f64; 3]) -> Costs {
    let ([lz4, zstd, zlib], [a, b, c]) = (speeds, ratios);
    [
        ("lz4", lz4, a),
        ("lz4:noshuffle", lz4 * 0.9, 1.0),
        ("lz4:bitshuffle", lz4 * 0.6, a),
        ("zstd", zstd, b),
        ("zstd:noshuffle", zstd * 0.8, 1.0),
        ("zstd:bitshuffle", zstd * 0.7, b),
        ("zlib", zlib, c),
    ]
}

const SMOOTH: Costs = costs([2e9, 3e8, 3e7], [0.7, 0.55, 0.56]);
const SPARSE: Costs = costs([3e9, 6e8, 1e8], [0.08, 0.04, 0.045]);
const NOISE: Costs = costs([1.5e9, 4e8, 2.5e7], [1.0, 1.0, 1.0]);

struct Fake {
    chooser: Chooser,
    costs: Cell<Costs>,
    /// How much slower whole chunks are than the table says.
    slowdown: Cell<f64>,
    now: Cell<f64>,
    /// The codec and the seconds of each run on a sample.
    samples: RefCell<Vec<(Codec, f64)>>,
    zeros: Bytes,
}

impl Machine for Fake {
    fn now(&self) -> f64 {
        self.now.get()
    }

    fn encode(&self, codec: Codec, _: &[usize], mut raw: Bytes) -> Result<Encoded, String> {
        if let Some((_, speed, ratio)) =
            self.costs.get().iter().find(|it| it.0 == codec.to_string())
        {
            let mut seconds = raw.len() as f64 / speed;
            if raw.len() < CHUNK {
                self.samples.borrow_mut().push((codec, seconds));
            } else {
                seconds *= self.slowdown.get();
            }
            self.now.set(self.now() + seconds);
            raw.truncate((raw.len() as f64 * ratio) as usize);
        }
        Ok(Encoded { head: Vec::new(), body: raw, codec })
    }
}

fn at(rate: f64) -> Conditions {
    Conditions { file_system: Some(rate), threads: 2, queued: 0 }
}

impl Fake {
    fn new(framing: Framing, costs: Costs) -> Self {
        Self {
            chooser: Chooser::new(framing, Type::F64),
            costs: costs.into(),
            slowdown: 1.0.into(),
            now: 0.0.into(),
            samples: RefCell::default(),
            zeros: bytes(&vec![0u8; CHUNK]),
        }
    }

    fn put(&self, raw: &Bytes, rate: f64) -> Codec {
        self.chooser.encode_on(self, &[CHUNK / 8], raw.clone(), at(rate)).unwrap().codec
    }

    /// The codecs of `count` chunks that all look alike.
    fn run(&self, count: usize, rate: f64) -> Vec<Codec> {
        (0..count).map(|_| self.put(&self.zeros, rate)).collect()
    }
}

#[test]
fn it_picks_the_fastest_from_the_first_chunk_and_samples_little() {
    // The seconds for a byte where two cores are the limit, which also stage it and write it.
    let cores = |speed: f64, ratio: f64| (0.25e-9 + 1.0 / speed + ratio * 0.6e-9) / 2.0;
    for (costs, rate, best, pace) in [
        (SMOOTH, SLOW, Codec::ZSTD, 0.55 / SLOW),
        (SMOOTH, FAST, Codec::LZ4, cores(2e9, 0.7)),
        (SMOOTH, 20e9, Codec::None, cores(f64::INFINITY, 1.0)),
        (SPARSE, SLOW, Codec::ZSTD, cores(6e8, 0.04)),
        (SPARSE, FAST, Codec::LZ4, cores(3e9, 0.08)),
        (NOISE, SLOW, Codec::None, 1.0 / SLOW),
        (NOISE, FAST, Codec::None, 1.0 / FAST),
    ] {
        let fake = Fake::new(Framing::Blosc, costs);
        assert_eq!(fake.run(256, rate), [best; 256], "at {rate}");
        let samples = fake.samples.borrow();
        let spent: f64 = samples.iter().map(|(_, seconds)| seconds).sum();
        assert!(spent < 0.025 * 256.0 * CHUNK as f64 * pace, "{spent} s for {best} at {rate}");
        assert!(rate == SLOW || samples.iter().all(|(codec, _)| *codec != Codec::ZLIB));
    }
}

#[test]
fn a_near_tie_goes_to_the_cheaper_codec() {
    let fake = Fake::new(Framing::Blosc, costs([2e9, 1e8, 3e7], [0.7, 0.695, 0.69]));
    assert_eq!(fake.run(50, SLOW), [Codec::LZ4; 50]);
    let fake = Fake::new(Framing::Blosc, costs([1e9, 1e8, 3e7], [0.98, 0.98, 0.98]));
    assert_eq!(fake.run(50, FAST), [Codec::None; 50]);
}

#[test]
fn it_follows_the_rate_but_not_its_jitter() {
    let fake = Fake::new(Framing::Blosc, SMOOTH);
    for (rate, best) in [(20e9, Codec::None), (SLOW, Codec::ZSTD), (FAST, Codec::LZ4)] {
        assert_eq!(fake.run(20, rate)[5..], [best; 15]);
    }
    // lz4 and zstd tie at about 373 MB/s.
    let mut codecs: Vec<_> =
        (0..100).map(|at| fake.put(&fake.zeros, [370e6, 376e6][at % 2])).collect();
    codecs.dedup();
    assert_eq!(codecs.len(), 1);
}

#[test]
fn it_follows_the_data() {
    let fake = Fake::new(Framing::Blosc, SMOOTH);
    fake.run(40, SLOW);
    fake.costs.set(NOISE);
    assert_eq!(fake.run(40, SLOW)[4..], [Codec::None; 36]);
    fake.costs.set(SMOOTH);
    assert_eq!(fake.run(40, SLOW)[33..], [Codec::ZSTD; 7]);
}

#[test]
fn chunks_that_differ_each_get_their_own_codec() {
    let (fake, noise) = (Fake::new(Framing::Blosc, SPARSE), super::noise(CHUNK));
    for _ in 0..50 {
        for (raw, costs, best) in [(&fake.zeros, SPARSE, Codec::LZ4), (&noise, NOISE, Codec::None)]
        {
            fake.costs.set(costs);
            assert_eq!(fake.put(raw, FAST), best);
        }
    }
}

#[test]
fn it_shrugs_off_one_stall_but_yields_to_busy_cores_while_they_last() {
    // Here lz4 wins by a fifth. At `FAST` it nearly ties with none, and either choice is right.
    const RATE: f64 = 1e9;
    let fake = Fake::new(Framing::Blosc, SMOOTH);
    fake.run(10, RATE);
    fake.slowdown.set(100.0);
    fake.run(1, RATE);
    fake.slowdown.set(1.0);
    assert_eq!(fake.run(10, RATE), [Codec::LZ4; 10]);
    fake.slowdown.set(5.0);
    let stored = fake.run(200, RATE).into_iter().filter(|codec| *codec == Codec::None).count();
    assert!(stored > 150, "{stored}");
    fake.slowdown.set(1.0);
    assert_eq!(fake.run(100, RATE)[70..], [Codec::LZ4; 30]);
}

#[test]
fn real_chunks_come_back_exactly_from_many_threads() {
    for framing in [Framing::Blosc, Framing::Hdf5, Framing::Plain] {
        let chooser = Chooser::new(framing, Type::F64);
        let work = |generate: fields::Generator| {
            for (len, file_system) in [(0, None), (1, None), (33, Some(0.0)), (20_001, Some(1e6))] {
                let (raw, conditions) =
                    (bytes(&generate(1, len, 1)), Conditions { file_system, ..at(0.0) });
                let encoded = chooser.encode(&[len], raw.clone(), conditions).unwrap();
                let mut back = vec![0; raw.len()];
                decode(framing, Type::F64, &[len], &joined(&encoded), &mut back).unwrap();
                assert!(back == *raw);
            }
        };
        std::thread::scope(|scope| {
            for (_, generate) in fields::ALL {
                scope.spawn(move || work(generate));
            }
        });
    }
}
