//! What stands in for CUDA in a build without it.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Device, Inventory, Trouble};

fn missing() -> Trouble {
    Trouble::Missing(
        "this program was built without CUDA; build it with imbrex's `cuda` feature".into(),
    )
}

/// How many GPUs there are. This build has no `cuda` feature, and says so.
pub fn count() -> Result<usize, Trouble> {
    Err(missing())
}

/// Opens a GPU. This build has no `cuda` feature, and says so.
pub fn open(_ordinal: usize, _cache: Option<PathBuf>) -> Result<Arc<dyn Device>, Trouble> {
    Err(missing())
}

/// What the machine has of CUDA. This build has no `cuda` feature, and says so.
pub fn inventory() -> Inventory {
    Inventory { driver: None, cards: Err(missing()), nvrtc: Err(missing()) }
}
