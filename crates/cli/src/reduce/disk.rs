//! How fast a file system takes data.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

const MIB: usize = 1 << 20;
/// The writes grow to this, so that a slow disk is not waited for and a fast one is not held back
/// by its syncs.
const LARGEST: usize = 32 * MIB;
/// It stops once it has taken this long, or written this much.
const ENOUGH: (Duration, usize) = (Duration::from_millis(500), 127 * MIB);

/// The bytes per second that reach the disk of `folder`. The file has no name, so not even a kill
/// leaves it behind.
pub(super) fn rate(folder: &Path) -> io::Result<f64> {
    let mut file = tempfile::tempfile_in(folder)?;
    // Some file systems compress, or store equal blocks once, so every word differs.
    let mut state = 1u64;
    let (mut block, mut len, mut written, mut spent) = (Vec::new(), MIB, 0, Duration::ZERO);
    while spent < ENOUGH.0 && written < ENOUGH.1 {
        block.resize(len, 0);
        for word in block.as_chunks_mut().0 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            *word = (state ^ state >> 32).to_ne_bytes();
        }
        let began = Instant::now();
        file.write_all(&block)?;
        file.sync_data()?;
        spent += began.elapsed();
        written += len;
        len = LARGEST.min(2 * len);
    }
    Ok(written as f64 / spent.as_secs_f64().max(1e-9))
}
