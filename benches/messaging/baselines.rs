//! Round trips without the runtime.

use crate::rally::{Meter, Trip, warm_up};
use imbrex::{Error, Result};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{hint, thread};
use tokio::sync::mpsc;

/// The two kinds of channel share no trait, and only one's `send` is awaited.
macro_rules! tokio_rally {
    ($name:ident, $channel:expr $(, $await:tt)?) => {
        /// Two spawned tasks on one thread.
        pub(crate) fn $name(rounds: u64) -> Result<Trip> {
            let ((serve, mut served), (reply, mut replied)) = ($channel, $channel);
            let runtime = tokio::runtime::Builder::new_current_thread().build()?;
            runtime.spawn(async move {
                while let Some(left) = served.recv().await {
                    reply.send(left - 1)$(.$await)?.ok()?;
                }
                Some(())
            });
            let server = runtime.spawn(async move {
                let (mut left, mut meter) = (warm_up(rounds) + rounds, Meter::start());
                while left > 0 {
                    if left == rounds {
                        meter = Meter::start();
                    }
                    serve.send(left)$(.$await)?.ok()?;
                    left = replied.recv().await?;
                }
                Some(meter.stop(rounds))
            });
            runtime.block_on(server).ok().flatten().ok_or_else(|| Error::new("a task gave up"))
        }
    };
}

tokio_rally!(tokio_bounded, mpsc::channel::<u64>(1), await);
tokio_rally!(tokio_unbounded, mpsc::unbounded_channel::<u64>());

/// Two threads that spin on one cache line: the least that a round trip between cores can take.
pub(crate) fn cache_line(rounds: u64) -> Result<Trip> {
    let (ball, warm_up) = (AtomicU64::new(0), warm_up(rounds));
    let hit = |count: u64| {
        let mut spins = 0_u32;
        while ball.load(Ordering::Acquire) != count {
            spins = spins.wrapping_add(1);
            // The other thread may be waiting for this very core.
            if spins.is_multiple_of(1024) { thread::yield_now() } else { hint::spin_loop() }
        }
        ball.store(count + 1, Ordering::Release);
    };
    thread::scope(|scope| {
        scope.spawn(|| (0..warm_up + rounds).for_each(|round| hit(2 * round + 1)));
        (0..warm_up).for_each(|round| hit(2 * round));
        let meter = Meter::start();
        (warm_up..warm_up + rounds).for_each(|round| hit(2 * round));
        Ok(meter.stop(rounds))
    })
}
