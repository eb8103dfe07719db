use imbrex_trace::{Actor, Cause, MessageId, Record, Stage, Via};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::analysis::Analysis;
use crate::page;
use crate::sample::Sample;

const NAME: &str = "é\"\\\n[1]</script>";

fn read(bytes: &[u8]) -> Result<Trace, String> {
    parse(bytes, EVENT_LIMIT)
}

#[test]
fn a_version_1_file_reads_as_it_was_written() {
    let trace = read(include_bytes!("../../tests/fixtures/version-1.json")).unwrap();
    let sample = Sample::everything("u");
    assert_eq!((trace.job, trace.tracks), (Some(sample.job), sample.tracks));
    assert_eq!(trace.warnings, [""; 0]);
}

#[test]
fn viewers_see_a_move_as_an_instant_and_load_as_a_counter() {
    let file: serde_json::Value =
        serde_json::from_slice(&Sample::moving(2, &[[1], [0]]).bytes()).unwrap();
    let first = |name: &str| {
        let mut events = file["traceEvents"].as_array().unwrap().iter();
        let event = events.find(|event| event["name"] == name).unwrap();
        (event["ph"].as_str().unwrap(), event["args"].clone())
    };
    assert_eq!(
        first("move"),
        ("i", serde_json::json!({"actor": "u[0]", "array": 0, "bytes": 1000, "to": 0}))
    );
    assert_eq!(
        first("worker 1 load"),
        ("C", serde_json::json!({"actors": 1, "busy_ns": 1_000_000}))
    );
}

#[test]
fn viewers_see_each_gpu_stream_as_one_thread_whose_slices_never_overlap() {
    let sample = Sample::offloading(2, NAME);
    assert_eq!(read(&sample.bytes()).unwrap().tracks, sample.tracks);
    let file: serde_json::Value = serde_json::from_slice(&sample.bytes()).unwrap();
    let events = file["traceEvents"].as_array().unwrap();
    let mut lanes = Vec::new();
    for thread in events.iter().filter(|event| event["name"] == "thread_name") {
        let name = thread["args"]["name"].as_str().unwrap();
        let on_it = events.iter().filter(|e| e["ph"] == "X" && e["tid"] == thread["tid"]);
        assert!(on_it.clone().all(|slice| (slice["cat"] == "gpu") == name.starts_with("gpu")));
        let nanos = |time: &serde_json::Value| event::nanos(&time.to_string()).unwrap();
        let mut slices = Vec::from_iter(on_it.map(|e| (nanos(&e["ts"]), nanos(&e["dur"]))));
        slices.sort_unstable();
        assert!(slices.windows(2).all(|two| two[0].0 + two[0].1 <= two[1].0), "{slices:?}");
        if name.starts_with("gpu") {
            lanes.push(format!("{} {name}: {}", thread["pid"], slices.len()));
        }
    }
    let expected = [
        "1 gpu 0 stream 0: 6",
        "1 gpu 0 stream 1: 1",
        "2 gpu 0 stream 0: 6",
        "2 gpu 0 stream 1: 1",
    ];
    assert_eq!(lanes, expected);
}

#[test]
fn a_file_cut_at_any_byte_keeps_its_whole_events() {
    let sample = Sample::everything(NAME);
    let bytes = sample.bytes();
    // Where each event ends, and whether it is a record.
    let (mut ends, mut offset) = (Vec::new(), 0);
    for line in std::str::from_utf8(&bytes).unwrap().split('\n') {
        if line.starts_with("{\"ph\"") {
            let other = ["imbrex_job", "imbrex_track", "_name\"", "\"ph\":\"e\""];
            let record = !other.iter().any(|word| line.contains(word));
            ends.push((offset + line.trim_end_matches(',').len(), record));
        }
        offset += line.len() + 1;
    }
    let written: Vec<_> = sample.tracks.iter().flat_map(|track| &track.records).collect();
    for cut in 1..bytes.len() - 1 {
        if cut < ends[0].0 {
            assert!(read(&bytes[..cut]).unwrap_err().contains("cut off before"), "at {cut}");
            continue;
        }
        let trace = read(&bytes[..cut]).unwrap();
        assert!(trace.damaged && trace.warnings[0].contains("cut off at line"), "at {cut}");
        let whole = ends.iter().filter(|&&(end, record)| record && end <= cut).count();
        let kept: Vec<_> = trace.tracks.iter().flat_map(|track| &track.records).collect();
        assert_eq!(kept, written[..whole], "at {cut}");
        if ends.iter().any(|&(end, _)| end == cut) {
            assert!(page::render(&Analysis::new(&trace)).contains("is cut off"));
        }
    }
}

#[test]
fn saved_again_it_reads_the_same() {
    let text = String::from_utf8(Sample::everything(NAME).bytes()).unwrap();
    // This sorts the keys, and passes the times through doubles.
    let pretty = format!("{:#}", text.parse::<serde_json::Value>().unwrap());
    let marked = format!("\u{feff}{text}");
    let variants = [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
        text.replace('\n', "\r\n\r\n").into_bytes(),
        text.replace("-9223372036854775808", "-9223372036854776000").into_bytes(),
        text.replace("\"ts\":15000,", "\"ts\":1.5e4,").into_bytes(),
        pretty.into_bytes(),
    ];
    for (position, variant) in variants.iter().enumerate() {
        assert_ne!(variant, text.as_bytes());
        assert_eq!(read(variant), read(text.as_bytes()), "variant {position}");
    }
}

