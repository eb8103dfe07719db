//! The examples, started as an outside script starts them.

mod conventions;
mod fields;
mod jacobi;
#[cfg(feature = "mpi")]
mod mpirun;
mod run;
mod sssp;
