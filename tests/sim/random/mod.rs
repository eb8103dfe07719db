//! Random programs, each checked against a sequential model.
//!
//! A seed picks a machine and a *script*. The model draws the script as it runs it, one task after
//! another, so it knows every task, its run and its result. Real actors then follow the script
//! under the simulator, and report to a ledger that the runtime cannot see.
//!
//! | Module | Its job |
//! |---|---|
//! | `machine` | ranks, workers, link, faults and balancer |
//! | `layout` | restarts on other machines, arrays, subsets, and when each actor exists |
//! | `script` | tasks, and the acts that cause them |
//! | `calls`, `steps`, `pauses`, `reductions` | the model: each adds one protocol's share to a script |
//! | `actor`, `driver` | the program that follows a script |
//! | `ledger` | each task once, in order, and before its run ends |
//!
//! A new protocol gets a module that adds tasks in `Script::draw`, and an `Act` that `actor`
//! performs. The ledger then checks it, mixed with all the others.
//!
//! `SIM_SEEDS=start..end` picks other seeds than the first 1,000.

mod actor;
mod calls;
pub(crate) mod dice;
mod driver;
mod layout;
mod ledger;
pub(crate) mod machine;
mod pauses;
mod payload;
mod reductions;
mod script;
mod steps;

use script::{Act, Script};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{env, panic, thread};

/// A lost message keeps a job looking for quiescence for ever, so a seed gets only this long.
const PATIENCE: Duration = Duration::from_secs(120);

fn seeds(usual: u64) -> Range<u64> {
    let Ok(text) = env::var("SIM_SEEDS") else { return 0..usual };
    let number = |word: &str| word.trim().parse().ok();
    let range = text.split_once("..").and_then(|(start, end)| Some(number(start)?..number(end)?));
    let range = range.filter(|range| !range.is_empty());
    range.unwrap_or_else(|| panic!("SIM_SEEDS={text} names no seeds; write as in 1000..2000"))
}

/// Runs each seed, on all cores. `test` and `describe` are for the report of a failure.
pub(crate) fn check_seeds(
    test: &str,
    usual: u64,
    run: fn(u64) -> imbrex::Result<()>,
    describe: fn(u64) -> String,
) {
    let check = move |seed| {
        let outcome = panic::catch_unwind(|| run(seed));
        outcome.unwrap_or_else(|_| Err(imbrex::Error::new("a panic, shown above")))
    };
    let fail = |seed: u64, what: &dyn std::fmt::Display| -> ! {
        panic!(
            "seed {seed} fails: {what}\non {}\nreplay it with\n  \
             SIM_SEEDS={seed}..{} cargo test --test sim {test}",
            describe(seed),
            seed + 1
        )
    };
    let (seeds, (report, reports)) = (seeds(usual), mpsc::channel());
    let left = Arc::new(Mutex::new(seeds.clone()));
    for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
        let (left, report) = (left.clone(), report.clone());
        thread::spawn(move || {
            let next = || left.lock().unwrap().next();
            while next().is_some_and(|seed| report.send((seed, check(seed))).is_ok()) {}
        });
    }
    // Seeds are judged in order, so that the lowest failure is the one reported.
    let (mut passed, mut failed) = (BTreeSet::new(), Vec::<(u64, imbrex::Error)>::new());
    for seed in seeds {
        while !passed.remove(&seed) {
            if let Some((_, error)) = failed.iter().find(|(other, _)| *other == seed) {
                fail(seed, error);
            }
            match reports.recv_timeout(PATIENCE) {
                Ok((other, Ok(()))) => drop(passed.insert(other)),
                Ok((other, Err(error))) => {
                    *left.lock().unwrap() = 0..0;
                    failed.push((other, error));
                }
                Err(_) => fail(seed, &"the job does not end"),
            }
        }
    }
}

#[test]
fn random_programs_agree_with_the_model() {
    let run = |seed| driver::run(Script::draw(seed), seed, |builder| builder).map(drop);
    check_seeds("random_programs", 1000, run, |seed| Script::draw(seed).layout.to_string());
}

/// Whether a share is given by the end of `run` to a round that another member has yet to join.
fn has_open_round(script: &Script, run: usize) -> bool {
    script.channels.iter().enumerate().any(|(number, plan)| {
        let is_share =
            |act: &&Act| matches!(act, Act::Contribute { channel } if *channel == number);
        let mut given = vec![0; script.layout.actors.len()];
        for task in script.tasks.iter().filter(|task| task.run <= run) {
            given[task.to] += task.acts.iter().filter(is_share).count();
        }
        let lifelong = script
            .layout
            .members(plan.group, run)
            .filter(|&actor| script.layout.lives[actor].start == 0);
        lifelong.map(|actor| given[actor]).collect::<BTreeSet<_>>().len() > 1
    })
}

/// Whether input sent by the end of `run` is for a later one.
fn has_waiting_input(script: &Script, run: usize) -> bool {
    let past = script.steps.iter().flatten().filter(|step| step.moment.0 <= run);
    let mut acts = past.flat_map(|step| &step.opening);
    acts.any(|act| matches!(*act, Act::Input { task, .. } if script.tasks[task].run > run))
}

#[test]
fn programs_move_and_restart_in_the_middle_of_things() {
    let mut met = BTreeSet::new();
    for script in (0..300).map(Script::draw) {
        for (number, run) in script.runs.iter().enumerate() {
            let restarts = script.layout.jobs.iter().any(|(runs, _)| runs.start == number + 1);
            let events = [("move", !run.pause.moves.is_empty()), ("restart", restarts)];
            let states = [
                ("open round", has_open_round(&script, number)),
                ("waiting input", has_waiting_input(&script, number)),
                ("run_to", run.limit.is_some()),
                ("new actor", script.layout.lives.iter().any(|life| life.start == number + 1)),
            ];
            for (event, _) in events.into_iter().filter(|event| event.1) {
                met.extend(states.iter().filter(|state| state.1).map(|state| (event, state.0)));
            }
        }
    }
    assert_eq!(met.len(), 8, "{met:?}");
}

/// Runs the program of the seed `program`, on its own machine, with the delays of `seed`.
pub(crate) fn run_program(
    program: u64,
    seed: u64,
    adjust: impl Fn(imbrex::Builder) -> imbrex::Builder,
) -> Vec<usize> {
    driver::run(Script::draw(program), seed, adjust).unwrap()
}

/// The first seeds whose programs are one busy job on a few ranks, and run under `spmd` or not.
pub(crate) fn busy_programs(spmd: bool) -> impl Iterator<Item = u64> {
    (0..).filter(move |&seed| {
        let Script { layout, tasks, .. } = Script::draw(seed);
        let is_busy = (3..20).contains(&layout.machine(0).ranks) && tasks.len() > 100;
        is_busy && layout.spmd == spmd && layout.jobs.len() == 1
    })
}
