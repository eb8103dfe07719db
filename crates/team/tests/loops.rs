//! Loops and rayon on real teams.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use imbrex_team::{Chunks, Layout, Machine, Team, lead};
use rayon::prelude::*;

mod common;
use common::{fixed, guild};

#[cfg(not(miri))]
const SIZES: [usize; 5] = [1, 2, 3, 5, 8];
#[cfg(miri)]
const SIZES: [usize; 2] = [1, 3];

fn layout(size: usize) -> Layout {
    let machine = Machine::detect();
    Layout::plan(&machine, &[machine.allowed()], 0, fixed(Some(1), size)).unwrap()
}

fn with_team<R>(size: usize, body: impl FnOnce(Team) -> R) -> R {
    lead(&guild(&layout(size)), 0, || (), body).unwrap()
}

fn chunks(team: &Team, range: Range<usize>) -> Vec<Range<usize>> {
    let seen = Mutex::new(Vec::new());
    team.for_each(range, |chunk| seen.lock().unwrap().push(chunk));
    let mut seen = seen.into_inner().unwrap();
    seen.sort_by_key(|chunk| chunk.start);
    seen
}

fn panic_text<R>(work: impl FnOnce() -> R) -> String {
    let panic = catch_unwind(AssertUnwindSafe(work)).err().expect("it panics");
    let literal = panic.downcast_ref::<&str>().map(|text| text.to_string());
    literal.unwrap_or_else(|| *panic.downcast().unwrap())
}

#[test]
fn chunks_cover_the_range_once() {
    for size in SIZES {
        with_team(size, |team| {
            let backwards = Range { start: 9, end: 2 };
            for range in [0..0, backwards, 4..5, 3..6, 10..111, usize::MAX - 9..usize::MAX] {
                let seen = chunks(&team, range.clone());
                assert_eq!(seen.len(), size.min(range.len()));
                assert!(seen.iter().all(|c| c.len().abs_diff(range.len() / seen.len()) <= 1));
                assert!(seen.into_iter().flatten().eq(range));
            }
        });
    }
}

#[test]
fn dynamic_chunks_have_one_length_and_guided_ones_shrink() {
    with_team(2, |team| {
        let lengths = |kind| {
            let seen = chunks(&team.with_chunks(kind), 7..47);
            assert!(seen.iter().cloned().flatten().eq(7..47));
            seen.iter().map(Range::len).collect::<Vec<_>>()
        };
        assert_eq!(lengths(Chunks::Dynamic(12)), [12, 12, 12, 4]);
        assert_eq!(lengths(Chunks::Dynamic(0)), [1; 40]);
        assert_eq!(lengths(Chunks::Guided(3)), [10, 10, 5, 5, 3, 3, 3, 1]);
        assert_eq!(lengths(Chunks::Guided(usize::MAX)), [40]);
        assert_eq!(lengths(Chunks::Static), [20, 20]);
    });
    with_team(1, |team| assert_eq!(chunks(&team.with_chunks(Chunks::Dynamic(1)), 0..9).len(), 1));
}

#[test]
fn one_slow_dynamic_chunk_holds_up_no_other() {
    with_team(2, |team| {
        let done = AtomicUsize::new(0);
        team.with_chunks(Chunks::Dynamic(1)).for_each(0..50, |chunk| {
            while chunk.start == 1 && done.load(Relaxed) < 49 {
                thread::yield_now();
            }
            done.fetch_add(1, Relaxed);
        });
        assert_eq!(done.into_inner(), 50);
    });
}

#[test]
fn members_that_are_on_time_get_the_same_chunk_awake_or_asleep() {
    with_team(3, |team| {
        // The barrier keeps a member from finishing early and taking another's chunk.
        let barrier = Barrier::new(3);
        for pause in [0, 0, 20, 0, 20] {
            thread::sleep(Duration::from_millis(pause));
            team.for_each(0..30, |chunk| {
                barrier.wait();
                assert_eq!(rayon::current_thread_index(), Some(chunk.start / 10));
            });
        }
    });
}

