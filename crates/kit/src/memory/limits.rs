//! What Linux says of this process's memory, in bytes. Other systems say nothing.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// Whether a test may take `gib` GiB. If not, it prints that the test is skipped.
pub fn has_room_for_test(gib: u8) -> bool {
    let free = listed("/proc/meminfo", "MemAvailable:");
    let wanted = f64::from(gib) * f64::from(1 << 30);
    let fits = free.is_some() && [free, shared(), own()].iter().flatten().all(|&it| it >= wanted);
    if !fits {
        let name = std::thread::current().name().unwrap_or("a test").to_owned();
        // The test harness would keep what `eprintln!` wrote.
        _ = writeln!(io::stderr(), "skipped in {name}: it needs {gib} GiB of free memory");
    }
    fits
}

/// What a job's processes on this machine share: its memory, or their control group's limit.
pub(super) fn shared() -> Option<f64> {
    let mut limits = Vec::from_iter(listed("/proc/meminfo", "MemTotal:"));
    for line in fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (top, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("", "memory.max", group),
            [_, "memory", group] => ("/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        limits.extend(Path::new(group).ancestors().filter_map(|group| {
            let path = format!("/sys/fs/cgroup{top}{}/{file}", group.display());
            fs::read_to_string(path).ok()?.trim().parse::<f64>().ok()
        }));
    }
    limits.into_iter().reduce(f64::min)
}

/// What `ulimit -v` and `ulimit -d` leave to this process.
pub(super) fn own() -> Option<f64> {
    let limits = fs::read_to_string("/proc/self/limits").ok()?;
    let left = |(limit, used)| {
        let mut columns = limits.lines().find_map(|it| it.strip_prefix(limit))?.split_whitespace();
        let limit: u64 = columns.next()?.parse().ok()?;
        Some((limit as f64 - listed("/proc/self/status", used).unwrap_or(0.0)).max(0.0))
    };
    let kinds = [("Max address space", "VmSize:"), ("Max data size", "VmData:")];
    kinds.into_iter().filter_map(left).reduce(f64::min)
}

pub(super) fn listed(file: &str, name: &str) -> Option<f64> {
    let table = fs::read_to_string(file).ok()?;
    let size = table.lines().find_map(|line| line.strip_prefix(name))?;
    Some(size.trim().strip_suffix(" kB")?.parse::<f64>().ok()? * 1024.0)
}
