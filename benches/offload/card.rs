//! The baselines: the first GPU, driven by hand through cudarc.

#![allow(unsafe_code)]

use crate::cases::{Argument, Case};
use crate::data;
use crate::requests::{BY_HAND, Load, THREADS};
use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT as TIMED;
use cudarc::driver::{CudaContext, CudaFunction, CudaModule, CudaSlice, CudaStream, DevicePtr};
use cudarc::driver::{LaunchArgs, LaunchConfig, PinnedHostSlice, PushKernelArg};
use cudarc::nvrtc::Ptx;
use imbrex::gpu::__private::{MANY, ONE};
use imbrex::gpu::testing;
use std::sync::Arc;
use std::time::Instant;

pub(crate) type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// More words than any case's record has. The driver takes only as many as the kernel declares.
const RECORD: usize = 16;

pub(crate) struct Card {
    pub(crate) name: String,
    context: Arc<CudaContext>,
    streams: Vec<Arc<CudaStream>>,
    by_hand: Arc<CudaModule>,
}

/// Compiles `source` with the flags that generated kernels get, and loads it.
fn load(context: &Arc<CudaContext>, source: &str) -> Outcome<Arc<CudaModule>> {
    let (major, minor) = context.compute_capability()?;
    let mut image = testing::compile(source, false, (major as u32, minor as u32), None)?;
    // The driver needs this if the image is PTX, and ignores it if not.
    image.push(0);
    Ok(context.load_module(Ptx::from_binary(image))?)
}

fn blocks([rows, cols]: [usize; 2]) -> LaunchConfig {
    let grid_dim = ((cols as u32).div_ceil(THREADS), rows as u32, 1);
    LaunchConfig { grid_dim, block_dim: (THREADS, 1, 1), shared_mem_bytes: 0 }
}

impl Card {
    /// The first GPU, or why there is none.
    pub(crate) fn open() -> Outcome<Result<Self, String>> {
        // SAFETY: this only tries to load the driver's library. Without it, cudarc would panic.
        if !unsafe { cudarc::driver::sys::is_culib_present() } {
            return Ok(Err("no CUDA driver".into()));
        }
        let context = match CudaContext::new(0) {
            Ok(context) => context,
            Err(error) => return Ok(Err(format!("no GPU ({:?})", error.0))),
        };
        // SAFETY: memory is used on one stream at a time, and every method here waits for its
        // streams before it returns.
        unsafe { context.disable_event_tracking() };
        let streams = (0..4).map(|_| context.new_stream()).collect::<Result<_, _>>()?;
        let by_hand = load(&context, BY_HAND)?;
        Ok(Ok(Self { name: context.name()?, context, streams, by_hand }))
    }

    /// The device's time for each of the `times` that `work` adds something to the first stream.
    fn device_time(&self, times: u32, mut work: impl FnMut() -> Outcome<()>) -> Outcome<f64> {
        // The device is busy with this one while the others are added.
        work()?;
        let began = self.streams[0].record_event(Some(TIMED))?;
        (0..times).try_for_each(|_| work())?;
        let ended = self.streams[0].record_event(Some(TIMED))?;
        ended.synchronize()?;
        Ok(f64::from(began.elapsed_ms(&ended)?) / 1e3 / f64::from(times))
    }

    fn pinned(&self, values: &[f32]) -> Outcome<PinnedHostSlice<f32>> {
        // SAFETY: it is filled before it is read. No flags, since write-combined memory is slow
        // to read.
        let mut pinned = unsafe { self.context.alloc_pinned_with_flags(values.len(), 0) }?;
        pinned.as_mut_slice()?.copy_from_slice(values);
        Ok(pinned)
    }
}

/// What a hand-written request does.
#[derive(Clone, Copy)]
pub(crate) struct Stages {
    pub(crate) upload: bool,
    /// The rounds of `churn`.
    pub(crate) kernel: Option<u32>,
    pub(crate) download: bool,
}

/// The memory for some requests. All is allocated before any is timed.
pub(crate) struct Pipeline<'a> {
    card: &'a Card,
    len: usize,
    churn: CudaFunction,
    /// All the inputs, and all the outputs.
    pinned: [PinnedHostSlice<f32>; 2],
    pageable: [Vec<f32>; 2],
    /// An input and an output for each stream.
    on_device: Vec<[CudaSlice<f32>; 2]>,
}