#[test]
fn rows_are_whole_and_numbered() {
    for size in SIZES {
        with_team(size, |team| {
            for (len, row_len) in [(0, 0), (0, 3), (2, 5), (12, 4), (50, 7), (9, 1), (3, !0)] {
                let mut data = vec![0; len];
                team.for_rows(&mut data, row_len, |first, run| {
                    assert!(!run.is_empty());
                    for (i, row) in run.chunks_mut(row_len).enumerate() {
                        row.iter_mut().for_each(|cell| *cell += first + i + 1);
                    }
                });
                assert!(data.into_iter().eq((0..len).map(|i| i / row_len + 1)));
            }
            assert!(panic_text(|| team.for_rows(&mut [1], 0, |_, _| ())).contains("length 0"));
        });
    }
}

#[test]
fn the_largest_value_wins_and_nan_beats_it() {
    with_team(3, |team| {
        let max = |mut values: Vec<f64>| team.max_rows(&mut values, 1, |_, run| run[0]);
        assert_eq!(max(vec![]), f64::NEG_INFINITY);
        for at in 0..3 {
            let among = |others, one| (0..3).map(|i| if i == at { one } else { others }).collect();
            assert_eq!(max(among(-7.0, -2.0)), -2.0);
            assert_eq!(max(among(-0.0, 0.0)).to_bits(), 0);
            assert!(max(among(f64::INFINITY, f64::NAN)).is_nan());
            assert!(max(among(f64::INFINITY, -f64::NAN)).is_nan());
        }
    });
}

#[test]
fn a_fold_has_the_same_tree_and_bits_for_every_size() {
    let results = SIZES.map(|size| {
        with_team(size, |team| {
            assert_eq!(team.fold(3..3, |_| 1, |a, b| a + b), None);
            let lens =
                if cfg!(miri) { [1, 2, 3, 4, 5, 6, 7] } else { [1, 2, 7, 255, 256, 257, 5000] };
            lens.map(|len| {
                let range = 5..5 + len;
                let order = team.fold(range.clone(), Vec::from_iter, |a, b| [a, b].concat());
                assert!(order.unwrap().into_iter().eq(range.clone()));
                let tree =
                    team.fold(range.clone(), |r| format!("{r:?}"), |a, b| format!("({a} {b})"));
                let leaf = |part: Range<usize>| part.map(|i| 1.0 / i as f64).sum::<f64>();
                let sum = team.fold(range.clone(), leaf, |a, b| a + b).unwrap();
                let large = team.fold(range, |part| [leaf(part); 32], |a, b| [a[0] + b[0]; 32]);
                assert_eq!(large.unwrap()[31].to_bits(), sum.to_bits());
                (tree, sum.to_bits())
            })
        })
    });
    assert!(results.iter().all(|result| *result == results[0]));
}

#[test]
fn rayon_runs_on_every_member_and_never_on_the_global_pool() {
    for size in SIZES {
        let team = with_team(size, |team| {
            for pause in [0, 20] {
                team.run(|| {
                    thread::sleep(Duration::from_millis(pause));
                    assert_eq!(rayon::current_num_threads(), size);
                    assert_eq!(team.run(|| (0..1000).into_par_iter().sum::<u32>()), 499_500);
                    let barrier = Barrier::new(size);
                    (0..size).into_par_iter().with_max_len(1).for_each(|_| _ = barrier.wait());
                    assert!(rayon::broadcast(|cx| cx.index()).into_iter().eq(0..size));
                });
            }
            assert_eq!((0..1000).into_par_iter().sum::<u32>(), 499_500);
            team
        });
        assert_eq!((team.size(), chunks(&team, 0..9).len()), (1, 1));
        assert_eq!(team.run(rayon::current_num_threads), 1);
    }
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().expect("it has not started");
}

