//! Finds what a mistyped word was meant to be. Letter case is ignored.

/// How many letters must be added, removed, changed or swapped to turn `a` into `b`.
pub fn slips(a: &str, b: &str) -> usize {
    strsim::damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase())
}

/// The first of `right` that is the fewest [`slips`] from `wrong`.
pub fn nearest<'a>(wrong: &str, right: &[&'a str]) -> Option<&'a str> {
    right.iter().copied().min_by_key(|name| slips(wrong, name))
}

/// A clause that names the [`nearest`] of `right`, and then all of them.
pub fn suggest(wrong: &str, right: &[&str]) -> String {
    let nearest = nearest(wrong, right).unwrap_or_default();
    format!("; did you mean {nearest}? The choices are {}", right.join(", "))
}

/// The position of the name that is most like `wrong`, if its likeness, from 0 to 1, is above
/// `least`. A shared beginning counts most, so this finds the name that a short form stands for.
pub fn likest<'a>(
    wrong: &str,
    right: impl IntoIterator<Item = &'a str>,
    least: f64,
) -> Option<usize> {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong, &name.to_lowercase());
    let best = right.into_iter().map(likeness).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
    best.filter(|&(_, likeness)| likeness > least).map(|(position, _)| position)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_and_a_short_form_lead_to_the_name() {
        let names = ["latency", "ranks-per-node"];
        assert_eq!(slips("LATNECY", "latency"), 1);
        assert_eq!(nearest("ranks_per_node", &names), Some("ranks-per-node"));
        assert_eq!(nearest("ranks", &[]), None);
        assert_eq!(likest("Ranks", names, 0.6), Some(1));
        assert_eq!(likest("zip", names, 0.6), None);
    }
}
