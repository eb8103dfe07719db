//! The headline and the table of GPU work.

use std::fmt::{self, Write};

use imbrex_trace::Stage;

use super::{Figure, Page, Text};
use crate::analysis::Analysis;
use crate::units::{self, bytes, count, number, percent, time};

/// The most kernels that are listed.
const KERNELS: usize = 12;

const HEADINGS: [&str; 8] =
    ["Kernel", "Batches", "Requests", "Copy in", "Run", "Copy out", "Bytes in", "Bytes out"];

pub(super) fn headline(analysis: &Analysis) -> Option<Figure> {
    (!analysis.gpu.kernels.is_empty()).then(|| Figure {
        name: "GPU use",
        value: percent(analysis.gpu_use()),
        note: format!("of the run, for {}", count(analysis.gpu.requests(), "request")),
    })
}

/// The headings and a row for each of the longest kernels, or nothing if no GPU was used.
pub(crate) fn table(analysis: &Analysis) -> Vec<[String; 8]> {
    let kernels = &analysis.gpu.kernels;
    let rows = kernels.iter().take(KERNELS).map(|kernel| {
        let [up, run, down] = Stage::ALL.map(|stage| kernel.stage(stage));
        [
            units::name(kernel.name),
            number(kernel.batches()),
            number(kernel.requests()),
            time(up.time),
            time(run.time),
            time(down.time),
            bytes(up.bytes as f64),
            bytes(down.bytes as f64),
        ]
    });
    let headings = (!kernels.is_empty()).then(|| HEADINGS.map(String::from));
    let rest = (kernels.len() > KERNELS).then(|| {
        let mut row = <[String; 8]>::default();
        row[0] = format!("and {} more", number((kernels.len() - KERNELS) as u64));
        row
    });
    headings.into_iter().chain(rows).chain(rest).collect()
}

impl Page<'_> {
    pub(super) fn gpu(&mut self) -> fmt::Result {
        let rows = table(self.analysis);
        if rows.is_empty() {
            return Ok(());
        }
        let about = "Each kernel's time, summed over all streams, which work side by side. A stage \
                     includes its wait for an engine that another stream holds.";
        self.section("GPU work", about)?;
        write!(self.html, "<div class=\"wide\"><table>")?;
        for (position, row) in rows.iter().enumerate() {
            let tag = if position == 0 { "th" } else { "td" };
            write!(self.html, "<tr>")?;
            for cell in row {
                write!(self.html, "<{tag}>{}</{tag}>", Text(cell))?;
            }
            writeln!(self.html, "</tr>")?;
        }
        writeln!(self.html, "</table></div></section>")
    }
}
