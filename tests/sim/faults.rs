//! The virtual clock, and the faults of the simulated machine.

use crate::probe::{Do, assert_says, call, drive, play, simulated};
use imbrex::Builder;
use std::time::Duration;

#[test]
fn timers_follow_the_virtual_clock() {
    // By a real clock, this would take a hundred hours.
    let hour = Duration::from_secs(3600);
    let later =
        |rest, to: usize| Do::After(hour, call(to % 4, Do::All(vec![Do::Mark('t'), rest])).into());
    let job = (0..100).fold(Do::All(Vec::new()), later);
    for seed in 0..4 {
        let probes = play(simulated(seed, 3), &[(0, job.clone())]).unwrap();
        let mut hours: Vec<_> = probes
            .iter()
            .flat_map(|probe| &probe.marks)
            .map(|(_, at)| at.as_secs() / 3600)
            .collect();
        hours.sort_unstable();
        assert_eq!(hours, Vec::from_iter(1..=100));
    }
}

/// The virtual time that each probe takes for 200 calls to itself.
fn solo_times(builder: Builder) -> Vec<Duration> {
    // A burst, so that the time is that of the tasks more than of the delays between them.
    let burst = |to| (to, Do::All(vec![call(to, Do::Mark('m')); 200]));
    let probes = play(builder, &[0, 1, 2, 3].map(burst)).unwrap();
    probes.iter().map(|probe| probe.marks[199].1 - probe.marks[0].1).collect()
}

#[test]
fn a_slow_rank_is_slow_and_the_others_are_not() {
    let ratios = |seed| {
        let slowed = solo_times(simulated(seed, 4).sim_faults("slow-rank=2"));
        let plain = solo_times(simulated(seed, 4));
        [1, 2].map(|rank| slowed[rank].div_duration_f64(plain[rank]))
    };
    let all: Vec<_> = (0..21).map(ratios).collect();
    let [other, slow] = [0, 1].map(|which| {
        let mut ratios: Vec<_> = all.iter().map(|pair| pair[which]).collect();
        ratios.sort_by(f64::total_cmp);
        ratios[10]
    });
    assert!(other < 2.0 && slow > 4.0, "{all:?}");
}

#[test]
fn a_stalled_link_holds_up_its_two_ranks_and_loses_nothing() {
    let rallies = [(0, Do::Rally(1, 99)), (2, Do::Rally(3, 99))];
    // For each rally, how many seeds give it a pause of 100 ms, which no ordinary delay is.
    let paused = |faults| {
        let mut counts = [0, 0];
        for seed in 0..40 {
            let probes = play(simulated(seed, 4).sim_faults(faults), &rallies).unwrap();
            assert!(probes.iter().all(|probe| probe.marks.len() == 50));
            for (count, probe) in counts.iter_mut().zip([&probes[0], &probes[2]]) {
                let pause = probe.marks.windows(2).map(|pair| pair[1].1 - pair[0].1).max();
                *count += usize::from(pause > Some(Duration::from_millis(100)));
            }
        }
        counts
    };
    let (plain, stalled) = (paused("none"), paused("stalled-link=2-3"));
    assert!(stalled[0] <= plain[0] + 2 && stalled[1] >= plain[1] + 5, "{plain:?} {stalled:?}");
}

#[test]
fn a_dead_rank_ends_the_job_with_its_name() {
    let rallies = [(0, Do::Rally(1, 2000)), (2, Do::Rally(3, 2000))];
    for seed in 0..24 {
        let rank = seed % 4;
        let builder = simulated(seed, 4).sim_faults(&format!("dead-rank={rank}"));
        let error = play(builder, &rallies).map(drop).unwrap_err();
        assert!(!error.is_usage());
        assert_says(error, &[&format!("rank {rank} died")]);
    }
    let any = |seed| play(simulated(seed, 4).sim_faults("dead-rank"), &rallies).map(drop);
    let errors: std::collections::BTreeSet<_> =
        (0..24).map(|seed| any(seed).unwrap_err().to_string()).collect();
    assert_eq!(errors.len(), 4, "{errors:?}");
}

#[test]
fn a_bad_fault_is_refused_before_the_driver_starts() {
    for (builder, advice) in [
        (simulated(1, 4).sim_faults("slowrank"), "did you mean slow-rank?"),
        (simulated(1, 4).sim_faults("slow-rank=two"), "names no rank"),
        (simulated(1, 4).sim_faults("dead-rank=4"), "0 to 3"),
        (simulated(1, 4).sim_faults("stalled-link=1-9"), "names rank 9"),
        (simulated(1, 4).sim_faults("stalled-link=1-1"), "two different ranks"),
        (simulated(1, 4).sim_faults("dead-rank,dead-rank"), "twice"),
        (Builder::new().sim_faults("slow-rank"), "set IMBREX_SIM_SEED"),
    ] {
        let error = drive(builder, |_, _| Ok(())).unwrap_err();
        assert!(error.is_usage(), "{error}");
        assert_says(error, &[advice]);
    }
}
