//! Plain advice. Each rule speaks only when its fault cost the run something.

use imbrex_runtime::Policy;
use imbrex_trace::{Cause, Job};
use serde::Serialize;

use super::balance::most_and_mean;
use super::{Analysis, Core, Stretches, share};
use crate::units::{bytes, count, number, percent, time};

/// Actors that ran for less than this say too little about a setting.
const SHORTEST_RUN: f64 = 2e6;
/// The share of the run that a fault must cost.
const COSTLY: f64 = 0.1;
/// With fewer actors than this, a worker often has none that can run.
const ENOUGH_ACTORS: f64 = 4.0;
/// A task shorter than this is mostly scheduling.
const SHORT_TASK: f64 = 2e3;
/// Below this many tasks or messages, what each one costs does not matter.
const MANY: u64 = 1000;

#[derive(Debug, Serialize)]
pub(crate) struct Advice {
    /// A name for scripts to match.
    pub(crate) id: &'static str,
    pub(crate) title: String,
    /// The figures behind it.
    pub(crate) evidence: String,
    /// What to change. Settings and code stand between backquotes.
    pub(crate) fix: String,
}

/// The part of the run in which actors worked, as far as every track is whole.
struct Run<'a> {
    analysis: &'a Analysis<'a>,
    job: &'a Job,
    policy: Policy,
    from: u64,
    to: u64,
    length: f64,
    /// The actors' tasks in it, and their total length.
    tasks: u64,
    work: f64,
    /// When the driver ran.
    driver: Stretches,
}

pub(super) fn give(analysis: &Analysis) -> Vec<Advice> {
    let mut advice = Vec::from_iter(full(analysis));
    if let Some(run) = Run::new(analysis) {
        advice.extend(run.few_actors().or_else(|| run.link_bound()));
        let rest = [run.imbalance(), run.idle_teams(), run.small_messages(), run.short_tasks()];
        advice.extend(rest.into_iter().flatten());
    }
    advice
}

fn full(analysis: &Analysis) -> Option<Advice> {
    let tracks = analysis.trace.tracks.iter();
    let stops = tracks.filter_map(|track| Some((track.full_at?, track.records.len())));
    let (at, records) = stops.clone().min()?;
    let covered = at.saturating_sub(analysis.graph.begin) as f64;
    let needed = (1.1 * records as f64 * analysis.length() / covered.max(1.0)).ceil() as u64;
    Some(Advice {
        id: "trace-full",
        title: "The trace was full before the run ended".into(),
        evidence: format!(
            "{} stopped recording, the first {} into a run of {}. Messages and bytes are counted \
             to the end; the other figures cover what was recorded.",
            count(stops.count() as u64, "worker"),
            time(covered),
            time(analysis.length())
        ),
        fix: format!(
            "Trace a shorter run, or set `IMBREX_TRACE_LIMIT` to about {}. It counts records per \
             worker, and is 1,000,000 by default.",
            number(needed)
        ),
    })
}

impl<'a> Run<'a> {
    fn new(analysis: &'a Analysis) -> Option<Self> {
        let graph = &analysis.graph;
        let (mut from, mut to, mut tasks, mut work) = (u64::MAX, 0, 0, 0.0);
        let mut driver = Vec::new();
        for task in graph.tasks.iter().filter(|task| task.end <= graph.horizon) {
            match task.cause {
                Cause::Call | Cause::Step | Cause::Timer => {
                    (from, to) = (from.min(task.begin), to.max(task.end));
                    tasks += 1;
                    work += (task.end - task.begin) as f64;
                }
                Cause::Driver | Cause::Collective => driver.push((task.begin, task.end)),
                Cause::Relay => {}
            }
        }
        let (job, driver) = (analysis.trace.job.as_ref()?, Stretches::union(driver));
        let length = to.saturating_sub(from) as f64;
        (length >= SHORTEST_RUN).then_some(Self {
            analysis,
            job,
            policy: job.policy.parse().unwrap_or(Policy::NONE),
            from,
            to,
            length,
            tasks,
            work,
            driver,
        })
    }

    /// The share of the workers' time in which they waited for other ranks.
    fn waiting(&self) -> f64 {
        let graph = &self.analysis.graph;
        let recorded = graph.workers.iter().map(|worker| (worker.until - graph.begin) as f64);
        share(self.analysis.overlap.exposed(), recorded.sum())
    }

