//! What a job takes from its machine, as the kernel sees it.

use crate::harness::os::linux::{affinity, confine_to, cpu_time};
use crate::harness::{DEADLINE, Host, Program, Setup, eventually, skipped};
use imbrex::{Cx, Error, Flow, Result, Shape, Step, kind};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_millis(500);

actor! {
    /// In the first run all wait for timers. In the second, the first is in a long handler.
    Idler {}
}

impl Step for Idler {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        // The helpers have had work, and must go back to sleep.
        cx.team().for_each(0..2, drop);
        match (cx.step(), cx.index().key()) {
            (0, _) => cx.sleep(NAP).await,
            (_, 0) => std::thread::sleep(NAP),
            _ => {}
        }
        Ok(Flow::Sync)
    }
}

#[test]
fn fault_13_idle_workers_use_almost_no_cpu() {
    let program = Program::new(|job| {
        let outcome = job.builder().register(kind::<Idler>("idler", 1).steps()).spmd(|rt| {
            rt.spawn::<Idler>("a", Shape::line(rt.workers()), Idler {})?;
            for run in 0..2 {
                let (began, used) = (Instant::now(), cpu_time());
                rt.run()?;
                let (wall, used) = (began.elapsed(), cpu_time() - used);
                assert!(used < wall / 4, "run {run} used {used:?} of CPU in {wall:?}");
            }
            Ok(())
        });
        outcome.map(drop)
    });
    let team = Setup { spread: 2, ..Setup::new(Host::InProcess, 1) };
    let crowd = Setup { workers: 2, spread: 2, ..Setup::new(Host::Emulated, 3) };
    for setup in Setup::each_kind_of_process(2).chain([team, crowd]) {
        program.on(&setup).run().assert_succeeded();
    }
}

actor!(Seat { cpus: Vec<BTreeSet<usize>> });

impl Step for Seat {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        self.cpus = cx.spread(|| rayon::broadcast(|_| affinity()));
        Ok(Flow::Done)
    }
}

/// Checks that every thread stays within the launcher's CPUs, and with `APART` that none share.
fn seating_program() -> Program {
    Program::new(|job| {
        let allowed = affinity();
        job.step::<Seat>(Shape::line(job.ranks * job.workers), |seats| {
            let threads: Vec<_> = seats.into_iter().flat_map(|seat| seat.cpus).collect();
            assert_eq!(threads.len(), job.ranks * job.workers * job.spread);
            assert!(threads.iter().all(|cpus| cpus.is_subset(&allowed)), "{threads:?} {allowed:?}");
            if std::env::var_os("APART").is_some() {
                assert!(threads[0].is_disjoint(&threads[1]), "{threads:?}");
            }
        })?;
        assert_eq!(affinity(), allowed, "the caller's thread is left pinned");
        Ok(())
    })
}

#[test]
fn fault_14_two_threads_are_pinned_to_different_cpus() {
    let program = seating_program();
    if std::thread::available_parallelism().map_or(1, usize::from) < 2 {
        return skipped("pinning apart needs two CPUs");
    }
    let one = || Setup::new(Host::InProcess, 1);
    let within_a_rank = [Setup { workers: 2, ..one() }, Setup { spread: 2, ..one() }];
    for setup in Setup::each_kind_of_process(2).chain(within_a_rank) {
        program.on(&setup).env("APART", 1).run().assert_succeeded();
    }
}

#[test]
fn fault_14_threads_stay_on_the_cpus_that_they_were_given() {
    let program = seating_program();
    confine_to(*affinity().last().unwrap());
    for setup in [1, 2].into_iter().flat_map(Setup::each_kind_of_process) {
        let threads = setup.ranks;
        let setup = Setup { workers: threads, spread: threads, ..setup };
        program.on(&setup).run().assert_succeeded();
    }
}

actor!(Brief { fails: bool });

impl Step for Brief {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        #[cfg(feature = "tokio")]
        cx.tokio(async {}).await?;
        if self.fails && cx.rank() == 1 { Err(Error::new("as planned")) } else { Ok(Flow::Done) }
    }
}

#[test]
fn fault_16_two_hundred_jobs_leak_no_thread_or_file() {
    let program = Program::new(|job| {
        let held = || {
            ["task", "fd"].map(|of| std::fs::read_dir(format!("/proc/self/{of}")).unwrap().count())
        };
        let before = held();
        for number in 0..200 {
            let fails = number % 10 == 9;
            let outcome = job.drive(kind::<Brief>("brief", 1).steps(), |rt| {
                rt.spawn::<Brief>("a", Shape::line(rt.workers()), Brief { fails })?;
                rt.run().map(drop)
            });
            assert_eq!(outcome.is_err(), fails, "{outcome:?}");
        }
        // The kernel lists a thread for a moment after it has been joined.
        assert!(eventually(DEADLINE / 6, || held() == before), "{before:?} became {:?}", held());
        Ok(())
    });
    let setup = Setup { workers: 2, spread: 2, ..Setup::new(Host::InProcess, 3) };
    program.on(&setup).run().assert_succeeded();
}
