//! What `Device` promises, checked on every GPU that the driver has. It ends with a fault.

#![allow(unsafe_code)]

use std::fmt::Debug;
use std::time::{Duration, Instant};
use std::{slice, thread};

use imbrex_device::{Code, Device, Geometry, Mark, Rows, Stream, Trouble, count, inventory, open};

pub(crate) const KERNELS: &str = r#"
struct Line { float times, plus; };
extern "C" __global__ void scale(unsigned char count, float* values, Line line) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] = values[i] * line.times + line.plus;
}
extern "C" __global__ void through_shared(unsigned* out, unsigned words) {
#ifdef __CUDA_ARCH__
    extern __shared__ unsigned room[];
    volatile unsigned* last = room + words - 1;
    *last = words;
    words = *last;
#endif
    *out = words;
}
extern "C" __global__ void fail() { __trap(); }
"#;

const CODE: Code = Code::Cuda { source: KERNELS, fused: false };

/// The comment is what the mock driver runs.
const PTX: &str = r#".version 7.0
.target sm_50
.address_size 64
//C extern "C" __global__ void answer(unsigned* out) { *out = 42; }
.visible .entry answer(.param .u64 out)
{
    .reg .b32 %r<2>;
    .reg .b64 %rd<3>;
    ld.param.u64 %rd1, [out];
    cvta.to.global.u64 %rd2, %rd1;
    mov.u32 %r1, 42;
    st.global.u32 [%rd2], %r1;
    ret;
}
"#;

const ONE_THREAD: Geometry = Geometry { grid: [1; 3], block: [1; 3], shared: 0 };
const ROOM: usize = 1 << 18;

pub(crate) fn check() {
    let count = count().unwrap();
    assert!(matches!(open(count, None), Err(Trouble::Missing(_))));
    let cache = tempfile::tempdir().unwrap();
    let open = |ordinal| open(ordinal, Some(cache.path().into())).unwrap();
    let devices = Vec::from_iter((0..count).map(open));
    let benches = Vec::from_iter(devices.iter().map(|device| Bench::new(&**device)));
    for (device, card) in devices.iter().zip(inventory().cards.unwrap()) {
        assert!(!card.name.is_empty() && card.memory >= 1 << 28, "{card:?}");
        assert_eq!((device.name(), device.memory()), (card.name, card.memory));
        device.can_compile().unwrap();
    }
    // Each part starts on a new thread, which has no context, and goes from device to device.
    for part in [memory, copies, kernels, refusals, marks] {
        thread::scope(|scope| drop(scope.spawn(|| benches.iter().for_each(part))));
    }
    // The devices free all that the benches still hold, whichever thread drops them.
    drop(benches);
    thread::spawn(move || drop(devices)).join().unwrap();
    // This one finds its code in the cache.
    fault(&Bench::new(&*open(0)));
}

/// A stream, and `ROOM` bytes on each side.
struct Bench<'a> {
    device: &'a dyn Device,
    stream: Stream,
    address: u64,
    pinned: usize,
}

impl<'a> Bench<'a> {
    fn new(device: &'a dyn Device) -> Self {
        let address = device.alloc(ROOM).unwrap().unwrap();
        let pinned = device.pin(ROOM).unwrap().as_ptr() as usize;
        Self { device, stream: device.stream(false).unwrap(), address, pinned }
    }

    fn put(&self, bytes: &[u8]) {
        assert!(bytes.len() <= ROOM);
        let pinned = self.pinned as *mut u8;
        // SAFETY: both sides have room, and the stream is idle before and after.
        unsafe {
            pinned.copy_from(bytes.as_ptr(), bytes.len());
            self.device.upload(self.stream, self.address, pinned, bytes.len()).unwrap();
        }
        self.device.wait(self.stream).unwrap();
    }

