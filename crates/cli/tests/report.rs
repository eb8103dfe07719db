//! `imbrex report` as a user runs it.

mod common;

// Generated kernels name their support as `::imbrex::gpu`.
extern crate self as imbrex;
use imbrex_gpu as gpu;

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use common::{MS, Sample, US};
use imbrex_device::{Device, TestDevice, TestSpec};
use imbrex_gpu::Offload;
use imbrex_runtime::{Actor, Builder, Cx, Flow, Result, Shape, Site, Step, kind};
use serde_json::{Value, json};

fn command(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_imbrex"));
    command.current_dir(folder).args(args);
    command
}

fn imbrex(folder: &Path, args: &[&str]) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } = command(folder, args).output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

/// The figures, the page and the warnings for a trace.
fn report(trace: &[u8]) -> (Value, String, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t"), trace).unwrap();
    let (status, out, err) = imbrex(folder.path(), &["report", "t", "--html", "p", "--json"]);
    assert_eq!(status, Some(0), "{err}");
    (out.parse().unwrap(), fs::read_to_string(folder.path().join("p")).unwrap(), err)
}

fn plot_data(page: &str) -> Value {
    page.split_once("id=\"data\">").unwrap().1.split_once("</script>").unwrap().0.parse().unwrap()
}

fn sum(values: &Value) -> u64 {
    values.as_array().unwrap().iter().map(|value| value.as_u64().unwrap()).sum()
}

#[test]
fn it_gives_the_figures_and_the_page() {
    let trace = Sample::ring(3, 2, 5, MS, 4 * MS).bytes();
    let (figures, page, warnings) = report(&trace);
    assert_eq!(figures["overlap"], 0.25);
    assert_eq!((&figures["messages"], &figures["bytes"]), (&12.into(), &48_000.into()));
    assert_eq!((&figures["complete"], &figures["basis"]), (&true.into(), &"simulated".into()));
    assert!(page.contains("2 actors per core is too few") && warnings.is_empty());
    let data = plot_data(&page);
    assert_eq!(data["matrix"]["messages"], json!([0, 4, 0, 0, 0, 4, 4, 0, 0]));
    assert_eq!(
        (sum(&data["injection"]), &data["injection"][12_000 / 22]),
        (48_000, &12_000.into())
    );
    assert_eq!(report(&trace).1, page);
    assert_eq!(report(&Sample::everything("u").bytes()).0["basis"], "measured on an emulated link");
    assert_eq!(report(&Sample::ring(1, 2, 5, MS, 0).bytes()).0["overlap"], 0.0);
}

#[test]
fn it_prints_help_and_a_summary_even_to_a_closed_pipe() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let summary = ["report", "version-1.json"];
    for (args, expected) in
        [(&[][..], "Usage"), (&["report", "--help"], "--html"), (&summary, "too few")]
    {
        let (status, out, _) = imbrex(&folder, args);
        assert!(status == Some(0) && out.contains(expected), "{args:?}: {out}");
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed = command(&folder, args).stdout(writer).output().unwrap();
        assert!(closed.status.success() && closed.stderr.is_empty(), "{closed:?}");
    }
}

#[test]
fn cut_off_and_foreign_files_are_shown_with_a_warning() {
    let whole = Sample::ring(4, 2, 5, MS, 4 * MS).bytes();
    let (figures, page, warnings) = report(&whole[..whole.len() * 2 / 3]);
    assert!(warnings.contains("is cut off") && page.contains("lacks 1 wholly and 1 in part"));
    assert_eq!((&figures["complete"], &figures["overlap"]), (&false.into(), &0.25.into()));
    let (figures, page, warnings) = report(br#"[{"ph":"X","name":"paint","ts":5,"dur":2}]"#);
    assert!(warnings.contains("not written by imbrex") && page.contains("\"paint\""));
    assert_eq!((&figures["foreign"], &figures["seconds"]), (&true.into(), &2e-6.into()));
}

#[test]
fn bad_input_names_the_cause_and_spoils_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let good = String::from_utf8(Sample::everything("u").bytes()).unwrap();
    let newer = good.replace("\"version\":1", "\"version\":2");
    let files: [(_, &[u8]); 7] = [
        ("good", good.as_bytes()),
        ("newer", newer.as_bytes()),
        ("empty", b""),
        ("packed", b"\x1f\x8b\x08\0"),
        ("table", b"a,b\n1,2\n"),
        ("object", b"{\"seconds\": 1}"),
        ("list", b"[1, {\"a\": 2}]"),
    ];
    files.iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
    fs::hard_link(folder.join("good"), folder.join("alias")).unwrap();
    for (trace, out, cause) in [
        ("newer", "p", "version 2"),
        ("empty", "p", "is empty"),
        ("packed", "p", "gunzip"),
        ("table", "good", "not JSON"),
        ("object", "p", "no trace events"),
        ("list", "p", "no trace events"),
        (".", "p", "directory"),
        ("absent", "p", "cannot open"),
        ("good", "./good", "the trace itself"),
        ("good", "alias", "the trace itself"),
        ("good", ".", "directory"),
        ("good", "no/p", "does not exist"),
    ] {
        let (status, printed, error) = imbrex(folder, &["report", trace, "--html", out, "--json"]);
        assert!(
            status == Some(2) && printed.is_empty() && error.contains(cause),
            "{trace}: {error}"
        );
    }
    assert!(!folder.join("p").exists());
    assert_eq!(fs::read_to_string(folder.join("good")).unwrap(), good);
}

