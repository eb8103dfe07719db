//! A runtime for parallel simulations.
