//! Threads, files and memory. These are counted for the whole process, so there is one test.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::alloc::{self, GlobalAlloc, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use imbrex_team::{Layout, Machine, Spread, Team, Wish, lead};
use rayon::prelude::*;

mod common;
use common::{fixed, guild};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: alloc::Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: alloc::Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

fn with_team(size: usize, body: impl FnOnce(Team)) {
    let machine = Machine::detect();
    let layout = Layout::plan(&machine, &[machine.allowed()], 0, fixed(Some(1), size)).unwrap();
    lead(&guild(&layout), 0, || (), body).unwrap();
}

fn threads_and_files() -> [usize; 2] {
    ["/proc/self/task", "/proc/self/fd"].map(|path| std::fs::read_dir(path).unwrap().count())
}

fn allocations_in_loops(team: &Team) -> usize {
    let (before, mut data) = (ALLOCATIONS.load(Relaxed), [1.0; 64]);
    for _ in 0..100 {
        team.for_each(0..64, |chunk| _ = black_box(chunk));
        team.for_rows(&mut data, 8, |_, run| run.fill(2.0));
        assert_eq!(team.max_rows(&mut data, 8, |_, run| run[0]), 2.0);
        assert_eq!(team.fold(0..1000, |part| part.len(), |a, b| a + b), Some(1000));
    }
    ALLOCATIONS.load(Relaxed) - before
}

#[test]
fn teams_leak_nothing_and_loops_do_not_allocate() {
    let before = threads_and_files();
    let hundred_teams = || {
        for round in 0..100 {
            with_team(1 + round % 4, |team| {
                assert_eq!(team.run(|| (0..100).into_par_iter().sum::<u32>()), 4950);
            });
        }
        LIVE_BYTES.load(Relaxed)
    };
    // rayon's queues free memory a little late, but one leaked pool alone holds over 4 KiB.
    let (warm, later) = (hundred_teams(), hundred_teams());
    assert!(later < warm + 100 * 2048, "{warm} bytes grew to {later}");

    for size in [1, 3] {
        with_team(size, |team| {
            // The first rounds may overlap the helpers' start.
            assert!((0..50).any(|_| allocations_in_loops(&team) == 0));
        });
    }

    let auto = Wish { spread: Spread::Auto, ..fixed(Some(3), 1) };
    let machine = Machine::detect();
    let layout = Layout::plan(&machine, &[machine.allowed()], 0, auto).unwrap();
    let hundred_guilds = || {
        for _ in 0..100 {
            let fewest = |team| (0..50).map(|_| allocations_in_loops(&team)).find(|&n| n == 0);
            assert_eq!(lead(&guild(&layout), 1, || (), fewest), Ok(Some(0)));
        }
        LIVE_BYTES.load(Relaxed)
    };
    let (warm, later) = (hundred_guilds(), hundred_guilds());
    assert!(later < warm + 100 * 2048, "{warm} bytes grew to {later}");

    // The kernel may list a joined thread for a moment longer.
    let settled = (0..500).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        threads_and_files() == before
    });
    assert!(settled, "{before:?} threads and files became {:?}", threads_and_files());
}
