//! How much of the communication was hidden behind computing.

use super::{Graph, Stretches, median, share};

/// Times summed over the workers.
#[derive(Debug, Default)]
pub(crate) struct Overlap {
    /// The time that at least one message from another rank was on its way to a worker.
    pub(crate) in_flight: f64,
    /// The part of that in which the worker ran tasks.
    pub(crate) hidden: f64,
    /// How many messages were on their way to it at once, on average over that time.
    pub(crate) abreast: f64,
    /// The median time from sending to landing.
    pub(crate) flight: Option<u64>,
}

impl Overlap {
    pub(super) fn new(graph: &Graph) -> Self {
        let mut inbound = vec![Vec::new(); graph.workers.len()];
        let mut flights = Vec::new();
        for message in graph.messages.iter().filter(|message| message.remote) {
            if let (Some(to), Some(landed)) = (message.to, message.landed) {
                inbound[to].push((message.sent, landed));
                flights.push(landed.saturating_sub(message.sent));
            }
        }
        let mut overlap = Self { flight: median(&mut flights), ..Self::default() };
        for (worker, inbound) in graph.workers.iter().zip(inbound) {
            let inbound = Stretches::union(inbound);
            overlap.in_flight += inbound.length() as f64;
            overlap.hidden += worker.busy.shared(&inbound) as f64;
        }
        let flown: f64 = flights.iter().map(|&flight| flight as f64).sum();
        overlap.abreast = flown / overlap.in_flight.max(1.0);
        overlap
    }

    /// The hidden share, from 0 to 1, if any message flew.
    pub(crate) fn achieved(&self) -> Option<f64> {
        (self.in_flight > 0.0).then(|| share(self.hidden, self.in_flight))
    }

    /// The time that workers ran nothing while a message was on its way.
    pub(crate) fn exposed(&self) -> f64 {
        self.in_flight - self.hidden
    }
}
