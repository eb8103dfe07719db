//! Cores, pinning and thread teams for imbrex.
