//! `imbrex place`.

use std::fmt::Write;
use std::path::PathBuf;

use imbrex_memory::advice::{Advice, Choice, Memory, Options, Solver, advise};
use imbrex_memory::{Machine, Object, Profile, Shares};
use serde_json::json;

use crate::console::{self, Failure};
use crate::memory::{self, input, printable, size};
use crate::units::{count, name, percent};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Flags {
    /// What a run wrote under IMBREX_MEMORY_PROFILE, of up to 16 MiB [default: three made-up
    /// arrays]
    #[arg(long, value_name = "F.json")]
    profile: Option<PathBuf>,
    /// A machine file, as `imbrex doctor --save-machine` writes [default: IMBREX_MEMORY_MACHINE, or
    /// this machine]
    #[arg(long, value_name = "F.json")]
    machine: Option<PathBuf>,
    /// Where to save the plan, which a run follows under IMBREX_MEMORY_PLAN
    #[arg(long, value_name = "OUT.json", requires = "profile")]
    plan: Option<PathBuf>,
    /// How to choose among arrays that do not all fit
    #[arg(long, value_enum, ignore_case = true, default_value_t = Search::Auto)]
    solver: Search,
    /// An array with more operations per byte than this is bound by computing
    #[arg(long, default_value_t = Options::default().alpha)]
    alpha: f64,
    /// Cache mode helps arrays of up to this many times the fast memory's size
    #[arg(long, default_value_t = Options::default().beta)]
    beta: f64,
    /// This many hardware threads on each core hide the fast memory's latency
    #[arg(long, default_value_t = Options::default().gamma)]
    gamma: f64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Search {
    /// Algorithm 1 and a pass that improves on it; then a short exact search, if few arrays compete
    Auto,
    /// Algorithm 1 of Peng's thesis alone
    Thesis,
    /// The greatest total impact, for up to 64 arrays that compete
    Exact,
}

struct Findings {
    profile: Profile,
    machine: Machine,
    /// Which machine that is, in words.
    whose: String,
    advice: Advice,
}

pub(crate) fn run(flags: &Flags) -> Result<(), Failure> {
    let file = flags.machine.clone().or_else(memory::described);
    if let Some(out) = &flags.plan {
        memory::check_output("plan", out, &[flags.profile.as_deref(), file.as_deref()])?;
    }
    let profile = flags.profile.as_ref().map(Profile::load).transpose().map_err(input)?;
    let profile = profile.unwrap_or_else(built_in);
    let machine = memory::machine(file.as_deref())?;
    if file.is_some() {
        doubts(&machine).iter().for_each(|doubt| console::warn(doubt));
    }
    let whose = file.map_or("this machine".into(), |path| printable(&path.display().to_string()));
    let solver = match flags.solver {
        Search::Auto => Solver::Auto,
        Search::Thesis => Solver::Thesis,
        Search::Exact => Solver::Exact,
    };
    let options = Options { alpha: flags.alpha, beta: flags.beta, gamma: flags.gamma, solver };
    let advice = advise(&profile, &machine, &options).map_err(input)?;
    if let Some(path) = &flags.plan {
        advice.save_plan(path).map_err(|error| Failure::Running(error.to_string()))?;
    }
    let findings = Findings { profile, machine, whose, advice };
    console::print(&if flags.json { findings.figures() } else { findings.summary(flags) })
}

/// What a machine file allows, but its writer is unlikely to have meant.
fn doubts(machine: &Machine) -> Vec<String> {
    let tiny = machine.tiers.iter().filter(|tier| tier.capacity < 4096);
    let mut doubts = Vec::from_iter(tiny.map(|tier| {
        let (name, bytes) = (&tier.name, tier.capacity);
        format!("`{name}` holds only {bytes} bytes; give `capacity` a unit, as in \"{bytes}GiB\"")
    }));
    if machine.cores == 1 {
        doubts.push(
            "the advice is for one core; give `cores` in the machine file if it has more".into(),
        );
    }
    doubts
}

/// A streamed field, a gathered table, and a scratch array that lives for a tenth of the run.
fn built_in() -> Profile {
    let stream = Shares { stream: 1.0, ..Shares::default() };
    let gather = Shares { gather: 1.0, ..Shares::default() };
    let object = |name: &str, shares, life, [reads, writes]: [u64; 2]| Object {
        name: name.into(),
        bytes: 1 << 30,
        lifetimes: vec![life],
        reads: reads << 27,
        writes: writes << 27,
        element_bytes: 8,
        threads: 64,
        shares,
        ..Object::default()
    };
    let objects = vec![
        object("field", stream, [0.0, 10.0], [100, 100]),
        object("scratch", stream, [4.0, 5.0], [10, 10]),
        object("table", gather, [0.0, 10.0], [10, 0]),
    ];
    Profile { objects }
}

impl Findings {
    fn rows(&self) -> impl Iterator<Item = (&Object, &Choice)> {
        self.profile.objects.iter().zip(&self.advice.choices)
    }

    fn figures(&self) -> String {
        let entry = |(object, choice): (&Object, &Choice)| {
            json!({
                "name": choice.name,
                "tier": choice.tier,
                "memory": match choice.memory {
                    Memory::Fast => "fast",
                    Memory::Cache => "cache",
                    Memory::Ordinary => "ordinary",
                },
                "rule": choice.rule,
                "reason": choice.reason,
                "bytes": object.bytes,
                "pattern": object.shares.kind(),
                "impact": choice.impact,
            })
        };
        let figures = json!({
            "objects": Vec::from_iter(self.rows().map(entry)),
            "fast_tier": self.machine.tiers[0].name,
            "fast_capacity": self.machine.tiers[0].capacity,
            "fast_peak": self.advice.fast_peak,
            "modelled_speedup": self.advice.modelled_speedup,
            "solver": self.advice.solver,
            "notes": self.advice.notes,
        });
        format!("{figures}\n")
    }

    /// The arrays by falling impact, each with its reason below it.
    fn table(&self) -> String {
        let mut rows = Vec::from_iter(self.rows());
        rows.sort_by(|a, b| b.1.impact.total_cmp(&a.1.impact));
        let width = |cell: fn(&Choice) -> &str| {
            self.advice.choices.iter().map(|it| name(cell(it)).chars().count()).fold(5, usize::max)
        };
        let (names, tiers) = (width(|choice| &choice.name), width(|choice| &choice.tier));
        let line = |[array, tier, size, pattern, impact, rule]: [&str; 6]| {
            format!(
                "  {array:<names$}  {tier:<tiers$}  {size:>11}  {pattern:<9} {impact:>6}  {rule}\n"
            )
        };
        let mut text = line(["array", "tier", "size", "pattern", "impact", "rule"]);
        for (object, choice) in rows {
            text += &line([
                &name(&choice.name),
                &name(&choice.tier),
                &size(object.bytes),
                object.shares.kind(),
                &percent(choice.impact),
                choice.rule,
            ]);
            let _ = writeln!(text, "      {}", printable(&choice.reason));
        }
        text
    }

    fn summary(&self, flags: &Flags) -> String {
        let Self { profile, machine, whose, advice } = self;
        let tier =
            |tier: &imbrex_memory::Tier| format!("{} of {}", size(tier.capacity), name(&tier.name));
        let tiers = Vec::from_iter(machine.tiers.iter().map(tier)).join(", ");
        let arrays = count(profile.objects.len() as u64, "array");
        let mut text = format!("{arrays} on {whose}: {tiers}\n");
        if flags.profile.is_none() {
            text += "The profile is made up. Run your program with IMBREX_MEMORY_PROFILE=F.json, \
                     and give --profile F.json.\n";
        }
        if !profile.objects.is_empty() {
            let _ = writeln!(text, "\n{}", self.table());
        }
        if advice.fast_peak > 0 {
            let _ = writeln!(
                text,
                "At most {} lie in {} at once. Solver: {}.",
                size(advice.fast_peak),
                name(&machine.tiers[0].name),
                advice.solver
            );
        }
        if let Some(speedup) = advice.modelled_speedup {
            let _ = writeln!(text, "Modelled speed-up of the time spent on memory: {speedup:.2}×.");
        }
        for note in &advice.notes {
            let _ = writeln!(text, "note: {}", printable(note));
        }
        if let Some(path) = &flags.plan {
            let path = printable(&path.display().to_string());
            let _ =
                writeln!(text, "Wrote {path}. Run with IMBREX_MEMORY_PLAN={path} to follow it.");
        }
        text
    }
}
