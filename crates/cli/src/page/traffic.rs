//! The data of the two plots of traffic between ranks, in a fixed number of bins.

use serde::Serialize;

use crate::analysis::Analysis;

/// The page adds these up into about 300 bars, so it can zoom in 40 times.
const BINS: usize = 12_000;
/// The most rows and columns of the matrix.
const SIDE: u64 = 64;

/// The bytes sent to other ranks in each equal part of the run.
pub(super) fn injection(analysis: &Analysis) -> Vec<u64> {
    let mut bins = vec![0_u64; BINS];
    for message in analysis.graph.messages.iter().filter(|message| message.remote) {
        let along = (message.sent - analysis.graph.begin) as f64 / analysis.length().max(1.0);
        let bin = &mut bins[((along * BINS as f64) as usize).min(BINS - 1)];
        *bin = bin.saturating_add(message.bytes);
    }
    bins
}

/// What went from one rank or worker to another.
pub(super) struct Flow {
    pub(super) from: u32,
    pub(super) to: u32,
    pub(super) messages: u64,
    pub(super) bytes: u64,
}

#[derive(Serialize)]
pub(super) struct Matrix {
    /// What a place is called, and what goes between places.
    nouns: [&'static str; 2],
    places: u64,
    /// How many places share a row or a column.
    group: u64,
    side: u64,
    /// Row after row, senders down the side.
    bytes: Vec<u64>,
    messages: Vec<u64>,
}

impl Matrix {
    /// It has at least `declared` places.
    pub(super) fn new(
        nouns: [&'static str; 2],
        declared: u32,
        flows: impl Iterator<Item = Flow> + Clone,
    ) -> Self {
        let named = flows.clone().map(|flow| u64::from(flow.from.max(flow.to)) + 1);
        let places = named.fold(declared.max(1).into(), u64::max);
        let group = places.div_ceil(SIDE);
        let side = places.div_ceil(group);
        let mut bytes = vec![0_u64; (side * side) as usize];
        let mut messages = bytes.clone();
        for flow in flows {
            let cell = (u64::from(flow.from) / group * side + u64::from(flow.to) / group) as usize;
            bytes[cell] = bytes[cell].saturating_add(flow.bytes);
            messages[cell] = messages[cell].saturating_add(flow.messages);
        }
        Self { nouns, places, group, side, bytes, messages }
    }
}

pub(super) fn matrix(analysis: &Analysis) -> Matrix {
    let flows = analysis.trace.tracks.iter().flat_map(|track| {
        let from = track.rank;
        let traffic = track.traffic.iter();
        traffic.map(move |to| Flow { from, to: to.rank, messages: to.messages, bytes: to.bytes })
    });
    let declared = analysis.trace.job.as_ref().map_or(0, |job| job.ranks);
    Matrix::new(["rank", "message"], declared, flows)
}
