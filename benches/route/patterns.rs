//! Each planner's simulated throughput on the thesis's patterns.

use crate::cases::Pattern;
use crate::simulated::{self, Carriage, Case, gain, size};
use crate::{MULTIPATH, Result, show};
use imbrex::route::Options;
use imbrex_kit::bench::{Plan, Table, verdict};

/// The best mean gain in the thesis's Table VI.
const TARGET: f64 = 1.67;

pub(crate) fn compare(plan: &Plan) -> Result<()> {
    let (torus, bytes) =
        (plan.sized(simulated::THESIS, simulated::QUICK), plan.sized(2 << 20, 512 << 10));
    let names = MULTIPATH.map(|planner| planner.to_string());
    let mut table = Table::new(["Pattern".into(), "direct".into()].into_iter().chain(names));
    let mut means = MULTIPATH.map(|_| [0.0; 2]);
    for pattern in Pattern::ALL {
        let case = Case::new(torus, pattern, bytes)?;
        let direct = case.direct()?;
        let mut row = vec![format!("{pattern:?}"), format!("{direct:.1}")];
        for (planner, mean) in MULTIPATH.into_iter().zip(&mut means) {
            let rates =
                case.rates(&case.plan(planner, Options::default())?, Carriage::default())?;
            mean[0] += rates.moving / direct / Pattern::ALL.len() as f64;
            mean[1] += rates.calling / direct / Pattern::ALL.len() as f64;
            row.push(gain(rates.moving, direct));
        }
        table.row(row);
    }
    for (which, name) in ["Mean gain", "With set-up, free for direct"].into_iter().enumerate() {
        let gains = means.map(|mean| format!("{:.2}×", mean[which]));
        table.row([name.into(), String::new()].into_iter().chain(gains));
    }
    let [.., [auto, _]] = means;
    let mut score = Table::new(["Measure", "Gain", "Target", "Result"]);
    let (gain, target) = (format!("{auto:.2}×"), format!("≥ {TARGET}×"));
    score.row(["Mean gain of `auto`", &gain, &target, verdict(auto >= TARGET)]);
    let title = format!("Patterns with {} for each pair, simulated GB/s on {torus}", size(bytes));
    show(plan, &title, &table, &format!("{score}\n{}", simulated::conditions(torus)));
    Ok(())
}
