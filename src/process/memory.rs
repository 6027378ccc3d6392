//! The memory that this process may use. A container's or a batch job's limit counts.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// Each control group above this process that has a limit, given the text of `/proc/self/cgroup`.
fn limits(mount: &Path, groups: &str) -> Vec<(PathBuf, u64)> {
    let limits_of = |line: &str| {
        let (controller, group) = line.split_once(':')?.1.split_once(":/")?;
        let file = match controller {
            "" => "memory.max",
            "memory" => "memory.limit_in_bytes",
            _ => return None,
        };
        let read = |group| {
            let folder = mount.join(controller).join(group);
            let limit = read_to_string(folder.join(file)).ok()?.trim().parse().ok()?;
            Some((folder, limit))
        };
        Some(Vec::from_iter(Path::new(group).ancestors().filter_map(read)))
    };
    groups.lines().filter_map(limits_of).flatten().collect()
}

fn own_limits() -> Vec<(PathBuf, u64)> {
    limits(Path::new("/sys/fs/cgroup"), &read_to_string("/proc/self/cgroup").unwrap_or_default())
}

/// The number that follows one of `keys` in a file of the kernel's statistics.
fn statistic(file: &Path, keys: &[&str]) -> Option<u64> {
    let text = read_to_string(file).ok()?;
    text.split_whitespace().skip_while(|word| !keys.contains(word)).nth(1)?.parse().ok()
}

/// The bytes that are installed, or the lowest limit.
pub(crate) fn total() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = u64::from(system.mem_unit).saturating_mul(system.totalram as _);
    own_limits().into_iter().map(|(_, limit)| limit).fold(installed, u64::min)
}

/// The bytes that can be had now without swapping. Cached files count as free.
pub(crate) fn free() -> u64 {
    let kilobytes = statistic(Path::new("/proc/meminfo"), &["MemAvailable:"]);
    own_limits().into_iter().map(left_in_group).fold(1024 * kilobytes.unwrap_or(0), u64::min)
}

fn left_in_group((folder, limit): (PathBuf, u64)) -> u64 {
    let used = statistic(&folder.join("memory.stat"), &["anon", "total_rss"]);
    limit.saturating_sub(used.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::no_limit("0::/\n", None)]
    #[case::no_groups("", None)]
    #[case::the_parents_is_lower("0::/job/step\n", Some(8000))]
    #[case::version_1("5:cpu:/job\n4:memory:/job\n", Some(5000))]
    #[case::what_is_used_does_not_count("0::/busy\n", Some(6000))]
    #[case::a_container_sees_its_group_as_the_root("4:memory:/docker/abc\n", Some(7000))]
    fn a_group_leaves_the_least_of_those_above_it(#[case] groups: &str, #[case] left: Option<u64>) {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("memory.max", "max\n"),
            ("job/memory.max", "8000\n"),
            ("job/step/memory.max", "9000\n"),
            ("busy/memory.max", "9000\n"),
            ("busy/memory.stat", "anon 3000\nfile 5000\n"),
            ("memory/memory.limit_in_bytes", "7000\n"),
            ("memory/job/memory.limit_in_bytes", "5000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_eq!(limits(mount.path(), groups).into_iter().map(left_in_group).min(), left);
    }

    #[test]
    fn this_machine_is_measured_in_bytes() {
        assert!((1 << 28..1 << 50).contains(&total()));
        assert!((1 << 20..=total()).contains(&free()));
    }
}
