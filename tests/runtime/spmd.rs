//! A driver on every rank.

use crate::harness::{Host, Setup, fails};
use imbrex::{
    Builder, Cx, Error, Flow, Handle, Port, Reduce, Result, Runtime, Shape, Shared, Step, Sum, kind,
};

cases![every_rank_drives_and_gets_its_own_value];

const TOKEN: Port<usize> = Port::new("token");
const TOTAL: Reduce<usize, Sum> = Reduce::to_driver("total");

actor! {
    /// Takes its neighbour's value in each run.
    Cell { value: usize }
}

impl Step for Cell {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.send(cx.neighbour([1]).unwrap(), TOKEN, (), self.value);
        self.value = cx.recv(TOKEN, ()).await?;
        cx.contribute(TOTAL, self.value);
        Ok(Flow::Sync)
    }
}

impl Handle<Shared<usize>> for Cell {
    type Reply = usize;

    fn handle(&mut self, offset: Shared<usize>, cx: &Cx<Self>) -> Result<usize> {
        Ok(self.value + *cx.read(offset)?)
    }
}

fn builder(job: &Setup) -> Builder {
    job.builder().register(kind::<Cell>("cell", 1).steps().handles::<Shared<usize>>())
}

/// Uses each collective, and calls `between` whenever the job is at rest.
fn turn_ring(rt: &Runtime, mut between: impl FnMut()) -> Result<usize> {
    let (len, each) = (rt.workers(), rt.workers_per_rank());
    let ring = Shape::line(len).periodic();
    let cells = rt.spawn::<Cell>("a", ring, Cell { value: rt.rank() })?;
    let offset = rt.share(100 + rt.rank())?;
    let first = rt.subset(cells, [0])?;
    for turns in 1..=2 {
        assert_eq!(rt.run()?, Flow::Sync);
        between();
        let values = Vec::from_iter((0..len).map(|i| 100 + (i + 2 * len - turns) % len / each));
        assert_eq!(rt.reduced(cells, TOTAL)?, values.iter().sum::<usize>() - 100 * len);
        assert_eq!(rt.gather(cells, offset)?, values);
        assert_eq!(rt.gather(first, offset)?, values[..1]);
    }
    let mut asked = Vec::new();
    rt.spawn_with::<Cell>("b", Shape::line(len), |index| {
        asked.push(index.key() / each);
        Cell::default()
    })?;
    assert_eq!(asked, vec![rt.rank(); each]);
    Ok(rt.rank())
}

fn every_rank_drives_and_gets_its_own_value(job: &Setup) -> Result<()> {
    let ranks = builder(job).spmd(|rt| turn_ring(rt, || ()))?;
    match job.host {
        Host::Mpi => assert_eq!(ranks.len(), 1),
        _ => assert_eq!(ranks, Vec::from_iter(0..job.ranks)),
    }
    Ok(())
}

/// Runs a job whose drivers are told whether theirs is the last rank.
fn with_odd_one(job: &Setup, driver: fn(&Runtime, bool) -> Result<()>) -> Result<()> {
    builder(job).spmd(|rt| driver(rt, rt.rank() == job.ranks - 1)).map(drop)
}

#[test]
fn ranks_that_spawn_different_shapes_are_told() {
    fails(&[2, 5], &["ranks disagree", "a grid of [8]", "a grid of [9]"], |job| {
        with_odd_one(job, |rt, odd| {
            rt.spawn::<Cell>("a", Shape::line(8 + usize::from(odd)), Cell::default()).map(drop)
        })
    });
}

#[test]
fn a_rank_that_skips_a_collective_is_named() {
    fails(&[3], &["ranks disagree", "`share`", "rank 2 is in the end of its driver"], |job| {
        with_odd_one(job, |rt, odd| if odd { Ok(()) } else { rt.share(1).map(drop) })
    });
}

#[test]
fn a_rank_that_skips_a_run_is_named() {
    fails(&[3], &["the end of its driver", "`run`", "rank 2"], |job| {
        with_odd_one(job, |rt, odd| if odd { Ok(()) } else { rt.run().map(drop) })
    });
}

#[test]
fn fault_12_an_error_from_one_of_the_drivers_ends_all() {
    fails(&[2, 5], &["no input for this rank"], |job| {
        with_odd_one(job, |rt, odd| {
            if odd { Err(Error::new("no input for this rank")) } else { rt.run().map(drop) }
        })
    });
}

#[test]
fn fault_12_an_error_from_every_driver_is_printed_once() {
    fails(&[2, 5], &["no input anywhere"], |job| {
        with_odd_one(job, |_, _| Err(Error::new("no input anywhere")))
    });
}

#[cfg(not(feature = "mpi"))]
#[test]
fn on_the_callers_communicator() {
    crate::harness::skipped("`spmd_on` needs the `mpi` feature");
}

#[cfg(feature = "mpi")]
mod on_the_callers_communicator {
    use super::*;
    use crate::harness::{Program, os};
    use mpi::Threading;
    use mpi::collective::SystemOperation;
    use mpi::topology::Color;
    use mpi::traits::*;

    /// The even and the odd ranks each run two jobs, and use MPI before, during and after them.
    fn run_halves(threading: Threading) {
        let program = Program::new(|job| {
            let (universe, granted) = mpi::initialize_with_threading(threading).unwrap();
            assert!(granted >= threading);
            let world = universe.world();
            let half = world.split_by_color(Color::with_value(world.rank() % 2)).unwrap();
            let (rank, ranks) = (half.rank(), half.size());
            let count = || {
                let mut count = 0;
                half.all_reduce_into(&1, &mut count, SystemOperation::sum());
                assert_eq!(count, ranks);
            };
            for _ in 0..2 {
                mpi::request::scope(|scope| {
                    // A message of the program's own lies unread while the job runs.
                    let next = half.process_at_rank((rank + 1) % ranks);
                    let unread = next.immediate_send(scope, &rank);
                    let own = builder(job).spmd_on(os::fortran_handle(&half), |rt| {
                        assert_eq!(rt.ranks(), ranks as usize);
                        turn_ring(rt, count)
                    });
                    assert_eq!(own.unwrap(), rank as usize);
                    let previous = (rank + ranks - 1) % ranks;
                    assert_eq!(half.process_at_rank(previous).receive::<i32>().0, previous);
                    unread.wait();
                });
                count();
            }
            world.barrier();
            Ok(())
        });
        for (ranks, workers, comm_threads) in [(3, 1, 0), (5, 2, 0), (4, 2, 2)] {
            let outcome =
                program.on(&Setup { workers, comm_threads, ..Setup::new(Host::Mpi, ranks) }).run();
            outcome.assert_succeeded();
            let fell_back = outcome.stderr.contains("so the workers drive the network");
            assert_eq!(
                fell_back,
                comm_threads > 0 && threading == Threading::Funneled,
                "{outcome}"
            );
        }
    }

    #[test]
    fn funneled() {
        run_halves(Threading::Funneled);
    }

    #[test]
    fn multiple() {
        run_halves(Threading::Multiple);
    }
}
