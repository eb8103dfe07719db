//! The scheduler's side of a team: taking turns in a group, and helping while idle.
//!
//! # Why a change of mode strands nobody
//!
//! A scheduler remembers the mode of the token that it holds or waits for, and leaves that token
//! before it asks for another. A change rings every bell, and a waiter whose mode has passed counts
//! as wanted, so it wakes and asks again. For a moment two schedulers of a group may both run
//! tasks, which is harmless: they never share any.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::board::Visitor;
use crate::crew::NAP;
use crate::hall::{Hall, VISIT};
use crate::mode::Mode;
use crate::team::Team;
use crate::work::Work;

/// A holder with more to do keeps the token this long, so that hand-overs cost little.
const TENURE: Duration = Duration::from_micros(50);
/// After finding no rayon job for this long, a scheduler naps between looks.
const PATIENCE: Duration = Duration::from_millis(1);
const PATIENCE_CROWDED: Duration = Duration::from_micros(50);

/// What a scheduler does for the other teams of its rank. It stays on the scheduler's thread.
///
/// If the seat [is shared](Seat::is_shared), the scheduler's loop is:
///
/// ```
/// # fn round(seat: &imbrex_team::Seat, bell: &imbrex_team::Bell) {
/// # let (has_tasks, has_mail, turn) = (|| false, || false, || ());
/// if has_tasks() && seat.try_enter() {
///     turn();
///     seat.leave(has_tasks());
/// } else {
///     if !has_tasks() {
///         seat.leave(false);
///     }
///     seat.set_idle(true);
///     if !seat.help() {
///         bell.sleep(None, || has_mail() || seat.is_wanted());
///     }
///     seat.set_idle(false);
/// }
/// # }
/// ```
pub struct Seat(Rc<Place>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    None,
    /// In the queue, or named as successor and yet to notice.
    Waiting(Mode),
    Holding(Mode, Instant),
}

/// Where a scheduler could be of use.
enum Errand {
    /// On its group's loop, as this member of that team.
    Member(usize, usize),
    Guest(usize),
}

pub(crate) struct Place {
    hall: Arc<Hall>,
    team: usize,
    claim: Cell<Claim>,
    /// Since when it has looked for rayon's jobs in vain.
    fruitless: Cell<Option<Instant>>,
}

impl Place {
    pub(crate) fn new(hall: Arc<Hall>, team: usize) -> Place {
        Place { hall, team, claim: Cell::new(Claim::None), fruitless: Cell::new(None) }
    }

    /// Gives up the token, or the place in its queue.
    #[inline]
    pub(crate) fn withdraw(&self) {
        if let Claim::Waiting(mode) | Claim::Holding(mode, _) = self.claim.replace(Claim::None)
            && let Some(group) = self.hall.group(mode, self.team)
            && let Some(next) = group.token.leave(self.team - group.first)
        {
            self.hall.bell(group.first + next).ring();
        }
    }

    /// A member of a group whose token is held works only for the holder.
    #[inline]
    fn errand(&self) -> Option<Errand> {
        let (hall, me) = (&*self.hall, self.team);
        let group = hall.group(hall.mode(), me);
        match group.and_then(|group| Some((group, group.holder()?))) {
            None => hall.find_offer(me).map(Errand::Guest),
            Some((_, holder)) if holder == me => None,
            Some((group, holder)) => {
                let member = group.member(holder, me);
                if hall.board(holder).has_chunk(member) {
                    Some(Errand::Member(holder, member))
                } else {
                    hall.offers(holder).then_some(Errand::Guest(holder))
                }
            }
        }
    }

    #[inline]
    fn may_ask_again(&self) -> bool {
        let Claim::Waiting(mode) = self.claim.get() else { return false };
        let named = |group: crate::hall::Group| group.holder() == Some(self.team);
        mode != self.hall.mode() || self.hall.group(mode, self.team).is_some_and(named)
    }

    #[inline]
    fn rayon_is_open(&self) -> bool {
        self.hall.open_runs.load(Relaxed) > 0
    }

    /// rayon does not tell us of new jobs, so this keeps looking, in the end between naps.
    fn steal(&self) {
        let hall = &*self.hall;
        if hall.steal(self.team) {
            return self.fruitless.set(None);
        }
        let now = Instant::now();
        let since = self.fruitless.get().unwrap_or(now);
        self.fruitless.set(Some(since));
        if now - since > if hall.is_crowded() { PATIENCE_CROWDED } else { PATIENCE } {
            let called =
                || !self.rayon_is_open() || self.may_ask_again() || self.errand().is_some();
            hall.bell(self.team).sleep(Some(NAP), called);
        } else if hall.is_crowded() {
            std::thread::yield_now();
        }
    }
}