    /// The pinned memory, zeroed and then with `rows` from `start` on brought into it.
    fn get_rows(&self, start: usize, rows: Rows) -> Vec<u8> {
        assert!(start + rows.count.saturating_sub(1) * rows.pitch + rows.len <= ROOM);
        let pinned = self.pinned as *mut u8;
        // SAFETY: both sides have room, and no other copy is in flight.
        unsafe {
            pinned.write_bytes(0, ROOM);
            let (to, from) = (pinned.add(start), self.address + start as u64);
            self.device.download(self.stream, to, from, rows).unwrap();
            let mark = self.device.mark(self.stream, false).unwrap();
            self.poll(&mark).unwrap();
            self.device.release(mark);
            slice::from_raw_parts(pinned, ROOM).to_vec()
        }
    }

    fn get(&self, len: usize) -> Vec<u8> {
        self.get_rows(0, Rows { count: 1, len, pitch: len })[..len].to_vec()
    }

    fn poll(&self, mark: &Mark) -> Result<(), Trouble> {
        let start = Instant::now();
        while !self.device.reached(mark)? {
            assert!(start.elapsed() < Duration::from_secs(60), "the mark is never reached");
        }
        Ok(())
    }

    fn run(&self, code: Code, entry: &str, on: Geometry, params: &[&[u8]]) -> Result<(), Trouble> {
        // SAFETY: the kernels here touch only the bench's memory. Wrong parameters are given only
        // to drivers that tell them from right ones.
        unsafe { self.device.launch(self.stream, self.device.load(code, entry)?, on, params) }
    }
}

#[track_caller]
fn assert_trouble<T: Debug>(result: Result<T, Trouble>, kind: fn(String) -> Trouble, words: &str) {
    let trouble = result.unwrap_err();
    let text = trouble.to_string();
    assert!(text.contains(words) && trouble == kind(text), "{trouble:?}");
}

fn memory(&Bench { device, .. }: &Bench) {
    for bytes in [0, 1, 1000] {
        let (address, pinned) = (device.alloc(bytes).unwrap().unwrap(), device.pin(bytes).unwrap());
        assert_eq!((address % 256, pinned.as_ptr() as usize % 256), (0, 0));
        // SAFETY: nothing has used them.
        unsafe {
            device.free(address);
            device.unpin(pinned);
        }
    }
    // The bench has some of the memory.
    for bytes in [device.memory() as usize, usize::MAX] {
        assert_eq!(device.alloc(bytes), Ok(None));
    }
}

fn copies(bench: &Bench) {
    let pattern = Vec::from_iter((0..ROOM).map(|at| (at % 251 + 1) as u8));
    bench.put(&[]);
    bench.put(&pattern);
    // Nothing; one run; runs that touch; a column that ends where the memory does; a wide pitch.
    for (start, count, len, pitch) in [
        (0, 0, 4, 8),
        (3, 1, 77, 99),
        (1, 5, 7, 7),
        (ROOM - 9 * 1021 - 3, 10, 3, 1021),
        (8, 3, 16, 100_000),
    ] {
        let mut expected = vec![0; ROOM];
        for at in (0..count).map(|row| start + row * pitch) {
            expected[at..at + len].copy_from_slice(&pattern[at..at + len]);
        }
        let rows = Rows { count, len, pitch };
        assert!(bench.get_rows(start, rows) == expected, "{rows:?} from {start}");
    }
}

fn kernels(bench: &Bench) {
    let bytes = |values: &[f32]| Vec::from_iter(values.iter().flat_map(|x| x.to_ne_bytes()));
    let address = bench.address.to_ne_bytes();
    let mut values = Vec::from_iter((0..201).map(|i| 1.0 + i as f32 / 7.0));
    bench.put(&bytes(&values));
    // The parameters are packed, and so misaligned.
    let packed = [&[200][..], &address, &bytes(&[0.1, -0.3])].concat();
    let params = [&packed[..1], &packed[1..9], &packed[9..]];
    let geometry = Geometry { grid: [4, 1, 1], block: [64, 1, 1], shared: 0 };
    bench.run(CODE, "scale", geometry, &params).unwrap();
    values[..200].iter_mut().for_each(|value| *value = *value * 0.1 - 0.3);
    assert_eq!(bench.get(4 * 201), bytes(&values));
    assert_eq!(bench.device.load(CODE, "scale"), bench.device.load(CODE, "scale"));

    for shared in [1024, 64 << 10, 50 << 10] {
        let words = (shared / 4u32).to_ne_bytes();
        let geometry = Geometry { shared, ..ONE_THREAD };
        bench.run(CODE, "through_shared", geometry, &[&address, &words]).unwrap();
        assert_eq!(bench.get(4), words);
    }

    bench.run(Code::Ptx(PTX), "answer", ONE_THREAD, &[&address]).unwrap();
    assert_eq!(bench.get(4), 42u32.to_ne_bytes());
}

