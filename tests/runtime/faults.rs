//! Faults of collectives and messaging that similar runtimes have had.
//!
//! The other numbered ones are in `failures`, `processes`, `machine` and `moving`.

use crate::harness::{Host, Program, Setup, run_locally};
use crate::ports::swap_halos;
use crate::reductions::{ROLL, awkward, placements, reduce_over};
use imbrex::{
    Buf, Cx, Flow, Handle, Kind, Priority, Reduce, Result, Runtime, Shape, Step, Sum, kind,
};
use serde::{Deserialize, Serialize};
use std::time::Duration;

cases![
    fault_01_collectives_over_fewer_actors_than_ranks_finish,
    fault_02_collectives_include_every_rank,
    fault_03_quiescence_waits_for_small_and_large_messages,
    fault_04_empty_messages_and_those_of_any_size_arrive_whole,
    fault_05_nothing_is_lost_when_counters_wrap,
    fault_06_an_urgent_send_passes_most_bulk,
    fault_07_an_actor_that_calls_itself_starves_nobody,
    fault_08_a_convergence_test_stops_at_one_step,
    fault_09_a_large_gather_takes_few_round_trips,
    fault_10_a_reduction_without_rank_0_finishes,
    fault_10_an_actor_can_be_both_neighbours,
    fault_11_a_job_ends_with_sends_in_flight,
];

actor!(Node { calls: u64, stopped: bool });

impl Step for Node {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.contribute(ROLL, vec![cx.index().key()]);
        Ok(if cx.step() == 0 { Flow::Sync } else { Flow::Done })
    }
}

#[derive(Serialize, Deserialize)]
enum Do {
    /// Nothing but being counted.
    Take(Buf<u8>),
    /// The same, slowly.
    Chew(Buf<u8>),
    /// Passes a small and a large message on, until no hops are left.
    Fork(u32, Buf<u8>),
    /// Sends every actor this many messages of each size.
    Flood(u32),
    /// Calls the actor at this offset with the same, until stopped.
    Spin(isize, Priority),
    Stop,
    SetDistantTimer,
}

/// Replies with the number of calls before this one.
impl Handle<Do> for Node {
    type Reply = u64;

    fn handle(&mut self, what: Do, cx: &Cx<Self>) -> Result<u64> {
        let at = |offset| cx.neighbour([offset]).unwrap();
        match what {
            Do::Take(_) | Do::Fork(0, _) => {}
            Do::Chew(_) => std::thread::sleep(Duration::from_micros(200)),
            Do::Fork(hops, _) => {
                cx.call(at(1), Do::Fork(hops - 1, pattern(8)));
                cx.call(at(3), Do::Fork(hops - 1, pattern(100_000)));
            }
            Do::Flood(count) => {
                for bulk in (0..count).flat_map(|_| [pattern(0), pattern(20_000)]) {
                    let to = cx.shape().indices().map(|index| cx.array().at(index));
                    to.for_each(|to| cx.call(to, Do::Take(bulk.clone())));
                }
            }
            Do::Spin(..) if self.stopped => {}
            Do::Spin(offset, priority) => cx.with_priority(priority).call(at(offset), what),
            Do::Stop => self.stopped = true,
            Do::SetDistantTimer => _ = cx.call_after(Duration::from_secs(3600), at(0), Do::Stop),
        }
        self.calls += 1;
        Ok(self.calls - 1)
    }
}

impl Handle<Buf<u8>> for Node {
    type Reply = Buf<u8>;

    fn handle(&mut self, bulk: Buf<u8>, _: &Cx<Self>) -> Result<Buf<u8>> {
        Ok(bulk)
    }
}

fn node() -> Kind<Node> {
    kind("node", 1).handles::<Do>().handles::<Buf<u8>>()
}

/// Bytes with a prime period, so that a piece out of place shows.
fn pattern(len: usize) -> Buf<u8> {
    Vec::from_iter(0..251).repeat(len.div_ceil(251))[..len].into()
}

fn nothing() -> Do {
    Do::Take(Buf::default())
}

fn with_link(job: &Setup, link: &str, driver: impl Fn(&Runtime) -> Result<()>) -> Result<()> {
    job.builder().link(link).register(node()).drive(driver).map(drop)
}

