use super::*;
use crate::arena::{Arena, Scope};
use crate::machine::Machine;
use crate::plan::Plan;
use crate::profile::{Object, Pattern};
use imbrex_core::wire::Parcel;
use proptest::prelude::*;
use std::sync::Mutex;

const KIB: u64 = 1024;
const DESCRIBED: &str = r#"{"version": 1, "tiers": [{"name": "hbm", "capacity": "64KiB"},
    {"name": "dram", "capacity": "128KiB", "ordinary": true}, {"name": "cxl", "capacity": "1MiB"}]}"#;

/// A job on this thread, and all that it has said.
struct Job {
    arena: Arc<Arena>,
    said: Arc<Mutex<Vec<String>>>,
    _scope: Scope,
}

impl Job {
    fn on(machine: Option<&str>, plan: &[(&str, Placement)], is_profiled: bool) -> Self {
        let said = Arc::<Mutex<Vec<String>>>::default();
        let (warnings, failures) = (said.clone(), said.clone());
        let plan =
            Plan { arrays: plan.iter().map(|(name, to)| (name.to_string(), to.clone())).collect() };
        let machine = machine.map(|text| Machine::parse(text).unwrap());
        let warn = move |text: &str| warnings.lock().unwrap().push(text.into());
        let arena = Arc::new(Arena::of(machine, plan, is_profiled, warn));
        let fail = move |error: &Error| failures.lock().unwrap().push(format!("failed: {error}"));
        Self { _scope: arena.enter(None, fail), arena, said }
    }

    fn described() -> Self {
        Self::on(Some(DESCRIBED), &[], false)
    }

    fn said(&self) -> Vec<String> {
        self.said.lock().unwrap().clone()
    }
}

fn array(name: &str, kib: u64, placement: Placement) -> Result<Tiered<u64>> {
    Tiered::from_fn(name, (kib * KIB / 8) as usize, placement, |i| i as u64)
}

fn kib_by_tier<T>(array: &Tiered<T>) -> String {
    let parts = array.location().tiers.into_iter();
    Vec::from_iter(parts.map(|(tier, bytes)| format!("{tier} {}", bytes / KIB))).join(", ")
}

#[test]
fn a_full_tier_spills_and_says_so_once() {
    let job = Job::described();
    let first = array("u", 48, Placement::prefer("fast")).unwrap();
    assert_eq!((&*kib_by_tier(&first), job.said().len()), ("hbm 48", 0));
    let second = array("u", 200, Placement::prefer("HBM")).unwrap();
    assert_eq!(kib_by_tier(&second), "hbm 16, dram 128, cxl 56");
    assert_eq!(second.location().spilled, 184 * KIB);
    array("u", 8, Placement::prefer("hbm")).unwrap();
    assert!(matches!(&job.said()[..], [text] if text.contains("`u`: `hbm` is full")));
    drop((first, second));
    assert_eq!(kib_by_tier(&array("v", 64, Placement::strict("hbm")).unwrap()), "hbm 64");
}

#[test]
fn interleaving_shares_evenly_while_all_have_room() {
    let _job = Job::described();
    let both = || Placement::interleave(["hbm", "slow"]);
    assert_eq!(kib_by_tier(&array("u", 96, both()).unwrap()), "hbm 48, cxl 48");
    assert_eq!(kib_by_tier(&array("u", 160, both()).unwrap()), "hbm 64, dram 32, cxl 64");
}

