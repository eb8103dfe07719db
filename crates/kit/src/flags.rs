//! Parsers for the values of flags.

/// Parses a group's share of a job, such as `0.125`, `12.5%` or `1/8`.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let number = |text: &str| text.trim().parse().unwrap_or(f64::NAN);
    let share = match (text.strip_suffix('%'), text.split_once('/')) {
        (Some(percent), _) => number(percent) / 100.0,
        (_, Some((part, whole))) => number(part) / number(whole),
        _ => number(text),
    };
    let within = share > 0.0 && share < 1.0;
    within.then_some(share).ok_or("give a share above 0 and below 1, such as 0.125, 12.5% or 1/8")
}
