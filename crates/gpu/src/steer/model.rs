//! A seeded discrete-event model of workers that feed one device. Times are microseconds.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use super::{Ask, Helm, Side, Steering, Strategy};

const ITEMS: u64 = 4096;
const BATCH_TIMEOUT: f64 = 50.0;
/// From the end of a batch until its workers can hear of it.
const LATENCY: f64 = 15.0;
const BYTES_PER_MICROSECOND: f64 = 20_000.0;

/// A program and the machine that runs it.
#[derive(Clone)]
pub(super) struct Case {
    pub(super) workers: usize,
    pub(super) actors: usize,
    /// Each step calls these in turn. A call's time on one worker, and on the device.
    pub(super) kernels: Vec<(f64, f64)>,
    /// A worker's time for the rest of an actor's step, before each call.
    pub(super) chores: f64,
    /// A worker's time to send a call to the device.
    pub(super) feeding: f64,
    /// The device's time for a batch, besides its calls, and the most calls in one.
    pub(super) launch: f64,
    pub(super) batch: usize,
    /// The size of each actor's persistent data.
    pub(super) bytes: u64,
    pub(super) splittable: bool,
    /// Actors wait for their two neighbours only, not for all.
    pub(super) ring: bool,
    /// The relative deviation of each side's speed from step to step, and of each call.
    pub(super) noise: f64,
    /// What the first batch takes besides, and the factor on a worker's first host call.
    pub(super) first_batch: f64,
    pub(super) first_host_call: f64,
    /// The program pauses after every so many steps, for so long.
    pub(super) pause: Option<(usize, f64)>,
    pub(super) eras: Vec<Era>,
}

/// Some steps, with factors on the times of the host and the device.
#[derive(Clone, Copy)]
pub(super) struct Era {
    pub(super) steps: usize,
    pub(super) host: f64,
    pub(super) device: f64,
}

pub(super) struct Outcome {
    /// The length of the run, without the program's pauses.
    pub(super) time: f64,
    /// How often persistent data changed sides.
    pub(super) moves: usize,
}

struct Random(u64);

impl Random {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((self.0 ^ (self.0 >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64 / 2f64.powi(53)
    }

    /// About 1, with standard deviation `noise`.
    fn factor(&mut self, noise: f64) -> f64 {
        1.0 + noise * (self.uniform() - self.uniform()) * 6f64.sqrt()
    }
}

#[derive(Clone, Copy)]
struct Part {
    actor: usize,
    items: u64,
    /// Time spent moving persistent data first.
    moving: f64,
}

struct Actor {
    /// Calls that it has finished.
    finished: usize,
    /// Parts of its current call that are out, or none if it waits for other actors.
    parts: Option<u8>,
    data: Side,
}

struct Worker {
    helm: Helm,
    awake: bool,
    ready: VecDeque<usize>,
    results: VecDeque<Part>,
    yielded: VecDeque<Part>,
    running: Option<(Part, f64)>,
    cold: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Worker(usize),
    Device,
    /// The oldest finished batch reaches its workers.
    Results,
    /// Every actor may go on.
    Release,
}

struct World<'a> {
    case: &'a Case,
    steering: &'a Steering,
    random: Random,
    /// The factors on the host's and the device's times in each step.
    speeds: Vec<(f64, f64)>,
    now: f64,
    events: BinaryHeap<Reverse<(u64, Event)>>,
    actors: Vec<Actor>,
    workers: Vec<Worker>,
    queue: VecDeque<Part>,
    device_awake: bool,
    on_device: Vec<(Part, f64)>,
    returning: VecDeque<Vec<(Part, f64)>>,
    first_batch: f64,
    finished: usize,
    paused: f64,
    moves: usize,
}

fn duration(micros: f64) -> Duration {
    Duration::from_nanos((micros * 1e3) as u64)
}

pub(super) fn run(case: &Case, strategy: Strategy, seed: u64) -> Outcome {
    let steering = Steering::new(strategy, case.workers);
    let mut random = Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let speeds = (case.eras.iter().flat_map(|era| std::iter::repeat_n(era, era.steps)))
        .map(|era| (era.host * random.factor(case.noise), era.device * random.factor(case.noise)))
        .collect();
    let actor = |_| Actor { finished: 0, parts: None, data: Side::Host };
    let worker = |_| Worker {
        helm: Helm::new(steering.clone()),
        awake: false,
        ready: VecDeque::new(),
        results: VecDeque::new(),
        yielded: VecDeque::new(),
        running: None,
        cold: true,
    };
    let mut world = World {
        case,
        steering: &steering,
        random,
        speeds,
        now: 0.0,
        events: BinaryHeap::new(),
        actors: (0..case.actors).map(actor).collect(),
        workers: (0..case.workers).map(worker).collect(),
        queue: VecDeque::new(),
        device_awake: false,
        on_device: Vec::new(),
        returning: VecDeque::new(),
        first_batch: case.first_batch,
        finished: 0,
        paused: 0.0,
        moves: 0,
    };
    world.after(0.0, Event::Release);
    while let Some(Reverse((time, event))) = world.events.pop() {
        world.now = f64::from_bits(time);
        match event {
            Event::Worker(index) => world.work(index),
            Event::Device => world.launch(),
            Event::Results => world.deliver(),
            Event::Release => world.release(),
        }
    }
    assert_eq!(world.finished, case.actors * world.calls());
    Outcome { time: world.now - world.paused, moves: world.moves }
}

impl World<'_> {
    fn after(&mut self, delay: f64, event: Event) {
        // The bits of positive numbers sort as the numbers do.
        self.events.push(Reverse(((self.now + delay).to_bits(), event)));
    }

