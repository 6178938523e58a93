//! Runs the profiled program to its end, and outlives the signals that stop it.

use std::io;
use std::process::Command;

/// Gives the exit status as a shell would.
#[cfg(unix)]
pub fn run(command: &mut Command) -> io::Result<u8> {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};
    use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    use signal_hook::iterator::SignalsInfo;
    use signal_hook::iterator::exfiltrator::WithOrigin;

    /// A signal is held for as long as the recorder may take to write what it has.
    const LAST_WRITE: std::time::Duration = std::time::Duration::from_millis(250);

    let watched = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
    let mut signals = SignalsInfo::<WithOrigin>::new(watched)?;
    let mut child = command.spawn()?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        // The terminal's Ctrl-C has no sender and has reached the child already. A second one
        // would cut its graceful shutdown short.
        let sent = signals.wait().filter(|it| it.signal != SIGCHLD && it.process.is_some());
        for signal in sent.filter_map(|it| Signal::from_named_raw(it.signal)) {
            std::thread::sleep(LAST_WRITE);
            kill_process(Pid::from_child(&child), signal)?;
        }
    };
    // From here on, Ctrl-C stops the analysis.
    signals.pending().for_each(drop);
    std::thread::spawn(move || {
        signals
            .forever()
            .try_for_each(|it| signal_hook::low_level::emulate_default_handler(it.signal))
    });
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

#[cfg(not(unix))]
pub fn run(command: &mut Command) -> io::Result<u8> {
    Ok(command.status()?.code().and_then(|code| code.try_into().ok()).unwrap_or(1))
}
