//! The sections on load and migration, and their plots' data, of bounded size.

use std::fmt::{self, Write};

use imbrex_trace::Chore;
use serde::Serialize;

use super::traffic::{Flow, Matrix};
use super::{ACTORS, Figure, Page, Text, actor_label, workers_label};
use crate::analysis::{Analysis, Round, imbalance, share};
use crate::units::{bytes, count, number, percent, time};

/// The most rows and columns of the plot of load.
const ROWS: usize = 32;
const COLUMNS: usize = 200;

#[derive(Serialize)]
pub(super) struct Load {
    rows: Vec<String>,
    columns: Vec<Column>,
}

/// One sync, or a run of them.
#[derive(Serialize)]
struct Column {
    /// They count from 1.
    first: usize,
    last: usize,
    /// The time of the last, from the beginning of the trace.
    at: u64,
    /// For each row, the load of its mean worker.
    loads: Vec<u64>,
    imbalance: Option<f64>,
    moves: u64,
    bytes: u64,
}

/// What the plots tell apart: workers, or ranks if there are many workers and more than one rank.
/// Gives the noun, and each track's number.
fn places(analysis: &Analysis) -> (&'static str, Vec<u32>) {
    let tracks = &analysis.trace.tracks;
    if tracks.len() > ROWS && tracks.iter().any(|track| track.rank != tracks[0].rank) {
        ("rank", tracks.iter().map(|track| track.rank).collect())
    } else {
        ("worker", tracks.iter().map(|track| track.worker).collect())
    }
}

pub(super) fn load(analysis: &Analysis) -> Load {
    let (noun, places) = places(analysis);
    let mut all = places.clone();
    all.sort_unstable();
    all.dedup();
    let group = all.len().div_ceil(ROWS).max(1);
    let rows = Vec::from_iter(all.chunks(group).map(|row| match row {
        [first, .., last] => format!("{noun}s {first}–{last}"),
        _ => format!("{noun} {}", row[0]),
    }));
    let row_of = |track: usize| all.partition_point(|&place| place < places[track]) / group;
    let mut workers = vec![0.0; rows.len()];
    (0..places.len()).for_each(|track| workers[row_of(track)] += 1.0);

    let syncs = &analysis.balance.syncs;
    let each = syncs.len().div_ceil(COLUMNS).max(1);
    let column = |(position, run): (usize, &[Round])| {
        let mut loads = vec![0.0; rows.len()];
        for &(track, busy) in run.iter().flat_map(|sync| &sync.loads) {
            loads[row_of(track)] += busy as f64;
        }
        Column {
            first: position * each + 1,
            last: position * each + run.len(),
            at: run[run.len() - 1].at - analysis.graph.begin,
            loads: loads.iter().zip(&workers).map(|(load, each)| (load / each) as u64).collect(),
            imbalance: imbalance(run),
            moves: run.iter().map(|sync| sync.moves).sum(),
            bytes: run.iter().map(|sync| sync.bytes).fold(0, u64::saturating_add),
        }
    };
    let columns = syncs.chunks(each).enumerate().map(column).collect();
    Load { rows, columns }
}

pub(super) fn moves(analysis: &Analysis) -> Matrix {
    let (noun, places) = places(analysis);
    let flows = analysis.balance.moves.iter().filter_map(|one| {
        Some(Flow { from: places[one.from], to: places[one.to?], messages: 1, bytes: one.bytes })
    });
    let declared = places.iter().max().map_or(0, |last| last.saturating_add(1));
    Matrix::new([noun, "move"], declared, flows)
}

/// The headline, if the job had a sync or a move.
pub(super) fn headline(analysis: &Analysis) -> Option<Figure> {
    let balance = &analysis.balance;
    let mut note = format!("{} moved", bytes(balance.bytes as f64));
    if let Some(imbalance) = imbalance(&balance.syncs) {
        let syncs = count(balance.syncs.len() as u64, "sync");
        note += &format!("; imbalance {imbalance:.2}× over {syncs}");
    }
    let value = number(balance.moves.len() as u64);
    let any = !balance.syncs.is_empty() || !balance.moves.is_empty();
    any.then_some(Figure { name: "Migrations", value, note })
}

impl Page<'_> {
    pub(super) fn load(&mut self) -> fmt::Result {
        if self.analysis.balance.syncs.is_empty() {
            return Ok(());
        }
        let about = "How long each worker's actors ran since the sync before, stronger where that \
                     is nearer the most at that sync. A row of several workers shows their mean. \
                     The imbalance is the busiest worker's load over the mean, and 1× is even.";
        self.section("Load at each sync", about)?;
        writeln!(
            self.html,
            "<canvas id=\"load\" role=\"img\" aria-label=\"load\"></canvas></section>"
        )
    }

    pub(super) fn migrations(&mut self) -> fmt::Result {
        let Analysis { balance, graph, .. } = self.analysis;
        if headline(self.analysis).is_none() && graph.any_chore.length() == 0 {
            return Ok(());
        }
        let noun = places(self.analysis).0;
        let about = format!(
            "Bytes of actors that moved from each {noun}, down the side, to each {noun}, along the \
             top. Below is the time in which any worker did the runtime's own work at a sync."
        );
        self.section("Migrations and checkpoints", &about)?;
        match balance.moves.len() {
            0 => write!(self.html, "<p>No actor moved.</p>")?,
            _ => write!(
                self.html,
                "<canvas id=\"moves\" role=\"img\" aria-label=\"moves\"></canvas>"
            )?,
        }
        write!(self.html, "<table><tr><th>Work</th><th>Time</th><th>Of the run</th></tr>")?;
        for (chore, stretches) in Chore::ALL.iter().zip(&graph.chores) {
            let spent = stretches.length() as f64;
            let (spent, part) = (time(spent), percent(share(spent, self.analysis.length())));
            writeln!(
                self.html,
                "<tr><td>{}</td><td>{spent}</td><td>{part}</td></tr>",
                chore.label()
            )?;
        }
        writeln!(self.html, "</table></section>")
    }

    pub(super) fn heaviest(&mut self) -> fmt::Result {
        let analysis = self.analysis;
        let lives = analysis.balance.lives(&analysis.graph);
        let fair =
            lives.iter().map(|life| life.work).sum::<f64>() / analysis.graph.workers.len() as f64;
        if lives.is_empty() {
            return Ok(());
        }
        let about = "The actors that computed longest. No balancer can even out the load if one \
                     has more than a worker's fair share of all actors' work.";
        self.section("Heaviest actors", about)?;
        write!(
            self.html,
            "<table><tr><th>Actor</th><th>Workers</th><th>Moves</th><th>Compute</th>\
             <th>Of a fair share</th></tr>"
        )?;
        for life in lives.iter().take(ACTORS) {
            let track = life.tracks.first().copied().unwrap_or(0);
            writeln!(
                self.html,
                "<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>",
                Text(&actor_label(analysis, track, life.actor)),
                workers_label(analysis, &life.tracks),
                number(life.moves),
                time(life.work),
                percent(life.work / fair.max(1.0))
            )?;
        }
        writeln!(self.html, "</table></section>")
    }
}
