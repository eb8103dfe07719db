//! Moving a rank's records onto rank 0's clock.

use imbrex_trace::{Record, Track};

/// How a rank's clock stood against rank 0's at one moment.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) at: u64,
    pub(super) offset: i64,
    pub(super) error: u64,
}

/// Clocks drift apart, so the offset is interpolated between readings before and after the job.
pub(super) fn align(track: &mut Track, before: Reading, after: Reading) {
    let drift = (after.offset - before.offset) as f64 / (after.at - before.at).max(1) as f64;
    let shift = |time: &mut u64| {
        let drifted = (drift * time.saturating_sub(before.at) as f64) as i64;
        *time = time.saturating_add_signed(before.offset + drifted);
    };
    track.clock_error = before.error.max(after.error);
    track.full_at.iter_mut().chain([&mut track.ended]).for_each(shift);
    for record in &mut track.records {
        match record {
            Record::Task { begin, end, .. }
            | Record::Idle { begin, end }
            | Record::Team { begin, end, .. }
            | Record::Device { begin, end, .. }
            | Record::Span { begin, end, .. } => [begin, end].into_iter().for_each(shift),
            Record::Send { at, .. }
            | Record::Arrive { at, .. }
            | Record::Layout { at, .. }
            | Record::Move { at, .. }
            | Record::Load { at, .. } => shift(at),
            Record::Take { .. } => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drifting_clock_is_corrected_along_the_run() {
        let records = vec![Record::Idle { begin: 1000, end: 6000 }];
        let mut track = Track { records, ended: 11_000, ..Track::default() };
        let before = Reading { at: 1000, offset: -500, error: 7 };
        align(&mut track, before, Reading { at: 11_000, offset: -400, error: 9 });
        assert_eq!(track.records, [Record::Idle { begin: 500, end: 5550 }]);
        assert_eq!((track.ended, track.clock_error), (10_600, 9));
    }
}
