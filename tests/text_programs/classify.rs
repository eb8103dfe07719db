//! `classify` against naive Bayes as a textbook has it.

use crate::run::{Run, run};
use crate::{LAYOUTS, untimed};
use imbrex_kit::events::{Event, generate};
use serde_json::{Value, json};
use std::fs;
use tempfile::NamedTempFile;

const TRAIN: usize = 100;

fn events(count: u64) -> Vec<Event> {
    (0..count).map(|k| generate(7, k)).collect()
}

fn expected(events: &[Event]) -> Value {
    let classes = [0.0, 1.0].map(|label| {
        let own = Vec::from_iter(events[..TRAIN].iter().filter(|event| event[0] == label));
        let mean = |k: usize, power| {
            own.iter().map(|event| f64::from(event[k]).powi(power)).sum::<f64>() / own.len() as f64
        };
        let bells = (1..29).map(|k| (k, mean(k, 1), mean(k, 2) - mean(k, 1).powi(2)));
        (own.len() as f64, Vec::from_iter(bells))
    });
    let is_signal = |event: &Event| {
        let density = |&(k, mean, variance): &(usize, f64, f64)| {
            (-(f64::from(event[k]) - mean).powi(2) / (2.0 * variance)).exp() / variance.sqrt()
        };
        let odds = classes.each_ref().map(|(n, all)| n * all.iter().map(density).product::<f64>());
        odds[1] > odds[0]
    };
    let signal = events.iter().filter(|event| is_signal(event)).count();
    let right = events.iter().filter(|event| is_signal(event) == (event[0] == 1.0)).count();
    let accuracy = right as f64 / events.len() as f64;
    assert!((0.75..0.99).contains(&accuracy), "the events are too hard or too easy: {accuracy}");
    json!({ "events": events.len(), "signal": signal, "accuracy": accuracy, "trained_on": TRAIN })
}

/// Both results pass through text, which may change a number's last bit.
#[track_caller]
fn check(program: Run, events: &[Event], case: &str) {
    let expected: Value = serde_json::from_str(&expected(events).to_string()).unwrap();
    assert_eq!(untimed(program.flag("--train", TRAIN.to_string()).json()), expected, "{case}");
}

fn csv(events: &[Event]) -> String {
    events.iter().map(|event| event.map(|value| format!("{value:?}")).join(",") + "\n").collect()
}

fn saved(text: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

#[test]
fn a_guess_at_the_label_gets_a_warning() {
    for (first, is_guess) in [("flag", true), ("Label", false)] {
        let file = saved(format!("{first}{}\n{}", ",x".repeat(28), csv(&events(200))));
        let ended = run("classify --json").flag("--input", file.path()).end();
        assert_eq!(ended.json()["events"], 200);
        assert_eq!(ended.stderr.contains("\"flag\" is taken for the label"), is_guess, "{ended}");
    }
}

#[test]
fn every_layout_gives_the_same_verdicts() {
    let (few, many) = (events(600), events(3500));
    let file = saved(csv(&few));
    for (layout, share) in LAYOUTS.iter().flat_map(|it| [(it, ""), (it, "--share 40%")]) {
        let program = |flags| run(&format!("classify {flags} {share}")).with(layout);
        check(program("--block 4000").flag("--input", file.path()), &few, layout);
        check(program("--events 3500 --seed 7"), &many, layout);
    }
}

#[test]
fn files_as_people_save_them_read_alike() {
    let events = events(150);
    let plain = csv(&events);
    let names = String::from_iter((1..29).map(|k| format!(",x{k}")));
    let headed = format!("Label{names}\n{plain}");
    let each = |change: &dyn Fn(&str) -> String| String::from_iter(headed.lines().map(change));
    let counted = Vec::from_iter((0..29).map(|k| k.to_string())).join(",");
    let texts = [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        format!("\u{feff}{}", headed.replace('\n', "\r").trim_end()),
        format!("Run 12, 2024\n\n# by detector\n{headed}\n,,,\n \n"),
        format!("{counted}\n{plain}"),
        format!("{headed}\u{feff}Label{names}\n"),
        headed.replace(',', ";").replace('.', ","),
        plain.replace(',', "\t").replace('.', ","),
        plain.replace(',', "   "),
        plain.replace(',', " , ").replace('\n', ",\n\n"),
        each(&|row| format!("\"{}\"\n", row.replace(',', "\",\"").replace('.', ","))),
        each(&|row| format!("{},{row}\n", if row.starts_with('L') { "" } else { "1" })),
        each(&|row| format!("{row},remark\n")),
        each(&|row| row.split_once(',').map(|(label, rest)| format!("{rest},{label}\n")).unwrap()),
    ];
    let wide = format!("\u{feff}{headed}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (k, text) in texts.map(String::into_bytes).into_iter().chain([wide]).enumerate() {
        let (file, program) = (saved(text), run("classify --block 999").with("WORKERS=2"));
        check(program.flag("--input", file.path()), &events, &format!("text {k}"));
    }
}

#[test]
fn a_bad_row_is_named_with_its_line() {
    let plain = csv(&events(200));
    let zeros = ",0".repeat(27);
    for (line, row, cause) in [
        (1, format!("1,x{zeros}"), "column 2 is `x`"),
        (1, format!("1{zeros}"), "an event has 29 values"),
        (7, format!("2,0{zeros}"), "column 1 is `2`"),
        (90, format!("#N/A,0{zeros}"), "column 1 is `#N/A`"),
        (120, format!("1,{zeros}"), "column 2 is blank"),
        (150, format!("1{zeros},nan"), "column 29 is `nan`"),
        (180, format!("1,\"1,234\"{zeros}"), "column 2 is `1,234`"),
        (200, format!("1,\"0{zeros}"), "an event has 29 values"),
    ] {
        let mut rows = Vec::from_iter(plain.lines());
        rows[line - 1] = &row;
        let file = saved(rows.join("\r\n"));
        let program = run("classify --train 20 --block 2000").with("RANKS=2 WORKERS=1");
        program.flag("--input", file.path()).refuses(&format!("line {line}: {cause}"));
    }
}

/// The driver learns from the start of the file, and only a sensor gets as far as this row.
fn refuses_a_late_row(program: Run) {
    let file = saved(csv(&events(1500)) + "\nthe end\n");
    program.flag("--input", file.path()).refuses("line 1502: an event has 29 values");
}

#[test]
fn other_bad_input_is_refused() {
    refuses_a_late_row(run("classify --train 50").with("RANKS=3 WORKERS=1"));
    let signal = Vec::from_iter(events(20).into_iter().filter(|event| event[0] == 1.0));
    for (text, cause) in [
        (&b""[..], "there is no event"),
        (b"\x1f\x8b\x08", "gunzip"),
        (csv(&signal).as_bytes(), "all have one label"),
    ] {
        run("classify").flag("--input", saved(text).path()).refuses(cause);
    }
    run("classify --input no-such-events.csv").refuses("no such file");
    run("classify --input src").refuses("this is a folder");
    run("classify --events 0").refuses("--events");
    run("classify --train -1").refuses("--train");
}

#[test]
#[cfg(feature = "mpi")]
fn mpirun_gives_the_same_verdicts() {
    use crate::run::mpirun;
    let events = events(600);
    let file = saved(csv(&events));
    let program = mpirun(3, "classify --share 1/3 --block 4000").flag("--input", file.path());
    check(program, &events, "3 ranks");
    refuses_a_late_row(mpirun(2, "classify --train 50"));
}
