//! Inputs to steps.

use crate::harness::Setup;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use imbrex::{Buf, Cx, Face, Flow, Index, Port, Result, Shape, Step};

cases![
    halos_come_from_the_right_neighbour_and_step,
    early_input_waits_for_its_step,
    a_port_is_reused_within_a_step_in_order,
    receives_wait_side_by_side,
    exchange_moves_items_and_tells_none_from_not_yet,
];

pub(crate) fn until(last: u64, step: u64) -> Result<Flow> {
    Ok(if step < last { Flow::Continue } else { Flow::Done })
}

const HALO: Port<(Index, Face, u64), Face> = Port::new("halo");

actor!(Block { halos: usize });

impl Step for Block {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        for (face, neighbour) in cx.faces() {
            cx.send(neighbour, HALO, face.opposite(), (cx.index(), face, cx.step()));
        }
        for (face, neighbour) in cx.faces() {
            assert_eq!(cx.recv(HALO, face).await?, (neighbour.index(), face.opposite(), cx.step()));
            self.halos += 1;
        }
        until(9, cx.step())
    }
}

/// Checks every halo of ten steps over a grid that has `faces` faces with a neighbour.
pub(crate) fn swap_halos(job: &Setup, shape: Shape, faces: usize) -> Result<()> {
    job.step::<Block>(shape, |blocks| {
        assert_eq!(blocks.iter().map(|block| block.halos).sum::<usize>(), 10 * faces);
    })
}

fn halos_come_from_the_right_neighbour_and_step(job: &Setup) -> Result<()> {
    swap_halos(job, Shape::line(7), 12)?;
    swap_halos(job, Shape::grid([3, 4]).round_robin(), 34)?;
    swap_halos(job, Shape::grid([3, 2, 3]).periodic(), 108)
}

const VALUE: Port<u64> = Port::new("value");

actor!(Planner { got: Vec<u64> });

impl Step for Planner {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        if cx.step() == 0 {
            for step in (0..50).rev() {
                cx.send_at(step, cx.neighbour([1]).unwrap(), VALUE, (), step * step);
            }
        }
        self.got.push(cx.recv(VALUE, ()).await?);
        until(49, cx.step())
    }
}

fn early_input_waits_for_its_step(job: &Setup) -> Result<()> {
    job.step::<Planner>(Shape::line(5).periodic(), |planners| {
        for planner in planners {
            assert_eq!(planner.got, Vec::from_iter((0..50).map(|step| step * step)));
        }
    })
}

const SWEEP: Port<(u64, Buf<u8>)> = Port::new("sweep");

actor!(Solver { got: Vec<u64> });

impl Step for Solver {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let send = |n: u64| {
            let bulk = Buf::from(&vec![0; if n.is_multiple_of(7) { 50_000 } else { 0 }][..]);
            cx.send(cx.neighbour([1]).unwrap(), SWEEP, (), (100 * cx.step() + n, bulk));
        };
        // A burst, and then rounds that each wait for the one before.
        (0..45).for_each(send);
        for n in 0..50 {
            if n >= 45 {
                send(n);
            }
            self.got.push(cx.recv(SWEEP, ()).await?.0);
        }
        until(1, cx.step())
    }
}

fn a_port_is_reused_within_a_step_in_order(job: &Setup) -> Result<()> {
    job.step::<Solver>(Shape::line(5).periodic(), |solvers| {
        for solver in solvers {
            assert_eq!(solver.got, Vec::from_iter((0..50).chain(100..150)));
        }
    })
}

const QUESTION: Port<usize> = Port::new("question");
const ANSWER: Port<usize> = Port::new("answer");
const GREETING: Port<usize, usize> = Port::new("greeting");
const JUGGLERS: usize = 6;

actor!(Juggler { steps: u64 });

impl Step for Juggler {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let (me, at) = (cx.index().key(), |index: usize| cx.array().at(index));
        // The answer comes only if every actor's second branch runs while its first one waits.
        cx.send(cx.neighbour([1]).unwrap(), QUESTION, (), me);
        let serve = async {
            let asker = cx.recv(QUESTION, ()).await?;
            cx.send(at(asker), ANSWER, (), me);
            Ok(())
        };
        let (answer, ()) = futures::try_join!(cx.recv(ANSWER, ()), serve)?;
        assert_eq!(answer, (me + 1) % JUGGLERS);

        (0..JUGGLERS).for_each(|other| cx.send(at(other), GREETING, me, 10 * me + other));
        let hear = |other| async move { (other, cx.recv(GREETING, other).await) };
        let mut greetings: FuturesUnordered<_> = (0..JUGGLERS).map(hear).collect();
        while let Some((other, greeting)) = greetings.next().await {
            assert_eq!(greeting?, 10 * other + me);
        }
        self.steps += 1;
        until(4, cx.step())
    }
}

fn receives_wait_side_by_side(job: &Setup) -> Result<()> {
    job.step::<Juggler>(Shape::line(JUGGLERS).periodic(), |jugglers| {
        assert!(jugglers.iter().all(|juggler| juggler.steps == 5));
    })
}

const MOVERS: Port<Vec<Face>, Face> = Port::new("movers");

actor!(Tile { particles: Vec<Face> });

impl Step for Tile {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        if cx.step() == 0 && cx.index() == [0, 0].into() {
            self.particles = vec![Face::East, Face::North, Face::South, Face::East, Face::West];
        }
        let leaving = std::mem::take(&mut self.particles).into_iter().map(|face| (face, face));
        self.particles = cx.exchange(MOVERS, leaving).await?;
        until(5, cx.step())
    }
}

fn exchange_moves_items_and_tells_none_from_not_yet(job: &Setup) -> Result<()> {
    job.step::<Tile>(Shape::grid([5, 4]).periodic(), |tiles| {
        let mut expected = vec![vec![]; 20];
        expected[2] = vec![Face::East, Face::East, Face::West];
        (expected[4], expected[16]) = (vec![Face::South], vec![Face::North]);
        assert_eq!(Vec::from_iter(tiles.into_iter().map(|tile| tile.particles)), expected);
    })
}
