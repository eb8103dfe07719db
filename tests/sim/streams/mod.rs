//! Random graphs of streams, each checked against a sequential model, and a wide stream's end.
//!
//! `SIM_SEEDS=start..end` picks other seeds than the first 200.

mod graph;
mod program;

use crate::probe::simulated;
use crate::random::{check_seeds, dice::Dice, machine::Machine};
use graph::Graph;
use imbrex::stream::{Plan, Results, Route, Size};
use imbrex::{Flow, Result, Runtime, Shape, kind};
use program::{Program, Source};
use std::collections::BTreeMap;

/// Checks what each edge delivered: the values, their order, their consumers and the totals.
fn judge(rt: &Runtime, graph: &Graph, program: &Program, results: &Results) -> Result<()> {
    let logs = program.logs.iter().map(|log| results.of(*log)).collect::<Result<Vec<_>>>()?;
    let members = Vec::from_iter(logs.iter().map(Vec::len));
    for (number, (edge, sent)) in graph.edges.iter().zip(graph.model(&members)).enumerate() {
        let producers = edge.from.map_or(rt.workers(), |from| members[from]);
        let (consumers, mut taken) = (members[edge.to], BTreeMap::new());
        for (consumer, log) in logs[edge.to].iter().enumerate() {
            let mut last = BTreeMap::new();
            for &(_, source, [who, serial, value]) in log.iter().filter(|taken| taken.0 == number) {
                assert!(last.insert(who, serial) < Some(serial), "edge {number} is out of order");
                assert!(edge.from.is_none() || source == who as usize, "edge {number}: {source}");
                match edge.route {
                    Some(Route::Fixed) => assert_eq!(consumer, source * consumers / producers),
                    None => assert_eq!(consumer as u64, value % consumers as u64),
                    Some(_) => {}
                }
                assert!(sent.binary_search(&value).is_ok(), "edge {number} made up {value}");
                *taken.entry(value).or_insert(0) += 1;
            }
        }
        let copies = if edge.is_broadcast() { consumers as u64 } else { 1 };
        let totals = program.pipes[number].totals(results);
        assert!(taken.values().all(|&count| count <= copies), "edge {number} made copies");
        assert_eq!((totals.sent, totals.received), (sent.len() as u64, taken.values().sum()));
        assert_eq!(totals.received, (totals.sent - totals.dropped) * copies, "edge {number}");
        assert!(edge.sampling || totals.dropped == 0, "edge {number} dropped elements");
    }
    Ok(())
}

fn draw(seed: u64) -> (Machine, Graph) {
    let mut dice = Dice(seed);
    let machine = Machine::draw(&mut dice, false);
    let graph = Graph::draw(&mut dice, machine.ranks * machine.workers);
    (machine, graph)
}

fn run(seed: u64) -> Result<()> {
    let (machine, graph) = &draw(seed);
    let mut plan = Plan::new();
    let program = Program::new(graph, &mut plan);
    let streams = plan.build()?;
    let builder = machine.builder(seed).register(kind::<Source>("source", 1).steps().portable());
    let driver = |rt: &Runtime| {
        let source = |index: imbrex::Index| Source::of(graph, &program.pipes, index.key());
        rt.spawn_with::<Source>("sources", Shape::line(graph.actors), source)?;
        streams.start(rt, &())?;
        while rt.run()? == Flow::Sync {
            rt.balance()?;
        }
        judge(rt, graph, &program, &streams.finish(rt)?)
    };
    let builder = streams.register(builder);
    if seed % 4 == 3 { builder.spmd(driver).map(drop) } else { builder.drive(driver).map(drop) }
}

#[test]
fn random_graphs_agree_with_the_model() {
    check_seeds("random_graphs", 200, run, |seed| {
        let (machine, graph) = draw(seed);
        format!("{machine}\n{graph:?}")
    });
}

/// Any producer may send to any consumer, and each sends one element.
#[test]
fn ending_a_stream_on_1024_ranks_costs_a_few_messages_for_each() {
    const RANKS: usize = 1024;
    let mut plan = Plan::new();
    let (from, to) = (plan.group("from", Size::Rest), plan.group("to", Size::Fraction(0.5)));
    let keys = plan.channel::<u64>("keys").by_key(|key| *key).between(from, to);
    plan.stage(from, async move |stage| stage.producer(keys)?.send(stage.member() as u64).await);
    let seen = plan.stage(to, async move |stage| {
        let mut input = stage.consumer(keys)?;
        Ok([input.recv().await?, input.recv().await?])
    });
    let streams = plan.build().unwrap();
    let messages = streams.register(simulated(1, RANKS)).drive(|rt| {
        let seen = streams.run(rt)?.of(seen)?;
        assert!(seen.into_iter().eq((0..RANKS as u64 / 2).map(|key| [Some(key), None])));
        Ok(rt.counters()?.messages as usize)
    });
    // This counts the whole job. A message between each pair would add 256 for each rank.
    let each = messages.unwrap().unwrap() / RANKS;
    assert!((1..64).contains(&each), "{each} messages for each rank");
}
