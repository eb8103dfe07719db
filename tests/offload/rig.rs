//! Runs scripts in actors, on the test device and on a GPU if there is one.

use futures::future::{FutureExt, LocalBoxFuture};
use imbrex::gpu::testing::{Device, Tally, TestDevice, TestSpec, with_devices};
use imbrex::gpu::{self, ErrorKind, Ran};
use imbrex::{Actor, Builder, Cx, Flow, Handle, Result, Runtime, Shape, Site, Step, kind};
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::{Duration, Instant};
use std::{env, thread};

/// What counts as a hang.
const DEADLINE: Duration = Duration::from_secs(60);
/// Tells a process that [`alone`] started it, and holds its parent's cache folder.
const CHILD: &str = "OFFLOAD_TEST_CHILD";

/// The devices that a test runs on.
#[derive(Clone)]
pub(crate) struct Rig {
    /// Empty for the GPU.
    pub(crate) devices: Vec<Arc<TestDevice>>,
    notes: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    /// Test devices, if there is a compiler for them.
    pub(crate) fn test(spec: &str) -> Option<Self> {
        static SAID: Once = Once::new();
        let spec: TestSpec = spec.parse().unwrap();
        let devices = (0..spec.count).map(|_| TestDevice::new(&spec, Some(cache().into())));
        let rig = Self { devices: devices.collect(), notes: Arc::default() };
        let found = rig.device().can_compile();
        found.map_err(|why| SAID.call_once(|| skipped("the test device", why))).ok().map(|()| rig)
    }

    /// For jobs that choose their devices by their settings.
    pub(crate) fn without_devices() -> Self {
        Self { devices: Vec::new(), notes: Arc::default() }
    }

    /// The GPU, if there is one. With `REQUIRE_GPU=1` there must be.
    pub(crate) fn gpu() -> Option<Self> {
        static FOUND: OnceLock<Result<(), String>> = OnceLock::new();
        let rig = Self::without_devices();
        let found = FOUND.get_or_init(|| {
            let opened = rig.play(1, async |cx, _| Ok(gpu::device(cx).map(drop)?));
            opened.map(drop).map_err(|why| why.to_string()).inspect_err(|why| skipped("a GPU", why))
        });
        if let (Err(why), Ok("1")) = (found, env::var("REQUIRE_GPU").as_deref()) {
            panic!("REQUIRE_GPU is set, but: {why}");
        }
        found.is_ok().then_some(rig)
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.devices.is_empty()
    }

    /// The first test device.
    pub(crate) fn device(&self) -> &Arc<TestDevice> {
        &self.devices[0]
    }

    pub(crate) fn tally(&self) -> Tally {
        self.device().tally()
    }

    /// One worker, which sends every call to the device.
    pub(crate) fn builder(&self) -> Builder {
        let builder = plain().offload("device");
        match self.is_gpu() {
            true => builder.devices("0").device_memory("512MiB"),
            false => with_devices(builder, self.devices.clone()),
        }
    }

    /// Runs `script` in each of a line of actors. Returns the messages that each of them got.
    pub(crate) fn play(
        &self,
        actors: usize,
        script: impl AsyncFn(&Cx<Player>, &Rig) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Vec<Vec<Done>>> {
        self.play_in(self.builder(), actors, script)
    }

    /// The same in another job.
    pub(crate) fn play_in(
        &self,
        builder: Builder,
        actors: usize,
        script: impl AsyncFn(&Cx<Player>, &Rig) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Vec<Vec<Done>>> {
        step_all(self.cast(builder, script), actors)
    }

    /// Registers [`Player`], with `script` as its step.
    pub(crate) fn cast(
        &self,
        builder: Builder,
        script: impl AsyncFn(&Cx<Player>, &Rig) -> Result<()> + Send + Sync + 'static,
    ) -> Builder {
        let player = kind::<Player>("player", 1).steps().handles::<Done>();
        let builder = builder.register(player.handles::<Report>().handles::<PlayNow>());
        builder.provide(Arc::new(Part(Box::new(script), self.clone())))
    }

    /// Adds to a list that all actors and threads of the test share.
    pub(crate) fn note(&self, what: impl ToString) {
        self.notes.lock().unwrap().push(what.to_string());
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        self.notes.lock().unwrap().clone()
    }
}

/// One worker, and no choice of device.
pub(crate) fn plain() -> Builder {
    Builder::new().ranks(1).workers(1).spread(1).kernel_cache(cache())
}

fn step_all(builder: Builder, actors: usize) -> Result<Vec<Vec<Done>>> {
    let driver = |rt: &Runtime| {
        let players = rt.spawn::<Player>("players", Shape::line(actors), ())?;
        assert_eq!(rt.run()?, Flow::Done);
        rt.gather(players, Report)
    };
    builder.drive(driver).map(Option::unwrap)
}

/// Where compiled kernels are kept. The binary may be far from the folder that it was built in.
pub(crate) fn cache() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| match (env::var_os(CHILD), Path::new(env!("CARGO_TARGET_TMPDIR"))) {
        (Some(parents), _) => parents.into(),
        (None, built_in) if built_in.is_dir() => built_in.join("kernels"),
        (None, _) => tempfile::tempdir().unwrap().keep(),
    })
}

/// Says so past the test runner's capture.
pub(crate) fn skipped(what: &str, why: impl std::fmt::Display) {
    let _ =
        std::io::stderr().write_all(format!("skipped all that needs {what}: {why}\n").as_bytes());
}

