//! The `auto` strategy: finds the share with the best measured throughput, and follows it.
//!
//! Only a measured *pace*, the seconds that whole rounds take for each item, decides
//! between two shares, because no model sees the work of feeding the device, batching or
//! contention for memory. But blind climbing is slow, and one step towards cores that are
//! 500 times slower can cost more than the rest of the run. So a model proposes, a
//! measurement decides, and a budget limits the trials.
//!
//! **Start.** All goes to the device, where a mistake costs a small factor, except one
//! call of each kernel. That one times the host while the device's first call is loading
//! code and filling pools. The device is timed in the second round.
//!
//! **Propose.** If all the work would take the cores `H` and the device `D`, a share `s`
//! cannot beat `max((1 - s) H, s D)`. The first trial jumps to the least of that bound,
//! and so does another whenever the least moves; if the cores could do everything in the
//! time that the bound leaves unexplained, the jump is to 0%. Other trials take a fraction,
//! the *stride*, of one side's work and give it to the other. A stride shrinks until the
//! bound allows a gain, doubles on success and shrinks on failure. From the smallest it
//! starts large again, which crosses flat stretches and steps in the curve. Shares are
//! whole numbers of the busiest worker's calls, since a fraction of a host call delays a
//! step as much as a whole one.
//!
//! **Decide.** A trial runs until it differs from the *home* share by more than the
//! measured noise explains, so a clear loss lasts one round. A round that moves
//! persistent data, or finishes work dealt by another share, is paid for but is no evidence.
//!
//! **Pay.** Each direction has a purse that gains a fixed part of the running time. A
//! trial starts when the purse covers its predicted loss, and the real loss is then taken
//! out, so trials cost about twice [`INCOME`] in the long run however wrong the model is.
//! A gain that the bound promises counts as credit, less with each failure. Trials never
//! stop, which keeps the costs of an unused side fresh. A lasting change in the home pace
//! refills both purses.
//!
//! **Limits.** The start costs one host call and two rounds on the device, and a change
//! costs the two rounds that confirm it. No budget covers these, so they show in short
//! runs. All kernels have the same share.

use std::collections::VecDeque;

use super::ledger::{Costs, PATIENCE, Round};

/// The part of the running time that each direction may lose to trials.
const INCOME: f64 = 0.005;
/// Rounds' worth of time in a purse at the start, and after a change.
const GRANT: f64 = 0.4;
/// The smallest stride, and so about the smallest gain that is looked for.
const FINEST: f64 = 0.04;
/// Rounds of a promised gain that count as credit.
const HORIZON: f64 = 16.0;
/// Rounds after which a close trial, or a close jump, is decided.
const LONGEST_TRIAL: usize = 10;
const LONGEST_JUMP: usize = 3;
/// Rounds over which the home pace is averaged.
const MEMORY: usize = 24;

#[derive(Clone, Copy, PartialEq)]
enum Towards {
    Host,
    Device,
}

/// The search in one direction.
#[derive(Clone, Copy)]
struct Way {
    stride: f64,
    /// Seconds that trials may lose.
    purse: f64,
    /// The part of a promised gain that is believed.
    trust: f64,
}

struct Trial {
    share: f64,
    towards: Towards,
    /// None for a jump.
    stride: Option<f64>,
    paces: VecDeque<f64>,
    rounds: u32,
}

pub(super) struct Climb {
    home: f64,
    /// The latest paces at home, newest first.
    paces: VecDeque<f64>,
    /// The relative standard deviation of a round's pace.
    noise: f64,
    noise_samples: f64,
    ways: [Way; 2],
    trial: Option<Trial>,
    /// The direction that pays for the way back after its trial failed.
    returning: Option<Towards>,
    /// Rounds to spend at home before the next trial.
    rest: u32,
    since_trial: u32,
    last_jump: Option<f64>,
    /// Rounds at home since the start, or the last change.
    age: f64,
    /// The least cost of the device since it last became slower. A device that gets few
    /// calls looks dear, being kept busy by small batches.
    leanest: f64,
    rounds: u32,
}

/// The model's view of one round.
struct Bound {
    costs: Costs,
    width: f64,
}

impl Bound {
    /// A pace that `share` cannot beat.
    fn at(&self, share: f64) -> f64 {
        ((1.0 - share) * self.costs.host).max(share * self.costs.device)
    }

    fn least(&self) -> f64 {
        let even = self.costs.host / (self.costs.host + self.costs.device) * self.width;
        let (below, above) = (even.floor() / self.width, even.ceil() / self.width);
        if self.at(below) < self.at(above) { below } else { above }
    }

    /// The share that is `stride` from `home`, and at least one call from it.
    fn step(&self, home: f64, towards: Towards, stride: f64) -> f64 {
        let parts = match towards {
            Towards::Host => -(home * stride * self.width).round().max(1.0),
            Towards::Device => ((1.0 - home) * stride * self.width).round().max(1.0),
        };
        (((home * self.width).round() + parts) / self.width).clamp(0.0, 1.0)
    }
}

