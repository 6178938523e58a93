//! What makes two names the same in different runs.

use crate::calls::sql::tokens::fingerprint;

/// A name without its case, its spacing, or the port of its host, which test servers choose anew.
pub fn identity(name: &str) -> String {
    let mut pieces = name.split(':');
    let mut portless = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_port = rest.len() < piece.len() && (rest.is_empty() || rest.starts_with('/'));
        portless.extend(if is_port { ["", rest] } else { [":", piece] });
    }
    // Routes that differ in case are different routes.
    if portless.contains('/') { portless } else { fingerprint(&portless) }
}