type Body = fn(&Rig) -> Result<()>;

/// Runs `body` on a test device whose streams overtake each other, and then on the GPU.
pub(crate) fn on_each(body: Body) {
    on_test("jitter=50us", body);
    on_gpu(body);
}

pub(crate) fn on_test(spec: &str, body: Body) {
    Rig::test(spec).into_iter().for_each(|rig| in_time(move || body(&rig)));
}

pub(crate) fn on_gpu(body: Body) {
    Rig::gpu().into_iter().for_each(|rig| in_time(move || body(&rig)));
}

/// Fails the test if `body` fails or hangs.
pub(crate) fn in_time(body: impl FnOnce() -> Result<()> + Send + 'static) {
    let (done, outcome) = mpsc::channel();
    thread::spawn(move || done.send(body()));
    match outcome.recv_timeout(DEADLINE) {
        Ok(outcome) => outcome.unwrap_or_else(|error| panic!("{error}")),
        Err(RecvTimeoutError::Timeout) => panic!("the test hangs"),
        Err(RecvTimeoutError::Disconnected) => panic!("the test panicked"),
    }
}

/// Must come first in its test. Returns what runs `main` in a new process, with some variables set.
pub(crate) fn alone(main: fn() -> Result<()>) -> impl Fn(&[(&str, &str)]) -> Output {
    const BEGUN: &str = "the program has begun";
    if env::var_os(CHILD).is_some() {
        println!("{BEGUN}");
        in_time(move || {
            let code = main().map_or_else(|error| error.report(), |()| ExitCode::SUCCESS);
            std::process::exit((0..=u8::MAX).find(|&n| code == n.into()).unwrap().into())
        });
    }
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    move |variables| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", &test, "--nocapture", "--quiet"]).env(CHILD, cache());
        let output = command.envs(variables.iter().copied()).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(BEGUN), "{output:?}");
        output
    }
}

/// Lets the worker run other actors until `happened`.
pub(crate) async fn until(cx: &Cx<Player>, happened: impl Fn() -> bool) {
    let began = Instant::now();
    while !happened() {
        assert!(began.elapsed() < DEADLINE / 2, "what the test waits for never happens");
        cx.sleep(Duration::from_micros(200)).await;
    }
}

/// The same, but it blocks the thread.
pub(crate) fn block_until(happened: impl Fn() -> bool) {
    let began = Instant::now();
    while !happened() {
        assert!(began.elapsed() < DEADLINE / 2, "what the test waits for never happens");
        thread::sleep(Duration::from_micros(200));
    }
}

#[track_caller]
pub(crate) fn assert_fails<T>(outcome: gpu::Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = outcome else { panic!("no {kind:?} error that says {words:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in: {error}");
}

trait Script: Send + Sync {
    fn play<'a>(&'a self, cx: &'a Cx<Player>, rig: &'a Rig) -> LocalBoxFuture<'a, Result<()>>;
}

impl<F: AsyncFn(&Cx<Player>, &Rig) -> Result<()> + Send + Sync> Script for F {
    fn play<'a>(&'a self, cx: &'a Cx<Player>, rig: &'a Rig) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self(cx, rig))
    }
}

struct Part(Box<dyn Script>, Rig);

/// Plays a script in its one step, and keeps the messages that come after that.
pub(crate) struct Player {
    part: Arc<Part>,
    heard: Vec<Done>,
}

impl Actor for Player {
    type Init = ();

    fn new((): (), site: &Site) -> Result<Self> {
        Ok(Self { part: site.provided().expect("the job has a script"), heard: Vec::new() })
    }
}

impl Step for Player {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        self.part.0.play(cx, &self.part.1).await.map(|()| Flow::Done)
    }
}

/// The outcome of a call, with a number that the script gave it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Done(pub(crate) usize, pub(crate) gpu::Result<Ran>);

/// What `offload_then` takes.
pub(crate) fn done(number: usize) -> impl FnOnce(gpu::Result<Ran>) -> Done {
    move |outcome| Done(number, outcome)
}

/// Checks that each actor heard once of each of its `calls`, and that all ran on the device.
#[track_caller]
pub(crate) fn assert_all_ran(heard: &[Vec<Done>], calls: usize) {
    for heard in heard {
        let mut numbers = Vec::from_iter(heard.iter().map(|done| done.0));
        numbers.sort();
        assert_eq!(numbers, Vec::from_iter(0..calls));
        let ran = |done: &Done| done.1.as_ref().is_ok_and(|ran| ran.device_share() == 1.0);
        assert!(heard.iter().all(ran), "{heard:?}");
    }
}

impl Handle<Done> for Player {
    type Reply = ();

    fn handle(&mut self, done: Done, _: &Cx<Self>) -> Result<()> {
        self.heard.push(done);
        Ok(())
    }
}

/// Asks for the messages so far.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report;

impl Handle<Report> for Player {
    type Reply = Vec<Done>;

    fn handle(&mut self, _: Report, _: &Cx<Self>) -> Result<Vec<Done>> {
        Ok(std::mem::take(&mut self.heard))
    }
}

/// Plays, in a handler, a script that never waits.
#[derive(Serialize, Deserialize)]
pub(crate) struct PlayNow;

impl Handle<PlayNow> for Player {
    type Reply = ();

    fn handle(&mut self, _: PlayNow, cx: &Cx<Self>) -> Result<()> {
        self.part.0.play(cx, &self.part.1).now_or_never().expect("the script does not wait")
    }
}
