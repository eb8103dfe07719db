//! `jacobi --write`.

use super::{Step, read};
use crate::jacobi::{check, relaxed, settle};
use crate::run::run;
use imbrex::io::Reader;
use imbrex_kit::npy::{self, Field};
use imbrex_kit::{jacobi, python};
use std::collections::BTreeMap;
use std::path::Path;
use tempfile::tempdir;

/// Expects just the steps `due`, each with the inner cells that `field` has by then.
#[track_caller]
fn compare(found: &BTreeMap<u64, Step>, mut field: Field, due: &[u64], case: &str) {
    assert_eq!(Vec::from_iter(found.keys().copied()), due, "{case}");
    let mut at = 0;
    for (&step, arrays) in found {
        (field, at) = (relaxed(field, step - at), step);
        let u = &arrays["u"];
        assert_eq!((arrays.len(), &*u.element), (1, "float64"), "{case}");
        assert_eq!(u.shape, [field.rows - 2, field.cols - 2], "{case}");
        let cells = jacobi::inner(&field.data, field.cols).map(|cell| cell.to_bits());
        assert!(cells.eq(u.bits.iter().copied()), "{case}: step {step} is wrong");
    }
}

fn steps(store: &Path) -> Vec<u64> {
    Reader::open(store).unwrap().steps().unwrap()
}

#[test]
fn every_value_is_the_serial_one() {
    let Some(python) = python::find("jacobi's output", &["zarr"]) else { return };
    let folder = tempdir().unwrap();
    let (mut stores, mut expected) = (Vec::new(), Vec::new());
    let mut store = |case: &str, field: Field, due: &[u64]| {
        stores.push(folder.path().join(format!("my run {}", stores.len())));
        expected.push((case.to_owned(), field, due.to_vec()));
        stores[stores.len() - 1].clone()
    };
    for (size, flags, layout) in [
        (37, "--blocks 5", "WORKERS=1"),
        (37, "--blocks 4 --codec none --aggregators 2", "RANKS=3 WORKERS=2"),
        (37, "--blocks 3 --codec LZ4 --fs-rate 1.25GiB/s", "SIM_SEED=1 RANKS=5"),
        (3, "--blocks 2 --codec zlib", "RANKS=5 WORKERS=1"),
        (523, "--blocks 3 --codec zstd --backlog 2mib", "RANKS=2 WORKERS=1"),
    ] {
        let program = run(&format!("jacobi --write-every 3 {flags}")).with(layout);
        let program = program.flag("--write", store(flags, jacobi::grid(size), &[3, 6]));
        assert_eq!(check(program, size, 7, flags)["outputs"], 2, "{flags}");
    }
    #[cfg(feature = "mpi")]
    {
        let program = crate::run::mpirun(3, "jacobi --blocks 4 --write-every 4");
        check(program.flag("--write", store("MPI", jacobi::grid(523), &[4, 8])), 523, 8, "MPI");
    }

    let input = folder.path().join("oblong.npy");
    let data = (0..9 * 25).map(|k| f64::from(k * k % 17)).collect();
    let oblong = Field { rows: 9, cols: 25, data };
    npy::write(&input, &oblong).unwrap();
    let program = run("jacobi --blocks 3 --steps 2").with("RANKS=2").flag("--input", input);
    program.flag("--write", store("oblong", oblong, &[1, 2])).succeeds();

    let last = settle(|flags| run(&format!("jacobi --blocks 1 {flags}")));
    let settled = store("tolerance", jacobi::grid(14), &[last]);
    let line = format!("jacobi --blocks 3 --write-every {last}");
    settle(|flags| run(&format!("{line} {flags}")).with("RANKS=2").flag("--write", settled));

    // The first run writes step 6 and saves step 5, so the second passes a step that is there.
    let (saves, resumed) = (folder.path().join("saves"), [2, 4, 6, 8, 10]);
    let resumed = store("restart", jacobi::grid(37), &resumed);
    let line = "jacobi --blocks 4 --write-every 2 --overwrite";
    let leg = |layout| run(line).with(layout).flag("--write", &resumed);
    let first = leg("RANKS=3 BALANCE=rotate").flag("--checkpoint", &saves);
    let first = first.flag("--checkpoint-codec", "zstd");
    check(first.flag("--checkpoint-every", "5"), 37, 7, "first leg");
    let json = check(leg("RANKS=2").flag("--restart", &saves), 37, 11, "second leg");
    assert!(json["resumed_from"] == 5 && json["outputs"] == 2, "{json}");

    for (found, (case, field, due)) in read(&python, &stores).iter().zip(expected) {
        compare(found, field, &due, &case);
    }
}

