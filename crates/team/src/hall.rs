//! What the threads of one rank share: their boards, bells and tokens, and who offers work.
//!
//! An offer is a bit that says which board is worth a look. It is only a hint: the board alone
//! decides who runs a chunk, and a poster needs nobody's help to finish.
//!
//! # Why a sleeper hears of work
//!
//! A poster publishes its chunks and its offer, fences, and looks for sleepers. A sleeper is marked
//! idle before [`Bell::sleep`] fences and looks for work. That is the bell's own argument, with one
//! fence for many bells. Every member that is dealt a chunk is woken. Of the guests only two are,
//! since a wake-up costs microseconds, and each guest that finds plenty wakes two more.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use crate::bell::Bell;
use crate::board::{Board, Poster, Visitor};
use crate::mode::Mode;
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering, fence};
use crate::token::Token;
use crate::work::Log;

/// Few enough that busy teams seldom meet on a word, and enough that idle ones read few words.
const OFFERS_PER_WORD: usize = 8;
const FAN_OUT: usize = 2;
/// A thread that may have work of its own takes no further chunk after this long. loom replays its
/// runs, so they must not depend on the clock.
pub(crate) const VISIT: Duration = Duration::from_micros(if cfg!(loom) { 0 } else { 50 });

struct Desk {
    board: Arc<Board>,
    /// Whether the team's scheduler has nothing of its own to do.
    idle: CachePadded<AtomicBool>,
}

struct Core {
    bell: Arc<Bell>,
    /// Set when it is woken to help, so that it stays up for the next loop if it misses this one.
    roused: CachePadded<AtomicBool>,
}

pub(crate) struct Hall {
    spread: usize,
    crowded: bool,
    modes: Vec<Mode>,
    mode: AtomicU32,
    desks: Box<[Desk]>,
    cores: Box<[Core]>,
    offers: Box<[CachePadded<AtomicU32>]>,
    /// By width and then by group. Each width has its own, so a change of mode confuses none.
    tokens: Box<[Box<[CachePadded<Token>]>]>,
    /// How many calls of `Team::run` want the schedulers to look for rayon's jobs.
    pub(crate) open_runs: CachePadded<AtomicUsize>,
}

/// Consecutive schedulers that take turns.
#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    pub(crate) token: &'a Token,
    pub(crate) first: usize,
    pub(crate) width: usize,
}

impl Group<'_> {
    #[inline]
    pub(crate) fn holder(&self) -> Option<usize> {
        self.token.holder().map(|place| self.first + place)
    }

    /// The scheduler that is number `member` of `leader`'s team.
    pub(crate) fn worker(&self, leader: usize, member: usize) -> usize {
        self.first + (leader - self.first + member) % self.width
    }

    /// The reverse of [`worker`](Group::worker).
    pub(crate) fn member(&self, leader: usize, worker: usize) -> usize {
        if worker >= leader { worker - leader } else { worker + self.width - leader }
    }
}

impl Hall {
    /// For one team of `spread` per bell. `modes` is not empty, and rises.
    pub(crate) fn new(
        bells: Vec<Arc<Bell>>,
        spread: usize,
        crowded: bool,
        modes: Vec<Mode>,
        watch: Option<Instant>,
    ) -> (Hall, Vec<Poster>) {
        let (workers, flag) = (bells.len(), || CachePadded::new(AtomicBool::new(false)));
        let widest = modes.last().and_then(|mode| mode.width()).unwrap_or(1);
        let poster = |team| Poster::new(team * spread, widest, crowded, watch.map(Log::new));
        let posters: Vec<_> = (0..workers).map(poster).collect();
        let members = |leader| std::iter::once(leader).chain((1..spread).map(|_| Arc::default()));
        let tokens = |width: usize| {
            let used = spread == 1 && width > 1 && modes.contains(&Mode::from_code(width as u32));
            let groups = if used { workers / width } else { 0 };
            (0..groups).map(|_| CachePadded::new(Token::new())).collect()
        };
        let hall = Hall {
            spread,
            crowded,
            mode: AtomicU32::new(Mode::HELPING.nearest(&modes).code()),
            desks: posters
                .iter()
                .map(|p| Desk { board: p.board().clone(), idle: flag() })
                .collect(),
            cores: (bells.into_iter().flat_map(members))
                .map(|bell| Core { bell, roused: flag() })
                .collect(),
            offers: (0..workers.div_ceil(OFFERS_PER_WORD))
                .map(|_| CachePadded::new(AtomicU32::new(0)))
                .collect(),
            tokens: (0..=widest).map(tokens).collect(),
            open_runs: CachePadded::new(AtomicUsize::new(0)),
            modes,
        };
        (hall, posters)
    }

    pub(crate) fn spread(&self) -> usize {
        self.spread
    }

