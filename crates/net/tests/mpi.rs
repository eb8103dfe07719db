//! The MPI link. Each test runs itself again under `mpirun`.

#![allow(unsafe_code)]

#[path = "common/calls.rs"]
mod calls;
mod common;

use common::{MIB, NORMAL, all_to_all, frame, options, receive, urgent_overtakes};
use imbrex_core::{Bytes, Time};
use imbrex_net::mpi::{Threads, World, abort};
use imbrex_net::{Clock, Endpoint, Idle, Lane, Options, launcher};
use mpi::collective::SystemOperation;
use mpi::topology::Color;
use mpi::traits::*;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

const IS_RANK: &str = "IMBREX_NET_TEST_RANK";
/// Set to keep the ranks that it lists from asking for the ring.
const DECLINING: &str = "IMBREX_NET_TEST_DECLINING";
/// Set where the ring must be off.
const NO_RING: (&str, &str) = ("IMBREX_NET_TEST_NO_RING", "1");
const RING_DECLINED: &[(&str, &str)] = &[(DECLINING, "0,1,2"), NO_RING];
const SHARED_MEMORY: &[(&str, &str)] = &[];
/// Open MPI's settings. Other libraries ignore them.
const TCP: &[(&str, &str)] = &[
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "tcp,self"),
    ("OMPI_MCA_btl_tcp_if_include", "lo"),
    NO_RING,
];

fn start(world: World, link: Option<&str>, origin: Instant) -> Endpoint {
    let declining = std::env::var(DECLINING).unwrap_or_default();
    let declines = declining.split(',').any(|rank| rank.parse() == Ok(world.rank()));
    world.endpoints(&Options { shared_memory: !declines, ..options(origin, link) }).remove(0)
}

/// Runs `work` on every rank of each job, and expects the job to exit with `status`.
fn under_mpirun(test: &str, jobs: &[(u32, &[(&str, &str)])], status: i32, work: fn()) {
    if std::env::var_os(IS_RANK).is_some() {
        return work();
    }
    // Ranks spin, so jobs that share cores crawl.
    static ONE_JOB: Mutex<()> = Mutex::new(());
    let _alone = ONE_JOB.lock().unwrap_or_else(PoisonError::into_inner);
    for &(ranks, transport) in jobs {
        let output = Command::new("mpirun")
            .args(["-n", &ranks.to_string()])
            .arg(std::env::current_exe().unwrap())
            .args([test, "--exact", "--nocapture"])
            .envs(
                [IS_RANK, "OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"]
                    .map(|k| (k, "1")),
            )
            .env("OMPI_MCA_rmaps_base_oversubscribe", "1")
            .env("OMPI_MCA_hwloc_base_binding_policy", "none")
            .env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
            .env("MPIEXEC_TIMEOUT", "120")
            .envs(transport.iter().copied())
            .output()
            .expect("the mpi feature's tests need mpirun on the PATH");
        let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert_eq!(output.status.code(), Some(status), "{ranks} ranks {transport:?}\n{out}{err}");
        assert!(status != 0 || out.contains("1 passed"), "no rank ran {test}\n{out}");
    }
}