impl Seat {
    /// The seat of the scheduler that leads `team`. All seats of one team are the same.
    pub fn of(team: &Team) -> Seat {
        Seat(team.place().clone())
    }

    /// Whether this team ever helps another, or is helped. It never changes. If not, only
    /// [`take_work`](Seat::take_work) has any effect.
    pub fn is_shared(&self) -> bool {
        self.0.hall.is_shared()
    }

    /// Takes or keeps the group's token, before a turn with ready tasks. It is always granted
    /// unless the mode is `teams of w`.
    ///
    /// On false the scheduler is in the queue, and its bell is rung when it may have the token.
    #[inline]
    pub fn try_enter(&self) -> bool {
        let place = &*self.0;
        let mode = place.hall.mode();
        match place.claim.get() {
            Claim::Holding(held, _) if held == mode => return true,
            Claim::Waiting(awaited) if awaited == mode => {}
            _ => place.withdraw(),
        }
        let Some(group) = place.hall.group(mode, place.team) else { return true };
        let granted = group.token.ask(place.team - group.first);
        place.claim.set(if granted {
            Claim::Holding(mode, Instant::now())
        } else {
            Claim::Waiting(mode)
        });
        granted
    }

    /// Ends a turn. With `has_more` the token is kept, until others wait and it has been held for
    /// 50 µs.
    ///
    /// Without, this gives up the token **and any place in its queue**. So call it that way before
    /// resting or running other code, but not between a refusal and the wait for the token.
    #[inline]
    pub fn leave(&self, has_more: bool) {
        let place = &*self.0;
        let keeps = has_more
            && match place.claim.get() {
                Claim::Holding(mode, since) => {
                    let group = place.hall.group(mode, place.team);
                    !group.is_some_and(|group| group.token.has_queue()) || since.elapsed() < TENURE
                }
                _ => true,
            };
        if !keeps {
            place.withdraw();
        }
        if place.rayon_is_open() {
            // `rayon::broadcast` needs even a scheduler that is never idle.
            rayon::yield_local();
        }
    }

    /// Brackets a wait, spinning or asleep, for mail or for the token. Only an idle scheduler is
    /// woken to help, and only then do its helpers work for other teams.
    #[inline]
    pub fn set_idle(&self, idle: bool) {
        if idle && matches!(self.0.claim.get(), Claim::Holding(..)) {
            self.0.withdraw();
        }
        self.0.hall.set_idle(self.0.team, idle);
    }

    /// Whether there is work to [`help`](Seat::help) with, or it is time to
    /// [`try_enter`](Seat::try_enter) again. It only reads, and belongs in [`Bell::sleep`]'s check.
    ///
    /// [`Bell::sleep`]: crate::Bell::sleep
    #[inline]
    pub fn is_wanted(&self) -> bool {
        let place = &*self.0;
        place.may_ask_again()
            || place.errand().is_some()
            || place.rayon_is_open()
            || place.hall.is_roused(place.team)
    }

    /// Runs chunks that are on offer, starting none after 50 µs, or else one rayon job. While a
    /// [`Team::run`] elsewhere has had no job to give for 1 ms, it naps on the bell for 200 µs.
    ///
    /// It says whether it ran any, looked for a rayon job, or was woken for a loop and came too
    /// late. In each case time has passed and more work is likely, so the scheduler should read its
    /// clock, and spin afresh before it sleeps.
    pub fn help(&self) -> bool {
        let place = &*self.0;
        let (hall, core) = (&*place.hall, place.team * place.hall.spread());
        let roused = hall.take_roused(core);
        if place.may_ask_again() {
            // The whole group waits for this scheduler's turn.
            return roused;
        }
        let ran = match place.errand() {
            Some(Errand::Member(team, member)) => {
                hall.board(team).help(Visitor { core, member: Some(member), limit: Some(VISIT) })
            }
            Some(Errand::Guest(team)) if hall.spread() == 1 => hall.visit(team, core),
            Some(Errand::Guest(team)) => {
                // Its helpers come along, whether or not the caller counts this as waiting.
                let was_idle = hall.is_idle(place.team);
                hall.set_idle(place.team, true);
                let ran = hall.visit(team, core);
                hall.set_idle(place.team, was_idle);
                ran
            }
            None if place.rayon_is_open() => {
                place.steal();
                return true;
            }
            None => false,
        };
        place.fruitless.set(None);
        ran || roused
    }

