//! What a build without MPI does under a launcher. It stands apart from the other tests of the
//! runtime so that little must be built a second time, without the `mpi` feature.

use imbrex_runtime::Builder;
use std::process::{Command, Output};

const TEST: &str = "fault_15_copies_that_cannot_join_say_so_and_stop";

fn start(mut command: Command) -> Option<Output> {
    command.args(["--exact", TEST, "--nocapture"]).env("AS_THE_PROGRAM", "1").output().ok()
}

#[test]
fn fault_15_copies_that_cannot_join_say_so_and_stop() {
    if std::env::var_os("AS_THE_PROGRAM").is_some() {
        let outcome = Builder::new().drive(|_| {
            println!("it ran");
            Ok(())
        });
        if let Err(error) = outcome {
            error.report();
            std::process::exit(if error.is_usage() { 2 } else { 1 });
        }
        return;
    }

    let me = std::env::current_exe().unwrap();
    let launched = |(rank, size): (&str, &str), ranks: &str| {
        let mut command = Command::new(&me);
        command.env(rank, "0").env(size, ranks);
        start(command).unwrap()
    };
    let ran = |output: &Output| String::from_utf8_lossy(&output.stdout).contains("it ran");
    let (pmi, mut refused) = (("PMI_RANK", "PMI_SIZE"), Vec::new());
    if cfg!(feature = "mpi") {
        eprintln!("skipped: a build without MPI; this one is given the wrong launcher instead");
        refused.push((launched(pmi, "4"), "MPI sees only one"));
    } else {
        let open_mpi = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
        for names in [pmi, open_mpi, ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")] {
            assert!(ran(&launched(names, "1")), "one copy is no mistake");
            refused.push((launched(names, "4"), "built without MPI"));
        }
        let mut mpirun = Command::new("mpirun");
        mpirun.args(["-n", "3"]).arg(&me).env("OMPI_MCA_rmaps_base_oversubscribe", "1");
        mpirun.env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe");
        mpirun.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
        match start(mpirun) {
            Some(output) => refused.push((output, "built without MPI")),
            None => eprintln!("skipped: there is no mpirun"),
        }
    }
    for (output, cause) in refused {
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), said.matches(cause).count()), (Some(2), 1), "{said}");
        assert!(!ran(&output), "{said}");
    }
}
