//! A model of one node stepping a program under each mode. Its constants are plausible, not
//! measured: it shows how the tuner searches, and predicts no real machine. Times are in µs.

use std::time::Duration;

use imbrex_team::{Mode, Tuner};

/// Starting and joining a loop, for each doubling of the threads.
const FORK: f64 = 0.7;
/// Offering a loop that nobody takes.
const OFFER: f64 = 0.4;
/// Handing on a group's token.
const HAND_OVER: f64 = 0.5;
/// Shorter loops are never offered.
const WORTH_OFFERING: f64 = 16.0;
/// How much longer a guest takes in its own NUMA node, and in another.
const NEAR: f64 = 1.25;
const REMOTE: f64 = 1.9;

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub(crate) cores: u32,
    pub(crate) numa: u32,
}

pub(crate) const NODES: [Node; 2] = [Node { cores: 16, numa: 2 }, Node { cores: 64, numa: 4 }];

#[derive(Clone, Copy)]
pub(crate) struct Workload {
    pub(crate) name: &'static str,
    actors_per_core: f64,
    /// One actor's step: the part outside loops, and its loops on one core.
    serial: f64,
    loops: f64,
    each_loop: f64,
    /// How far the busiest core is above the mean.
    imbalance: f64,
    /// The link's time for the whole node's messages, as a share of a perfectly balanced step.
    link: f64,
    /// The share of a shared loop's time that its owner loses later, fetching the data back.
    refetch: f64,
}

const PLAIN: Workload = Workload {
    name: "",
    actors_per_core: 1.0,
    serial: 0.0,
    loops: 1.0,
    each_loop: 0.0,
    imbalance: 0.0,
    link: 0.0,
    refetch: 0.0,
};

pub(crate) const WORKLOADS: [Workload; 4] = [
    Workload {
        name: "small blocks that live in cache",
        actors_per_core: 4.0,
        serial: 3.0,
        loops: 4.0,
        each_loop: 17.0,
        imbalance: 0.02,
        refetch: 0.08,
        ..PLAIN
    },
    Workload {
        name: "uneven particles, partly serial",
        actors_per_core: 2.0,
        serial: 50.0,
        each_loop: 250.0,
        imbalance: 0.8,
        link: 0.05,
        ..PLAIN
    },
    Workload {
        name: "one big block per core, slow link",
        serial: 6.0,
        each_loop: 700.0,
        imbalance: 0.03,
        link: 0.7,
        ..PLAIN
    },
    Workload {
        name: "few actors with many short loops",
        actors_per_core: 0.125,
        serial: 10.0,
        loops: 80.0,
        each_loop: 12.0,
        link: 0.1,
        ..PLAIN
    },
];

impl Node {
    /// As a guild on this node would list them.
    pub(crate) fn modes(self) -> Vec<Mode> {
        let widths = (2..=32).filter(|&width| (self.cores / self.numa).is_multiple_of(width));
        [0, 1].into_iter().chain(widths).map(Mode::from_code).collect()
    }

    /// One step's time, free of noise.
    pub(crate) fn step(self, load: &Workload, mode: Mode) -> f64 {
        let (cores, width) = (f64::from(self.cores), f64::from(mode.code().max(1)));
        let (actors, groups) = (load.actors_per_core * cores, cores / width);
        let offered = mode.code() > 0 && load.each_loop >= WORTH_OFFERING;

        let mut one_loop = load.each_loop / width + FORK * width.log2();
        if offered {
            one_loop += OFFER;
        }
        if offered || width > 1.0 {
            one_loop += load.refetch * load.each_loop / width;
        }
        let hand_over = if width > 1.0 { HAND_OVER } else { 0.0 };
        let actor = load.serial + hand_over + load.loops * one_loop;

        // Larger groups average out more of the imbalance.
        let turns = (actors / groups).ceil();
        let mean = actors / groups * actor;
        let mut busiest = turns * actor * (1.0 + load.imbalance / width.sqrt());
        if offered {
            // Idle groups take the loops in the excess, more slowly than their owner would.
            let local = 1.0 / f64::from(self.numa);
            let slowness = local * NEAR + (1.0 - local) * REMOTE;
            busiest -= (busiest - mean) * (load.loops * one_loop / actor) / slowness;
        }

        // A group sends as each of its actors ends, so only the last burst is exposed, unless the
        // link is the bottleneck. With one actor per scheduler, all of it comes at the end.
        let link = load.link * load.actors_per_core * (load.serial + load.loops * load.each_loop);
        (busiest + link / turns).max(busiest / turns + link)
    }

    pub(crate) fn best(self, load: &Workload) -> Mode {
        let faster = |a: &Mode, b: &Mode| self.step(load, *a).total_cmp(&self.step(load, *b));
        self.modes().into_iter().min_by(faster).expect("a node has modes")
    }
}

/// A machine whose speed wanders by ±25% over a few seconds. Each wave also varies by 3%, and one
/// in fifty is half as slow again.
pub(crate) struct Weather {
    state: u64,
    phases: [f64; 2],
}

impl Weather {
    pub(crate) fn new(seed: u64) -> Weather {
        let mut weather = Weather { state: seed, phases: [0.0; 2] };
        weather.phases = [(); 2].map(|()| weather.uniform() * std::f64::consts::TAU);
        weather
    }

    /// SplitMix64.
    fn uniform(&mut self) -> f64 {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let bits = (self.state ^ self.state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((bits ^ bits >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn slowness(&mut self, micros: f64) -> f64 {
        let turn = micros / 1e6 * std::f64::consts::TAU;
        let drift =
            0.17 * (turn / 4.0 + self.phases[0]).sin() + 0.08 * (turn / 1.3 + self.phases[1]).sin();
        let normal = (0..12).map(|_| self.uniform()).sum::<f64>() - 6.0;
        let spike = if self.uniform() < 0.02 { 1.5 } else { 1.0 };
        (drift + 0.03 * normal).exp() * spike
    }
}

/// A program under a tuner.
pub(crate) struct Run {
    pub(crate) tuner: Tuner,
    node: Node,
    weather: Weather,
    previous: Mode,
    now: f64,
}

impl Run {
    pub(crate) fn new(node: Node, seed: u64) -> Run {
        let tuner = Tuner::new(&node.modes());
        Run { previous: tuner.mode(), tuner, node, weather: Weather::new(seed), now: 0.0 }
    }

    /// Goes on for `seconds`. Returns that time over what the best fixed mode would have needed for
    /// the same steps in the same weather.
    pub(crate) fn advance(&mut self, load: &Workload, seconds: f64) -> f64 {
        let best = self.node.step(load, self.node.best(load));
        let (start, mut ideal) = (self.now, 0.0);
        while self.now < start + seconds * 1e6 {
            let mode = self.tuner.mode();
            let (old, new) = (self.node.step(load, self.previous), self.node.step(load, mode));
            // A wave is 8 steps and 10 ms at least. Up to half of those 8 may be in the old mode.
            let stale = (self.weather.uniform() * 5.0).floor();
            let fresh = ((10_000.0 - stale * old) / new).ceil().max(8.0 - stale);
            let slowness = self.weather.slowness(self.now);
            let took = (stale * old + fresh * new) * slowness;
            ideal += (stale + fresh) * best * slowness;
            (self.now, self.previous) = (self.now + took, mode);
            self.tuner.observe((stale + fresh) as u64, Duration::from_secs_f64(took / 1e6));
        }
        (self.now - start) / ideal
    }
}
