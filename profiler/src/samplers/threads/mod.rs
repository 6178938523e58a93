//! Samples what the host's threads do: where they run, where they are blocked inside a span, and
//! how long they wait for a core. It needs Linux on x86-64 or aarch64, and does nothing elsewhere.

#[cfg_attr(
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "linux/mod.rs"
)]
mod platform;

pub(crate) use platform::{ThreadSampler, note_fork, publish_span};
