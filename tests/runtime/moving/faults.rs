//! Faults of migration and restart that similar runtimes have had.

use super::nomad::{Do, Habits, Nomad, nomad};
use super::{drive, resized};
use crate::harness::{Folder, Host, Program, Setup};
use crate::reductions::ROLL;
use imbrex::{Array, Result, Shape, Subset};
use std::path::Path;

cases![
    fault_18_actors_contribute_and_then_move,
    fault_19_a_broadcast_near_a_sync_reaches_each_actor_once,
    fault_20_a_new_actor_sees_no_earlier_call,
    fault_22_a_restart_addresses_no_rank_that_is_gone,
    fault_23_a_nearly_empty_array_reduces_around_a_checkpoint,
];

fn fault_18_actors_contribute_and_then_move(job: &Setup) -> Result<()> {
    drive(job, job.builder().register(nomad()), |rt| {
        let (len, last) = (2 * rt.workers() + 1, rt.ranks() - 1);
        let all = rt.nomads("a", Shape::line(len))?;
        let early = rt.subset(all, (0..len).step_by(2))?;
        let late = rt.subset(all, (1..len).step_by(2))?;
        // Those that owe nothing get a rank to themselves: first a leaf of the tree, then its root.
        for homes in [[last, 0], [0, last]] {
            rt.tell(early, Do::All(vec![Do::Give(None), Do::Give(None)]))?;
            rt.tell_one(all.at(1), Do::Give(None))?;
            rt.migrate(all, rt.own((0..len).map(|key| (key, homes[key % 2]))))?;
            rt.expect(all, |seen| seen.rank, (0..len).map(|key| homes[key % 2]))?;
            rt.tell(late, Do::Give(None))?;
            (3..len).step_by(2).try_for_each(|key| rt.tell_one(all.at(key), Do::Give(None)))?;
            for _ in 0..2 {
                assert_eq!(rt.reduced(all, ROLL)?, Vec::from_iter(0..len));
            }
        }
        Ok(())
    })
}

fn fault_19_a_broadcast_near_a_sync_reaches_each_actor_once(job: &Setup) -> Result<()> {
    drive(job, job.builder().balance("rotate").register(nomad().steps()), |rt| {
        let habits = Habits { stride: 1, shouts: true };
        let ring = rt.spawn::<Nomad>("a", Shape::line(7).periodic(), habits)?;
        for run in 0..3 {
            rt.tell(ring, Do::Hear(2 * run))?;
            rt.start()?;
            rt.tell(ring, Do::Hear(2 * run + 1))?;
            rt.run()?;
        }
        let shouts = (1..=7).flat_map(|from| (0..3).map(move |step| 1000 * from + step));
        let all: Vec<_> = (0..6).chain(shouts).collect();
        let by_sender = |mut words: Vec<u64>| {
            words.sort_by_key(|word| word / 1000);
            words
        };
        rt.expect(ring, |seen| by_sender(seen.heard), vec![all; 7])
    })
}

fn fault_20_a_new_actor_sees_no_earlier_call(job: &Setup) -> Result<()> {
    drive(job, job.builder().register(nomad()), |rt| {
        let (last, new) = (rt.ranks() - 1, |key: usize| rt.own([(key, Habits::default())]));
        let all = rt.nomads("a", Shape::sparse([10, 30]).on_ranks(|at| last * (at.key() / 30)))?;
        rt.tell_one(all.at(30), Do::Shout(1))?;
        rt.insert(all, new(40))?;
        rt.tell_one(all.at(30), Do::All(vec![Do::Insert(all.at(20)), Do::Shout(2)]))?;
        rt.run()?;
        rt.tell(all, Do::Hear(3))?;
        let heard =
            [(0, vec![1, 2, 3]), (last, vec![3]), (last, vec![1, 2, 3]), (last, vec![2, 3])];
        rt.expect(all, |seen| (seen.rank, seen.heard), heard)?;

        // An index comes back on another rank: by the driver, and within one run by an actor.
        rt.tell_one(all.at(10), Do::Hear(4))?;
        rt.remove(all, rt.own([10]))?;
        rt.insert_on(last, all, new(10))?;
        rt.migrate(all, rt.own([(20, 0)]))?;
        let replace = vec![Do::Insert(all.at(30)), Do::Remove(all.at(30)), Do::Shout(5)];
        rt.tell_one(all.at(20), Do::All(replace))?;
        rt.run()?;
        [10, 30].into_iter().try_for_each(|key| rt.tell_one(all.at(key), Do::Hear(6)))?;
        let heard = [(last, vec![5, 6]), (0, vec![3, 5]), (0, vec![6]), (last, vec![2, 3, 5])];
        rt.expect(all, |seen| (seen.rank, seen.heard), heard)
    })
}

