//! When reducing data saves time: the model of Huebl et al., "On the Scalability of Data
//! Reduction Techniques in Current and Upcoming HPC Systems from an Application Perspective"
//! (2017), whose equation numbers are used here.
//!
//! Every rate is for one node, in bytes a second, and every time is in seconds. The paper
//! divides rates by that of memcpy; the methods here do so themselves.
//!
//! ```
//! use imbrex_codec::{Codec, model::{Rates, Trial}};
//!
//! let zstd = Trial { codec: Codec::ZSTD, throughput: 300e6, ratio: 0.6 };
//! assert!(Rates::TITAN.pays(&zstd));
//! assert!(!Rates::HYPNOS.pays(&zstd));
//! ```

mod measure;

pub use measure::{memcpy_rate, survey, trial};

use crate::Codec;
use serde::{Deserialize, Serialize};

const GIB: f64 = (1u64 << 30) as f64;

/// How fast one node moves data, in bytes a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    /// Copying in memory: T_memcpy.
    pub memcpy: f64,
    /// Writing to the file system: T_FS.
    pub file_system: f64,
    /// Gathering data into chunks: S / t_prep. It is infinite if that takes no time.
    pub preparation: f64,
}

/// How a codec does on some data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The codec.
    pub codec: Codec,
    /// Raw bytes reduced in a second, by all threads together: T_C.
    pub throughput: f64,
    /// The reduced size over the raw size, so that lower is better: f_C.
    pub ratio: f64,
}

/// Equation 1: the rate that an application sees when `nodes` each write `bytes`, and that adds
/// `added_time` to its run.
pub fn effective_throughput(nodes: usize, bytes: f64, added_time: f64) -> f64 {
    nodes as f64 * bytes / added_time
}

impl Rates {
    /// A node of Titan, from the paper's table 1 and section 3.1.
    pub const TITAN: Self =
        Self { memcpy: 6.0 * GIB, file_system: 0.055 * GIB, preparation: 4.0 * GIB };
    /// A node of Hypnos, from the same.
    pub const HYPNOS: Self =
        Self { memcpy: 6.1 * GIB, file_system: 1.25 * GIB, preparation: 4.0 * GIB };

    /// Equation 2: the time to prepare `bytes` and then write them.
    pub fn plain_time(&self, bytes: f64) -> f64 {
        bytes / self.preparation + bytes / self.file_system
    }

    /// Equation 3: the time to prepare `bytes`, then reduce them, and then write the result.
    pub fn reduced_time(&self, trial: &Trial, bytes: f64) -> f64 {
        bytes / self.preparation + bytes / trial.throughput + trial.ratio * bytes / self.file_system
    }

    /// Equation 4: whether reducing and then writing beats copying and then writing.
    pub fn pays(&self, trial: &Trial) -> bool {
        trial.ratio < self.break_even_ratio(trial.throughput)
    }

    /// Equation 4 solved for the ratio: a codec with this throughput pays below it. It is
    /// negative if none can.
    pub fn break_even_ratio(&self, throughput: f64) -> f64 {
        1.0 - self.file_system * (1.0 / throughput - 1.0 / self.memcpy)
    }

    /// Equation 4 solved for the throughput: a codec with this ratio pays above it. It is
    /// infinite if none can.
    pub fn break_even_throughput(&self, ratio: f64) -> f64 {
        1.0 / ((1.0 - ratio) / self.file_system + 1.0 / self.memcpy).max(0.0)
    }

    /// Equation 5: Γ, the time with this codec over the time with a copy in its place.
    pub fn relative_time(&self, trial: &Trial) -> f64 {
        self.reduced_time(trial, 1.0) / (self.plain_time(1.0) + 1.0 / self.memcpy)
    }

    /// Equation 6: the throughput that a codec must pass, however much it shrinks the data.
    pub fn least_throughput(&self) -> f64 {
        self.break_even_throughput(0.0)
    }

    /// The time for `bytes` when preparing, reducing and writing overlap, as in imbrex's output:
    /// that of the slowest stage. [`Codec::None`] has no reducing stage.
    ///
    /// It supposes that the stages have their own cores, and many chunks to work on.
    pub fn overlapped_time(&self, trial: &Trial, bytes: f64) -> f64 {
        let reducing = if trial.codec == Codec::None { 0.0 } else { 1.0 / trial.throughput };
        bytes * reducing.max(1.0 / self.preparation).max(trial.ratio / self.file_system)
    }

    /// The overlapped time with this codec over that with none.
    pub fn relative_overlapped_time(&self, trial: &Trial) -> f64 {
        self.overlapped_time(trial, 1.0) * self.file_system.min(self.preparation)
    }
}
