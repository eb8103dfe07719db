//! What a balancer is told, and the figures that follow from it.

use std::sync::Arc;

/// Decides which worker each actor runs on next.
///
/// A balancer sees one group of workers, and only the actors that may move. It proposes a place
/// for each; [`Loads::longest`] predicts how good the proposal is.
///
/// ```
/// # use imbrex_balance as imbrex;
/// use imbrex::{ActorLoad, Balancer, Loads, WorkerLoad};
///
/// /// Cuts the actors, in order of their coordinates, into runs of equal work.
/// struct Slabs;
///
/// impl Balancer for Slabs {
///     fn assign(&self, loads: &Loads) -> Vec<usize> {
///         let mut order: Vec<usize> = (0..loads.actors.len()).collect();
///         order.sort_by_key(|&a| loads.actors[a].coords);
///         let total: f64 = loads.actors.iter().map(|actor| actor.work).sum();
///         let share = total / loads.workers.len() as f64;
///
///         let mut places = vec![0; order.len()];
///         let mut before = 0.0;
///         for a in order {
///             places[a] = ((before / share) as usize).min(loads.workers.len() - 1);
///             before += loads.actors[a].work;
///         }
///         places
///     }
/// }
///
/// // To test it, fill in the defaults.
/// let mut loads = Loads::default();
/// loads.workers = vec![WorkerLoad::default(); 2];
/// for (x, work) in [3.0, 1.0, 1.0, 1.0].into_iter().enumerate() {
///     let mut actor = ActorLoad::default();
///     (actor.coords, actor.work, actor.on) = ([x, 0, 0], work, Some(0));
///     loads.actors.push(actor);
/// }
/// let places = Slabs.assign(&loads);
/// assert_eq!(places, [0, 1, 1, 1]);
/// assert_eq!(loads.longest(&places), 3.0);
/// ```
pub trait Balancer: Send + Sync + 'static {
    /// For each of `loads.actors`, in order, a position in `loads.workers`.
    ///
    /// An actor stays where it is if its entry equals its [`on`](ActorLoad::on).
    fn assign(&self, loads: &Loads) -> Vec<usize>;
}

/// The measured work of one group of workers.
///
/// [`longest`](Self::longest) and the built-in balancers put up with bad measurements. Work that
/// is negative, infinite or NaN counts as 0. A speed that is not positive and finite counts as 1.
/// An `on` that names no worker counts as `None`, and a link that names no actor is ignored.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Loads {
    /// The workers that actors may be given to: at least 1 and at most 64.
    pub workers: Vec<WorkerLoad>,
    /// The actors that may move. There may be none, or as many as a million.
    pub actors: Vec<ActorLoad>,
}

/// A worker thread. Its time is `(fixed + the work of its actors) / speed`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerLoad {
    /// Its number in the whole job, which need not be its position in [`Loads::workers`].
    pub worker: usize,
    /// The rank that it belongs to. Messages and moves within a rank cost less.
    pub rank: usize,
    /// How fast it is: at speed 2, work takes half as long. The default is 1.
    pub speed: f64,
    /// Its work that cannot move, such as that of pinned actors, in seconds at speed 1.
    pub fixed: f64,
}

impl Default for WorkerLoad {
    fn default() -> Self {
        Self { worker: 0, rank: 0, speed: 1.0, fixed: 0.0 }
    }
}

/// An actor that may move.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ActorLoad {
    /// The name of its array.
    pub array: Arc<str>,
    /// Its index in that array.
    pub coords: [usize; 3],
    /// The seconds that its code would have taken on a worker of speed 1. May be 0.
    pub work: f64,
    /// Where it is now, as a position in [`Loads::workers`]. `None` means that it comes from
    /// another group of workers, so that it moves wherever it is placed.
    pub on: Option<usize>,
    /// Whom it talks to: a position in [`Loads::actors`], and the messages that it sent there.
    ///
    /// What it received is in the senders' lists. The counts are sampled, so the list may be
    /// incomplete or empty.
    pub links: Vec<(usize, f64)>,
}

impl Loads {
    /// The predicted time of the slowest worker, if each actor were where `assignment` says.
    ///
    /// It is infinite unless `assignment` holds one position in `workers` for each actor.
    pub fn longest(&self, assignment: &[usize]) -> f64 {
        if assignment.len() != self.actors.len() {
            return f64::INFINITY;
        }
        let mut held: Vec<f64> = self.workers.iter().map(|worker| usable(worker.fixed)).collect();
        for (actor, &worker) in self.actors.iter().zip(assignment) {
            let Some(held) = held.get_mut(worker) else { return f64::INFINITY };
            *held += usable(actor.work);
        }
        held.iter().zip(&self.workers).map(|(held, w)| held / speed(w)).fold(0.0, f64::max)
    }
}

