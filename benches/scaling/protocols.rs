//! What each of the runtime's protocols costs on one number of simulated ranks.

use imbrex::{Actor, Array, Builder, Cx, Handle, Reduce, Result, Runtime, Site, Sum, kind};
use imbrex_kit::heap;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// So long that all other delays vanish beside it, and time counts hops.
const LATENCY: Duration = Duration::from_secs(1000);
/// One of the seeds that do not shuffle, so that broadcasts take the tree and a handler's sends leave
/// together, as in a real run.
const SEED: u64 = 4;
/// Broadcasts and reductions are made this many at a time, so that the waves that look for
/// quiescence meanwhile count for little.
const BURST: u32 = 32;
const TOTAL: Reduce<u64, Sum> = Reduce::to_driver("total");

/// When the last `Note` was handled, in seconds. All ranks share this process.
static LAST: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Sent by a rank: on average, and by rank 0, which is the root of every tree.
    pub(crate) messages: f64,
    pub(crate) at_root: f64,
    /// Hops from start to end.
    pub(crate) depth: f64,
    /// The heap in use afterwards, over the number of ranks. It includes the simulator's own.
    pub(crate) bytes: f64,
}

pub(crate) const NAMES: [&str; 5] =
    ["Start-up", "Quiescence", "Broadcast", "Reduction", "One rank calls all (packets)"];

struct Probe;

#[derive(Serialize, Deserialize)]
enum Order {
    Note,
    Contribute,
    CallAll,
    Report,
}

impl Actor for Probe {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self)
    }
}

impl Handle<Order> for Probe {
    /// The worker's messages and packets.
    type Reply = [u64; 2];

    fn handle(&mut self, order: Order, cx: &Cx<Self>) -> Result<[u64; 2]> {
        match order {
            Order::Note => _ = LAST.fetch_max(cx.now().as_secs(), Relaxed),
            Order::Contribute => (0..BURST).for_each(|_| cx.contribute(TOTAL, 1)),
            Order::CallAll => {
                (1..cx.ranks()).for_each(|to| cx.call(cx.array().at(to), Order::Note))
            }
            Order::Report => {}
        }
        Ok([cx.counters().messages, cx.counters().packets])
    }
}

struct Meter<'a> {
    rt: &'a Runtime<'a>,
    probes: Array<Probe>,
    heap: i64,
}

impl Meter<'_> {
    /// The messages and packets of the root and of the job. Reading the latter is a wave itself.
    fn read(&self) -> Result<[[u64; 2]; 2]> {
        let (root, job) = (self.rt.ask(self.probes.at(0), Order::Report)?, self.rt.counters()?);
        Ok([root, [job.messages, job.packets]])
    }

    /// `work` returns how long the protocol took. With `column` 1, packets are counted.
    fn measure(&self, column: usize, work: impl FnOnce() -> Result<Duration>) -> Result<Cost> {
        // Two readings in a row show what a reading adds.
        let (first, second) = (self.read()?, self.read()?);
        let (took, third) = (work()?, self.read()?);
        let [at_root, all] = [0, 1].map(|row| {
            third[row][column] as f64 - 2.0 * second[row][column] as f64 + first[row][column] as f64
        });
        Ok(self.cost(all, at_root, took))
    }

    fn cost(&self, messages: f64, at_root: f64, took: Duration) -> Cost {
        let ranks = self.rt.ranks() as f64;
        let bytes = (heap::usage().bytes - self.heap) as f64 / ranks;
        Cost { messages: messages / ranks, at_root, depth: took.div_duration_f64(LATENCY), bytes }
    }

    /// Sends, waits for quiescence, and says how long the last `Note` took to be handled.
    fn until_noted(&self, send: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let began = self.rt.now();
        send().and_then(|()| self.rt.run())?;
        Ok(Duration::from_secs(LAST.swap(0, Relaxed)).saturating_sub(began))
    }
}

/// In the order of `NAMES`.
pub(crate) fn measure(ranks: usize) -> Result<[Cost; 5]> {
    let (heap, link) = (heap::usage().bytes, format!("latency={}s", LATENCY.as_secs()));
    let builder = Builder::new().sim_seed(SEED).ranks(ranks).link(&link);
    let costs = builder.register(kind::<Probe>("probe", 1).handles::<Order>()).drive(|rt| {
        let probes = rt.service::<Probe>("probes", ())?;
        let (took, meter) = (rt.now(), Meter { rt, probes, heap });
        // The reading's own question has reached every rank but the root.
        let [root, job] = meter.read()?;
        let start = meter.cost((job[0] + 1 - ranks as u64) as f64, root[0] as f64, took);

        let quiescence = meter.measure(0, || {
            let began = rt.now();
            rt.run().map(|_| rt.now() - began)
        })?;
        let each = |cost: Cost| {
            let burst = f64::from(BURST);
            Cost { messages: cost.messages / burst, at_root: cost.at_root / burst, ..cost }
        };
        let burst = || (0..BURST).try_for_each(|_| rt.broadcast(probes, Order::Note));
        let broadcast = each(meter.measure(0, || meter.until_noted(burst))?);
        let mut reduction = each(meter.measure(0, || {
            let began = rt.now();
            rt.broadcast(probes, Order::Contribute)?;
            for _ in 0..BURST {
                assert_eq!(rt.reduced(probes, TOTAL)?, ranks as u64);
            }
            Ok(rt.now() - began)
        })?);
        // A broadcast started it.
        reduction.depth -= broadcast.depth;
        let call_all = || rt.call(probes.at(0), Order::CallAll);
        let calls = meter.measure(1, || meter.until_noted(call_all))?;
        Ok([start, quiescence, broadcast, reduction, calls])
    })?;
    Ok(costs.unwrap_or_default())
}