#[test]
fn frames_arrive_and_closing_leaves_nothing_behind() {
    let probing = [RING_DECLINED, &[(calls::POSING, "1")]].concat();
    let jobs = [
        (2, SHARED_MEMORY),
        (3, SHARED_MEMORY),
        (3, RING_DECLINED),
        (3, &probing),
        (2, TCP),
        (3, TCP),
    ];
    under_mpirun("frames_arrive_and_closing_leaves_nothing_behind", &jobs, 0, || {
        let origin = Instant::now();
        let join = || World::join(None, false, false).unwrap();
        let world = join();
        let (rank, ranks) = (world.rank(), world.ranks());
        assert_eq!(launcher().map(|launch| (launch.rank, launch.ranks)), Some((rank, Some(ranks))));
        assert!(world.threads() >= Threads::OneAtATime);
        assert_eq!(world.min_max(if rank == 1 { u64::MAX - 1 } else { 7 }), (7, u64::MAX - 1));
        assert!(world.gather_all(rank * 2).into_iter().eq((0..ranks).map(|rank| rank * 2)));
        let bytes_of = |rank| vec![rank as u8; rank as usize];
        let node = (rank as usize, (0..ranks).map(bytes_of).collect());
        assert_eq!(world.gather_node(&bytes_of(rank)), node);
        drop(world);

        for link in [None, Some("latency=200us,bandwidth=2GB/s")] {
            // Closes with whole frames, parts of one and a backlog all outstanding.
            let mut end = start(join(), link, origin);
            assert_eq!(end.idle(), Idle::Poll);
            let small = frame(0, Lane::Control, 9000, &[]);
            for to in 0..ranks {
                (0..100).for_each(|_| end.send(to, small.clone(), Time(0)));
                (0..2).for_each(|_| end.send(to, frame(0, NORMAL, 8, &[9 * MIB]), Time(0)));
            }
            assert!(end.is_busy());
            (0..rank).for_each(|_| end.poll(Time::since(origin), &mut |_, _| ()));
            end.close();

            let mut end = start(join(), link, origin);
            std::thread::scope(|scope| {
                scope.spawn(|| all_to_all(&mut end, rank, ranks, origin));
            });
            end.close();

            let mut end = start(join(), link, origin);
            urgent_overtakes(&mut end, rank, origin);
            end.close();

            // The last word of a rank that closes is still heard.
            let mut end = start(join(), link, origin);
            let last_word = frame(5, Lane::Control, 8, &[5 * MIB]);
            match rank {
                0 => assert_eq!(receive(&mut end, origin, 1), [(1, last_word)]),
                1 => end.send(0, last_word, Time(0)),
                _ => {}
            }
            end.close();
        }
    });
}

#[test]
fn planes_run_at_once_and_the_world_outlives_them() {
    let test = "planes_run_at_once_and_the_world_outlives_them";
    under_mpirun(test, &[(3, SHARED_MEMORY), (3, TCP)], 0, || {
        let (origin, world) = (Instant::now(), World::join(None, false, true).unwrap());
        let (rank, ranks) = (world.rank(), world.ranks());
        let options = Options { planes: 2, ..options(origin, Some("ranks-per-node=2")) };
        let mut ends = world.endpoints(&options);
        if world.threads() == Threads::Many {
            std::thread::scope(|scope| {
                for end in &mut ends {
                    scope.spawn(move || all_to_all(end, rank, ranks, origin));
                }
            });
        } else {
            println!("skipped the threads, which need MPI_THREAD_MULTIPLE");
        }
        ends.into_iter().for_each(Endpoint::close);
        // One window of rings for each plane, and a board for the node of two ranks.
        let rings = if std::env::var_os(NO_RING.0).is_none() { 2 } else { 0 };
        assert_eq!(calls::take(&calls::WINDOWS_FREED), rings + usize::from(rank < 2));

        for len in [0, 5, 33 * MIB] {
            let bytes = common::pattern(len, 0);
            match rank {
                0 => (1..ranks).for_each(|from| assert!(world.recv(from) == *bytes)),
                _ => world.send(0, &bytes),
            }
        }
    });
}

#[test]
fn clocks_with_different_origins_are_aligned() {
    under_mpirun("clocks_with_different_origins_are_aligned", &[(5, TCP)], 0, || {
        let world = World::join(None, false, false).unwrap();
        let ahead = [7, 0, 1000, 3, 50].map(|seconds: i64| seconds * 1_000_000_000);
        let mine = ahead[world.rank() as usize];
        let wall = || UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
        let clock: Clock = Arc::new(move || Time((wall() + mine) as u64));
        let (offset, error) = world.clock_offset(&clock);
        assert!(offset.abs_diff(ahead[0] - mine) <= error, "{offset} {error}");
        assert!(error < 100_000 && (world.rank() > 0 || error == 0), "{error}");
    });
}

