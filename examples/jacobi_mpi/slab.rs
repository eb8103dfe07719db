//! One rank's rows, and the two ways to step them.

use std::collections::TryReserveError;

use imbrex_kit::jacobi;
use mpi::point_to_point::send_receive_into;
use mpi::request::{Request, Scope};
use mpi::topology::{Process, SimpleCommunicator};
use mpi::traits::*;
use rayon::prelude::*;

/// Cells that a thread computes between two calls into MPI: some tens of microseconds' worth.
const BAND: usize = 1 << 15;

/// A run of whole rows, between two halo rows. Between steps, the halos of `old` are up to date.
pub(crate) struct Slab<'a> {
    old: Vec<f64>,
    new: Vec<f64>,
    rows: usize,
    stride: usize,
    threads: usize,
    north: Option<Process<'a>>,
    south: Option<Process<'a>>,
    even: bool,
}

impl<'a> Slab<'a> {
    /// Fills both buffers, so that no page is first touched while the clock runs.
    pub(crate) fn new(
        world: &'a SimpleCommunicator,
        size: usize,
        threads: usize,
    ) -> Result<Self, TryReserveError> {
        let rank = world.rank();
        // With more ranks than rows, the last ranks get none and have no neighbours.
        let mine = jacobi::split(size, world.size() as usize, rank as usize);
        let (rows, stride) = (mine.len(), size + 2);
        let (len, mut old, mut new) = ((rows + 2) * stride, Vec::new(), Vec::new());
        old.try_reserve_exact(len)?;
        new.try_reserve_exact(len)?;
        let initial = |k| jacobi::initial(mine.start + k / stride, k % stride);
        for buffer in [&mut old, &mut new] {
            if threads > 1 {
                buffer.par_extend((0..len).into_par_iter().map(initial));
            } else {
                buffer.extend((0..len).map(initial));
            }
        }
        let north = (rows > 0 && mine.start > 0).then(|| world.process_at_rank(rank - 1));
        let south = (mine.end < size).then(|| world.process_at_rank(rank + 1));
        Ok(Self { old, new, rows, stride, threads, north, south, even: rank % 2 == 0 })
    }

    /// Has MPI open its connections to the neighbours. The cells do not change.
    pub(crate) fn connect(&mut self) {
        self.trade();
    }

    /// Computes every row, and then waits for the neighbours' edges.
    pub(crate) fn step_blocking(&mut self) {
        let inner = &mut self.new[self.stride..][..self.rows * self.stride];
        relax(&self.old, self.stride, 0, inner, self.threads);
        std::mem::swap(&mut self.old, &mut self.new);
        self.trade();
    }

    /// Trades edges with one neighbour at a time, so that both directions of a link carry data
    /// at once. Even and odd ranks start on opposite sides, so that all pairs trade together.
    fn trade(&mut self) {
        let (rows, stride) = (self.rows, self.stride);
        for southward in [self.even, !self.even] {
            if southward && let Some(south) = &self.south {
                let (edge, halo) = self.old[rows * stride..].split_at_mut(stride);
                send_receive_into(edge, south, halo, south);
            } else if !southward && let Some(north) = &self.north {
                let (halo, edge) = self.old[..2 * stride].split_at_mut(stride);
                send_receive_into(edge, north, halo, north);
            }
        }
    }

    /// Computes the edge rows first, and the rest while those travel.
    pub(crate) fn step_overlapped(&mut self) {
        let Self { ref old, rows, stride, threads, .. } = *self;
        if rows == 0 {
            return;
        }
        let (north_halo, rest) = self.new.split_at_mut(stride);
        let (inner, south_halo) = rest.split_at_mut(rows * stride);
        let (first, rest) = inner.split_at_mut(stride);
        let (mut interior, last) = rest.split_at_mut(rest.len().saturating_sub(stride));
        let (north, south) = (self.north.as_ref(), self.south.as_ref());

        mpi::request::scope(|scope| {
            let from_north = north.map(|peer| peer.immediate_receive_into(scope, north_halo));
            let from_south = south.map(|peer| peer.immediate_receive_into(scope, south_halo));
            jacobi::relax(old, stride, 0, first, false);
            let first = &*first;
            let to_north = north.map(|peer| peer.immediate_send(scope, first));
            jacobi::relax(old, stride, rows - 1, last, false);
            let last = if rows == 1 { first } else { &*last };
            let to_south = south.map(|peer| peer.immediate_send(scope, last));
            let mut requests = [to_north, to_south, from_north, from_south];

            // MPI moves large messages only while it is being called.
            let band = BAND.div_ceil(stride) * threads * stride;
            let mut row = 1;
            while !interior.is_empty() {
                let len = if finished(&mut requests) { interior.len() } else { band };
                let (now, later) = interior.split_at_mut(len.min(interior.len()));
                relax(old, stride, row, now, threads);
                row += now.len() / stride;
                interior = later;
            }
            requests.into_iter().flatten().for_each(Request::wait_without_status);
        });
        std::mem::swap(&mut self.old, &mut self.new);
    }

    /// This rank's part of the grid's checksum.
    pub(crate) fn checksum(&self) -> u64 {
        jacobi::checksum(jacobi::inner(&self.old, self.stride))
    }
}

/// Tests requests up to the first unfinished one. That one test makes progress on them all.
fn finished<'a, S: Scope<'a>>(requests: &mut [Option<Request<'a, [f64], S>>]) -> bool {
    requests.iter_mut().all(|slot| {
        *slot = slot.take().and_then(|request| request.test().err());
        slot.is_none()
    })
}

/// Runs the kernel on an equal share of the rows per thread.
fn relax(old: &[f64], stride: usize, first_row: usize, new: &mut [f64], threads: usize) {
    if threads == 1 || new.len() <= BAND {
        jacobi::relax(old, stride, first_row, new, false);
        return;
    }
    let share = (new.len() / stride).div_ceil(threads);
    new.par_chunks_mut(share * stride).enumerate().for_each(|(k, rows)| {
        jacobi::relax(old, stride, first_row + k * share, rows, false);
    });
}
