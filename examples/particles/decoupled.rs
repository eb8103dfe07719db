//! `--exchange decoupled`: cells stream the particles that leave to an exchange group, which sorts
//! them by destination and hands each cell one input per step.
//!
//! Each member of the group serves a run of cells. A particle moves at most one cell along each
//! axis, so a cell's arrivals all come from the 3×3×3 cells around it. In every step, a cell reports
//! to each member that serves one of those, even with no particles. A member delivers to a cell as
//! soon as all around it have reported, so there is no barrier.

use crate::cloud::{Census, Cloud, number};
use crate::physics::Particle;
use crate::simulation::{Cell, Schedule};
use imbrex::stream::{Channel, Encoded, End, Group, Plan, Size, Stage, Streams};
use imbrex::{
    Actor, Array, Buf, Cx, Flow, Handle, Kind, Port, Result, Runtime, Shape, Site, Step, kind,
};
use serde::{Deserialize, Serialize};
use std::{array, mem};

const ARRIVALS: Port<Buf<Particle>> = Port::new("arrivals");
const AROUND: usize = 27;

/// The particles that left cell `from` in a step, for the cells that `member` serves.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    member: usize,
    step: u64,
    from: [usize; 3],
    particles: Buf<Particle>,
}

type Reports = Channel<Encoded<Report>>;

/// Which member serves which cell.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Rounds {
    side: usize,
    members: usize,
}

impl Rounds {
    fn member(self, cell: [usize; 3]) -> usize {
        number(cell, self.side) * self.members / self.side.pow(3)
    }

    /// The cells around `cell`, and itself. In a grid under three cells wide, some come up again.
    fn around(self, cell: [usize; 3]) -> [[usize; 3]; AROUND] {
        let side = self.side;
        let [i, j, k] = cell.map(|at| [(at + side - 1) % side, at, (at + 1) % side]);
        array::from_fn(|n| [i[n / 9], j[n / 3 % 3], k[n % 3]])
    }
}

/// A cell that leaves the exchange to the group.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reporter {
    cell: Cell,
    reports: Reports,
    rounds: Rounds,
    /// The members that serve the cells around this one.
    members: Vec<usize>,
}

pub(crate) fn reporter_kind() -> Kind<Reporter> {
    kind::<Reporter>("reporter", 1).steps().portable().handles::<Census>()
}

impl Actor for Reporter {
    type Init = (<Cell as Actor>::Init, Reports, Rounds);

    fn new((cell, reports, rounds): Self::Init, site: &Site) -> Result<Self> {
        let around = rounds.around(site.index().coords());
        let mut members = around.map(|cell| rounds.member(cell)).to_vec();
        members.sort_unstable();
        members.dedup();
        Ok(Self { cell: Cell::new(cell, site)?, reports, rounds, members })
    }
}

impl Step for Reporter {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let (step, from, rounds) = (cx.step(), cx.index().coords(), self.rounds);
        let mut travellers = self.cell.push(cx);
        let out = self.reports.producer(cx)?;
        for &member in &self.members {
            let served =
                |particle: &mut Particle| rounds.member(particle.cell(rounds.side)) == member;
            let particles = travellers.extract_if(.., served).collect();
            out.send(Report { member, step, from, particles }).await?;
        }
        out.flush();
        self.cell.settle(&cx.recv(ARRIVALS, ()).await?, cx).await
    }
}

impl Handle<Census> for Reporter {
    type Reply = (u64, u64);

    fn handle(&mut self, _: Census, cx: &Cx<Self>) -> Result<(u64, u64)> {
        self.cell.census(cx)
    }
}

/// What has come for one cell in one step.
#[derive(Clone, Default)]
struct Delivery {
    reports: usize,
    particles: Buf<Particle>,
}

/// The stage of the exchange group.
async fn deliver(stage: Stage, reports: Reports) -> Result<()> {
    let (cells, rounds): (Array<Reporter>, Rounds) = stage.args()?;
    // A cell is at most one step ahead of those around it, so two deliveries each are enough.
    let mut deliveries = vec![Delivery::default(); 2 * rounds.side.pow(3)];
    let mut input = stage.consumer(reports)?;
    while let Some(Report { member, step, from, particles }) = input.recv().await? {
        let place = |cell| 2 * number(cell, rounds.side) + (step % 2) as usize;
        for &particle in particles.iter() {
            deliveries[place(particle.cell(rounds.side))].particles.push(particle);
        }
        for cell in rounds.around(from).into_iter().filter(|&cell| rounds.member(cell) == member) {
            let delivery = &mut deliveries[place(cell)];
            delivery.reports += 1;
            if delivery.reports == AROUND {
                stage.send_at(step, cells.at(cell), ARRIVALS, (), mem::take(delivery).particles);
            }
        }
    }
    Ok(())
}

pub(crate) struct Decoupled {
    reports: Reports,
    exchange: Group,
}

impl Decoupled {
    /// With a `share`, that fraction of the workers only exchanges. Otherwise every worker does both.
    pub(crate) fn plan(plan: &mut Plan, share: Option<f64>) -> Self {
        let exchange = plan.group("exchange", share.map_or(Size::All, Size::Fraction));
        let reports = (plan.channel::<Encoded<Report>>("reports"))
            .by_key(|report| report.member as u64)
            .between(End::Actors, exchange);
        plan.stage(exchange, async move |stage: Stage| deliver(stage, reports).await);
        Self { reports, exchange }
    }

    /// Spawns the cells, and starts the group.
    pub(crate) fn start(
        &self,
        rt: &Runtime,
        streams: &Streams,
        (cloud, shape): (Cloud, Shape),
        schedule: Schedule,
    ) -> Result<Array<Reporter>> {
        let members = streams.members(rt, self.exchange)?.len();
        let rounds = Rounds { side: cloud.side, members };
        let cells = cloud.deal(rt, shape, |own| ((own, schedule), self.reports, rounds))?;
        streams.start(rt, &(cells, rounds))?;
        Ok(cells)
    }
}
