//! A batch on a stream: copies in, one launch, copies out.

#![allow(unsafe_code)]

use super::lines::Entry;
use super::plan::{Leg, MOVE, Plan, STATUS, Spot, Zone};
use crate::call::Extent;
use crate::error::trouble;
use crate::gpu::Gpu;
use crate::memory::Memory;
use crate::pool::Block;
use crate::request::Work;
use crate::{Error, ErrorKind, Result};
use imbrex_device::{Function, Geometry, Mark, Rows, Stream, Trouble};
use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

/// CUDA's limits on the blocks along x and y.
const MOST_BLOCKS: [usize; 2] = [i32::MAX as usize, 65_535];

/// It owns, or has the turn for, all memory that its operations touch, and it is dropped only when
/// its stream has passed them. That is why the operations below are sound.
pub(super) struct Flight {
    pub(super) batch: Vec<Entry>,
    pub(super) plan: Plan,
    pub(super) began: Instant,
    /// The last is its end. A traced flight has one before each of its three stages too.
    pub(super) marks: Vec<Mark>,
    block: Block,
    image: Image,
    /// Why its kernel did not run, if it did not.
    refusal: Option<Error>,
}

pub(super) enum Image {
    Pinned(Block),
    /// When no more memory can be pinned.
    Heap(Memory),
}

impl Flight {
    pub(super) fn new(batch: Vec<Entry>, plan: Plan, block: Block, image: Image) -> Self {
        Self { batch, plan, began: Instant::now(), marks: Vec::new(), block, image, refusal: None }
    }

    fn image(&self, offset: usize) -> *mut u8 {
        let start = match &self.image {
            Image::Pinned(block) => block.pointer(),
            Image::Heap(memory) => memory.start().0,
        };
        start.wrapping_add(offset)
    }

    fn address(&self, spot: Spot) -> u64 {
        self.plan.address(spot, self.block.address)
    }