#[test]
fn a_store_is_replaced_only_on_request() {
    let folder = tempdir().unwrap();
    let store = folder.path().join("store");
    let jacobi = |flags| run(&format!("jacobi --size 9 {flags}")).flag("--write", &store);
    jacobi("--steps 4 --write-every 2").succeeds();
    jacobi("--steps 1000000000000").with("RANKS=2").refuses(store.to_str().unwrap());
    jacobi("--overwrite").flag("--restart", folder.path().join("none")).refuses("none");
    assert_eq!(steps(&store), [2, 4]);
    jacobi("--steps 4 --write-every 3 --overwrite").succeeds();
    assert_eq!(steps(&store), [3]);
}

#[test]
fn an_error_bound_is_kept_in_each_format() {
    let folder = tempdir().unwrap();
    let field = relaxed(jacobi::grid(37), 3);
    let openpmd = cfg!(feature = "openpmd").then_some(("--format openPMD", 0.0));
    for (flags, bound) in [("--error-bound 1e-3", 1e-3)].into_iter().chain(openpmd) {
        let store = folder.path().join(bound.to_string());
        let program = run(&format!("jacobi --blocks 3 --write-every 3 {flags}")).with("RANKS=2");
        check(program.flag("--write", &store), 37, 3, flags);
        let found = Reader::open(&store).unwrap().read_all::<f64>(3, "u").unwrap();
        assert_eq!(found.len(), 37 * 37);
        let errors = jacobi::inner(&field.data, field.cols).zip(found).map(|(a, b)| (a - b).abs());
        let worst = errors.max_by(f64::total_cmp).unwrap();
        assert!(worst <= bound && (worst > 0.0) == (bound > 0.0), "{flags}: off by {worst}");
    }
}

#[test]
#[cfg(unix)]
fn after_a_kill_every_step_is_right_and_a_restart_adds_the_rest() {
    use crate::checkpoints::{JACOBI, committed, resume};
    use std::time::Duration;

    let Some(python) = python::find("killed output", &["zarr"]) else { return };
    let folder = tempdir().unwrap();
    let (mut stores, mut ends) = (Vec::new(), Vec::new());
    for kill in 0..4 {
        let [store, saves] =
            ["store", "saves"].map(|name| folder.path().join(format!("{name}{kill}")));
        // The disk is always behind, so there is always a step under way.
        let line = format!("{JACOBI} --write-every 1 --codec none --fs-rate 3MB/s");
        let on =
            |ranks| run(&line).with(&format!("RANKS={ranks} WORKERS=1")).flag("--write", &store);
        let victim = on(1 + kill % 3).flag("--steps", "1000000000000");
        let victim = victim.flag("--checkpoint", &saves).flag("--checkpoint-every", "3").start();
        let victim = victim.until(|| !committed(&saves).is_empty());
        std::thread::sleep(Duration::from_micros(imbrex_kit::bench::mix(kill) % 40_000));
        let killed = victim.kill();
        assert!(killed.status.is_none(), "{killed}");
        let listed = steps(&store);
        assert!(listed.starts_with(&[1, 2, 3]), "a checkpoint is ahead of the output: {listed:?}");
        ends.push(if kill % 2 == 0 {
            listed
        } else {
            let end = listed[listed.len() - 1] + 2;
            resume(on(2), &saves, end);
            (1..=end).collect()
        });
        stores.push(store);
    }
    for (kill, (found, due)) in read(&python, &stores).iter().zip(ends).enumerate() {
        compare(found, jacobi::grid(60), &due, &format!("kill {kill}"));
    }
}