impl Climb {
    pub(super) fn new() -> Self {
        Self {
            home: 1.0,
            paces: VecDeque::new(),
            noise: 0.05,
            noise_samples: 2.0,
            ways: [Way { stride: 1.0, purse: 0.0, trust: 1.0 }; 2],
            trial: None,
            returning: None,
            rest: 0,
            since_trial: 0,
            last_jump: None,
            age: 0.0,
            leanest: f64::INFINITY,
            rounds: 0,
        }
    }

    /// Takes in a round, and returns the share for the next.
    pub(super) fn after(&mut self, round: &Round) -> f64 {
        self.rounds = self.rounds.saturating_add(1);
        if self.rounds <= if round.moved && self.paces.is_empty() { PATIENCE } else { 1 } {
            return self.home;
        }
        self.leanest = round.costs.map_or(self.leanest, |costs| costs.device.min(self.leanest));
        match self.trial.take() {
            Some(trial) => self.judge(trial, round),
            None => self.stay(round),
        }
        if self.trial.is_none() && self.rest == 0 && !self.paces.is_empty() {
            self.trial = self.propose(round);
        }
        self.trial.as_ref().map_or(self.home, |trial| trial.share)
    }

    /// Takes in a round at home.
    fn stay(&mut self, round: &Round) {
        let pace = round.time / round.items;
        self.rest = self.rest.saturating_sub(1);
        self.since_trial = self.since_trial.saturating_add(1);
        if self.paces.is_empty() {
            self.paces.push_front(pace);
            return self.start_over(round);
        }
        let usual = self.typical(&self.paces);
        if let Some(towards) = self.returning.take().filter(|_| round.moved || round.overlapped) {
            self.returning =
                (round.moved && round.overlapped && self.since_trial < PATIENCE).then_some(towards);
            self.rest += u32::from(self.returning.is_some());
            self.ways[towards as usize].purse -= (pace - usual).max(0.0) * round.items;
            return;
        }
        // At either end, the one direction that is left takes both incomes.
        let income = if self.home == 0.0 || self.home == 1.0 { 2.0 * INCOME } else { INCOME };
        self.ways.iter_mut().for_each(|way| way.purse += income * round.time);
        self.age += 1.0;
        // Half the mean square of a difference is the variance, whatever the level.
        let jitter = (pace / self.paces[0]).ln().abs().min(4.0 * self.noise + 0.01);
        self.noise_samples = (self.noise_samples + 1.0).min(32.0);
        let variance = self.noise.powi(2);
        self.noise = (variance + (jitter * jitter / 2.0 - variance) / self.noise_samples).sqrt();
        self.paces.push_front(pace);
        self.paces.truncate(MEMORY);
        // A lasting change is two rounds far off, or four that are less so.
        for (count, deviations, least) in [(2, 3.5, 0.25), (4, 1.7, 0.08)] {
            let limit = (deviations * self.noise).max(least);
            let latest = || self.paces.iter().take(count).map(|pace| (pace / usual).ln());
            if self.paces.len() > count
                && (latest().all(|off| off > limit) || latest().all(|off| off < -limit))
            {
                self.paces.truncate(count);
                if pace > usual {
                    self.leanest *= pace / usual;
                }
                return self.start_over(round);
            }
        }
    }

    fn start_over(&mut self, round: &Round) {
        self.ways = [Way { stride: 1.0, purse: GRANT * round.time, trust: 1.0 }; 2];
        (self.last_jump, self.age) = (None, 0.0);
    }

    /// Takes in a round of a trial, and ends the trial if the answer is clear.
    fn judge(&mut self, mut trial: Trial, round: &Round) {
        let (pace, usual) = (round.time / round.items, self.typical(&self.paces));
        // A tie costs a little too, or noise alone would keep trials going.
        let loss = (pace - usual).max(0.02 * usual) * round.items;
        self.ways[trial.towards as usize].purse -= loss;
        trial.rounds += 1;
        self.since_trial = 0;
        let unsettled = if round.moved { PATIENCE } else { u32::from(round.overlapped) };
        if trial.rounds <= unsettled && trial.paces.is_empty() {
            self.trial = Some(trial);
            return;
        }
        trial.paces.push_front(pace);
        let tried = self.typical(&trial.paces);
        let gain = (usual / tried).ln();
        let counts = 1.0 / trial.paces.len() as f64 + 1.0 / self.paces.len() as f64;
        let error = self.noise * counts.sqrt();
        let last = trial.paces.len() >= trial.stride.map_or(LONGEST_JUMP, |_| LONGEST_TRIAL);
        // The model vouches for a jump, so less is asked of it.
        let (to_win, to_lose) = match trial.stride {
            _ if last => (0.8, 0.8),
            Some(_) => (2.0, -0.6),
            None => (1.0, -1.5),
        };
        if gain > to_win * error + 0.005 {
            self.win(trial, (usual - tried) * round.items, tried * round.items);
        } else if last || gain < to_lose * error {
            self.lose(&trial);
        } else {
            self.trial = Some(trial);
        }
    }

