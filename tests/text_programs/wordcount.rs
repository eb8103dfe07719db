//! `wordcount` against a sorted map.

use crate::run::{Run, run};
use crate::{LAYOUTS, untimed};
use imbrex_kit::words::zipf;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;

fn expected(texts: &[impl AsRef<[u8]>]) -> Value {
    let mut counts = BTreeMap::<&[u8], u64>::new();
    let words = texts.iter().flat_map(|text| text.as_ref().split(|b| b" \t\n\x0c\r".contains(b)));
    words.filter(|word| !word.is_empty()).for_each(|word| *counts.entry(word).or_default() += 1);
    let mut ranked = Vec::from_iter(&counts);
    ranked.sort_by_key(|&(_, count)| Reverse(count));
    let top = ranked.iter().take(10).map(|(word, count)| (String::from_utf8_lossy(word), count));
    let words: u64 = counts.values().sum();
    json!({ "words": words, "distinct": counts.len(), "top": Vec::from_iter(top) })
}

#[track_caller]
fn check(mut program: Run, texts: &[impl AsRef<[u8]>], case: &str) {
    let folder = tempfile::tempdir().unwrap();
    for (k, text) in texts.iter().enumerate() {
        let path = folder.path().join(format!("text {k}"));
        fs::write(&path, text).unwrap();
        program = program.flag("--input", path);
    }
    assert!(untimed(program.json()) == expected(texts), "{case}");
}

/// Files of very different sizes, none of which ends in white space.
fn skewed() -> [Vec<u8>; 5] {
    [20_000, 0, 1, 1500, 40].map(|words| {
        let mut text = Vec::new();
        zipf(words as u64, words, &mut text);
        text.trim_ascii_end().to_vec()
    })
}

#[test]
fn every_form_and_layout_gives_the_same_counts() {
    let forms = ["--mode coupled", "--mode decoupled --combine 500", "--share 0.4 --combine 90"];
    let texts = skewed();
    for (layout, form) in LAYOUTS.iter().flat_map(|layout| forms.map(|form| (layout, form))) {
        let program = run(&format!("wordcount {form} --block 3001")).with(layout);
        check(program, &texts, &format!("{layout} {form}"));
    }
}

#[test]
fn words_are_bytes() {
    let texts: [&[u8]; 4] = [
        b"\xef\xbb\xbfa a\x0ba\ta\x0cA\r\na\0 a\0\0 \0 \xff \xfe \xff \xc2\xa0 \"\\ a",
        b"a fifteen-letters fifteen-letters! fifteen-letters? fifteen-letters!",
        b" \n\n",
        b"\xfe",
    ];
    for block in [1, 5, 4096] {
        let program = run(&format!("wordcount --block {block}")).with("RANKS=3 WORKERS=1");
        check(program, &texts, &format!("blocks of {block}"));
    }
    check(run("wordcount"), &[b""], "no words");
}

#[test]
fn a_word_may_outgrow_blocks_and_the_stream() {
    let word = "w".repeat(4_300_000);
    check(run("wordcount").with("RANKS=2 WORKERS=1"), &[format!("a {word} b"), word], "huge");
}

#[test]
fn one_flag_takes_several_files() {
    let texts = ["Cargo.toml", "README.md", "Cargo.toml"].map(|name| fs::read(name).unwrap());
    let json = run("wordcount --input Cargo.toml README.md Cargo.toml --mode coupled").json();
    assert_eq!(untimed(json), expected(&texts));
}

#[test]
#[cfg(unix)]
fn a_pipe_is_read_to_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let (pipe, [text, ..]) = (folder.path().join("pipe"), skewed());
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let (expected, program) = (expected(&[&text]), run("wordcount --block 5000"));
    let program = program.flag("--input", &pipe).with("RANKS=2 WORKERS=2");
    std::thread::spawn(move || fs::write(pipe, text));
    assert_eq!(untimed(program.json()), expected);
}

#[test]
fn with_no_arguments_a_skewed_text_is_counted() {
    let json = run("wordcount").json();
    assert_eq!(json["words"], 8 << 20);
    let counts = [0, 9].map(|place| json["top"][place][1].as_u64().unwrap());
    assert!(counts[0] > 5 * counts[1] && json["distinct"].as_u64().unwrap() > 100_000, "{json}");
}

#[test]
fn bytes_that_are_not_the_text_get_a_warning() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (bytes, advice) in [(b"\x1f\x8b a", "gunzip"), (b"\xff\xfe a", "UTF-8")] {
        fs::write(&file, bytes).unwrap();
        let ended = run("wordcount --json").flag("--input", file.path()).end();
        assert!(ended.json()["words"] == 2 && ended.stderr.contains(advice), "{ended}");
    }
}

#[test]
fn bad_input_is_refused() {
    run("wordcount --input README.md no-such-text").refuses("no-such-text: no such file");
    run("wordcount --input src").refuses("this is a folder");
    for flags in ["--input", "--mode both", "--share 0", "--share 1", "--share nan", "--block 0"] {
        run(&format!("wordcount {flags}")).refuses(flags.split(' ').next().unwrap());
    }
    assert!(run("wordcount --help").succeeds().contains("byte-order mark"));
}

#[test]
#[cfg(feature = "mpi")]
fn mpirun_gives_the_same_counts() {
    for (ranks, form) in [(2, "--mode coupled"), (3, "--share 1/3 --combine 2000")] {
        let program = crate::run::mpirun(ranks, &format!("wordcount {form} --block 9000"));
        check(program, &skewed(), form);
    }
}
