//! Moves bytes between the ranks of an imbrex job.
