//! The tables and the plot.

use crate::common::{self, heading, sized};
use crate::{COSTS, Measured, POLICIES, job};
use imbrex_kit::bench::{Samples, Scores, Table, Target, Unit};
use imbrex_kit::plot::Chart;
use imbrex_kit::program;
use std::fs;
use std::path::Path;

/// The speed-up from hiding all of the shorter of computing and communicating.
fn limit(cost: f64) -> f64 {
    (1.0 + cost) / cost.max(1.0)
}

fn speedup(measured: &Measured) -> f64 {
    measured.baseline.over(&measured.subject).median()
}

fn setting(measured: &[Measured]) -> Option<String> {
    let size = measured.first()?.job.size;
    let crowded = if common::cores() < 2 { ", sharing one CPU" } else { "" };
    Some(format!("Jacobi {size} on {} cores{crowded}, emulated link", job::cores()))
}

pub(crate) fn sweep(measured: &[Measured]) {
    let Some(setting) = setting(measured) else { return };
    let costs = COSTS.map(|cost| format!("Cost {cost} (limit {}×)", limit(cost)));
    let layout = ["Ranks", "Spread", "Policy", "Blocks per core"].map(String::from);
    let mut table = Table::new(layout.into_iter().chain(costs));
    for row in measured.chunk_by(|a, b| a.job == b.job) {
        let cell = |cost| {
            let show =
                |m| format!("{:.2}×  {}", speedup(m), Unit::Seconds.show(m.subject.median()));
            row.iter().find(|m| m.cost == cost).map(show).unwrap_or_default()
        };
        let job = row[0].job;
        let layout = [
            job.ranks.to_string(),
            job.spread.to_string(),
            job.policy.to_string(),
            format!("{:.0}", job.blocks_per_core()),
        ];
        table.row(layout.into_iter().chain(COSTS.map(cell)));
    }
    heading(&setting);
    program::line(format_args!(
        "{table}\nEach cell has the speed-up over a bulk-synchronous run on the same link, and the \
         time of a step.\nThe limits are for overlap alone; small blocks may also gain from the cache."
    ));

    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let path = scratch.with_file_name(sized("overlap.svg", "overlap-smoke.svg"));
    match fs::write(&path, chart(&setting, measured).svg()) {
        Ok(()) => program::line(format_args!("The plot is in {}", path.display())),
        Err(cause) => program::note(format_args!("cannot write {}: {cause}", path.display())),
    }
}

fn chart(title: &str, measured: &[Measured]) -> Chart {
    let (across, up) = ("link cost: halo time ÷ compute time", "speed-up over bulk-synchronous");
    let limits = (0..=8).map(|k| f64::from(k) / 4.0).map(|cost| (cost, limit(cost)));
    let mut chart = Chart::new(title, across, up).series("limit of overlap", limits);
    // The table has the other policies.
    let is_shown = |row: &&[Measured]| row[0].job.ranks > 1 && row[0].job.policy == POLICIES[0];
    for row in measured.chunk_by(|a, b| a.job == b.job).filter(is_shown) {
        let job = row[0].job;
        let spread =
            if job.spread > 1 { format!(", spread {}", job.spread) } else { String::new() };
        let name = format!("{:.0} actors per core{spread}", job.blocks_per_core());
        chart = chart.series(name, row.iter().map(|m| (m.cost, speedup(m))));
    }
    chart
}

pub(crate) fn headline(measured: &[Measured]) {
    let Some(setting) = setting(measured) else { return };
    let mut scores = Scores::default();
    for Measured { job, cost, compute, subject, baseline } in measured {
        let measure = format!("{} actors, limit {}×", job.actors(), limit(*cost));
        scores.speedup(&measure, subject, ("bulk-synchronous", baseline), Target::AtLeast(1.7));
        // Far from 1, this shows a baseline that wastes time or a machine that has drifted.
        let ideal: Samples = baseline.map(|_| compute * (1.0 + cost));
        let ideal = ("compute + halos", &ideal);
        scores.ratio("The baseline itself", Unit::Seconds, baseline, ideal, Target::None);
    }
    heading(&format!("{setting}, halos as long as computing"));
    program::line(scores);
}