    pub(crate) fn threads(&self) -> usize {
        self.cores.len()
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// Whether there is a choice of modes. Every thread is then a scheduler.
    pub(crate) fn adapts(&self) -> bool {
        self.modes.len() > 1
    }

    /// Whether one team may ever help another.
    pub(crate) fn is_shared(&self) -> bool {
        self.adapts() || (self.spread > 1 && self.desks.len() > 1)
    }

    pub(crate) fn modes(&self) -> &[Mode] {
        &self.modes
    }

    #[inline]
    pub(crate) fn mode(&self) -> Mode {
        Mode::from_code(self.mode.load(Ordering::Relaxed))
    }

    pub(crate) fn set_mode(&self, mode: Mode) {
        let code = mode.nearest(&self.modes).code();
        if self.mode.swap(code, Ordering::Relaxed) != code {
            self.ring_all();
        }
    }

    /// The group of `worker` in `mode`, if that mode has groups.
    #[inline]
    pub(crate) fn group(&self, mode: Mode, worker: usize) -> Option<Group<'_>> {
        let width = mode.width()?;
        let token = self.tokens[width].get(worker / width)?;
        Some(Group { token, first: worker / width * width, width })
    }

    pub(crate) fn board(&self, team: usize) -> &Board {
        &self.desks[team].board
    }

    pub(crate) fn bell(&self, core: usize) -> &Bell {
        &self.cores[core].bell
    }

    pub(crate) fn is_idle(&self, team: usize) -> bool {
        self.desks[team].idle.load(Ordering::Relaxed)
    }

    pub(crate) fn set_idle(&self, team: usize, idle: bool) {
        self.desks[team].idle.store(idle, Ordering::Relaxed);
    }

    fn offer_bit(&self, team: usize) -> (&AtomicU32, u32) {
        (&self.offers[team / OFFERS_PER_WORD], 1 << (team % OFFERS_PER_WORD))
    }

    pub(crate) fn set_offer(&self, team: usize, open: bool) {
        let (word, bit) = self.offer_bit(team);
        if open {
            word.fetch_or(bit, Ordering::Release);
        } else {
            word.fetch_and(!bit, Ordering::Relaxed);
        }
    }

    /// Whether `team` has chunks for guests.
    pub(crate) fn offers(&self, team: usize) -> bool {
        let (word, bit) = self.offer_bit(team);
        word.load(Ordering::Acquire) & bit != 0 && self.board(team).unclaimed() > 0
    }

    /// Another team with chunks for guests. The search starts nearby, where memory is close.
    #[inline]
    pub(crate) fn find_offer(&self, me: usize) -> Option<usize> {
        let near = me / OFFERS_PER_WORD;
        (near..self.offers.len())
            .chain(0..near)
            .filter(|&word| self.offers[word].load(Ordering::Relaxed) != 0)
            .flat_map(|word| {
                (0..OFFERS_PER_WORD)
                    .map(move |n| word * OFFERS_PER_WORD + (me + n) % OFFERS_PER_WORD)
            })
            .find(|&team| team != me && self.offers(team))
    }

    /// Has `core` run some of `team`'s chunks as a guest, and says whether it got any.
    pub(crate) fn visit(&self, team: usize, core: usize) -> bool {
        let board = self.board(team);
        if board.unclaimed() > FAN_OUT {
            self.rouse_guests(core / self.spread);
        }
        board.help(Visitor { core, member: None, limit: Some(VISIT) })
    }

    /// Wakes those of `cores` that sleep, up to `most`. Call it after publishing work.
    pub(crate) fn rouse(&self, cores: impl Iterator<Item = usize>, most: usize) {
        fence(Ordering::SeqCst);
        let asleep = cores.map(|core| &self.cores[core]).filter(|core| core.bell.is_asleep());
        for core in asleep.take(most) {
            core.roused.swap(true, Ordering::Relaxed);
            core.bell.ring();
        }
    }

    /// Wakes a few threads of idle teams, starting at team `near`.
    pub(crate) fn rouse_guests(&self, near: usize) {
        let mode = self.mode();
        let unled = |&team: &usize| self.group(mode, team).is_none_or(|g| g.holder().is_none());
        let teams = (near..self.desks.len()).chain(0..near);
        let free = teams.filter(|&team| self.is_idle(team)).filter(unled);
        self.rouse(free.flat_map(|team| team * self.spread..(team + 1) * self.spread), FAN_OUT);
    }

    #[inline]
    pub(crate) fn is_roused(&self, core: usize) -> bool {
        self.cores[core].roused.load(Ordering::Relaxed)
    }

    /// Says whether `core` has been woken to help since it last asked.
    pub(crate) fn take_roused(&self, core: usize) -> bool {
        self.is_roused(core) && self.cores[core].roused.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn ring_all(&self) {
        self.cores.iter().for_each(|core| _ = core.bell.ring());
    }

    /// Has `core` run one rayon job if it can find one, and says whether it did.
    pub(crate) fn steal(&self, core: usize) -> bool {
        let watch = self.board(core / self.spread).log().map(|log| (log, Instant::now()));
        let ran = rayon::yield_now() == Some(rayon::Yield::Executed);
        if let Some((log, began)) = watch.filter(|_| ran) {
            log.add(core, began, Instant::now());
        }
        ran
    }
}