#[test]
fn another_tools_slices_are_kept() {
    let events = r#"{"ph":"M","name":"process_name","pid":"gpu","args":{"name":"Card"}},
        {"ph":"B","name":"outer","pid":"gpu","tid":7,"ts":1},
        {"ph":"X","name":"inner","pid":"gpu","tid":7,"ts":"2.5","dur":1,"args":{"task":[]}},
        {"ph":"E","pid":"gpu","tid":7,"ts":9}, {"ph":"C","name":"heap","ts":3},
        {"ph":"B","name":"open","pid":"gpu","tid":7,"ts":8}"#;
    for text in [
        format!("[{events}]"),
        format!("[{events},"),
        format!(r#"{{"a":[1],"traceEvents":[{events}]}}"#),
    ] {
        let trace = read(text.as_bytes()).unwrap();
        assert!(trace.warnings.last().unwrap().contains("not written by imbrex"));
        let [thread] = &trace.foreign.threads[..] else { panic!("{text}") };
        assert_eq!(thread.label, "Card · thread 7");
        assert_eq!(thread.slices, [(2500, 3500, 1), (1000, 9000, 0), (8000, 9000, 2)]);
    }
}

#[test]
fn damage_and_the_limit_are_reported() {
    let text = String::from_utf8(Sample::everything("u").bytes()).unwrap();
    let warning = |text: &str, limit| parse(text.as_bytes(), limit).unwrap().warnings.join(" ");
    assert!(warning(&text, 10).contains("Only the first 10 events"));
    assert!(warning(&text.repeat(2), 1000).contains("damaged"));
    let odd = warning(&text.replacen("\"ts\":0,", "\"ts\":-1,", 1), 1000);
    assert!(odd.contains("Left out 1 event") && odd.contains("0 wholly and 1 in part"), "{odd}");
}

/// Any record. Small numbers often name something that exists, and the others do not.
fn record() -> impl Strategy<Value = Record> {
    let id = || prop_oneof![4 => 0..4_u32, 1 => any::<u32>()];
    let wide = || prop_oneof![8 => 0..20_u64, 4 => 0..9_000_000_u64, 1 => any::<u64>(), 1 => Just(u64::MAX)];
    let actor =
        (id(), 1..=3_u8, wide()).prop_map(|(array, dims, index)| Actor { array, dims, index });
    let parts = (0..15, [id(), id(), id()], [wide(), wide(), wide()], proptest::option::of(actor));
    (parts, 0..12_usize, any::<i64>()).prop_map(
        |((kind, [task, a, b], [at, other, big], actor), pick, priority)| {
            let (begin, end, message) =
                (at.min(other), at.max(other), MessageId { worker: a, number: b });
            match kind {
                0 => Record::Send {
                    task,
                    at,
                    number: b,
                    to: a,
                    via: Via::ALL[pick % 4],
                    bytes: big,
                    priority,
                },
                1 => Record::Arrive { at, message },
                2 => Record::Take { task, message },
                3 => Record::Idle { begin, end },
                4 => Record::Team { task, core: a, begin, end },
                5 => Record::Span { name: a, begin, end, actor },
                6 => Record::Layout { at, name: a },
                7 if actor.is_some() => {
                    Record::Move { at, actor: actor.unwrap(), to: a, bytes: big }
                }
                8 => Record::Load { at, busy: big, actors: other },
                9 | 10 => Record::Device {
                    device: a,
                    stream: b,
                    stage: Stage::ALL[pick % 3],
                    name: task,
                    begin,
                    end,
                    requests: b,
                    bytes: big,
                },
                _ => Record::Task {
                    task,
                    begin,
                    end,
                    cause: Cause::ALL[pick % 6],
                    name: a,
                    actor,
                    step: big,
                },
            }
        },
    )
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_records_come_back_and_make_a_report(
        records in prop::collection::vec(prop::collection::vec(record(), 0..60), 4),
        full_at in proptest::option::of(0..9_000_000_u64),
        name in ".{0,6}",
    ) {
        let mut sample = Sample::new(2, 2, 1);
        for (track, records) in sample.tracks.iter_mut().zip(records) {
            (track.records, track.names[1], track.arrays[0].name) = (records, name.clone(), name.clone());
        }
        sample.tracks.iter_mut().for_each(|track| track.names[2] = "rearrange".into());
        sample.tracks[1].full_at = full_at;
        let trace = read(&sample.bytes()).unwrap();
        prop_assert_eq!(&trace.tracks, &sample.tracks);
        prop_assert!(trace.warnings.is_empty());
        let analysis = Analysis::new(&trace);
        prop_assert!(analysis.overlap.hidden <= analysis.overlap.in_flight);
        prop_assert!(analysis.path.legs.windows(2).all(|legs| legs[0].end == legs[1].begin));
        prop_assert!(!page::render(&analysis).contains("NaN"));
    }
}