    /// Writes `bytes` to the image, `offset` after `spot`, where the plan has made room for them.
    fn stage(&self, spot: Spot, offset: usize, bytes: &[u8]) {
        let at = self.plan.offset(spot) + offset;
        assert!(at + bytes.len() <= self.plan.bounds(Zone::InOut).1);
        // SAFETY: the image is that long, and no copy of it has begun.
        unsafe { self.image(at).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Fills in the records' addresses, and the image.
    fn pack(&mut self) {
        let (plan, base) = (&self.plan, self.block.address);
        let mut spots = plan.spots.iter();
        for (number, Entry { request, .. }) in self.batch.iter_mut().enumerate() {
            let slots = request.claims.iter().map(|claim| claim.slot).zip(&mut spots);
            let addresses = slots.map(|(slot, &spot)| (slot, plan.address(spot, base)));
            let status = |(_, all)| (0, plan.address(all, base) + (number * STATUS) as u64);
            for (slot, address) in addresses.chain(plan.kernels.map(status)) {
                request.record[slot..slot + 8].copy_from_slice(&address.to_ne_bytes());
            }
        }
        if let Some((records, statuses)) = plan.kernels {
            for (number, Entry { request, .. }) in self.batch.iter().enumerate() {
                self.stage(records, number * request.record.len(), &request.record);
                self.stage(statuses, number * STATUS, &[0; STATUS]);
            }
        }
        for transfer in &plan.there.staged {
            // SAFETY: the store's turn has come, and the plan has made room in the image.
            unsafe { transfer.host.gather(transfer.region, self.image(plan.offset(transfer.spot))) }
        }
        for (leg, is_there) in [(&plan.there, true), (&plan.back, false)] {
            let Some((table, _)) = leg.table else { continue };
            let moves = leg.staged.iter().filter_map(|transfer| Some((transfer, transfer.twin?)));
            for (line, (transfer, twin)) in moves.enumerate() {
                let region = transfer.region;
                let packed = [self.address(transfer.spot), region.width as u64];
                let spread = [twin + region.start as u64, region.pitch as u64];
                let (to, from) = if is_there { (spread, packed) } else { (packed, spread) };
                let words = [to, from, [region.rows as u64, region.width as u64]];
                self.stage(table, line * MOVE, bytemuck::bytes_of(&words));
            }
        }
    }

    /// Adds all its operations to `stream`. After an error, the device is not to be used again.
    pub(super) fn start(
        &mut self,
        gpu: &Gpu,
        stream: Stream,
        mover: Option<Function>,
        is_traced: bool,
    ) -> Result<(), Trouble> {
        self.pack();
        let (device, base) = (&gpu.device, self.block.address);
        let stamp = |marks: &mut Vec<Mark>| match is_traced {
            true => device.mark(stream, true).map(|mark| marks.push(mark)),
            false => Ok(()),
        };
        let one_row = |len| Rows { count: 1, len, pitch: len };
        let ((both, sent), (_, end)) = (self.plan.bounds(Zone::InOut), self.plan.bounds(Zone::Out));

        stamp(&mut self.marks)?;
        if sent > 0 {
            // SAFETY: see `Flight`.
            unsafe { device.upload(stream, base, self.image(0), sent) }?;
        }
        for transfer in &self.plan.there.direct {
            let (from, len) =
                (transfer.host.0.wrapping_add(transfer.region.start), transfer.region.len());
            // SAFETY: see `Flight`.
            unsafe { device.upload(stream, self.address(transfer.spot), from, len) }?;
        }
        self.shift(gpu, stream, mover, &self.plan.there)?;

        stamp(&mut self.marks)?;
        // The copies go ahead even if the kernel is refused, since the stores count on them.
        match self.launch(gpu, stream) {
            Err(fault @ Trouble::Fault(_)) => return Err(fault),
            Err(refusal) => self.refusal = Some(trouble(refusal)),
            Ok(outcome) => self.refusal = outcome.err(),
        }

        stamp(&mut self.marks)?;
        self.shift(gpu, stream, mover, &self.plan.back)?;
        for transfer in &self.plan.back.direct {
            let (to, len) =
                (transfer.host.0.wrapping_add(transfer.region.start), transfer.region.len());
            // SAFETY: see `Flight`.
            unsafe { device.download(stream, to, self.address(transfer.spot), one_row(len)) }?;
        }
        if end > both {
            let (to, from) = (self.image(both), base + both as u64);
            // SAFETY: see `Flight`.
            unsafe { device.download(stream, to, from, one_row(end - both)) }?;
        }
        self.marks.push(device.mark(stream, is_traced)?);
        Ok(())
    }

    /// Launches the mover for one leg, if that needs it.
    fn shift(
        &self,
        gpu: &Gpu,
        stream: Stream,
        mover: Option<Function>,
        leg: &Leg,
    ) -> Result<(), Trouble> {
        let Some((table, lines)) = leg.table else { return Ok(()) };
        let moves = leg.staged.iter().filter(|transfer| transfer.twin.is_some());
        let most = moves.map(|transfer| transfer.region.len()).max().unwrap_or(0);
        let grid = [lines as u32, most.div_ceil(4096).clamp(1, 256) as u32, 1];
        let geometry = Geometry { grid, block: [128, 1, 1], shared: 0 };
        let (mover, table) = (mover.expect("it was loaded"), self.address(table).to_ne_bytes());
        // SAFETY: the table has that many lines, which name only the block and this batch's twins.
        unsafe { gpu.device.launch(stream, mover, geometry, &[&table]) }
    }

    fn launch(&mut self, gpu: &Gpu, stream: Stream) -> Result<Result<()>, Trouble> {
        let (device, first) = (&gpu.device, &self.batch[0].request);
        match &first.work {
            Work::Kernel(program, _) => {
                let Some(geometry) = self.geometry() else {
                    let why = "a row has more items than 2³¹ − 1 blocks hold; cut it into rows";
                    return Ok(Err(Error::new(ErrorKind::TooLarge, why)));
                };
                let records = self.plan.kernels.map(|(records, _)| self.address(records));
                let records = records.expect("kernels have records").to_ne_bytes();
                let (function, param) = match self.batch.len() {
                    1 => (program.one, &first.record[..]),
                    _ => (program.many, &records[..]),
                };
                // SAFETY: the records were checked against the kernel's parameters, and generated
                // code stays inside the arrays that they name.
                unsafe { device.launch(stream, function, geometry, &[param]) }.map(Ok)
            }
            Work::Own { function, geometry, params, .. } => {
                let params: Vec<_> = params.iter().map(|at| &first.record[at.clone()]).collect();
                // SAFETY: the user's promise to `Launch::kernel`.
                unsafe { device.launch(stream, *function, *geometry, &params) }.map(Ok)
            }
            Work::Library(_) => device.bind().map(|()| self.call_library(stream)),
            Work::Copies => Ok(Ok(())),
        }
    }

    fn call_library(&mut self, stream: Stream) -> Result<()> {
        let addresses = self.plan.spots.iter().map(|&spot| self.address(spot)).collect();
        let Work::Library(library) = &mut self.batch[0].request.work else { return Ok(()) };
        let stream = crate::Stream { raw: stream.0, addresses };
        let call = || library.take().map_or(Ok(()), |library| library(&stream));
        panic::catch_unwind(AssertUnwindSafe(call))
            .unwrap_or_else(|payload| Err(format!("panicked: {}", crate::panic_message(&*payload))))
            .map_err(|why| Error::new(ErrorKind::Kernel, why))
    }

    /// Threads enough for the largest request, for each.
    fn geometry(&self) -> Option<Geometry> {
        let extents = self.batch.iter().map(|entry| entry.request.work.extent());
        let most = |side: fn(Extent) -> usize| extents.clone().map(side).max().unwrap_or(1);
        let (rows, cols) = (most(|extent| extent.rows), most(|extent| extent.cols));
        let threads = self.batch[0].request.manner.threads as usize;
        let across = threads.min(cols.min(threads).next_power_of_two());
        let down = rows.min(threads / across);
        let grid =
            [cols.div_ceil(across), rows.div_ceil(down).min(MOST_BLOCKS[1]), self.batch.len()];
        let [narrow_grid, block] = [grid, [across, down, 1]].map(|sides| sides.map(|n| n as u32));
        (grid[0] <= MOST_BLOCKS[0]).then_some(Geometry { grid: narrow_grid, block, shared: 0 })
    }

    /// Once its last mark is reached: takes the small outputs home, and gives each request's outcome.
    pub(super) fn land(&self) -> Vec<Result<()>> {
        for transfer in &self.plan.back.staged {
            let packed = self.image(self.plan.offset(transfer.spot));
            // SAFETY: the store's turn to write is still open, and the image has been copied back.
            unsafe { transfer.host.scatter(transfer.region, packed) }
        }
        let outcome = |(number, entry): (usize, &Entry)| {
            self.refusal.clone().map_or(Ok(()), Err)?;
            let (Work::Kernel(program, _), Some((_, all))) =
                (&entry.request.work, self.plan.kernels)
            else {
                return Ok(());
            };
            let status = self.image(self.plan.offset(all) + number * STATUS);
            // SAFETY: the plan has a status for each request, aligned, and it has been copied back.
            match unsafe { status.cast::<[u64; 3]>().read() } {
                [0, ..] => Ok(()),
                status => Err(Error::new(ErrorKind::Kernel, program.source.explain(status))),
            }
        };
        self.batch.iter().enumerate().map(outcome).collect()
    }

    /// The bytes that it copies in and out.
    pub(super) fn traffic(&self) -> (usize, usize) {
        let (plan, (both, sent)) = (&self.plan, self.plan.bounds(Zone::InOut));
        (
            sent + plan.there.direct_bytes(),
            plan.bounds(Zone::Out).1 - both + plan.back.direct_bytes(),
        )
    }
}
