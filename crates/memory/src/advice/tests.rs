use super::Memory::{Cache, Fast, Ordinary};
use super::*;
use crate::{Object, Shares};

const GIB: u64 = 1 << 30;
const HBM: &str = r#"{"name": "hbm", "capacity": "16GiB", "bandwidth": "330GB/s", "latency": 154}"#;
const DRAM: &str = r#"{"name": "dram", "capacity": "96GiB", "bandwidth": "77GB/s", "latency": 130, "ordinary": true}"#;
const CXL: &str = r#"{"name": "cxl", "capacity": "256GiB", "bandwidth": "30GB/s", "latency": 260}"#;

fn machine(tiers: &[&str]) -> Machine {
    let keys = r#""version": 1, "cores": 64, "threads_per_core": 4, "last_cache": "32MiB""#;
    Machine::parse(&format!(r#"{{{keys}, "tiers": [{}]}}"#, tiers.join(","))).unwrap()
}

/// The Knights Landing node of the thesis.
fn knl() -> Machine {
    let mut machine = machine(&[HBM, DRAM]);
    machine.cache_mode = true;
    machine
}

fn stream(name: &str, bytes: u64) -> Object {
    let shares = Shares { stream: 1.0, ..Shares::default() };
    let (reads, element_bytes, threads) = (1 << 30, 8, 64);
    Object { name: name.into(), bytes, reads, element_bytes, threads, shares, ..Object::default() }
}

fn gather(name: &str, bytes: u64, threads: u32) -> Object {
    Object { threads, shares: Shares { gather: 1.0, ..Shares::default() }, ..stream(name, bytes) }
}

fn on(machine: &Machine, objects: &[Object]) -> Advice {
    advise(&Profile { objects: objects.into() }, machine, &Options::default()).unwrap()
}

fn alone(object: Object) -> (&'static str, Memory) {
    let choice = &on(&knl(), &[object]).choices[0];
    (choice.rule, choice.memory)
}

fn tiers(advice: &Advice) -> Vec<&str> {
    advice.choices.iter().map(|choice| &*choice.tier).collect()
}

#[track_caller]
fn says(text: &str, expected: &str) {
    assert!(text.contains(expected), "{text}");
}

#[test]
fn r1_one_thread() {
    assert_eq!(alone(Object { threads: 1, ..stream("u", GIB) }), ("R1", Ordinary));
    assert_eq!(alone(Object { threads: 2, ..stream("u", GIB) }), ("R4", Fast));
}

#[test]
fn r2_intensity_above_alpha() {
    let with = |intensity| alone(Object { intensity: Some(intensity), ..stream("u", GIB) });
    assert_eq!(with(10f64.next_up()), ("R2", Ordinary));
    assert_eq!(with(10.0), ("R4", Fast));
}

#[test]
fn r3_smaller_than_the_last_cache() {
    assert_eq!(alone(stream("u", (32 << 20) - 1)), ("R3", Ordinary));
    assert_eq!(alone(stream("u", 32 << 20)), ("R4", Fast));
}

#[test]
fn r4_regular_and_fits() {
    assert_eq!(alone(stream("u", 16 * GIB)), ("R4", Fast));
    let with = |stencil: f64| {
        let shares = Shares { stencil, stride: 0.05, chase: 0.95 - stencil, ..Shares::default() };
        alone(Object { shares, ..stream("u", GIB) })
    };
    assert_eq!(with(0.7), ("R4", Fast));
    assert_eq!(with(0.699), ("R7", Ordinary));
}

#[test]
fn r5_regular_and_a_little_too_large() {
    assert_eq!(alone(stream("u", 16 * GIB + 1)), ("R5", Cache));
    assert_eq!(alone(stream("u", 20 * GIB)), ("R5", Cache));
    let flat = on(&machine(&[HBM, DRAM]), &[stream("u", 20 * GIB)]);
    assert_eq!((flat.choices[0].rule, flat.choices[0].memory), ("R5", Ordinary));
    says(&flat.choices[0].reason, "no cache mode");
}

#[test]
fn r6_regular_and_much_too_large() {
    assert_eq!(alone(stream("u", 20 * GIB + 1)), ("R6", Ordinary));
}

#[test]
fn r7_irregular_with_few_threads() {
    assert_eq!(alone(gather("t", GIB, 2)), ("R7", Ordinary));
    assert_eq!(alone(gather("t", GIB, 127)), ("R7", Ordinary));
    // More threads than the hardware has hide nothing.
    let mut plain = knl();
    plain.threads_per_core = 1;
    assert_eq!(on(&plain, &[gather("t", GIB, 256)]).choices[0].rule, "R7");
}

#[test]
fn r8_irregular_with_many_threads() {
    assert_eq!(alone(gather("t", 16 * GIB, 128)), ("R8", Fast));
    assert_eq!(alone(gather("t", 16 * GIB + 1, 128)), ("R8", Ordinary));
}

#[test]
fn earlier_rules_come_first() {
    let small = Object { intensity: Some(99.0), ..gather("t", 8, 1) };
    assert_eq!(alone(Object { reads: 0, ..small.clone() }), ("none", Ordinary));
    assert_eq!(alone(small.clone()).0, "R1");
    assert_eq!(alone(Object { threads: 256, ..small }).0, "R2");
    assert_eq!(alone(gather("t", 8, 256)).0, "R3");
}

#[test]
fn thresholds_can_be_moved_within_their_range() {
    let busy = Object { intensity: Some(3.0), ..stream("a", GIB) };
    let profile = Profile { objects: vec![busy, stream("b", 30 * GIB), gather("c", GIB, 128)] };
    let options = Options { alpha: 2.0, beta: 2.0, gamma: 3.0, solver: Solver::Exact };
    let choices = advise(&profile, &knl(), &options).unwrap().choices;
    assert_eq!(Vec::from_iter(choices.iter().map(|choice| choice.rule)), ["R2", "R5", "R7"]);
    let error = |options| advise(&profile, &knl(), &options).unwrap_err().to_string();
    says(&error(Options { beta: 0.5, ..options }), "beta is 0.5");
    says(&error(Options { alpha: f64::NAN, ..options }), "alpha is NaN");
}

#[test]
fn a_profile_built_in_code_is_checked_too() {
    let objects = vec![Object { lifetimes: vec![[0.0, f64::NAN]], ..stream("u", 1) }];
    let error = advise(&Profile { objects }, &knl(), &Options::default()).unwrap_err();
    says(&error.to_string(), "object `u`: `lifetimes` has [0, NaN]");
}

#[test]
fn objects_that_never_meet_share_the_same_bytes() {
    let during = |name, life| Object { lifetimes: vec![life], ..stream(name, 12 * GIB) };
    let apart = on(&knl(), &[during("a", [0.0, 2.0]), during("b", [2.0, 3.0])]);
    assert_eq!((tiers(&apart), apart.fast_peak), (vec!["hbm", "hbm"], 12 * GIB));
    // With equal references, the longer life wins.
    let together = on(&knl(), &[during("b", [1.999, 3.0]), during("a", [0.0, 2.0])]);
    assert_eq!(tiers(&together), ["dram", "hbm"]);
}

#[test]
fn a_written_object_evicts_one_that_is_only_read() {
    let written = Object { reads: 0, writes: 3 << 28, ..stream("out", 11 * GIB) };
    let profile =
        Profile { objects: vec![Object { assumed: 0.9, ..stream("in", 12 * GIB) }, written] };
    let options = Options { solver: Solver::Thesis, ..Options::default() };
    let advice = advise(&profile, &knl(), &options).unwrap();
    assert_eq!((tiers(&advice), advice.solver), (vec!["dram", "hbm"], "thesis"));
    says(&advice.choices[0].reason, "`out` (11 GiB, impact 60% against its own 40%) evicted it");
    says(&advice.choices[0].reason, "90% of its accesses went through slices");
}

#[test]
fn fast_memory_is_flat_or_a_cache_but_never_both() {
    let with =
        |reads| on(&knl(), &[stream("small", GIB), Object { reads, ..stream("big", 18 * GIB) }]);
    let (flat, cached) = (with(1 << 29), with(1 << 31));
    assert_eq!((tiers(&flat), flat.fast_peak), (vec!["hbm", "dram"], GIB));
    assert_eq!((tiers(&cached), cached.fast_peak), (vec!["cache", "cache"], 0));
    says(&cached.notes[0], "cache mode, which is set at boot");
    assert_eq!(cached.plan().arrays["big"], Placement::Cached);
    // A busy table that would suffer behind the cache tips it back.
    assert_eq!(
        tiers(&on(&knl(), &[stream("big", 18 * GIB), gather("t", GIB, 64)])),
        ["dram", "dram"]
    );
}

#[test]
fn a_standing_cache_takes_what_the_flat_part_cannot() {
    let mut hybrid = machine(&[HBM, DRAM]);
    (hybrid.tiers[0].capacity, hybrid.tiers[1].cache) = (8 * GIB, 8 * GIB);
    let objects = [stream("a", 8 * GIB), stream("b", 10 * GIB), stream("c", 11 * GIB)];
    assert_eq!(tiers(&on(&hybrid, &objects)), ["hbm", "cache", "dram"]);
}

#[test]
fn over_cxl_everything_stays_in_dram_until_that_is_full() {
    let (idle, serial) = (Object { reads: 0, ..stream("idle", 40 * GIB) }, gather("s", GIB, 1));
    let mut objects = vec![idle, serial, gather("t", 40 * GIB, 64)];
    let roomy = on(&machine(&[DRAM, CXL]), &objects);
    assert_eq!((tiers(&roomy), roomy.modelled_speedup), (vec!["dram"; 3], Some(1.0)));
    says(&roomy.choices[2].reason, "dram (130 ns against 260 in cxl)");
    objects.push(stream("u", 40 * GIB));
    let full = on(&machine(&[DRAM, CXL]), &objects);
    assert_eq!(tiers(&full), ["cxl", "dram", "dram", "dram"]);
    assert!(full.modelled_speedup > Some(1.0));
}

#[test]
fn what_ordinary_memory_cannot_hold_goes_further_or_is_noted() {
    let objects = [stream("a", GIB), stream("b", 60 * GIB), gather("c", 60 * GIB, 64)];
    assert_eq!(tiers(&on(&machine(&[HBM, DRAM, CXL]), &objects)), ["hbm", "cxl", "dram"]);
    says(&on(&machine(&[HBM, DRAM]), &objects).notes[0], "need 120 GiB at once");
    let huge = [stream("a", u64::MAX), stream("b", u64::MAX)];
    says(&on(&knl(), &huge).notes.concat(), "need 16 EiB at once");
}

#[test]
fn one_tier_takes_everything() {
    let advice = on(&machine(&[DRAM]), &[stream("u", GIB), gather("t", GIB, 256)]);
    assert!(advice.choices.iter().all(|choice| choice.memory == Ordinary && choice.tier == "dram"));
    assert_eq!((advice.fast_peak, advice.modelled_speedup), (0, None));
    says(&advice.notes[0], "one memory tier");
    assert_eq!(on(&knl(), &[]).plan(), Plan::default());
}

#[test]
fn the_model_follows_the_figures() {
    let speedup = |machine: &Machine, object| on(machine, &[object]).modelled_speedup;
    assert!((speedup(&knl(), stream("u", GIB)).unwrap() - 330.0 / 77.0).abs() < 1e-9);
    assert_eq!(speedup(&knl(), gather("t", GIB, 64)), Some(1.0));
    // Two lines in flight for each of 128 threads, against the bandwidth of DRAM.
    let expected = (64.0 / 77.0) / (154.0 / 256.0);
    assert!((speedup(&knl(), gather("t", GIB, 128)).unwrap() - expected).abs() < 1e-9);
    let mut unknown = knl();
    unknown.tiers[0].latency = None;
    assert_eq!(speedup(&unknown, stream("u", GIB)), None);
}

#[test]
fn a_saved_plan_keeps_the_reasons() {
    let advice = on(&knl(), &[stream("u \"1\"", GIB), gather("t", GIB, 64)]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan.json");
    advice.save_plan(&path).unwrap();
    assert_eq!(Plan::load(&path), Ok(advice.plan()));
    says(&std::fs::read_to_string(path).unwrap(), &advice.choices[1].reason);
}

#[test]
#[ignore = "slow unless optimised"]
fn two_million_lifetimes_are_advised() {
    let mut random = pack::tests::Random(4);
    let object = |index: u32| {
        let life = |step| {
            let birth = f64::from(step) + random.below(1 << 20) as f64 / f64::from(1 << 21);
            [birth, birth + random.below(1 << 20) as f64 / f64::from(1 << 21)]
        };
        let lifetimes = (0..1024).map(life).collect();
        let [reads, writes, mib] = [1 << 30, 1 << 30, 100].map(|limit| random.below(limit));
        Object { lifetimes, reads, writes, ..stream(&index.to_string(), (32 + mib) << 20) }
    };
    let advice = on(&knl(), &Vec::from_iter((0..2000).map(object)));
    assert_eq!(advice.solver, "improved");
    assert!((15 * GIB..=16 * GIB).contains(&advice.fast_peak), "{}", advice.fast_peak);
}
