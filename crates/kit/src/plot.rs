//! Line charts as self-contained SVG.

/// Okabe and Ito's palette, which people with any common colour blindness can tell apart.
const COLOURS: [&str; 7] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
/// Each further round of the palette gets another dash pattern.
const DASHES: [&str; 3] = ["none", "7 4", "2 4"];

const LEFT: f64 = 80.0;
const RIGHT: f64 = 600.0;
const TOP: f64 = 50.0;
const BOTTOM: f64 = 390.0;

/// A line chart with a legend. The first 21 series each have a look of their own.
///
/// ```
/// let chart = imbrex_kit::plot::Chart::new("Overlap", "blocks per core", "seconds")
///     .log_x()
///     .series("remote-first", [(1.0, 2.0), (4.0, 1.3), (16.0, 1.1)]);
/// assert!(chart.svg().contains("remote-first"));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Chart {
    title: String,
    x_label: String,
    y_label: String,
    log_x: bool,
    log_y: bool,
    series: Vec<(String, Vec<(f64, f64)>)>,
}

impl Chart {
    /// Starts a chart with linear axes. A linear y axis includes zero.
    pub fn new(
        title: impl Into<String>,
        x_label: impl Into<String>,
        y_label: impl Into<String>,
    ) -> Self {
        let (title, x_label, y_label) = (title.into(), x_label.into(), y_label.into());
        Self { title, x_label, y_label, ..Self::default() }
    }

    /// Makes the x axis logarithmic.
    pub fn log_x(self) -> Self {
        Self { log_x: true, ..self }
    }

    /// Makes the y axis logarithmic.
    pub fn log_y(self) -> Self {
        Self { log_y: true, ..self }
    }

    /// Adds a line through `points`, in their order. It skips those that an axis cannot show:
    /// NaN, magnitudes above 1e300, and on a logarithmic axis zero and below.
    pub fn series(
        mut self,
        name: impl Into<String>,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        self.series.push((name.into(), points.into_iter().collect()));
        self
    }

