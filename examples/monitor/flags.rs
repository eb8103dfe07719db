//! The command line.

use clap::{Parser, value_parser};

/// Heats a ring of wire, while an analysis stage watches samples of it and steers the heater.
///
/// Compare --unsteered, where the wire settles at about 3100 degrees.
#[derive(Clone, Copy, Parser)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Flags {
    /// Actors in the ring, at most 1024
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..=1024))]
    pub(crate) segments: u16,
    /// Points in each segment, at most 65535
    #[arg(long, default_value_t = 8192, value_parser = value_parser!(u16).range(1..))]
    pub(crate) points: u16,
    /// Steps to take; the wire settles in about 100
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u64).range(1..))]
    pub(crate) steps: u64,
    /// The mean temperature to steer to, from 1 to 1000000 degrees
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(crate) target: u32,
    /// Steps between views of the wire
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    pub(crate) every: u64,
    /// A view has one point in this many
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    pub(crate) stride: u16,
    /// When the analysis falls behind, drop samples; otherwise the simulation waits for it
    #[arg(long)]
    pub(crate) sampling: bool,
    /// Only watch
    #[arg(long)]
    pub(crate) unsteered: bool,
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

impl Flags {
    /// The number of points in one view of the whole ring.
    pub(crate) fn view(&self) -> usize {
        usize::from(self.segments) * usize::from(self.points.div_ceil(self.stride))
    }
}
