//! Samples the process's CPU time, memory and threads from `/proc`. Without `/proc` there are no
//! samples.

use spanscope_format::{Nanos, ProcessSample};

/// `/proc` counts CPU time in hundredths of a second.
const TICK: Nanos = Nanos::millis(10);

pub(crate) fn sample(at: Nanos) -> Option<ProcessSample> {
    let read = |file| std::fs::read_to_string(file).ok();
    let (stat, status) = (read("/proc/self/stat")?, read("/proc/self/status")?);
    // The program's name is in brackets, and may hold blanks. User time and system time are the
    // 12th and 13th fields after it.
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: u64 = ticks.map(|count| count.parse::<u64>().ok()).sum::<Option<_>>()?;
    let number = |key: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(key))?;
        line.split_whitespace().next()?.parse::<u64>().ok()
    };
    Some(ProcessSample {
        at,
        cpu: TICK * ticks,
        resident_bytes: number("VmRSS:")? << 10,
        threads: number("Threads:")?,
    })
}