#[test]
fn what_cannot_be_placed_is_an_error_that_names_the_array() {
    let _job = Job::described();
    for (name, kib, placement, advice) in [
        ("u", 65, Placement::strict("hbm"), "`u`: it needs 66560 bytes in `hbm`"),
        ("u", 1, Placement::prefer("hmb"), "did you mean `hbm`"),
        ("u", 1, Placement::interleave([]), "one or more tiers"),
        ("u", 1 << 40, Placement::Anywhere, "more than all tiers hold"),
        ("", 1, Placement::Anywhere, "cannot name an array"),
        ("a\nb", 1, Placement::Anywhere, "cannot name an array"),
    ] {
        let error = array(name, kib, placement).unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
    assert!(Tiered::<f64>::zeroed("u", usize::MAX, Placement::Anywhere).is_err());
    assert!(Tiered::<f64>::zeroed("u", 0, Placement::strict("hbm")).unwrap().is_empty());
}

#[test]
fn a_move_keeps_the_values_and_a_refused_one_changes_nothing() {
    let _job = Job::described();
    let mut u = array("u", 64, Placement::strict("hbm")).unwrap();
    let mut v = array("v", 32, Placement::Anywhere).unwrap();
    v.move_to(Placement::strict("hbm")).unwrap_err();
    assert_eq!((&*kib_by_tier(&v), v.placement()), ("dram 32", &Placement::Anywhere));
    u.move_to(Placement::prefer("slow")).unwrap();
    v.move_to(Placement::strict("hbm")).unwrap();
    assert_eq!([kib_by_tier(&u), kib_by_tier(&v)], ["cxl 64", "hbm 32"]);
    assert!(u.iter().copied().eq(0..8192));
}

#[test]
fn a_plan_wins_until_the_program_moves_the_array_and_its_names_are_checked() {
    let plan = [("u", Placement::prefer("hbm")), ("tabel", Placement::Cached)];
    let job = Job::on(Some(DESCRIBED), &plan, false);
    let travel = |array: Tiered<u64>| {
        let parcel = Parcel::of(&array).unwrap();
        drop(array);
        parcel.open::<Tiered<u64>>(0).unwrap()
    };
    let mut u = travel(array("u", 40, Placement::prefer("cxl")).unwrap());
    assert_eq!(kib_by_tier(&u), "hbm 40");
    u.move_to(Placement::prefer("dram")).unwrap();
    let u = travel(u);
    assert!(kib_by_tier(&u) == "dram 40" && u.iter().copied().eq(0..5120));
    array("table", 1, Placement::Anywhere).unwrap();
    let error =
        job.arena.conclude([job.arena.report(0)].into_iter(), None).unwrap_err().to_string();
    assert!(
        error.contains("no array `tabel`") && error.contains("did you mean `table`"),
        "{error}"
    );
}

/// Version 1 of an array `u` of the bytes 1, 2 and 3, which prefers `nvm`.
const STORED: &[u8] = b"\0\x01u\x01\x03nvm\0\0\x01\0\x03\x01\x02\x03";

#[test]
fn a_stored_array_opens_on_a_machine_without_its_tier_unless_it_was_strict() {
    let job = Job::described();
    let open = |bytes: &[u8]| Parcel { body: imbrex_core::Bytes::copy_of(bytes), bulk: Vec::new() };
    let u: Tiered<u8> = open(STORED).open(0).unwrap();
    assert_eq!((u.name(), &u[..], u.placement()), ("u", &[1, 2, 3][..], &Placement::Anywhere));
    let mut strict = STORED.to_vec();
    strict[3] = 2;
    open(&strict).open::<Tiered<u8>>(0).unwrap_err();
    open(STORED).open::<Tiered<u16>>(0).unwrap_err();
    let said = job.said();
    assert!(
        said[0].contains("may now lie anywhere") && said[1].starts_with("failed: the array `u`")
    );
    assert!(said[1].contains("nvm") && said[2].contains("elements of 1 bytes"), "{said:?}");
}

#[cfg(all(target_os = "linux", not(miri)))]
#[test]
fn the_kernel_has_the_pages_where_they_were_bound() {
    let _job = Job::on(None, &[], false);
    let policy_of = |array: &Tiered<u64>| {
        let (start, maps) =
            (array.pages.as_ptr().addr(), std::fs::read_to_string("/proc/self/numa_maps"));
        let starts =
            |line: &&str| usize::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap();
        let maps = maps.unwrap();
        let line = maps.lines().take_while(|line| starts(line) <= start).last().unwrap();
        line.split(' ').nth(1).unwrap().to_string()
    };
    let mut u = Tiered::<u64>::zeroed("u", 1 << 17, Placement::prefer("ordinary")).unwrap();
    if !u.location().is_bound {
        return eprintln!("skipped: memory cannot be bound here");
    }
    assert!(policy_of(&u).starts_with("prefer"), "{}", policy_of(&u));
    for tier in Machine::detect().tiers {
        u.move_to(Placement::strict(&tier.name)).unwrap();
        let nodes = u.nodes().unwrap();
        assert!(nodes.keys().all(|node| tier.nodes.contains(node)), "{nodes:?}");
        assert_eq!(nodes.values().sum::<u64>(), 1 << 20, "every page has been touched");
    }
    u.move_to(Placement::interleave(["ordinary"])).unwrap();
    assert!(policy_of(&u).starts_with("interleave"), "{}", policy_of(&u));
    u.move_to(Placement::Anywhere).unwrap();
    assert!(policy_of(&u) == "default" && !u.location().is_bound);
}

#[cfg(all(target_os = "linux", not(miri)))]
#[test]
fn where_binding_is_forbidden_only_a_strict_placement_fails() {
    let contained = || {
        if crate::pages::forbid_on_this_thread(libc::SYS_move_pages).is_err() {
            return eprintln!("skipped: this system has no seccomp");
        }
        let job = Job::on(None, &[], false);
        if Machine::detect().tiers[0].nodes.is_empty() {
            return eprintln!("skipped: this system has no NUMA nodes");
        }
        if let Ok(checked) = array("t", 64, Placement::strict("fast")) {
            assert_eq!(checked.nodes().unwrap().values().sum::<u64>(), 64 * KIB);
        }
        crate::pages::forbid_on_this_thread(libc::SYS_mbind).unwrap();
        for name in ["u", "v"] {
            assert!(!array(name, 64, Placement::prefer("fast")).unwrap().location().is_bound);
        }
        assert!(matches!(&job.said()[..], [text] if text.contains("cannot be bound")));
        let error = array("w", 64, Placement::strict("fast")).unwrap_err().to_string();
        assert!(error.contains("`w`: memory cannot be bound"), "{error}");
    };
    std::thread::spawn(contained).join().unwrap();
}

const SIDE: usize = if cfg!(miri) { 16 } else { 256 };
const LEN: usize = SIDE * SIDE;

/// The profile of an array whose elements link it into one random cycle.
fn profile(kernel: impl FnOnce(&mut Tiered<u64>)) -> Object {
    let _job = Job::on(Some(DESCRIBED), &[], true);
    let mut u = Tiered::from_fn("u", LEN, Placement::Anywhere, |i| scatter(i) as u64).unwrap();
    kernel(&mut u);
    u.watch.as_ref().unwrap().object("u")
}

/// A congruence of full period.
fn scatter(i: usize) -> usize {
    (i * 25_173 + 13_849) % LEN
}

fn hashed(i: usize) -> usize {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(i) as usize % (LEN - 8)
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn kernels_are_classified_from_their_profiles() {
    fn read(u: &Tiered<u64>, indices: impl Iterator<Item = usize>) {
        indices.for_each(|i| _ = u[i]);
    }
    let inner = || 1000..LEN.saturating_sub(1000);
    let cube = |i: usize| (0..27).map(move |k| i + k / 9 * 900 + k / 3 % 3 * 30 + k % 3 - 931);
    type Kernel<'a> = &'a dyn Fn(&mut Tiered<u64>);
    let kernels: [(&str, Kernel); 14] = [
        ("stream", &|u| read(u, 0..LEN)),
        ("stream", &|u| read(u, (0..LEN).rev())),
        ("stream", &|u| (0..LEN).for_each(|i| u[i] = u[i] / 2 + 1)),
        ("stream", &|u| u.iter_mut().for_each(|x| *x += 1)),
        ("stride", &|u| read(u, (0..LEN).step_by(2))),
        ("stride", &|u| read(u, (0..LEN).map(|i| i % SIDE * SIDE + i / SIDE))),
        ("stencil", &|u| read(u, inner().flat_map(|i| [i - 1, i, i + 1]))),
        ("stencil", &|u| read(u, inner().flat_map(|i| [i - SIDE, i + SIDE, i - 1, i + 1]))),
        ("stencil", &|u| read(u, inner().take(5000).flat_map(cube))),
        ("gather", &|u| read(u, (0..LEN).map(hashed))),
        ("gather", &|u| (0..LEN).for_each(|i| u[hashed(i)] += 1)),
        ("gather", &|u| read(u, (0..LEN).map(hashed).flat_map(|i| i..i + 4))),
        ("gather", &|u| (0..LEN).map(hashed).for_each(|i| _ = &u[i..i + 8])),
        ("chase", &|u| _ = (0..LEN).fold(1, |at, _| u[at] as usize)),
    ];
    for (number, (kind, kernel)) in kernels.into_iter().enumerate() {
        let object = profile(kernel);
        let is_regular = !matches!(kind, "gather" | "chase");
        let pattern = if is_regular { Pattern::Regular } else { Pattern::Irregular };
        assert_eq!(
            (object.shares.kind(), object.pattern()),
            (kind, pattern),
            "{number}: {object:?}"
        );
    }
    let both = profile(|u| read(u, (0..LEN).chain((0..LEN).map(hashed))));
    assert_eq!(both.pattern(), Pattern::Mixed);
}

#[test]
fn reads_writes_and_threads_are_counted_exactly() {
    let object = profile(|u| {
        u.set_intensity(2.5);
        u.swap(0, 9);
        u[4..7].fill(0);
        assert_eq!((u.len(), u.get(LEN), u.iter().len()), (LEN, None, LEN));
        let u = &*u;
        std::thread::scope(|scope| (0..3).for_each(|i| _ = scope.spawn(move || u[i])));
    });
    assert_eq!((object.reads, object.writes, object.threads), (LEN as u64 + 5, 5, 4));
    assert_eq!(
        (object.bytes, object.intensity, object.lifetimes.len()),
        (8 * LEN as u64, Some(2.5), 1)
    );
    assert!((object.assumed - LEN as f64 / (LEN + 10) as f64).abs() < 1e-9);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: if cfg!(miri) { 1 } else { 48 },
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_tier_is_overfilled_and_all_room_comes_back(
        moves in prop::collection::vec((0..4usize, 0..9000usize, 0..5usize), 1..20),
    ) {
        let _job = Job::described();
        let mut arrays: [Option<Tiered<u64>>; 4] = Default::default();
        for (at, len, how) in moves {
            let placement = [
                Placement::prefer("hbm"),
                Placement::strict("hbm"),
                Placement::interleave(["hbm", "dram", "cxl"]),
                Placement::Cached,
                Placement::prefer("cxl"),
            ][how].clone();
            match &mut arrays[at] {
                Some(array) if len % 2 == 0 => _ = array.move_to(placement),
                slot => *slot = Tiered::zeroed("u", len, placement).ok(),
            }
            let parts = Vec::from_iter(arrays.iter().flatten().flat_map(|u| u.location().tiers));
            let used = |name: &str| parts.iter().filter(|part| part.0.starts_with(name)).map(|part| part.1).sum::<u64>();
            prop_assert!(used("hbm") <= 64 * KIB && used("dram") <= 128 * KIB);
            prop_assert_eq!(used(""), arrays.iter().flatten().map(|u| 8 * u.len() as u64).sum::<u64>());
        }
        drop(arrays);
        prop_assert!(array("u", 64, Placement::strict("hbm")).is_ok());
    }
}
