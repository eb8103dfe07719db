use super::*;
use std::time::Duration;

const SOURCE: &str = r#"
    // extern "C" __global__ void remark() { __syncthreads(); }
    #define ENTRY(name) extern "C" __global__ void __launch_bounds__(256) name
    struct Scale { char pad; float by; };
    ENTRY(visit)(unsigned* count, unsigned* order, unsigned skipped) {
        unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        unsigned own = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        own += block * blockDim.x * blockDim.y * blockDim.z;
        if (own == skipped) imbrex_exit_thread();
        order[atomicAdd(count, 1)] = own;
    }
    namespace inner { extern "C" {
        __global__ void root(float* x, Scale scale) { *x = sqrt(*x) * scale.by + ('}' - '}'); }
        __global__ void step() { __trap(); }
    } }
    __global__ void mangled() {}
"#;
const ONE_THREAD: Geometry = Geometry { grid: [1; 3], block: [1; 3], shared: 0 };

fn device(spec: &str) -> (Arc<TestDevice>, Stream) {
    let device = TestDevice::new(&spec.parse().unwrap(), None);
    let stream = device.stream(false).unwrap();
    (device, stream)
}

fn load(device: &TestDevice, source: &str, entry: &str) -> Result<Function, Trouble> {
    device.load(Code::Cuda { source, fused: false }, entry)
}

fn set(device: &TestDevice, stream: Stream, at: u64, value: u32) -> Result<(), Trouble> {
    // SAFETY: the device checks the range, and only its one thread touches the word.
    unsafe { device.fill(std::ptr::without_provenance_mut(stream.0), at, value, 1) }
}

fn launch(
    (device, stream): (&TestDevice, Stream),
    entry: &str,
    geometry: Geometry,
    params: &[&[u8]],
) -> Result<(), Trouble> {
    // SAFETY: the tests pass allocations that are large enough.
    unsafe { device.launch(stream, load(device, SOURCE, entry)?, geometry, params) }
}

fn read(device: &TestDevice, stream: Stream, at: u64, words: usize) -> Result<Vec<u32>, Trouble> {
    let (mut into, len) = (vec![0u32; words], 4 * words);
    let rows = Rows { count: 1, len, pitch: len };
    // SAFETY: the vector is this long, and outlives the wait.
    unsafe { device.download(stream, into.as_mut_ptr().cast(), at, rows)? };
    device.wait(stream).map(|()| into)
}

#[test]
fn every_thread_runs_once_and_out_of_order() {
    let (device, stream) = device("");
    let [count, order] = [4, 4 * 576].map(|bytes| device.alloc(bytes).unwrap().unwrap());
    set(&device, stream, count, 0).unwrap();
    let geometry = Geometry { grid: [4, 3, 2], block: [2, 3, 4], shared: 0 };
    let params: [&[u8]; 3] = [&count.to_ne_bytes(), &order.to_ne_bytes(), &7u32.to_ne_bytes()];
    launch((&device, stream), "visit", geometry, &params).unwrap();
    let mut order = read(&device, stream, order, 576).unwrap();
    assert!(!order.is_sorted());
    order.sort();
    // The last word is still poison.
    assert_eq!(order, Vec::from_iter((0..576).filter(|&n| n != 7).chain([u32::MAX])));
}

#[test]
fn launches_are_checked_and_a_trap_is_a_fault() {
    let (device, stream) = device("");
    let x = device.alloc(4).unwrap().unwrap();
    set(&device, stream, x, 9f32.to_bits()).unwrap();
    let scale = [[0; 4], 2f32.to_ne_bytes()].concat();
    let (on, params) = ((&*device, stream), [&x.to_ne_bytes(), &scale[..]]);
    let refusals = [
        launch(on, "root", ONE_THREAD, &params[..1]),
        launch(on, "root", ONE_THREAD, &[params[0], &scale[4..]]),
        launch(on, "root", Geometry { grid: [1, 65536, 1], ..ONE_THREAD }, &params),
        launch(on, "root", Geometry { grid: [0, 1, 1], ..ONE_THREAD }, &params),
        launch(on, "root", Geometry { block: [33, 32, 1], ..ONE_THREAD }, &params),
        launch((&device, self::device("").1), "root", ONE_THREAD, &params),
    ];
    assert!(refusals.iter().all(|one| matches!(one, Err(Trouble::Refused(_)))), "{refusals:?}");
    launch(on, "root", ONE_THREAD, &params).unwrap();
    assert_eq!(read(&device, stream, x, 1), Ok(vec![6f32.to_bits()]));
    launch(on, "step", ONE_THREAD, &[]).unwrap();
    assert!(matches!(device.wait(stream), Err(Trouble::Fault(why)) if why.contains("`step`")));
    assert!(matches!(device.alloc(4), Err(Trouble::Fault(_))));
}

