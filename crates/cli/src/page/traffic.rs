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

#[derive(Serialize)]
pub(super) struct Matrix {
    ranks: u64,
    /// How many ranks share a row or a column.
    group: u64,
    side: u64,
    /// Row after row, senders down the side.
    bytes: Vec<u64>,
    messages: Vec<u64>,
}

pub(super) fn matrix(analysis: &Analysis) -> Matrix {
    let tracks = analysis.trace.tracks.iter();
    let flows = tracks.flat_map(|track| track.traffic.iter().map(|to| (track.rank, to)));
    let declared = analysis.trace.job.as_ref().map_or(0, |job| job.ranks).max(1);
    let named = flows.clone().map(|(from, to)| u64::from(from.max(to.rank)) + 1);
    let ranks = named.fold(declared.into(), u64::max);
    let group = ranks.div_ceil(SIDE);
    let side = ranks.div_ceil(group);
    let mut bytes = vec![0_u64; (side * side) as usize];
    let mut messages = bytes.clone();
    for (from, to) in flows {
        let cell = (u64::from(from) / group * side + u64::from(to.rank) / group) as usize;
        bytes[cell] = bytes[cell].saturating_add(to.bytes);
        messages[cell] = messages[cell].saturating_add(to.messages);
    }
    Matrix { ranks, group, side, bytes, messages }
}
