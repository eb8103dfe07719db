//! Pairs of ranks that trade a message and then compute, step after step.

use imbrex::{Actor, Buf, Builder, Cx, Error, Flow, Handle, Port, Result, Site, Step, kind};
use imbrex_kit::bench::mix;
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

const MESSAGE: Port<Buf<u64>> = Port::new("message");

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Rank `r` of the first `pairs` has rank `pairs + r` as its partner.
    pub(crate) pairs: usize,
    pub(crate) bytes: usize,
    pub(crate) compute: Duration,
    pub(crate) steps: u64,
}

struct Partner {
    job: Job,
    /// It depends on every message so far.
    state: u64,
}

#[derive(Serialize, Deserialize)]
struct State;

impl Actor for Partner {
    type Init = Job;

    fn new(job: Job, site: &Site) -> Result<Self> {
        Ok(Self { job, state: mix(site.rank() as u64) })
    }
}

impl Step for Partner {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let Job { pairs, bytes, compute, steps } = self.job;
        let partner = cx.array().at((cx.rank() + pairs) % (2 * pairs));
        cx.send(partner, MESSAGE, (), Buf::from_fn(bytes / 8, |k| self.state ^ k as u64));
        let theirs = cx.recv(MESSAGE, ()).await?;
        self.state = mix(theirs.iter().fold(self.state, |sum, &word| sum.wrapping_add(word)));
        if !compute.is_zero() {
            cx.sleep(compute).await;
        }
        Ok(if cx.step() + 1 < steps { Flow::Continue } else { Flow::Done })
    }
}

impl Handle<State> for Partner {
    type Reply = u64;

    fn handle(&mut self, _: State, _: &Cx<Self>) -> Result<u64> {
        Ok(self.state)
    }
}

impl Job {
    /// The time of a step, and a checksum.
    pub(crate) fn run(self, link: &str, policy: &str) -> Result<(f64, u64)> {
        let builder = Builder::new()
            .register(kind::<Partner>("partner", 1).steps().handles::<State>())
            .ranks(2 * self.pairs)
            .workers(1)
            .link(link)
            .policy(policy);
        let outcome = builder.drive(|rt| {
            let partners = rt.service::<Partner>("partners", self)?;
            let began = Instant::now();
            rt.run()?;
            let step = began.elapsed().as_secs_f64() / self.steps as f64;
            Ok((step, rt.gather(partners, State)?.into_iter().fold(0, u64::wrapping_add)))
        })?;
        outcome.ok_or_else(|| Error::usage("run this bench without a launcher"))
    }
}
