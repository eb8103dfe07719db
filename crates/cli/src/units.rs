//! Figures and names as people read them.

/// The most characters of a name that are shown.
const NAME: usize = 80;

/// Nanoseconds, to three digits.
pub(crate) fn time(nanos: f64) -> String {
    scaled(nanos, &["ns", "µs", "ms", "s"])
}

/// Bytes, to three digits, in powers of 1,000.
pub(crate) fn bytes(bytes: f64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB", "PB"])
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let places =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.places$} {}", units[unit])
}

/// A share from 0 to 1.
pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share.abs())
}

/// A whole number, with commas.
pub(crate) fn number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

/// A number of things.
pub(crate) fn count(things: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(things), if things == 1 { "" } else { "s" })
}

/// A name from a trace, short enough to show and without control characters.
pub(crate) fn name(name: &str) -> String {
    let mut letters = name.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    let mut short: String = letters.by_ref().take(NAME).collect();
    short.extend(letters.next().map(|_| '…'));
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_round_to_three_digits() {
        let times = [0.0, 999.0, 999.6, 12_340.0, 99.96e6, 7200e9].map(time);
        assert_eq!(times, ["0 ns", "999 ns", "1.00 µs", "12.3 µs", "100 ms", "7200 s"]);
        assert_eq!(count(1_002_003, "task"), "1,002,003 tasks");
        assert_eq!(name("a\x1b[0m"), "a [0m");
        assert_eq!(name(&"é".repeat(200)).chars().count(), NAME + 1);
    }
}