#[test]
fn the_page_stays_small_and_loses_no_task_or_byte() {
    let (figures, page, _) = report(&Sample::ring(3000, 2, 3, MS, 4 * MS).bytes());
    let data = plot_data(&page);
    assert!(page.len() < 2_000_000, "{}", page.len());
    assert!(data["timeline"]["lanes"].as_array().unwrap().len() <= 65);
    assert_eq!(sum(&data["matrix"]["bytes"]), figures["bytes"]);

    let (figures, page, _) = report(&Sample::ring(2, 50, 1000, 20 * US, US).bytes());
    assert!(page.len() < 2_000_000, "{}", page.len());
    let data = plot_data(&page);
    let cores = &data["timeline"]["lanes"].as_array().unwrap()[1..];
    let blocks = cores.iter().flat_map(|lane| lane["blocks"].as_array().unwrap());
    assert_eq!(blocks.map(|block| block[5].as_u64().unwrap()).sum::<u64>(), figures["tasks"]);
}

#[test]
fn migrations_and_load_are_shown() {
    let trace = Sample::moving(2, &[[0, 0, 0, 0], [0, 1, 1, 1], [0, 0, 1, 1]]).bytes();
    let (figures, page, _) = report(&trace);
    for (key, expected) in [
        ("migrations", json!(4)),
        ("migrated_bytes", json!(4000)),
        ("syncs", json!(3)),
        ("imbalance", json!(1.5)),
        ("sync_seconds", json!({"rearrange": 0.003, "checkpoint": 0.0, "restore": 0.0})),
    ] {
        assert_eq!(figures[key], expected, "{key}");
    }
    let data = plot_data(&page);
    let columns = data["load"]["columns"].as_array().unwrap();
    let each = |key: &str| Value::from_iter(columns.iter().map(|column| column[key].clone()));
    assert_eq!(each("loads"), json!([[4 * MS, 0], [MS, 3 * MS], [2 * MS, 2 * MS]]));
    assert_eq!([each("imbalance"), each("moves")], [json!([2.0, 1.5, 1.0]), json!([3, 1, 0])]);
    assert_eq!(data["moves"]["bytes"], json!([0, 3000, 1000, 0]));
    assert!(page.contains("<td>u[1]</td><td>0, 1</td><td>2</td><td>3.00 ms</td><td>50%</td>"));

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t"), trace).unwrap();
    let (_, summary, _) = imbrex(folder.path(), &["report", "t"]);
    assert!(summary.contains("4  4.00 kB moved; imbalance 1.50× over 3 syncs"), "{summary}");
    let (figures, page, _) = report(&Sample::ring(2, 2, 2, MS, MS).bytes());
    assert!(figures["migrations"] == 0 && !page.contains("Migrations"));
}

#[test]
fn many_ranks_and_syncs_are_grouped_and_lose_no_move() {
    let (figures, page, _) = report(&Sample::moving(70, &[[0, 69], [69, 0]]).bytes());
    let data = plot_data(&page);
    assert_eq!([&data["load"]["rows"][0], &data["load"]["rows"][23]], ["ranks 0–2", "rank 69"]);
    let loads = &data["load"]["columns"][0]["loads"];
    assert_eq!([&loads[0], &loads[23]], [MS / 3, MS]);
    assert_eq!(sum(&data["moves"]["bytes"]), figures["migrated_bytes"]);

    let rounds = Vec::from_iter((0..450).map(|round| [round % 2]));
    let data = plot_data(&report(&Sample::moving(2, &rounds).bytes()).1);
    let columns = data["load"]["columns"].as_array().unwrap();
    let moves = Value::from_iter(columns.iter().map(|column| column["moves"].clone()));
    assert_eq!((columns.len(), sum(&moves)), (150, 449));
}

