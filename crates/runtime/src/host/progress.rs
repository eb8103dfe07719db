//! Keeps a rank's link moving while its workers are in long handlers.
//!
//! MPI moves a large message only while both ends call it, and credit comes back only from a rank
//! that polls. So this thread looks in now and then, and polls if no worker has since its last
//! look. It looks often while transfers are under way, and seldom otherwise.

use super::hub::Hub;
use imbrex_net::Idle;
use std::sync::atomic::Ordering;
use std::time::Duration;

const IN_TRANSFER: Duration = Duration::from_micros(100);
const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_millis(8);

/// Runs until the job is halted and this thread is unparked.
pub(super) fn run(hub: &Hub) {
    hub.layout.unpin();
    let mut pause = SHORTEST;
    while !hub.job.is_halted() {
        std::thread::park_timeout(pause);
        pause = (pause * 2).min(LONGEST);
        if hub.polled.swap(false, Ordering::Relaxed) {
            pause = pause.max(SHORTEST);
            continue;
        }
        hub.poll(hub.now(), None, &mut Vec::new());
        match hub.planes[0].state() {
            (Idle::Poll, true) => pause = IN_TRANSFER,
            (_, true) => pause = SHORTEST,
            (_, false) => {}
        }
    }
}