/// Adds `churn` to `stream`.
fn churn(
    stream: &CudaStream,
    function: &CudaFunction,
    [from, to]: &mut [CudaSlice<f32>; 2],
    rounds: u32,
) -> Outcome<()> {
    let len = from.len() as u32;
    let mut launch = stream.launch_builder(function);
    launch.arg(&*from).arg(to).arg(&len).arg(&rounds);
    // SAFETY: the parameters are `churn`'s, and it stays within `len` of both buffers.
    unsafe { launch.launch(blocks([1, len as usize])) }?;
    Ok(())
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(card: &'a Card, Load { count, len }: Load) -> Outcome<Self> {
        let pageable = [data::values(0, count * len), vec![f32::NAN; count * len]];
        let pinned = [card.pinned(&pageable[0])?, card.pinned(&pageable[1])?];
        let mut on_device = Vec::new();
        for stream in &card.streams {
            let first = &pageable[0][..len];
            on_device.push([stream.clone_htod(first)?, stream.clone_htod(first)?]);
            stream.synchronize()?;
        }
        let churn = card.by_hand.load_function("churn")?;
        Ok(Self { card, len, churn, pinned, pageable, on_device })
    }

    /// The rounds for which `churn` takes as long as one copy; and the two times.
    pub(crate) fn calibrate(&mut self) -> Outcome<(u32, [f64; 2])> {
        let (stream, buffers) = (&self.card.streams[0], &mut self.on_device[0]);
        let input = &self.pinned[0].as_slice()?[..self.len];
        let copy =
            self.card.device_time(200, || Ok(stream.memcpy_htod(input, &mut buffers[0])?))?;
        let mut time =
            |rounds| self.card.device_time(200, || churn(stream, &self.churn, buffers, rounds));
        let mut rounds = 50;
        for _ in 0..6 {
            rounds = ((f64::from(rounds) * copy / time(rounds)?) as u32).clamp(1, 100_000);
        }
        Ok((rounds, [time(rounds)?, copy]))
    }

    /// Deals the requests out to this many streams. Returns the seconds, and the outputs' checksum.
    pub(crate) fn run(
        &mut self,
        streams: usize,
        pinned: bool,
        stages: Stages,
    ) -> Outcome<(f64, u64)> {
        // Parts of a plain slice are copied with no event and no wait, and from pinned memory if
        // that is where they lie.
        let (inputs, outputs) = match (pinned, &mut self.pinned, &mut self.pageable) {
            (true, [inputs, outputs], _) => (inputs.as_slice()?, outputs.as_mut_slice()?),
            (false, _, [inputs, outputs]) => (&inputs[..], &mut outputs[..]),
        };
        let began = Instant::now();
        let requests = inputs.chunks(self.len).zip(outputs.chunks_mut(self.len));
        for (k, (input, output)) in requests.enumerate() {
            let (stream, buffers) =
                (&self.card.streams[k % streams], &mut self.on_device[k % streams]);
            if stages.upload {
                stream.memcpy_htod(input, &mut buffers[0])?;
            }
            if let Some(rounds) = stages.kernel {
                churn(stream, &self.churn, buffers, rounds)?;
            }
            if stages.download {
                stream.memcpy_dtoh(&buffers[1], output)?;
            }
        }
        self.card.streams[..streams].iter().try_for_each(|stream| stream.synchronize())?;
        Ok((began.elapsed().as_secs_f64(), data::take_checksum(0, outputs)))
    }
}

/// Which code runs a case.
#[derive(Clone, Copy)]
pub(crate) enum Entry {
    /// The generated entry point for a lone call.
    One,
    /// The generated entry point for a batch, here of one call.
    Many,
    ByHand,
}

/// A case whose data is on the device.
pub(crate) struct Resident<'a> {
    card: &'a Card,
    extent: [usize; 2],
    /// In the order of `Entry`.
    functions: [CudaFunction; 3],
    record: [u64; RECORD],
    record_on_device: CudaSlice<u64>,
    /// The hand-written kernel's parameters.
    words: Vec<u64>,
    status: CudaSlice<u64>,
    _inputs: Vec<CudaSlice<f32>>,
    output: CudaSlice<f32>,
    on_host: Vec<f32>,
}

impl<'a> Resident<'a> {
    pub(crate) fn new(card: &'a Card, case: &Case) -> Outcome<Self> {
        let (stream, [rows, cols]) = (&card.streams[0], case.extent.map(|side| side as u64));
        let generated = load(&card.context, &(case.kernel.source)().text)?;
        let functions = [
            generated.load_function(ONE)?,
            generated.load_function(MANY)?,
            card.by_hand.load_function(case.kernel.name)?,
        ];

        let status = stream.alloc_zeros::<u64>(3)?;
        let mut record = vec![status.device_ptr(stream).0, rows, cols];
        let (mut words, mut inputs) = (vec![rows, cols], Vec::new());
        for (argument, param) in case.arguments.iter().zip(case.kernel.params) {
            match argument {
                Argument::Scalar(word) => {
                    record.push(*word);
                    words.push(*word);
                }
                Argument::Input(values) => {
                    let input = stream.clone_htod(values)?;
                    let address = input.device_ptr(stream).0;
                    record.extend([address, (4 * values.len() / param.size) as u64]);
                    words.push(address);
                    inputs.push(input);
                }
            }
        }
        let on_host = vec![f32::NAN; case.output_len()];
        let output = stream.clone_htod(&on_host)?;
        let address = output.device_ptr(stream).0;
        record.extend([address, cols]);
        words.push(address);

        let mut padded = [0; RECORD];
        padded[..record.len()].copy_from_slice(&record);
        let record_on_device = stream.clone_htod(&record)?;
        stream.synchronize()?;
        Ok(Self {
            card,
            extent: case.extent,
            functions,
            record: padded,
            record_on_device,
            words,
            status,
            _inputs: inputs,
            output,
            on_host,
        })
    }

    /// The device's time for one launch, and the output's checksum.
    pub(crate) fn run(&mut self, entry: Entry) -> Outcome<(f64, u64)> {
        let stream = &self.card.streams[0];
        stream.memcpy_htod(&self.on_host, &mut self.output)?;
        let mut launch: LaunchArgs = stream.launch_builder(&self.functions[entry as usize]);
        match entry {
            Entry::One => launch.arg(&self.record),
            Entry::Many => launch.arg(&self.record_on_device),
            Entry::ByHand => self.words.iter().fold(&mut launch, |launch, word| launch.arg(word)),
        };
        let seconds = self.card.device_time(20, || {
            // SAFETY: the parameters follow the kernel's own list, none is narrower than the
            // kernel's, and each buffer is as long as the case needs.
            unsafe { launch.launch(blocks(self.extent)) }?;
            Ok(())
        })?;
        stream.memcpy_dtoh(&self.output, &mut self.on_host)?;
        let status = stream.clone_dtoh(&self.status)?;
        stream.synchronize()?;
        if status[0] != 0 {
            return Err(format!("the generated kernel faulted, with status {status:?}").into());
        }
        Ok((seconds, data::take_checksum(0, &mut self.on_host)))
    }
}
