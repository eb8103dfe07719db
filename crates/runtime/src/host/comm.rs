//! A communication thread, which drives one plane and does nothing else.

use super::hub::Hub;
use super::patience;
use imbrex_net::Idle;
use std::time::Duration;

/// Runs until the job is halted.
pub(super) fn run(hub: &Hub, number: usize) {
    hub.layout.pin_reserved(number);
    let (plane, crowded) = (&hub.planes[number], hub.layout.is_crowded());
    let (mut idle_since, mut polling) = (hub.now(), false);
    loop {
        // Read first, so that a last round sends what the workers left.
        let (halted, now, mut active) = (hub.job.is_halted(), hub.now(), plane.has_requests());
        plane.drive(now, |endpoint| {
            endpoint.poll(now, &mut |from, frame| {
                active = true;
                hub.deliver(from, frame);
            });
            plane.publish(endpoint);
        });
        if halted {
            return;
        } else if active {
            idle_since = now;
        } else if now < idle_since + patience::spin(crowded, polling) {
            if crowded { std::thread::yield_now() } else { std::hint::spin_loop() }
        } else {
            let state = plane.state();
            polling = state.0 == Idle::Poll;
            let timeout = patience::sleep(state, None, (idle_since, now), crowded);
            if timeout != Some(Duration::ZERO) {
                plane.bell.sleep(timeout, || hub.job.is_halted() || plane.state().0 != state.0);
            }
        }
    }
}
