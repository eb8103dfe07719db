//! Loops on a worker's team.

use crate::harness::{Host, Setup, fails_on};
use crate::reductions::awkward;
use imbrex::{Chunks, Cx, Flow, Result, Shape, Step};
use rayon::prelude::*;
use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};

cases![loops_and_rayon_iterators_run_on_the_team];

actor!(Kernel { team: usize, threads: usize });

impl Step for Kernel {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let team = cx.team();
        self.team = team.size();

        for chunks in [Chunks::Static, Chunks::Dynamic(7), Chunks::Guided(2)] {
            let visits = Vec::from_iter((0..101).map(|_| AtomicU32::new(0)));
            team.with_chunks(chunks).for_each(0..101, |part| {
                visits[part].iter().for_each(|count| _ = count.fetch_add(1, Ordering::Relaxed));
            });
            assert!(visits.into_iter().all(|count| count.into_inner() == 1));
        }

        let mut grid = [0; 35];
        team.for_rows(&mut grid, 5, |first, rows| {
            rows.chunks_mut(5).zip(first..).for_each(|(row, number)| row.fill(number));
        });
        assert_eq!(grid, std::array::from_fn(|i| i / 5));

        let members = cx.spread(|| rayon::broadcast(|_| std::thread::current().id()));
        let members: HashSet<_> = members.into_iter().collect();
        assert!(members.contains(&std::thread::current().id()));
        self.threads = members.len();
        let square = |i: u64| {
            assert!(members.contains(&std::thread::current().id()));
            i * i
        };
        assert_eq!(cx.spread(|| (0..500).into_par_iter().map(square).sum::<u64>()), 41_541_750);

        // With at most 256 leaves each is one element, and the tree is balanced.
        let fold = team.fold(0..64, |part| part.map(awkward).sum::<f64>(), |a, b| a + b);
        let mut level = Vec::from_iter((0..64).map(awkward));
        while level.len() > 1 {
            level = level.chunks(2).map(|pair| pair[0] + pair[1]).collect();
        }
        assert_eq!(fold.map(f64::to_bits), Some(level[0].to_bits()));
        Ok(Flow::Done)
    }
}

fn loops_and_rayon_iterators_run_on_the_team(job: &Setup) -> Result<()> {
    job.step::<Kernel>(Shape::line(2 * job.ranks * job.workers), |kernels| {
        for kernel in kernels {
            let cores = match (job.host, job.spread) {
                (Host::Simulated, _) => 1,
                (_, 0) => job.workers,
                (_, spread) => spread,
            };
            assert_eq!((kernel.team, kernel.threads), (cores, cores));
        }
    })
}

actor!(Clumsy {});

impl Step for Clumsy {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        if cx.index().key() == 2 {
            cx.spread(|| rayon::broadcast(|member| assert!(member.index() < 1, "a helper slips")));
        }
        Ok(Flow::Done)
    }
}

#[test]
fn a_panic_on_a_helper_names_the_actor() {
    fails_on(Host::REAL, &[3], &["a helper slips", "actor a[2] at step 0"], |job| {
        Setup { spread: 2, ..job.clone() }.step::<Clumsy>(Shape::line(3), drop)
    });
}
