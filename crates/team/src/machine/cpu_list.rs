//! The kernel's lists of CPUs, such as `0-3,8`.

use std::path::Path;

/// Far above any kernel's limit. It keeps a corrupt list from filling memory.
const MAX_CPU: usize = 1 << 16;

/// The numbers in a file, in rising order. `None` if it is missing, malformed or empty.
pub(super) fn read(path: &Path) -> Option<Vec<usize>> {
    parse_cpu_list(&std::fs::read_to_string(path).ok()?)
}

/// The numbers in a list of CPUs or nodes such as `0-3,8`, in rising order. `None` if it is
/// malformed or empty.
pub fn parse_cpu_list(text: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for item in text.trim().split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        if first > last || last > MAX_CPU {
            return None;
        }
        cpus.extend(first..=last);
    }
    cpus.sort_unstable();
    cpus.dedup();
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::parse_cpu_list;

    #[test]
    fn lists_are_read_whole_or_not_at_all() {
        assert_eq!(parse_cpu_list("8,0-2,10-11\n"), Some(vec![0, 1, 2, 8, 10, 11]));
        for bad in ["", "\n", "3-1", "0,x", "0-", "0-99999999999"] {
            assert_eq!(parse_cpu_list(bad), None, "{bad:?}");
        }
    }
}
