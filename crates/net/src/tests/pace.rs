//! Pacing, over a link that is one queue each way and does not say how fast it is, as TCP is.

use super::*;
use crate::peak::Peak;
use std::collections::VecDeque;

const LATENCY: u64 = 50 * US;

/// When the link towards a rank is free, and what is on it with its time of arrival.
type Way = Mutex<(u64, VecDeque<(u64, Packet)>)>;

struct Pipe {
    rank: Rank,
    nanos_per_byte: u64,
    latency: u64,
    time: Arc<AtomicU64>,
    rung: Arc<Mutex<Vec<Rank>>>,
    ways: Arc<[Way; 2]>,
    lateness: Peak,
}

impl Link for Pipe {
    fn send(&mut self, to: Rank, packet: Packet) {
        let (free, queue) = &mut *self.ways[to as usize].lock().unwrap();
        *free = self.time.load(Relaxed).max(*free) + packet.size() as u64 * self.nanos_per_byte;
        queue.push_back((*free + self.latency, packet));
        self.rung.lock().unwrap().push(to);
    }

    fn poll(&mut self, now: Time, arrived: &mut Vec<(Rank, Packet)>) {
        let (_, queue) = &mut *self.ways[self.rank as usize].lock().unwrap();
        for (due, packet) in queue.drain(..queue.partition_point(|&(due, _)| due <= now.0)) {
            self.lateness.observe(now - Time(due), now);
            arrived.push((1 - self.rank, packet));
        }
    }

    fn is_busy(&self) -> bool {
        self.idle() != Idle::Rung
    }

    fn idle(&self) -> Idle {
        let (_, queue) = &*self.ways[self.rank as usize].lock().unwrap();
        queue.front().map_or(Idle::Rung, |&(due, _)| Idle::Until(Time(due)))
    }

    fn speed(&self, _: Rank) -> Speed {
        Speed::Unknown
    }

    fn lateness(&self) -> Duration {
        self.lateness.get()
    }
}

fn pair(nanos_per_byte: u64, latency: u64) -> Job {
    let (mut job, ways) = (Job::new(2, None, |_| ()), Arc::<[Way; 2]>::default());
    for rank in 0..2 {
        let (time, rung, ways) = (job.time.clone(), job.rung.clone(), ways.clone());
        let pipe =
            Pipe { rank, nanos_per_byte, latency, time, rung, ways, lateness: Peak::default() };
        job.ends[rank as usize][0] = Endpoint::new(Box::new(pipe), rank, 2, &job.options, None);
    }
    job
}

/// The longest that urgent frames take while `count` frames of `size` are being sent.
fn overtaking(job: &mut Job, (count, size): (usize, usize), nanos_per_byte: u64) -> u64 {
    let (total, mut sent) = ((count * size) as u64 * nanos_per_byte, Vec::new());
    let bulk = frame(0, NORMAL, size);
    (0..count).for_each(|_| job.send(0, 1, bulk.clone()));
    job.run_for(total / 4);
    for worker in 0..20 {
        sent.push(job.now());
        job.send(0, 1, frame(worker, URGENT, 8));
        job.run_for(total / 41);
    }
    let urgent = job.settle().into_iter().filter(|arrival| arrival.frame.lane == URGENT);
    urgent.zip(sent).map(|(arrival, sent)| arrival.time - sent).max().unwrap()
}

#[test]
fn an_urgent_frame_waits_for_three_chunks_at_most() {
    for (nanos_per_byte, chunk) in [(1, 250_000), (10, 32 * KIB), (500, 32 * KIB)] {
        for bulk in [(1, 32 * MIB), (1000, 20 * KIB), (20_000, KIB)] {
            // This times the round trip while the link is empty.
            let mut job = pair(nanos_per_byte, LATENCY);
            job.send(0, 1, frame(0, NORMAL, 64 * KIB));
            job.settle();
            let wait = overtaking(&mut job, bulk, nanos_per_byte);
            let chunks = (wait - LATENCY) as f64 / (chunk as u64 * nanos_per_byte) as f64;
            println!("{nanos_per_byte} ns per byte, {bulk:?}: {chunks:.2} chunks");
            assert!(chunks <= 3.0);
        }
    }
    // An emulated link lets it pass at once.
    let mut job = Job::new(2, Some("latency=50us,bandwidth=100MB/s"), |_| ());
    assert!(overtaking(&mut job, (1, 32 * MIB), 10) < LATENCY + US);
}

#[test]
fn the_link_stays_full_however_seldom_ranks_poll() {
    let habits = [Habit::Sleeps, Habit::Every(100 * US), Habit::Every(MS)];
    for (nanos_per_byte, latency) in [(2, LATENCY), (10, 2 * MS), (500, LATENCY)] {
        let spec = format!("latency={latency}ns,bandwidth={}MB/s", 1000 / nanos_per_byte);
        for case in 0..36 {
            let (is_pipe, directions) = (case % 2 == 0, 1 + case / 2 % 2);
            let mut job = match is_pipe {
                true => pair(nanos_per_byte, latency),
                false => Job::new(2, Some(&spec), |_| ()),
            };
            // The ranks have been quick to poll, and then start to compute.
            job.send(0, 1, frame(0, NORMAL, 4 * MIB));
            job.settle();
            job.set_habit(0, habits[case as usize / 4 % 3]);
            job.set_habit(1, habits[case as usize / 12]);
            let start = job.now();
            (0..directions).for_each(|from| job.send(from, 1 - from, frame(0, NORMAL, 60 * MIB)));
            let taken = job.settle().last().unwrap().time - start;
            let ratio = taken as f64 / (60 * MIB as u64 * nanos_per_byte + latency) as f64;
            // Both ways, a pipe's receipts queue behind its data, and the window is what limits it.
            let most = if is_pipe && directions == 2 { 1.1 } else { 1.02 };
            assert!(ratio < most, "{spec}, case {case}: {ratio}");
        }
    }
}

#[test]
fn a_flood_of_any_priority_starves_no_other() {
    for flood in [URGENT, NORMAL] {
        let (mut job, bulk) = (pair(1, LATENCY), frame(0, flood, 256 * KIB));
        job.send(0, 1, frame(1, Lane::Data(Priority::BACKGROUND), 8 * MIB));
        (0..4000).for_each(|_| job.send(0, 1, bulk.clone()));
        let position = job.settle().iter().position(|arrival| arrival.frame.worker == 1);
        assert!((Some(32)..Some(2000)).contains(&position), "{position:?}");
    }
}
