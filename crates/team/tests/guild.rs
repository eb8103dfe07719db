//! Teams that help each other, under schedulers that follow a seat's rules.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use imbrex_team::{Bell, Chunks, Guild, Layout, Machine, Mode, Seat, Spread, Team, Wish, lead};
use rayon::prelude::*;

thread_local!(static TEAM: RefCell<Option<Team>> = const { RefCell::new(None) });

struct Rank {
    guild: Guild,
    bells: Vec<Arc<Bell>>,
    origin: Instant,
    /// How often each scheduler has been refused the token.
    refusals: [AtomicUsize; 6],
}

impl Rank {
    fn new(workers: usize, spread: Spread, mode: u32) -> Rank {
        let (machine, wish) =
            (Machine::detect(), Wish { workers: Some(workers), spread, reserved: 0 });
        // One CPU makes the layout crowded, so that its modes are the same on every machine.
        let layout = Layout::plan(&machine, &[machine.allowed()[..1].to_vec()], 0, wish).unwrap();
        let (bells, origin): (Vec<_>, _) =
            ((0..workers).map(|_| Arc::default()).collect(), Instant::now());
        let guild = Guild::new(&layout, bells.clone(), Some(origin));
        guild.set_mode(Mode::from_code(mode));
        Rank { guild, bells, origin, refusals: Default::default() }
    }

    /// Gives each worker its number of turns, and has it help until all have had theirs.
    fn run(&self, turns: &[usize], turn: impl Fn(usize, &Team) + Sync) {
        let (left, failed) = (AtomicUsize::new(turns.iter().sum()), AtomicBool::new(false));
        let over = || left.load(Relaxed) == 0 || failed.load(Relaxed);
        let schedule = |worker: usize, team: Team| {
            let (seat, mut mine) = (Seat::of(&team), turns.get(worker).copied().unwrap_or(0));
            TEAM.set(Some(team.clone()));
            while !over() {
                if mine > 0 && seat.try_enter() {
                    let outcome = catch_unwind(AssertUnwindSafe(|| turn(worker, &team)));
                    failed.fetch_or(outcome.is_err(), Relaxed);
                    mine -= 1;
                    left.fetch_sub(1, Relaxed);
                    seat.leave(mine > 0);
                } else {
                    self.refusals[worker].fetch_add(usize::from(mine > 0), Relaxed);
                    seat.set_idle(true);
                    if !seat.help() {
                        self.bells[worker].sleep(None, || over() || seat.is_wanted());
                    }
                    seat.set_idle(false);
                }
            }
            self.bells.iter().for_each(|bell| _ = bell.ring());
        };
        thread::scope(|scope| {
            for worker in 0..self.bells.len() {
                let body = move |team| schedule(worker, team);
                scope.spawn(move || lead(&self.guild, worker, || (), body).unwrap());
            }
        });
        assert!(!failed.into_inner(), "a turn panicked");
    }
}

/// Lets nobody pass until enough different threads have come.
struct Quorum(Mutex<HashSet<thread::ThreadId>>, usize);

impl Quorum {
    fn of(threads: usize) -> Quorum {
        Quorum(Mutex::default(), threads)
    }

    fn meet(&self) {
        self.0.lock().unwrap().insert(thread::current().id());
        let start = Instant::now();
        while self.0.lock().unwrap().len() < self.1 {
            assert!(start.elapsed() < Duration::from_secs(20), "too few threads came");
            thread::sleep(Duration::from_micros(100));
        }
    }
}

/// Long enough for idle threads to fall asleep.
fn pause() {
    thread::sleep(Duration::from_millis(30));
}

#[test]
fn modes_and_sizes_follow_the_layout() {
    for (workers, spread, modes, size, shared) in [
        (4, Spread::Auto, "alone, helping, teams of 2, teams of 4", 4, true),
        (1, Spread::Auto, "alone", 1, false),
        (3, Spread::Fixed(1), "alone", 1, false),
        (1, Spread::Fixed(3), "teams of 3", 3, false),
        (2, Spread::Fixed(3), "teams of 3", 3, true),
    ] {
        let rank = Rank::new(workers, spread, 1000);
        assert_eq!(format!("{:?}", rank.guild.modes()), format!("[{modes}]"));
        assert_eq!(Some(&rank.guild.mode()), rank.guild.modes().last());
        rank.run(&[1], |_, team| {
            assert_eq!((team.size(), Seat::of(team).is_shared()), (size, shared))
        });
    }
}