    /// The calls that each actor makes.
    fn calls(&self) -> usize {
        self.speeds.len() * self.case.kernels.len()
    }

    fn kernel(&self, actor: usize) -> usize {
        self.actors[actor].finished % self.case.kernels.len()
    }

    fn cost(&mut self, part: Part, side: Side) -> f64 {
        let (host, device) = self.case.kernels[self.kernel(part.actor)];
        let speeds = self.speeds[self.actors[part.actor].finished / self.case.kernels.len()];
        let whole = if side == Side::Host { host * speeds.0 } else { device * speeds.1 };
        whole * part.items as f64 / ITEMS as f64 * self.random.factor(self.case.noise) + part.moving
    }

    fn wake(&mut self, actor: usize) -> &mut Worker {
        let index = actor * self.case.workers / self.case.actors;
        if !std::mem::replace(&mut self.workers[index].awake, true) {
            self.after(1.0, Event::Worker(index));
        }
        &mut self.workers[index]
    }

    fn start(&mut self, actor: usize) {
        self.actors[actor].parts = Some(0);
        self.wake(actor).ready.push_back(actor);
    }

    /// Starts every actor, beginning with a different one each time.
    fn release(&mut self) {
        let count = self.case.actors;
        let first = (self.random.uniform() * count as f64) as usize;
        (0..count).for_each(|offset| self.start((first + offset) % count));
    }

    /// A worker hears of results, then places calls, and only then runs one on the host.
    fn work(&mut self, index: usize) {
        let now = duration(self.now);
        if let Some((part, took)) = self.workers[index].running.take() {
            let kernel = self.kernel(part.actor);
            self.workers[index].helm.host_done(now, kernel, part.items, duration(took));
            self.finish(part.actor);
        }
        while let Some(part) = self.workers[index].results.pop_front() {
            let kernel = self.kernel(part.actor);
            self.workers[index].helm.device_done(now, kernel, part.items);
            self.finish(part.actor);
        }
        if let Some(actor) = self.workers[index].ready.pop_front() {
            let took = self.place(index, actor);
            self.after(took, Event::Worker(index));
        } else if let Some(part) = self.workers[index].yielded.pop_front() {
            let cold = std::mem::take(&mut self.workers[index].cold);
            let took = self.cost(part, Side::Host);
            let took = if cold { took * self.case.first_host_call } else { took };
            self.workers[index].running = Some((part, took));
            self.after(took, Event::Worker(index));
        } else {
            self.workers[index].awake = false;
        }
    }