#[test]
fn fault_21_a_call_costs_the_same_after_a_hundred_migrations() {
    const CALLS: u64 = 400;
    const LEN: u64 = 10_000;
    let body = |job: &Setup| {
        drive(job, job.builder().register(nomad()), |rt| {
            let pair = rt.nomads("a", Shape::line(2).on_ranks(|at| at.key()))?;
            // In crossings of a link for each call. The runtime's own messages are few and small.
            let check_cost = |crossings| {
                let before = rt.counters()?;
                rt.tell_one(pair.at(0), Do::Pelt(pair.at(1), CALLS as usize, LEN as usize))?;
                rt.run()?;
                let after = rt.counters()?;
                assert_eq!((after.bytes - before.bytes) / (CALLS * LEN), crossings);
                // In real time, a stalled thread lets the runtime ask after it any number of times.
                if job.host == Host::Simulated {
                    assert_eq!((after.messages - before.messages) / CALLS, crossings);
                }
                Result::<()>::Ok(())
            };
            check_cost(1)?;
            for (turns, crossings) in [(2..102, 1), (0..1, 0)] {
                for turn in turns {
                    rt.migrate(pair, rt.own([(1, turn % 3)]))?;
                }
                check_cost(crossings)?;
            }
            assert_eq!(rt.counters()?.migrations, 101);
            rt.expect(pair, |seen| seen.value, [0, 1 + 3 * CALLS])
        })
    };
    let program = Program::new(body);
    Host::LOCAL.iter().for_each(|&host| body(&Setup::new(host, 3)).unwrap());
    Setup::mpi(3).into_iter().for_each(|setup| program.on(&setup).run().assert_succeeded());
}

type Handles = (Array<Nomad>, Subset<Nomad>);

/// Takes two more steps of a ring, which it leaves on the last rank with a round half contributed.
fn take_a_leg(job: &Setup, folder: &Path, leg: u64) -> Result<()> {
    drive(job, job.builder().balance("none").register(nomad().steps()), |rt| {
        let (ring, ends) = match rt.restore::<Handles>(folder, "legs")? {
            Some(restored) => {
                assert_eq!(restored.step, 2 * leg);
                restored.state
            }
            None => {
                let ring = rt.ring("a", Shape::line(10).on_workers(|_| rt.workers() - 1), 0)?;
                (ring, rt.subset(ring, [0, 9])?)
            }
        };
        if leg > 0 {
            rt.tell_one(ring.at(0), Do::Give(Some(ends)))?;
            assert_eq!(rt.reduced(ends, ROLL)?, [0, 9]);
            let fresh = rt.nomads(&format!("leg {leg}"), Shape::line(10))?;
            rt.once(|| {
                let in_blocks = rt.gather(fresh, ())?.into_iter().map(|seen| seen.worker);
                rt.expect(ring, |seen| seen.worker, in_blocks)
            })?;
            rt.remove(fresh, rt.own(0..10))?;
        }
        rt.run_to(2 * leg + 2)?;
        rt.expect_ring(ring, 2 * leg + 2)?;
        rt.migrate(ring, rt.own((0..10).map(|key| (key, rt.ranks() - 1))))?;
        rt.tell_one(ring.at(9), Do::Give(Some(ends)))?;
        rt.checkpoints(folder, "legs")?.save(&(ring, ends))
    })
}

fn fault_22_a_restart_addresses_no_rank_that_is_gone(job: &Setup) -> Result<()> {
    let folder = Folder::new();
    take_a_leg(job, folder.path(), 0)?;
    take_a_leg(&resized(job, job.ranks.div_ceil(2)), folder.path(), 1)
}

#[test]
fn fault_22_a_job_passes_between_launchers_and_sizes() {
    let program = Program::new(|job| {
        let [folder, leg] = ["LEGS", "LEG"].map(|name| std::env::var(name).unwrap());
        take_a_leg(job, folder.as_ref(), leg.parse().unwrap())
    });
    let (folder, inside) = (Folder::new(), |ranks| Some(Setup::new(Host::InProcess, ranks)));
    let setups = [inside(4), Setup::mpi(3), Setup::mpi(2), Setup::mpi(5), inside(1), inside(3)];
    for (leg, setup) in setups.iter().flatten().enumerate() {
        let launch = program.on(setup).env("LEGS", folder.path().display()).env("LEG", leg);
        launch.run().assert_succeeded();
    }
}

fn fault_23_a_nearly_empty_array_reduces_around_a_checkpoint(job: &Setup) -> Result<()> {
    let (folder, other) = (Folder::new(), resized(job, job.ranks % 5 + 1));
    for (job, is_first) in [(job, true), (&other, false)] {
        drive(job, job.builder().register(nomad()), |rt| {
            let give = |arrays: [Array<Nomad>; 2]| {
                arrays.into_iter().try_for_each(|array| rt.tell(array, Do::Give(None)))
            };
            let read = |[none, one]: [Array<Nomad>; 2]| {
                assert_eq!((rt.reduced(none, ROLL)?, rt.reduced(one, ROLL)?), (vec![], vec![7]));
                Result::<()>::Ok(())
            };
            let arrays = if is_first {
                let far = Shape::sparse([7]).on_workers(|_| rt.workers() - 1);
                let arrays = [rt.nomads("none", Shape::line(0))?, rt.nomads("one", far)?];
                give(arrays).and_then(|()| read(arrays)).and_then(|()| give(arrays))?;
                rt.checkpoints(folder.path(), "few")?.save(&arrays)?;
                arrays
            } else {
                rt.restore(folder.path(), "few")?.unwrap().state
            };
            // One result is from before the checkpoint, and one from after it.
            give(arrays).and_then(|()| read(arrays)).and_then(|()| read(arrays))
        })?;
    }
    Ok(())
}
