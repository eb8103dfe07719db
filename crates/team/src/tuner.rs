//! Finding the fastest mode while the program runs.
//!
//! The tuner holds the best mode that it knows, and now and then tries a rival for two waves. A
//! machine's speed drifts, so the rival is compared only with the holder's waves just before and
//! just after. Paces are logarithms of the time per step, so a difference is a ratio.
//!
//! - A rival that is far slower is dropped after one wave, and one that is far faster wins at once.
//!   A close one is tried again while it leads, until the lead is clear of the noise.
//! - A loser rests in proportion to the time that its trial lost, and twice as long each time. So
//!   the share of time lost is bounded, and shrinks.
//! - Modes are ordered from `alone` to the widest teams, and trials work outwards from the holder.
//!   Those beyond a clear loser are likely worse still, and wait longer for their first trial.
//! - When the holder's own pace jumps, the workload has changed, and every rival is due again.

use std::time::Duration;

use crate::mode::Mode;

/// A difference that one wave shows beyond doubt, unless the noise is greater.
const FAR: f64 = 0.2;
/// A mode that loses by this much speaks against those beyond it.
const CLEAR: f64 = 0.1;
/// Modes closer than this are as good as each other.
const TIE: f64 = 0.01;
/// A change of the holder's pace that is no mere drift.
const JUMP: f64 = 0.18;
/// The most trials that count towards one verdict.
const MAX_TRIALS: f64 = 8.0;
/// A loser first rests for this many times what its trial lost, and what it lasted.
const REST_PER_LOSS: f64 = 80.0;
const REST_PER_TRIAL: f64 = 6.0;
/// Rests stop doubling, so that a change that leaves the holder's pace alone is still found.
const MAX_DOUBLINGS: i32 = 6;

/// Chooses a [`Mode`] from how fast the program steps. It reads no clock.
///
/// ```
/// # use imbrex_team::{Mode, Tuner};
/// # use std::time::Duration;
/// let modes = [0, 1, 2].map(Mode::from_code);
/// let mut tuner = Tuner::new(&modes);
/// for _ in 0..50 {
///     let millis = if tuner.mode() == modes[2] { 10 } else { 15 };
///     tuner.observe(8, Duration::from_millis(millis));
/// }
/// assert_eq!(tuner.best().to_string(), "teams of 2");
/// ```
#[derive(Clone, Debug)]
pub struct Tuner {
    /// By rising code.
    entries: Vec<Entry>,
    holder: usize,
    phase: Phase,
    /// The seconds observed so far.
    now: f64,
    /// Seconds in which no step ended. They count towards the next wave.
    stalled: f64,
    /// The holder's latest paces, the newest last.
    recent: Vec<f64>,
    /// The holder's pace, smoothed.
    level: Option<f64>,
    /// The standard deviation of one wave's pace.
    noise: f64,
    /// When the trials so far will have been paid for. A new workload is explored no sooner.
    solvent: f64,
}

#[derive(Clone, Debug)]
struct Entry {
    mode: Mode,
    /// When it may next be tried.
    due: f64,
    /// How often in a row it has been sent to rest.
    rests: i32,
    /// Its mean pace less the holder's, and over how many trials.
    behind: f64,
    trials: f64,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    /// The next wave is the holder's, but partly of another mode or of the start.
    Settling,
    Holding,
    /// The rival's first wave, which is partly the holder's.
    Entering(Trial),
    Trying(Trial),
    /// The holder's first wave afterwards, which is partly the rival's.
    Returning(Trial),
    Comparing(Trial),
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    rival: usize,
    /// The holder's pace beforehand.
    before: f64,
    /// The rival's latest.
    pace: f64,
    /// Seconds spent in the rival's mode, and how many of them the holder would have saved.
    spent: f64,
    lost: f64,
}

impl Trial {
    fn with_wave(self, pace: f64, seconds: f64) -> Trial {
        let lost = seconds * (1.0 - (self.before - pace).exp());
        Trial { pace, spent: self.spent + seconds, lost: self.lost + lost, ..self }
    }
}