    fn place(&mut self, index: usize, actor: usize) -> f64 {
        let (case, data) = (self.case, self.actors[actor].data);
        let ask = Ask {
            actor: actor as u64,
            kernel: self.kernel(actor),
            items: ITEMS,
            sticky: case.bytes > 0,
            splittable: case.splittable,
            to_device: if data == Side::Host { case.bytes } else { 0 },
            to_host: if data == Side::Device { case.bytes } else { 0 },
            only: None,
        };
        let items = self.workers[index].helm.place(duration(self.now), &ask);
        assert!(items == 0 || items == ITEMS || (case.splittable && items < ITEMS));
        let side = if items > 0 { Side::Device } else { Side::Host };
        let moves = case.bytes > 0 && side != data;
        self.moves += usize::from(moves);
        self.actors[actor].data = side;
        self.actors[actor].parts = Some(u8::from(items > 0) + u8::from(items < ITEMS));
        let moving = if moves { case.bytes as f64 / BYTES_PER_MICROSECOND } else { 0.0 };
        if items < ITEMS {
            // Workers that bring data back share the link.
            let moving = moving * (case.workers as f64 / 2.0).max(1.0);
            self.workers[index].yielded.push_back(Part { actor, items: ITEMS - items, moving });
        }
        if items == 0 {
            return case.chores;
        }
        self.queue.push_back(Part { actor, items, moving });
        if !std::mem::replace(&mut self.device_awake, true) {
            self.after(BATCH_TIMEOUT, Event::Device);
        }
        case.chores + case.feeding
    }

    fn finish(&mut self, actor: usize) {
        let state = &mut self.actors[actor];
        state.parts = state.parts.map(|parts| parts - 1).filter(|&parts| parts > 0);
        if state.parts.is_some() {
            return;
        }
        state.finished += 1;
        self.finished += 1;
        let (count, calls) = (self.case.actors, self.actors[actor].finished);
        if self.case.ring {
            for near in [actor + count - 1, actor, actor + 1] {
                let at = |offset: usize| &self.actors[(near + offset) % count];
                let done = at(0).finished;
                let fed = at(1).finished >= done && at(count - 1).finished >= done;
                if fed && at(0).parts.is_none() && done < self.calls() {
                    self.start(near % count);
                }
            }
        } else if self.finished.is_multiple_of(count) && calls < self.calls() {
            let due =
                |&(steps, _): &(usize, f64)| calls.is_multiple_of(steps * self.case.kernels.len());
            let pause = self.case.pause.filter(due).map_or(0.0, |(_, pause)| pause);
            self.paused += pause;
            self.after(3.0 + pause, Event::Release);
        }
    }

    /// Ends the device's batch, if it has one, and starts the next.
    fn launch(&mut self) {
        let done = std::mem::take(&mut self.on_device);
        if let Some((first, _)) = done.first() {
            let kernel = self.kernel(first.actor);
            let items = done.iter().map(|(part, _)| part.items).sum();
            let busy = done.iter().map(|(_, busy)| busy).sum();
            self.steering.device_worked(kernel, items, duration(busy));
            self.returning.push_back(done);
            self.after(LATENCY, Event::Results);
        }
        let Some(kernel) = self.queue.front().map(|part| self.kernel(part.actor)) else {
            self.device_awake = false;
            return;
        };
        let mut extra = self.case.launch + std::mem::take(&mut self.first_batch);
        while self.on_device.len() < self.case.batch
            && let Some(&part) = self.queue.front().filter(|part| self.kernel(part.actor) == kernel)
        {
            self.queue.pop_front();
            let busy = self.cost(part, Side::Device) + std::mem::take(&mut extra);
            self.on_device.push((part, busy));
        }
        self.after(self.on_device.iter().map(|(_, busy)| busy).sum(), Event::Device);
    }

    fn deliver(&mut self) {
        for (part, _) in self.returning.pop_front().unwrap_or_default() {
            self.wake(part.actor).results.push_back(part);
        }
    }
}
