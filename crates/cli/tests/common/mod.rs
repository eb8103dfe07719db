//! Traces built by hand, whose answers are known.

#![allow(dead_code, reason = "each test program uses a part")]

use imbrex_trace::{
    Actor, Cause, Chore, Job, MessageId, Record, Residents, Stage, Track, Traffic, Via, Writer,
};

pub(crate) const US: u64 = 1000;
pub(crate) const MS: u64 = 1000 * US;

/// A worker, and the number of one of its tasks.
pub(crate) type TaskId = (usize, u32);

pub(crate) struct Sample {
    pub(crate) job: Job,
    pub(crate) tracks: Vec<Track>,
    /// The tasks and the messages of each worker so far.
    counts: Vec<(u32, u32)>,
}

impl Sample {
    /// A job with `each` workers on each rank, and one array `u` with `actors` on each worker.
    pub(crate) fn new(ranks: u32, each: u32, actors: u64) -> Self {
        let job = Job {
            program: "sample".into(),
            ranks,
            workers: ranks * each,
            transport: "simulated".into(),
            link: None,
            policy: "remote-first".into(),
            spread: "1".into(),
            comm_threads: 0,
        };
        let track = |worker| Track {
            rank: worker / each,
            worker,
            core: worker % each,
            cores: 1,
            names: ["Block", "relax", "2 × 1"].map(String::from).into(),
            arrays: vec![Residents { name: "u".into(), actors, steps: true }],
            ..Track::default()
        };
        let tracks: Vec<_> = (0..job.workers).map(track).collect();
        Self { job, counts: vec![(0, 0); tracks.len()], tracks }
    }

    pub(crate) fn push(&mut self, worker: usize, record: Record) {
        self.tracks[worker].records.push(record);
    }

    /// A step of the actor `u[worker, actor]`.
    pub(crate) fn step(&mut self, worker: usize, actor: u64, begin: u64, end: u64) -> TaskId {
        let actor = Actor { array: 0, dims: 2, index: (worker as u64) << 32 | actor };
        self.task(worker, Cause::Step, Some(actor), begin, end)
    }

    pub(crate) fn task(
        &mut self,
        worker: usize,
        cause: Cause,
        actor: Option<Actor>,
        begin: u64,
        end: u64,
    ) -> TaskId {
        let task = self.counts[worker].0;
        self.counts[worker].0 += 1;
        let step =
            actor.map_or(0, |_| u64::from(task) / self.tracks[worker].arrays[0].actors.max(1));
        self.push(worker, Record::Task { task, begin, end, cause, name: 0, actor, step });
        self.tracks[worker].ended = self.tracks[worker].ended.max(end);
        (worker, task)
    }

    pub(crate) fn idle(&mut self, worker: usize, begin: u64, end: u64) {
        self.push(worker, Record::Idle { begin, end });
    }

    pub(crate) fn send(
        &mut self,
        (worker, task): TaskId,
        at: u64,
        to: usize,
        bytes: u64,
    ) -> MessageId {
        let number = self.counts[worker].1;
        self.counts[worker].1 += 1;
        let rank = self.tracks[to].rank;
        let track = &mut self.tracks[worker];
        if rank != track.rank {
            if track.traffic.iter().all(|traffic| traffic.rank != rank) {
                track.traffic.push(Traffic { rank, ..Traffic::default() });
            }
            let traffic = track.traffic.iter_mut().find(|traffic| traffic.rank == rank).unwrap();
            traffic.messages += 1;
            traffic.bytes += bytes;
        }
        let to = to as u32;
        self.push(
            worker,
            Record::Send { task, at, number, to, via: Via::Input, bytes, priority: 0 },
        );
        MessageId { worker: worker as u32, number }
    }

    /// `message` arrives `at` the worker of a task, which takes it.
    pub(crate) fn deliver(&mut self, message: MessageId, at: u64, (worker, task): TaskId) {
        self.push(worker, Record::Arrive { at, message });
        self.push(worker, Record::Take { task, message });
    }

    /// A ring of ranks. In each step a worker runs its actors for `work` each. The first sends
    /// 4,000 bytes to the next rank as it ends, and needs the last rank's, which fly for `flight`.
    pub(crate) fn ring(ranks: u32, actors: u64, steps: u64, work: u64, flight: u64) -> Self {
        let mut sample = Self::new(ranks, 1, actors);
        let (ranks, busy) = (ranks as usize, actors * work);
        let period = busy.max(work + flight);
        let mut flying = Vec::new();
        for begin in (0..steps).map(|step| step * period) {
            let mut sent = Vec::new();
            for worker in 0..ranks {
                let first = sample.step(worker, 0, begin, begin + work);
                if let Some(&message) = flying.get((worker + ranks - 1) % ranks) {
                    sample.deliver(message, begin, first);
                }
                if begin < (steps - 1) * period {
                    sent.push(sample.send(first, begin + work, (worker + 1) % ranks, 4000));
                }
                for actor in 1..actors {
                    sample.step(worker, actor, begin + actor * work, begin + (actor + 1) * work);
                }
                if busy < period && !sent.is_empty() {
                    sample.idle(worker, begin + busy, begin + period);
                }
            }
            flying = sent;
        }
        sample
    }

    /// The runtime's own work on a worker.
    pub(crate) fn chore(&mut self, worker: usize, chore: Chore, begin: u64, end: u64) {
        let names = &mut self.tracks[worker].names;
        let name = names.iter().position(|name| name == chore.label()).unwrap_or_else(|| {
            names.push(chore.label().into());
            names.len() - 1
        });
        self.push(worker, Record::Span { name: name as u32, begin, end, actor: None });
    }

