//! Inputs that are not zero, and checksums of outputs.

use imbrex_kit::bench::mix;

/// Part of one fixed sequence of values from 0.5 to 1.5.
pub(crate) fn values(first: usize, len: usize) -> Vec<f32> {
    (first..first + len).map(|k| 0.5 + (mix(k as u64) >> 40) as f32 / (1 << 24) as f32).collect()
}

/// The checksum of `output`, which starts at `first` in a longer one; the parts' checksums add up
/// to the whole's. It leaves NaN behind, so that the next run cannot pass on this one's results.
pub(crate) fn take_checksum(first: usize, output: &mut [f32]) -> u64 {
    let hash = |(value, k): (&mut f32, u64)| {
        mix(k << 32 | u64::from(std::mem::replace(value, f32::NAN).to_bits()))
    };
    output.iter_mut().zip(first as u64..).map(hash).fold(0, u64::wrapping_add)
}
