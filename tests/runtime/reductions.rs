//! Reductions: their operators, where their results go, and their bits.

use crate::harness::Setup;
use crate::ports::until;
use imbrex::{
    All, Any, Array, Cx, Flow, Handle, Kind, Max, Min, Op, Product, Reduce, Result, Runtime, Shape,
    Step, Subset, Sum, kind,
};
use serde::{Deserialize, Serialize};

cases![
    built_in_operators_reach_the_driver,
    an_operator_that_does_not_commute_sees_index_order,
    a_float_sum_has_the_same_bits_under_every_placement,
    results_come_back_to_steps_in_order_and_late,
    results_come_back_as_calls,
    subsets_have_rounds_of_their_own,
];

/// Joins lists, and so shows who took part and in what order.
pub(crate) struct Join;

impl Op<Vec<usize>> for Join {
    fn identity() -> Vec<usize> {
        Vec::new()
    }

    fn combine(left: Vec<usize>, right: Vec<usize>) -> Vec<usize> {
        [left, right].concat()
    }
}

const SUM: Reduce<i64, Sum> = Reduce::to_driver("sum");
const PRODUCT: Reduce<u64, Product> = Reduce::to_driver("product");
const LEAST: Reduce<[f64; 2], Min> = Reduce::to_driver("least");
const MOST: Reduce<Vec<i32>, Max> = Reduce::to_driver("most");
const ALL: Reduce<[bool; 2], All> = Reduce::to_driver("all");
const ANY: Reduce<[bool; 2], Any> = Reduce::to_driver("any");
const FLOAT: Reduce<f64, Sum> = Reduce::to_driver("float");
pub(crate) const ROLL: Reduce<Vec<usize>, Join> = Reduce::to_driver("roll");
const ECHO: Reduce<Vec<usize>, Join> = Reduce::new("echo");

/// Of such different sizes that the order of adding them shows.
pub(crate) fn awkward(i: usize) -> f64 {
    (i as f64 * 0.7 + 0.1).sin() * 10f64.powi(i as i32 * 5 % 13)
}

actor!(Member { heard: Vec<Vec<usize>> });

#[derive(Serialize, Deserialize)]
enum Give {
    BuiltIn,
    Float,
    /// Gives its index plus the number, to the driver or back to the group.
    Roll(Subset<Member>, usize),
    Echo(Subset<Member>, usize),
}

impl Handle<Give> for Member {
    type Reply = ();

    fn handle(&mut self, give: Give, cx: &Cx<Self>) -> Result<()> {
        let i = cx.index().key();
        match give {
            Give::BuiltIn => {
                cx.contribute(SUM, i as i64 - 10);
                cx.contribute(PRODUCT, i as u64 + 1);
                cx.contribute(LEAST, [i as f64, -(i as f64)]);
                cx.contribute(MOST, vec![i as i32; 3 - i / 3]);
                cx.contribute(ALL, [true, i != 6]);
                cx.contribute(ANY, [false, i == 6]);
            }
            Give::Float => cx.contribute(FLOAT, awkward(i)),
            Give::Roll(group, plus) => cx.contribute(ROLL.over(group), vec![i + plus]),
            Give::Echo(group, plus) => {
                cx.contribute(ECHO.over(group), vec![i + plus]);
                cx.on_reduced(ECHO.over(group), |roll| roll);
            }
        }
        Ok(())
    }
}

impl Handle<Vec<usize>> for Member {
    type Reply = ();

    fn handle(&mut self, roll: Vec<usize>, _: &Cx<Self>) -> Result<()> {
        self.heard.push(roll);
        Ok(())
    }
}

fn member() -> Kind<Member> {
    kind("member", 1).portable().handles::<Give>().handles::<Vec<usize>>()
}