/// Broadcasts, syncs and reduces over a line of `len` actors.
fn use_collectives(rt: &Runtime, name: &str, line: Shape) -> Result<()> {
    let len = line.len();
    let nodes = rt.spawn::<Node>(name, line, Node::default())?;
    rt.broadcast(nodes, nothing())?;
    for flow in [if len == 0 { Flow::Done } else { Flow::Sync }, Flow::Done] {
        assert_eq!(rt.run()?, flow);
        assert_eq!(rt.reduced(nodes, ROLL)?, Vec::from_iter(0..len));
    }
    assert_eq!(rt.gather(nodes, nothing())?, vec![1; len]);
    Ok(())
}

fn fault_01_collectives_over_fewer_actors_than_ranks_finish(job: &Setup) -> Result<()> {
    job.drive(node().steps(), |rt| {
        use_collectives(rt, "none", Shape::line(0))?;
        use_collectives(rt, "no keys", Shape::sparse([]))?;
        use_collectives(rt, "one", Shape::line(1).on_workers(|_| rt.workers() - 1))?;
        use_collectives(rt, "two", Shape::line(2))
    })
}

fn fault_02_collectives_include_every_rank(job: &Setup) -> Result<()> {
    job.drive(node().steps(), |rt| use_collectives(rt, "a", Shape::line(rt.workers())))
}

#[test]
fn fault_02_collectives_include_every_rank_of_deeper_trees() {
    run_locally(Host::LOCAL, &[4, 6, 16, 17, 22], fault_02_collectives_include_every_rank);
}

fn fault_03_quiescence_waits_for_small_and_large_messages(job: &Setup) -> Result<()> {
    job.drive(node(), |rt| {
        let nodes = rt.spawn::<Node>("a", Shape::line(7).periodic(), Node::default())?;
        rt.call(nodes.at(6), Do::Fork(7, Buf::default()))?;
        rt.run()?;
        let calls = rt.with_priority(Priority::URGENT).gather(nodes, nothing())?;
        assert_eq!(calls.iter().sum::<u64>(), 255);
        Ok(())
    })
}

fn fault_04_empty_messages_and_those_of_any_size_arrive_whole(job: &Setup) -> Result<()> {
    job.drive(node(), |rt| {
        let last = rt.service::<Node>("a", Node::default())?.at(job.ranks - 1);
        let near_powers =
            [12, 14, 15, 16, 20].into_iter().flat_map(|n| (1 << n) - 1..=(1 << n) + 1);
        for len in [0, 1, (5 << 20) + 3].into_iter().chain(near_powers) {
            assert!(rt.ask(last, pattern(len))? == pattern(len), "{len} bytes");
        }
        Ok(())
    })
}

/// The runtime starts its counters a few messages below their limits, in every job.
fn fault_05_nothing_is_lost_when_counters_wrap(job: &Setup) -> Result<()> {
    job.drive(node(), |rt| {
        let nodes = rt.spawn::<Node>("a", Shape::line(rt.workers()), Node::default())?;
        rt.broadcast(nodes, Do::Flood(10))?;
        rt.run()?;
        assert_eq!(rt.gather(nodes, nothing())?, vec![1 + 20 * rt.workers() as u64; rt.workers()]);
        Ok(())
    })
}

fn fault_06_an_urgent_send_passes_most_bulk(job: &Setup) -> Result<()> {
    with_link(job, "bandwidth=200MB/s", |rt| {
        let last = rt.service::<Node>("a", Node::default())?.at(job.ranks - 1);
        let bulk = pattern(256 << 10);
        (0..1000).try_for_each(|_| rt.call(last, Do::Take(bulk.clone())))?;
        let ahead = rt.with_priority(Priority::URGENT).ask(last, nothing())?;
        assert!(ahead < 500, "{ahead} of 1000 came first");
        Ok(())
    })
}

/// They are too large for a bundle, and small enough for the ring between ranks of one node.
#[test]
fn fault_06_an_urgent_call_passes_short_ones_that_wait_in_the_link() {
    let program = Program::new(|job| {
        job.drive(node(), |rt| {
            let far = rt.service::<Node>("a", Node::default())?.at(1);
            let attempt = |_| {
                let before = rt.ask(far, nothing())?;
                (0..40).try_for_each(|_| rt.call(far, Do::Chew(pattern(1100))))?;
                Ok(rt.with_priority(Priority::URGENT).ask(far, nothing())? - before)
            };
            // The system may hold up the sender in some attempts.
            let ahead = (0..20).map(attempt).collect::<Result<Vec<_>>>()?;
            assert!(ahead.iter().filter(|&&calls| calls < 30).count() >= 10, "{ahead:?}");
            Ok(())
        })
    });
    for job in Setup::each_kind_of_process(2) {
        program.on(&job).run().assert_succeeded();
    }
}

