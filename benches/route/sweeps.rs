//! How the simulated throughput of the disjoint pattern changes with one setting at a time.

use crate::cases::Pattern;
use crate::simulated::{self, Carriage, Case, gain, size};
use crate::{Result, show};
use imbrex::route::{Options, Order, Planner};
use imbrex_kit::bench::{Plan, Table};

/// The bytes for each pair, where they are not what is swept.
const BYTES: usize = 1 << 20;

fn torus(plan: &Plan) -> &'static str {
    plan.sized(simulated::QUARTER, simulated::QUICK)
}

fn case(plan: &Plan, bytes: usize) -> Result<Case> {
    Case::new(torus(plan), Pattern::Disjoint, bytes)
}

fn report(plan: &Plan, what: &str, table: &Table) {
    let title = format!("The disjoint pattern by {what}, simulated GB/s on {}", torus(plan));
    show(plan, &title, table, &simulated::conditions(torus(plan)));
}

/// Small messages are relayed too, to show where that stops paying.
pub(crate) fn message_size(plan: &Plan) -> Result<()> {
    let mut table = Table::new(["Each pair", "direct", "auto, always relayed"]);
    for kib in plan.sized(&[16, 64, 256, 1024, 8192][..], &[16, 256]) {
        let case = case(plan, kib << 10)?;
        let rate = case.run(&case.plan(Planner::Auto, Options::default())?, Carriage::default())?;
        let direct = case.direct()?;
        table.row([size(kib << 10), format!("{direct:.1}"), gain(rate, direct)]);
    }
    report(plan, "message size", &table);
    Ok(())
}

pub(crate) fn chunk_size(plan: &Plan) -> Result<()> {
    let case = case(plan, BYTES)?;
    let (direct, auto) = (case.direct()?, case.plan(Planner::Auto, Options::default())?);
    let mut table = Table::new(["Chunk", "auto"]);
    for kib in plan.sized(&[16, 32, 64, 256, 1024][..], &[32, 256]) {
        let rate = case.run(&auto, Carriage { chunk: kib << 10, ..Carriage::default() })?;
        table.row([size(kib << 10), gain(rate, direct)]);
    }
    report(plan, &format!("chunk size, with {} for each pair", size(BYTES)), &table);
    Ok(())
}

/// The counts are those of the thesis's Table XII.
pub(crate) fn paths(plan: &Plan) -> Result<()> {
    let case = case(plan, BYTES)?;
    let direct = case.direct()?;
    let mut table = Table::new(["Paths offered", "Busiest link", "lp"]);
    for &paths in plan.sized(&[4, 16, 32, 50][..], &[4, 16]) {
        let lp = case.plan(Planner::Lp, Options::default().paths(paths))?;
        let rate = case.run(&lp, Carriage::default())?;
        let load = format!("{:.2} MB", lp.max_link_bytes() / 1e6);
        table.row([paths.to_string(), load, gain(rate, direct)]);
    }
    report(plan, &format!("number of paths, with {} for each pair", size(BYTES)), &table);
    Ok(())
}

/// The three orders, and how much the gain owes to the cost that is assumed.
pub(crate) fn relays(plan: &Plan) -> Result<()> {
    let case = case(plan, BYTES)?;
    let (direct, auto) = (case.direct()?, case.plan(Planner::Auto, Options::default())?);
    let usual = Carriage::default();
    let mut table = Table::new(["Relays", "auto"]);
    for (name, carriage) in [
        ("forward first", Carriage { order: Order::ForwardFirst, ..usual }),
        ("local first", Carriage { order: Order::LocalFirst, ..usual }),
        ("round robin", Carriage { order: Order::RoundRobin, ..usual }),
        ("free of cost", Carriage { cost: 0, ..usual }),
        ("at twice the cost", Carriage { cost: 2, ..usual }),
        ("at four times the cost", Carriage { cost: 4, ..usual }),
    ] {
        table.row([name.into(), gain(case.run(&auto, carriage)?, direct)]);
    }
    report(plan, &format!("relay order and cost, with {} for each pair", size(BYTES)), &table);
    Ok(())
}
