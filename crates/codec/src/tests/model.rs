use crate::model::{self, Rates, Trial};
use crate::{Codec, Type};
use imbrex_kit::fields;

const GIB: f64 = (1u64 << 30) as f64;

fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 1e-3, "{value} is not {expected}");
}

fn trial(gib_a_second: f64, ratio: f64) -> Trial {
    Trial { codec: Codec::LZ4, throughput: gib_a_second * GIB, ratio }
}

#[test]
fn the_times_on_the_papers_machines_are_those_worked_by_hand() {
    let (titan, hypnos, size) = (Rates::TITAN, Rates::HYPNOS, 4.0 * GIB);
    // Table 1 rounds each node's share of the design bandwidth.
    assert_near(model::effective_throughput(18_000, size, size / titan.file_system), 990.0 * GIB);
    assert_near(model::effective_throughput(16, size, size / hypnos.file_system), 20.0 * GIB);
    assert_near(titan.plain_time(size), 73.73);
    assert_near(hypnos.plain_time(size), 4.2);
    assert_near(titan.reduced_time(&trial(0.5, 0.6), size), 1.0 + 8.0 + 43.64);
    assert_near(titan.least_throughput(), 0.0545 * GIB);
    assert_near(hypnos.least_throughput(), 1.0374 * GIB);
    assert_near(titan.overlapped_time(&trial(0.5, 0.6), size), 43.64);
    assert_near(hypnos.overlapped_time(&trial(0.5, 0.6), size), 8.0);
    assert_near(hypnos.relative_overlapped_time(&trial(0.5, 0.6)), 2.5);
    assert_near(
        hypnos.overlapped_time(&Trial { codec: Codec::None, ..trial(0.1, 1.0) }, size),
        3.2,
    );
}

#[test]
fn the_methods_agree_with_the_papers_normalised_equations() {
    for rates in [Rates::TITAN, Rates::HYPNOS] {
        let (fs, prep) = (rates.file_system / rates.memcpy, rates.memcpy / rates.preparation);
        for speed in [0.02, 0.06, 0.3, 1.1, 2.5, 5.9] {
            for ratio in [0.0, 0.3, 0.8, 0.99] {
                let (it, c) = (trial(speed, ratio), speed * GIB / rates.memcpy);
                assert_eq!(rates.pays(&it), c * (1.0 - ratio) / (1.0 - c) > fs);
                let gamma = (prep + ratio / fs + 1.0 / c) / (prep + 1.0 / fs + 1.0);
                assert_near(rates.relative_time(&it), gamma);
                assert_eq!(it.throughput > rates.least_throughput(), c / (1.0 - c) > fs);
                let even = Trial { throughput: rates.break_even_throughput(ratio), ..it };
                assert_near(rates.relative_time(&even), 1.0);
            }
        }
    }
}

#[test]
fn a_survey_tries_every_codec_on_the_data() {
    let values = fields::sparse(32, 256, 1);
    let data = bytemuck::cast_slice(&values);
    let trials = model::survey(Type::F64, &[32, 256], data, 2, Some(1e-3)).unwrap();
    let codecs: Vec<_> = trials.iter().map(|trial| trial.codec).collect();
    let all =
        [Codec::None].into_iter().chain(super::lossless()).chain([Codec::Zfp { bound: 1e-3 }]);
    assert_eq!(codecs, all.collect::<Vec<_>>());
    assert_eq!(trials[0].ratio, 1.0);
    assert!(trials[1..].iter().all(|it| it.ratio > 0.0 && it.ratio < 0.5 && it.throughput > 0.0));
    assert!(model::survey(Type::F64, &[0], &[], 1, None).unwrap_err().contains("no data"));
    assert!(model::survey(Type::F64, &[32, 256], data, 0, None).unwrap_err().contains("threads"));
}
