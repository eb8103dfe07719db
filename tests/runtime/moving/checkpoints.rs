//! What a checkpoint holds, which ones are kept, and which are refused.

use super::nomad::{Do, Habits, Nomad, nomad};
use super::{Driver, assert_says, drive, resized};
use crate::harness::{Folder, Host, Program, Setup, os};
use crate::reductions::ROLL;
use imbrex::io::Codec;
use imbrex::{Array, Buf, Builder, Error, Flow, Kind, Result, Shape, Shared, Subset, kind};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::Path;

cases![a_restart_brings_back_every_handle];

#[derive(Serialize, Deserialize)]
struct State {
    note: String,
    grid: Array<Nomad>,
    pinned: Array<Nomad>,
    service: Array<Nomad>,
    corners: Subset<Nomad>,
    word: Shared<u64>,
}

fn a_restart_brings_back_every_handle(job: &Setup) -> Result<()> {
    let (folder, other) = (Folder::new(), resized(job, job.ranks % 5 + 1));
    drive(job, job.builder().register(nomad()), |rt| {
        assert!(rt.restore::<State>(folder.path(), "handles")?.is_none());
        let grid = rt.nomads("grid", Shape::grid([2, 3]).periodic_along([false, true]))?;
        let state = State {
            note: format!("from rank {}", rt.rank()),
            grid,
            pinned: rt.nomads("pinned", Shape::sparse([5]).pinned())?,
            service: rt.service("service", Habits::default())?,
            corners: rt.subset(grid, [[0, 0], [1, 2]])?,
            word: rt.share(2)?,
        };
        rt.remove(grid, rt.own([[0, 1]]))?;
        rt.tell(grid, Do::Hear(1)).and_then(|()| rt.tell(state.service, Do::Hear(1)))?;
        let saves = rt.checkpoints(folder.path(), "handles")?;
        saves.save(&state)?;
        assert!(!saves.warned());
        // This comes too late for the checkpoint, though its files may not be written yet.
        rt.tell(grid, Do::Hear(9))?;
        rt.expect(state.corners, |seen| seen.heard, [vec![1, 9], vec![1, 9]])
    })?;
    drive(&other, other.builder().balance("rotate").register(nomad()), |rt| {
        let state: State = rt.restore(folder.path(), "handles")?.unwrap().state;
        let State { note, grid, pinned, service, corners, word } = state;
        assert_eq!(note, "from rank 0");
        // New handles do not collide with the old ones.
        let (new_word, row) = (rt.share(3)?, rt.subset(grid, [[0, 0], [0, 2]])?);
        rt.tell(corners, Do::HearShared(word))
            .and_then(|()| rt.tell(row, Do::HearShared(new_word)))?;
        let heard = [vec![1, 2, 3], vec![1, 3], vec![1], vec![1], vec![1, 2]];
        rt.expect(
            grid,
            |seen| (seen.neighbours.len(), seen.heard),
            [2, 2, 3, 2, 3].into_iter().zip(heard),
        )?;
        rt.tell(service, Do::Give(None))?;
        assert_eq!(rt.reduced(service, ROLL)?, Vec::from_iter(0..rt.ranks()));
        let mut home = 0;
        rt.once(|| rt.ask(pinned.at(5), ()).map(|seen| home = seen.worker))?;
        rt.balance()?;
        rt.expect(pinned, |seen| seen.worker, [home])?;
        rt.expect(
            service,
            |seen| (seen.rank, seen.heard),
            (0..rt.ranks()).map(|rank| (rank, vec![])),
        )
    })
}

fn on_two_ranks<A>(kind: Kind<A>, driver: impl Fn(&Driver) -> Result<()> + Sync) -> Result<()> {
    let job = Setup::new(Host::InProcess, 2);
    drive(&job, job.builder().register(kind), driver)
}

/// Saves a ring after each of `steps` steps.
fn save_ring(folder: &Path, steps: u64, keep: Option<usize>) {
    let saved = on_two_ranks(nomad().steps(), |rt| {
        let (ring, saves) =
            (rt.ring("a", Shape::line(5), 1)?, rt.checkpoints(folder, "ring of 5")?);
        let saves = if let Some(count) = keep { saves.keep(count) } else { saves };
        (0..steps).try_for_each(|_| rt.run().and_then(|_| saves.save(&ring)))
    });
    saved.unwrap();
}

/// Returns the step that it began at.
fn resume_ring(job: &Setup, folder: &Path) -> Result<u64> {
    let step = std::sync::OnceLock::new();
    drive(job, job.builder().register(nomad().steps()), |rt| {
        let restored = rt.restore(folder, "ring of 5")?.unwrap();
        step.get_or_init(|| restored.step);
        rt.run_to(restored.step + 1)?;
        rt.expect_ring(restored.state, restored.step + 1)
    })?;
    Ok(step.into_inner().unwrap_or(0))
}