#[test]
fn gpu_streams_get_lanes_and_kernels_a_table() {
    let trace = Sample::offloading(2, "<b>").bytes();
    let (figures, page, warnings) = report(&trace);
    assert_eq!((&figures["gpu_use"], &*warnings), (&0.6.into(), ""));
    let longest = json!({
        "name": "<b>", "batches": 4, "requests": 20, "bytes_in": 16_000, "bytes_out": 4000,
        "copy_in_seconds": 0.004, "kernel_seconds": 0.004, "copy_out_seconds": 0.004,
    });
    assert_eq!(figures["gpu_kernels"][0], longest);
    assert!(page.contains("<td>&#60;b&#62;</td><td>4</td><td>20</td><td>4.00 ms</td>"));
    let lanes = |page: &str| {
        let data = plot_data(page);
        let lanes = data["timeline"]["lanes"].as_array().unwrap().iter();
        let lanes = lanes.filter(|lane| lane["label"].as_str().unwrap().contains("gpu"));
        Vec::from_iter(lanes.map(|l| (l["label"].clone(), l["blocks"].as_array().unwrap().len())))
    };
    let second = [("rank 1 · gpu 0 · stream 0".into(), 6), ("rank 1 · gpu 0 · stream 1".into(), 1)];
    assert_eq!(lanes(&page)[2..], second);

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t"), trace).unwrap();
    let (_, summary, _) = imbrex(folder.path(), &["report", "t"]);
    let words = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("GPU use 60% of the run, for 22 requests"), "{summary}");
    assert!(words.contains("relax 2 2 0 ns 4.00 ms 0 ns 0 B 0 B"), "{summary}");

    let many = lanes(&report(&Sample::offloading(48, "k").bytes()).1);
    assert_eq!((many.len(), &many[1].0), (16, &"rank 3 · gpu 0 …".into()));
    let (figures, page, _) = report(&Sample::ring(2, 2, 2, MS, MS).bytes());
    assert!(figures["gpu_kernels"] == json!([]) && !page.contains("GPU work"));
}

#[gpu::kernel]
fn double(i: usize, values: &[u32], #[write_only] out: &mut u32) {
    *out = 2 * values[i];
}

struct Doubler;

impl Actor for Doubler {
    type Init = ();

    fn new((): (), _: &Site) -> Result<Self> {
        Ok(Self)
    }
}

impl Step for Doubler {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let (values, mut out) = (vec![21; 25_000], vec![0; 25_000]);
        cx.offload(double(values.len(), &values, &mut out)).await?;
        assert_eq!(out[24_999], 42);
        Ok(Flow::Done)
    }
}

#[test]
fn a_real_run_on_the_test_device_shows_every_request() {
    if let Err(why) = TestDevice::new(&TestSpec::default(), None).can_compile() {
        return eprintln!("skipped: {why}");
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t");
    let job = Builder::new().register(kind::<Doubler>("doubler", 1).steps()).trace(&path);
    let job = job.offload("device").devices("test").kernel_cache(folder.path());
    let outcome = job.ranks(1).workers(2).drive(|rt| {
        rt.spawn::<Doubler>("doublers", Shape::line(6), ())?;
        rt.run()
    });
    outcome.unwrap();
    let (figures, page, warnings) = report(&fs::read(path).unwrap());
    assert!(warnings.is_empty() && page.contains("rank 0 · gpu 0 · stream "), "{warnings}");
    let [kernel] = &figures["gpu_kernels"].as_array().unwrap()[..] else { panic!("{figures}") };
    assert_eq!((&kernel["name"], &kernel["requests"]), (&"double".into(), &6.into()));
    // Each call's arguments and status travel too.
    for key in ["bytes_in", "bytes_out"] {
        assert!((600_000..610_000).contains(&kernel[key].as_u64().unwrap()), "{kernel}");
    }
    assert!(figures["gpu_use"].as_f64().unwrap() > 0.0);
    let (status, _, warning) = imbrex(folder.path(), &["predict", "t"]);
    assert!(status == Some(0) && warning.contains("6 requests to a GPU"), "{warning}");
}
