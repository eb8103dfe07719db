//! Two actors that bounce a `u64`.

use imbrex::{Actor, Addr, Builder, Cx, Error, Handle, Result, Shape, Site, kind};
use imbrex_kit::heap;
use serde::{Deserialize, Serialize};
use std::time::Instant;

/// What one round trip took, on average.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Trip {
    pub(crate) seconds: f64,
    /// On the thread of the player who serves.
    pub(crate) allocations: f64,
}

/// Times and counts from its start.
pub(crate) struct Meter(Instant, u64);

impl Meter {
    pub(crate) fn start() -> Self {
        Self(Instant::now(), heap::usage().allocations)
    }

    pub(crate) fn stop(&self, rounds: u64) -> Trip {
        Trip {
            seconds: self.0.elapsed().as_secs_f64() / rounds as f64,
            allocations: (heap::usage().allocations - self.1) as f64 / rounds as f64,
        }
    }
}

/// How many round trips come before `rounds` measured ones.
pub(crate) fn warm_up(rounds: u64) -> u64 {
    rounds.div_ceil(10)
}

struct Server {
    rounds: u64,
    partner: Addr<Returner>,
    meter: Meter,
    trip: Option<Trip>,
}

struct Returner(Option<Addr<Server>>);

#[derive(Serialize, Deserialize)]
struct Report;

impl Actor for Server {
    type Init = (u64, Addr<Returner>);

    fn new((rounds, partner): Self::Init, _: &Site) -> Result<Self> {
        Ok(Self { rounds, partner, meter: Meter::start(), trip: None })
    }
}

impl Handle<u64> for Server {
    type Reply = ();

    /// The ball holds the number of round trips left.
    fn handle(&mut self, left: u64, cx: &Cx<Self>) -> Result<()> {
        if left == self.rounds {
            self.meter = Meter::start();
        }
        match left {
            0 => self.trip = Some(self.meter.stop(self.rounds)),
            _ => cx.call(self.partner, left),
        }
        Ok(())
    }
}

impl Handle<Report> for Server {
    type Reply = Option<Trip>;

    fn handle(&mut self, _: Report, _: &Cx<Self>) -> Result<Option<Trip>> {
        Ok(self.trip)
    }
}

impl Actor for Returner {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self(None))
    }
}

impl Handle<Addr<Server>> for Returner {
    type Reply = ();

    fn handle(&mut self, server: Addr<Server>, _: &Cx<Self>) -> Result<()> {
        self.0 = Some(server);
        Ok(())
    }
}

impl Handle<u64> for Returner {
    type Reply = ();

    fn handle(&mut self, left: u64, cx: &Cx<Self>) -> Result<()> {
        cx.call(self.0.ok_or_else(|| Error::new("nobody has served"))?, left - 1);
        Ok(())
    }
}

/// Measures `rounds` round trips between the first and the last worker of a job.
pub(crate) fn play(ranks: usize, workers: usize, rounds: u64) -> Result<Trip> {
    let builder = Builder::new()
        .register(kind::<Server>("server", 1).handles::<u64>().handles::<Report>())
        .register(kind::<Returner>("returner", 1).handles::<u64>().handles::<Addr<Server>>());
    let trip = builder.ranks(ranks).workers(workers).drive(|rt| {
        if rt.workers() != ranks * workers {
            return Err(Error::usage("unset IMBREX_RANKS and IMBREX_WORKERS, and use no launcher"));
        }
        let far = Shape::line(1).on_workers(|_| rt.workers() - 1);
        let returner = rt.spawn::<Returner>("returner", far, ())?.at(0);
        let server = rt.spawn::<Server>("server", Shape::line(1), (rounds, returner))?.at(0);
        rt.ask(returner, server)?;
        rt.call(server, warm_up(rounds) + rounds)?;
        rt.run()?;
        rt.ask(server, Report)
    })?;
    trip.flatten().ok_or_else(|| Error::new("the rally did not finish"))
}
