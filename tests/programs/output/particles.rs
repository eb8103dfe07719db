//! `particles --write`.

use super::{Step, read};
use crate::particles::{check, cloud, physics};
use crate::run::run;
use imbrex_kit::python;
use tempfile::tempdir;

/// In the order of a particle's fields.
const RECORDS: [&str; 7] =
    ["id", "position/x", "position/y", "position/z", "velocity/x", "velocity/y", "velocity/z"];

/// The bits of each particle, by rising id.
fn rows(step: &Step, count: usize) -> Vec<[u64; 7]> {
    assert_eq!(Vec::from_iter(step.keys().cloned()), RECORDS.map(|name| format!("cloud/{name}")));
    let records = Vec::from_iter(step.values());
    for (record, name) in records.iter().zip(RECORDS) {
        assert_eq!(record.shape, [count], "{name}");
        assert_eq!(record.element, if name == "id" { "uint64" } else { "float64" });
    }
    let mut rows = Vec::from_iter((0..count).map(|k| std::array::from_fn(|r| records[r].bits[k])));
    rows.sort_unstable();
    rows
}

#[test]
fn every_value_is_the_serial_one() {
    let Some(python) = python::find("the particles' output", &["zarr"]) else { return };
    let line = |flags: &str| format!("particles --blocks 3 --write-every 3 {flags}");
    let alone = |flags, layout| run(&line(flags)).with(layout);
    let cases = [
        (500, alone("--sync-every 2 --aggregators 2", "RANKS=3 WORKERS=1 BALANCE=rotate")),
        (500, alone("--exchange decoupled --codec zstd", "RANKS=2 WORKERS=2")),
        (500, alone("--exchange decoupled --share 1/4 --io-share 1/4", "RANKS=4 WORKERS=1")),
        (500, alone("--io-share 0.5 --codec none", "WORKERS=1")),
        (0, alone("", "RANKS=2 WORKERS=1")),
        #[cfg(feature = "mpi")]
        (500, crate::run::mpirun(3, &line("--io-share 1/3")).with("WORKERS=1")),
    ];
    let folder = tempdir().unwrap();
    let (mut stores, mut counts) = (Vec::new(), Vec::new());
    for (case, (count, program)) in cases.into_iter().enumerate() {
        stores.push(folder.path().join(case.to_string()));
        check(program.flag("--write", &stores[case]), count, 7);
        counts.push(count);
    }
    run(&line("")).flag("--write", &stores[0]).refuses(stores[0].to_str().unwrap());

    for (case, (found, count)) in read(&python, &stores).iter().zip(counts).enumerate() {
        assert!(found.keys().eq(&[3, 6]), "case {case}: {:?}", found.keys());
        let mut cloud = cloud(count, false);
        for (&taken, step) in found {
            (taken - 3..taken).for_each(|step| physics::push(&mut cloud, step));
            let expected: &[[u64; 7]] = bytemuck::cast_slice(&cloud);
            assert!(rows(step, cloud.len()) == expected, "case {case}: step {taken} is wrong");
        }
    }
}