    /// A job with one worker on each rank, resumed at step 500. In each round the actor `u[i]`
    /// takes a step of 1 ms on the worker `round[i]`, if the round has one for it. A sync of 1 ms
    /// follows, in which actors of 1,000 bytes move to their next round's workers.
    pub(crate) fn moving(ranks: u32, rounds: &[impl AsRef<[usize]>]) -> Self {
        let mut sample = Self::new(ranks, 1, 0);
        let actor = |index: usize| Actor { array: 0, dims: 1, index: index as u64 };
        let mut driver = sample.task(0, Cause::Driver, None, 0, 0);
        let mut begin = 0;
        for (position, round) in rounds.iter().map(AsRef::as_ref).enumerate() {
            let held = |worker| (0..round.len()).filter(move |&index| round[index] == worker);
            let busy = |worker| held(worker).count() as u64 * MS;
            let at = begin + (0..ranks as usize).map(busy).max().unwrap();
            for worker in 0..ranks as usize {
                let message = sample.send(driver, begin, worker, 0);
                sample.push(worker, Record::Arrive { at: begin + 1, message });
                for (turn, index) in held(worker).enumerate() {
                    let from = begin + turn as u64 * MS;
                    let (_, task) =
                        sample.task(worker, Cause::Step, Some(actor(index)), from, from + MS);
                    if let Some(Record::Task { step, .. }) =
                        sample.tracks[worker].records.last_mut()
                    {
                        *step = 500 + position as u64;
                    }
                    sample.push(worker, Record::Take { task, message });
                }
                sample.idle(worker, begin + busy(worker), at + MS / 2);
                sample.push(
                    worker,
                    Record::Load { at, busy: busy(worker), actors: busy(worker) / MS },
                );
                for index in held(worker) {
                    let next = rounds.get(position + 1).and_then(|next| next.as_ref().get(index));
                    if let Some(&to) = next.filter(|&&to| to != worker) {
                        let (actor, to) = (actor(index), to as u32);
                        sample.push(worker, Record::Move { at, actor, to, bytes: 1000 });
                    }
                }
                sample.chore(worker, Chore::Rearrange, at, at + MS);
            }
            begin = at + MS;
            driver = sample.task(0, Cause::Collective, None, begin, begin);
        }
        sample
    }

    /// A run of 10 ms with two workers on each rank. Each gives stream 0 a batch of 5 requests for
    /// `kernel`, with 1 ms for each stage; the second worker's comes first, and ends 2 ns after the
    /// other begins. The first also keeps stream 1 at `relax` for 2 ms, with no copies.
    pub(crate) fn offloading(ranks: u32, kernel: &str) -> Self {
        let mut sample = Self::new(ranks, 2, 1);
        let work = |stream, stage, name, (begin, end), requests, bytes| Record::Device {
            device: 0,
            stream,
            stage,
            name,
            begin,
            end,
            requests,
            bytes,
        };
        for worker in 0..sample.tracks.len() {
            sample.tracks[worker].names[2] = kernel.into();
            sample.step(worker, 0, 0, MS);
            sample.idle(worker, MS, 9 * MS);
            let mut begin = [4 * MS, MS + 2][worker % 2];
            for (stage, bytes) in Stage::ALL.into_iter().zip([4000, 0, 1000]) {
                sample.push(worker, work(0, stage, 2, (begin, begin + MS), 5, bytes));
                begin += MS;
            }
            if worker % 2 == 0 {
                sample.push(worker, work(1, Stage::Kernel, 1, (MS, 3 * MS), 1, 0));
            }
            sample.step(worker, 0, 9 * MS, 10 * MS);
        }
        sample
    }

    /// A small trace with every kind of record of a run with no sync or GPU. Every name is `name`.
    pub(crate) fn everything(name: &str) -> Self {
        let mut sample = Self::ring(2, 2, 4, MS + 1, 3 * MS + 7);
        sample.job.program = name.into();
        sample.job.link = Some("latency=3ms".into());
        sample.job.transport = "in-process".into();
        for track in &mut sample.tracks {
            track.names.fill(name.into());
            track.arrays[0].name = name.into();
            (track.cores, track.clock_error) = (2, u64::from(track.rank) * 250);
        }
        let actor = Some(Actor { array: 0, dims: 1, index: u64::MAX });
        let (_, task) = sample.task(1, Cause::Relay, None, 500 * US, 500 * US);
        let message = MessageId { worker: 0, number: 0 };
        sample.push(1, Record::Take { task: 3, message });
        sample.push(1, Record::Team { task: 0, core: 1, begin: 10, end: 900 * US });
        sample.push(1, Record::Team { task: 0, core: 0, begin: 5, end: 900 * US });
        let (at, via, priority) = (500 * US, Via::Reduction, i64::MIN);
        sample.push(1, Record::Send { task, at, number: 9, to: 1, via, bytes: 0, priority });
        sample.push(0, Record::Span { name: 1, begin: 500 * US, end: 4500 * US, actor });
        sample.push(0, Record::Span { name: 1, begin: 1500 * US, end: 5500 * US, actor: None });
        sample.push(0, Record::Layout { at: 7 * MS, name: 2 });
        sample.task(0, Cause::Collective, None, 15 * MS, 16 * MS);
        sample
    }

    /// The trace file.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), &self.job).unwrap();
        self.tracks.iter().for_each(|track| writer.track(track).unwrap());
        writer.finish().unwrap()
    }
}
