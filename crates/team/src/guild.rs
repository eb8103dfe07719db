//! The teams of one rank, as the runtime sees them.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use crate::bell::Bell;
use crate::board::Poster;
use crate::error::TeamError;
use crate::hall::Hall;
use crate::host::{Commons, Host};
use crate::layout::Layout;
use crate::mode::Mode;

/// The teams of one rank, through which idle ones help busy ones. Clones are the same guild.
///
/// Each of its teams can be led once.
#[derive(Clone)]
pub struct Guild {
    layout: Layout,
    hall: Arc<Hall>,
    vacancies: Arc<Mutex<Vacancies>>,
}

struct Vacancies {
    posters: Vec<Option<Poster>>,
    commons: Commons,
}

impl Guild {
    /// `bells` holds the bell on which each scheduler sleeps. With `watch`, work is recorded for
    /// [`Seat::take_work`](crate::Seat::take_work), and timed from that origin.
    ///
    /// # Panics
    ///
    /// If there is not one bell for each of the layout's workers.
    #[track_caller]
    pub fn new(layout: &Layout, bells: Vec<Arc<Bell>>, watch: Option<Instant>) -> Guild {
        let (workers, given) = (layout.workers(), bells.len());
        assert!(given == workers, "{workers} workers were given {given} bells; pass one for each");
        let (hall, posters) =
            Hall::new(bells, layout.spread(), layout.is_crowded(), Mode::choices(layout), watch);
        let posters = posters.into_iter().map(Some).collect();
        let vacancies = Arc::new(Mutex::new(Vacancies { posters, commons: Commons::default() }));
        Guild { layout: layout.clone(), hall: Arc::new(hall), vacancies }
    }

    /// The choices on this rank, by rising [`code`](Mode::code). There is only one with a fixed
    /// spread, or with a single scheduler.
    pub fn modes(&self) -> &[Mode] {
        self.hall.modes()
    }

    /// The mode in force. At first it is `helping`, if there is a choice.
    pub fn mode(&self) -> Mode {
        self.hall.mode()
    }

    /// Changes to the nearest of [`modes`](Guild::modes), from any thread and at any time. Turns
    /// and loops that have begun end as they began.
    pub fn set_mode(&self, mode: Mode) {
        self.hall.set_mode(mode);
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn hall(&self) -> &Arc<Hall> {
        &self.hall
    }

    /// Fills the place of a team's leader, if it is vacant and `host` finds it a rayon pool.
    pub(crate) fn appoint<T>(
        &self,
        worker: usize,
        host: impl FnOnce(&mut Commons) -> Result<(Host, T), TeamError>,
    ) -> Result<(Poster, Host, T), TeamError> {
        let Vacancies { posters, commons } =
            &mut *self.vacancies.lock().unwrap_or_else(PoisonError::into_inner);
        let last = posters.len() - 1;
        let place = posters.get_mut(worker).ok_or_else(|| {
            TeamError(format!("there is no team {worker}; use one from 0 to {last}"))
        })?;
        let poster = place.take().ok_or_else(|| {
            TeamError(format!("team {worker} has had a leader; make a new guild to lead it again"))
        })?;
        match host(commons) {
            Ok((host, rest)) => Ok((poster, host, rest)),
            Err(error) => {
                *place = Some(poster);
                Err(error)
            }
        }
    }
}

impl fmt::Debug for Guild {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guild").field("mode", &self.mode()).field("modes", &self.modes()).finish()
    }
}
