//! Throughput against ratio, with the line that a codec must be under to pay.

use std::fmt::{self, Write};
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use imbrex_codec::{Codec, Compressor, Shuffle};

use super::{Findings, speed};
use crate::page::Text;

/// How every plot begins.
const START: &str = "<svg class=\"imbrex-reduce\" ";
const LEFT: f64 = 70.0;
const RIGHT: f64 = 720.0;
const TOP: f64 = 80.0;
const BOTTOM: f64 = 480.0;
const INK: &str = "#222";
const PAYS: &str = "#e3f3e8";
/// Colours that the colour-blind can tell apart.
const COLOURS: [(&str, &str); 5] = [
    ("none", INK),
    ("lz4", "#0072b2"),
    ("zstd", "#d55e00"),
    ("zlib", "#cc79a7"),
    ("zfp", "#009e73"),
];
const SHAPES: [(&str, &str); 3] = [
    ("no shuffle", "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0"),
    ("shuffle", "m-4.5-4.5h9v9h-9z"),
    ("bitshuffle", "m0-6l6 10.5h-12z"),
];

/// Whether `path` is free, or holds an earlier plot.
pub(super) fn is_ours(path: &Path) -> bool {
    let mut start = [0; START.len()];
    match fs::symlink_metadata(path) {
        Err(error) => error.kind() == ErrorKind::NotFound,
        Ok(found) => {
            found.is_file()
                && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && start == START.as_bytes()
        }
    }
}

pub(super) fn render(findings: &Findings) -> String {
    let mut svg = String::new();
    draw(&mut svg, findings).expect("a string takes any text");
    svg
}

fn draw(svg: &mut String, findings: &Findings) -> fmt::Result {
    let Findings { title, rates, rows, .. } = findings;
    let decades = || rows.iter().map(|row| row.trial.throughput.log10());
    let low = (decades().fold(f64::INFINITY, f64::min) - 0.1).floor();
    let high = (decades().fold(low, f64::max) + 0.1).ceil();
    // Framing can make a tiny array larger. Such points are drawn at the top.
    let y = |ratio: f64| BOTTOM - (BOTTOM - TOP) * ratio.clamp(0.0, 1.1) / 1.1;
    let x = |decade: f64| LEFT + (RIGHT - LEFT) * (decade - low) / (high - low);
    writeln!(
        svg,
        "{START}xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 900 540\" role=\"img\" \
         font-family=\"sans-serif\" font-size=\"13\" fill=\"{INK}\">\n\
         <title>Throughput against ratio</title><path d=\"M0 0h900v540h-900z\" fill=\"#fff\"/>\n\
         <text x=\"{LEFT}\" y=\"32\" font-size=\"18\">{}</text>\
         <text x=\"{LEFT}\" y=\"56\">{}</text>",
        Text(title),
        Text(&findings.setting()),
    )?;

    let mut line = String::new();
    for decade in (0..=650).map(|step| low + (high - low) * f64::from(step) / 650.0) {
        let ratio = rates.break_even_ratio(10f64.powf(decade).min(rates.memcpy));
        if ratio <= 0.0 {
            // Left of here nothing pays, so the line has not begun.
            line.clear();
        }
        write!(line, "{:.1},{:.1} ", x(decade), y(ratio))?;
    }
    writeln!(svg, "<polygon points=\"{LEFT},{BOTTOM} {line}{RIGHT},{BOTTOM}\" fill=\"{PAYS}\"/>")?;
    for ratio in (0..=5).map(|tick| f64::from(tick) / 5.0) {
        let y = y(ratio);
        writeln!(
            svg,
            "<path d=\"M{LEFT} {y:.1}H{RIGHT}\" stroke=\"#ccc\"/>\
             <text x=\"60\" y=\"{y:.1}\" dy=\"4\" text-anchor=\"end\">{ratio:.1}</text>"
        )?;
    }
    for decade in (low as i32..=high as i32).map(f64::from) {
        let (x, label) = (x(decade), speed(10f64.powf(decade)));
        let label = label.replace(".00 ", " ").replace(".0 ", " ");
        writeln!(
            svg,
            "<path d=\"M{x:.1} {TOP}V{BOTTOM}\" stroke=\"#ccc\"/>\
             <text x=\"{x:.1}\" y=\"500\" text-anchor=\"middle\">{label}</text>"
        )?;
    }
    let dashes =
        format!("fill=\"none\" stroke=\"{INK}\" stroke-width=\"1.5\" stroke-dasharray=\"7 5\"");
    writeln!(
        svg,
        "<polyline points=\"{line}\" {dashes}/>\n\
         <text x=\"395\" y=\"526\" text-anchor=\"middle\">throughput of the codec</text>\
         <text transform=\"translate(22 280) rotate(-90)\" text-anchor=\"middle\">\
         ratio: stored bytes over raw bytes</text>"
    )?;

    for row in rows {
        let (codec, (colour, shape)) = (row.trial.codec, look(row.trial.codec));
        let (x, y) = (x(row.trial.throughput.log10()), y(row.trial.ratio));
        writeln!(
            svg,
            "<path d=\"M{x:.1} {y:.1}{shape}\" fill=\"{colour}\" stroke=\"#fff\" \
             stroke-width=\"0.7\"><title>{codec}: Γ = {:.2}</title></path>",
            row.gamma
        )?;
        if codec == findings.best().trial.codec {
            writeln!(
                svg,
                "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"11\" fill=\"none\" stroke=\"{INK}\"/>\
                 <text x=\"{x:.1}\" y=\"{y:.1}\" dy=\"-17\" text-anchor=\"middle\" \
                 font-weight=\"bold\" stroke=\"#fff\" stroke-width=\"4\" paint-order=\"stroke\">\
                 best: {codec}</text>"
            )?;
        }
    }

    let is_used = |colour| rows.iter().any(|row| look(row.trial.codec).0 == colour);
    let colours = COLOURS.into_iter().filter(|&(_, colour)| is_used(colour));
    let keys = colours
        .map(|(name, colour)| (name, SHAPES[0].1, format!("fill=\"{colour}\"")))
        .chain(SHAPES.map(|(name, shape)| (name, shape, format!("fill=\"none\" stroke=\"{INK}\""))))
        .chain([("break-even", "m-10 0h20", dashes)])
        .chain([("pays", "m-10-7h20v14h-20z", format!("fill=\"{PAYS}\""))]);
    for ((name, shape, paint), y) in keys.zip((90..).step_by(24)) {
        writeln!(
            svg,
            "<path d=\"M760 {y}{shape}\" {paint}/><text x=\"780\" y=\"{y}\" dy=\"4\">{name}</text>"
        )?;
    }
    writeln!(svg, "</svg>")
}

/// The colour and the outline of a codec's point.
fn look(codec: Codec) -> (&'static str, &'static str) {
    let (colour, shuffle) = match codec {
        Codec::Blosc { compressor: Compressor::Lz4, shuffle, .. } => (1, shuffle),
        Codec::Blosc { compressor: Compressor::Zstd, shuffle, .. } => (2, shuffle),
        Codec::Blosc { shuffle, .. } => (3, shuffle),
        Codec::Zfp { .. } => (4, Shuffle::None),
        _ => (0, Shuffle::None),
    };
    let shape = match shuffle {
        Shuffle::Byte => 1,
        Shuffle::Bit => 2,
        _ => 0,
    };
    (COLOURS[colour].1, SHAPES[shape].1)
}