#[test]
fn ranks_of_a_node_take_turns_through_shared_memory() {
    under_mpirun("ranks_of_a_node_take_turns_through_shared_memory", &[(3, TCP)], 0, || {
        let (origin, world) = (Instant::now(), World::join(None, false, false).unwrap());
        let rank = world.rank();
        // Each poll takes a second and the receiver dawdles, so the link seems very slow.
        const SECOND: u64 = 1_000_000_000;
        let time = Arc::new(AtomicU64::new(0));
        let shared = time.clone();
        let clock: Clock = Arc::new(move || Time(shared.load(Relaxed)));
        let options = Options { clock, ..options(origin, Some("ranks-per-node=2")) };
        let mut end = world.endpoints(&options).remove(0);
        let await_frames = |end: &mut Endpoint, mut count: usize| {
            while count > 0 || end.is_busy() {
                assert!(origin.elapsed() < Duration::from_secs(100));
                end.poll(Time(time.fetch_add(SECOND, Relaxed) + SECOND), &mut |_, _| count -= 1);
                if rank == 2 {
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
        };
        let (bulk, word) = (frame(0, NORMAL, 8, &[16 * MIB]), frame(1, Lane::Control, 8, &[]));
        for sender in [0, 0, 1, 1] {
            if rank == 2 {
                await_frames(&mut end, 1);
                end.send(sender, word.clone(), Time(0));
                await_frames(&mut end, 0);
            } else if rank == sender {
                end.send(2, bulk.clone(), Time(0));
                await_frames(&mut end, 1);
            }
            world.min_max(0);
        }
        // The ranks' clocks meet again, long after the last turn.
        time.store(1_000_000_000 * SECOND, Relaxed);
        // The senders have measured the link. The second finds it taken.
        for sender in 0..2 {
            world.min_max(0);
            if rank == sender {
                let before = end.counters().packets;
                end.send(2, bulk.clone(), Time(0));
                assert_eq!(end.counters().packets > before, sender == 0);
            }
        }
        world.min_max(0);
        end.close();
    });
}

#[test]
fn a_bandwidth_for_several_ranks_to_share_is_refused() {
    let check = |text: &str| World::check_link(&text.parse().unwrap());
    assert_eq!((check("bandwidth=1GB/s"), check("latency=1us,ranks-per-node=2")), (Ok(()), Ok(())));
    let error = check("bandwidth=1GB/s,ranks-per-node=2").unwrap_err();
    assert!(error.to_string().contains("in one process"));
}

#[test]
fn the_ring_replaces_every_mpi_call_unless_any_rank_rules_it_out() {
    let mut jobs = vec![(3, SHARED_MEMORY), (2, TCP), (3, &[(DECLINING, "1"), NO_RING])];
    if mpi::environment::library_version().unwrap().contains("Open MPI") {
        jobs.push((2, &[("OMPI_MCA_osc", "^sm"), NO_RING]));
        jobs.push((2, &[("OMPI_MCA_osc_sm_backing_directory", "/no/such/folder"), NO_RING]));
    } else {
        println!("skipped the windows that cannot be made, which need Open MPI");
        jobs[1].1 = &[("MPIR_CVAR_NOLOCAL", "1"), NO_RING];
    }
    under_mpirun("the_ring_replaces_every_mpi_call_unless_any_rank_rules_it_out", &jobs, 0, || {
        let has_ring = std::env::var_os(NO_RING.0).is_none();
        let (origin, world) = (Instant::now(), World::join(None, false, false).unwrap());
        let (rank, ranks) = (world.rank(), world.ranks());
        let mut end = start(world, None, origin);

        // Short frames would fit where long ones wait, and all add up to many rings.
        let frames: Vec<_> =
            (0..300).map(|n| frame(n, NORMAL, [30_000, 8, 47, 48][n as usize % 4], &[])).collect();
        for to in [rank, (rank + 1) % ranks] {
            frames.iter().for_each(|frame| end.send(to, frame.clone(), Time(0)));
        }
        assert!(end.is_busy());
        let arrived = receive(&mut end, origin, 2 * frames.len());
        for from in [rank, (rank + ranks - 1) % ranks] {
            let found = arrived.iter().filter(|(source, _)| *source == from);
            assert!(found.map(|(_, frame)| frame).eq(&frames));
        }
        let used = [&calls::SENDS, &calls::POLLS].map(|count| calls::take(count) > 0);
        assert_eq!(used, [!has_ring; 2]);
        end.close();
        assert_eq!(calls::take(&calls::WINDOWS_FREED), usize::from(has_ring));
    });
}

#[test]
fn sends_finish_though_their_receiver_has_nothing_left_to_ask_of_mpi() {
    let test = "sends_finish_though_their_receiver_has_nothing_left_to_ask_of_mpi";
    under_mpirun(test, &[(2, SHARED_MEMORY)], 0, || {
        let (origin, world) = (Instant::now(), World::join(None, false, false).unwrap());
        let rank = world.rank();
        let mut end = start(world, None, origin);
        let (bulk, word) = (frame(0, Lane::Control, 8, &[16 << 10]), frame(1, NORMAL, 8, &[]));
        for count in [40, 400] {
            if rank == 0 {
                // The receiver keeps up, and its acknowledgements pile up inside its MPI.
                for _ in 0..count {
                    end.send(1, bulk.clone(), Time(0));
                    std::thread::sleep(Duration::from_micros(500));
                }
                std::thread::sleep(Duration::from_millis(50));
                receive(&mut end, origin, 0);
                end.send(1, word.clone(), Time(0));
                receive(&mut end, origin, 1);
            } else {
                receive(&mut end, origin, count + 1);
                end.send(0, word.clone(), Time(0));
            }
        }
        end.close();
    });
}

#[test]
fn a_buffer_of_two_and_a_half_gibibytes_arrives_whole() {
    let test = "a_buffer_of_two_and_a_half_gibibytes_arrives_whole";
    under_mpirun(test, &[(2, SHARED_MEMORY)], 0, || {
        const LEN: usize = 2560 * MIB;
        // Few marks, so that the sender's pages stay untouched.
        let marks = || (0..LEN).step_by(7 * MIB - 1).chain([LEN - 1]).zip((1..=255).cycle());
        let (origin, world) = (Instant::now(), World::join(None, false, false).unwrap());
        let rank = world.rank();
        let mut end = start(world, None, origin);
        if rank == 0 {
            let (mut huge, mut buffer) = (frame(0, NORMAL, 8, &[]), Bytes::scratch(LEN));
            marks().for_each(|(at, mark)| buffer.make_mut()[at] = mark);
            huge.parcel.bulk.push(buffer);
            end.send(1, huge, Time(0));
            receive(&mut end, origin, 0);
        } else {
            let buffer = receive(&mut end, origin, 1).remove(0).1.parcel.bulk.remove(0);
            assert!(buffer.len() == LEN && marks().all(|(at, mark)| buffer[at] == mark));
        }
        end.close();
    });
}

#[test]
fn the_callers_communicator_is_checked_and_stays_usable() {
    let test = "the_callers_communicator_is_checked_and_stays_usable";
    under_mpirun(test, &[(3, SHARED_MEMORY), (3, RING_DECLINED)], 0, || {
        let refusal = |handle| World::join(handle, true, false).err().unwrap().to_string();
        assert!(refusal(Some(0)).contains("not initialised"));
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
        let everyone = universe.world();
        let half = everyone.split_by_color(Color::with_value(everyone.rank() % 2)).unwrap();
        // SAFETY: MPI is running, and any communicator has a handle.
        let [handle, null] = unsafe {
            [half.as_raw(), mpi::ffi::RSMPI_COMM_NULL].map(|raw| mpi::ffi::RSMPI_Comm_c2f(raw))
        };
        for bad in [null, -1, 123_456] {
            assert!(refusal(Some(bad)).contains("MPI_Comm_c2f"));
        }

        let (origin, world) = (Instant::now(), World::join(Some(handle), true, false).unwrap());
        let (rank, ranks) = (world.rank(), world.ranks());
        assert_eq!((rank as i32, ranks as i32), (half.rank(), half.size()));
        assert_eq!(world.threads(), Threads::Main);
        let mut end = start(world, None, origin);
        all_to_all(&mut end, rank, ranks, origin);
        end.send(0, frame(0, NORMAL, 8, &[MIB]), Time(0));
        end.close();

        assert!(half.any_process().immediate_probe().is_none());
        let mut count = 0;
        half.all_reduce_into(&1, &mut count, SystemOperation::sum());
        assert_eq!(count, half.size());
        drop(half);
        drop(universe);
        assert!(refusal(None).contains("finalised"));
    });
}

#[test]
fn aborting_from_another_thread_ends_every_rank() {
    under_mpirun("aborting_from_another_thread_ends_every_rank", &[(2, SHARED_MEMORY)], 42, || {
        let (origin, world) = (Instant::now(), World::join(None, false, false).unwrap());
        if world.rank() == 1 {
            std::thread::spawn(|| abort(42));
        }
        receive(&mut start(world, None, origin), origin, 1);
    });
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_failing_exit_does_not_wait_for_the_others() {
    under_mpirun("a_failing_exit_does_not_wait_for_the_others", &[(2, SHARED_MEMORY)], 43, || {
        if World::join(None, false, false).unwrap().rank() == 1 {
            std::process::exit(43);
        }
        loop {
            std::thread::park();
        }
    });
}
