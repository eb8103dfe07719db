//! The prediction as one HTML page, with a plot of time against link cost.

use std::fmt::{self, Write};

use imbrex_net::LinkSpec;

use imbrex_runtime::Policy;

use super::setting::{Link, Setting};
use super::{Model, Prediction};
use crate::console::Failure;
use crate::page::Text;
use crate::units::{bytes, time};

/// The multiples of the link's cost that are plotted.
const COSTS: [(f64, &str); 7] = [
    (0.0625, "1/16"),
    (0.125, "1/8"),
    (0.25, "1/4"),
    (0.5, "1/2"),
    (1.0, "1"),
    (2.0, "2"),
    (4.0, "4"),
];
/// The link whose multiples are plotted if the predicted one costs nothing.
const USUAL: &str = "latency=50us,bandwidth=1GB/s";
/// Each policy's class and colour in the style sheet, and its dashes.
const LOOKS: [(&str, &str); 2] = [("compute", "none"), ("transit", "7 5")];
const LEFT: f64 = 90.0;
const RIGHT: f64 = 870.0;
const TOP: f64 = 20.0;
const BOTTOM: f64 = 340.0;

struct Sweep {
    base: LinkSpec,
    links: Vec<LinkSpec>,
    /// Each policy, with its time on each link.
    lines: Vec<(Policy, Vec<f64>)>,
}

/// Replays the trace on cheaper and dearer links, and gives the page.
pub(super) fn render(model: &Model, prediction: &Prediction) -> Result<String, Failure> {
    let Setting { link, policy, topology } = &prediction.setting;
    let base = link.0.clone().filter(|_| !link.is_free()).unwrap_or_else(|| LinkSpec {
        ranks_per_node: link.0.as_ref().map_or(1, |spec| spec.ranks_per_node),
        ..USUAL.parse().expect("the usual link is well written")
    });
    let links = Vec::from_iter(COSTS.map(|(cost, _)| LinkSpec {
        latency: base.latency.mul_f64(cost),
        bandwidth: base.bandwidth.map(|rate| rate / cost),
        ..base
    }));
    let mut lines = Vec::new();
    for policy in [*policy, if *policy == Policy::NONE { Policy::ALL } else { Policy::NONE }] {
        let times = links.iter().map(|spec| {
            let (link, topology) = (Link(Some(spec.clone())), topology.clone());
            Ok(model.play(&Setting { link, policy, topology })?.work)
        });
        lines.push((policy, times.collect::<Result<_, Failure>>()?));
    }
    let mut html = String::new();
    page(&mut html, prediction, &Sweep { base, links, lines }).expect("a string takes any text");
    Ok(html)
}

fn page(html: &mut String, prediction: &Prediction, sweep: &Sweep) -> fmt::Result {
    let Setting { link, policy, topology } = &prediction.setting;
    write!(
        html,
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; \
         style-src 'unsafe-inline'\">\n\
         <title>{0} · imbrex predict</title>\n<style>\n{1}</style></head>\n<body><main>\n\
         <header><p class=\"over\">imbrex predict</p><h1>{0}</h1>\n\
         <ul class=\"setting\"><li class=\"basis\">predicted, not measured</li>\
         <li>link {link}</li><li>policy {policy}</li><li>topology {topology}</li></ul></header>\n",
        Text(&prediction.program),
        include_str!("../page/style.css"),
    )?;
    for warning in prediction.warnings.iter().chain(&prediction.kept_moves()) {
        writeln!(html, "<p class=\"warning\">{}</p>", Text(warning))?;
    }
    write!(html, "<dl class=\"figures\">")?;
    for (name, times, note) in prediction.rows() {
        let (work, note) = (time(times.work), Text(&note));
        write!(html, "<div><dt>{name}</dt><dd><b>{work}</b>{note}</dd></div>")?;
    }
    writeln!(
        html,
        "</dl>\n<section><h2>Time against link cost<small>predicted</small></h2>\n\
         <p class=\"about\">Each point is a replay of the trace, without set-up. A cost of 1 is \
         <code>{}</code>. A cost of 2 doubles the latency and halves the bandwidth.</p>\n\
         <ul class=\"legend\">",
        sweep.base
    )?;
    for ((policy, _), (class, _)) in sweep.lines.iter().zip(LOOKS) {
        write!(html, "<li><i class=\"{class}\"></i>policy {policy}</li>")?;
    }
    writeln!(html, "<li><i class=\"unrecorded\"></i>the traced run</li></ul>")?;
    chart(html, sweep, prediction.traced.work)?;
    write!(html, "<table><tr><th>Cost</th><th>Latency</th><th>Bandwidth</th>")?;
    sweep.lines.iter().try_for_each(|(policy, _)| write!(html, "<th>{policy}</th>"))?;
    for (row, (link, (_, cost))) in sweep.links.iter().zip(COSTS).enumerate() {
        let latency = time(link.latency.as_nanos() as f64);
        let rate = link.bandwidth.map_or("no limit".into(), |rate| bytes(rate) + "/s");
        write!(html, "</tr>\n<tr><td>{cost}</td><td>{latency}</td><td>{rate}</td>")?;
        sweep.lines.iter().try_for_each(|line| write!(html, "<td>{}</td>", time(line.1[row])))?;
    }
    writeln!(html, "</tr></table></section>\n</main></body></html>")
}

