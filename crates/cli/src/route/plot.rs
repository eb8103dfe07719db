//! The links' loads from the busiest down, for the plan and the default routes, with the bound.

use std::fmt::{self, Write};

use super::{Findings, busiest, exact};
use crate::page::Text;
use crate::units::{bytes, name, number};

const LEFT: f64 = 80.0;
const RIGHT: f64 = 870.0;
const TOP: f64 = 110.0;
const BOTTOM: f64 = 480.0;
const INK: &str = "#222";
/// Strokes that the colour-blind can tell apart.
const DIRECT: &str = "stroke=\"#d55e00\"";
const PLANNED: &str = "stroke=\"#0072b2\"";
const BOUND: &str = "stroke=\"#222\" stroke-dasharray=\"6 4\"";

pub(super) fn render(findings: &Findings) -> String {
    let mut svg = String::new();
    draw(&mut svg, findings).expect("a string takes any text");
    svg
}

/// Round whole values from 0 to just past `most`.
fn ticks(most: f64) -> Vec<f64> {
    let least = (most / 7.0).max(1.0);
    let decade = 10f64.powf(least.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|n| n * decade >= least).unwrap_or(10.0) * decade;
    (0..=(most / step) as u32 + 1).map(|tick| f64::from(tick) * step).collect()
}

fn draw(svg: &mut String, findings: &Findings) -> fmt::Result {
    let Findings { topology, label, plan, loads, direct, .. } = findings;
    let across = ticks(loads.len().max(direct.len()) as f64);
    let up = ticks(busiest(loads).max(busiest(direct)));
    let x = |link: f64| LEFT + (RIGHT - LEFT) * link / across[across.len() - 1];
    let y = |load: f64| BOTTOM - (BOTTOM - TOP) * load / up[up.len() - 1];
    writeln!(
        svg,
        "<svg class=\"imbrex-route\" xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 900 540\" \
         role=\"img\" font-family=\"sans-serif\" font-size=\"13\" fill=\"{INK}\">\n\
         <title>Link loads</title><path d=\"M0 0h900v540h-900z\" fill=\"#fff\"/>\n\
         <text x=\"{LEFT}\" y=\"32\" font-size=\"18\">Link loads on {}</text>\
         <text x=\"{LEFT}\" y=\"56\">{}</text>\n\
         <text x=\"475\" y=\"524\" text-anchor=\"middle\">links, the busiest first</text>\
         <text transform=\"translate(18 295)rotate(-90)\" text-anchor=\"middle\">\
         bytes over relative capacity</text>",
        Text(&name(&topology.to_string())),
        Text(&findings.setting()),
    )?;
    for &load in &up {
        let (y, label) = (y(load), bytes(load));
        writeln!(
            svg,
            "<path d=\"M{LEFT} {y:.1}H{RIGHT}\" stroke=\"#ccc\"/>\
             <text x=\"72\" y=\"{y:.1}\" dy=\"4\" text-anchor=\"end\">{label}</text>"
        )?;
    }
    for &link in &across {
        let (x, label) = (x(link), number(link as u64));
        writeln!(svg, "<text x=\"{x:.1}\" y=\"500\" text-anchor=\"middle\">{label}</text>")?;
    }

    // Links whose loads would be drawn at one height share a step, so the file stays small.
    let steps = |loads: &[f64]| {
        let (mut line, mut links) = (format!("M{LEFT} {:.1}", y(busiest(loads))), 0);
        for step in loads.chunk_by(|&a, &b| (2.0 * y(a)).round() == (2.0 * y(b)).round()) {
            links += step.len();
            let _ = write!(line, "V{:.1}H{:.1}", y(step[0]), x(links as f64));
        }
        format!("{line}V{BOTTOM}")
    };
    let bound = plan.lower_bound_bytes();
    let lines = [
        ("direct", DIRECT, busiest(direct), steps(direct)),
        (label, PLANNED, busiest(loads), steps(loads)),
        ("lower bound", BOUND, bound, format!("M{LEFT} {:.1}H{RIGHT}", y(bound))),
    ];
    let lines = lines.into_iter().skip(usize::from(label == "direct"));
    for (place, (name, stroke, load, line)) in lines.enumerate() {
        let key = LEFT + 220.0 * place as f64;
        writeln!(
            svg,
            "<path d=\"M{key} 84h28{line}\" fill=\"none\" stroke-width=\"2\" {stroke}/>\
             <text x=\"{key}\" dx=\"36\" y=\"88\">{name}: {}</text>",
            exact(load)
        )?;
    }
    writeln!(svg, "</svg>")
}
