//! The lossless codecs against python-blosc, with the same data, settings and threads.

use clap::Parser;
use imbrex_codec::{Codec, Framing, Shuffle, Type};
use imbrex_core::Bytes;
use imbrex_kit::bench::{self, Plan, Rounds, Scores, Table, Target, Unit};
use imbrex_kit::python::{self, Python};
use imbrex_kit::{fields, program};
use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};
use std::time::Instant;

const CHUNK: usize = 1 << 20;
const COLUMNS: usize = 2048;
/// Each codec, and the MiB that it gets. The slow ones get less.
const CODECS: [(&str, usize); 5] =
    [("lz4", 64), ("lz4:bitshuffle", 64), ("zstd", 16), ("zstd:bitshuffle", 16), ("zlib", 4)];

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Times compressing a whole field on all cores, and chunk by chunk on one, beside python-blosc.
///
/// A missed target is shown in the table. The exit status is 1 only if a run fails.
#[derive(Parser)]
#[command(name = "codec", bin_name = "cargo bench --bench codec --")]
struct Flags {
    #[command(flatten)]
    plan: Plan,
}

/// One row of the table.
struct Case<'a> {
    codec: Codec,
    data: &'a [u8],
    /// A file that starts with `data`.
    path: &'a Path,
    /// The data in chunks, or `None` to compress it in one call on all cores.
    chunks: Option<&'a [Bytes]>,
}

impl Case<'_> {
    /// The seconds taken and the bytes stored.
    fn run(&self) -> Outcome<(f64, usize)> {
        let start = Instant::now();
        let encode = |chunk: &Bytes| {
            imbrex_codec::encode(self.codec, Framing::Blosc, Type::F64, &[CHUNK / 8], chunk.clone())
                .map(|encoded| encoded.len())
        };
        let stored = match self.chunks {
            Some(chunks) => chunks.iter().map(encode).sum::<Result<_, _>>()?,
            None => imbrex_codec::compress(self.codec, 8, self.data, bench::cores())?.len(),
        };
        Ok((start.elapsed().as_secs_f64(), stored))
    }
}

/// `baseline.py`, which stays running so that the two can take turns.
struct Baseline {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Baseline {
    fn start(python: &Python) -> Outcome<Self> {
        let mut command = python.command();
        command.args(["-c", include_str!("baseline.py")]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self { child, answers })
    }

    fn run(&mut self, case: &Case) -> Outcome<(f64, usize)> {
        let Codec::Blosc { compressor, shuffle, level } = case.codec else {
            return Err(format!("python-blosc has no {}", case.codec).into());
        };
        let shuffle =
            [Shuffle::None, Shuffle::Byte, Shuffle::Bit].iter().position(|it| *it == shuffle);
        let (piece, threads) =
            if case.chunks.is_some() { (CHUNK, 1) } else { (case.data.len(), bench::cores()) };
        let request = serde_json::json!({
            "path": case.path,
            "length": case.data.len(),
            "piece": piece,
            "compressor": format!("{compressor:?}").to_lowercase(),
            "shuffle": shuffle,
            "level": level,
            "threads": threads,
        });
        writeln!(self.child.stdin.as_mut().expect("it is piped"), "{request}")?;
        let mut answer = String::new();
        if self.answers.read_line(&mut answer)? == 0 {
            return Err("python-blosc's script ended early".into());
        }
        Ok(serde_json::from_str(&answer)?)
    }
}

impl Drop for Baseline {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        let _ = self.child.wait();
    }
}

fn compare(plan: &Plan) -> Outcome<()> {
    let all = fields::ALL.map(|(name, generate)| (name, (name, generate)));
    let chosen: Vec<_> = plan.choose(&all).collect();
    let python = python::find("The comparison with python-blosc", &["blosc"]);
    let mut baseline = python.as_ref().map(Baseline::start).transpose()?;
    let folder = tempfile::tempdir()?;
    let mut scores = Scores::default();
    let mut sizes = Table::new(["Stored ÷ raw", "imbrex", "python-blosc"]);
    for (field, generate) in chosen {
        let values = generate(plan.sized(64, 2) * CHUNK / 8 / COLUMNS, COLUMNS, 1);
        let (data, path) = (bytemuck::cast_slice::<f64, u8>(&values), &folder.path().join(field));
        std::fs::write(path, data)?;
        // Writing it back later would disturb the timings.
        std::fs::File::open(path)?.sync_all()?;
        let chunks: Vec<_> = data.chunks(CHUNK).map(Bytes::copy_of).collect();
        for (codec, count) in CODECS {
            let (codec, count) = (codec.parse()?, count.min(chunks.len()));
            let data = &data[..count * CHUNK];
            let whole = format!("whole, {} threads", bench::cores());
            for (how, chunks) in [(&*whole, None), ("1 MiB chunks", Some(&chunks[..count]))] {
                let (name, case) =
                    (format!("{field}, {codec}, {how}"), Case { codec, data, path, chunks });
                let mut rounds = Rounds::new(1 + usize::from(baseline.is_some()));
                for _ in 0..plan.repeats(5) {
                    rounds.play(|contender| {
                        let result = match &mut baseline {
                            Some(baseline) if contender == 1 => baseline.run(&case),
                            _ => case.run(),
                        };
                        result
                            .unwrap_or_else(|cause| program::fail(format_args!("{name}: {cause}")))
                    });
                }
                let len = data.len() as f64;
                let rate = |contender| rounds.samples(contender, |(seconds, _)| len / seconds);
                if baseline.is_none() {
                    scores.value(&name, Unit::BytesPerSecond, rate(0).median(), Target::None);
                    continue;
                }
                let theirs = ("python-blosc", &rate(1));
                scores.ratio(&name, Unit::BytesPerSecond, &rate(0), theirs, Target::AtLeast(0.9));
                if chunks.is_none() {
                    let ratio = |who| format!("{:.3}", rounds.results(who)[0].1 as f64 / len);
                    sizes.row([format!("{field}, {codec}"), ratio(0), ratio(1)]);
                }
            }
        }
    }
    plan.heading("Compressing f64 at level 1");
    if !sizes.is_empty() {
        program::line(sizes);
    }
    program::line(scores);
    Ok(())
}

fn main() {
    if let Err(cause) = compare(&Flags::parse().plan) {
        program::fail(cause);
    }
}
