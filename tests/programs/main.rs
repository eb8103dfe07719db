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
#[cfg(feature = "gpu")]
mod offload;
mod output;
mod particles;
#[cfg(all(feature = "gpu", feature = "stream"))]
mod plasma;
mod run;
mod sssp;
mod tiers;
