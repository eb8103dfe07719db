//! Shortest paths by prioritised messages. Start reading at `search.rs`.

mod search;

use clap::Parser;
use imbrex::{Builder, Error, Result, Runtime, Shape, kind};
use imbrex_kit::mtx::{self, Matrix};
use imbrex_kit::{memory, program};
use search::{Meter, Offer, Part, Summarise};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

/// The same on every layout, so that the distances are summed in the same order.
const PARTS: usize = 256;

/// Finds the shortest paths from one vertex of a graph.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// A Matrix Market coordinate file, whose entry (i, j, w) is an edge from i to j of length |w|
    /// [default: a 1000×1000 street grid]
    #[arg(long)]
    input: Option<PathBuf>,
    /// The vertex to start from, counted from 1
    #[arg(long, default_value_t = 1)]
    source: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn street_grid(side: u32) -> Matrix {
    let vertices = side * side;
    let streets = (0..vertices).flat_map(|v| [(v, v + 1), (v, v + side)]);
    let inside = streets.filter(|&(v, w)| w < vertices && (w == v + side || w % side > 0));
    let length = |v: u32, w: u32| f64::from(1 + (7 * v + 13 * w) % 101);
    let entries = inside.flat_map(|(v, w)| [(v, w, length(v, w)), (w, v, length(w, v))]).collect();
    Matrix { rows: vertices as usize, cols: vertices as usize, entries, complex: false }
}

fn run(flags: &Flags, rt: &Runtime) -> Result<()> {
    let graph = flags.input.as_ref().map(mtx::read).transpose().map_err(Error::usage)?;
    let Matrix { rows, cols, mut entries, .. } = graph.unwrap_or_else(|| street_grid(1000));
    if rows != cols {
        return Err(Error::usage(format!("the matrix is {rows}×{cols}, but a graph's is square")));
    }
    if !(1..=rows).contains(&flags.source) {
        let source = flags.source;
        return Err(Error::usage(format!("--source {source}: the vertices are 1 to {rows}")));
    }
    memory::check(32.0 * rows as f64, 1, "number the vertices without gaps")
        .map_err(Error::usage)?;

    entries.sort_unstable_by_key(|&(from, ..)| from);
    let mean_length = entries.iter().map(|entry| entry.2.abs()).sum::<f64>() / entries.len() as f64;
    let meter = rt.spawn::<Meter>("meter", Shape::line(1), rows as u64)?.at(0);
    let width = rows.div_ceil(PARTS);
    // Dealt out in turn, so that every worker has a part near the front of the search.
    let parts =
        rt.spawn_with::<Part>("parts", Shape::line(rows.div_ceil(width)).round_robin(), |part| {
            let start = |vertex| entries.partition_point(|&(from, ..)| (from as usize) < vertex);
            let first = part.key() * width;
            let own = &entries[start(first)..start(first + width)];
            let start_within = |vertex| own.partition_point(|&(from, ..)| (from as usize) < vertex);
            Part {
                width: width as u32,
                bucket: mean_length / 4.0,
                starts: (first..=first + width).map(start_within).collect(),
                edges: own.iter().map(|&(_, to, length)| (to, length.abs())).collect(),
                distances: vec![None; width],
                reached: 0,
                meter,
            }
        })?;

    let (source, began) = (flags.source - 1, Instant::now());
    rt.call(parts.at(source / width), Offer { vertex: source as u32, distance: 0.0 })?;
    rt.run()?;
    let seconds = began.elapsed().as_secs_f64();

    let summaries = rt.gather(parts, Summarise)?;
    let distance_sum: f64 = summaries.iter().map(|summary| summary.1).sum();
    if !distance_sum.is_finite() {
        return Err(Error::usage("the distances are too large to add; scale the lengths down"));
    }
    let reached: u64 = summaries.iter().map(|summary| summary.0).sum();
    let result =
        serde_json::json!({ "reached": reached, "distance_sum": distance_sum, "seconds": seconds });
    program::report(flags.json, result);
    Ok(())
}

fn main() -> ExitCode {
    let flags: Flags = program::flags();
    Builder::new()
        .register(kind::<Part>("part", 1).handles::<Offer>().handles::<Summarise>())
        .register(kind::<Meter>("meter", 1).handles::<u64>())
        .main(|rt| run(&flags, rt))
}