    /// Draws the chart.
    pub fn svg(&self) -> String {
        let fits = |value: f64, log: bool| value.abs() <= 1e300 && (!log || value > 0.0);
        let shown = |&&(x, y): &&(f64, f64)| fits(x, self.log_x) && fits(y, self.log_y);
        let all = || self.series.iter().flat_map(|(_, points)| points).filter(shown);
        let zero = (!self.log_y).then_some(0.0);
        let across = Axis::new(all().map(|p| p.0).collect(), self.log_x, LEFT, RIGHT);
        let up = Axis::new(all().map(|p| p.1).chain(zero).collect(), self.log_y, BOTTOM, TOP);

        let longest = self.series.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let width = (RIGHT + 70.0 + 7.5 * longest as f64)
            .max(LEFT + 9.5 * self.title.chars().count() as f64);
        let height = (BOTTOM + 60.0).max(TOP + 20.0 * (self.series.len() + 1) as f64);
        let [title, x_label, y_label] =
            [&self.title, &self.x_label, &self.y_label].map(|t| escape(t));
        let (centre, middle, below) = ((LEFT + RIGHT) / 2.0, (TOP + BOTTOM) / 2.0, BOTTOM + 44.0);
        let mut svg = format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#222">
<title>{title}</title>
<rect width="100%" height="100%" fill="white"/>
<text x="{LEFT}" y="28" font-size="16" font-weight="bold">{title}</text>
<text x="{centre}" y="{below}" text-anchor="middle">{x_label}</text>
<text transform="translate(20 {middle}) rotate(-90)" text-anchor="middle">{y_label}</text>
"##
        );
        let mut add = |element: String| svg.extend([element.as_str(), "\n"]);
        for &tick in &across.ticks {
            let (x, y, text) = (across.place(tick), BOTTOM + 20.0, label(tick));
            add(format!(r##"<path d="M{x:.1} {TOP}V{BOTTOM}" stroke="#e4e4e4"/>"##));
            add(format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{text}</text>"#));
        }
        for &tick in &up.ticks {
            let (x, y, text) = (LEFT - 8.0, up.place(tick), label(tick));
            add(format!(r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#e4e4e4"/>"##));
            add(format!(r#"<text x="{x}" y="{y:.1}" dy="4" text-anchor="end">{text}</text>"#));
        }
        add(format!(r##"<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" fill="none" stroke="#555"/>"##));

        for (k, (name, points)) in self.series.iter().enumerate() {
            let colour = COLOURS[k % COLOURS.len()];
            let dashes = DASHES[k / COLOURS.len() % DASHES.len()];
            let pen = format!(
                r#"fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}""#
            );
            let mut path = String::new();
            for &(x, y) in points.iter().filter(shown) {
                let (x, y) = (across.place(x), up.place(y));
                path += &format!("{x:.1},{y:.1} ");
                add(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="{colour}"/>"#));
            }
            add(format!(r#"<polyline points="{}" {pen}/>"#, path.trim_end()));
            let (x, y) = (RIGHT + 24.0, TOP + 8.0 + 20.0 * k as f64);
            add(format!(r#"<path d="M{x} {y}h26" {pen}/>"#));
            add(format!(r#"<text x="{x}" y="{y}" dx="32" dy="4">{}</text>"#, escape(name)));
        }
        svg + "</svg>\n"
    }
}

/// Round values that span the data, from pixel `start` to pixel `end`.
struct Axis {
    /// At least two, rising.
    ticks: Vec<f64>,
    log: bool,
    start: f64,
    end: f64,
}

impl Axis {
    fn new(values: Vec<f64>, log: bool, start: f64, end: f64) -> Self {
        // Powers of two, such as sizes and counts, get ticks of their own kind.
        let binary = values.iter().all(|value| value.log2().fract() == 0.0);
        let low = values.iter().copied().reduce(f64::min).unwrap_or(1.0);
        let high = values.iter().copied().reduce(f64::max).unwrap_or(1.0);
        let ticks = if log {
            let base: f64 = if binary || high / low < 30.0 { 2.0 } else { 10.0 };
            let (low, high) = (low.log(base), high.log(base));
            let step = ((high - low) / 8.0).ceil().max(1.0);
            multiples(low, high, step).map(|power| base.powf(power)).collect()
        } else {
            let flat = high - low <= high.abs() * 1e-9;
            let rough = if flat { high.abs().max(1.0) } else { (high - low) / 7.0 };
            let unit = 10_f64.powf(rough.log10().floor());
            let factor = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * unit >= rough);
            multiples(low, high, unit * factor.unwrap_or(10.0)).collect()
        };
        Self { ticks, log, start, end }
    }

    fn place(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.log { value.ln() } else { value };
        let (low, high) = (scale(self.ticks[0]), scale(self.ticks[self.ticks.len() - 1]));
        self.start + (self.end - self.start) * (scale(value) - low) / (high - low)
    }
}

/// The fewest multiples of `step`, and at least two, that span `low..=high`.
fn multiples(low: f64, high: f64, step: f64) -> impl Iterator<Item = f64> {
    let first = (low / step + 1e-9).floor() as i64;
    let last = ((high / step - 1e-9).ceil() as i64).max(first + 1);
    (first..=last).map(move |k| k as f64 * step)
}

fn label(tick: f64) -> String {
    // Twelve digits hide the rounding in values such as 3 × 0.1.
    let rounded = |digits: usize| format!("{tick:.digits$e}").parse().unwrap_or(tick);
    let plain = rounded(11).to_string();
    if plain.len() <= 7 { plain } else { format!("{:e}", rounded(3)) }
}

fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    // XML cannot hold these even escaped.
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let svg = Chart::new("<b>", "a & b", "\0").series("</svg>", []).svg();
        assert!(svg.contains("&lt;b&gt;") && svg.contains("a &amp; b") && !svg.contains('\0'));
        assert_eq!(svg.matches("</svg>").count(), 1);
    }

    #[test]
    fn points_land_on_their_scale() {
        let points = [(1.0, 0.0), (10.0, 2.0), (0.0, 1.0), (5.0, f64::NAN), (100.0, 4.0)];
        let svg = Chart::new("", "", "").log_x().series("a", points).svg();
        assert!(svg.contains(r#"points="80.0,390.0 340.0,220.0 600.0,50.0""#), "{svg}");
    }

    #[test]
    fn ticks_are_round_and_span_the_data() {
        let labels = |values: &[f64], log| {
            let ticks = Axis::new(values.to_vec(), log, 0.0, 1.0).ticks;
            ticks.into_iter().map(label).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(labels(&[0.0, 0.38], false), "0 0.1 0.2 0.3 0.4");
        assert_eq!(labels(&[1.0, 64.0], true), "1 2 4 8 16 32 64");
        assert_eq!(labels(&[3e-7, 2e-5], true), "1e-7 1e-6 0.00001 0.0001");
        assert_eq!(labels(&[0.0], false), "0 1");
        assert_eq!(labels(&[], true), "1 2");
    }
}
