//! How much more memory our processes can have.

use std::path::Path;

use super::field;

/// For each version of control groups: where they are, the controller in `/proc/self/cgroup`,
/// and the files with the limit and the use.
const GROUPS: [[&str; 4]; 2] = [
    ["sys/fs/cgroup", "", "memory.max", "memory.current"],
    [
        "sys/fs/cgroup/memory",
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
    ],
];

/// Bytes, without swapping, and within the limits of our control groups.
pub fn available_memory() -> u64 {
    available_under(Path::new("/"))
}

fn available_under(root: &Path) -> u64 {
    let text = |path: &Path| std::fs::read_to_string(root.join(path)).unwrap_or_default();
    let mut least = field(&text(Path::new("proc/meminfo")), "MemAvailable:") as u64 * 1024;
    let memberships = text(Path::new("proc/self/cgroup"));
    for [mount, controller, limit, usage] in GROUPS {
        let marker = format!(":{controller}:/");
        let ours = memberships
            .lines()
            .find_map(|line| line.split_once(&marker));
        for group in ours
            .iter()
            .flat_map(|(_, path)| Path::new(path).ancestors())
        {
            let file = |name| text(&Path::new(mount).join(group).join(name));
            if let [Ok(limit), Ok(usage)] =
                [limit, usage].map(|name| file(name).trim().parse::<u64>())
            {
                let stat = file("memory.stat");
                let cached =
                    ["inactive_file ", "total_inactive_file "].map(|key| field(&stat, key));
                least = least.min(
                    limit.saturating_sub(usage.saturating_sub(cached[0].max(cached[1]) as u64)),
                );
            }
        }
    }
    least
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_holds_and_cached_files_are_room() {
        let root = tempfile::tempdir().unwrap();
        let put = |name: &str, text: &str| {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        put("proc/meminfo", "MemFree: 1 kB\nMemAvailable: 100 kB\n");
        put("proc/self/cgroup", "0::/pod/job\n");
        put("sys/fs/cgroup/pod/job/memory.max", "max\n");
        put("sys/fs/cgroup/pod/job/memory.current", "10\n");
        assert_eq!(available_under(root.path()), 102_400);
        put("sys/fs/cgroup/pod/memory.max", "9000\n");
        put("sys/fs/cgroup/pod/memory.current", "5000\n");
        put(
            "sys/fs/cgroup/pod/memory.stat",
            "anon 3\ninactive_file 1000\n",
        );
        assert_eq!(available_under(root.path()), 5000);
    }
}
