//! Damaged traces, through all that `report` and `predict` do with them.

use clap::Parser;
use imbrex_fuzz::fuzz;

use super::*;
use crate::analysis::Analysis;
use crate::sample::Sample;
use crate::{Cli, Command, page};

fn samples() -> Vec<Vec<u8>> {
    let moving = Sample::moving(2, &[[1], [0]]);
    let all = [Sample::ring(2, 2, 2, 1000, 300), moving, Sample::offloading(1, "k")];
    all.iter().chain([&Sample::everything("u")]).map(Sample::bytes).collect()
}

#[test]
fn fuzz_traces_into_reports() {
    let foreign = br#"[{"ph": "X", "name": "a", "pid": 1, "tid": 2, "ts": 3.5, "dur": 4},
        {"ph": "B", "name": "b", "pid": "p", "ts": 5}, {"ph": "E", "pid": "p", "ts": 6}]"#;
    fuzz("report", &[samples(), vec![foreign.into()]].concat(), 150, |_, path| {
        read::open(path).map(|trace| page::render(&Analysis::new(&trace))).is_ok()
    });
}

#[test]
fn fuzz_traces_into_predictions() {
    let line = "imbrex predict trace --link latency=5us,bandwidth=1GB/s --topology torus:4x4";
    let Some(Command::Predict(flags)) = Cli::parse_from(line.split(' ')).command else {
        unreachable!()
    };
    fuzz("predict", &samples()[..3], 150, |_, path| {
        let predicted = read::open(path).and_then(|trace| {
            let model = Model::new(&flags, trace)?;
            let prediction = model.predict(String::new())?;
            assert!(prediction.predicted.total.is_finite());
            plot::render(&model, &prediction)
        });
        predicted.is_ok()
    });
}

#[test]
fn fuzz_shapes() {
    fuzz("shape", &["torus:4x4", "mesh:8x2x2", "flat"], 1000, |bytes, _| {
        let shape = String::from_utf8_lossy(bytes).parse::<Topology>();
        shape.map(|shape| assert!(shape.to_string().parse::<Topology>().is_ok())).is_ok()
    });
}