impl Tuner {
    /// Starts from `helping`, or the nearest to it. With no modes, it stays `alone`.
    pub fn new(modes: &[Mode]) -> Tuner {
        let mut modes = if modes.is_empty() { vec![Mode::ALONE] } else { modes.to_vec() };
        modes.sort_by_key(|mode| mode.code());
        modes.dedup();
        let first = Mode::HELPING.nearest(&modes);
        let entry = |&mode| Entry { mode, due: 0.0, rests: 0, behind: 0.0, trials: 0.0 };
        Tuner {
            entries: modes.iter().map(entry).collect(),
            holder: modes.partition_point(|mode| mode.code() < first.code()),
            phase: Phase::Settling,
            now: 0.0,
            stalled: 0.0,
            recent: Vec::new(),
            level: None,
            noise: 0.04,
            solvent: 0.0,
        }
    }

    /// The mode to run in now, which may be on trial.
    pub fn mode(&self) -> Mode {
        match self.phase {
            Phase::Entering(trial) | Phase::Trying(trial) => self.entries[trial.rival].mode,
            _ => self.best(),
        }
    }

    /// The fastest mode so far.
    pub fn best(&self) -> Mode {
        self.entries[self.holder].mode
    }

    /// Takes one wave, in which the slowest actor advanced by `steps` under [`mode`](Tuner::mode),
    /// and returns the mode for the next.
    ///
    /// A wave should be at least 8 steps and about 10 ms. The first after a switch may be partly of
    /// the old mode. One with no steps is added to the next, and one that took no time is ignored.
    pub fn observe(&mut self, steps: u64, took: Duration) -> Mode {
        self.now += took.as_secs_f64();
        self.stalled += took.as_secs_f64();
        if steps > 0 && self.stalled > 0.0 {
            let seconds = std::mem::take(&mut self.stalled);
            self.phase = self.advance((seconds / steps as f64).ln(), seconds);
        }
        self.mode()
    }

    fn advance(&mut self, pace: f64, seconds: f64) -> Phase {
        let far = FAR.max(3.0 * self.noise);
        match self.phase {
            Phase::Settling => Phase::Holding,
            Phase::Holding => {
                self.note(pace);
                self.next_trial()
            }
            Phase::Entering(trial) | Phase::Trying(trial) if pace - trial.before > far => {
                let trial = trial.with_wave(pace, seconds);
                self.tally(trial.rival, pace - trial.before);
                self.rest(trial, pace - trial.before);
                Phase::Settling
            }
            Phase::Entering(trial) => Phase::Trying(trial.with_wave(pace, seconds)),
            Phase::Trying(trial) if pace - trial.before < -far && trial.pace < trial.before => {
                self.crown(trial.with_wave(pace, seconds), trial.before - pace);
                self.note(pace);
                Phase::Holding
            }
            Phase::Trying(trial) => Phase::Returning(trial.with_wave(pace, seconds)),
            Phase::Returning(trial) => Phase::Comparing(trial),
            Phase::Comparing(trial) => {
                self.note(pace);
                self.judge(trial, pace)
            }
        }
    }

    /// Follows the holder's pace, its noise, and its jumps.
    fn note(&mut self, pace: f64) {
        if let Some(last) = self.recent.last() {
            // Two normal draws differ by 1.13 deviations on average. A spike counts for little.
            let sample = ((pace - last).abs() / 1.13).min(3.0 * self.noise + TIE);
            self.noise += (sample - self.noise) / 8.0;
        }
        if self.recent.len() == 3 {
            self.recent.remove(0);
        }
        self.recent.push(pace);
        let (level, jump) = (*self.level.get_or_insert(pace), JUMP.max(4.0 * self.noise));
        let all = |sign: f64| self.recent.iter().all(|pace| sign * (pace - level) > jump);
        if self.recent.len() == 3 && (all(1.0) || all(-1.0)) {
            self.level = Some(pace);
            for entry in &mut self.entries {
                *entry =
                    Entry { due: entry.due.min(self.solvent), rests: 0, trials: 0.0, ..*entry };
            }
        } else {
            self.level = Some(level + (pace - level).clamp(-CLEAR, CLEAR) / 4.0);
        }
    }