#[test]
fn the_newest_few_are_kept_and_nothing_else_is_deleted() {
    for (keep, kept) in [(None, 3), (Some(1), 1), (Some(4), 4)] {
        let folder = Folder::new();
        fs::create_dir(folder.path()).unwrap();
        fs::write(folder.path().join("notes"), "mine").unwrap();
        save_ring(folder.path(), 5, keep);
        let names = folder.names();
        assert!(names.len() == kept + 1 && names[kept] == "notes", "{names:?}");
        assert_eq!(resume_ring(&Setup::new(Host::InProcess, 3), folder.path()).unwrap(), 5);
    }
}

#[test]
fn a_damaged_checkpoint_is_named_and_an_older_one_is_used() {
    let program = Program::new(|job| {
        resume_ring(job, std::env::var("SAVED").unwrap().as_ref()).map(|at| println!("at {at}."))
    });
    let folder = Folder::new();
    save_ring(folder.path(), 3, None);
    let names = folder.names();
    let part = |age: usize| folder.path().join(&names[2 - age]).join("part-00001");
    let resume = |setup| program.on(&setup).env("SAVED", folder.path().display()).run();
    let (mut bytes, inside) = (fs::read(part(0)).unwrap(), Setup::new(Host::InProcess, 3));
    let middle = bytes.len() / 2;
    bytes[middle] ^= 4;
    fs::write(part(0), bytes).unwrap();
    fs::remove_file(part(1)).unwrap();
    for outcome in Setup::each_kind_of_process(3).map(resume) {
        outcome.assert_succeeded();
        let says = |text: &str| outcome.stderr.matches(text).count() == 1;
        assert!((0..2).all(|age| says(part(age).to_str().unwrap())), "{outcome}");
        assert!(says("resuming from") && outcome.stdout.contains("at 1."), "{outcome}");
    }
    fs::write(part(2), &fs::read(part(2)).unwrap()[..20]).unwrap();
    resume(inside).assert_refused(&[part(2).to_str().unwrap()]);
}

#[test]
fn another_problem_or_program_is_refused() {
    let folder = Folder::new();
    save_ring(folder.path(), 1, None);
    let restore =
        |rt: &Driver, problem| rt.restore::<Array<Nomad>>(folder.path(), problem).map(drop);
    let both = ["ring of 5", "ring of 6"];
    for (outcome, words) in [
        (on_two_ranks(nomad().steps(), |rt| restore(rt, "ring of 6")), &both[..]),
        (on_two_ranks(nomad(), |rt| rt.checkpoints(folder.path(), "ring of 6").map(drop)), &both),
        (on_two_ranks(kind::<New>("other", 1), |rt| restore(rt, "ring of 5")), &["\"nomad\""]),
    ] {
        assert!(assert_says(outcome, words).is_usage(), "{words:?}");
    }
    assert_eq!(resume_ring(&Setup::new(Host::InProcess, 1), folder.path()).unwrap(), 1);
}

actor!(Old { celsius: u8 });
actor!(New { kelvin: f64, label: String });

#[test]
fn an_older_version_is_upgraded_and_any_other_is_refused() {
    let folder = Folder::new();
    let saved = on_two_ranks(kind::<Old>("probe", 2).portable(), |rt| {
        let probes =
            rt.spawn_with::<Old>("a", Shape::line(3), |at| Old { celsius: at.key() as u8 })?;
        rt.checkpoints(folder.path(), "probes")?.save(&probes)
    });
    saved.unwrap();
    let resume = |kind| {
        on_two_ranks::<New>(kind, |rt| {
            let probes: Array<New> = rt.restore(folder.path(), "probes")?.unwrap().state;
            // From here on they travel in the new form.
            rt.migrate(probes, [(0, 1), (2, 0)])?;
            let found = rt.fetch(probes)?.into_iter().map(|probe| (probe.kelvin, probe.label));
            assert!(found.eq([273.0, 274.0, 275.0].map(|kelvin| (kelvin, "old".into()))));
            Ok(())
        })
    };
    let probe = |version| kind::<New>("probe", version).portable();
    let upgrade =
        |old: Old| Ok(New { kelvin: 273.0 + f64::from(old.celsius), label: "old".into() });
    let refuse = |_: Old| Err(Error::new("too cold"));
    resume(probe(3).upgrades(1, refuse).upgrades(2, upgrade)).unwrap();
    assert_says(resume(probe(3).upgrades(2, refuse)), &["too cold"]);
    let missing =
        assert_says(resume(probe(3).upgrades(1, upgrade)), &["\"probe\"", "version 2", "upgrades"]);
    let newer = assert_says(resume(probe(1)), &["\"probe\"", "version 2"]);
    assert!(missing.is_usage() && newer.is_usage());
}

