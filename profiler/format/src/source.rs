//! Tells the user's own source files from those of dependencies, so that findings point at code
//! that the user can change.

/// Whether a source file is the user's. Cargo unpacks dependencies into folders with fixed names.
pub fn is_own_code(file: &str) -> bool {
    let file = format!("/{}", file.replace('\\', "/"));
    !["/rustlib/src/", "/rust/deps/", "/registry/src/", "/git/checkouts/", "/rustc/", "/vendor/"]
        .iter()
        .any(|part| file.contains(part))
}
