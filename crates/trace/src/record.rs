//! The contents of a trace.
//!
//! Work is a graph. A *task* is one unbroken stretch of code on a worker. It *sends* messages, and
//! *takes* those without which it could not have gone on. One actor's tasks follow each other. The
//! runtime's counting waves are not recorded; [`Cause::Collective`] stands for them.
//!
//! At a sync actors may move, come and go, so one actor's tasks may lie on several workers. The
//! runtime's messages there are not recorded. Its time is: see [`Chore`].
//!
//! Times are nanoseconds on rank 0's clock.

use serde::{Deserialize, Serialize};

/// How the job was set up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The executable's name.
    pub program: String,
    /// The number of ranks.
    pub ranks: u32,
    /// The number of workers on all ranks. Each has one [`Track`].
    pub workers: u32,
    /// `in-process`, `mpi` or `simulated`.
    pub transport: String,
    /// The emulated link, as `IMBREX_LINK` spells it.
    pub link: Option<String>,
    /// As `IMBREX_POLICY` spells it.
    pub policy: String,
    /// As `IMBREX_SPREAD` spells it.
    pub spread: String,
    /// Communication threads on each rank.
    pub comm_threads: u32,
}

/// All that one worker recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Track {
    /// The worker's rank.
    pub rank: u32,
    /// The worker's number in the job.
    pub worker: u32,
    /// The worker's own core. A rank numbers its cores from 0, team after team.
    pub core: u32,
    /// The cores in its team, which start at `core`.
    pub cores: u32,
    /// How far this rank's clock may be from rank 0's.
    pub clock_error: u64,
    /// When the worker stopped.
    pub ended: u64,
    /// The texts that records name by position.
    pub names: Vec<String>,
    /// Every array of the job, by number.
    pub arrays: Vec<Residents>,
    /// What the worker sent to each other rank, counted to the end even if records were dropped.
    pub traffic: Vec<Traffic>,
    /// In the order of writing: what lasts a while is written when it ends.
    pub records: Vec<Record>,
    /// When the worker reached its limit and stopped recording, if it did.
    pub full_at: Option<u64>,
}

/// One worker's part of an array.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Residents {
    /// The array's name.
    pub name: String,
    /// How many of its actors the worker holds at the end.
    pub actors: u64,
    /// Whether they take steps.
    pub steps: bool,
}

/// The recorded kinds of message that a worker sent to one other rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// The rank that they went to.
    pub rank: u32,
    /// How many there were.
    pub messages: u64,
    /// Their encoded size.
    pub bytes: u64,
}

/// Names a message in the whole job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageId {
    /// The worker that sent it.
    pub worker: u32,
    /// How many that worker had recorded before.
    pub number: u32,
}

/// Names an actor in the whole job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Actor {
    /// A position in [`Track::arrays`].
    pub array: u32,
    /// How many coordinates its index has: 1, 2 or 3.
    pub dims: u8,
    /// The coordinates, first one highest, in `64 / dims` bits each.
    pub index: u64,
}

/// Why a task ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// A handler, named by its message's type.
    Call,
    /// One poll of a step, up to its end or to an input that has not come.
    Step,
    /// A timer's action.
    Timer,
    /// The runtime passes on a broadcast or a reduction. It has no length, and may lie inside another task.
    Relay,
    /// The driver's code, at the start or after waiting for the messages that it takes.
    Driver,
    /// The driver's code after a collective call, which waited for every worker.
    Collective,
}

/// How a message travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Via {
    /// A call, a broadcast or a reply.
    Call,
    /// An input to a step.
    Input,
    /// A share or a result of a reduction.
    Reduction,
    /// A timer, which arrives when it is due.
    Timer,
}

/// What the runtime itself does at a sync: a [`Record::Span`] with no actor, named by the label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    /// It balances, moves, inserts and removes actors.
    Rearrange,
    /// It takes the actors' state for a checkpoint.
    Checkpoint,
    /// It builds actors from a checkpoint.
    Restore,
}

/// A part of what a GPU does for a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Copies to the device.
    CopyIn,
    /// The kernel, or a library's call.
    Kernel,
    /// Copies from the device.
    CopyOut,
}

/// One thing that happened on a worker. `task` numbers the worker's tasks from 0 as they begin.
#[allow(missing_docs, reason = "each variant explains its fields")]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// A task. `name` is a position in [`Track::names`], and `step` the actor's step at `begin`.
    Task {
        task: u32,
        begin: u64,
        end: u64,
        cause: Cause,
        name: u32,
        actor: Option<Actor>,
        step: u64,
    },
    /// `task` sent this worker's message `number` to the worker `to`, which may be this one.
    /// `bytes` is its encoded size, or 0 if it stays on the rank. Negative priorities are urgent.
    Send { task: u32, at: u64, number: u32, to: u32, via: Via, bytes: u64, priority: i64 },
    /// The worker took in another worker's message, or a timer fell due. A busy worker does so late.
    Arrive { at: u64, message: MessageId },
    /// `task` needed `message`. Several tasks may take one broadcast or one result.
    Take { task: u32, message: MessageId },
    /// The worker had nothing of its own to run.
    Idle { begin: u64, end: u64 },
    /// One of the rank's cores, this worker's or another, worked on a loop that `task` spread.
    Team { task: u32, core: u32, begin: u64, end: u64 },
    /// A stretch that the program marked. It may outlast the task that began it, and so overlap
    /// other tasks without nesting.
    Span { name: u32, begin: u64, end: u64, actor: Option<Actor> },
    /// `IMBREX_SPREAD=auto` moved to the layout called `name`.
    Layout { at: u64, name: u32 },
    /// `actor` left this worker for the worker `to`, as `bytes` of state and inbox.
    Move { at: u64, actor: Actor, to: u32, bytes: u64 },
    /// At a sync, before any move: the worker held `actors`, and actors' code had run on it for
    /// `busy` nanoseconds since its last `Load`.
    Load { at: u64, busy: u64, actors: u64 },
    /// A stream of the process's GPU `device` did one `stage` of a batch of `requests` for the kernel
    /// `name`, moving `bytes`. The worker that made the batch's first request records it. A stage
    /// begins when its stream gets to it, so it includes any wait for an engine of the device.
    Device {
        device: u32,
        stream: u32,
        stage: Stage,
        name: u32,
        begin: u64,
        end: u64,
        requests: u32,
        bytes: u64,
    },
}