fn refusals(bench @ &Bench { device, .. }: &Bench) {
    let bad = Code::Cuda { source: "__global__ void f() { unheard_of(); }", fused: false };
    assert_trouble(device.load(bad, "f"), Trouble::Compile, "unheard_of");
    assert_trouble(device.load(CODE, "absent"), Trouble::Compile, "no kernel `absent`");
    let bad = Code::Ptx(".version 7.0\n.target sm_50\n.address_size 64\nnonsense\n");
    assert_trouble(device.load(bad, "f"), Trouble::Compile, "line");

    let address = bench.address.to_ne_bytes();
    let answer = |on, params: &[&[u8]]| bench.run(Code::Ptx(PTX), "answer", on, params);
    let crowded = Geometry { block: [2048, 1, 1], ..ONE_THREAD };
    assert_trouble(answer(crowded, &[&address]), Trouble::Refused, "CUDA_ERROR_");
    let greedy = Geometry { shared: 1 << 30, ..ONE_THREAD };
    assert_trouble(answer(greedy, &[&address]), Trouble::Refused, "shared memory");
    if inventory().driver >= Some((12, 4)) {
        for params in [&[][..], &[&address[..4]], &[&address[..], &address]] {
            assert_trouble(answer(ONE_THREAD, params), Trouble::Refused, "1 parameters of [8]");
        }
    }
    assert_trouble(device.wait(Stream(1)), Trouble::Refused, "stream");

    bench.put(&[0; 4]);
    answer(ONE_THREAD, &[&address]).unwrap();
    assert_eq!(bench.get(4), 42u32.to_ne_bytes());
}

fn marks(bench @ &Bench { device, .. }: &Bench) {
    let stream = device.stream(true).unwrap();
    let timed = || {
        let before = Instant::now();
        let mark = device.mark(stream, true).unwrap();
        bench.poll(&mark).unwrap();
        (before, mark, Instant::now())
    };
    // The clock's anchor moves in between, so that the first mark comes to lie before it.
    let first = timed();
    thread::sleep(Duration::from_millis(300));
    let second = timed();
    // No anchor is later than its event by more than the first mark took to make.
    let (early, late) = (Duration::from_millis(1), first.2 - first.0 + Duration::from_millis(1));
    for (before, mark, after) in [&second, &first] {
        let when = device.when(mark).unwrap();
        assert!(*before - early <= when && when <= *after + late, "{before:?} {when:?} {after:?}");
    }

    let number = second.1.0;
    device.release(second.1);
    let untimed = device.mark(stream, false).unwrap();
    assert_trouble(device.when(&untimed), Trouble::Refused, "not a timed one");
    assert_eq!(timed().1.0, number, "marks are used again");
}

fn fault(bench @ &Bench { device, stream, .. }: &Bench) {
    bench.run(CODE, "fail", ONE_THREAD, &[]).unwrap();
    let seen = device.mark(stream, false).and_then(|mark| bench.poll(&mark));
    assert_trouble(seen, Trouble::Fault, "CUDA_ERROR_");
    assert_trouble(device.wait(stream), Trouble::Fault, "CUDA_ERROR_");
    assert_trouble(device.alloc(1 << 20), Trouble::Fault, "CUDA_ERROR_");
    assert_trouble(bench.run(CODE, "fail", ONE_THREAD, &[]), Trouble::Fault, "CUDA_ERROR_");
}