#[test]
fn loops_and_rayon_nest() {
    thread_local!(static TEAM: RefCell<Option<Team>> = const { RefCell::new(None) });
    with_team(3, |team| {
        TEAM.set(Some(team.clone()));
        let (total, nested) = (AtomicUsize::new(0), AtomicUsize::new(0));
        team.run(|| {
            team.for_each(0..300, |chunk| {
                total.fetch_add(chunk.into_par_iter().sum(), Relaxed);
                if let Some(team) = TEAM.take() {
                    nested.store(team.run(|| chunks(&team, 0..9).len()), Relaxed);
                }
            })
        });
        assert_eq!((total.into_inner(), nested.into_inner()), (44_850, 1));
    });
}

#[test]
fn a_panic_in_a_chunk_arrives_after_the_others_and_the_team_goes_on() {
    with_team(3, |team| {
        for culprit in 0..3 {
            let (barrier, ended) = (Barrier::new(3), AtomicUsize::new(0));
            let text = panic_text(|| {
                team.for_each(0..3, |chunk| {
                    barrier.wait();
                    assert!(chunk.start != culprit, "chunk {culprit}");
                    thread::sleep(Duration::from_millis(10));
                    ended.fetch_add(1, Relaxed);
                })
            });
            assert_eq!((text, ended.into_inner()), (format!("chunk {culprit}"), 2));
        }
        assert_eq!(panic_text(|| team.run(|| rayon::join(|| (), || panic!("job")))), "job");
        assert_eq!(chunks(&team, 0..3).len(), 3);
    });
}

#[test]
fn many_short_loops_lose_nothing() {
    for size in [2, 5] {
        let (mut data, rounds) = ([0; 11], if cfg!(miri) { 30 } else { 20_000 });
        with_team(size, |team| {
            for _ in 0..rounds {
                team.for_rows(&mut data, 1, |_, run| run.iter_mut().for_each(|cell| *cell += 1));
            }
        });
        assert_eq!(data, [rounds; 11]);
    }
}

#[test]
fn the_body_stays_on_its_thread_and_helpers_start_first() {
    static STARTED: Mutex<Vec<thread::ThreadId>> = Mutex::new(Vec::new());
    let (me, local) = (thread::current().id(), Rc::new(7));
    let on_start = || STARTED.lock().unwrap().push(thread::current().id());
    let result = lead(&guild(&layout(4)), 0, on_start, |team| {
        let started = || STARTED.lock().unwrap().contains(&thread::current().id());
        assert_eq!(team.run(|| rayon::broadcast(|_| started())), [false, true, true, true]);
        (thread::current().id(), local.clone())
    });
    assert_eq!(result, Ok((me, local)));
}

#[test]
fn detached_jobs_end_before_the_team_does() {
    static RAN: AtomicUsize = AtomicUsize::new(0);
    with_team(3, |_| rayon::spawn_broadcast(|_| _ = RAN.fetch_add(1, Relaxed)));
    assert_eq!(RAN.load(Relaxed), 3);
}

#[test]
fn misuse_is_an_error_and_panics_propagate() {
    let two = layout(2);
    let error = |worker| lead(&guild(&two), worker, || (), |_| ()).unwrap_err().to_string();
    assert!(error(1).contains("no team 1"));
    assert!(with_team(1, |_| error(0)).contains("rayon pool"));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    assert!(pool.install(|| error(0)).contains("rayon pool"));
    assert_eq!(panic_text(|| with_team(2, |_| panic!("body"))), "body");
    assert_eq!(panic_text(|| lead(&guild(&two), 0, || panic!("start"), |_| ())), "start");
    let once = guild(&two);
    assert!(pool.install(|| lead(&once, 0, || (), |_| ())).is_err());
    assert_eq!(lead(&once, 0, || (), |team| team.size()), Ok(2));
    assert!(lead(&once, 0, || (), |_| ()).unwrap_err().to_string().contains("new guild"));
    let deaf = || imbrex_team::Guild::new(&two, Vec::new(), None);
    assert!(panic_text(deaf).contains("pass one for each"));
}
