//! Sensors that stream events, and classifiers that judge them as they come.

use imbrex::stream::{Channel, Stage};
use imbrex::{Error, Result};
use imbrex_kit::events::{self, Event, Model, Sheet};
use serde::{Deserialize, Serialize};

/// Generated events are dealt to the sensors in bursts of this many.
const BURST: u64 = 1024;

/// Where the events come from.
#[derive(Serialize, Deserialize)]
pub(crate) enum Input {
    File { sheet: Sheet, block: u64 },
    Generated { events: u64, seed: u64 },
}

/// What the driver tells both groups.
#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) input: Input,
    pub(crate) model: Model,
}

/// Counts of events, by label and then by verdict. Index 1 is signal.
pub(crate) type Confusion = [[u64; 2]; 2];

pub(crate) async fn sense(stage: Stage, channel: Channel<Event>) -> Result<()> {
    let (out, mut batch) = (stage.producer(channel)?, Vec::new());
    let (me, sensors) = (stage.member(), stage.members());
    match stage.args::<Task>()?.input {
        Input::File { sheet, block } => {
            let mut pieces = sheet.pieces(block, (me, sensors));
            while let Some(piece) = pieces.read().map_err(Error::usage)? {
                batch.clear();
                sheet.parse(&piece, &mut batch).map_err(Error::usage)?;
                out.send_slice(&batch).await?;
            }
        }
        Input::Generated { events, seed } => {
            for first in (0..events).step_by(BURST as usize).skip(me).step_by(sensors) {
                batch.clear();
                batch.extend((first..events.min(first + BURST)).map(|k| events::generate(seed, k)));
                out.send_slice(&batch).await?;
            }
        }
    }
    Ok(())
}

pub(crate) async fn classify(stage: Stage, channel: Channel<Event>) -> Result<Confusion> {
    let (mut input, model) = (stage.consumer(channel)?, stage.args::<Task>()?.model);
    let mut confusion = Confusion::default();
    while let Some(events) = input.recv_slice().await? {
        for event in events {
            confusion[usize::from(event[0] == 1.0)][usize::from(model.is_signal(event))] += 1;
        }
    }
    Ok(confusion)
}
