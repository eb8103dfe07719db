//! Sizes and times as people write them. The letter case of a unit is free.

/// The number in text such as `1.5 GiB`, if there is one, and the unit, which may be empty.
///
/// The number may be negative or infinite, so check its range.
pub fn split(text: &str) -> (Option<f64>, &str) {
    let text = text.trim();
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '/');
    (number.trim().parse().ok(), &text[number.len()..])
}

/// The bytes in a unit, up to petabytes. `GB` is decimal and `GiB` binary, and no unit is a byte.
pub fn bytes_in(unit: &str) -> Option<f64> {
    let among = |units: [&str; 6], base: u64| {
        let power = units.iter().position(|known| known.eq_ignore_ascii_case(unit))?;
        Some(base.pow(power as u32) as f64)
    };
    among(["B", "kB", "MB", "GB", "TB", "PB"], 1000)
        .or_else(|| among(["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"], 1024))
        .or(unit.is_empty().then_some(1.0))
}

/// The nanoseconds in a unit, up to seconds.
pub fn nanoseconds_in(unit: &str) -> Option<f64> {
    match unit.to_lowercase().as_str() {
        "ns" => Some(1.0),
        // The micro sign and the Greek letter look alike.
        "us" | "\u{b5}s" | "\u{3bc}s" => Some(1e3),
        "ms" => Some(1e6),
        "s" => Some(1e9),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_is_a_number_and_a_unit() {
        assert_eq!(split(" 1.5e3 GB/s\r"), (Some(1500.0), "GB/s"));
        assert_eq!(split("1,5µs"), (None, "µs"));
        assert_eq!(["", "KB", "kib"].map(bytes_in), [1.0, 1000.0, 1024.0].map(Some));
        assert_eq!(["NS", "µs"].map(nanoseconds_in), [1.0, 1000.0].map(Some));
        assert_eq!((bytes_in("G"), nanoseconds_in("")), (None, None));
    }
}