#[test]
fn code_that_cannot_run_says_why() {
    let (device, _) = device("");
    for (outcome, words) in [
        (load(&device, SOURCE, "mangled"), "no entry point `mangled`"),
        (load(&device, SOURCE, "remark"), "no entry point `remark`"),
        (load(&device, "\nint x = undeclared;", "f"), "kernel.cu:2"),
        (load(&device, "__shared__ int x;", "f"), "lacks `__shared__`"),
        (device.load(Code::Ptx(""), "f"), "lacks PTX"),
    ] {
        assert!(
            matches!(&outcome, Err(Trouble::Compile(why)) if why.contains(words)),
            "{outcome:?}"
        );
    }
}

#[test]
fn memory_is_limited_and_its_misuse_is_a_fault() {
    let misuses: [fn(&TestDevice, Stream, u64); 3] = [
        |device, stream, at| drop(read(device, stream, at + 4, 256)),
        // SAFETY: the device refuses to free a block twice.
        |device, _, at| unsafe { [at, at].into_iter().for_each(|at| device.free(at)) },
        |device, stream, at| {
            device.hold();
            set(device, stream, at, 1).unwrap();
            // SAFETY: the device drops the work that would use the block.
            unsafe { device.free(at) };
        },
    ];
    for misuse in misuses {
        let (device, stream) = device("memory=1KiB");
        let at = device.alloc(1024).unwrap().unwrap();
        assert_eq!(device.alloc(1), Ok(None));
        misuse(&device, stream, at);
        assert!(matches!(device.wait(stream), Err(Trouble::Fault(_))));
    }
}

#[test]
fn streams_interleave_by_the_seed_and_urgent_ones_go_first() {
    let last_writer = |seed| {
        let (device, first) = device(&format!("seed={seed}"));
        let streams = [first, device.stream(false).unwrap(), device.stream(true).unwrap()];
        let at = device.alloc(4).unwrap().unwrap();
        device.hold();
        (0..3).for_each(|n| set(&device, streams[n], at, n as u32).unwrap());
        let mark = device.mark(streams[2], true).unwrap();
        assert_eq!((device.reached(&mark), device.tally().busy_streams), (Ok(false), 3));
        device.resume();
        streams.iter().for_each(|&stream| device.wait(stream).unwrap());
        assert_eq!(device.reached(&mark), Ok(true));
        read(&device, first, at, 1).unwrap()[0]
    };
    let writers = Vec::from_iter((0..12).map(last_writer));
    assert!(writers.contains(&0) && writers.contains(&1) && !writers.contains(&2), "{writers:?}");
    assert_eq!(writers, Vec::from_iter((0..12).map(last_writer)));
}

#[test]
fn the_model_overlaps_engines_and_not_copies_the_same_way() {
    let mut streams = streams::Streams::new(&"latency=1s,bandwidth=1kB/s".parse().unwrap());
    for (lane, up) in [true, true, false].into_iter().enumerate() {
        streams.add_lane(false);
        let rows = Rows { count: 2, len: 49_500, pitch: 50_000 };
        streams.push(lane, Work::Copy { up, host: 0, device: 0, rows });
    }
    let began = Instant::now();
    let (mut now, mut ends) = (began, Vec::new());
    loop {
        match streams.next(now) {
            streams::Next::Run(turn, _) => {
                streams.finish(turn, Instant::now());
                ends.push(((now - began).as_secs_f64() / 100.0).round());
            }
            streams::Next::Until(time) => now = time,
            streams::Next::Idle => break,
        }
    }
    assert_eq!(ends, [1.0, 1.0, 2.0]);
}

#[test]
fn a_spec_reads_as_people_write_it() {
    let spec = " Count=2, memory = 1.5 KiB,latency=5us,thread=0,run=OFF,".parse();
    let (latency, usual) = (Duration::from_micros(5), TestSpec::default());
    assert_eq!(spec, Ok(TestSpec { count: 2, memory: 1536, latency, run: false, ..usual }));
    for bad in [
        "count=0",
        "memory=lots",
        "latency=5",
        "jitter=-1s",
        "bandwidth=0GB/s",
        "run",
        "colour=red",
    ] {
        assert!(bad.parse::<TestSpec>().unwrap_err().contains(bad));
    }
}