    fn win(&mut self, trial: Trial, saved: f64, round_time: f64) {
        for (index, way) in self.ways.iter_mut().enumerate() {
            let onwards = index == trial.towards as usize;
            way.purse = way.purse.max(0.0) + (4.0 * saved).min(GRANT * round_time);
            if onwards {
                way.trust = 2.0;
            }
            way.stride = match trial.stride {
                Some(stride) if onwards => (2.0 * stride).min(1.0),
                Some(stride) => (stride / 3.0).max(FINEST),
                None => 1.0,
            };
        }
        if saved > round_time / 2.0 {
            // The way back is known to be dear, whatever the bound promises.
            let back = &mut self.ways[1 - trial.towards as usize];
            (back.trust, back.stride) = (0.25, 0.3);
            if trial.share == 0.0 {
                (back.trust, back.purse) = (0.0, -round_time / 4.0);
            }
        }
        (self.home, self.paces, self.rest) = (trial.share, trial.paces, 1);
    }

    fn lose(&mut self, trial: &Trial) {
        let way = &mut self.ways[trial.towards as usize];
        way.trust /= 4.0;
        match trial.stride {
            Some(stride) if stride <= FINEST => way.stride = 1.0,
            Some(stride) => way.stride = (stride / 2.5).max(FINEST),
            None => {}
        }
        (self.returning, self.rest) =
            (Some(trial.towards), if trial.stride.is_some() { 2 } else { 1 });
    }

    /// The next trial, if one is worth its price.
    fn propose(&mut self, round: &Round) -> Option<Trial> {
        let pace = self.typical(&self.paces);
        // Without costs, either side is taken to be as fast as the present mix.
        let costs = round.costs.unwrap_or(Costs { host: pace, device: pace });
        // Without barriers the device is hardly ever idle, so its present cost says little.
        let slack = if round.overlapped { 1.0 } else { 1.2 };
        let lean = Costs { device: costs.device.min(slack * self.leanest), ..costs };
        let bound =
            Bound { costs: if round.overlapped { lean } else { costs }, width: round.width };
        let home = self.home;
        let moving = |share: f64| (share - home).abs() * round.moving;
        // The longer things have stayed the same, the longer they are expected to.
        let horizon = HORIZON + self.age;
        let trial = |share, towards, stride| Trial {
            share,
            towards,
            stride,
            paces: VecDeque::new(),
            rounds: 0,
        };

        // Only a share of 0 is rid of the device's delays, which the bound does not see.
        let unseen = pace - bound.at(home);
        let alone = costs.host < 0.8 * unseen && moving(0.0) < pace && self.last_jump != Some(0.0);
        let least = if alone { 0.0 } else { bound.least() };
        let promise = pace - bound.at(least);
        let far_from = |share: f64| (least - share).abs() > 0.05 * share.max(1.0 - share);
        if promise > FINEST * pace && far_from(home) && self.last_jump.is_none_or(far_from) {
            let towards = if least < home { Towards::Host } else { Towards::Device };
            let way = &self.ways[towards as usize];
            if way.purse / round.items + (horizon + HORIZON) * way.trust * promise >= moving(least)
            {
                self.last_jump = Some(least);
                return Some(trial(least, towards, None));
            }
        }

        let bound = Bound { costs: lean, ..bound };
        // The host comes first because the device has costs that the bound does not see.
        for (towards, end) in [(Towards::Host, 0.0), (Towards::Device, 1.0)] {
            let way = &mut self.ways[towards as usize];
            if home == end {
                way.purse = way.purse.min(round.time);
                continue;
            }
            let mut stride = way.stride;
            let (share, price) = loop {
                let share = bound.step(home, towards, stride);
                let relief = match towards {
                    Towards::Host => stride * pace,
                    Towards::Device => (share - home) * costs.host,
                };
                let room = pace - bound.at(share);
                let credit = horizon / 2.0 * way.trust * room.min(relief).max(0.0);
                let loss = if room > 0.0 { stride * pace / 2.0 } else { pace / 2.0 - room };
                let price = loss + 1.5 * moving(share) - credit;
                if stride <= FINEST || (room > FINEST * pace && price < pace / 2.0) {
                    break (share, price * round.items);
                }
                stride = (stride / 1.5).max(FINEST);
            };
            way.purse = way.purse.min(price.max(round.time));
            if way.purse >= price {
                return Some(trial(share, towards, Some(stride)));
            }
        }
        None
    }

    /// The mean of some paces, with outliers drawn in to the median.
    fn typical(&self, paces: &VecDeque<f64>) -> f64 {
        let mut sorted = [0.0; MEMORY];
        let sorted = &mut sorted[..paces.len()];
        sorted.iter_mut().zip(paces).for_each(|(place, pace)| *place = *pace);
        sorted.sort_unstable_by(f64::total_cmp);
        let (median, reach) = (sorted[(sorted.len() - 1) / 2], 1.05 + 2.5 * self.noise);
        let drawn_in = sorted.iter().map(|pace| pace.clamp(median / reach, median * reach));
        drawn_in.sum::<f64>() / sorted.len() as f64
    }
}
