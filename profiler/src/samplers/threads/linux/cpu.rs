//! Reads how busy the cores are, and what the process's cgroup allows it.

use std::path::{Path, PathBuf};

use spanscope_format::{CpuSample, Nanos};

use super::system;

/// `/proc` counts CPU time in hundredths of a second.
const TICK: Nanos = Nanos::millis(10);

pub(super) struct CpuReader {
    /// The cgroup, of the process's and those above it, whose quota is the tightest.
    limiting: Option<PathBuf>,
    /// The process's cgroup in version 2. Version 1 does not measure pressure.
    unified: Option<PathBuf>,
}

impl CpuReader {
    pub fn new() -> Self {
        Self::under(Path::new("/sys/fs/cgroup"), &read("/proc/self/cgroup").unwrap_or_default())
    }

    /// Each line of `memberships` has a number, controllers and a path. Version 2 names none.
    fn under(root: &Path, memberships: &str) -> Self {
        let groups = |controller: &str, mounts: &[&str]| {
            let path = memberships.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                controllers.split(',').any(|it| it == controller).then_some(path)
            });
            // A container may see its own cgroup at the mount, and nothing at the path.
            let paths = path.into_iter().flat_map(|it| Path::new(it.trim_matches('/')).ancestors());
            let folders = paths.flat_map(|it| mounts.iter().map(move |at| root.join(at).join(it)));
            Vec::from_iter(folders.filter(|folder| folder.join("cpu.stat").exists()))
        };
        let unified = groups("", &["", "unified"]);
        let all = [groups("cpu", &["cpu", "cpu,cpuacct"]), unified.clone()].concat();
        let cores = |group: &PathBuf| quota(group).unwrap_or(f64::INFINITY);
        let limiting = all.into_iter().min_by(|one, other| cores(one).total_cmp(&cores(other)));
        Self { limiting, unified: unified.into_iter().next() }
    }

    pub fn read(&self, at: Nanos, waited: Nanos) -> Option<CpuSample> {
        let allowed = system::allowed_cores();
        let limiting = self.limiting.as_deref();
        Some(CpuSample {
            at,
            cores: limiting.and_then(quota).unwrap_or(f64::INFINITY).min(allowed.len() as f64),
            own: system::process_cpu_time()?,
            machine: busy_time(&read("/proc/stat")?, &allowed),
            waited,
            throttled: limiting.and_then(throttled),
            machine_pressure: pressure(Path::new("/proc/pressure/cpu")),
            cgroup_pressure: self
                .unified
                .as_ref()
                .and_then(|it| pressure(&it.join("cpu.pressure"))),
        })
        .filter(|sample| sample.cores > 0.0)
    }
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read_to_string(path).ok()
}

/// The number that follows the first `key`.
fn number_after(text: &str, key: &str) -> Option<u64> {
    text.split_once(key)?.1.split_ascii_whitespace().next()?.parse().ok()
}

/// A cgroup's quota in cores. Without one, version 2 says `max` and version 1 says -1.
fn quota(group: &Path) -> Option<f64> {
    let file = |name| read(group.join(name));
    let text = file("cpu.max")
        .or_else(|| Some(file("cpu.cfs_quota_us")? + " " + &file("cpu.cfs_period_us")?))?;
    let mut numbers = text.split_ascii_whitespace().map(|word| word.parse::<u64>().ok());
    Some(numbers.next()?? as f64 / numbers.next()?? as f64)
}

fn throttled(group: &Path) -> Option<Nanos> {
    let text = read(group.join("cpu.stat"))?;
    let in_version_2 = number_after(&text, "throttled_usec ").map(Nanos::micros);
    in_version_2.or_else(|| number_after(&text, "throttled_time ").map(Nanos))
}

/// The file's first line is on the time in which some thread waited.
fn pressure(file: &Path) -> Option<Nanos> {
    number_after(&read(file)?, "total=").map(Nanos::micros)
}

/// Sums the time in which these cores were not free, from the text of `/proc/stat`.
fn busy_time(stat: &str, cores: &[usize]) -> Nanos {
    // The columns are user, nice, system, idle, iowait, irq, softirq and steal.
    const IS_BUSY: [bool; 8] = [true, true, true, false, false, true, true, true];
    let ticks = |line: &str| {
        let (core, times) = line.strip_prefix("cpu")?.split_once(' ')?;
        cores.binary_search(&core.parse().ok()?).ok()?;
        let busy = times.split_ascii_whitespace().zip(IS_BUSY).filter(|(_, is_busy)| *is_busy);
        busy.map(|(time, _)| time.parse::<u64>().ok()).sum::<Option<u64>>()
    };
    TICK * stat.lines().filter_map(ticks).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the quota, the throttled time and the pressure that are found among these files.
    fn limits(memberships: &str, files: &[(&str, &str)]) -> (Option<f64>, Nanos, Option<Nanos>) {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let reader = CpuReader::under(root.path(), memberships);
        let sample = reader.read(Nanos::ZERO, Nanos::ZERO).unwrap();
        (quota(&reader.limiting.unwrap()), sample.throttled.unwrap(), sample.cgroup_pressure)
    }

    #[test]
    fn the_tightest_quota_above_a_cgroup_limits_it() {
        let files = [
            ("pod/cpu.max", "50000 100000\n"),
            ("pod/cpu.stat", "nr_throttled 3\nthrottled_usec 7\n"),
            ("pod/app/cpu.max", "max 100000\n"),
            ("pod/app/cpu.stat", "throttled_usec 0\n"),
            ("pod/app/cpu.pressure", "some avg10=0.00 total=9\nfull avg10=0.00 total=2\n"),
        ];
        let expected = (Some(0.5), Nanos::micros(7), Some(Nanos::micros(9)));
        assert_eq!(limits("0::/pod/app\n", &files), expected);
    }

    #[test]
    fn a_container_of_version_1_finds_its_cgroup_at_the_mount() {
        let files = [
            ("cpu/cpu.cfs_quota_us", "150000\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/cpu.stat", "throttled_time 12\n"),
        ];
        let memberships = "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n";
        assert_eq!(limits(memberships, &files), (Some(1.5), Nanos(12), None));
    }

    #[test]
    fn only_the_allowed_cores_count_as_busy() {
        let stat = "cpu  9 9 9 9 9 9 9 9\ncpu0 5 0 0 0 0 0 0 0\ncpu1 1 1 1 50 50 1 1 1 7 7\nctxt 4";
        assert_eq!(busy_time(stat, &[1]), TICK * 6);
    }
}
