//! Actors, scheduler and collectives of imbrex.
