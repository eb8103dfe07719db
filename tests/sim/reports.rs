//! The report of a deadlock stays short however large the job is.

use crate::probe::{assert_says, simulated};
use imbrex::{Actor, Cx, Flow, Port, Result, Shape, Site, Step, kind};

const HALO: Port<u8> = Port::new("halo");
const GHOST: Port<u8> = Port::new("ghost");

/// Each sends to the next in a ring. In step 1, every thousandth uses the wrong port, and in step
/// 2 nobody sends.
struct Cell;

impl Actor for Cell {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self)
    }
}

impl Step for Cell {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        if cx.step() == 0 {
            return Ok(Flow::Continue);
        }
        if let (1, Some(next)) = (cx.step(), cx.neighbour([1])) {
            cx.send(next, if cx.index().key() % 1000 == 6 { GHOST } else { HALO }, (), 0);
        }
        cx.recv(HALO, ()).await.map(|_| Flow::Continue)
    }
}

fn deadlock(seed: u64, ranks: usize, actors: usize) -> String {
    let builder = simulated(seed, ranks).register(kind::<Cell>("cell", 1).steps());
    let outcome = builder.drive(|rt| {
        rt.spawn::<Cell>("u", Shape::line(actors).periodic(), ())?;
        rt.run()
    });
    outcome.unwrap_err().to_string()
}

#[test]
fn a_deadlock_of_many_actors_makes_ten_lines_at_most() {
    // A debug build would take the better part of a minute for a million.
    let actors = if cfg!(debug_assertions) { 50_000 } else { 1_000_000 };
    let report = deadlock(1, 256, actors);
    assert!(report.lines().count() <= 10, "{report}");
    assert_says(
        report,
        &[
            "deadlock",
            &format!(
                r#"{actors} actors of "u" at steps 1 to 2 waiting for input "halo"; first: u[7]"#
            ),
            &format!(
                r#"{} actors of "u" holding unread input "ghost"; first: u[7] at step 1"#,
                actors / 1000
            ),
            "1 driver in `run`",
        ],
    );
}

#[test]
fn no_seed_or_number_of_ranks_changes_the_report() {
    let report = deadlock(0, 1, 1100);
    for (seed, ranks) in (1..).zip([1, 2, 3, 5, 16, 100]) {
        assert_eq!(deadlock(seed, ranks, 1100), report);
    }
}
