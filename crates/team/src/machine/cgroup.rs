//! The CPU limits of this process's control groups, in versions 1 and 2.
//!
//! `root` is the root of the file system. Where there are no control groups, there are no limits.

use std::path::{Component, Path, PathBuf};

use super::cpu_list;

/// The tightest quota from the process's group up to the top one in sight, in CPUs.
pub(super) fn quota(root: &Path) -> Option<f64> {
    groups(root, "cpu").iter().filter_map(|group| quota_of(group)).reduce(f64::min)
}

/// The CPUs of the nearest group that lists any. The kernel has applied the groups above it.
pub(super) fn cpuset(root: &Path) -> Option<Vec<usize>> {
    groups(root, "cpuset").iter().find_map(|group| {
        let files = ["cpuset.cpus.effective", "cpuset.effective_cpus"];
        files.iter().find_map(|file| cpu_list::read(&group.join(file)))
    })
}

fn quota_of(group: &Path) -> Option<f64> {
    let version_1 = || {
        let period = read(&group.join("cpu.cfs_period_us"))?;
        Some(format!("{} {period}", read(&group.join("cpu.cfs_quota_us"))?))
    };
    let text = read(&group.join("cpu.max")).or_else(version_1)?;
    // "No limit" is `max` or `-1`, and neither is such a number.
    let mut numbers = text.split_whitespace().map(|n| n.parse::<u64>().ok().filter(|&n| n > 0));
    Some(numbers.next()?? as f64 / numbers.next()?? as f64)
}

/// The folders of the groups that apply `controller` to this process, the nearest first.
fn groups(root: &Path, controller: &str) -> Vec<PathBuf> {
    let lists = |names: &str| names.split(',').any(|name| name == controller);
    let memberships = read(&root.join("proc/self/cgroup")).unwrap_or_default();
    let path_where = |wanted: &dyn Fn(&str) -> bool| {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            wanted(controllers).then_some(Path::new(path))
        })
    };
    let (path_1, path_2) = (path_where(&lists), path_where(&str::is_empty));

    let under_mount = |line: &str| {
        let (mount, system) = line.split_once(" - ")?;
        let path = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options] if lists(options) => path_1?,
            ["cgroup2", ..] => path_2?,
            _ => return None,
        };
        // A container's mount shows only the part of the hierarchy below `top`.
        let mut fields = mount.split(' ').skip(3).map(unescape);
        let (top, point) = (fields.next()?, fields.next()?);
        let below = path.strip_prefix(top).ok()?;
        let point = root.join(point.trim_start_matches('/'));
        let in_sight = below.components().all(|part| part != Component::ParentDir);
        in_sight.then(|| below.ancestors().map(|group| point.join(group)).collect::<Vec<_>>())
    };
    let mounts = read(&root.join("proc/self/mountinfo")).unwrap_or_default();
    mounts.lines().filter_map(under_mount).flatten().collect()
}

/// Lossy, so that one oddly named mount does not hide the others.
fn read(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

fn unescape(field: &str) -> String {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    escapes.iter().fold(field.to_owned(), |field, (code, text)| field.replace(code, text))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const MOUNT_2: &str = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

    pub(crate) fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn version_2_takes_the_tightest_quota_and_the_nearest_cpuset() {
        let root = folder(&[
            ("proc/self/cgroup", "0::/jobs/a:1/step/task\n"),
            ("proc/self/mountinfo", MOUNT_2),
            ("cg/jobs/a:1/step/task/cpu.max", "max 100000\n"),
            ("cg/jobs/a:1/step/cpu.max", "400000 100000\n"),
            ("cg/jobs/a:1/cpu.max", "125000 50000\n"),
            ("cg/jobs/cpu.max", "800000 100000\n"),
            ("cg/jobs/other/cpu.max", "1000 100000\n"),
            ("cg/jobs/a:1/cpuset.cpus.effective", "2-4\n"),
            ("cg/cpuset.cpus.effective", "0-63\n"),
        ]);
        assert_eq!(quota(root.path()), Some(2.5));
        assert_eq!(cpuset(root.path()), Some(vec![2, 3, 4]));
    }

    #[test]
    fn version_1_is_found_below_a_containers_mount() {
        let root = folder(&[
            ("proc/self/cgroup", "5:cpuset:/box/7\n3:cpu,cpuacct:/box/7/inner\n0::/\n"),
            (
                "proc/self/mountinfo",
                "1 0 0:1 /box/7 /v1/set rw - cgroup cgroup rw,cpuset\n\
                 2 0 0:2 /box/7 /v1/cpu\\040time rw - cgroup cgroup rw,cpu,cpuacct\n\
                 3 0 0:3 / /v2 rw - cgroup2 cgroup2 rw\n",
            ),
            ("v1/cpu time/inner/cpu.cfs_quota_us", "-1\n"),
            ("v1/cpu time/inner/cpu.cfs_period_us", "100000\n"),
            ("v1/cpu time/cpu.cfs_quota_us", "50000\n"),
            ("v1/cpu time/cpu.cfs_period_us", "100000\n"),
            ("v1/set/cpuset.effective_cpus", "1,5\n"),
        ]);
        assert_eq!(quota(root.path()), Some(0.5));
        assert_eq!(cpuset(root.path()), Some(vec![1, 5]));
    }

    #[test]
    fn missing_broken_and_foreign_limits_are_no_limits() {
        assert_eq!(quota(folder(&[]).path()), None);
        let cases = [("/", "max 100000"), ("/", "5 0"), ("/", "5"), ("/", ""), ("/../x", "1 1")];
        for (group, limit) in cases {
            let root = folder(&[
                ("proc/self/cgroup", &format!("0::{group}\n")),
                ("proc/self/mountinfo", MOUNT_2),
                ("cg/cpu.max", limit),
            ]);
            assert_eq!(quota(root.path()), None, "{group} {limit}");
        }
    }
}