actor!(Field { cells: Buf<u64> });

impl imbrex::Step for Field {
    async fn step(&mut self, _: &imbrex::Cx<Self>) -> Result<Flow> {
        self.cells.fill(2);
        Ok(Flow::Done)
    }
}

#[test]
fn steps_during_the_write_do_not_reach_the_checkpoint() {
    let (folder, field) = (Folder::new(), || kind::<Field>("field", 1).steps().portable());
    let holds = |rt: &Driver, fields: Array<Field>, value: u64| {
        let cells = Buf::from_fn(100_000, |_| value);
        assert!(rt.fetch(fields)?.iter().all(|field| field.cells == cells));
        Ok(())
    };
    let saved = on_two_ranks(field(), |rt| {
        let init = Field { cells: Buf::from_fn(100_000, |_| 1) };
        let (fields, saves) =
            (rt.spawn::<Field>("a", Shape::line(4), init)?, rt.checkpoints(folder.path(), "f")?);
        saves.save(&fields)?;
        assert_eq!(rt.run_to(5)?, Flow::Done);
        saves.wait()?;
        assert!(folder.path().join(&folder.names()[0]).join("manifest").is_file());
        assert!(!folder.names()[0].ends_with("partial"));
        holds(rt, fields, 2)
    });
    saved.unwrap();
    on_two_ranks(field(), |rt| holds(rt, rt.restore(folder.path(), "f")?.unwrap().state, 1))
        .unwrap();
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let folder = Folder::new();
    let (path, name) = (folder.path(), folder.path().to_str().unwrap());
    let lost = on_two_ranks(nomad(), |rt| {
        let saves = rt.checkpoints(path, "lost")?;
        fs::remove_dir_all(path).and_then(|()| fs::write(path, "a file"))?;
        saves.save(&())
    });
    assert_says(lost, &[name]);
    assert_says(Builder::new().drive(|rt| rt.checkpoints(path, "lost").map(drop)), &[name]);
}

/// The ring never pauses by itself. The last driver warns its own process.
#[test]
fn a_warning_pauses_all_actors_at_one_step() {
    let program = Program::new(|job| {
        let [folder, signal] = ["SAVED", "SIGNAL"].map(|name| std::env::var(name).unwrap());
        drive(job, job.builder().register(nomad().steps()), |rt| {
            let (ring, saves) =
                (rt.ring("a", Shape::line(5), 0)?, rt.checkpoints(&folder, "ring of 5")?);
            rt.run_to(3)?;
            assert!(!saves.warned());
            rt.start()?;
            if rt.rank() == rt.drivers - 1 {
                os::kill(std::process::id(), signal.parse().unwrap());
            }
            assert_eq!(rt.run()?, Flow::Sync);
            assert!(saves.warned());
            saves.save(&ring)
        })
    });
    for (ranks, signal) in [(2, libc::SIGTERM), (3, libc::SIGUSR1)] {
        for setup in Setup::each_kind_of_process(ranks) {
            let folder = Folder::new();
            let launch = program.on(&setup).env("SAVED", folder.path().display());
            launch.env("SIGNAL", signal).run().assert_succeeded();
            assert!(resume_ring(&Setup::new(Host::InProcess, 1), folder.path()).unwrap() >= 3);
        }
    }
}

#[test]
fn a_compressed_checkpoint_is_smaller_and_restores_on_other_ranks_untold() {
    let (folder, ballast) = (Folder::new(), Buf::from_fn(1 << 17, |at| at as f64));
    let saved = on_two_ranks(nomad().steps(), |rt| {
        let saves = || rt.checkpoints(folder.path(), "ring of 5");
        assert!(assert_says(saves()?.codec(Codec::Zfp { bound: 0.1 }), &["is lossy"]).is_usage());
        let ring = rt.ring("a", Shape::line(5), 1)?;
        for codec in [Codec::None, Codec::Auto, Codec::ZSTD] {
            rt.run()?;
            saves()?.codec(codec)?.save(&(ring, &ballast))?;
        }
        Ok(())
    });
    saved.unwrap();
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    let [plain, packed] = ["checkpoint-000001/manifest", "checkpoint-000003/manifest"].map(read);
    assert!(packed.len() < plain.len() / 4);
    // Byte 12 is the version.
    assert_eq!([plain[12], packed[12], read("checkpoint-000003/part-00001")[12]], [1, 2, 2]);
    let job = Setup::new(Host::InProcess, 3);
    let resumed = drive(&job, job.builder().register(nomad().steps()), |rt| {
        let restored = rt.restore::<(_, Buf<f64>)>(folder.path(), "ring of 5")?.unwrap();
        assert!(restored.step == 3 && restored.state.1 == ballast);
        rt.run_to(4)?;
        rt.expect_ring(restored.state.0, 4)
    });
    resumed.unwrap();
}