    /// Starts a trial of the nearest rival that is due. Teams go first: `alone` gains least over
    /// `helping`, and can lose most.
    fn next_trial(&mut self) -> Phase {
        let before = match self.recent[..] {
            [a, b] => a.min(b),
            [a, b, c] => c.clamp(a.min(b), a.max(b)),
            _ => return Phase::Holding,
        };
        let mut rivals = (self.holder + 1..self.entries.len()).chain((0..self.holder).rev());
        rivals.find(|&rival| self.entries[rival].due <= self.now).map_or(Phase::Holding, |rival| {
            Phase::Entering(Trial { rival, before, pace: before, spent: 0.0, lost: 0.0 })
        })
    }

    fn tally(&mut self, rival: usize, behind: f64) {
        let entry = &mut self.entries[rival];
        entry.trials = (entry.trials + 1.0).min(MAX_TRIALS);
        entry.behind += (behind.clamp(-FAR, FAR) - entry.behind) / entry.trials;
    }

    fn judge(&mut self, trial: Trial, after: f64) -> Phase {
        // A spike only ever slows a wave, so a far slower one says nothing of the holder.
        let after = after.min(trial.before + CLEAR.max(2.0 * self.noise));
        let latest = trial.pace - (trial.before + after) / 2.0;
        let doubt = 2.0 * self.noise;
        if latest < -doubt && self.entries[trial.rival].behind > doubt {
            // The old trials were of another workload, or of bad luck.
            self.entries[trial.rival].trials = 0.0;
        }
        self.tally(trial.rival, latest);
        let Entry { behind, trials, .. } = self.entries[trial.rival];
        let enough = trials == MAX_TRIALS;
        if behind < -TIE && (enough || behind < -doubt / trials.sqrt()) {
            self.crown(trial, -behind);
            return Phase::Settling;
        }
        if behind >= 0.0 || enough {
            self.rest(trial, behind);
        }
        self.next_trial()
    }

    /// Sends a rival that was `behind` to rest, and puts off those beyond it if it lost clearly.
    fn rest(&mut self, trial: Trial, behind: f64) {
        let lost = trial.lost.max(0.0);
        self.solvent = self.solvent.max(self.now) + lost * REST_PER_LOSS / 2.0;
        let entry = &mut self.entries[trial.rival];
        let rest = (lost * REST_PER_LOSS).max(trial.spent * REST_PER_TRIAL);
        entry.due = self.now + rest * 2f64.powi(entry.rests);
        entry.rests = (entry.rests + 1).min(MAX_DOUBLINGS);
        if behind > CLEAR && entry.rests == 1 {
            for (index, entry) in self.entries.iter_mut().enumerate() {
                if index != trial.rival && (index > trial.rival) == (trial.rival > self.holder) {
                    let wait = rest * 4.0 * index.abs_diff(trial.rival) as f64;
                    entry.due = entry.due.max(self.now + wait);
                }
            }
        }
    }

    /// Makes the rival the holder. Its neighbours are due at once, unless it has just beaten them.
    fn crown(&mut self, trial: Trial, lead: f64) {
        let deposed = std::mem::replace(&mut self.holder, trial.rival);
        self.entries.iter_mut().for_each(|entry| entry.trials = 0.0);
        self.recent.clear();
        self.level = None;
        let lost = trial.spent * (1.0 - (-lead).exp()) / 2.0;
        self.rest(Trial { rival: deposed, lost, ..trial }, f64::INFINITY);
        let beside = |index: usize| index != deposed && index.abs_diff(trial.rival) == 1;
        for (_, entry) in self.entries.iter_mut().enumerate().filter(|(index, _)| beside(*index)) {
            entry.due = self.now;
        }
    }
}
