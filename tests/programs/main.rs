//! The examples, started as an outside script starts them.

mod checkpoints;
mod conventions;
mod fields;
#[cfg(unix)]
mod interruptions;
mod jacobi;
#[cfg(feature = "mpi")]
mod mpirun;
mod particles;
mod run;
mod sssp;
