//! Actors that do next to nothing but send each other small messages.

use imbrex::{Actor, Array, Cx, Flow, Handle, Kind, Port, Result, Runtime, Site, Step, kind};
use imbrex_kit::bench::mix;
use serde::{Deserialize, Serialize};

const WORDS: Port<[u64; 2], usize> = Port::new("words");
/// In a step, each actor sends to this many others, spaced evenly round the array.
const FAN: usize = 16;

pub(crate) fn talker_kind() -> Kind<Talker> {
    kind::<Talker>("talker", 1).steps().handles::<State>()
}

pub(crate) struct Talker {
    steps: u64,
    /// It depends on every message so far.
    state: u64,
}

#[derive(Serialize, Deserialize)]
struct State;

impl Actor for Talker {
    type Init = u64;

    fn new(steps: u64, site: &Site) -> Result<Self> {
        Ok(Self { steps, state: mix(site.index().key() as u64) })
    }
}

impl Step for Talker {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let (me, actors) = (cx.index().key(), cx.shape().len());
        for slot in 0..FAN {
            let to = cx.array().at((me + 1 + slot * actors / FAN) % actors);
            cx.send(to, WORDS, slot, [self.state, !self.state ^ slot as u64]);
        }
        for slot in 0..FAN {
            let [first, second] = cx.recv(WORDS, slot).await?;
            self.state = mix(self.state ^ first).wrapping_add(second);
        }
        Ok(if cx.step() + 1 < self.steps { Flow::Continue } else { Flow::Done })
    }
}

impl Handle<State> for Talker {
    type Reply = u64;

    fn handle(&mut self, _: State, _: &Cx<Self>) -> Result<u64> {
        Ok(self.state)
    }
}

pub(crate) fn checksum(rt: &Runtime, talkers: Array<Talker>) -> Result<u64> {
    Ok(rt.gather(talkers, State)?.into_iter().fold(0, u64::wrapping_add))
}