fn chart(html: &mut String, sweep: &Sweep, traced: f64) -> fmt::Result {
    let most = sweep.lines.iter().flat_map(|line| &line.1).fold(traced.max(10.0), |a, &b| a.max(b));
    let decade = 10f64.powf((most / 5.0).log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|step| step * decade);
    let step = steps.into_iter().find(|step| step * 5.0 >= most).unwrap_or(10.0 * decade);
    let ticks = (most / step).ceil();
    let x = |point: usize| LEFT + (RIGHT - LEFT) * point as f64 / (COSTS.len() - 1) as f64;
    let y = |nanos: f64| BOTTOM - (BOTTOM - TOP) * nanos / (ticks * step);
    writeln!(
        html,
        "<svg viewBox=\"0 0 900 400\" role=\"img\" aria-label=\"Predicted time against link cost\" \
         font-size=\"12\" fill=\"var(--faint)\" text-anchor=\"middle\">\n\
         <text x=\"480\" y=\"388\">link cost</text>\
         <text transform=\"translate(16 180) rotate(-90)\">predicted time</text>"
    )?;
    for nanos in (0..=ticks as u32).map(|tick| f64::from(tick) * step) {
        let (y, label) = (y(nanos), if nanos > 0.0 { time(nanos) } else { "0".into() });
        writeln!(
            html,
            "<path d=\"M{LEFT} {y:.1}H{RIGHT}\" stroke=\"var(--line)\"/>\
             <text x=\"80\" y=\"{y:.1}\" dy=\"4\" text-anchor=\"end\">{label}</text>"
        )?;
    }
    for (point, (_, cost)) in COSTS.iter().enumerate() {
        write!(html, "<text x=\"{}\" y=\"362\">{cost}</text>", x(point))?;
    }
    let level = y(traced);
    writeln!(html, "<path d=\"M{LEFT} {level:.1}H{RIGHT}\" stroke=\"var(--unrecorded)\"/>")?;
    for ((_, times), (colour, dashes)) in sweep.lines.iter().zip(LOOKS) {
        let mut points = String::new();
        for (point, &nanos) in times.iter().enumerate() {
            let (x, y, label) = (x(point), y(nanos), time(nanos));
            write!(points, "{x},{y:.1} ")?;
            write!(
                html,
                "<circle cx=\"{x}\" cy=\"{y:.1}\" r=\"4\" fill=\"var(--{colour})\">\
                 <title>{label}</title></circle>"
            )?;
        }
        writeln!(
            html,
            "<polyline points=\"{points}\" fill=\"none\" stroke=\"var(--{colour})\" \
             stroke-width=\"2\" stroke-dasharray=\"{dashes}\"/>"
        )?;
    }
    writeln!(html, "</svg>")
}