/// A line in every placement. The first is all on one worker, and so is the same in every job.
pub(crate) fn placements(rt: &Runtime, len: usize) -> [(&'static str, Shape); 4] {
    let line = || Shape::line(len);
    [
        ("together", line().on_workers(|_| 0)),
        ("block", line()),
        ("dealt", line().round_robin()),
        ("scattered", line().on_workers(|index| (index.key().pow(2) + 3) % 11 % rt.workers())),
    ]
}

fn spawn(rt: &Runtime, (name, shape): (&str, Shape)) -> Result<Array<Member>> {
    rt.spawn(name, shape, Member::default())
}

fn built_in_operators_reach_the_driver(job: &Setup) -> Result<()> {
    job.drive(member(), |rt| {
        let members = spawn(rt, ("a", Shape::line(7)))?;
        rt.broadcast(members, Give::BuiltIn)?;
        assert_eq!(rt.reduced(members, ANY)?, [false, true]);
        assert_eq!(rt.reduced(members, ALL)?, [true, false]);
        assert_eq!(rt.reduced(members, MOST)?, [6, 5, 2]);
        assert_eq!(rt.reduced(members, LEAST)?, [0.0, -6.0]);
        assert_eq!(rt.reduced(members, PRODUCT)?, 5040);
        assert_eq!(rt.reduced(members, SUM)?, -49);
        Ok(())
    })
}

fn an_operator_that_does_not_commute_sees_index_order(job: &Setup) -> Result<()> {
    job.drive(member(), |rt| {
        for placement in placements(rt, 23) {
            let members = spawn(rt, placement)?;
            (0..23)
                .rev()
                .try_for_each(|i| rt.call(members.at(i), Give::Roll(members.into(), 0)))?;
            rt.broadcast(members, Give::Roll(members.into(), 100))?;
            assert_eq!(rt.reduced(members, ROLL)?, Vec::from_iter(0..23));
            assert_eq!(rt.reduced(members, ROLL)?, Vec::from_iter(100..123));
        }
        Ok(())
    })
}

pub(crate) fn a_float_sum_has_the_same_bits_under_every_placement(job: &Setup) -> Result<()> {
    let shares = || (0..101).map(awkward);
    let forwards: f64 = shares().sum();
    assert_ne!(forwards, shares().rev().sum::<f64>(), "the shares must be sensitive to order");
    job.drive(member(), |rt| {
        let mut sums = Vec::new();
        for placement in placements(rt, 101) {
            let members = spawn(rt, placement)?;
            rt.broadcast(members, Give::Float)?;
            (0..101).try_for_each(|i| rt.call(members.at(i * 37 % 101), Give::Float))?;
            sums.extend([rt.reduced(members, FLOAT)?, rt.reduced(members, FLOAT)?]);
        }
        assert!(sums.iter().all(|sum| sum.to_bits() == sums[0].to_bits()), "{sums:?}");
        assert!((sums[0] / forwards - 1.0).abs() < 1e-12);
        Ok(())
    })
}

actor!(Reader { heard: Vec<Vec<usize>> });

impl Step for Reader {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        cx.contribute(ECHO, vec![10 * cx.step() as usize + cx.index().key()]);
        // Each actor reads a different number of steps behind.
        if cx.step() >= cx.index().key() as u64 {
            self.heard.push(cx.reduced(ECHO).await?);
        }
        until(11, cx.step())
    }
}

fn results_come_back_to_steps_in_order_and_late(job: &Setup) -> Result<()> {
    job.step::<Reader>(Shape::line(7).round_robin(), |readers| {
        for (i, reader) in readers.into_iter().enumerate() {
            let rounds = (0..12 - i).map(|round| Vec::from_iter(10 * round..10 * round + 7));
            assert_eq!(reader.heard, Vec::from_iter(rounds));
        }
    })
}

fn results_come_back_as_calls(job: &Setup) -> Result<()> {
    job.drive(member(), |rt| {
        let members = spawn(rt, ("a", Shape::line(4)))?;
        [0, 10]
            .into_iter()
            .try_for_each(|n| rt.broadcast(members, Give::Echo(members.into(), n)))?;
        rt.run()?;
        for member in rt.fetch(members)? {
            assert_eq!(member.heard, [[0, 1, 2, 3], [10, 11, 12, 13]]);
        }
        Ok(())
    })
}

fn subsets_have_rounds_of_their_own(job: &Setup) -> Result<()> {
    reduce_over(job, Shape::line(10), &[&[0, 3, 9], &[3, 4, 5, 6], &[]])
}

/// Reduces over each of `groups` at once, to the driver and back to the group.
pub(crate) fn reduce_over(job: &Setup, line: Shape, groups: &[&[usize]]) -> Result<()> {
    job.drive(member(), |rt| {
        let members = spawn(rt, ("a", line))?;
        let subsets = groups.iter().map(|group| rt.subset(members, group.iter().copied()));
        let subsets = subsets.collect::<Result<Vec<_>>>()?;
        for &subset in &subsets {
            rt.broadcast(subset, Give::Roll(subset, 0))?;
            rt.broadcast(subset, Give::Echo(subset, 0))?;
        }
        for (&subset, group) in subsets.iter().zip(groups).rev() {
            assert_eq!(rt.reduced(subset, ROLL)?, *group);
        }
        rt.run()?;
        for (i, Member { mut heard }) in rt.fetch(members)?.into_iter().enumerate() {
            heard.sort();
            assert_eq!(heard, Vec::from_iter(groups.iter().copied().filter(|g| g.contains(&i))));
        }
        Ok(())
    })
}
