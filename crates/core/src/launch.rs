//! Recognises a process that `mpirun` or `srun` started.

use crate::Rank;

/// This process's place in a job, as its launcher gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// This process's rank.
    pub rank: Rank,
    /// The size of the job, if the launcher says.
    pub ranks: Option<u32>,
}

/// What the environment says about the launcher, or `None` if there was none.
///
/// It knows Open MPI, MVAPICH, PMI (MPICH, Intel MPI), PMIx, PALS and `srun`. A Slurm batch script
/// is not a launcher: the program it runs directly is one process, whatever the allocation's size.
pub fn launcher() -> Option<Launch> {
    launcher_in(|name| std::env::var(name).ok())
}

fn launcher_in(lookup: impl Fn(&str) -> Option<String>) -> Option<Launch> {
    let number = |name: &str| lookup(name)?.trim().parse::<u32>().ok();
    let launch = |rank, size| Some(Launch { rank: number(rank)?, ranks: number(size) });
    // Slurm comes last: `mpirun` starts its daemons through `srun`, and ranks inherit their step.
    launch("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
        .or_else(|| launch("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"))
        .or_else(|| launch("PMI_RANK", "PMI_SIZE"))
        // PALS gives only the number of ranks on this node.
        .or_else(|| Some(Launch { rank: number("PALS_RANKID")?, ranks: None }))
        .or_else(|| {
            let step = launch("SLURM_PROCID", "SLURM_STEP_NUM_TASKS").filter(|s| s.ranks.is_some());
            match number("PMIX_RANK") {
                Some(rank) if step.is_none_or(|step| step.rank != rank) => {
                    Some(Launch { rank, ranks: None })
                }
                _ => step,
            }
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_launcher_is_recognised_and_a_batch_script_is_not() {
        let cases = [
            ("", None),
            ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=1", Some((1, Some(4)))),
            ("MV2_COMM_WORLD_RANK=2 MV2_COMM_WORLD_SIZE=3", Some((2, Some(3)))),
            ("PMI_RANK=5 PMI_SIZE=8 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", Some((5, Some(8)))),
            ("PALS_RANKID=4 PALS_LOCAL_SIZE=2", Some((4, None))),
            ("PALS_RANKID=4 PMI_RANK=4 PMI_SIZE=6", Some((4, Some(6)))),
            ("PMIX_RANK=7", Some((7, None))),
            ("PMIX_RANK=7 SLURM_PROCID=7 SLURM_STEP_NUM_TASKS=9", Some((7, Some(9)))),
            ("PMIX_RANK=7 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", Some((7, None))),
            ("SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=6", Some((3, Some(6)))),
            ("SLURM_PROCID=0 SLURM_NTASKS=64", None),
            ("PMI_RANK= PMI_SIZE=", None),
        ];
        for (environment, expected) in cases {
            let found = launcher_in(|name| {
                let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
                pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
            });
            assert_eq!(found.map(|launch| (launch.rank, launch.ranks)), expected, "{environment}");
        }
    }
}