/// A measurement, made safe to add up, divide and sort.
pub(crate) fn usable(amount: f64) -> f64 {
    if amount > 0.0 && amount.is_finite() { amount.min(1e30) } else { 0.0 }
}

fn speed(worker: &WorkerLoad) -> f64 {
    let speed = usable(worker.speed);
    if speed > 0.0 { speed.max(1e-30) } else { 1.0 }
}

/// The usable figures of a [`Loads`].
pub(crate) struct Figures {
    pub(crate) speed: Vec<f64>,
    pub(crate) rank: Vec<usize>,
    /// Each worker's fixed work, and that of its negligible actors.
    pub(crate) base: Vec<f64>,
    pub(crate) work: Vec<f64>,
    /// Each actor's worker, or the number of workers if it has none.
    pub(crate) home: Vec<usize>,
    /// The most work that is not worth a move.
    pub(crate) negligible: f64,
}

impl Figures {
    pub(crate) fn of(loads: &Loads) -> Self {
        let workers = loads.workers.len();
        let speed: Vec<f64> = loads.workers.iter().map(speed).collect();
        let work: Vec<f64> = loads.actors.iter().map(|actor| usable(actor.work)).collect();
        let home: Vec<usize> =
            loads.actors.iter().map(|actor| actor.on.unwrap_or(workers).min(workers)).collect();

        // A negligible actor is tiny beside both the mean actor and the smallest fair share, and
        // all of them together would fill at most half of that share.
        let total: f64 = work.iter().sum();
        let share = speed.iter().copied().fold(f64::MAX, f64::min) / speed.iter().sum::<f64>();
        let mean = total / work.len().max(1) as f64;
        let negligible = (mean * (share / 2.0).min(0.05)).min(total * share / 1000.0);

        let mut base: Vec<f64> = loads.workers.iter().map(|worker| usable(worker.fixed)).collect();
        for (&work, &home) in work.iter().zip(&home) {
            if work <= negligible && home < workers {
                base[home] += work;
            }
        }
        let rank = loads.workers.iter().map(|worker| worker.rank).collect();
        Self { speed, rank, base, work, home, negligible }
    }

    pub(crate) fn workers(&self) -> usize {
        self.speed.len()
    }

    /// The work that is not in `base`.
    pub(crate) fn loose(&self) -> impl Iterator<Item = f64> {
        let actors = self.work.iter().zip(&self.home);
        actors.filter(|&(&w, &home)| w > self.negligible || home == self.workers()).map(|a| *a.0)
    }

    /// The time that workers reach when `work` is spread over them like a liquid, above `base`.
    pub(crate) fn level(&self, work: f64) -> f64 {
        let floor = |w: usize| self.base[w] / self.speed[w];
        let mut order: Vec<usize> = (0..self.workers()).collect();
        order.sort_by(|&a, &b| floor(a).total_cmp(&floor(b)));
        let (mut work, mut speed, mut level) = (work, 0.0, f64::INFINITY);
        for w in order {
            if floor(w) >= level {
                break;
            }
            work += self.base[w];
            speed += self.speed[w];
            level = work / speed;
        }
        level
    }

    /// The worker that would finish `work` soonest after what it has `held`. `present` wins ties.
    pub(crate) fn soonest(&self, held: &[f64], work: f64, present: usize) -> usize {
        let finish = |w: usize| (held[w] + work) / self.speed[w];
        let mut best = (0, f64::INFINITY);
        for w in 0..self.workers() {
            if finish(w) < best.1 {
                best = (w, finish(w));
            }
        }
        let tied = present < self.workers() && finish(present) <= best.1 * (1.0 + 1e-12);
        if tied { present } else { best.0 }
    }
}

/// How many actors each worker has, for spreading those whose work says nothing.
pub(crate) struct Census(Vec<usize>);

impl Census {
    pub(crate) fn of(places: &[usize], workers: usize) -> Self {
        let mut counts = vec![0; workers];
        places.iter().filter(|&&w| w < workers).for_each(|&w| counts[w] += 1);
        Self(counts)
    }

    /// Counts one more actor on `choice`, or else on the worker with the fewest, and says where.
    pub(crate) fn admit(&mut self, choice: Option<usize>) -> usize {
        let fewest = || (0..self.0.len()).min_by_key(|&w| self.0[w]);
        let worker = choice.or_else(fewest).unwrap_or(0);
        self.0[worker] += 1;
        worker
    }
}
