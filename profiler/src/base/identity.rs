//! Works out which service and which instance of it a capture belongs to, and reads its
//! executable.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;
use std::{env, io};

use object::{Object, ObjectSection, ReadCache, SectionKind};

/// The identity is in every chunk, so a service's name is cut to this length.
pub(crate) const MAX_SERVICE_BYTES: usize = 128;
/// Cargo ends the names of tests, benchmarks and examples with a hash of this many hex digits.
const BUILD_HASH_DIGITS: usize = 16;

/// The service's name. As in OpenTelemetry's SDKs, a name in the code wins over the environment:
/// the variable is inherited by every program that a script starts, and would make them all one.
pub(crate) fn service(from_builder: Option<String>) -> String {
    let candidates = [from_builder, env::var("OTEL_SERVICE_NAME").ok(), program_name()];
    let found = candidates.iter().flatten().map(|name| name.trim()).find(|name| !name.is_empty());
    let name = found.unwrap_or("unknown_service");
    name[..name.floor_char_boundary(MAX_SERVICE_BYTES)].to_owned()
}

/// A new instance: the process id, for people, and random digits, because every container has the
/// same process ids.
pub(crate) fn new_instance() -> String {
    // Forked siblings inherit the same random keys, so their own id and time are mixed in.
    let process = std::process::id();
    let random = RandomState::new().hash_one((process, SystemTime::now()));
    format!("{process}-{:012x}", random >> 16)
}

/// The executable's name, the same for every build of it.
pub(crate) fn program_name() -> Option<String> {
    let path = env::current_exe().ok()?;
    Some(without_suffixes(&path.file_name()?.to_string_lossy()).to_owned())
}

/// The executable's file, and the start and length of each part of it that holds string literals.
pub(crate) fn literal_ranges() -> io::Result<(File, Vec<(u64, u64)>)> {
    // On Linux this still opens after a deployment has replaced the file.
    let file = File::open("/proc/self/exe").or_else(|_| File::open(env::current_exe()?))?;
    let cache = ReadCache::new(file);
    let holds_literals = |section: &object::Section<'_, '_, _>| {
        matches!(section.kind(), SectionKind::ReadOnlyData | SectionKind::ReadOnlyString)
            && section.name().is_ok_and(|name| {
                [".rodata", ".rdata", "__const", "__cstring"].iter().any(|it| name.starts_with(it))
            })
    };
    let parsed = object::File::parse(&cache).map_err(io::Error::other)?;
    let sections = parsed.sections().filter(holds_literals);
    let ranges = sections.filter_map(|section| section.file_range()).collect();
    drop(parsed);
    Ok((cache.into_inner(), ranges))
}

fn without_suffixes(file_name: &str) -> &str {
    // Linux adds this when the file has been replaced since the program started.
    let name = file_name.strip_suffix(" (deleted)").unwrap_or(file_name);
    let name = name.strip_suffix(env::consts::EXE_SUFFIX).unwrap_or(name);
    let is_build_hash = |text: &str| {
        text.len() == BUILD_HASH_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    name.rsplit_once('-').filter(|(_, last)| is_build_hash(last)).map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_build_of_a_program_has_one_name() {
        for file in ["order-api", "order-api-1a2b3c4d5e6f7a8b", "order-api (deleted)"] {
            assert_eq!(without_suffixes(file), "order-api");
        }
        for file in ["api.v2", "worker-2", "cache-face", "sync-sixteenlettersxx"] {
            assert_eq!(without_suffixes(file), file);
        }
        assert_eq!(program_name().as_deref(), Some("spanscope"));
    }

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!(service(Some("€".repeat(100))), "€".repeat(MAX_SERVICE_BYTES / 3));
    }
}