#[test]
fn every_idle_thread_is_woken_for_a_long_loop_and_its_work_is_recorded() {
    let auto = |mode| (4, Spread::Auto, mode);
    for (workers, spread, mode) in [auto(1), auto(2), auto(4), (2, Spread::Fixed(2), 0)] {
        for chunks in [Chunks::Static, Chunks::Dynamic(2), Chunks::Guided(1)] {
            let rank = Rank::new(workers, spread, mode);
            rank.run(&[0, 1], |_, team| {
                pause();
                let now = || rank.origin.elapsed().as_nanos() as u64;
                let (quorum, begin, mut work) = (Quorum::of(4), now(), Vec::new());
                team.with_chunks(chunks).for_each(0..1000, |_| quorum.meet());
                Seat::of(team).take_work(&mut work);
                assert!(work.iter().map(|w| w.core).collect::<BTreeSet<_>>().into_iter().eq(0..4));
                assert!(
                    work.iter().all(|w| begin <= w.begin && w.begin <= w.end && w.end <= now())
                );
                let taken = work.len();
                Seat::of(team).take_work(&mut work);
                assert_eq!(work.len(), taken);
            });
        }
    }
}

#[test]
fn a_scheduler_that_falls_idle_joins_a_loop_that_has_begun() {
    let (begun, quorum) = (Quorum::of(2), Quorum::of(2));
    Rank::new(2, Spread::Auto, 1).run(&[1, 1], |worker, team| match worker {
        0 => team.for_each(0..100, |_| [&begun, &quorum].into_iter().for_each(Quorum::meet)),
        _ => begun.meet(),
    });
}

#[test]
fn alone_and_with_a_spread_of_one_a_loop_is_one_call() {
    for spread in [Spread::Auto, Spread::Fixed(1)] {
        Rank::new(2, spread, 0).run(&[3], |_, team| {
            team.with_chunks(Chunks::Dynamic(1)).for_each(0..100, |chunk| {
                thread::sleep(Duration::from_millis(1));
                assert_eq!(chunk, 0..100);
            });
        });
    }
}

#[test]
fn each_site_learns_whether_its_loops_are_worth_offering() {
    Rank::new(2, Spread::Auto, 1).run(&[1], |_, team| {
        let calls = |millis| {
            let calls = AtomicUsize::new(0);
            team.for_each(0..4, |chunk| {
                calls.fetch_add(1, Relaxed);
                thread::sleep(Duration::from_millis(millis * chunk.len() as u64));
            });
            calls.into_inner()
        };
        assert_eq!(calls(0), 4);
        assert!((0..10_000).any(|_| calls(0) == 1));
        team.for_each(0..4, |chunk| assert_eq!(chunk.len(), 1));
        assert!((0..40).any(|_| calls(1) == 4));
    });
}

#[test]
fn a_group_takes_turns_and_nobody_is_passed_over() {
    let (inside, turns) = ([0, 0].map(AtomicUsize::new), Mutex::new(Vec::new()));
    let rank = Rank::new(6, Spread::Auto, 3);
    let queued = |group: usize| {
        (0..3).filter(|&n: &usize| rank.refusals[group * 3 + n].load(Relaxed) > 0).count()
    };
    rank.run(&[20; 6], |worker, _| {
        assert_eq!(inside[worker / 3].fetch_add(1, Relaxed), 0);
        while queued(worker / 3) < 2 {
            thread::yield_now();
        }
        thread::sleep(Duration::from_micros(200));
        turns.lock().unwrap().push(worker);
        inside[worker / 3].fetch_sub(1, Relaxed);
    });
    let turns = turns.into_inner().unwrap();
    for worker in 0..6 {
        let first = turns.iter().position(|&w| w == worker);
        let mut others = (0..6).filter(|other| other / 3 == worker / 3);
        assert!(others.all(|other| first < turns.iter().rposition(|&w| w == other)));
    }
}

fn harmonic(team: &Team, len: usize) -> u64 {
    let leaf = |part: Range<usize>| part.map(|i| 1.0 / i as f64).sum::<f64>();
    team.fold(1..len, leaf, |a, b| a + b).unwrap().to_bits()
}