    /// If the guild is watched, appends who worked when on this team's shared loops since the last
    /// call. Plain calls leave no record.
    ///
    /// There is one record for each participant and loop, the leader included, and a further one
    /// if it went away for over 20 µs and came back. Time in stolen rayon jobs is filed with the
    /// thief's own team. Between calls 16,384 records are kept, and later ones are dropped.
    pub fn take_work(&self, into: &mut Vec<Work>) {
        if let Some(log) = self.0.hall.board(self.0.team).log() {
            log.take(into);
        }
    }
}

impl fmt::Debug for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Seat").field("worker", &self.0.team).finish()
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use crate::Bell;
    use crate::board::Poster;
    use crate::route::loom_tests::post_and_need_help;
    use crate::sync::atomic::AtomicUsize;

    fn check(workers: usize, mode: u32, bound: usize, test: fn(Arc<Hall>, Vec<Poster>)) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(bound);
        model.check(move || {
            let bells = (0..workers).map(|_| Arc::new(Bell::new())).collect();
            let modes = [0, 1, workers as u32].map(Mode::from_code).to_vec();
            let (hall, posters) = Hall::new(bells, 1, false, modes, None);
            hall.set_mode(Mode::from_code(mode));
            test(Arc::new(hall), posters);
        });
    }

    fn seat(hall: &Arc<Hall>, worker: usize) -> Seat {
        Seat(Rc::new(Place::new(hall.clone(), worker)))
    }

    fn spawn(
        hall: &Arc<Hall>,
        worker: usize,
        body: impl FnOnce(Seat) + 'static,
    ) -> loom::thread::JoinHandle<()> {
        let hall = hall.clone();
        loom::thread::spawn(move || body(seat(&hall, worker)))
    }

    fn wait(seat: &Seat) {
        seat.set_idle(true);
        seat.0.hall.bell(seat.0.team).wait(false, || seat.is_wanted());
        seat.set_idle(false);
    }

    fn enter(seat: &Seat) {
        while !seat.try_enter() {
            wait(seat);
        }
    }

    #[test]
    fn one_holds_the_token_at_a_time_and_a_waiter_that_leaves_strands_nobody() {
        check(3, 3, 2, |hall, _| {
            let inside = Arc::new(AtomicUsize::new(0));
            let turn = move |seat: Seat| {
                enter(&seat);
                assert_eq!(inside.fetch_add(1, Relaxed), 0);
                inside.fetch_sub(1, Relaxed);
                seat.leave(false);
            };
            let patient = spawn(&hall, 2, turn.clone());
            let fickle = spawn(&hall, 1, |seat| {
                seat.try_enter();
                seat.leave(false);
            });
            turn(seat(&hall, 0));
            [patient, fickle].into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!(hall.group(hall.mode(), 0).unwrap().holder(), None);
        });
    }

    #[test]
    fn a_change_of_mode_frees_a_waiter() {
        check(2, 2, 3, |hall, _| {
            assert!(seat(&hall, 0).try_enter());
            let waiter = spawn(&hall, 1, |seat| enter(&seat));
            hall.set_mode(Mode::HELPING);
            waiter.join().unwrap();
        });
    }

    fn needs_help(hall: Arc<Hall>, mut posters: Vec<Poster>) {
        assert!(seat(&hall, 0).try_enter());
        // Only the helping thread touches this, so loom need not.
        let over = Arc::new(std::sync::atomic::AtomicBool::new(false));
        let is_over = over.clone();
        let other = spawn(&hall, 1, move |seat| {
            while !is_over.load(Relaxed) {
                wait(&seat);
                seat.help();
            }
        });
        let (members, end) = (hall.mode().width().unwrap_or(1), || over.store(true, Relaxed));
        post_and_need_help(&hall, &mut posters[0], members, members == 1, end);
        other.join().unwrap();
    }

    #[test]
    fn a_sleeping_scheduler_wakes_for_an_offer() {
        check(2, 1, 1, needs_help);
    }

    #[test]
    fn a_sleeping_scheduler_wakes_for_its_groups_loop() {
        check(2, 2, 1, needs_help);
    }
}
