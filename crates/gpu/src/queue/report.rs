//! Telling stores, workers, the steering and the trace that requests have ended.

use super::Queue;
use super::flight::Flight;
use super::lines::Entry;
use crate::desk::Desk;
use crate::{Error, Result};
use imbrex_runtime::Courier;
use imbrex_trace::{Record, Stage};
use std::sync::Arc;
use std::time::Instant;

impl Queue {
    /// Ends a batch that never began.
    pub(super) fn fail(&mut self, batch: Vec<Entry>, error: &Error) {
        let outcomes = vec![Err(error.clone()); batch.len()];
        self.conclude(batch, outcomes, false);
    }

    /// Ends the turns of a batch, and sends each worker its outcomes in one errand.
    pub(super) fn conclude(&mut self, batch: Vec<Entry>, outcomes: Vec<Result<()>>, flew: bool) {
        let (gpu, mut errands) = (&self.gpu, Vec::<(Arc<Courier>, Vec<_>)>::new());
        for (Entry { request, .. }, outcome) in batch.into_iter().zip(outcomes) {
            let fault = gpu.fault.get().filter(|&fault| outcome.as_ref().err() == Some(fault));
            for claim in &request.claims {
                let writes = claim.access.writes();
                claim.store.end_turn(writes, |state| {
                    let Some(twin) = state.twin(gpu.id).filter(|_| flew) else { return };
                    twin.is_filling = false;
                    // If the host still had all values, they are as good as any after a fault.
                    match fault {
                        Some(fault) if state.is_stale => state.lose(fault),

                        Some(_) => {}
                        None => state.is_stale |= writes,
                    }
                });
                self.lines.unblock(claim.key());
            }
            let outcome = outcome.map_err(|error| error.within(request.work.name()));
            let known = errands.iter().position(|(to, _)| Arc::ptr_eq(to, &request.courier));
            let position = known.unwrap_or_else(|| {
                errands.push((request.courier, Vec::new()));
                errands.len() - 1
            });
            errands[position].1.push((request.ticket, outcome));
        }
        for (courier, outcomes) in errands {
            courier.post(move |at| Desk::hear(at, outcomes));
        }
    }

    /// Reports the time that a finished flight took on the stream `lane`.
    pub(super) fn measure(&self, flight: &Flight, lane: usize, now: Instant) {
        let first = &flight.batch[0].request;
        if let Some(kernel) = first.work.kernel() {
            let items = flight.batch.iter().map(|entry| entry.request.work.extent().items() as u64);
            let busy = now.saturating_duration_since(flight.began.max(self.last_landing));
            self.gpu.steering.device_worked(kernel, items.sum(), busy);
        }

        let Some(origin) = self.origin else { return };
        let nanos = |mark| {
            let time = self.gpu.device.when(mark).ok()?.clamp(flight.began, now.max(flight.began));
            Some(time.saturating_duration_since(origin).as_nanos() as u64)
        };
        let Some(times) = flight.marks.iter().map(nanos).collect::<Option<Vec<_>>>() else {
            return;
        };
        let (name, (sent, fetched)) = (first.work.name().to_owned(), flight.traffic());
        let (device, stream, requests) = (self.gpu.number, lane as u32, flight.batch.len() as u32);
        first.courier.post(move |at| {
            let stages = [(Stage::CopyIn, sent), (Stage::Kernel, 0), (Stage::CopyOut, fetched)];
            for ((stage, bytes), times) in stages.into_iter().zip(times.windows(2)) {
                let (begin, end, bytes) = (times[0], times[1].max(times[0]), bytes as u64);
                if bytes > 0 || stage == Stage::Kernel {
                    at.record(&name, |name| Record::Device {
                        device,
                        stream,
                        stage,
                        name,
                        begin,
                        end,
                        requests,
                        bytes,
                    });
                }
            }
            Ok(())
        });
    }
}
