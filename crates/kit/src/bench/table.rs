//! Markdown tables that also read well in a terminal.

use std::fmt;

use super::Samples;

/// A table whose first row is its header.
#[derive(Clone, Debug)]
pub struct Table(Vec<Vec<String>>);

impl Table {
    /// Starts a table with these column names.
    pub fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self(Vec::new());
        table.row(header);
        table
    }

    /// Adds a row. Missing cells are blank.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.0.push(cells.into_iter().map(|cell| cell.to_string().replace('|', "\\|")).collect());
    }

    /// Whether it has only its header.
    pub fn is_empty(&self) -> bool {
        self.0.len() == 1
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            let cells = self.0.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.chars().count()).fold(3, usize::max)
        };
        let widths: Vec<_> = (0..self.0[0].len()).map(width).collect();
        let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.0[0], &rule].into_iter().chain(&self.0[1..]) {
            for (column, &width) in widths.iter().enumerate() {
                write!(f, "| {:width$} ", row.get(column).map_or("", String::as_str))?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

/// What a figure counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A time.
    Seconds,
    /// A size.
    Bytes,
    /// A bandwidth.
    BytesPerSecond,
    /// A plain number.
    Count,
}

impl Unit {
    /// Writes `value` to three digits or more, with a prefix that suits its size.
    pub fn show(self, value: f64) -> String {
        let scales: &[(f64, &str)] = match self {
            Self::Seconds => &[(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1.0, "s")],
            Self::Bytes => &[(1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")],
            Self::BytesPerSecond => &[(1e3, "kB/s"), (1e6, "MB/s"), (1e9, "GB/s")],
            // Unrounded, so that a rare event does not read as none.
            Self::Count => return value.to_string(),
        };
        let (size, name) =
            scales.iter().rfind(|(size, _)| value.abs() >= *size).unwrap_or(&scales[0]);
        let value = value / size;
        let decimals = usize::from(value.abs() < 100.0) + usize::from(value.abs() < 10.0);
        format!("{value:.decimals$} {name}")
    }
}

/// What a median should be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// No more than this.
    AtMost(f64),
    /// No less than this.
    AtLeast(f64),
    /// The row is for information.
    None,
}

impl Target {
    /// The target, and whether `value` meets it.
    fn cells(self, value: f64, show: impl Fn(f64) -> String) -> [String; 2] {
        let (sign, limit, met) = match self {
            Self::AtMost(limit) => ('≤', limit, value <= limit),
            Self::AtLeast(limit) => ('≥', limit, value >= limit),
            Self::None => return Default::default(),
        };
        [format!("{sign} {}", show(limit)), super::verdict(met).into()]
    }
}

/// A table of measures, their baselines and their targets.
#[derive(Clone, Debug)]
pub struct Scores(Table);

impl Default for Scores {
    fn default() -> Self {
        Self(Table::new(["Measure", "Subject", "Baseline", "Ratio", "Target", "Result"]))
    }
}

impl Scores {
    /// Adds a row whose ratio is the subject over the named baseline.
    pub fn ratio(
        &mut self,
        measure: &str,
        unit: Unit,
        subject: &Samples,
        baseline: (&str, &Samples),
        target: Target,
    ) {
        self.compare(measure, unit, subject, baseline, &subject.over(baseline.1), target);
    }

    /// Adds a row of times whose ratio is the named baseline over the subject.
    pub fn speedup(
        &mut self,
        measure: &str,
        subject: &Samples,
        baseline: (&str, &Samples),
        target: Target,
    ) {
        let (measure, ratios) = (format!("{measure}: speed-up"), baseline.1.over(subject));
        self.compare(&measure, Unit::Seconds, subject, baseline, &ratios, target);
    }

    /// Adds a row whose target is for the value itself.
    pub fn value(&mut self, measure: &str, unit: Unit, value: f64, target: Target) {
        let [target, result] = target.cells(value, |limit| unit.show(limit));
        self.0.row([measure, &unit.show(value), "", "", &target, &result]);
    }

    /// Adds a row for what could not be measured here.
    pub fn skip(&mut self, measure: &str, why: &str) {
        self.0.row([measure, "", "", "", "", &format!("skipped: {why}")]);
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn compare(
        &mut self,
        measure: &str,
        unit: Unit,
        subject: &Samples,
        (name, baseline): (&str, &Samples),
        ratios: &Samples,
        target: Target,
    ) {
        let (ratio, (low, high)) = (ratios.median(), ratios.quartiles());
        let [target, result] = target.cells(ratio, |limit| format!("{limit}×"));
        self.0.row([
            measure,
            &unit.show(subject.median()),
            &format!("{} ({name})", unit.show(baseline.median())),
            &format!("{ratio:.3}× ({low:.2}–{high:.2})"),
            &target,
            &result,
        ]);
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.0)?;
        f.write_str(
            "Figures are medians of interleaved repeats. Ratios are taken within each repeat, and \
             their quartiles are in brackets.",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_text_stays_in_its_cell() {
        let mut table = Table::new(["µs", "b"]);
        table.row(["a|b"]);
        assert_eq!(table.to_string(), "| µs   | b   |\n| ---- | --- |\n| a\\|b |     |\n");
    }

    #[test]
    fn figures_get_a_fitting_prefix() {
        assert_eq!(Unit::Seconds.show(1.234e-5), "12.3 µs");
        assert_eq!(Unit::Seconds.show(-1.234e-5), "-12.3 µs");
        assert_eq!(Unit::Bytes.show(300.0), "300 B");
        assert_eq!(Unit::BytesPerSecond.show(9.5e9), "9.50 GB/s");
        assert_eq!(Unit::Count.show(0.00001), "0.00001");
    }

    #[test]
    fn a_row_says_whether_its_target_is_met() {
        let [one, two] = [1.0, 2.0].map(|time| Samples::from_iter([time]));
        let mut scores = Scores::default();
        scores.speedup("a", &one, ("x", &two), Target::AtLeast(1.7));
        scores.speedup("b", &two, ("x", &one), Target::AtLeast(1.7));
        scores.ratio("c", Unit::Seconds, &one, ("x", &two), Target::AtMost(0.5));
        scores.ratio("d", Unit::Seconds, &two, ("x", &one), Target::AtMost(0.5));
        scores.value("e", Unit::Count, f64::NAN, Target::AtMost(0.0));
        let results: Vec<_> = scores.0.0[1..].iter().map(|row| row[5].as_str()).collect();
        assert_eq!(results, ["met", "NOT MET", "met", "NOT MET", "NOT MET"]);
    }
}
