//! An in-situ monitor that steers a running simulation.
//!
//! Actors simulate a heated ring of wire, and stream strided views of it to an analysis stage. The
//! stage is a thermostat: it sends a new power for the heater back along the same channel. The
//! simulation never pauses, and never waits for an answer.

mod flags;

use bytemuck::{Pod, Zeroable};
use flags::Flags;
use imbrex::stream::{Channel, End, Plan, Size, Stage};
use imbrex::{
    Actor, Builder, Cx, Error, Face, Flow, Handle, Port, Result, Shape, Site, Step, kind,
};
use imbrex_kit::progress::Bar;
use imbrex_kit::{memory, program};
use serde::{Deserialize, Serialize};
use std::process::ExitCode;
use std::time::Instant;

const EDGE: Port<f64, Face> = Port::new("edge");
const CONDUCTION: f64 = 0.25;
/// The degrees that the heater adds in a step, until it is steered.
const FIRST_POWER: f64 = 150.0;

/// Plain data, so it is streamed without serialisation.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Point {
    temperature: f64,
    /// The power that it was last heated with.
    power: f64,
}

/// Points go from the actors to the analysis, and powers come back.
type Views = Channel<Point, f64>;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Setup {
    views: Views,
    points: usize,
    steps: u64,
    every: u64,
    stride: usize,
}

struct Segment {
    setup: Setup,
    wire: Vec<Point>,
    power: f64,
    /// The step in which a power first came from the analysis.
    steered_at: Option<u64>,
}

impl Actor for Segment {
    type Init = Setup;

    fn new(setup: Setup, _: &Site) -> Result<Self> {
        let wire = vec![Point::zeroed(); setup.points];
        Ok(Self { setup, wire, power: FIRST_POWER, steered_at: None })
    }
}

impl Step for Segment {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let Setup { views, points, steps, every, stride } = self.setup;
        for (face, neighbour) in cx.faces() {
            let end = if face == Face::North { 0 } else { points - 1 };
            cx.send(neighbour, EDGE, face.opposite(), self.wire[end].temperature);
        }
        self.heat(cx.recv(EDGE, Face::North).await?, cx.recv(EDGE, Face::South).await?);

        let taken = cx.step() + 1;
        if taken.is_multiple_of(every) {
            let out = views.producer(cx)?;
            // The points are gathered straight into the outgoing batch.
            out.send_strided(&self.wire, stride).await?;
            if let Some(power) = out.steering()? {
                self.power = power;
                self.steered_at.get_or_insert(taken);
            }
        }
        Ok(if taken < steps { Flow::Continue } else { Flow::Done })
    }
}

impl Segment {
    /// One step of the physics, between the temperatures beyond the two ends.
    fn heat(&mut self, mut before: f64, beyond: f64) {
        for k in 0..self.wire.len() {
            let here = self.wire[k].temperature;
            let after = self.wire.get(k + 1).map_or(beyond, |point| point.temperature);
            // The insulation is uneven, and the thermostat knows nothing of it.
            let loss = (0.04 + 0.004 * (k % 5) as f64) * here;
            let temperature = here + CONDUCTION * (before + after - 2.0 * here) + self.power - loss;
            self.wire[k] = Point { temperature, power: self.power };
            before = here;
        }
    }
}

/// The analysis. After each view's worth of points, it scales the power that they were heated with
/// by how far they are from the target. Since it does not start from the power that it last sent,
/// late points cannot make it correct one error twice. It returns how often it steered.
async fn thermostat(stage: Stage, views: Views, flags: Flags) -> Result<u64> {
    let mut input = stage.consumer(views)?;
    let (mut sum, mut seen, mut steers) = (Point::zeroed(), 0, 0);
    while let Some(points) = input.recv_slice().await? {
        for point in points {
            sum.temperature += point.temperature;
            sum.power += point.power;
        }
        seen += points.len();
        if seen >= flags.view() && !flags.unsteered {
            input.steer(&(sum.power * f64::from(flags.target) / sum.temperature))?;
            (sum, seen, steers) = (Point::zeroed(), 0, steers + 1);
        }
    }
    Ok(steers)
}

/// Asks for a segment's mean temperature, its power, and when it was first steered.
#[derive(Serialize, Deserialize)]
struct Measure;

impl Handle<Measure> for Segment {
    type Reply = (f64, f64, Option<u64>);

    fn handle(&mut self, _: Measure, _: &Cx<Self>) -> Result<Self::Reply> {
        let heat: f64 = self.wire.iter().map(|point| point.temperature).sum();
        Ok((heat / self.wire.len() as f64, self.power, self.steered_at))
    }
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    let Flags { steps, every, .. } = flags;
    let [segments, points, stride] = [flags.segments, flags.points, flags.stride].map(usize::from);

    // Every process declares the same plan, before the job starts.
    let mut plan = Plan::new();
    let analysis = plan.group("analysis", Size::Count(1));
    // Little room, so that the analysis never sees points that are many steps old.
    let draft = plan.channel::<Point>("views").capacity(2 * flags.view() * size_of::<Point>());
    let draft = if flags.sampling { draft.sampling() } else { draft };
    let views = draft.steered_by::<f64>().between(End::Actors, analysis);
    let steers = plan.stage(analysis, async move |stage| thermostat(stage, views, flags).await);
    let streams = plan.build().unwrap_or_else(|cause| program::refuse(cause));

    let segment = kind::<Segment>("segment", 1).steps().handles::<Measure>();
    streams.register(Builder::new().register(segment)).main(|rt| {
        let bytes = (segments * points * size_of::<Point>()) as f64;
        memory::check(bytes, rt.ranks(), "lower --segments or --points").map_err(Error::usage)?;
        let setup = Setup { views, points, steps, every, stride };
        let ring = rt.spawn::<Segment>("ring", Shape::line(segments).periodic(), setup)?;

        let (bar, began) = (Bar::new("monitor", steps), Instant::now());
        streams.start(rt, &())?;
        rt.run_with(|step| bar.set(step))?;
        let results = streams.finish(rt)?;
        let seconds = began.elapsed().as_secs_f64();
        bar.finish();

        let (ends, totals) = (rt.gather(ring, Measure)?, results.totals(views));
        let result = serde_json::json!({
            "target": flags.target,
            "temperature": ends.iter().map(|end| end.0).sum::<f64>() / segments as f64,
            "first_power": FIRST_POWER,
            "last_power": ends.iter().map(|end| end.1).sum::<f64>() / segments as f64,
            "steers": results.of(steers)?[0],
            "first_steered_step": ends.iter().filter_map(|end| end.2).min(),
            "samples": totals.received,
            "dropped": totals.dropped,
            "seconds": seconds,
        });
        program::report(flags.json, result);
        Ok(())
    })
}