#[test]
fn results_are_the_same_while_the_mode_changes_at_every_turn() {
    let expected = Mutex::new(0);
    Rank::new(1, Spread::Fixed(1), 0)
        .run(&[1], |_, team| *expected.lock().unwrap() = harmonic(team, 9000));
    let expected = expected.into_inner().unwrap();
    for (workers, spread) in [(4, Spread::Auto), (3, Spread::Fixed(2))] {
        let (rank, count) = (Rank::new(workers, spread, 1), AtomicUsize::new(0));
        rank.run(&[600, 50, 300], |_, team| {
            let (n, modes) = (count.fetch_add(1, Relaxed), rank.guild.modes());
            rank.guild.set_mode(modes[n % modes.len()]);
            let team =
                team.with_chunks([Chunks::Static, Chunks::Dynamic(90), Chunks::Guided(0)][n % 3]);
            assert_eq!(harmonic(&team, 9000), expected);
            let mut data = vec![0; 3001];
            let largest = team.max_rows(&mut data, 3, |row, run| {
                run.iter_mut().zip(row * 3..).for_each(|(cell, index)| *cell += index);
                run[run.len() - 1] as f64
            });
            assert!(largest == 3000.0 && data.into_iter().eq(0..3001));
            assert_eq!(team.run(|| (0..1000).into_par_iter().sum::<u32>()), 499_500);
        });
    }
}

#[test]
fn a_guests_chunk_may_loop_use_rayon_and_panic() {
    for (spread, mode) in [(Spread::Auto, 1), (Spread::Auto, 2), (Spread::Fixed(2), 0)] {
        Rank::new(2, spread, mode).run(&[1], |_, team| {
            let (quorum, total) = (Quorum::of(team.size().max(2)), AtomicUsize::new(0));
            team.for_each(0..40, |chunk| {
                quorum.meet();
                let add =
                    |part: Range<usize>| _ = total.fetch_add(part.into_par_iter().sum(), Relaxed);
                match TEAM.with_borrow(Clone::clone) {
                    Some(own) => own.run(|| own.for_each(chunk, add)),
                    None => add(chunk),
                }
            });
            assert_eq!(total.into_inner(), 780);

            let (quorum, leader) = (Quorum::of(2), thread::current().id());
            let slips = |_| {
                quorum.meet();
                if thread::current().id() != leader {
                    std::panic::resume_unwind(Box::new(7));
                }
            };
            let panic = catch_unwind(AssertUnwindSafe(|| team.for_each(0..40, slips))).unwrap_err();
            assert_eq!(panic.downcast_ref(), Some(&7));
        });
    }
}

#[test]
fn idle_schedulers_take_rayons_jobs() {
    for mode in [1, 3] {
        Rank::new(3, Spread::Auto, mode).run(&[1], |_, team| {
            pause();
            let (quorum, here) = (Quorum::of(3), std::rc::Rc::new(thread::current().id()));
            team.run(|| {
                assert_eq!((*here, rayon::current_num_threads()), (thread::current().id(), 3));
                // The jobs come after the others have given up spinning.
                pause();
                (0..3).into_par_iter().with_max_len(1).for_each(|_| quorum.meet());
            });
        });
    }
}

#[test]
fn a_broadcast_reaches_schedulers_that_sleep_work_or_wait_for_the_token() {
    for mode in [0, 1, 2, 4] {
        Rank::new(4, Spread::Auto, mode).run(&[20, 20, 20], |worker, team| match worker {
            2 => thread::sleep(Duration::from_micros(500)),
            _ => assert_eq!(team.run(|| rayon::broadcast(|cx| cx.index())), [0, 1, 2, 3]),
        });
    }
}

#[test]
fn a_leader_may_end_holding_the_token_and_before_the_next_begins() {
    let rank = Rank::new(2, Spread::Auto, 2);
    for worker in 0..2 {
        let body = |team: Team| {
            assert!(Seat::of(&team).try_enter());
            team.run(|| (0..1000).into_par_iter().sum::<u32>())
        };
        assert_eq!(lead(&rank.guild, worker, || (), body), Ok(499_500));
    }
}
