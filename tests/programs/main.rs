//! The examples, started as an outside script starts them.

mod architecture;
mod cg;
mod checkpoints;
mod conventions;
mod fields;
#[cfg(unix)]
mod interruptions;
mod jacobi;
mod monitor;
#[cfg(feature = "mpi")]
mod mpirun;
mod offload;
mod output;
mod particles;
mod plasma;
mod run;
mod sssp;
mod tiers;
