//! The stages and actors that follow a graph.

use super::graph::{Edge, Graph};
use futures::{StreamExt, stream};
use imbrex::stream::{Channel, Encoded, End, Form, Group, Output, Plan, Results, Stage, Totals};
use imbrex::{Actor, Cx, Flow, Result, Site, Step};
use serde::{Deserialize, Serialize};
use std::task::Poll;

/// Who sent it, how many that one had sent before, and the value.
type Element = [u64; 3];

/// An element as it was taken, with its edge and its source.
pub(super) type Taken = (usize, usize, Element);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Pipe {
    Plain(Channel<Element>),
    Encoded(Channel<Encoded<Element>>),
}

/// Does the same with a channel of either form.
macro_rules! either {
    ($pipe:expr, $channel:ident => $body:expr) => {
        match $pipe {
            Pipe::Plain($channel) => $body,
            Pipe::Encoded($channel) => $body,
        }
    };
}

impl Pipe {
    pub(super) fn totals(self, results: &Results) -> Totals {
        either!(self, channel => results.totals(channel))
    }
}

fn declare<F>(plan: &mut Plan, groups: &[Group], number: usize, edge: &Edge) -> Channel<F>
where
    F: Form<Item = Element>,
{
    let mut draft = plan.channel::<F>(&format!("edge {number}")).capacity(edge.capacity);
    draft = match edge.route {
        Some(route) => draft.route(route),
        None => draft.by_key(|element| element[2]),
    };
    if let Some(bytes) = edge.granularity {
        draft = draft.granularity(bytes);
    }
    if edge.sampling {
        draft = draft.sampling();
    } else if edge.unbounded {
        draft = draft.unbounded();
    }
    draft.between(edge.from.map_or(End::Actors, |from| groups[from].into()), groups[edge.to])
}

pub(super) struct Program {
    pub(super) pipes: Vec<Pipe>,
    pub(super) logs: Vec<Output<Vec<Taken>>>,
}

impl Program {
    pub(super) fn new(graph: &Graph, plan: &mut Plan) -> Self {
        let nodes = graph.groups.iter().enumerate();
        let groups = Vec::from_iter(nodes.map(|(n, node)| plan.group(&format!("g{n}"), node.size)));
        let pipes =
            Vec::from_iter(graph.edges.iter().enumerate().map(|(n, edge)| match edge.encoded {
                true => Pipe::Encoded(declare(plan, &groups, n, edge)),
                false => Pipe::Plain(declare(plan, &groups, n, edge)),
            }));
        let logs = Vec::from_iter(groups.iter().enumerate().map(|(own, &group)| {
            let (graph, pipes) = (graph.clone(), pipes.clone());
            plan.stage(group, async move |stage| relay(&stage, own, &graph, &pipes).await)
        }));
        Self { pipes, logs }
    }
}

/// Sends its own values, and then one for some of those that it takes, from any input.
async fn relay(stage: &Stage, own: usize, graph: &Graph, pipes: &[Pipe]) -> Result<Vec<Taken>> {
    let edges = || graph.edges.iter().zip(pipes).enumerate();
    let outputs = || edges().filter(|(_, (edge, _))| edge.from == Some(own));
    let mut sent = 0;
    let mut send = async |pipe: Pipe, value| {
        sent += 1;
        either!(pipe, out => stage.producer(out)?.send([stage.member() as u64, sent, value]).await)
    };
    for (_, (edge, pipe)) in outputs() {
        for value in edge.fresh(stage.member(), 0) {
            send(*pipe, value).await?;
        }
    }
    let mut inputs = stream::SelectAll::new();
    for (number, (_, pipe)) in edges().filter(|(_, (edge, _))| edge.to == own) {
        inputs.push(either!(*pipe, channel => {
            let mut input = stage.consumer(channel)?;
            let poll = move |cx: &mut std::task::Context| -> Poll<Option<Result<Taken>>> {
                input.poll_next_unpin(cx).map_ok(|element| (number, input.source(), element))
            };
            stream::poll_fn(poll).boxed_local()
        }));
    }
    let mut log = Vec::new();
    while let Some(taken @ (number, _, [.., value])) = inputs.next().await.transpose()? {
        log.push(taken);
        // Of those that take a broadcast, one passes it on.
        if !graph.edges[number].is_broadcast() || value as usize % stage.members() == stage.member()
        {
            for (_, (edge, pipe)) in outputs() {
                if let Some(value) = edge.derived(value) {
                    send(*pipe, value).await?;
                }
            }
        }
        if let Some(nap) = graph.groups[own].nap.filter(|_| log.len() % 5 == 0) {
            stage.sleep(nap).await;
        }
    }
    for (_, (_, pipe)) in outputs().filter(|_| graph.groups[own].closes) {
        either!(*pipe, channel => stage.producer(channel)?.close().await?);
    }
    Ok(log)
}

/// Sends its values in each step, and then pauses, so that it can be moved.
#[derive(Serialize, Deserialize)]
pub(super) struct Source {
    steps: Vec<Vec<(Pipe, u64)>>,
    sent: u64,
}

impl Source {
    pub(super) fn of(graph: &Graph, pipes: &[Pipe], actor: usize) -> Self {
        let step = |step| {
            let outputs = graph.edges.iter().zip(pipes).filter(|(edge, _)| edge.from.is_none());
            let values = outputs.map(|(edge, pipe)| (edge.fresh(actor, step), *pipe));
            values.flat_map(|(values, pipe)| values.into_iter().map(move |v| (pipe, v))).collect()
        };
        Self { steps: (0..graph.steps).map(step).collect(), sent: 0 }
    }
}

impl Actor for Source {
    type Init = Self;

    fn new(init: Self, _: &Site) -> Result<Self> {
        Ok(init)
    }
}

impl Step for Source {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        for (pipe, value) in self.steps.remove(0) {
            self.sent += 1;
            let element = [cx.index().key() as u64, self.sent, value];
            either!(pipe, channel => channel.producer(cx)?.send(element).await?);
        }
        Ok(if self.steps.is_empty() { Flow::Done } else { Flow::Sync })
    }
}