    /// How many stepping actors there were. They come and go, so the syncs' counts are better than
    /// the one at the end.
    fn stepping_actors(&self) -> f64 {
        let at_end = |steps: bool| {
            let arrays = self.analysis.trace.tracks.iter().flat_map(|track| &track.arrays);
            arrays.filter(|array| array.steps == steps).map(|array| array.actors as f64).sum()
        };
        let syncs = &self.analysis.balance.syncs;
        if syncs.is_empty() {
            return at_end(true);
        }
        syncs.iter().map(|sync| sync.actors as f64).sum::<f64>() / syncs.len() as f64
            - at_end(false)
    }

    /// The cores that the trace covers, each with its time on actors' work.
    fn loads(&self, owned: bool) -> Vec<(&'a Core, f64)> {
        let load = |core: &'a Core| {
            let own = core.owner.filter(|&track| self.analysis.trace.tracks[track].worker == 0);
            let driving = own.map_or(0, |_| self.driver.within(self.from, self.to));
            (core, core.busy.within(self.from, self.to).saturating_sub(driving) as f64)
        };
        let cores = self.analysis.cores.iter();
        cores.filter(|core| core.recorded > 0 && core.owner.is_some() == owned).map(load).collect()
    }

    fn few_actors(&self) -> Option<Advice> {
        let (tracks, overlap) = (&self.analysis.trace.tracks, self.analysis.overlap.achieved()?);
        let each = self.stepping_actors() / tracks.len() as f64;
        let unit = if tracks.iter().all(|track| track.cores <= 1) { "core" } else { "team" };
        let shown = (each * 100.0).round() / 100.0;
        // More actors can hide a wait only behind computing that is there.
        let loads = self.loads(true);
        let computing = loads.iter().map(|load| load.1).sum::<f64>() / loads.len() as f64;
        let gain = self.waiting().min(computing / self.length);
        (each > 0.0 && each < ENOUGH_ACTORS && gain >= COSTLY).then(|| Advice {
            id: "few-actors",
            title: format!(
                "{shown} actor{} per {unit} is too few",
                if shown == 1.0 { "" } else { "s" }
            ),
            evidence: format!(
                "Workers spent {} of their time with nothing to run while messages from other \
                 ranks were on their way. Overlap was {}.",
                percent(self.waiting()),
                percent(overlap)
            ),
            fix: format!(
                "Split the work into about {} actors (8 per {unit}), so that some compute while \
                 others wait. If the number is fixed, raise `IMBREX_SPREAD`: each worker then \
                 holds more of them.",
                number(8 * u64::from(self.job.workers))
            ),
        })
    }

    fn link_bound(&self) -> Option<Advice> {
        let Analysis { path, overlap, .. } = self.analysis;
        let crossing = share(path.between_ranks as f64, path.length() as f64);
        let better = if self.policy.remote_first {
            Policy { stagger: true, ..self.policy }
        } else {
            Policy { remote_first: true, ..self.policy }
        };
        let policy = if better == self.policy {
            "Send".into()
        } else {
            format!("Try `IMBREX_POLICY={better}`. Beyond that, send")
        };
        (crossing >= 0.3 && self.waiting() >= COSTLY).then(|| Advice {
            id: "link-bound",
            title: "The link between ranks sets the pace".into(),
            evidence: format!(
                "Messages between ranks take {} of the critical path, and workers spent {} of \
                 their time waiting for them. The median flight is {}, and the mean size {}.",
                percent(crossing),
                percent(self.waiting()),
                time(overlap.flight.unwrap_or(0) as f64),
                bytes(self.analysis.bytes as f64 / self.analysis.messages.max(1) as f64)
            ),
            fix: format!(
                "{policy} less, compute more between messages, or run on fewer ranks with more \
                 cores each."
            ),
        })
    }

    /// Whether the run waited long for a worker that computed for `most`.
    fn is_uneven(&self, most: f64, mean: f64) -> bool {
        most >= 0.5 * self.length && most - mean >= 1.5 * COSTLY * self.length
    }

    /// The title and the evidence, if one worker did too much over the whole run.
    fn uneven_run(&self) -> Option<(String, String)> {
        let loads = self.loads(true);
        let mean = loads.iter().map(|load| load.1).sum::<f64>() / loads.len() as f64;
        let &(core, most) = loads.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let worker = self.analysis.trace.tracks[core.owner?].worker;
        let title =
            format!("The load is uneven: worker {worker} does {:.1}× the mean", most / mean);
        let evidence = format!(
            "Worker {worker}, on rank {}, computed for {}, and the mean worker for {}. {}",
            core.rank,
            time(most),
            time(mean),
            self.saving(most, mean)
        );
        self.is_uneven(most, mean).then_some((title, evidence))
    }

    /// Likewise from sync to sync, since a load that drifts can add up to an even one.
    fn uneven_syncs(&self) -> Option<(String, String)> {
        let syncs = &self.analysis.balance.syncs;
        let (most, mean) = most_and_mean(syncs);
        let title =
            format!("The load is uneven: the busiest worker does {:.1}× the mean", most / mean);
        let evidence = format!(
            "Over {}, whichever worker was busiest computed for {}, and the mean worker for {}. {}",
            count(syncs.len() as u64, "sync"),
            time(most),
            time(mean),
            self.saving(most, mean)
        );
        self.is_uneven(most, mean).then_some((title, evidence))
    }

    fn saving(&self, most: f64, mean: f64) -> String {
        let saving = percent(share(most - mean, self.length));
        format!("An even load would save up to {saving} of the actors' run.")
    }

    fn imbalance(&self) -> Option<Advice> {
        let (title, evidence) = self.uneven_run().or_else(|| self.uneven_syncs())?;
        let help = if self.job.spread != "auto" && self.job.workers > self.job.ranks {
            " Within a rank, `IMBREX_SPREAD=auto` lets idle cores help with spread loops."
        } else {
            ""
        };
        let (moved, fix) = match self.analysis.balance.moves.len() as u64 {
            0 => (
                "No actor moved.".into(),
                "Let actors move: register their kind with `.portable()`, sync now and then with \
                 `Flow::Sync` or `rt.run_to(step)`, and leave `IMBREX_BALANCE` unset or set it to \
                 `refine` or `greedy`. Give each worker several, so that there are some to move.",
            ),
            moves => (
                format!("That is after {}.", count(moves, "migration")),
                "Sync sooner and more often, so that the balancer keeps up, and split the heaviest \
                 actors. `IMBREX_BALANCE=greedy` moves more actors for a closer fit.",
            ),
        };
        let (evidence, fix) = (format!("{evidence} {moved}"), format!("{fix}{help}"));
        Some(Advice { id: "imbalance", title, evidence, fix })
    }

    fn idle_teams(&self) -> Option<Advice> {
        let used = |loads: &[(&Core, f64)]| {
            share(loads.iter().map(|load| load.1).sum(), self.length * loads.len() as f64)
        };
        let (leaders, helpers) = (used(&self.loads(true)), self.loads(false));
        let helped = used(&helpers);
        (!helpers.is_empty() && leaders >= 0.5 && helped < 0.5 * leaders).then(|| Advice {
            id: "idle-teams",
            title: "Team cores stand idle".into(),
            evidence: format!(
                "The teams' {} computed {} of the time, and the workers' own cores {}.",
                count(helpers.len() as u64, "other core"),
                percent(helped),
                percent(leaders)
            ),
            fix: match self.job.spread.as_str() {
                "auto" => "Move more of each step into `cx.spread`, or set `IMBREX_SPREAD=1`.",
                _ => "Try `IMBREX_SPREAD=auto`, or move more of each step into `cx.spread`.",
            }
            .into(),
        })
    }

    fn small_messages(&self) -> Option<Advice> {
        let &Analysis { messages, bytes: total, ref overlap, .. } = self.analysis;
        let size = total as f64 / messages as f64;
        let rate = 1e9 * messages as f64
            / self.analysis.length()
            / self.analysis.graph.workers.len() as f64;
        // Messages that go one at a time, each the answer to the last, have nothing to travel with.
        let crowded = messages >= MANY && size <= 256.0 && rate >= 5e4 && overlap.abreast >= 2.0;
        (crowded && !self.policy.aggregate).then(|| Advice {
            id: "small-messages",
            title: "Many small messages travel one by one".into(),
            evidence: format!(
                "{} between ranks average {}, at {} a second from each worker.",
                count(messages, "message"),
                bytes(size),
                number(rate as u64)
            ),
            fix: format!(
                "Set `IMBREX_POLICY={}`, so that they travel together.",
                Policy { aggregate: true, ..self.policy }
            ),
        })
    }

    fn short_tasks(&self) -> Option<Advice> {
        let mean = self.work / self.tasks as f64;
        // How often a worker begins one. Short tasks that are rare cost nothing.
        let period = self.length * self.analysis.graph.workers.len() as f64 / self.tasks as f64;
        (self.tasks >= MANY && mean < SHORT_TASK && period < 2.0 * SHORT_TASK).then(|| Advice {
            id: "short-tasks",
            title: format!("Tasks of {} are too short", time(mean)),
            evidence: format!(
                "Actors ran {}, one every {} on each worker. At that length, scheduling and \
                 tracing take a large share.",
                count(self.tasks, "task"),
                time(period)
            ),
            fix: "Use fewer and larger actors, or put more work in each message. Aim for 10 µs or \
                  more a task."
                .into(),
        })
    }
}