fn fault_07_an_actor_that_calls_itself_starves_nobody(job: &Setup) -> Result<()> {
    job.drive(node(), |rt| {
        for priority in [Priority::NORMAL, Priority::URGENT] {
            let ring = Shape::line(2 * rt.workers()).periodic();
            let nodes = rt.spawn::<Node>(&format!("{priority:?}"), ring, Node::default())?;
            let spinners = rt.subset(nodes, [0, 2 * rt.workers() - 2])?;
            rt.gather(spinners, Do::Spin(0, priority))?;
            // Their workers serve a neighbour, and then the least urgent call there is.
            rt.gather(nodes, nothing())?;
            rt.with_priority(Priority::BACKGROUND).broadcast(spinners, Do::Stop)?;
            rt.run()?;
            assert!(rt.gather(spinners, nothing())?.iter().all(|&calls| calls > 3));
        }
        Ok(())
    })
}

const RESIDUAL: Reduce<f64, Sum> = Reduce::new("residual");

actor!(Decay { sums: Vec<f64> });

impl Step for Decay {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.contribute(RESIDUAL, awkward(cx.index().key()) * 0.03f64.powi(cx.step() as i32));
        self.sums.push(cx.reduced(RESIDUAL).await?);
        Ok(if self.sums.last().unwrap().abs() < 1.0 { Flow::Done } else { Flow::Continue })
    }
}

fn fault_08_a_convergence_test_stops_at_one_step(job: &Setup) -> Result<()> {
    job.drive(kind::<Decay>("decay", 1).steps().portable(), |rt| {
        let spawn = |(name, shape)| rt.spawn::<Decay>(name, shape, Decay::default());
        let arrays = placements(rt, 29).into_iter().map(spawn).collect::<Result<Vec<_>>>()?;
        rt.run()?;
        let on_one_worker = rt.fetch(arrays[0])?.remove(0).sums;
        assert!(on_one_worker.len() > 5);
        for array in arrays {
            rt.fetch(array)?.iter().for_each(|actor| assert_eq!(actor.sums, on_one_worker));
        }
        Ok(())
    })
}

/// The simulator counts the round trips. Elsewhere, one for each result would pass the deadline.
fn fault_09_a_large_gather_takes_few_round_trips(job: &Setup) -> Result<()> {
    // Simulated tasks take time too, and a long latency dwarfs it.
    let latency = if job.host == Host::Simulated { 500 } else { 5 };
    with_link(job, &format!("latency={latency}ms"), |rt| {
        let far = Shape::line(5000).on_ranks(|_| job.ranks - 1);
        let init = |index: imbrex::Index| Node { calls: index.key() as u64, stopped: false };
        let nodes = rt.spawn_with::<Node>("a", far, init)?;
        let began = rt.now();
        assert!(rt.gather(nodes, nothing())?.into_iter().eq(0..5000));
        let trips = (rt.now() - began).as_millis() / (2 * latency);
        assert!(job.host != Host::Simulated || trips <= 5, "{trips} round trips");
        Ok(())
    })
}

fn fault_10_a_reduction_without_rank_0_finishes(job: &Setup) -> Result<()> {
    let line = Shape::line(5).on_ranks(|index| index.key().min(job.ranks - 1));
    reduce_over(job, line, &[&[1, 2, 3, 4], &[4]])
}

fn fault_10_an_actor_can_be_both_neighbours(job: &Setup) -> Result<()> {
    swap_halos(job, Shape::grid([1, 1]).periodic(), 4)?;
    swap_halos(job, Shape::grid([2, 1]).periodic(), 8)
}

pub(crate) fn fault_11_a_job_ends_with_sends_in_flight(job: &Setup) -> Result<()> {
    job.drive(node(), |rt| {
        let nodes = rt.spawn::<Node>("a", Shape::line(rt.workers()).periodic(), Node::default())?;
        rt.broadcast(nodes, Do::SetDistantTimer)?;
        assert!(rt.gather(nodes, Do::Spin(1, Priority::NORMAL))?.iter().all(|&calls| calls > 0));
        rt.broadcast(nodes, Do::Flood(20))?;
        let bulk = pattern(3 << 20);
        (0..200).try_for_each(|_| rt.broadcast(nodes, Do::Take(bulk.clone())))
    })
}
